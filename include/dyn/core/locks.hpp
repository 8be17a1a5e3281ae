// A mutex and a lazily made global, both of which are safe to use in a forked child.
#pragma once

#include <atomic>
#include <dyn/core/linking.hpp>
#include <dyn/system/threads.hpp>
#include <mutex>

namespace dyn::detail {

/// A child has only the thread that forked, so a lock that another thread held would never be released. A
/// thread passes this gate to take its first lock, and `fork` shuts it and waits for those inside.
struct fork_gate {
  system::mutex entrance;
  std::atomic<int> inside{0};
  bool in_child = false;
};
DYN_SHARED inline constinit fork_gate forks;
/// The locks that this thread holds. A fork counts as one, so its handlers may be registered many times.
DYN_SHARED inline constinit thread_local int locks_held = 0;

[[gnu::cold]] inline void before_fork() {
  if (locks_held++ != 0) return;
  forks.entrance.lock();
  while (forks.inside.load(std::memory_order_acquire) != 0) system::sleep_briefly();
}

[[gnu::cold]] inline void after_fork() {
  if (--locks_held == 0) forks.entrance.unlock();
}

[[gnu::cold]] inline void after_fork_in_child() {
  forks.in_child = true;
  after_fork();
}

inline bool watch_forks() { return system::on_fork(&before_fork, &after_fork, &after_fork_in_child); }
DYN_PER_LIBRARY inline const bool sees_forks = watch_forks();

/// The only lock that the library uses. It has no destructor, so static destructors can take it.
class fork_safe_mutex {
 public:
  constexpr fork_safe_mutex() = default;
  fork_safe_mutex(const fork_safe_mutex&) = delete;
  fork_safe_mutex& operator=(const fork_safe_mutex&) = delete;

  [[gnu::noinline]] void lock() {
    if (locks_held++ == 0) {
      forks.entrance.lock();
      forks.inside.fetch_add(1, std::memory_order_relaxed);
      forks.entrance.unlock();
    }
    mutex_.lock();
  }
  [[gnu::noinline]] void unlock() {
    mutex_.unlock();
    if (--locks_held == 0) forks.inside.fetch_sub(1, std::memory_order_release);
  }

 private:
  system::mutex mutex_;
};

/// A `T` that is made on first use and never freed, so that it works before and after `main`. A static local
/// would hold a lock of the compiler's while it was being made.
template <class T>
class immortal {
 public:
  [[gnu::noinline]] T& operator*() {
    T* known = __atomic_load_n(&object_, __ATOMIC_ACQUIRE);
    if (known != nullptr) return *known;
    T* const fresh = new T;
    if (__atomic_compare_exchange_n(&object_, &known, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
      return *fresh;
    delete fresh;
    return *known;
  }
  T* operator->() { return &**this; }

 private:
  T* object_ = nullptr;
};

}  // namespace dyn::detail
