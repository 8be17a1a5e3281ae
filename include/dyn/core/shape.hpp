// The public spellings of a shape and of a choice of axes.
#pragma once

#include <concepts>
#include <cstdint>
#include <dyn/core/layout.hpp>
#include <dyn/core/strict_arguments.hpp>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <ostream>

namespace dyn {

namespace detail {
template <class T>
concept size_like = std::integral<T> || std::same_as<T, sym_int>;
template <class R>
concept size_range = requires(const R& range) {
  std::size(range);
  requires size_like<std::remove_cvref_t<decltype(*std::begin(range))>>;
};
}  // namespace detail

/// The sizes of a tensor's dimensions: `{2, 3}`, `{n, size_of(t, 0)}` or any range of integers.
class shape {
 public:
  /// Reads the sizes as numbers.
  class const_iterator {
   public:
    using value_type = std::int64_t;
    using difference_type = std::ptrdiff_t;
    using reference = std::int64_t;
    using pointer = void;
    using iterator_category = std::forward_iterator_tag;

    const_iterator() = default;
    explicit const_iterator(const sym_int* at) : at_(at) {}
    std::int64_t operator*() const { return at_->value(); }
    const_iterator& operator++() {
      ++at_;
      return *this;
    }
    const_iterator operator++(int) { return const_iterator(at_++); }
    bool operator==(const const_iterator&) const = default;

   private:
    const sym_int* at_ = nullptr;
  };
  using value_type = std::int64_t;

  shape() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  shape(std::initializer_list<sym_int> sizes) { append(sizes); }
  shape(const detail::extents& sizes) : sizes_(sizes) {}
  template <detail::size_range R>
  shape(const R& sizes) {
    append(sizes);
  }
  // NOLINTEND(google-explicit-constructor)

  /// The number of dimensions.
  std::size_t size() const { return sizes_.size(); }
  bool empty() const { return sizes_.empty(); }
  /// One size; a negative position counts from the end.
  std::int64_t operator[](std::int64_t dim) const { return symbolic(dim).value(); }
  /// One size, which may be symbolic in a graph.
  sym_int symbolic(std::int64_t dim) const {
    if (empty())
      detail::fail<index_error>(
          {"size: axis ", dim, " is out of range, since rank 0 has no axes; use numel(), or unsqueeze it"});
    return sizes_[detail::wrap_dim("size", dim, size())];
  }
  void push_back(sym_int size) {
    detail::check_rank("shape", sizes_.size() + 1);
    sizes_.push_back(size);
  }
  const_iterator begin() const { return const_iterator(sizes_.begin()); }
  const_iterator end() const { return const_iterator(sizes_.end()); }

  friend bool operator==(const shape& a, const shape& b) { return detail::same(a.sizes_, b.sizes_); }
  friend std::ostream& operator<<(std::ostream& out, const shape& s) {
    return out << detail::join({s.sizes_});
  }
  friend const detail::extents& extents_of(const shape& s) { return s.sizes_; }

 private:
  template <class R>
  void append(const R& sizes) {
    detail::check_rank("shape", std::size(sizes));
    for (const auto size : sizes) sizes_.push_back(size);
  }

  detail::extents sizes_;
};

/// One axis or several: `0`, `{0, -1}` or a range. `std::nullopt` and `{}` mean all of them to a reduction.
class dims {
 public:
  dims() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  dims(std::nullopt_t /*all*/) {}
  template <std::integral I>
    requires(!std::same_as<I, bool>)
  dims(I dim) : axes_{dim} {}
  DYN_REFUSE_FLAG(dims);
  dims(std::initializer_list<sym_int> axes) : axes_(axes) {}
  template <detail::size_range R>
  dims(const R& axes) : axes_(axes) {}
  // NOLINTEND(google-explicit-constructor)

  std::size_t size() const { return axes_.size(); }
  bool empty() const { return axes_.empty(); }
  shape::const_iterator begin() const { return axes_.begin(); }
  shape::const_iterator end() const { return axes_.end(); }

 private:
  shape axes_;
};

namespace detail {

/// The axes as a set, checked against `rank`.
inline dim_set to_set(std::string_view op, const dims& axes, std::size_t rank) {
  dim_set set = 0;
  for (const std::int64_t dim : axes) {
    const std::size_t at = wrap_dim(op, dim, rank);
    if (has(set, at)) fail<index_error>({op, ": axis ", dim, " is named twice; name each axis once"});
    set |= dim_bit(at);
  }
  return set & first_dims(rank);
}

}  // namespace detail
}  // namespace dyn
