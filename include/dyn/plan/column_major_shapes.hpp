// Chooses the order in memory of a matrix product's result.
#pragma once

#include <dyn/plan/program.hpp>

namespace dyn::detail {

/// The shapes of a graph's column-major input matrices. A product of such a shape will most likely meet that
/// input in a loop, which would have to transpose one of them if their orders differed.
class column_major_shapes {
 public:
  [[gnu::cold]] void note(const layout& input) {
    if (input.rank() == 2 && hint(input.sizes[0]) >= least_side && hint(input.sizes[1]) >= least_side &&
        hint(input.strides[0]) == 1 && hint(input.strides[1]) > 1 && !has(input.sizes))
      shapes_.push_back({hint(input.sizes[0]), hint(input.sizes[1])});
  }

  [[gnu::cold]] bool has(const extents& sizes) const {
    for (const matrix_shape& each : shapes_) {
      if (sizes.size() == 2 && each.rows == hint(sizes[0]) && each.columns == hint(sizes[1])) return true;
    }
    return false;
  }

 private:
  /// The kernels for thinner products choose their own order of rows and columns.
  static constexpr std::int64_t least_side = 32;

  struct matrix_shape {
    std::int64_t rows, columns;
  };
  list<matrix_shape> shapes_;
};

}  // namespace dyn::detail
