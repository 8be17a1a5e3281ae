// Chooses the order in memory of a buffer that is filled part by part.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <dyn/plan/program.hpp>

namespace dyn::detail {

/// The layout for a buffer that `part` fills much of: column-major if `part` is. Eigen's arrays are
/// column-major by default, and a row-major buffer among them would make each loop that reads both transpose
/// one.
[[gnu::cold]] inline layout home_around(const extents& sizes, const layout& part) {
  bool is_column_major = part.rank() == sizes.size();
  for (std::size_t d = sizes.size(); d-- > 0 && is_column_major;) {
    const std::int64_t stride = std::abs(hint(part.strides[d]));
    is_column_major = hint(part.sizes[d]) > 1 && stride > (d == 0 ? 0 : std::abs(hint(part.strides[d - 1])));
  }
  return is_column_major ? dense(sizes, column_major(sizes.size())) : dense(sizes);
}

/// Whether each part is one slice, computed from an array whose elements lie as far apart as there are
/// parts. Then they are most likely the coordinates of points, which should stay together.
[[gnu::cold]] inline bool are_coordinates(const program& p, span<const reading> parts, std::size_t dim,
                                          const extents& sizes) {
  constexpr int most_steps = 32;
  if (!same(sizes[dim], parts.size()) || parts.size() < 2) return false;
  const reading* origin = &parts[0];
  for (int step = 0; step < most_steps && p.code[origin->source].kernel() != nullptr; ++step) {
    const span<const reading> reads = p.operands_of(p.code[origin->source]);
    for (const reading& read : reads)
      origin = &read == reads.data() || footprint(read.view) > footprint(origin->view) ? &read : origin;
  }
  std::int64_t gap = max_elements;
  for (std::size_t d = 0; d < origin->view.rank(); ++d) {
    const std::int64_t stride = hint(origin->view.strides[d]);
    if (stride > 0 && hint(origin->view.sizes[d]) > 1) gap = std::min(gap, stride);
  }
  return gap == std::ssize(parts);
}

/// The layout for the result of concatenating `parts` along `dim`.
[[gnu::cold]] inline layout home_of_parts(const program& p, span<const reading> parts, std::size_t dim,
                                          const extents& sizes) {
  const reading* largest = &parts[0];
  for (const reading& part : parts)
    largest = footprint(part.view) > footprint(largest->view) ? &part : largest;
  if (largest->view.rank() != sizes.size() || !are_coordinates(p, parts, dim, sizes))
    return home_around(sizes, largest->view);
  dim_order order;
  for (const std::uint8_t d : memory_order(largest->view)) {
    if (d != dim) order.push_back(d);
  }
  order.push_back(static_cast<std::uint8_t>(dim));
  return dense(sizes, order);
}

}  // namespace dyn::detail
