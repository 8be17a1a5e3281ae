// The pass that lets a gather or a scatter check its own positions.
#pragma once

#include <bit>
#include <dyn/plan/program.hpp>

namespace dyn::detail {

/// The size of the axis that a gather or a scatter indexes.
inline sym_int indexed_size(const program& p, const instruction& i) {
  return i.is_scatter() ? i.home.sizes[static_cast<std::size_t>(std::countr_zero(i.reduced))]
                        : p.size_operand(i, 3);
}

/// Whether the operand `positions` of a gather or a scatter has every position that a check has, and the same
/// range.
inline bool covers_check(const program& p, const instruction& reader, const reading& positions,
                         const instruction& check) {
  const reading& checked = p.operands_of(check)[0];
  layout distinct = positions.view;
  for (std::size_t d = 0; d < distinct.rank(); ++d)
    distinct.sizes[d] = same(distinct.strides[d], 0) ? 1 : distinct.sizes[d];
  const sym_int all = product(p.code[checked.source].home.sizes);
  return (reader.is_scatter() ? check.op->check == reader.op->check : reader.node == check.node) &&
         same(indexed_size(p, reader), p.attributes_of(check)[0]) && is_dense(distinct) &&
         product(distinct.sizes) == all && product(checked.view.sizes) == all && product(reader.domain) > 0;
}

DYN_COLD void fuse_checks(program& p) {
  using role = instruction::role;
  list<std::uint8_t> is_live(p.code.size(), 0);
  // No result can overwrite an input until the last check has passed, and a fused check runs later. So checks
  // are fused only where the results are small.
  constexpr std::int64_t few_bytes = std::int64_t{8} << 20;
  double result_bytes = 0;
  for (const reading& output : p.outputs) {
    is_live[output.source] = 1;
    result_bytes += static_cast<double>(footprint(output.view)) *
                    static_cast<double>(element_size(p.code[output.source].type));
  }
  struct use {
    id reader = none, operand = 0;
  };
  list<use> uses(p.code.size(),
                 {});  // for each instruction, the next live op that takes its positions from it
  for (auto index = static_cast<id>(p.code.size()); index-- > 0;) {
    instruction& i = p.code[index];
    const span<const reading> reads = p.operands_of(i);
    const use next = i.what == role::check ? uses[reads[0].source] : use{};
    if (next.reader != none &&
        result_bytes <= static_cast<double>(std::max(few_bytes, 8 * footprint(reads[0].view))) &&
        covers_check(p, p.code[next.reader], p.operands_of(p.code[next.reader])[next.operand], i)) {
      p.code[next.reader].checks_positions = true;
      i = {.what = role::constant};  // which nothing reads
      continue;
    }
    if (i.can_fail() || (i.what == role::piece && is_live[i.target] != 0)) is_live[index] = 1;
    if (is_live[index] == 0) continue;
    for (const reading& read : reads) is_live[read.source] = 1;
    if (i.is_indexed() && p.code[reads[2].source].what == role::map) uses[reads[2].source] = {index, 2};
    for (id k = 0; i.is_scatter() && k + 2 < reads.size(); k += 2) uses[reads[k].source] = {index, k};
  }
}

}  // namespace dyn::detail
