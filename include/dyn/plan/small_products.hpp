// Lowers a product of small matrices to a sum in a loop, which then fuses with what is around it.
#pragma once

#include <algorithm>
#include <dyn/plan/program.hpp>

namespace dyn::detail {

/// Whether one factor is a few rows and columns of fixed sizes, and is used many times or is one of many. The
/// kernel for large matrices would spend most of its time on setting each product up.
inline bool is_small_product(const layout& a, const layout& b, const extents& result) {
  constexpr std::int64_t least_results = 96;  // enough for packets to run across them
  const auto is_small = [](const layout& factor) {
    for (std::size_t back = 1; back <= std::min<std::size_t>(factor.rank(), 2); ++back) {
      const sym_int size = factor.sizes[factor.rank() - back];
      if (size.is_symbolic() || size < 1 || size > longest_ordered_row) return false;
    }
    return true;
  };
  // A sum of one term would be a bare product, whose zeros may be negative.
  return volume(result) >= least_results && a.sizes[a.rank() - 1] != 1 &&
         std::max(a.rank(), b.rank()) < max_rank && (is_small(a) || is_small(b));
}

/// Makes a matrix product a sum of products, over the batch, the rows, the columns and then the depth.
/// Returns the number of the batch's dimensions. The caller must set `i.home`.
[[gnu::cold]] inline std::size_t make_sum_of_products(instruction& i, reading& a, reading& b) {
  const bool has_rows = a.view.rank() > 1, has_columns = b.view.rank() > 1;
  const std::size_t rank = i.domain.size(), batch = rank - has_rows - has_columns;
  const sym_int depth = a.view.sizes.back();
  i.domain.push_back(depth.is_symbolic() ? b.view.sizes[b.view.rank() - 1 - has_columns] : depth);
  const auto spread = [&](reading& factor, bool is_matrix, std::size_t own_axis, bool depth_is_last) {
    const layout old = std::exchange(factor.view, {i.domain, extents(rank + 1, 0), factor.view.offset});
    const std::size_t lead = old.rank() - 1 - is_matrix;
    for (std::size_t d = 0; d < old.rank(); ++d) {
      const std::size_t to = d < lead                                    ? batch - lead + d
                             : !is_matrix || (d > lead) == depth_is_last ? rank
                                                                         : own_axis;
      if (same(old.sizes[d], i.domain[to]) || old.sizes[d] != 1) factor.view.strides[to] = old.strides[d];
    }
    factor.chain = none;
  };
  spread(a, has_rows, batch, true);
  spread(b, has_columns, rank - 1, false);
  i.what = instruction::role::reduce;
  i.offer = nullptr;
  i.reduced = dim_bit(rank);
  return batch;
}

[[gnu::cold]] inline reading add_small_product(program& p, instruction i, reading a, reading b) {
  const std::size_t rank = i.domain.size(), batch = make_sum_of_products(i, a, b);
  // The result takes the larger factor's order in memory, with its new dimension in place of the depth.
  if (footprint(b.view) > footprint(a.view)) std::swap(a, b);
  layout model = a.view;
  for (std::size_t d = batch; d < rank; ++d)
    model.strides[d] = same(model.strides[d], 0) ? model.strides[rank] : model.strides[d];
  i.home = dense(kept_sizes(i.domain, i.reduced), memory_order(model));
  const reading factors[] = {a, b};
  reading result = p.whole(p.add(i, factors));
  result.view = without_dims(result.view, i.reduced);
  return result;
}

}  // namespace dyn::detail
