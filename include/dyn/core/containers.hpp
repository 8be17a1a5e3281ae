// Three small containers for the engine.
//
// The engine keeps dozens of kinds of list. With std::vector and std::unordered_map, their growth code alone
// adds seconds to each user's build; these share one copy of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <dyn/core/config.hpp>
#include <dyn/core/integers.hpp>
#include <dyn/core/object_list.hpp>
#include <dyn/core/owned.hpp>
#include <dyn/core/span.hpp>
#include <new>
#include <utility>

namespace dyn::detail {

/// At most `max_rank` values, one for each dimension of a tensor or axis of a loop.
template <class T>
class per_dim {
 public:
  constexpr per_dim() = default;
  constexpr per_dim(std::size_t count, T value) : size_(count) {
    for (std::size_t i = 0; i < count; ++i) items_[i] = value;
  }

  constexpr std::size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr void push_back(T value) { items_[size_++] = value; }
  constexpr void resize(std::size_t count) { size_ = count; }
  constexpr T& operator[](std::size_t i) { return items_[i]; }
  constexpr const T& operator[](std::size_t i) const { return items_[i]; }
  constexpr T& back() { return items_[size_ - 1]; }
  constexpr T* data() { return items_; }
  constexpr const T* data() const { return items_; }
  constexpr T* begin() { return items_; }
  constexpr T* end() { return items_ + size_; }
  constexpr const T* begin() const { return items_; }
  constexpr const T* end() const { return items_ + size_; }

 private:
  T items_[max_rank]{};
  std::size_t size_ = 0;
};

/// The part of a `list` that does not depend on its type.
class untyped_list {
 protected:
  void grow(std::size_t count, std::size_t item_size);

  void* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// A growing array of trivially copyable values. Clearing it keeps its memory.
template <class T>
class list : untyped_list {
 public:
  list() = default;
  list(std::size_t count, const T& value) { assign(count, value); }
  explicit list(span<const T> items) { append(items); }
  list(const list& other) : untyped_list() { append({other.data(), other.size()}); }
  list(list&& other) noexcept : untyped_list(std::exchange<untyped_list>(other, {})) {}
  list& operator=(list other) noexcept {
    std::swap<untyped_list>(*this, other);
    return *this;
  }
  ~list() {
    static_assert(__is_trivially_copyable(T));
    ::operator delete(data_);
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return static_cast<T*>(data_); }
  const T* data() const { return static_cast<const T*>(data_); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](std::size_t i) { return data()[i]; }
  const T& operator[](std::size_t i) const { return data()[i]; }
  T& back() { return data()[size_ - 1]; }
  span<const T> view(std::size_t first, std::size_t count) const { return {data() + first, count}; }

  /// After this, `extra` values can be added without an exception.
  void make_room(std::size_t extra) {
    if (size_ + extra > capacity_) [[unlikely]]
      grow(size_ + extra, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a pointer
  }
  bool has_room(std::size_t extra = 1) const { return size_ + extra <= capacity_; }
  void push_within_room(const T& value) { new (static_cast<void*>(data() + size_++)) T(value); }
  /// Returns the new value's index. `value` is a copy, so it may come from this list.
  std::uint32_t push_back(T value) {
    make_room(1);
    push_within_room(value);
    return static_cast<std::uint32_t>(size_ - 1);
  }
  void append(span<const T> items) {
    make_room(items.size());
    for (const T& item : items) push_within_room(item);
  }
  void assign(std::size_t count, const T& value) {
    size_ = 0;
    make_room(count);
    while (size_ < count) push_within_room(value);
  }
  T pop_back() { return data()[--size_]; }
  void truncate(std::size_t count) { size_ = count; }
  /// Makes `last` the new end, after values were written directly into the spare capacity.
  void extend_to(const T* last) { size_ = static_cast<std::size_t>(last - data()); }
  void clear() { size_ = 0; }
};

/// An index into a list, or `none`.
using id = std::uint32_t;
inline constexpr id none = ~id{0};

/// Finds ids by hash. The caller keeps the things themselves and says which are equal.
class hash_index {
 public:
  template <class Matches>
  id find(std::uint64_t hash, Matches matches) const {
    if (count_ == 0) return none;
    const auto tag = static_cast<std::uint32_t>(hash);
    for (std::size_t at = tag;; ++at) {
      const slot& candidate = slots_[at & (slots_.size() - 1)];
      if (candidate.value == none || (candidate.tag == tag && matches(candidate.value)))
        return candidate.value;
    }
  }
  /// After this, `extra` ids can be inserted without an exception.
  void make_room(std::size_t extra);
  void insert(std::uint64_t hash, id value);
  void clear();

 private:
  struct slot {
    std::uint32_t tag = 0;
    id value = none;
  };
  list<slot> slots_;
  std::size_t count_ = 0;
};

}  // namespace dyn::detail
