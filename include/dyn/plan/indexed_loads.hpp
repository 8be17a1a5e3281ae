// Turns gathers, `roll` and `pad` into loads at computed positions, which fuse like any other map.
#pragma once

#include <algorithm>
#include <dyn/plan/program.hpp>

namespace dyn::detail {

class indexed_load {
  using role = instruction::role;

 public:
  /// Whether an op can become an indexed load. A `roll` with no dimension cannot, and nor can a user's op
  /// that has one of these names.
  static bool is_one(const op_info& op, std::size_t operand_count, attribute_values attributes) {
    if (op.may_throw) return false;
    if (op.kind == op_kind::composite)
      return !attributes.empty() &&
             (op.name == "pad" || (op.name == "roll" && roll_attributes::of(attributes).dims() >= 0));
    return op.kind == op_kind::external &&
           (has_index_for_each(op, operand_count) || op.name == "index_select" || op.name == "embedding");
  }

  /// `own` has the op, the type and the sizes.
  indexed_load(program& code, const instruction& own, span<const reading> operands,
               attribute_values attributes)
      : code_(code),
        own_(own),
        operands_(operands),
        attributes_(attributes),
        repeated_{own.domain, extents(own.domain.size(), 0), 0} {}

  [[gnu::cold]] reading add() && {
    const op_info& op = *std::exchange(own_.op, nullptr);
    own_.home = op.kind == op_kind::composite ? dense(own_.domain, memory_order(source()))
                                              : op.external_layout(own_.domain, &source());
    if (op.name == "embedding")
      embedding();
    else if (op.name == "roll")
      roll();
    else if (op.name == "pad")
      pad();
    else
      gather(has_index_for_each(op, operands_.size()));
    return code_.whole(code_.add(own_, reads_));
  }

 private:
  /// Whether there is an index for each element of the result. `sort` and `topk` gather their values so.
  static bool has_index_for_each(const op_info& op, std::size_t operand_count) {
    return op.name == "gather" || ((op.name == "sort" || op.name == "topk") && operand_count == 2);
  }

  const layout& source() const { return operands_[0].view; }
  reading leaf(const instruction& i) { return {code_.add(i, {}), repeated_}; }
  reading number(sym_int value) { return {code_.add_size(value), repeated_}; }

  /// Operand `k` with the result's sizes. Its strides are 0, for the caller to set.
  reading spread(std::size_t k) const {
    return {operands_[k].source, {repeated_.sizes, repeated_.strides, operands_[k].view.offset}};
  }

  /// Starts the operands. The source has its own strides, in the same dimensions as the result.
  [[gnu::cold]] void start(edge_rule edges) {
    own_.edges = edges;
    reading from = spread(0);
    for (std::size_t d = 0; d < std::min(source().rank(), repeated_.rank()); ++d)
      from.view.strides[d] = source().strides[d];
    reads_.push_back(from);
    reads_.push_back(leaf({.what = role::constant, .type = own_.type}));
  }

  /// Reads the source's dimension `dim` at `position`, which is valid from 0 up to `size`.
  [[gnu::cold]] void index(std::size_t dim, const reading& position, sym_int size) {
    reads_.push_back(position);
    reads_.push_back(number(size));
    reads_.push_back(number(dim < source().rank() ? source().strides[dim] : 0));
    if (dim < repeated_.rank()) reads_[0].view.strides[dim] = 0;
  }

  /// The index of each element of the result along `dim`, minus `shift`.
  reading shifted(std::size_t dim, sym_int shift) {
    reading position = leaf({.what = role::position, .type = dtype::int64, .home = dense(own_.domain)});
    position.view.strides[dim] = 1;
    position.view.offset = -shift;
    return position;
  }

  [[gnu::cold]] void gather(bool is_index_for_each) {
    const std::size_t dim = indexing_attributes::of(attributes_).dim();
    const layout& given = operands_[1].view;
    reading position = spread(1);
    for (std::size_t d = 0; d < repeated_.rank() && given.rank() != 0; ++d) {
      if (is_index_for_each || d == dim) position.view.strides[d] = given.strides[is_index_for_each ? d : 0];
    }
    if (same(position.view, given)) position.chain = operands_[1].chain;  // so its view can still be moved
    start(edge_rule::fill);
    index(dim, position, dim < source().rank() ? source().sizes[dim] : 1);
  }

  [[gnu::cold]] void embedding() {
    const std::size_t last = repeated_.rank() - 1;
    reading position = spread(1);
    for (std::size_t d = 0; d < last; ++d) position.view.strides[d] = operands_[1].view.strides[d];
    start(edge_rule::fill);
    index(0, position, source().sizes[0]);
    reads_[0] = spread(0);
    reads_[0].view.strides[last] = source().strides[1];
  }

  [[gnu::cold]] void roll() {
    start(edge_rule::wrap);
    for (std::size_t dim = 0; dim < source().rank(); ++dim) {
      sym_int shift = 0;
      bool is_rolled = false;
      for (std::size_t k = 0; k < roll_attributes::rounds(attributes_); ++k) {
        const auto given = roll_attributes::of(attributes_, k);
        if (given.dims() != static_cast<std::int64_t>(dim)) continue;
        shift = shift + given.shifts();
        is_rolled = true;
      }
      const sym_int size = source().sizes[dim];
      if (is_rolled) index(dim, shifted(dim, shift % max_of(size, 1)), size);
    }
  }

  [[gnu::cold]] void pad() {
    constexpr edge_rule by_mode[] = {edge_rule::fill, edge_rule::reflect, edge_rule::clamp, edge_rule::wrap};
    start(by_mode[static_cast<std::size_t>(pad_attributes::of(attributes_).mode())]);
    reads_[1] = spread(1);
    for (std::size_t k = 0, dim = source().rank(); k < pad_attributes::rounds(attributes_); ++k) {
      const auto border = pad_attributes::of(attributes_, k);
      sym_int before = border.before(), size = source().sizes[--dim];
      if (own_.edges == edge_rule::wrap) {  // a circular border is taken from what negative padding leaves
        const sym_int cut = max_of(-before, 0);
        reads_[0].view.offset = reads_[0].view.offset + cut * source().strides[dim];
        size = size - cut - max_of(-border.after(), 0);
        before = before + cut;
      }
      index(dim, shifted(dim, before), size);
    }
  }

  program& code_;
  instruction own_;
  span<const reading> operands_;
  attribute_values attributes_;
  layout repeated_;  // the result's sizes, with no strides
  list<reading> reads_;
};

}  // namespace dyn::detail
