// How dyn reads and writes other libraries' arrays. Eigen's and the standard library's are built in.
#pragma once

#include <array>
#include <dyn/core/eigen.hpp>
#include <dyn/core/shape.hpp>
#include <dyn/tensor/eigen_form.hpp>
#include <memory>
#include <span>
#include <vector>

namespace dyn {

/// Specialise this to make `Array` an argument of compiled functions, of `from` and of `borrow`:
///
///     static const T* data(const Array&);            // T is an element type
///     static dyn::shape shape(const Array&);
///
/// These are optional:
///
///     static dyn::shape strides(const Array&);       // in elements; row-major if absent
///     static constexpr std::array<std::int64_t, N> extents;  // the sizes, if the type fixes them
///     static constexpr bool is_view = true;          // it does not own its elements, so a temporary is fine
///     static T* data(Array&);                        // makes it a target of `into`
///     static void resize(Array&, const dyn::shape&); // `into` calls it on an empty target
template <class Array>
struct tensor_traits {};

namespace detail {

template <class X>
using traits_of = tensor_traits<std::remove_cvref_t<X>>;

template <class X>
using foreign_element =
    std::remove_cvref_t<decltype(*traits_of<X>::data(std::declval<const std::remove_cvref_t<X>&>()))>;

/// An array with traits whose elements are real.
template <class X>
concept foreign_array = element<foreign_element<X>>;
/// An array with traits whose elements are complex.
template <class X>
concept complex_array = complex_element<foreign_element<X>>;
template <class X>
concept any_array = foreign_array<X> || complex_array<X>;

/// An array whose traits say that it does not own its elements.
template <class X>
concept non_owning = requires { requires traits_of<X>::is_view; };

template <class Derived>
Derived* eigen_type(const Eigen::DenseBase<Derived>*);

/// An Eigen matrix, array or expression of any scalar type.
template <class X>
concept eigen_of_any_scalar = requires(std::remove_cvref_t<X>* x) { detail::eigen_type(x); };

template <class X>
concept eigen_dense = eigen_of_any_scalar<X> && any_element<typename std::remove_cvref_t<X>::Scalar>;

template <eigen_dense X>
inline constexpr eigen_form form_of<X> =
    !std::same_as<typename Eigen::internal::traits<typename X::PlainObject>::XprKind, Eigen::MatrixXpr>
        ? (X::IsVectorAtCompileTime ? eigen_form::none : eigen_form::array)
    : X::ColsAtCompileTime == 1 ? eigen_form::column
    : X::RowsAtCompileTime == 1 ? eigen_form::row
                                : eigen_form::matrix;

/// An Eigen expression whose elements are not in memory.
template <class X>
concept eigen_lazy = eigen_dense<X> && element<typename std::remove_cvref_t<X>::Scalar> && !foreign_array<X>;

/// What a complex tensor can be made from: an array, or an Eigen expression.
template <class X>
concept complex_source =
    complex_array<X> || (eigen_dense<X> && complex_element<typename std::remove_cvref_t<X>::Scalar>);

/// An Eigen map that owns what it maps, as `eigen_view` does.
template <class X>
concept keeps_a_tensor = requires { typename X::kept_tensor; };

template <class X>
struct eigen_extents {};
template <class X>
  requires(X::SizeAtCompileTime != Eigen::Dynamic)
struct eigen_extents<X> {
  static constexpr auto extents = [] {
    if constexpr (X::IsVectorAtCompileTime)
      return std::array<std::int64_t, 1>{X::SizeAtCompileTime};
    else
      return std::array<std::int64_t, 2>{X::RowsAtCompileTime, X::ColsAtCompileTime};
  }();
};

template <class X>
struct contiguous_traits {
  static auto* data(const X& x) { return x.data(); }
  static auto* data(X& x) { return x.data(); }
  static dyn::shape shape(const X& x) { return {x.size()}; }
};

template <std::size_t N>
struct vector_extents {
  static constexpr std::array<std::int64_t, 1> extents{N};
};
template <>
struct vector_extents<std::dynamic_extent> {};

}  // namespace detail

/// Matrices, arrays, maps and blocks. A vector has rank 1.
template <detail::eigen_dense X>
  requires((X::Flags & Eigen::DirectAccessBit) != 0)
struct tensor_traits<X> : detail::eigen_extents<X> {
  static constexpr bool is_view =
      !std::is_base_of_v<
          Eigen::PlainObjectBase<std::remove_pointer_t<decltype(detail::eigen_type(std::declval<X*>()))>>,
          X> &&
      !detail::keeps_a_tensor<X>;

  static auto* data(const X& x) { return x.data(); }
  static auto* data(X& x) { return x.data(); }
  static dyn::shape shape(const X& x) {
    return X::IsVectorAtCompileTime ? dyn::shape{x.size()} : dyn::shape{x.rows(), x.cols()};
  }
  static dyn::shape strides(const X& x) {
    return X::IsVectorAtCompileTime ? dyn::shape{x.innerStride()} : dyn::shape{x.rowStride(), x.colStride()};
  }
  static void resize(X& x, const dyn::shape& sizes)
    requires std::is_base_of_v<Eigen::PlainObjectBase<X>, X>
  {
    const std::int64_t count = detail::volume(extents_of(sizes));
    const bool is_row = X::RowsAtCompileTime == 1 && X::ColsAtCompileTime != 1;
    const std::int64_t rows = X::IsVectorAtCompileTime || sizes.size() != 2 ? (is_row ? 1 : count) : sizes[0];
    const std::int64_t columns =
        X::IsVectorAtCompileTime || sizes.size() != 2 ? (is_row ? count : 1) : sizes[1];
    const auto allows = [](std::int64_t size, int fixed, int most) {
      return fixed != Eigen::Dynamic ? size == fixed : most == Eigen::Dynamic || size <= most;
    };
    if ((X::IsVectorAtCompileTime || sizes.size() <= 2) &&
        allows(rows, X::RowsAtCompileTime, X::MaxRowsAtCompileTime) &&
        allows(columns, X::ColsAtCompileTime, X::MaxColsAtCompileTime)) {
      x.resize(rows, columns);
    }
  }
};

/// `std::vector<bool>` packs its bits, so it has no traits.
template <detail::any_element T, class Allocator>
  requires(!std::same_as<T, bool>)
struct tensor_traits<std::vector<T, Allocator>> : detail::contiguous_traits<std::vector<T, Allocator>> {
  static void resize(std::vector<T, Allocator>& x, const dyn::shape& sizes) {
    x.resize(static_cast<std::size_t>(detail::volume(extents_of(sizes))));
  }
};

template <detail::any_element T, std::size_t N>
struct tensor_traits<std::array<T, N>> : detail::contiguous_traits<std::array<T, N>>,
                                         detail::vector_extents<N> {};

template <class T, std::size_t N>
  requires detail::any_element<std::remove_const_t<T>>
struct tensor_traits<std::span<T, N>> : detail::contiguous_traits<std::span<T, N>>,
                                        detail::vector_extents<N> {
  static constexpr bool is_view = true;
};

namespace detail {

/// The bytes of an object that keeps its elements elsewhere and may free them, as a `std::vector` does. For
/// a block or a transpose in Eigen, or a `field`, that is the array which it is part of.
template <class X>
span<const std::byte> container_of([[maybe_unused]] const X& x) {
  if constexpr (requires {
                  { x.nestedExpression() } -> any_array;
                  requires std::is_reference_v<decltype(x.nestedExpression())>;
                })
    return container_of(x.nestedExpression());
  else if constexpr (requires { traits_of<X>::owner_of_structs(x); })
    return container_of(traits_of<X>::owner_of_structs(x));
  else if constexpr (non_owning<X> || std::is_trivially_destructible_v<X>)
    return {};
  else
    return {reinterpret_cast<const std::byte*>(std::addressof(x)), sizeof x};
}

/// Where an array's elements are.
template <any_array X>
array_ref elements_of(const X& x) {
  const dyn::shape sizes = traits_of<X>::shape(x);
  check_sizes("tensor_traits", extents_of(sizes));
  array_ref array{reinterpret_cast<std::byte*>(const_cast<foreign_element<X>*>(traits_of<X>::data(x))),
                  dtype_of<foreign_element<X>>,
                  {},
                  {}};
  for (const std::int64_t size : sizes) array.sizes.push_back(size);
  if constexpr (requires { traits_of<X>::strides(x); }) {
    for (const std::int64_t stride : dyn::shape(traits_of<X>::strides(x))) array.strides.push_back(stride);
    if (array.strides.size() != array.sizes.size()) {
      fail<shape_error>({"tensor_traits: there are ", array.strides.size(), " strides for the shape ",
                         extents_of(sizes), "; return one for each dimension"});
    }
  } else {
    array.strides = array.sizes;
    std::int64_t stride = 1;
    for (std::size_t d = sizes.size(); d-- > 0; stride *= array.sizes[d]) array.strides[d] = stride;
  }
  if constexpr (requires { traits_of<X>::extents; }) {
    if (sizes != dyn::shape(traits_of<X>::extents)) {
      fail<shape_error>({"tensor_traits: the shape ", extents_of(sizes), " is not the type's extents ",
                         extents_of(dyn::shape(traits_of<X>::extents)),
                         "; leave those out if the sizes vary"});
    }
  }
  return array;
}

}  // namespace detail
}  // namespace dyn
