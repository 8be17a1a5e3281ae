// A pointer to an object that counts its own references.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace dyn::detail {

/// Owns one reference to a `T` that has an atomic `refs` and a static `destroy`.
template <class T>
class ref {
 public:
  constexpr ref() = default;
  /// Takes over a reference that the caller owns.
  static ref adopt(T* object) {
    ref result;
    result.object_ = object;
    return result;
  }
  static ref share(T* object) {
    if (object != nullptr) object->refs.fetch_add(1, std::memory_order_relaxed);
    return adopt(object);
  }
  ref(const ref& other) : ref(share(other.object_)) {}
  ref(ref&& other) noexcept : object_(other.release()) {}
  ref& operator=(ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~ref() {
    if (object_ != nullptr) drop(object_);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  T* release() { return std::exchange(object_, nullptr); }

  // Out of line, because user code holds many handles and each would repeat this.
  [[gnu::noinline]] static void drop(T* object) {
    if (holders(*object) == 1 || object->refs.fetch_sub(1, std::memory_order_acq_rel) == 1)
      T::destroy(object);
  }

 private:
  T* object_ = nullptr;
};

/// How many references there are. Whoever sees 1 also sees all that the earlier holders wrote.
template <class T>
std::int64_t holders(const T& object) {
  return object.refs.load(std::memory_order_acquire);
}

}  // namespace dyn::detail
