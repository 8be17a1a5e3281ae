// Orders the ops of a loop into segments, each of which is one pass over a tile.
//
// The ops that a generator accepts share a segment with their readers, so that their results stay in
// registers. Any other op is a segment by itself.
#pragma once

#include <algorithm>
#include <dyn/targets/cpu/tiler.hpp>

namespace dyn::detail {

class segmenter {
  using ordered_op = code_generation::ordered_op;
  /// Ops are reordered only within a window of this weight. That bounds the code and the operands of a
  /// generated kernel, and the tile buffers that are in use at once.
  static constexpr std::size_t window_weight = 1400;

 public:
  segmenter(const loop_body& body, const tiler& tiles, code_generation& code)
      : body_(body), tiles_(tiles), ordered_(code.ordered), positions_(code.positions) {}

  /// Returns the number of segments.
  [[gnu::cold]] std::size_t run() {
    ordered_.clear();
    id first = 0;
    std::size_t weight = 0;
    for (id index = 0; index < body_.ops.size(); ++index) {
      const loop_body::op& op = body_.ops[index];
      const dim_set axes = tiles_.translate(op.axes);
      const std::size_t own = (op.operand_count + 1 + (op.kernel != nullptr ? op.kernel->cost : 0)) *
                              static_cast<std::size_t>(tiles_.copies(axes));
      ordered_.push_back({.op = index,
                          .axes = axes & ~tiles_.unrolled(),
                          .is_generated = own <= window_weight && can_generate(op)});
      weight += own;
      if (weight > window_weight) {
        order_window(std::exchange(first, index), index);
        weight = own;
      }
    }
    order_window(first, static_cast<id>(ordered_.size()));
    return number_segments();
  }

 private:
  /// Whether a generated kernel can keep the totals of a reduction along long rows. All its totals have one
  /// width, which the first such reduction sets. A shifted load rules it out, by cutting rows within their
  /// blocks.
  bool folds_in_registers(const loop_body::op& op) {
    if (!tiles_.folds_in_blocks(op) || has_shifted_load_) return false;
    if (total_size_ == 0) total_size_ = op.item_size();
    return op.item_size() == total_size_;
  }

  bool can_generate(const loop_body::op& op) {
    if (op.kernel != nullptr) return op.is_accepted;
    // All the lanes of a scatter count from one place, so it runs along the axis that it folds. It must have
    // every axis that a tile may cut, or its kernel would run, and add, in each tile along that axis.
    if (op.is_scatter()) {
      return tiles_.has_long_rows() && has(tiles_.translate(op.reduced), 0) &&
             tiles_.target_of(op).size > 0 &&
             (tiles_.translate(op.axes) | whole_ | tiles_.unrolled()) == tiles_.all_axes();
    }
    if (op.fold != nullptr) return tiles_.folds_in_order(op) || folds_in_registers(op);
    // A shifted load is read in place, in pieces of long rows that run along its source's.
    const bool has_long_rows = tiles_.has_long_rows() && has(tiles_.translate(op.axes), 0);
    if (body_.is_shifted(op)) return has_long_rows && tiles_.unrolled() == 0;
    if (op.is_indexed()) {
      // All the lanes of a gather count from one place. One that takes whole rows is a copy of each.
      const dim_set source = tiles_.axes_of(body_.operands_of(op)[0].index) & ~tiles_.unrolled();
      return tiles_.target_of(op).size > 0 && (source == 0 || (has_long_rows && !has(source, 0)));
    }
    // A copy from memory has faster loops of its own.
    return !body_.operands_of(op)[0].is_stream;
  }

  /// Gives each op of the window a depth, as small as its readers allow, and runs the deepest first.
  /// Generated ops have the odd depths, so two of them are apart only if another kind of op lies between.
  [[gnu::cold]] void order_window(id first, id last) {
    // A result that has every axis which a tile may cut can replace an array that earlier ops read. If it
    // lacks an axis that one of those has, their order at one depth would be the wrong one.
    id deepest_store = 0, past_narrow_stores = 0;
    const auto may_be_replaced = [&](loop_body::operand in) {
      return in.is_stream && (tiles_.axes_of(in.index) | whole_) == tiles_.all_axes();
    };
    for (id index = last; index-- > first;) {
      ordered_op& own = ordered_[index];
      const loop_body::op& op = body_.ops[index];
      if (any_of(body_.operands_of(op), may_be_replaced))
        own.depth = std::max({own.depth, deepest_store, (own.axes & whole_) != 0 ? past_narrow_stores : 0});
      own.depth += own.depth % 2 != (own.is_generated ? 1 : 0) ? 1 : 0;
      if (op.store != none && op.kernel != nullptr && may_be_replaced({op.store, true})) {
        deepest_store = std::max(deepest_store, own.depth);
        if ((own.axes | tiles_.unrolled()) != tiles_.all_axes())
          past_narrow_stores = std::max(past_narrow_stores, own.depth + 1);
      }
      for (const loop_body::operand& in : body_.operands_of(op)) {
        if (in.is_stream || in.index < first) continue;
        // The total of a long row is not known until its kernel has ended.
        const id gap = tiles_.folds_in_blocks(body_.ops[in.index]) ? 1 : 0;
        ordered_[in.index].depth = std::max(ordered_[in.index].depth, own.depth + gap);
      }
    }
    // An op has all the axes of its operands, so at one depth the smaller sets of axes come first.
    const auto precedes = [](const ordered_op& a, const ordered_op& b) {
      return a.depth != b.depth ? a.depth > b.depth : a.is_generated && a.axes < b.axes;
    };
    for (id index = first; index < last; ++index) {
      for (id at = index; at > first && precedes(ordered_[at], ordered_[at - 1]); --at)
        std::swap(ordered_[at], ordered_[at - 1]);
    }
    for (id at = first + 1; at < last; ++at)
      ordered_[at].continues = ordered_[at].is_generated && !precedes(ordered_[at - 1], ordered_[at]);
  }

  /// Notes where each op has gone, and which results a later segment reads.
  [[gnu::cold]] std::size_t number_segments() {
    std::size_t count = 0;
    positions_.assign(ordered_.size(), none);
    for (id at = 0, start = 0; at < ordered_.size(); ++at) {
      if (!ordered_[at].continues) {
        start = at;
        ++count;
      }
      positions_[ordered_[at].op] = at;
      for (const loop_body::operand& in : body_.operands_of(body_.ops[ordered_[at].op])) {
        if (!in.is_stream && positions_[in.index] < start) ordered_[positions_[in.index]].escapes = true;
      }
    }
    return count;
  }

  const loop_body& body_;
  const tiler& tiles_;
  dim_set whole_ = tiles_.translate(body_.whole_axes());
  bool has_shifted_load_ = any_of(body_.ops, [&](const loop_body::op& op) { return body_.is_shifted(op); });
  std::uint32_t total_size_ = 0;
  list<ordered_op>& ordered_;
  list<id>& positions_;
};

}  // namespace dyn::detail
