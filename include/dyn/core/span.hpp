// The engine's view of an array.
//
// For each element type, std::span checks the iterator and range concepts, which came to a fifteenth of a
// user's build. Public functions take and give std::span, and each converts to the other.
#pragma once

#include <cstddef>

namespace dyn::detail {

/// `std::span<T>`, with only what the engine uses.
template <class T>
class span {
 public:
  constexpr span() = default;
  constexpr span(T* first, std::size_t count) : data_(first), size_(count) {}
  // NOLINTBEGIN(google-explicit-constructor,bugprone-forwarding-reference-overload)
  template <std::size_t N>
  constexpr span(T (&items)[N]) : data_(items), size_(N) {}
  /// A pointer to pointers converts only by adding const, so an array of a derived class is refused.
  template <class Items>
    requires requires(Items& items, decltype(items.data())* first, T* const*& same) { same = first; }
  constexpr span(Items&& items) : data_(items.data()), size_(items.size()) {}
  // NOLINTEND(google-explicit-constructor,bugprone-forwarding-reference-overload)

  constexpr std::size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T* data() const { return data_; }
  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](std::size_t i) const { return data_[i]; }
  constexpr T& front() const { return data_[0]; }
  constexpr T& back() const { return data_[size_ - 1]; }

  constexpr span first(std::size_t count) const { return {data_, count}; }
  constexpr span last(std::size_t count) const { return {end() - count, count}; }
  constexpr span subspan(std::size_t start) const { return {data_ + start, size_ - start}; }
  constexpr span subspan(std::size_t start, std::size_t count) const { return {data_ + start, count}; }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Whether an item passes the test. std::ranges::any_of adds 40 ms to a build for each type of range.
template <class Items, class Test>
bool any_of(const Items& items, Test test) {
  for (const auto& item : items) {
    if (test(item)) return true;
  }
  return false;
}

}  // namespace dyn::detail
