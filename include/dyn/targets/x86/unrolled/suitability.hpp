// Says whether a program's ops can be unrolled to the same bits as its fused plan gives.
#pragma once

#include <dyn/plan/small_products.hpp>
#include <dyn/targets/cpu/tiling.hpp>
#include <dyn/targets/x86/unrolled/batch_axes.hpp>
#include <dyn/targets/x86/unrolled/matrices.hpp>

namespace dyn::detail {

/// Every kernel for matrix products takes up to this many terms one after another.
inline constexpr std::int64_t deepest_ordered_product = 15;

/// Makes each shallow product a reduction, which leaves its result where it was.
template <class = void>
[[gnu::cold]] void expand_products(program& p) {
  for (instruction& i : p.code) {
    if (i.what != instruction::role::external || i.op->fold == nullptr || !i.op->fold->contracts) continue;
    reading &a = p.operands[i.first_operand], &b = p.operands[i.first_operand + 1];
    if (a.view.sizes.back() > deepest_ordered_product || i.domain.size() == max_rank) continue;
    make_sum_of_products(i, a, b);
    i.home.push_back(1, 0);
  }
}

/// Whether the dimensions that a view runs along lie in memory in their own order.
inline bool runs_in_order(const layout& view) {
  std::int64_t last = std::numeric_limits<std::int64_t>::max();
  for (std::size_t d = 0; d < view.rank(); ++d) {
    const std::int64_t stride = std::abs(view.strides[d].value());
    if (view.sizes[d] != 1 && stride != 0 && std::exchange(last, stride) <= stride) return false;
  }
  return true;
}

/// Whether the order in which a fused plan folds the terms of a reduction is known. Beyond a few terms along
/// one axis, it is known only for one row, which a loop that runs in row-major order makes of all its axes.
template <class = void>
[[gnu::cold]] bool has_known_order(const program& p, const instruction& fold) {
  if (fold.op->fold->trace_in_order == nullptr) return false;
  if (fold.op->fold->contracts || !is_floating(fold.type)) return true;
  const std::int64_t all = volume(fold.domain), terms = all / volume(fold.home.sizes);
  bool has_one_axis = terms == 1;
  for (std::size_t d = 0; d < fold.domain.size(); ++d)
    has_one_axis = has_one_axis || (has(fold.reduced, d) && fold.domain[d] == terms);
  if (has_one_axis && terms <= longest_ordered_row) return true;
  if (terms != all || terms > longest_traced_row) return false;
  const auto may_turn_loop = [&](const instruction& i) {
    const auto is_turned = [](const reading& read) { return !runs_in_order(read.view); };
    return i.is_in_loop() && volume(i.domain) % terms == 0 &&
           !(i.what == instruction::role::reduce && i.op->fold->contracts) &&
           (!runs_in_order(i.home) || any_of(p.operands_of(i), is_turned));
  };
  if (has_one_axis) return true;
  // A sum of products reads its two factors, and folds each by its own rows unless both are one run.
  const reading& operand = p.operands_of(fold)[0];
  const instruction& source = p.code[operand.source];
  const auto has_gaps = [&](const reading& read) {
    return footprint(read.view) != 1 && !is_dense(read.view);
  };
  const bool may_be_product = source.kernel() != nullptr && source.operand_count == 2;
  const auto is_long = [](sym_int size) {
    return size >= 2 * tiling::narrow_row;
  };  // vectors would run along it
  return is_dense(operand.view) && (source.kernel() == nullptr || volume(source.domain) == terms) &&
         !(may_be_product && any_of(p.operands_of(source), has_gaps)) && !any_of(fold.domain, is_long) &&
         !any_of(p.code, may_turn_loop);
}

/// Whether a gather or a division that follows a check reads the same elements, and so can do the check.
template <class = void>
bool is_checked_later(const program& p, const instruction& check) {
  for (const instruction* i = &check + 1; i != p.code.end(); ++i) {
    if (i->node == check.node && divides_integers(*i)) return i->op == check.op;
    if (i->node != check.node || !i->is_indexed()) continue;
    const span<const reading> reads = p.operands_of(*i);
    return reads[2].source == p.operands_of(check)[0].source &&
           p.size_operand(*i, 3) == size_attributes::of(p.attributes_of(check)).size();
  }
  return false;
}

inline bool reads_nothing(const reading& read) { return volume(read.view.sizes) == 0; }

/// Why an instruction cannot be unrolled, or null. Inputs from the number `carried` on lie in memory.
template <class = void>
[[gnu::cold]] const char* obstacle_in(const program& p, const instruction& i, id carried) {
  using role = instruction::role;
  const span<const reading> reads = p.operands_of(i);
  if (volume(i.domain) == 0 || volume(i.home.sizes) == 0 || any_of(reads, reads_nothing)) return "is empty";
  if (i.what == role::check) return is_checked_later(p, i) ? nullptr : "checks its operand";
  if (i.what == role::reduce) return has_known_order(p, i) ? nullptr : "is not a short reduction";
  if (i.what == role::external) {
    const bool is_small = i.op->plan_around != nullptr &&
                          reads[0].view.sizes[reads[0].view.rank() - 1] <= matrices::most_small_rows;
    return is_small ? nullptr : "needs a kernel of its own";
  }
  if (!p.is_gather(i)) return nullptr;
  const instruction& source = p.code[reads[0].source];
  return source.what == role::input && source.bits >= carried ? nullptr : "gathers from a computed tensor";
}

}  // namespace dyn::detail
