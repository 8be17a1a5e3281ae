// Makes complex tensors from arrays of `std::complex`, and Eigen matrices from complex tensors.
#pragma once

#include <dyn/tensor/complex.hpp>
#include <dyn/tensor/traits.hpp>
#include <dyn/trace/call.hpp>

namespace dyn {
namespace detail {

inline void check_rank_for_eigen(const shape& sizes) {
  if (sizes.size() > 2) {
    fail<shape_error>({"to_eigen: the shape ", extents_of(sizes),
                       " has more than 2 dimensions; reshape or index it first"});
  }
}

}  // namespace detail

/// A copy of a complex array, or the value of a complex Eigen expression.
template <detail::complex_source X>
auto from(const X& array) {
  if constexpr (detail::complex_array<X>) {
    const auto whole = detail::view_of(detail::elements_of(array));
    return detail::from_parts<typename detail::foreign_element<X>::value_type>(
        detail::copy_of(*detail::strided_part(*whole, 0)), detail::copy_of(*detail::strided_part(*whole, 1)));
  } else {
    return dyn::from(typename X::PlainObject(array));
  }
}

/// A copy of a complex tensor as an Eigen matrix; a rank of 1 gives a column. Breaks a graph.
template <detail::complex_tensor X>
Eigen::Matrix<typename X::value_type, Eigen::Dynamic, Eigen::Dynamic> to_eigen(
    const X& t, std::source_location where = std::source_location::current()) {
  detail::check_rank_for_eigen(t.shape());
  using T = typename X::value_type;
  const auto array = detail::read_complex("to_eigen", t, where);
  return Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>(
      reinterpret_cast<const T*>(array->first_element()), t.rank() > 0 ? t.size(0) : 1,
      t.rank() > 1 ? t.size(1) : 1);
}

}  // namespace dyn
