// Turns the scalar function of a recipe into loops over vectors.
//
// A row has up to three loops. The first interleaves up to four vectors, to hide the
// latency of each instruction. The second takes one vector, and the last the elements that are left.
#pragma once

#include <dyn/targets/x86/op_selector.hpp>

namespace dyn::detail::x86 {

class instruction_selector : op_selector {
 public:
  instruction_selector(const kernel_recipe& recipe, const scalar_fn& fn, span<const id> results)
      : op_selector(recipe.operands, fn, results), is_scalar_(recipe.operands[0].how == access::fixed) {}

  [[gnu::cold]] machine_fn run() && {
    study();
    if (is_scalar_) {
      add_body(4, false);
    } else {
      const std::size_t lanes = wide_ops_ > narrow_ops_ ? 4 : 8;
      add_body(lanes, false);
      const std::size_t interleaved =
          std::min(vectors::most_interleaved, most_live_vectors / most_live(out_.ops, out_.bodies[0]));
      if (interleaved > 1) {
        add_body(lanes * interleaved, false);
        std::swap(out_.bodies[0], out_.bodies[1]);
      }
      add_body(lanes, true);
    }
    drop_dead_ops(out_);
    return std::move(out_);
  }

 private:
  [[gnu::cold]] void add_body(std::size_t lanes, bool is_ragged) {
    const element_mover mover(code_, out_.bodies.push_back({lanes, is_ragged, {}}),
                              is_scalar_ ? access::fixed : access::contiguous);
    mover_ = &mover;
    const id outer = code_.open_scope();
    values_.assign(fn_.ops.size(), {});
    select_all();
    code_.close_scope(outer);
  }

  bool is_scalar_;  // the loop has one element
};

}  // namespace dyn::detail::x86
