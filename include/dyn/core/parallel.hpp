// How many threads a piece of work gets, and the one OpenMP region that runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <dyn/core/errors.hpp>
#include <dyn/core/locks.hpp>
#include <utility>

namespace dyn {

/// The most threads that can be asked for.
inline constexpr int max_threads = 1024;

namespace detail {

/// This thread's limit, or 0 for the default.
DYN_SHARED inline constinit thread_local int thread_limit = 0;

/// What keeps the default number of threads below the number of cores: a container's CPU quota, and other MPI
/// ranks on this machine.
struct core_share {
  std::atomic<int> most{max_threads};
  /// OpenMP's count while the user has chosen none. It is 0 until it is known, and -1 under OMP_NUM_THREADS.
  std::atomic<int> openmp_default{0};

  void lower_to(int cores) {
    for (int known = most; cores < known && !most.compare_exchange_weak(known, cores);) {
    }
  }
};
DYN_SHARED inline constinit core_share share_of_cores;

inline void check_thread_count(std::string_view what, std::int64_t count) {
  if (count < 0 || count > max_threads) {
    fail<error>(
        {what, ": ", count, " threads is out of range; use 1 to ", max_threads, ", or 0 for the default"});
  }
}

/// A thread's first team can take milliseconds to start, while its new workers wait for a core. So it is put
/// off until the thread has met this much work that a team could have shared.
inline constexpr double first_team_cycles = 4e6;
inline constinit thread_local double shareable_cycles = 0;

/// The most threads that work on this thread may use now.
int available_threads();

/// The threads worth starting for `cycles` of work in `tasks` independent pieces. Small work gets one. Other
/// work is added to `shareable_cycles`, which never changes the answer: scratch memory is sized by it.
int team_size(double cycles, std::int64_t tasks);

/// Work for one thread, whose number in its team is `member`: the tasks from `first` up to `last`. It must
/// not throw.
using team_work = void (*)(const void* context, int member, std::int64_t first, std::int64_t last);
void run_team(int threads, std::int64_t tasks, team_work work, const void* context);

void run_balanced_team(int threads, std::int64_t tasks, double cycles, team_work work, const void* context);

template <class Work>
void call_team_work(const void* context, int member, std::int64_t first, std::int64_t last) {
  (*static_cast<const Work*>(context))(member, first, last);
}

/// Shares the tasks among at most `threads` threads, calling `work(member, first, last)` on each.
template <class Work>
void parallel_for(int threads, std::int64_t tasks, const Work& work) {
  if (threads <= 1) return work(0, std::int64_t{0}, tasks);
  run_team(threads, tasks, &call_team_work<Work>, &work);
}

/// `parallel_for` with work stealing: a thread takes its share in pieces, and then helps the others. That
/// pays because cores differ in speed, and some start late. `cycles` is the cost of all the tasks.
template <class Work>
void share_work(int threads, std::int64_t tasks, double cycles, const Work& work) {
  if (threads <= 1) return work(0, std::int64_t{0}, tasks);
  run_balanced_team(threads, tasks, cycles, &call_team_work<Work>, &work);
}

}  // namespace detail

/// While it lives, ops on this thread use at most `count` threads; 0 means the default.
class num_threads {
 public:
  [[nodiscard]] explicit num_threads(int count) : outer_(detail::thread_limit) {
    detail::check_thread_count("num_threads", count);
    detail::thread_limit = count;
  }
  num_threads(const num_threads&) = delete;
  num_threads& operator=(const num_threads&) = delete;
  ~num_threads() { detail::thread_limit = outer_; }

 private:
  int outer_;
};

}  // namespace dyn
