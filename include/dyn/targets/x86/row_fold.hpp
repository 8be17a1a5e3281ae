// A reduction along the rows of a generated kernel, whose running total stays in a register.
//
// It takes the terms in the order that `fold_group` describes, so it gives the same bits as instantiated
// code.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/ir/loop.hpp>
#include <dyn/math/symbolic.hpp>
#include <dyn/targets/x86/elements.hpp>
#include <limits>

namespace dyn::detail::x86 {

class row_fold {
 public:
  /// Its partial totals go to the operand number `operand`.
  [[gnu::cold]] row_fold(machine_builder& code, const reducer& how,
                         span<const kernel_recipe::operand> operands, id operand)
      : code_(code),
        type_(loaded_type(operands[operand].type)),
        operand_(operand),
        checks_range_(operand + 1 < operands.size() &&
                      operands[operand + 1].how == kernel_recipe::access::on_demand) {
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &combine_);
    // The instructions of `reducer::trace` start with its two parameters and the identity.
    for (id k = 0; k < loop_program::identity; ++k) simd::emit(opcode::parameter, type_, none);
    combined_ = how.trace();
  }

  lane_type type() const { return type_; }
  id operand() const { return operand_; }

  static id keeps_terms(machine_builder& code) {
    return code.add({.code = mnemonic::keeps_terms, .runs = level::each_row});
  }

  void reset() { total_ = identity(); }
  /// The total is vector number `which` of those that one turn hands to the next.
  void receive(std::size_t which) {
    total_ = code_.add({.code = mnemonic::carried, .runs = level::each_vector, .bits = which});
  }
  void hand_on(std::size_t which) {
    code_.add({.code = mnemonic::carry, .operands = {total_, none, none}, .bits = which});
  }

  /// Takes the next terms of a turn that has `in_turn` vectors of them: one, or a group.
  [[gnu::cold]] void add(const element_mover& mover, const vectors& terms, std::size_t in_turn) {
    for (std::size_t part = 0; part < mover.part_count(type_); ++part) {
      id sum = mover.in_last_lanes(mover.within_row(terms.part[part], identity(), type_, part), type_);
      for (std::size_t count = ++taken_; count % 2 == 0; count /= 2) sum = combine(waiting_.pop_back(), sum);
      waiting_.push_back(sum);
    }
    if (taken_ < in_turn) return;
    total_ = combine(total_, waiting_.pop_back());
    taken_ = 0;
  }

  /// Ends a block. If its total is so large that the row's might overflow, the row is done again to store its
  /// terms, which `refold` needs.
  [[gnu::cold]] void store() {
    code_.add({.code = mnemonic::store_partial, .operands = {total_, none, none}, .bits = operand_});
    if (!checks_range_) return;
    constexpr double margin = 0x1p-24;  // a row has far fewer than 2^24 partial totals
    constexpr auto most_float = static_cast<float>(std::numeric_limits<float>::max() * margin);
    constexpr double most_double = std::numeric_limits<double>::max() * margin;
    // Without their signs, numbers are in the order of their bits, and NaN comes last.
    const vector_arithmetic on(code_, mask_type(type_));
    const id size =
        on.op(mnemonic::bit_and, total_, on.number(~std::uint64_t{0} >> (is_64_bit(type_) ? 1 : 33)));
    const id most = on.number(is_64_bit(type_) ? __builtin_bit_cast(std::uint64_t, most_double)
                                               : __builtin_bit_cast(std::uint32_t, most_float));
    const id is_large = on.op(mnemonic::greater_int, size, most);
    code_.add({.code = mnemonic::give_up,
               .operands = {on.op(mnemonic::and_not, keeps_terms(code_), is_large), none, none},
               .bits = (std::uint64_t{1} << code_.registers().words()) - 1});
  }

 private:
  id identity() const {
    return vector_arithmetic(code_, type_).number(combine_.ops[loop_program::identity].bits);
  }

  [[gnu::cold]] id combine(id a, id b) {
    list<id> values;
    for (const scalar_op& op : combine_.ops) {
      id in[3] = {none, none, none};
      for (std::size_t k = 0; k < 3 && op.operands[k] != none; ++k) in[k] = values[op.operands[k]];
      const bool has_own_type = op.operands[0] == none || op.code == opcode::select;
      const vector_arithmetic on(code_, has_own_type ? op.type : combine_.ops[op.operands[0]].type);
      values.push_back(op.code == opcode::parameter  ? (values.empty() ? a : b)
                       : op.code == opcode::constant ? on.number(op.bits)
                                                     : on.apply(op.code, in[0], in[1], in[2]));
    }
    return values[combined_];
  }

  machine_builder& code_;
  lane_type type_;
  id operand_;
  bool checks_range_;
  scalar_fn combine_;
  id combined_ = none;  // its result
  id total_ = none;
  list<id> waiting_;       // the sums of the group so far that have no partner yet
  std::size_t taken_ = 0;  // vectors of the group
};

}  // namespace dyn::detail::x86
