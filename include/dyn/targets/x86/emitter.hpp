// Writes the machine code of a kernel for tiles: the loop over its rows, and the loops along each row.
#pragma once

#include <dyn/targets/x86/op_emitter.hpp>

namespace dyn::detail::x86 {

class emitter : op_emitter {
 public:
  emitter(const kernel_recipe& recipe, const machine_fn& fn) : op_emitter(fn, recipe.operands) {}

  [[gnu::cold]] machine_code finish() {
    begin_function();
    out_.mov(in_header(header::row_length), out_.rdx);
    out_.mov(in_header(header::rows_left), out_.rcx);
    for (const std::size_t flag : {header::keeps_terms, header::bad_lanes}) out_.mov(in_header(flag), 0);
    addresses_.begin_call();
    emit_ops(fn_.each_call);

    Xbyak::Label next_row, end;
    out_.L(next_row);
    emit_ops(fn_.each_row);
    out_.xor_(gpr::done, gpr::done);
    out_.mov(gpr::left, in_header(header::row_length));
    if (fn_.block_lanes != 0) {
      emit_blocks();
    } else {
      for (const machine_body& body : fn_.bodies) emit_body(body);
    }
    out_.dec(in_header(header::rows_left));
    out_.jz(end, assembler::T_NEAR);
    addresses_.next_row();
    out_.jmp(next_row, assembler::T_NEAR);
    out_.L(given_up_);  // on a sum that may leave its range
    out_.mov(in_header(header::keeps_terms), -1);
    out_.jmp(next_row, assembler::T_NEAR);
    out_.L(end);
    out_.mov(out_.rax, in_header(header::bad_lanes));
    return end_function();
  }

 private:
  Xbyak::Address in_header(std::size_t offset) const { return out_.qword[gpr::frame + offset]; }

  /// A row that is folded, one block at a time.
  [[gnu::cold]] void emit_blocks() {
    const std::size_t loops = fn_.bodies.size() - 2;
    Xbyak::Label next_block;
    out_.mov(in_header(header::partial_offset), 0);
    out_.L(next_block);
    out_.mov(gpr::stride, gpr::left);
    out_.mov(gpr::left, fn_.block_lanes);
    out_.cmp(gpr::stride, gpr::left);
    out_.cmovb(gpr::left, gpr::stride);
    out_.sub(gpr::stride, gpr::left);
    out_.mov(in_header(header::after_block), gpr::stride);
    emit_ops(fn_.bodies[loops].ops);
    for (std::size_t k = 0; k < loops; ++k) emit_body(fn_.bodies[k]);
    emit_ops(fn_.bodies[loops + 1].ops);
    out_.add(in_header(header::partial_offset), static_cast<std::uint32_t>(fn_.registers.bytes));
    out_.mov(gpr::left, in_header(header::after_block));
    out_.test(gpr::left, gpr::left);
    out_.jnz(next_block);
  }

  [[gnu::cold]] void emit_body(const machine_body& body) {
    is_ragged_ = body.is_ragged;
    if (fn_.bodies.size() == 1) return emit_ops(body.ops);  // a loop of one element
    const auto lanes = static_cast<std::uint32_t>(body.lanes);
    Xbyak::Label again, end;
    out_.cmp(gpr::left, is_ragged_ ? 1 : lanes);
    out_.jb(end, assembler::T_NEAR);
    if (&body == fn_.bodies.data()) out_.nop((0 - out_.getSize()) % 32);
    out_.L(again);
    emit_ops(body.ops);
    if (!is_ragged_) {
      out_.add(gpr::done, lanes);
      out_.sub(gpr::left, lanes);
      out_.cmp(gpr::left, lanes);
      out_.jae(again);
    }
    out_.L(end);
  }
};

}  // namespace dyn::detail::x86
