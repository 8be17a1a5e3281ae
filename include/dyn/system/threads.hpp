// Locks, stacks, forks, and objects that end with their thread. MinGW has POSIX threads too.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <ctime>
#include <dyn/system/windows.hpp>
#include <new>

namespace dyn::detail::system {

/// A mutex that, unlike `std::mutex`, has no destructor on any system and never allocates.
class mutex {
#ifndef _WIN32
 public:
  void lock() { pthread_mutex_lock(&state_); }
  void unlock() { pthread_mutex_unlock(&state_); }

 private:
  pthread_mutex_t state_ = PTHREAD_MUTEX_INITIALIZER;
#else
 public:
  void lock() { windows::acquire_lock(&state_); }
  void unlock() { windows::release_lock(&state_); }

 private:
  void* state_ = nullptr;
#endif
};

inline void sleep_briefly() {
  constexpr timespec moment{0, 100'000};
  nanosleep(&moment, nullptr);
}

/// Runs a function once. Unlike a static local, it cannot leave a forked child waiting.
class once {
 public:
  void run(void (*function)()) { pthread_once(&state_, function); }

 private:
  pthread_once_t state_ = PTHREAD_ONCE_INIT;
};

/// Has each later `fork` call these. Returns false if there is no memory for that. Windows has no `fork`.
inline bool on_fork([[maybe_unused]] void (*before)(), [[maybe_unused]] void (*in_parent)(),
                    [[maybe_unused]] void (*in_child)()) {
#ifndef _WIN32
  return pthread_atfork(before, in_parent, in_child) == 0;
#else
  return true;
#endif
}

/// The size of this thread's stack, or 0 if the system does not tell.
inline std::size_t stack_bytes() {
#if defined(__linux__)
  pthread_attr_t own;
  std::size_t bytes = 0;
  if (pthread_getattr_np(pthread_self(), &own) != 0) return 0;
  pthread_attr_getstacksize(&own, &bytes);
  pthread_attr_destroy(&own);
  return bytes;
#elif defined(__APPLE__)
  return pthread_get_stacksize_np(pthread_self());
#elif defined(_WIN32)
  std::uintptr_t low = 0, high = 0;
  windows::stack_limits(&low, &high);
  return high - low;
#else
  return 0;
#endif
}

/// Calls `work`, which must not throw, on a new thread with a stack of that size, and waits for it.
template <class Work>
void run_on_new_stack(std::size_t bytes, Work& work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread{};
  const auto start = [](void* given) -> void* {
    (*static_cast<Work*>(given))();
    return nullptr;
  };
  const int failure = pthread_create(&thread, &attributes, start, &work);
  pthread_attr_destroy(&attributes);
  if (failure != 0) throw std::bad_alloc();
  pthread_join(thread, nullptr);
}

/// MinGW frees a thread's `thread_local` variables before it calls their destructors (GCC's bug 80816).
#ifdef _WIN32
inline constexpr bool destroys_thread_locals_safely = false;
#else
inline constexpr bool destroys_thread_locals_safely = true;
#endif

/// The calling thread's own `T`, which is destroyed when the thread ends. Use it in place of a
/// `thread_local` that has a destructor.
template <class T>
T& of_this_thread() {
  if constexpr (destroys_thread_locals_safely) {
    static thread_local T own;
    return own;
  } else {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      if (pthread_key_create(&made, [](void* own) { delete static_cast<T*>(own); }) != 0)
        throw std::bad_alloc();
      return made;
    }();
    if (void* const known = pthread_getspecific(key)) return *static_cast<T*>(known);
    T* const fresh = new T;
    if (pthread_setspecific(key, fresh) == 0) return *fresh;
    delete fresh;
    throw std::bad_alloc();
  }
}

}  // namespace dyn::detail::system
