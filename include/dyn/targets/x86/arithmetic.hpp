// The opcodes of a scalar function on one register, as vector instructions.
//
// AVX2 lacks many operations on 64-bit and on unsigned integers. Those are made of a few others here.
#pragma once

#include <dyn/ir/scalar_fn.hpp>
#include <dyn/targets/x86/machine_fn.hpp>

namespace dyn::detail::x86 {

constexpr bool is_unsigned(lane_type type) { return type == lane_type::uint32 || type == lane_type::uint64; }

/// Adds ops on lanes of one type.
class vector_arithmetic {
  using enum mnemonic;

 public:
  /// With `is_half`, only half a register is in use.
  vector_arithmetic(machine_builder& code, lane_type type, bool is_half = false)
      : code_(code), type_(type), is_half_(is_half) {}

  [[gnu::cold, gnu::noinline]] id op(mnemonic code, id a, id b = none, id c = none) const {
    // A hoisted value fills its register, since bodies of every width share it.
    const auto varies = [&](id value) { return value != none && code_[value].runs == level::each_vector; };
    const bool is_half = is_half_ && (varies(a) || varies(b) || varies(c));
    return code_.add(
        {.code = code, .is_64_bit = is_64_bit(type_), .is_half = is_half, .operands = {a, b, c}});
  }

  [[gnu::cold, gnu::noinline]] id number(std::uint64_t bits) const {
    return code_.add({.code = constant, .bits = is_64_bit(type_) ? bits : (bits & 0xffffffff) * 0x100000001});
  }

  /// Any pointwise opcode but a conversion. For a comparison, the type is that of its operands.
  [[gnu::cold]] id apply(opcode code, id a, id b, id c) const {
    const bool is_real = is_floating(type_);
    switch (code) {
      case opcode::add:
        // A sum starts from 0, which changes only -0.
        if (is_real && a == number(0) && is_square(b)) return b;
        if (is_real && is_negated(b)) return op(subtract, a, code_[b].operands[0]);
        if (is_real && is_negated(a)) return op(subtract, b, code_[a].operands[0]);
        return op(is_real ? add : add_int, a, b);
      case opcode::subtract: return op(is_real ? subtract : subtract_int, a, b);
      case opcode::multiply: return is_real ? op(multiply, a, b) : integer_product(a, b);
      case opcode::divide: return op(divide, a, b);
      case opcode::negate: return is_real ? op(bit_xor, a, sign_bit()) : op(subtract_int, number(0), a);
      case opcode::fma:
        if (is_negated(a)) std::swap(a, b);
        return is_negated(b) ? op(negated_fma, a, code_[b].operands[0], c) : op(fma, a, b, c);
      case opcode::sqrt: return op(square_root, a);
      case opcode::floor: return op(floor, a);
      case opcode::max_or_second: return is_real ? op(max, a, b) : integer_extreme(max_int, a, b);
      case opcode::min_or_second: return is_real ? op(min, a, b) : integer_extreme(min_int, a, b);
      case opcode::equal: return op(is_real ? equal : equal_int, a, b);
      case opcode::not_equal: return is_real ? op(not_equal, a, b) : inverted(op(equal_int, a, b));
      case opcode::less: return is_real ? op(less, a, b) : exceeds(b, a);
      case opcode::less_equal: return is_real ? op(less_equal, a, b) : inverted(exceeds(a, b));
      case opcode::bit_and: return op(bit_and, a, b);
      case opcode::bit_or: return op(bit_or, a, b);
      case opcode::bit_xor:
        // This is how `abs` clears a sign.
        if (code_[b].code == bit_and && code_[b].operands[0] == a)
          return op(and_not, code_[b].operands[1], a);
        return op(bit_xor, a, b);
      case opcode::shift_left: return op(shift_left, a, b);
      case opcode::shift_right: return shifted_right(a, b);
      case opcode::select: return is_inverted(a) ? op(blend, b, c, code_[a].operands[0]) : op(blend, c, b, a);
      case opcode::round_to_half: return op(half_to_float, op(float_to_half, a));
      default: return a;  // a bit cast
    }
  }

  /// Of 64-bit lanes: the nearest double. Each half of a lane is exact below the exponent of a power of two.
  [[gnu::cold]] id int64_to_double(id x) const {
    const id low = op(bit_or, op(bit_and, x, number(0xffffffff)), real(0x1p52));
    const id high = op(bit_xor, op(shift_right, x, number(32)), real(0x1p84 + 0x1p63));
    return op(add, op(subtract, high, real(0x1p84 + 0x1p63 + 0x1p52)), low);
  }

  /// Of 64-bit lanes: an integer that a double holds exactly, and that rounds to the same float as `x`.
  [[gnu::cold]] id rounded_to_odd(id x) const {
    const id dropped = number(0x7ff);
    const id odd = op(and_not, dropped, op(bit_or, x, op(add_int, op(bit_and, x, dropped), dropped)));
    const id excess = op(shift_right, op(add_int, x, number(std::uint64_t{1} << 53)), number(54));
    return op(blend, odd, x, op(equal_int, excess, number(0)));
  }

  /// Of 64-bit lanes: the integer part of a double that fits, from its two halves.
  [[gnu::cold]] id double_to_int64(id x) const {
    const id whole = op(floor, op(and_not, sign_bit(), x));
    const id high = op(floor, op(multiply, whole, real(0x1p-32)));
    const id low = op(subtract_int, op(add, op(fma, high, real(-0x1p32), whole), real(0x1p52)), real(0x1p52));
    const id size = op(add_int, op(shift_left, op(add, high, real(0x1p52)), number(32)), low);
    return op(blend, size, op(subtract_int, number(0), size), op(greater_int, number(0), x));
  }

  id sign_bit() const { return number(std::uint64_t{1} << (is_64_bit(type_) ? 63 : 31)); }

  /// Whether a mask is the opposite of its op's first operand.
  bool is_inverted(id mask) const { return has_flipped(mask, number(~std::uint64_t{0})); }

 private:
  id real(double value) const { return number(__builtin_bit_cast(std::uint64_t, value)); }
  id inverted(id mask) const { return op(bit_xor, mask, number(~std::uint64_t{0})); }
  bool is_negated(id x) const { return has_flipped(x, sign_bit()); }
  bool has_flipped(id x, id bits) const { return code_[x].code == bit_xor && code_[x].operands[1] == bits; }

  bool is_square(id x) const {
    return code_[x].code == multiply && code_[x].operands[0] == code_[x].operands[1];
  }
  bool is_low_word(id x) const {
    return code_[x].code == bit_and && code_[x].operands[1] == number(0xffffffff);
  }

  id exceeds(id a, id b) const {
    if (!is_unsigned(type_)) return op(greater_int, a, b);
    const id first = op(bit_xor, a, sign_bit());
    return op(greater_int, first, op(bit_xor, b, sign_bit()));
  }

  id integer_extreme(mnemonic which, id a, id b) const {
    if (type_ == lane_type::int32) return op(which, a, b);
    return op(blend, b, a, which == max_int ? exceeds(a, b) : exceeds(b, a));
  }

  id integer_product(id a, id b) const {
    if (is_64_bit(type_) && is_low_word(a) && is_low_word(b))  // as in Philox
      return op(multiply_int, code_[a].operands[0], code_[b].operands[0]);
    const id low = op(multiply_int, a, b);
    if (!is_64_bit(type_)) return low;
    const id first = op(multiply_int, op(shift_right, a, number(32)), b);
    const id second = op(multiply_int, op(shift_right, b, number(32)), a);
    return op(add_int, low, op(shift_left, op(add_int, first, second), number(32)));
  }

  id shifted_right(id x, id count) const {
    if (type_ != lane_type::int64) return op(is_unsigned(type_) ? shift_right : shift_right_signed, x, count);
    const id sign = op(greater_int, number(0), x);
    return op(bit_xor, op(shift_right, op(bit_xor, x, sign), count), sign);
  }

  machine_builder& code_;
  lane_type type_;
  bool is_half_;
};

}  // namespace dyn::detail::x86
