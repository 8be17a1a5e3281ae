// Turns the scalar function of a recipe into loops over vectors.
//
// A row has up to three loops. The first interleaves up to four vectors, to hide the latency of each
// instruction. The second takes one vector, and the last the elements that are left.
#pragma once

#include <bit>
#include <dyn/targets/x86/op_selector.hpp>
#include <dyn/targets/x86/row_fold.hpp>
#include <dyn/targets/x86/scatter.hpp>

namespace dyn::detail::x86 {

class instruction_selector : op_selector {
 public:
  instruction_selector(const kernel_recipe& recipe, const scalar_fn& fn, span<const id> results)
      : op_selector(recipe.operands, fn, results), is_scalar_(recipe.operands[0].how == access::fixed) {
    if (!is_scalar_) out_.registers.bytes = simd::packet_bytes;
    for (id k = 0; k < results.size(); ++k) {
      if (operands_[k].how == access::partial_totals)
        folds_.push_back(row_fold(code_, *recipe.folds[folds_.size()], operands_, k));
    }
  }

  [[gnu::cold]] machine_fn run() && {
    analyse();
    const bool takes_doubles = !folds_.empty() ? is_64_bit(folds_[0].type()) : wide_ops_ > narrow_ops_;
    const std::size_t lanes = out_.registers.words() / (takes_doubles || is_scalar_ ? 2 : 1);
    add_body(lanes, 1, false);
    if (!is_scalar_) add_other_bodies(lanes);
    drop_dead_ops(out_);
    return std::move(out_);
  }

 private:
  [[gnu::cold]] void add_other_bodies(std::size_t lanes) {
    std::size_t interleaved = std::clamp<std::size_t>(most_live_vectors / most_live(out_.ops, out_.bodies[0]),
                                                      1, vectors::most_interleaved);
    if (has(access::scatter_value))
      interleaved = std::min<std::size_t>(interleaved, 2);  // it has an op for each lane
    if (!folds_.empty()) interleaved = std::bit_floor(interleaved);
    const std::size_t passes = folds_.empty() ? 1 : fold_group / interleaved;
    if (interleaved * passes > 1) {
      add_body(lanes * interleaved, passes, false);
      std::swap(out_.bodies[0], out_.bodies[1]);
    }
    add_body(lanes, 1, true);
    if (folds_.empty()) return;
    out_.block_lanes = fold_block_packets * lanes;
    for (const bool ends : {false, true}) {
      out_.bodies.push_back({lanes, false, {}});
      const id outer = code_.open_scope();
      for (std::size_t k = 0; k < folds_.size(); ++k) ends ? folds_[k].receive(k) : folds_[k].reset();
      for (std::size_t k = folds_.size(); k-- > 0;) ends ? folds_[k].store() : folds_[k].hand_on(k);
      code_.close_scope(outer);
    }
  }

  /// Each turn of the body computes `lanes` elements, `passes` times over.
  [[gnu::cold]] void add_body(std::size_t lanes, std::size_t passes, bool is_ragged) {
    const machine_body& body = out_.bodies.push_back({lanes * passes, is_ragged, {}});
    const id outer = code_.open_scope();
    for (std::size_t k = 0; k < folds_.size(); ++k) folds_[k].receive(k);
    for (std::size_t pass = 0; pass < passes; ++pass) {
      const element_mover mover(code_, body, is_scalar_ ? access::fixed : access::contiguous, pass * lanes,
                                lanes);
      mover_ = &mover;
      values_.assign(fn_.ops.size(), {});
      select_all();
      keep_terms();
      scatter(lanes);
      for (row_fold& fold : folds_)
        fold.add(mover, values_[results_[fold.operand()]], passes * mover.part_count(fold.type()));
    }
    for (std::size_t k = folds_.size(); k-- > 0;) folds_[k].hand_on(k);
    code_.close_scope(outer);
  }

  bool has(access how) const {
    return any_of(operands_, [&](kernel_recipe::operand each) { return each.how == how; });
  }

  [[gnu::cold]] void scatter(std::size_t lanes) {
    scatter_terms terms(code_, *mover_);
    for (id k = 0; k < results_.size(); ++k) {
      if (operands_[k].how != access::scatter_distance) continue;
      const id distance = results_[k], term = results_[k + 1];
      terms.add(k, fn_.ops[distance].type, values_[distance], fn_.ops[term].type, values_[term]);
    }
    terms.finish(lanes);
  }

  /// Stores the terms of the sums, in a row that is being done again for that.
  [[gnu::cold]] void keep_terms() {
    if (!has(access::on_demand)) return;
    code_.add({.code = mnemonic::branch, .operands = {row_fold::keeps_terms(code_), none, none}});
    code_.add({.code = mnemonic::begin_rare});
    const id outer = code_.open_scope();
    for (id k = 0; k < results_.size(); ++k) {
      if (operands_[k].how == access::on_demand)
        mover_->write(k, {operands_[k].type, access::contiguous}, values_[results_[k]]);
    }
    code_.close_scope(outer);
    code_.add({.code = mnemonic::end_rare});
  }

  bool is_scalar_;  // the loop has one element
  object_list<row_fold> folds_;
};

}  // namespace dyn::detail::x86
