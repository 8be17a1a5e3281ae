// The proxy of an array whose sizes are part of its type, and shapes that are known at compile time.
#pragma once

#include <algorithm>
#include <dyn/tensor/eigen_members.hpp>
#include <dyn/tensor/tensor.hpp>

namespace dyn {

template <class T, std::int64_t... Sizes>
class fixed_tensor;

namespace detail {

/// What the types say of a shape. If it is not exact, the shape is one that `sizes` broadcasts to.
struct static_shape {
  per_dim<std::int64_t> sizes = {};
  bool exact = false;
  bool clashes = false;

  constexpr std::int64_t from_right(std::size_t back) const {
    return back <= sizes.size() ? sizes[sizes.size() - back] : 1;
  }

  /// Broadcasting.
  constexpr static_shape operator|(const static_shape& other) const {
    static_shape both{{std::max(sizes.size(), other.sizes.size()), 1}, exact && other.exact};
    for (std::size_t back = 1; back <= both.sizes.size(); ++back) {
      const std::int64_t a = from_right(back);
      const std::int64_t b = other.from_right(back);
      both.sizes[both.sizes.size() - back] = a == 1 ? b : a;
      both.clashes = both.clashes || (a != b && a != 1 && b != 1);
    }
    return both;
  }

  /// Whether both are exact and they differ.
  constexpr bool contradicts(const static_shape& other) const {
    return exact && other.exact &&
           !std::equal(sizes.begin(), sizes.end(), other.sizes.begin(), other.sizes.end());
  }
};

template <class X>
inline constexpr static_shape static_shape_of{.exact = scalar_like<X>};

template <class T, std::int64_t... Sizes>
inline constexpr static_shape static_shape_of<fixed_tensor<T, Sizes...>> = [] {
  static_shape known{.exact = true};
  (known.sizes.push_back(Sizes), ...);
  return known;
}();
template <class Fixed, eigen_form Form>
inline constexpr static_shape static_shape_of<eigen_forms::formed<Fixed, Form>> = static_shape_of<Fixed>;

}  // namespace detail

/// What a compiled function gets for an `Eigen::Matrix3f` or a `std::array`. Its sizes need no guard, a
/// mismatch between them does not compile, and it cannot be assigned another shape.
template <class T, std::int64_t... Sizes>
class fixed_tensor : public tensor<T> {
 public:
  fixed_tensor(const fixed_tensor&) = default;
  fixed_tensor(fixed_tensor&&) noexcept = default;
  ~fixed_tensor() = default;
  fixed_tensor& operator=(const fixed_tensor&) & = default;
  fixed_tensor& operator=(fixed_tensor&&) & = default;  // NOLINT(performance-noexcept-move-constructor)

  template <detail::tensor_of<T> X>
  fixed_tensor& operator=(X&& x) & {
    static_assert(
        std::is_reference_v<X> ||
            !detail::static_shape_of<fixed_tensor>.contradicts(detail::static_shape_of<std::remove_cv_t<X>>),
        "dyn: this argument's shape is fixed by its type, and the value assigned to it has another; "
        "assign the value to a new dyn::tensor");
    if (x.shape() != dyn::shape{Sizes...}) {
      detail::fail<shape_error>({"assignment: the argument's type fixes its shape at ",
                                 extents_of(dyn::shape{Sizes...}), ", not ", extents_of(x.shape()),
                                 "; assign the value to a new dyn::tensor"});
    }
    tensor<T>::operator=(std::forward<X>(x));
    return *this;
  }

 protected:
  friend struct detail::access;
  fixed_tensor() = default;
};

}  // namespace dyn
