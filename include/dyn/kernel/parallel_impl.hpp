// Starts OpenMP teams. Without OpenMP, all work runs on the calling thread.
#pragma once

#include <dyn/core/config.hpp>
#include <dyn/kernel/parallel.hpp>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cfenv>
#endif

namespace dyn::detail {

#ifdef _OPENMP

// libgomp's workers do not survive a fork, and a child that starts a team waits for them for ever.
inline constinit bool in_forked_child = false;
inline const int fork_handler_status = pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });

DYN_HOT int team_size(double cycles, std::int64_t tasks) {
  // Starting a team and moving its data between caches costs a few microseconds.
  constexpr double min_cycles_per_thread = 16384;
  if (cycles < 2 * min_cycles_per_thread || tasks < 2 || in_forked_child || fork_handler_status != 0)
    return 1;
  if (cycles < any_amount_of_work) shareable_cycles += cycles;
  const int limit = thread_limit != 0 ? thread_limit : omp_get_max_threads();
  return static_cast<int>(
      std::min({cycles / min_cycles_per_thread, static_cast<double>(tasks), static_cast<double>(limit)}));
}

DYN_CORE void run_team(int threads, std::int64_t tasks, team_work work, const void* context) {
  if (shareable_cycles < first_team_cycles) return work(context, 0, 0, tasks);
  std::fenv_t callers_mode;  // rounding and flush-to-zero: a result must not depend on who computes it
  std::fegetenv(&callers_mode);
#pragma omp parallel num_threads(threads)
  {
    const int member = omp_get_thread_num();
    const int size = omp_get_num_threads();  // may be fewer than were asked for
    std::fenv_t own_mode;
    if (member != 0) {
      std::fegetenv(&own_mode);
      std::fesetenv(&callers_mode);
    }
    work(context, member, tasks * member / size, tasks * (member + 1) / size);
    if (member != 0) std::fesetenv(&own_mode);
  }
}

#else

DYN_CORE int team_size(double /*cycles*/, std::int64_t /*tasks*/) { return 1; }
DYN_CORE void run_team(int /*threads*/, std::int64_t tasks, team_work work, const void* context) {
  work(context, 0, 0, tasks);
}

#endif

}  // namespace dyn::detail
