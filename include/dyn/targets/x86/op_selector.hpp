// Instruction selection: turns the instructions of a scalar function into ops on vectors.
#pragma once

#include <dyn/targets/x86/elements.hpp>

namespace dyn::detail::x86 {

/// What the selectors for each kind of kernel share.
class op_selector {
 protected:
  using access = kernel_recipe::access;

  /// The loads of `fn` name operands, and `results` has an instruction for each of the first ones.
  op_selector(span<const kernel_recipe::operand> operands, const scalar_fn& fn, span<const id> results)
      : operands_(operands), fn_(fn), results_(results) {}

  /// The most vectors that interleaving may keep live. There are fewer registers, but hiding latency is worth
  /// many spills.
  static constexpr std::size_t most_live_vectors = 48;

  struct facts {
    bool varies;
    bool is_condition;
    id partner;  // for a `begin_if`, its `begin_else`; for a `begin_else`, its `end_if`
    bool is_result = false, is_read = false;
  };

  [[gnu::cold]] void analyse() {
    int rare_depth = 0;
    for (const scalar_op& op : fn_.ops) {
      const bool is_logic = op.code >= opcode::bit_and && op.code <= opcode::bit_xor;
      facts own{(op.code == opcode::load || op.code == opcode::load_indexed) &&
                    operands_[op.index].moves_along_row(),
                is_logic || (op.code >= opcode::equal && op.code <= opcode::less_equal), none};
      if (op.code == opcode::constant) own.is_condition = op.bits == 0 || op.bits == ~std::uint64_t{0};
      for (const id operand : op.operands) {
        if (operand == none) break;
        note_read(operand);
        own.varies = own.varies || facts_[operand].varies;
        own.is_condition = own.is_condition && (!is_logic || facts_[operand].is_condition);
      }
      if (op.code == opcode::begin_if) ++rare_depth;
      if (op.code == opcode::begin_else) --rare_depth;
      const id at = facts_.push_back(own);
      if (op.code == opcode::begin_else || op.code == opcode::end_if) facts_[op.operands[0]].partner = at;
      if (own.varies && rare_depth == 0) ++(is_64_bit(op.type) ? wide_ops_ : narrow_ops_);
    }
    for (const id result : results_) {
      note_read(result);
      facts_[result].is_result = true;
    }
  }
  /// The source of a gather has a load too, which nothing need read.
  void note_read(id instruction) {
    if (!std::exchange(facts_[instruction].is_read, true) && fn_.ops[instruction].code == opcode::load)
      ++load_count_;
  }

  /// The most values of a body that are needed at once, other than those which were hoisted and those of rare
  /// branches.
  [[gnu::cold]] static std::size_t most_live(span<const machine_op> ops, const machine_body& body) {
    list<std::uint8_t> is_live(ops.size(), 0);
    std::size_t live = 0, most = 1;
    for (std::size_t at = body.ops.size(), rare_depth = 0; at-- > 0;) {
      const machine_op& op = ops[body.ops[at]];
      rare_depth += op.code == mnemonic::end_rare ? 1 : 0;
      rare_depth -= op.code == mnemonic::begin_rare ? 1 : 0;
      if (rare_depth != 0 || (op.has_value() && is_live[body.ops[at]] == 0)) continue;
      live -= is_live[body.ops[at]];
      for (const id operand : op.operands) {
        if (operand != none && ops[operand].runs == level::each_vector)
          live += std::exchange(is_live[operand], 1) == 0 ? 1 : 0;
      }
      most = std::max(most, live);
    }
    return most;
  }

  /// Adds all the ops and stores to the body that is open. `values_` may have some loads already.
  [[gnu::cold]] void select_all() {
    is_stored_.assign(results_.size(), 0);
    loads_left_ = load_count_;
    select_range(0, static_cast<id>(fn_.ops.size()));
    for (const id result : results_) value(result);
    store_finished();
  }

  /// A load is put off until its value is needed.
  const vectors& value(id instruction) {
    const scalar_op& op = fn_.ops[instruction];
    if (op.code == opcode::load && values_[instruction].part[0] == none) {
      values_[instruction] = mover_->read(op.index, operands_[op.index]);
      --loads_left_;
    }
    return values_[instruction];
  }

  [[gnu::cold]] void store_finished() {
    for (id k = 0; k < results_.size(); ++k) {
      const kernel_recipe::operand to = operands_[k];
      if (is_stored_[k] != 0 || to.how > access::first_of_three) continue;
      const span<const id> own = results_.subspan(k, to.how == access::first_of_three ? 3 : 1);
      if (any_of(own, [&](id result) { return values_[result].part[0] == none; })) continue;
      is_stored_[k] = 1;
      if (own.size() == 1)
        mover_->write(k, to, values_[own[0]]);
      else
        mover_->write_points(k, to, {values_[own[0]], values_[own[1]], values_[own[2]]});
    }
  }

  [[gnu::cold]] void select_range(id first, id last) {
    for (id at = first; at < last; ++at) {
      if (fn_.ops[at].code == opcode::load) continue;
      if (fn_.ops[at].code == opcode::begin_if)
        at = select_region(at);
      else
        values_[at] = select_op(fn_.ops[at]);
      if (depth_ == 0 && (results_replace_inputs_ ? loads_left_ == 0 : facts_[at].is_result))
        store_finished();
    }
  }

  [[gnu::cold]] vectors select_op(const scalar_op& op) {
    vectors in[3], result;
    for (std::size_t k = 0; k < 3 && op.operands[k] != none; ++k) in[k] = value(op.operands[k]);
    const lane_type from = op.operands[0] != none ? fn_.ops[op.operands[0]].type : op.type;
    if (op.code == opcode::load_indexed) {
      if (fn_.ops[op.operands[1]].code != opcode::constant) add_exit(on_bad_index_, op.operands[1], true);
      const element_mover::lane_offsets offsets{
          in[0], from,
          !facts_[op.operands[0]].varies && operands_[op.index].how <= access::per_row && is_64_bit(from)};
      return mover_->read(op.index, operands_[op.index], &offsets);
    }
    if (op.code == opcode::convert) {
      // A condition on 64-bit lanes is narrowed as it leaves one op, and widened as it enters the next.
      const scalar_op& inner = fn_.ops[op.operands[0]];
      const id origin = inner.operands[0];
      if (inner.code == opcode::convert && fn_.ops[origin].type == op.type && facts_[origin].is_condition)
        return values_[origin];
      return mover_->convert(in[0], from, op.type);
    }
    const lane_type type = op.code == opcode::select ? op.type : from;
    for (std::size_t part = 0; part < mover_->part_count(type); ++part) {
      const vector_arithmetic on = mover_->arithmetic(type, part);
      result.part[part] = op.code == opcode::constant ? on.number(op.bits)
                          : op.code == opcode::call
                              ? code_.add({.code = mnemonic::call,
                                           .lanes = static_cast<std::uint8_t>(mover_->lanes_of(type, part)),
                                           .runs = level::each_vector,
                                           .operands = {in[0].part[part], in[1].part[part], none},
                                           .bits = op.bits})
                              : on.apply(op.code, in[0].part[part], in[1].part[part], in[2].part[part]);
    }
    return result;
  }

  /// Adds `give_up`, `go_on` or `report`, for a condition or its opposite.
  [[gnu::cold]] void add_exit(mnemonic code, id condition, bool is_negated) {
    const lane_type type = fn_.ops[condition].type;
    const vector_arithmetic on = mover_->arithmetic(type, 0);
    const vectors masks = value(condition);
    const id all_set = on.number(~std::uint64_t{0});
    id combined = none;
    for (std::size_t part = 0; part < mover_->part_count(type); ++part) {
      const id mask = mover_->within_row(masks.part[part], is_negated ? all_set : on.number(0), type, part);
      combined = part == 0 ? mask : on.op(is_negated ? mnemonic::bit_and : mnemonic::bit_or, combined, mask);
    }
    if (is_negated) combined = on.op(mnemonic::bit_xor, combined, all_set);
    code_.add({.code = code, .operands = {combined, none, none}, .bits = mover_->sign_bits(type)});
  }

  /// All the vectors of a turn take the rare branch if one lane needs it.
  [[gnu::cold]] void add_branch(id condition) {
    const lane_type type = fn_.ops[condition].type;
    const vector_arithmetic on = mover_->arithmetic(type, 0);
    const std::size_t parts = mover_->part_count(type);
    // A half register has clear lanes, which would not pass for set ones.
    const bool tests_all = on.is_inverted(values_[condition].part[0]) && mover_->fills_registers(type);
    id combined = none;
    for (std::size_t part = 0; part < parts; ++part) {
      id mask = values_[condition].part[part];
      if (tests_all) mask = code_[mask].operands[0];
      combined = part == 0 || mask == combined
                     ? mask
                     : on.op(tests_all ? mnemonic::bit_and : mnemonic::bit_or, combined, mask);
    }
    code_.add({.code = mnemonic::branch,
               .operands = {combined, none, none},
               .bits = tests_all ? mover_->sign_bits(type) : 0});
  }

  /// Returns the region's last instruction.
  [[gnu::cold]] id select_region(id begin) {
    const id middle = facts_[begin].partner, end = facts_[middle].partner;
    id last = end;
    while (last + 1 < fn_.ops.size() && fn_.ops[last + 1].code == opcode::next_result) ++last;
    for (const scalar_op& op : fn_.ops.view(begin, last - begin + 1)) {
      for (const id operand : op.operands) {
        if (operand != none) value(operand);
      }
    }
    add_branch(fn_.ops[begin].operands[0]);
    const auto select_branch = [&](id opener, id closer, mnemonic ending) {
      const id outer = code_.open_scope();
      select_range(opener + 1, closer);
      for (id at = end; at <= last; ++at) {
        const id from = at == end ? fn_.ops[closer].operands[1] : fn_.ops[at].operands[closer == end ? 2 : 1];
        for (std::size_t part = 0; part < mover_->part_count(fn_.ops[at].type); ++part) {
          id& result = values_[at].part[part];
          const id added =
              code_.add({.code = ending, .operands = {values_[from].part[part], none, none}, .bits = result});
          if (ending == mnemonic::result) result = added;
        }
      }
      code_.close_scope(outer);
    };
    ++depth_;
    code_.change_guards(1);
    select_branch(middle, end, mnemonic::result);
    code_.add({.code = mnemonic::begin_rare});
    select_branch(begin, middle, mnemonic::assign);
    code_.add({.code = mnemonic::end_rare});
    code_.change_guards(-1);
    --depth_;
    return last;
  }

  span<const kernel_recipe::operand> operands_;
  const scalar_fn& fn_;
  span<const id> results_;
  bool results_replace_inputs_ = true;  // a result may overwrite an input, so stores wait for the last load
  mnemonic on_bad_index_ = mnemonic::report;
  machine_fn out_;
  machine_builder code_{out_};
  list<facts> facts_;
  std::size_t wide_ops_ = 0, narrow_ops_ = 0, load_count_ = 0;  // the ops that vary, by the width of a lane

  // For the body that is being added.
  const element_mover* mover_ = nullptr;
  list<vectors> values_;
  list<std::uint8_t> is_stored_;
  std::size_t loads_left_ = 0;
  int depth_ = 0;  // of guarded regions
};

}  // namespace dyn::detail::x86
