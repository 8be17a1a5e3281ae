// The engine's owning pointer.
//
// Each std::unique_ptr<T> instantiates a tuple and some thirty functions, and the engine has twenty of them.
#pragma once

#include <cstddef>

namespace dyn::detail {

/// `std::unique_ptr<T>`, with only what the engine uses.
template <class T>
class owned {
 public:
  constexpr owned() = default;
  explicit owned(T* object) : object_(object) {}
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr owned(std::nullptr_t /*none*/) {}
  template <class Derived>
    requires requires(Derived* derived, T*& base) { base = derived; }
  owned(owned<Derived>&& other) noexcept : object_(other.release()) {}
  // NOLINTEND(google-explicit-constructor)
  owned(owned&& other) noexcept : object_(other.release()) {}
  owned& operator=(owned&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~owned() { reset(); }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  T* release() {
    T* const object = object_;
    object_ = nullptr;
    return object;
  }
  void reset(T* object = nullptr) {
    static_assert(sizeof(T) != 0);  // NOLINT(bugprone-sizeof-expression): it fails for an incomplete type
    T* const old = object_;
    object_ = object;
    delete old;
  }

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
owned<T> make_owned(Args&&... args) {
  return owned<T>(new T(static_cast<Args&&>(args)...));
}

}  // namespace dyn::detail
