// The position of each element along some axes, to compare with an index.
#pragma once

#include <dyn/ops/shape/factories.hpp>

namespace dyn {

namespace op {

/// 0, 1, 2 and so on in row-major order. It is stored, where `arange` would be computed again for each row of
/// the loop that reads it, at about the cost of an `exp`.
struct positions {
  static constexpr std::string_view name = "positions";
  static constexpr detail::op_form form{.types = dtypes::indices, .most_attributes = max_rank};

  template <class Index>
  static void run(const detail::external_call& job) {
    std::int64_t count = 1;
    for (const std::int64_t size : job.out.sizes) count *= size;
    for (std::int64_t i = 0; i < count; ++i)
      reinterpret_cast<Index*>(job.out.data)[i] = static_cast<Index>(i);
  }
};

}  // namespace op

namespace detail {

template <class Index>
inline constexpr op_info positions_info{.name = op::positions::name,
                                        .kind = op_kind::external,
                                        .result = dtype_of<Index>,
                                        .attributes = specs_of<size_attributes>,
                                        .infer = &given_sizes,
                                        .run = &op::positions::run<Index>};

template <class T>
inline constexpr overload_set overloads<op::positions, T> = {positions_info<T>};

/// The positions across `axes`, in a shape that broadcasts against `sizes`.
template <class Index>
tensor<Index> positions_along(const extents& sizes, dim_set axes) {
  return apply_op<tensor<Index>>(positions_info<Index>, {}, as_attributes(kept_sizes(sizes, ~axes)), {});
}

/// `positions_along`, but computed and not stored if there are as many positions as `sizes` has elements.
template <class Index>
tensor<Index> lean_positions_along(const extents& sizes, dim_set axes) {
  const extents own = kept_sizes(sizes, ~axes);
  if (volume(own) < volume(sizes)) return positions_along<Index>(sizes, axes);
  return apply_op<tensor<Index>>(arange_info<Index, std::int64_t>,
                                 {scalar_operand(std::int64_t{0}), scalar_operand(std::int64_t{1})},
                                 as_attributes(own), {});
}

}  // namespace detail
}  // namespace dyn
