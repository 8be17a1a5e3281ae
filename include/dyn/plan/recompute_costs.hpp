// Estimates what it costs to compute each instruction again, rather than store it.
#pragma once

#include <algorithm>
#include <dyn/plan/grouping.hpp>

namespace dyn::detail {

struct recompute_cost {
  static constexpr std::uint32_t never = 1 << 20;

  std::uint32_t reader_count = 0;
  std::uint32_t cycles = 0, full_reads = 0;  // of computing it from the values that are stored in any case
  std::uint32_t pair_cycles = never;         // of computing it from small arrays alone, if it is large
  /// If it shares a tile with a reduction, the number of terms behind each of its elements.
  std::int64_t folded = 1;
  /// The value with finite `pair_cycles` that it comes from through ops of one operand, if there is one.
  id pairs = none;
  /// For a value that is another's `pairs`: the axes that its first long reduction folds, and whether a
  /// second reduction folds other axes.
  dim_set first_reduced = 0;
  bool is_reduced_two_ways = false;
};

[[gnu::cold]] inline list<recompute_cost> recompute_costs(const program& p, const fusion_rules& rules) {
  using role = instruction::role;
  constexpr std::uint32_t never = recompute_cost::never;
  list<recompute_cost> costs(p.code.size(), {});
  for (recompute_cost* own = costs.data(); const instruction& i : p.code) {
    recompute_cost& cost = *own++;
    cost.cycles = i.what == role::map ? p.cycles_of(i) : rules.cheap_cycles + 1;
    cost.full_reads = i.is_indexed() ? 1 : 0;
    std::int64_t terms = 1;
    for (std::size_t d = 0; d < i.domain.size(); ++d) terms *= has(i.reduced, d) ? hint(i.domain[d]) : 1;
    cost.folded = terms;
    const bool is_folded = i.what == role::reduce && !rules.reduces_whole_rows;
    std::int64_t pair_cycles = is_folded ? 2 : i.what == role::map && !i.is_indexed() ? cost.cycles : never;
    id previous = none;
    for (const reading& read : p.operands_of(i)) {
      recompute_cost& source = costs[read.source];
      ++source.reader_count;
      if (std::exchange(previous, read.source) == read.source || footprint(read.view) < volume(i.domain))
        continue;
      axis_map axes;
      const bool aligned = p.match_axes(read, axes);
      if (aligned && i.what == role::map) cost.folded = std::max(cost.folded, source.folded);
      const bool recomputed = aligned && source.cycles <= rules.cheap_cycles;
      cost.cycles += recomputed ? source.cycles : 0;
      cost.full_reads += recomputed ? source.full_reads : 1;
      pair_cycles += aligned ? source.pair_cycles : never;
      if (aligned && source.pair_cycles != never && i.operand_count == 1)
        cost.pairs = source.pairs != none ? source.pairs : read.source;
    }
    if (is_folded && cost.pairs != none && terms > longest_ordered_column) {
      recompute_cost& source = costs[cost.pairs];
      if (source.first_reduced == 0) source.first_reduced = i.reduced;
      source.is_reduced_two_ways = source.is_reduced_two_ways || source.first_reduced != i.reduced;
    }
    if (volume(i.home.sizes) >= rules.least_pair_elements && terms <= longest_ordered_column)
      cost.pair_cycles = static_cast<std::uint32_t>(std::min<std::int64_t>(pair_cycles * terms, never));
  }
  return costs;
}

}  // namespace dyn::detail
