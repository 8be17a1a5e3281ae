// The pass that lets a gather check its own positions.
#pragma once

#include <dyn/backend/program.hpp>

namespace dyn::detail {

/// Whether a gather reads every position that a check does, and has the same range.
inline bool covers_check(const program& p, const instruction& gather, const instruction& check) {
  const reading &positions = p.operands_of(gather)[2], &checked = p.operands_of(check)[0];
  const sym_int size = p.code[p.operands_of(gather)[3].source].home.offset;
  layout distinct = positions.view;
  for (std::size_t d = 0; d < distinct.rank(); ++d)
    distinct.sizes[d] = same(distinct.strides[d], 0) ? 1 : distinct.sizes[d];
  const sym_int all = product(p.code[checked.source].home.sizes);
  return gather.node == check.node && same(size, p.attributes_of(check)[0]) && is_dense(distinct) &&
         product(distinct.sizes) == all && product(checked.view.sizes) == all && product(gather.domain) > 0;
}

DYN_COLD void fuse_checks(program& p) {
  using role = instruction::role;
  list<std::uint8_t> is_live(p.code.size(), 0);
  // No result can take the memory of an input until the last check has passed, which may then be much later.
  constexpr std::int64_t few_bytes = std::int64_t{8} << 20;
  double result_bytes = 0;
  for (const reading& output : p.outputs) {
    is_live[output.source] = 1;
    result_bytes += static_cast<double>(footprint(output.view)) *
                    static_cast<double>(element_size(p.code[output.source].type));
  }
  list<id> gather_at(p.code.size(), none);  // for each map, the next live gather whose positions it computes
  for (auto index = static_cast<id>(p.code.size()); index-- > 0;) {
    instruction& i = p.code[index];
    const span<const reading> reads = p.operands_of(i);
    const id gather = i.what == role::check ? gather_at[reads[0].source] : none;
    if (gather != none &&
        result_bytes <= static_cast<double>(std::max(few_bytes, 8 * footprint(reads[0].view))) &&
        covers_check(p, p.code[gather], i)) {
      p.code[gather].checks_positions = true;
      i = {.what = role::constant};  // which nothing reads
      continue;
    }
    if (i.can_fail() || (i.what == role::piece && is_live[i.target] != 0)) is_live[index] = 1;
    if (is_live[index] == 0) continue;
    for (const reading& read : reads) is_live[read.source] = 1;
    if (i.is_indexed() && p.code[reads[2].source].what == role::map) gather_at[reads[2].source] = index;
  }
}

}  // namespace dyn::detail
