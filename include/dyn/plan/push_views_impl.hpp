// The pass that moves a view from a pointwise result to that op's operands, so that the two can fuse.
#pragma once

#include <algorithm>
#include <dyn/plan/program.hpp>

namespace dyn::detail {

class view_pusher {
  using role = instruction::role;
  /// The most ops that are copied for one view, which keeps the pass linear.
  static constexpr std::uint32_t most_ops = 64;
  /// Cycles for each packet that are worth repeating to save a trip through memory.
  static constexpr double most_repeated_cycles = 32;
  /// The cycles to load one packet of an operand that is not contiguous.
  static constexpr double gather_cycles = 4;

  struct usage {
    bool live = false;
    bool in_memory = false;  // some reader needs it there in any case
    double reads = 0;        // how many times each element is read, on average
  };
  /// A map of the new program, with the maps below it that would be copied along with it.
  struct subtree {
    bool movable = false;
    bool checks = false;  // it has a gather that checks its positions, and so must read them all
    std::uint32_t ops = 0;
    double cycles = 0;
  };

  /// A map that is being copied under a view. Its first `done` operands have that view already.
  struct unfinished_copy {
    instruction op;
    reading reads[max_kernel_operands];
    id done;
  };

 public:
  explicit view_pusher(program& before) : old_(before) {}

  [[gnu::cold]] program run() && {
    if (!count_uses()) return std::move(old_);
    new_.steps = old_.steps;
    new_.step_attributes = old_.step_attributes;
    list<id> moved(old_.code.size(), none);
    list<reading> reads;
    for (id index = 0; index < old_.code.size(); ++index) {
      if (!uses_[index].live) continue;
      instruction i = old_.code[index];
      reads.clear();
      for (reading read : old_.operands_of(i)) {
        read.source = moved[read.source];
        reads.push_back(needs_memory(i, reads.size()) ? read : pushed(read));
      }
      if (i.target != none) i.target = moved[i.target];
      moved[index] = new_.add(i, reads);
      measure(uses_[index], moved[index]);
    }
    for (reading output : old_.outputs) {
      const bool shrinks = is_part(output);
      output.source = moved[output.source];
      const reading direct = shrinks ? pushed(output) : output;
      new_.outputs.push_back(new_.code[direct.source].is_leaf() ? output : direct);
    }
    return std::move(new_);
  }

 private:
  static bool needs_memory(const instruction& reader, std::size_t operand) {
    return !reader.is_in_loop() || (reader.is_indexed() && operand == 0);
  }

  bool is_part(const reading& read) const {
    return footprint(read.view) < volume(old_.code[read.source].home.sizes);
  }

  /// Returns whether there is a view to move.
  [[gnu::cold]] bool count_uses() {
    uses_.assign(old_.code.size(), {});
    bool found = false;
    const auto note = [&](const reading& read, bool in_memory) {
      usage& use = uses_[read.source];
      const instruction& source = old_.code[read.source];
      use.live = true;
      use.in_memory = use.in_memory || in_memory;
      use.reads += static_cast<double>(footprint(read.view)) /
                   static_cast<double>(std::max<std::int64_t>(volume(source.home.sizes), 1));
      axis_map axes;
      found = found || (source.what == role::map && !in_memory && !old_.match_axes(read, axes));
    };
    for (const reading& output : old_.outputs) note(output, !is_part(output));
    for (std::size_t index = old_.code.size(); index-- > 0;) {
      const instruction& i = old_.code[index];
      if (i.can_fail() || (i.what == role::piece && uses_[i.target].live)) uses_[index].live = true;
      if (!uses_[index].live) continue;
      const span<const reading> reads = old_.operands_of(i);
      for (std::size_t k = 0; k < reads.size(); ++k) {
        const bool repeats =
            k > 0 && reads[k].source == reads[k - 1].source && same(reads[k].view, reads[k - 1].view);
        if (!repeats) note(reads[k], needs_memory(i, k));
      }
    }
    return found;
  }

  /// Elements that lie apart are gathered for each copy of the op that reads them.
  static double reading_cycles(const layout& view) {
    if (footprint(view) <= 1) return 0;
    for (std::size_t d = 0; d < view.rank(); ++d) {
      if (hint(view.strides[d]) == 1 && hint(view.sizes[d]) > 1) return 1;
    }
    return gather_cycles;
  }

  /// Finds the `subtree` of each instruction that was added since the last call. The one at `original` has
  /// the usage `use`; the others are copies, with one reader each.
  [[gnu::cold]] void measure(const usage& use, id original) {
    while (trees_.size() < new_.code.size()) {
      const instruction& i = new_.code[trees_.size()];
      subtree tree{i.what == role::map, i.checks_positions, 1, static_cast<double>(new_.cycles_of(i))};
      for (const reading& read : new_.operands_of(i).subspan(i.is_indexed() ? 1 : 0)) {
        axis_map axes;
        const bool follows = tree.movable && trees_[read.source].movable && new_.match_axes(read, axes);
        tree.checks = tree.checks || (follows && trees_[read.source].checks);
        if (new_.code[read.source].what == role::position && i.is_indexed()) continue;
        tree.ops += follows ? trees_[read.source].ops : 0;
        tree.cycles += follows ? trees_[read.source].cycles : reading_cycles(read.view);
      }
      tree.movable = tree.movable && tree.ops <= most_ops;
      if (trees_.size() == original) {
        tree.movable =
            tree.movable && !use.in_memory && tree.cycles * (use.reads - 1) <= most_repeated_cycles;
      }
      trees_.push_back(tree);
    }
  }

  [[gnu::cold]] reading pushed(const reading& read) {
    axis_map axes;
    measure({}, none);
    const subtree& tree = trees_[read.source];
    if (!tree.movable || read.chain == none || new_.match_axes(read, axes)) return read;
    if (tree.checks && (!is_dense(read.view) || product(read.view.sizes) == 0 ||
                        product(read.view.sizes) != product(new_.code[read.source].home.sizes)))
      return read;
    reading result = new_.whole(read.source);
    return copy_under(result, read) ? result : read;
  }

  /// Applies the view ops of `view` to `value`, by copying the maps behind it onto views of their operands.
  /// `value` has the sizes of the source of `view`. Returns false if some strides do not allow it.
  [[gnu::cold]] bool copy_under(reading& value, const reading& view) {
    copies_.clear();
    for (reading next = value;;) {
      axis_map axes;
      const bool stays = !copies_.empty() && needs_memory(copies_.back().op, copies_.back().done);
      if (!stays && trees_[next.source].movable && new_.match_axes(next, axes)) {
        begin_copy(next, axes);
      } else {
        if (!new_.replay(view.chain, next.view)) return false;
        next.view.sizes = view.view.sizes;  // the reader may have dropped dimensions in which nothing varies
        for (; !copies_.empty(); copies_.pop_back()) {
          unfinished_copy& copy = copies_.back();
          copy.reads[copy.done++] = next;
          if (copy.done < copy.op.operand_count) break;
          copy.op.domain = view.view.sizes;
          next = copy.op.is_indexed()          ? new_.add_map(copy.op, {copy.reads, copy.done}, &view.view)
                 : copy.op.kernel() != nullptr ? new_.add_map(copy.op, {copy.reads, copy.done})
                                               : copy.reads[0];
        }
        if (copies_.empty()) {
          value = next;
          return true;
        }
      }
      next = copies_.back().reads[copies_.back().done];
    }
  }

  /// Starts to copy the map that `value` reads along `axes`, with its operands in the dimensions of `value`.
  [[gnu::cold]] void begin_copy(const reading& value, const axis_map& axes) {
    unfinished_copy copy;
    copy.op = new_.code[value.source];
    copy.done = 0;
    for (id k = 0; k < copy.op.operand_count; ++k) {
      const reading& operand = new_.operands[copy.op.first_operand + k];
      copy.reads[k] = {operand.source,
                       {value.view.sizes, extents(value.view.rank(), 0), operand.view.offset}};
      for (std::size_t d = 0; d < axes.size(); ++d) {
        if (axes[d] != no_axis) copy.reads[k].view.strides[axes[d]] = operand.view.strides[d];
      }
    }
    copies_.push_back(copy);
  }

  program& old_;
  program new_;
  list<usage> uses_;
  list<subtree> trees_;
  list<unfinished_copy> copies_;  // each waits for the one after it
};

DYN_COLD program push_views(program before) { return view_pusher(before).run(); }

}  // namespace dyn::detail
