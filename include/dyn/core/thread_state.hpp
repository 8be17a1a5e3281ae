// What is in force on this thread. It has no destructor, so it works in static destructors too.
#pragma once

#include <cstdint>
#include <utility>

namespace dyn::detail {

class tape;

struct thread_state {
  tape* recording = nullptr;  // where ops go, or null to run them at once
  std::uint32_t modes = 0;
  std::uint64_t launches = 0;      // kernels run so far, for `explain`
  std::uint64_t bytes_copied = 0;  // so far, because a buffer was shared or borrowed
};

inline constinit thread_local thread_state this_thread;

/// Gives a variable another value while it lives.
template <class T>
class scoped_value {
 public:
  [[nodiscard]] scoped_value(T& variable, std::type_identity_t<T> value)
      : variable_(variable), outer_(std::exchange(variable, value)) {}
  scoped_value(const scoped_value&) = delete;
  scoped_value& operator=(const scoped_value&) = delete;
  ~scoped_value() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

/// Ops run at once while it lives.
struct not_recording : scoped_value<tape*> {
  [[nodiscard]] not_recording() : scoped_value(this_thread.recording, nullptr) {}
};

}  // namespace dyn::detail
