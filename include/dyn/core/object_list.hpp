// The engine's growing array for values that have destructors.
//
// Each std::vector<T> that grows adds about 80 ms to a user's build, most of it for the growth code.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace dyn::detail {

/// `std::vector<T>`, with only what the engine uses. Moving a `T` must not throw.
template <class T>
class object_list {
 public:
  object_list() = default;
  explicit object_list(std::size_t count) : object_list() { resize(count); }
  object_list(const object_list& other) : object_list() {
    for (const T& item : other) push_back(T(item));
  }
  object_list(object_list&& other) noexcept { swap(other); }
  object_list& operator=(object_list other) noexcept {
    swap(other);
    return *this;
  }
  ~object_list() {
    if (data_ != nullptr) free_items();
  }
  void swap(object_list& other) noexcept {
    T* const items = data_;
    data_ = other.data_;
    other.data_ = items;
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  [[gnu::cold, gnu::noinline]] void reserve(std::size_t count) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    if (count <= capacity_) return;
    object_list larger;
    larger.capacity_ = count > 2 * capacity_ ? count : 2 * capacity_;
    larger.data_ = static_cast<T*>(::operator new(larger.capacity_ * sizeof(T)));
    for (T& item : *this) larger.place(item);
    swap(larger);
  }
  /// `value` must not be one of this list's.
  T& push_back(T&& value) {
    if (size_ == capacity_) reserve(size_ + 1);
    place(value);
    return back();
  }
  void pop_back() { data_[--size_].~T(); }
  void resize(std::size_t count) {
    while (size_ > count) pop_back();
    reserve(count);
    for (; size_ < count; ++size_) new (end()) T();
  }

 private:
  [[gnu::noinline]] void place(T& moved) noexcept { new (data_ + size_++) T(static_cast<T&&>(moved)); }
  [[gnu::noinline]] void free_items() noexcept {
    while (size_ != 0) pop_back();
    ::operator delete(data_);
  }

  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace dyn::detail
