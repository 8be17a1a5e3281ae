// Turns a scatter that adds many values to few places into a reduction, which fuses with what computes them.
#pragma once

#include <dyn/plan/program.hpp>

namespace dyn::detail {

class scatter_lowering {
  using role = instruction::role;
  /// With fewer values in all, or for each element of the result, clearing and merging the totals would cost
  /// too much.
  static constexpr std::int64_t least_values = 8192, least_for_each_place = 4;
  /// If more values than this share one position, the op's own kernel is faster: it adds them in packets.
  static constexpr std::int64_t longest_row = 8;

 public:
  explicit scatter_lowering(program& code) : code_(code) {}

  /// Whether an op is worth fusing. Its operands are the base, the positions, the values, and for `index_add`
  /// also `alpha`.
  static bool suits(const op_info& op, span<const reading> in, attribute_values attributes) {
    if (op.fold == nullptr || op.fold->scatter == nullptr || in[0].view.rank() == 0) return false;
    const layout& positions = in[1].view;
    const extents& domain = has_list(in) ? in[2].view.sizes : positions.sizes;
    const std::int64_t values = volume(domain);
    return domain.size() == in[0].view.rank() && values >= least_values &&
           values >= least_for_each_place * volume(in[0].view.sizes) &&
           values <= longest_row * footprint(positions) && hint(domain[dim_of(attributes)]) > 1;
  }

  /// `own` has the op, the type and the result's sizes. With `base_is_dead`, nothing else reads the base, so
  /// a scatter that has just made it can take these values as one more term.
  [[gnu::cold]] reading add(const instruction& own, span<const reading> in, attribute_values attributes,
                            bool base_is_dead) {
    const scatter_kernels& kernels = *own.op->fold->scatter;
    const std::size_t dim = dim_of(attributes);
    instruction sums = own;
    sums.what = role::reduce;
    sums.offer = nullptr;
    sums.reduced = dim_bit(dim);
    sums.home = own.op->external_layout(own.domain, &in[0].view);
    sums.domain = has_list(in) ? in[2].view.sizes : in[1].view.sizes;
    const auto map = [&](const op_info* op, reading a, reading b, const layout* like) {
      reading reads[] = {a, code_.broadcast(b, a.view.sizes)};
      return code_.add_map(
          {.type = own.type, .op = op, .bits = own.bits, .node = own.node, .domain = a.view.sizes}, reads,
          like);
    };
    reading positions = in[1], values = in[2];
    if (has_list(in)) {
      positions.view = {sums.domain, extents(sums.domain.size(), 0), in[1].view.offset};
      positions.view.strides[dim] = in[1].view.strides[0];
      if (!same(positions.view, in[1].view)) positions.chain = none;
      values = map(kernels.multiply, values, in[3], nullptr);
    } else if (values.view.rank() == 0) {
      values = code_.broadcast(values, sums.domain);
    } else if (!same(values.view.sizes, sums.domain)) {  // only a corner of them is used
      values.view.sizes = sums.domain;
      values.chain = none;
    }
    if (!base_is_dead || !continues_latest(sums, in[0], positions)) {
      terms_.clear();
      base_ = in[0];
    }
    terms_.push_back(positions);
    terms_.push_back(values);
    list<reading> reads = terms_;
    for (const sym_int number : {sums.home.sizes[dim], sums.home.strides[dim]}) {
      const id leaf = code_.add_size(number);
      reads.push_back({leaf, {sums.domain, extents(sums.domain.size(), 0), 0}});
    }
    latest_ = code_.add(sums, reads);
    return result_ = map(kernels.add, base_, code_.whole(latest_), &sums.home);
  }

 private:
  /// Whether it is `index_add`, whose positions are one list for all the other dimensions.
  static bool has_list(span<const reading> in) { return in.size() == 4; }
  static std::size_t dim_of(attribute_values attributes) { return indexing_attributes::of(attributes).dim(); }

  bool continues_latest(const instruction& sums, const reading& base, const reading& positions) const {
    if (latest_ == none || base.source != result_.source || !same(base.view, result_.view)) return false;
    // What the earlier terms read would have to wait in memory while such an op runs.
    for (id index = latest_ + 1; index < code_.code.size(); ++index) {
      if (code_.code[index].what == role::external) return false;
    }
    const instruction& latest = code_.code[latest_];
    return terms_.size() < 2 * most_scatter_terms && latest.reduced == sums.reduced &&
           same(latest.domain, sums.domain) &&
           code_.code[terms_[0].source].type == code_.code[positions.source].type;
  }

  program& code_;
  // The latest scatter, which the next one may continue.
  id latest_ = none;
  list<reading> terms_;
  reading base_, result_;
};

}  // namespace dyn::detail
