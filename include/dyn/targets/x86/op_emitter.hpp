// Writes the machine code for lists of ops, with their guarded regions.
#pragma once

#include <dyn/targets/x86/addresses.hpp>
#include <dyn/targets/x86/code_pages.hpp>
#include <dyn/targets/x86/registers.hpp>

namespace dyn::detail::x86 {

/// What the emitters of each kind of kernel share.
class op_emitter {
  static constexpr int no_register = register_allocator::no_register;

 protected:
  /// The frame starts with two counters of the kernel's own.
  static constexpr std::size_t counters_bytes = 16;

  /// The last two are as for `operand_addresses`.
  [[gnu::cold]] op_emitter(const machine_fn& fn, span<const kernel_recipe::operand> operands,
                           span<const unrolled_fn::element> elements = {},
                           span<const std::uint8_t> advances = {})
      : fn_(fn),
        code_(with_room(512 + 64 * operands.size() + 192 * fn.ops.size())),
        out_(2 * code_.rare_start, code_.bytes.data()),
        addresses_(operands, elements, advances, out_, counters_bytes),
        registers_(fn, out_, gpr::frame,
                   round_up(addresses_.frame_bytes(), register_allocator::vector_bytes)) {}

  [[gnu::cold]] void begin_function() {
    // UBSan reads the bytes before a function that is called through a pointer.
    do out_.db(0xcc);
    while (out_.getSize() % 64 != 0);
    code_.entry = out_.getSize();
    out_.endbr64();
  }

  [[gnu::cold]] machine_code end_function() {
    addresses_.end_call();
    out_.vzeroupper();
    out_.ret();
    code_.usual_end = out_.getSize();
    code_.bytes.extend_to(out_.getCode() + (other_end_ != code_.rare_start ? other_end_ : code_.usual_end));
    code_.frame_bytes = registers_.frame_bytes();
    return std::move(code_);
  }

  /// `bytes` is more than the usual code or the rare code can take.
  static machine_code with_room(std::size_t bytes) {
    machine_code code;
    code.rare_start = bytes;
    code.bytes.make_room(2 * bytes);
    return code;
  }

  [[gnu::cold]] void emit_ops(span<const id> ops) {
    ops_ = ops;
    next_ = 0;
    addresses_.forget();
    registers_.begin(ops);
    emit_branch();
  }

  /// Emits ops up to the end of the list, or of the branch that they are in.
  [[gnu::cold]] void emit_branch() {
    while (next_ < ops_.size()) {
      const id value = ops_[next_];
      const machine_op& op = fn_.ops[value];
      registers_.advance(next_++, op);
      if (op.code == mnemonic::begin_rare || op.code == mnemonic::end_rare) return;
      if (op.code == mnemonic::branch) {
        emit_region(op);
        continue;
      }
      emit_op(op, value);
      registers_.finish(op, op.has_value() && op.code != mnemonic::carried ? value : none);
    }
  }

  /// Both branches start from one state of the registers, and the rare one ends in that of the usual one.
  [[gnu::cold]] void emit_region(const machine_op& branch) {
    const Xbyak::Xmm mask = vector_register(registers_.use(branch.operands[0]));
    registers_.finish(branch, none);
    Xbyak::Label rare, end;
    out_.vmovmskps(gpr::stride.cvt32(), mask);
    out_.cmp(gpr::stride.cvt32(), static_cast<std::uint32_t>(branch.bits));
    out_.jne(rare, assembler::T_NEAR);
    const register_allocator::state before = registers_.current();
    emit_branch();
    const register_allocator::state after = registers_.current();
    if (rare_depth_++ == 0)
      switch_areas();
    else
      out_.jmp(end, assembler::T_NEAR);
    out_.L(rare);
    addresses_.forget();
    registers_.restore(before);
    emit_branch();
    registers_.conform(after);
    if (--rare_depth_ == 0) {
      out_.jmp(end, assembler::T_NEAR);
      switch_areas();
    }
    out_.L(end);
    addresses_.forget();
  }

  /// Goes on at the end of the rare code if this is the usual code, and the other way round.
  void switch_areas() { out_.setSize(std::exchange(other_end_, out_.getSize())); }

  [[gnu::cold]] void emit_op(const machine_op& op, id value) {
    const auto [a, b, c] = op.operands;
    if (op.code == mnemonic::result || op.code == mnemonic::assign) {
      registers_.copy(a, op.code == mnemonic::result ? value : static_cast<id>(op.bits));
    } else if (op.code == mnemonic::carried) {
      registers_.receive(value, op.bits);
    } else if (op.code == mnemonic::carry) {
      registers_.hand_on(a, op.bits);
    } else if (op.code > mnemonic::end_rare) {
      // Nothing between `go_on` and the end of its turn changes this register.
      out_.vmovmskps(gpr::stride.cvt32(), vector_register(registers_.use(a)));
      out_.and_(gpr::stride.cvt32(), static_cast<std::uint32_t>(op.bits));
      if (op.code == mnemonic::give_up) out_.jnz(given_up_, assembler::T_NEAR);
    } else if (op.code == mnemonic::load_gathered) {
      emit_gather(op, value);
    } else if (op.is_store()) {
      const int stored = registers_.use(a);
      addresses_.encode(op, stored, b != none ? registers_.use(b) : no_register, is_ragged_);
    } else if (op.code < mnemonic::store) {
      const int mask = a != none ? registers_.use(a) : no_register;
      addresses_.encode(op, registers_.define(value), mask, is_ragged_);
    } else if (op.code == mnemonic::elements_left) {
      const int target = registers_.define(value);
      out_.vmovd(Xbyak::Xmm(target), gpr::left.cvt32());
      out_.vpbroadcastd(vector_register(target), Xbyak::Xmm(target));
    } else if (b == none) {
      const int source = registers_.use(a);
      encode_unary(out_, op, registers_.define(value), source);
    } else if (op.code == mnemonic::fma || op.code == mnemonic::negated_fma) {
      emit_fma(op, value);
    } else {
      const bool swaps = op.code <= mnemonic::bit_xor && registers_.register_of(a) == no_register;
      emit_in_order(op, value, swaps ? b : a, swaps ? a : b, c);
    }
  }

  [[gnu::cold]] void emit_gather(const machine_op& op, id value) {
    const int first = op.lanes == 0 ? registers_.use(op.operands[0]) : no_register;
    for (const id offsets : op.operands) {
      if (offsets != none && op.lanes != 0) registers_.send_home(offsets);
    }
    addresses_.encode_gather(op, registers_.define(value), [&](id lane) {
      if (first != no_register) return out_.vmovq(gpr::stride, Xbyak::Xmm(first));
      out_.mov(gpr::stride, registers_.home(op.operands[lane / 4], (op.first_lane + lane) % 4 * 8));
    });
  }

  /// Calls `encode` with the register `number`, or with the home of `value` if it has none.
  template <class Encode>
  void with_operand(id value, int number, bool is_half, Encode encode) const {
    if (number != no_register)
      encode(vector_register(number, is_half));
    else
      encode(registers_.home(value));
  }

  /// An op of two operands, or a blend.
  [[gnu::cold]] void emit_in_order(const machine_op& op, id value, id a, id b, id mask) {
    const bool is_half = op.is_half || takes_halves(op.code);
    const Xbyak::Xmm first = vector_register(registers_.use(a), is_half);
    const int chooser = mask != none ? registers_.use(mask) : no_register;
    const int second = registers_.use_unless_rare(b);
    const Xbyak::Xmm target = vector_register(registers_.define(value), is_half);
    with_operand(b, second, is_half || op.code == mnemonic::join, [&](const Xbyak::Operand& operand) {
      if (mask != none)
        encode_blend(out_, op, target, first, operand, vector_register(chooser, is_half));
      else
        encode_binary(out_, op, target, first, operand);
    });
  }

  /// The instruction overwrites one of its operands, which is best one that is no longer needed.
  [[gnu::cold]] void emit_fma(const machine_op& op, id value) {
    id a = op.operands[0], b = op.operands[1];
    const id c = op.operands[2];
    const auto is_held = [&](id operand) { return registers_.register_of(operand) != no_register; };
    const auto is_spare = [&](id operand) { return is_held(operand) && registers_.is_last_use(operand); };
    if (!is_spare(a) && (is_spare(b) || !is_held(a))) std::swap(a, b);
    factors which = factors::second_and_third;
    id overwritten = c, in_register = a, anywhere = b;
    if (is_spare(a) && !is_spare(c)) {
      overwritten = a;
      which = is_held(b) ? factors::first_and_second : factors::first_and_third;
      in_register = is_held(b) ? b : c;
      anywhere = is_held(b) ? c : b;
    }
    const Xbyak::Xmm second = vector_register(registers_.use(in_register), op.is_half);
    const int third = registers_.use_unless_rare(anywhere);
    const int target = is_spare(overwritten) ? registers_.replace(registers_.register_of(overwritten), value)
                                             : registers_.copy(overwritten, value, false);
    with_operand(anywhere, third, op.is_half, [&](const Xbyak::Operand& operand) {
      encode_fma(out_, op, which, vector_register(target, op.is_half), second, operand);
    });
  }

  const machine_fn& fn_;
  machine_code code_;
  assembler out_;
  operand_addresses addresses_;
  register_allocator registers_;
  Xbyak::Label given_up_;
  span<const id> ops_;
  id next_ = 0;  // among `ops_`
  bool is_ragged_ = false;
  std::size_t other_end_ = code_.rare_start;
  int rare_depth_ = 0;
};

}  // namespace dyn::detail::x86
