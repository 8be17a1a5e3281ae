// Starts OpenMP teams. Without OpenMP, all work runs on the calling thread.
#pragma once

#include <algorithm>
#include <dyn/core/config.hpp>
#include <dyn/core/parallel.hpp>

#ifdef _OPENMP
#include <omp.h>

#include <dyn/system/float_mode.hpp>
#include <dyn/system/processor.hpp>
#endif

namespace dyn::detail {

#ifdef _OPENMP

/// Threads that race here all store the same values.
[[gnu::cold, gnu::noinline]] inline void read_core_limits() {
  share_of_cores.lower_to(system::cpu_quota());
  const char* const variable = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  const bool is_chosen = variable != nullptr && *variable != '\0';
  share_of_cores.openmp_default.store(is_chosen ? -1 : omp_get_num_procs(), std::memory_order_release);
}

/// OpenMP starts a thread for each core that it can see. Any other count was chosen by the user, so it is
/// kept.
inline int default_threads() {
  if (share_of_cores.openmp_default.load(std::memory_order_acquire) == 0) read_core_limits();
  const int threads = omp_get_max_threads();
  return threads == share_of_cores.openmp_default.load(std::memory_order_relaxed)
             ? std::min(threads, share_of_cores.most.load(std::memory_order_relaxed))
             : threads;
}

DYN_HOT int available_threads() {
  // libgomp's workers do not survive a fork, and a child that starts a team waits for them for ever.
  if (forks.in_child || !sees_forks) return 1;
  // In the user's own team, unless they allow teams to nest.
  if (omp_in_parallel() != 0 && omp_get_active_level() >= omp_get_max_active_levels()) return 1;
#ifdef KMP_VERSION_MAJOR
  // libomp's own handler stops teams from starting, so ours must run first, and so be registered after it:
  // a thread that is tuning holds a lock while it starts teams.
  static constinit system::once first_time;
  first_time.run([] {
    static_cast<void>(omp_get_max_threads());
    watch_forks();
  });
#endif
  return std::min(thread_limit != 0 ? thread_limit : default_threads(), max_threads);
}

DYN_HOT int team_size(double cycles, std::int64_t tasks) {
  // Starting a team and moving its data between caches costs a few microseconds.
  constexpr double min_cycles_per_thread = 32768;
  if (cycles < 2 * min_cycles_per_thread || tasks < 2) return 1;
  const int limit = available_threads();
  shareable_cycles += cycles;
  return static_cast<int>(
      std::min({cycles / min_cycles_per_thread, static_cast<double>(tasks), static_cast<double>(limit)}));
}

DYN_CORE void run_team(int threads, std::int64_t tasks, team_work work, const void* context) {
  if (shareable_cycles < first_team_cycles) return work(context, 0, 0, tasks);
  system::float_mode callers_mode;  // a result must not depend on who computes it
  callers_mode.read();
#pragma omp parallel num_threads(threads)
  {
    const int member = omp_get_thread_num();
    const int size = omp_get_num_threads();  // may be fewer than were asked for
    system::float_mode own_mode;
    if (member != 0) {
      own_mode.read();
      callers_mode.apply();
    }
    work(context, member, tasks * member / size, tasks * (member + 1) / size);
    if (member != 0) own_mode.apply();
  }
}

#else

DYN_CORE int available_threads() { return 1; }
DYN_CORE int team_size(double /*cycles*/, std::int64_t /*tasks*/) { return 1; }
DYN_CORE void run_team(int /*threads*/, std::int64_t tasks, team_work work, const void* context) {
  work(context, 0, 0, tasks);
}

#endif

DYN_CORE void run_balanced_team(int threads, std::int64_t tasks, double cycles, team_work work,
                                const void* context) {
  constexpr double least_piece_cycles = 8192;
  constexpr double most_pieces = 32;  // of a share, if all were as small as its last
  constexpr int most_shares = 64;
  const int count = std::min(threads, most_shares);
  const auto pieces = static_cast<std::int64_t>(std::min(most_pieces, cycles / count / least_piece_cycles));
  if (pieces < 3 || tasks <= threads) return run_team(threads, tasks, work, context);

  struct alignas(64) share {
    std::int64_t next, end;
  } shares[most_shares];
  for (int k = 0; k < count; ++k) shares[k] = {tasks * k / count, tasks * (k + 1) / count};
  const std::int64_t piece = std::max<std::int64_t>(1, tasks / count / pieces);
  const auto take_pieces = [&](int member, std::int64_t /*first*/, std::int64_t /*last*/) {
    for (int k = 0; k < count; ++k) {
      share& from = shares[(member + k) % count];
      for (std::int64_t first = 0; (first = __atomic_load_n(&from.next, __ATOMIC_RELAXED)) < from.end;) {
        const std::int64_t last = std::min(from.end, first + std::max(piece, (from.end - first) / 3));
        if (__atomic_compare_exchange_n(&from.next, &first, last, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
          work(context, member, first, last);
      }
    }
  };
  run_team(threads, threads, &call_team_work<decltype(take_pieces)>, &take_pieces);
}

}  // namespace dyn::detail
