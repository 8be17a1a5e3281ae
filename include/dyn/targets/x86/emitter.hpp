// Writes the machine code of a kernel for tiles: the loop over its rows, and the loops along each row.
#pragma once

#include <dyn/targets/x86/op_emitter.hpp>

namespace dyn::detail::x86 {

class emitter : op_emitter {
  /// In the frame: the length of a row, and the number of rows that are left.
  static constexpr std::size_t count_offset = 0, rows_offset = 8;

 public:
  emitter(const kernel_recipe& recipe, const machine_fn& fn) : op_emitter(fn, recipe.operands) {}

  [[gnu::cold]] machine_code finish() {
    begin_function();
    out_.mov(out_.qword[gpr::frame + count_offset], out_.rdx);
    out_.mov(out_.qword[gpr::frame + rows_offset], out_.rcx);
    addresses_.begin_call();
    emit_ops(fn_.each_call);

    Xbyak::Label next_row, end;
    out_.L(next_row);
    emit_ops(fn_.each_row);
    out_.xor_(gpr::done, gpr::done);
    out_.mov(gpr::left, out_.qword[gpr::frame + count_offset]);
    for (const machine_body& body : fn_.bodies) emit_body(body);
    out_.dec(out_.qword[gpr::frame + rows_offset]);
    out_.jz(end, assembler::T_NEAR);
    addresses_.next_row();
    out_.jmp(next_row, assembler::T_NEAR);
    out_.L(end);
    return end_function();
  }

 private:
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
