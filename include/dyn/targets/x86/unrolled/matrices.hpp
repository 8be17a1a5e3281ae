// Traces the routines for small matrices, which give the same bits as they do on real packets.
#pragma once

#include <dyn/ir/op_info.hpp>
#include <dyn/math/symbolic.hpp>
#include <dyn/targets/cpu/linalg/small.hpp>

namespace dyn::detail::matrices {

/// A row-major matrix of values of a scalar function. It has the members of `lane_ref` that a routine uses.
template <class Real>
struct traced_ref {
  id* values;
  bool is_single;  // they are floats
  std::size_t rows, columns, row_stride = columns, column_stride = 1;

  traced_ref transposed(bool wanted) const {
    return wanted ? traced_ref{values, is_single, columns, rows, column_stride, row_stride} : *this;
  }
  traced_ref column(std::size_t j) const {
    return {values + j * column_stride, is_single, rows, 1, row_stride, 0};
  }

  template <std::size_t, std::size_t>
  void load(simd::symbolic<Real>* to, std::size_t room) const {
    for (std::size_t k = 0; k < rows * columns; ++k) {
      const id value = at(k);
      to[k / rows * room + k % rows] = is_single ? simd::convert<Real>(simd::symbolic<float>::named(value))
                                                 : simd::symbolic<Real>::named(value);
    }
  }
  template <std::size_t, std::size_t>
  void store(const simd::symbolic<Real>* from, std::size_t room) const {
    for (std::size_t k = 0; k < rows * columns; ++k) {
      const simd::symbolic<Real> value = from[k / rows * room + k % rows];
      at(k) = is_single ? simd::convert<float>(value).value : value.value;
    }
  }

 private:
  id& at(std::size_t k) const { return values[k % rows * row_stride + k / rows * column_stride]; }
};

/// Writes an op's result to `out`, which has the shape of `b`. Returns the condition that the result is
/// valid, which fails for matrices such as nearly singular ones.
template <class Real>
[[gnu::cold]] id trace_routine(small_routine routine, attribute_values attributes, traced_ref<Real> a,
                               traced_ref<Real> b, traced_ref<Real> out) {
  lane_matrices<0, Real, simd::symbolic<Real>> lanes(static_cast<std::int64_t>(a.rows));
  if (routine == small_routine::cholesky_factor)
    return lanes
        .cholesky(out.transposed(triangle_attributes::of(attributes).upper()),
                  a.transposed(triangle_attributes::of(attributes).upper()))
        .value;
  if (routine == small_routine::determinant)
    return lanes
        .template store_inverse_or_determinant<false>(traced_ref<Real>{out.values, out.is_single, 1, 1}, a)
        .value;
  if (routine == small_routine::inverse)
    return lanes.template store_inverse_or_determinant<true>(out, a).value;
  const bool right = !solve_attributes::of(attributes).left();
  const id is_usual = lanes.factor(a.transposed(right)).value;
  for (std::size_t j = 0; j < b.transposed(right).columns; ++j) {
    typename decltype(lanes)::column x;
    b.transposed(right).column(j).template load<0, 0>(x, 0);
    lanes.solve(x);
    out.transposed(right).column(j).template store<0, 0>(x, 0);
  }
  return is_usual;
}

}  // namespace dyn::detail::matrices
