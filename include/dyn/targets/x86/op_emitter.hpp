// Writes the machine code for lists of ops, with their guarded regions.
#pragma once

#include <dyn/targets/x86/addresses.hpp>
#include <dyn/targets/x86/code_pages.hpp>
#include <dyn/targets/x86/encoding_avx512.hpp>
#include <dyn/targets/x86/registers.hpp>

namespace dyn::detail::x86 {

/// What the emitters of each kind of kernel share.
class op_emitter {
  static constexpr int no_register = register_allocator::no_register;

 protected:
  /// `elements` and `advances` are given only for an unrolled function: see `operand_addresses`.
  [[gnu::cold]] op_emitter(const machine_fn& fn, span<const kernel_recipe::operand> operands,
                           span<const unrolled_fn::element> elements = {},
                           span<const std::uint8_t> advances = {})
      : fn_(fn),
        code_(with_room(fn, operands.size())),
        out_(2 * code_.rare_start, code_.bytes.data()),
        addresses_(operands, elements, advances, out_, fn.registers),
        registers_(fn, out_, gpr::frame, addresses_.frame_bytes()) {}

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

  /// Makes more room than the usual code or the rare code can take.
  static machine_code with_room(const machine_fn& fn, std::size_t operands) {
    const std::size_t for_each_op = 6 * fn.registers.bytes;
    std::size_t bytes = 512 + 64 * operands;
    for (const machine_op& op : fn.ops) bytes += for_each_op * (op.code == mnemonic::call ? 3 : 1);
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
    read_signs(branch.operands[0]);
    registers_.finish(branch, none);
    Xbyak::Label rare, end;
    out_.cmp(gpr::stride.cvt32(), static_cast<std::uint32_t>(branch.bits));
    out_.jne(rare, assembler::T_NEAR);
    const register_allocator::state before = registers_.current();
    if (region_depth_++ == 0) skip_rare_branch();
    emit_branch();
    if (region_depth_ == 1) registers_.skip(0, 0);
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
    --region_depth_;
  }

  /// Tells the allocator which ops are the rare branch of the region that has just begun.
  [[gnu::cold]] void skip_rare_branch() {
    id first = next_, at = next_;
    for (int depth = 1; depth != 0; ++at) {
      const mnemonic code = fn_.ops[ops_[at]].code;
      if (code == mnemonic::begin_rare && depth == 1) first = at;
      depth += code == mnemonic::branch ? 1 : code == mnemonic::end_rare ? -1 : 0;
    }
    registers_.skip(first, at);
  }

  /// Puts the sign bits of a value's 32-bit lanes in `gpr::stride`.
  [[gnu::cold]] void read_signs(id value) {
    const Xbyak::Xmm x = registers_.whole(registers_.use(value));
    if (!fn_.registers.is_avx512()) return out_.vmovmskps(gpr::stride.cvt32(), x);
    out_.vpmovd2m(out_.k1, x);
    out_.kmovw(gpr::stride.cvt32(), out_.k1);
  }

  /// The bytes of a register that an op works on.
  std::size_t width_of(const machine_op& op) const {
    return fn_.registers.bytes / (op.is_half || takes_halves(op.code) ? 2 : 1);
  }

  /// Switches between writing the usual code and the rare code, which lie in separate areas.
  void switch_areas() { out_.setSize(std::exchange(other_end_, out_.getSize())); }

  [[gnu::cold]] void emit_op(const machine_op& op, id value) {
    const auto [a, b, c] = op.operands;
    if (op.code != mnemonic::load_lanes && op.code != mnemonic::store_lanes &&
        op.code != mnemonic::with_piece && op.code != mnemonic::piece)
      addresses_.forget_lane();
    if (op.code == mnemonic::result || op.code == mnemonic::assign) {
      registers_.copy(a, op.code == mnemonic::result ? value : static_cast<id>(op.bits));
    } else if (op.code == mnemonic::carried) {
      registers_.receive(value, op.bits);
    } else if (op.code == mnemonic::carry) {
      registers_.hand_on(a, op.bits);
    } else if (op.code > mnemonic::end_rare) {
      // Nothing between `go_on` and the end of its turn changes this register.
      read_signs(a);
      out_.and_(gpr::stride.cvt32(), static_cast<std::uint32_t>(op.bits));
      if (op.code == mnemonic::give_up) out_.jnz(given_up_, assembler::T_NEAR);
      if (op.code == mnemonic::report)
        out_.or_(out_.dword[gpr::frame + header::bad_lanes], gpr::stride.cvt32());
    } else if (op.code == mnemonic::call) {
      emit_call(op, value);
    } else if (op.code == mnemonic::load_gathered) {
      emit_gather(op, value);
    } else if (op.code == mnemonic::add_to_element) {
      for (const id operand : {a, b}) registers_.send_home(operand);
      load_offset(op, a, op.first_lane);
      const Xbyak::Xmm sum(registers_.temporary()), term(registers_.temporary());
      addresses_.encode_add(op, lane_at_home(b, op.first_lane, addresses_.item_size(op)), sum, term);
    } else if (op.is_store()) {
      const int stored = registers_.use(a);
      addresses_.encode(op, stored, b != none ? registers_.use(b) : no_register, is_ragged_);
    } else if (op.code < mnemonic::store) {
      const int mask = a != none ? registers_.use(a) : no_register;
      addresses_.encode(op, registers_.define(value), mask, is_ragged_);
    } else if (op.code == mnemonic::elements_left) {
      const int target = registers_.define(value);
      out_.vmovd(Xbyak::Xmm(target), gpr::left.cvt32());
      out_.vpbroadcastd(registers_.whole(target), Xbyak::Xmm(target));
    } else if (op.code == mnemonic::keeps_terms) {
      out_.vpbroadcastd(registers_.whole(registers_.define(value)),
                        out_.ptr[gpr::frame + header::keeps_terms]);
    } else if (b == none) {
      const int source = registers_.use(a);
      (fn_.registers.is_avx512() ? avx512::encode_unary : encode_unary)(out_, op, registers_.define(value),
                                                                        source, width_of(op));
    } else if (op.code == mnemonic::blend && fn_.registers.is_avx512()) {
      emit_bitwise_blend(op, value);
    } else if (op.code == mnemonic::fma || op.code == mnemonic::negated_fma) {
      emit_fma(op, value);
    } else {
      const bool swaps = op.code <= mnemonic::bit_xor && registers_.register_of(a) == no_register;
      emit_in_order(op, value, swaps ? b : a, swaps ? a : b, c);
    }
  }

  /// The address of one lane of a spilled value. `lane` counts across all the registers of a turn.
  Xbyak::Address lane_at_home(id value, std::size_t lane, std::size_t size) const {
    return registers_.home(value, static_cast<id>(lane * size % fn_.registers.bytes));
  }
  /// Puts a lane of the offsets of a gather or a scatter in `gpr::stride`.
  [[gnu::cold]] void load_offset(const machine_op& op, id offsets, std::size_t lane) {
    out_.mov(gpr::stride.changeBit(op.is_64_bit ? 64 : 32),
             lane_at_home(offsets, lane, op.is_64_bit ? 8 : 4));
  }

  [[gnu::cold]] void emit_gather(const machine_op& op, id value) {
    const int first = op.lanes == 0 ? registers_.use(op.operands[0]) : no_register;
    for (const id offsets : op.operands) {
      if (offsets != none && op.lanes != 0) registers_.send_home(offsets);
    }
    addresses_.encode_gather(op, registers_.define(value), [&](id lane) {
      if (first != no_register) return out_.vmovq(gpr::stride, Xbyak::Xmm(first));
      load_offset(op, op.operands[lane * (op.is_64_bit ? 8 : 4) / fn_.registers.bytes], op.first_lane + lane);
    });
  }

  [[gnu::cold]] void emit_call(const machine_op& op, id value) {
    if (arguments_ == none) arguments_ = registers_.reserve(2);
    const auto argument = [&](std::size_t k) {
      return out_.ptr[gpr::frame + (arguments_ + k * fn_.registers.bytes)];
    };
    for (std::size_t k = 0; k < 2; ++k)
      out_.vmovaps(argument(k), registers_.whole(registers_.use(op.operands[k])));
    registers_.empty_all();
    addresses_.call(op.bits, argument(0), argument(1), op.lanes);
    out_.vmovaps(registers_.whole(registers_.define(value)), argument(0));
  }

  /// Calls `encode` with `bytes` of the register `number`, or with the home of `value` if it has none.
  template <class Encode>
  void with_operand(id value, int number, std::size_t bytes, Encode encode) const {
    if (number != no_register)
      encode(vector_register(number, bytes));
    else
      encode(registers_.home(value));
  }

  /// An op of two operands, or a blend.
  [[gnu::cold]] void emit_in_order(const machine_op& op, id value, id a, id b, id mask) {
    const std::size_t bytes = width_of(op);
    const Xbyak::Xmm first = vector_register(registers_.use(a), bytes);
    const int chooser = mask != none ? registers_.use(mask) : no_register;
    const int second = registers_.use_unless_rare(b);
    const Xbyak::Xmm target = vector_register(registers_.define(value), bytes);
    const std::size_t second_bytes = op.code == mnemonic::with_piece ? piece_bytes
                                     : op.code == mnemonic::join     ? bytes / 2
                                                                     : bytes;
    with_operand(b, second, second_bytes, [&](const Xbyak::Operand& operand) {
      if (mask != none)
        encode_blend(out_, op, target, first, operand, vector_register(chooser, bytes));
      else
        (fn_.registers.is_avx512() ? avx512::encode_binary : encode_binary)(out_, op, target, first, operand);
    });
  }

  bool is_held(id value) const { return registers_.register_of(value) != no_register; }
  bool is_spare(id value) const { return is_held(value) && registers_.is_last_use(value); }

  /// Emits an instruction whose result takes the place of its first operand, by `encode(first, second,
  /// third)`.
  template <class Encode>
  void emit_overwriting(const machine_op& op, id value, id overwritten, id in_register, id anywhere,
                        Encode encode) {
    const Xbyak::Xmm second = vector_register(registers_.use(in_register), width_of(op));
    const int third = registers_.use_unless_rare(anywhere);
    const int target = is_spare(overwritten) ? registers_.replace(registers_.register_of(overwritten), value)
                                             : registers_.copy(overwritten, value, false);
    with_operand(anywhere, third, width_of(op), [&](const Xbyak::Operand& operand) {
      encode(vector_register(target, width_of(op)), second, operand);
    });
  }

  [[gnu::cold]] void emit_bitwise_blend(const machine_op& op, id value) {
    std::size_t order[3] = {2, 1, 0}, places[3];
    for (std::size_t k = 1; k < 3 && !is_spare(op.operands[order[0]]); ++k) std::swap(order[0], order[k]);
    if (!is_held(op.operands[order[1]])) std::swap(order[1], order[2]);
    for (std::size_t k = 0; k < 3; ++k) places[order[k]] = k;
    emit_overwriting(op, value, op.operands[order[0]], op.operands[order[1]], op.operands[order[2]],
                     [&](const auto&... operands) { avx512::encode_blend(out_, places, operands...); });
  }

  /// An FMA overwrites one of its operands, so this picks one that is no longer needed, if it can.
  [[gnu::cold]] void emit_fma(const machine_op& op, id value) {
    id a = op.operands[0], b = op.operands[1];
    const id c = op.operands[2];
    if (!is_spare(a) && (is_spare(b) || !is_held(a))) std::swap(a, b);
    factors which = factors::second_and_third;
    id overwritten = c, in_register = a, anywhere = b;
    if (is_spare(a) && !is_spare(c)) {
      overwritten = a;
      which = is_held(b) ? factors::first_and_second : factors::first_and_third;
      in_register = is_held(b) ? b : c;
      anywhere = is_held(b) ? c : b;
    }
    emit_overwriting(op, value, overwritten, in_register, anywhere,
                     [&](const auto&... operands) { encode_fma(out_, op, which, operands...); });
  }

  const machine_fn& fn_;
  machine_code code_;
  assembler out_;
  operand_addresses addresses_;
  register_allocator registers_;
  Xbyak::Label given_up_;
  span<const id> ops_;
  id next_ = 0;          // among `ops_`
  id arguments_ = none;  // where the arguments of a call lie in the frame
  bool is_ragged_ = false;
  std::size_t other_end_ = code_.rare_start;
  int region_depth_ = 0, rare_depth_ = 0;
};

}  // namespace dyn::detail::x86
