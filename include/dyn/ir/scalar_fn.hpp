// What one element of a loop needs, as a list of typed instructions in SSA form.
//
// A scalar function is made by running an op's definition on symbolic packets (math/symbolic.hpp). So its
// opcodes are the primitives of packets, and a condition is an integer that is 0 or -1.
#pragma once

#include <concepts>
#include <cstdint>
#include <dyn/core/containers.hpp>
#include <dyn/core/dtype.hpp>

namespace dyn::detail {

/// The type of a value. Narrower element types are widened when they are loaded.
enum class lane_type : std::uint8_t { int32, int64, uint32, uint64, float32, float64 };

template <class T>
inline constexpr lane_type lane_type_of = static_cast<lane_type>((std::floating_point<T> ? 4
                                                                  : std::is_signed_v<T>  ? 0
                                                                                         : 2) +
                                                                 (sizeof(T) == 8 ? 1 : 0));

constexpr bool is_floating(lane_type type) { return type >= lane_type::float32; }
constexpr bool is_64_bit(lane_type type) { return (static_cast<int>(type) & 1) != 0; }

/// The type of the conditions on values of `type`.
constexpr lane_type mask_type(lane_type type) {
  return is_64_bit(type) ? lane_type::int64 : lane_type::int32;
}

/// The type that an element has once it is loaded. A bool becomes a condition.
constexpr lane_type loaded_type(dtype type) {
  return type == dtype::float64 ? lane_type::float64
         : type == dtype::int64 ? lane_type::int64
         : is_floating(type)    ? lane_type::float32
                                : lane_type::int32;
}

/// Floating-point results are rounded as IEEE 754 says, and integer results wrap.
enum class opcode : std::uint8_t {
  constant,      // the value is `scalar_op::bits`
  parameter,     // parameter number `scalar_op::index` of the function
  load,          // the current element of stream number `scalar_op::index` of the loop
  load_indexed,  // the element of that stream that lies `a` elements further on, or `c` unless `b` holds
  reduce,        // `a`, folded by reduction number `scalar_op::index` of the loop
  lookup,        // entry `a` of table number `scalar_op::index` of the function
  add,
  subtract,
  multiply,
  divide,  // an integer divisor is neither 0 nor -1
  fmod,
  negate,
  fma,
  sqrt,
  floor,
  max_or_second,  // a > b ? a : b
  min_or_second,  // a < b ? a : b
  equal,
  not_equal,
  less,
  less_equal,
  bit_and,  // these three take floating-point values too
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  select,  // a ? b : c
  convert,
  bit_cast,
  round_to_half,
  call,  // of the `lane_function` at the address `scalar_op::bits`
  // A guarded region: the instructions after `begin_if` run if its condition holds, and those after
  // `begin_else` if it does not.
  begin_if,
  begin_else,  // its operands are the `begin_if`, and the result of the first branch
  end_if,      // its operands are the `begin_else`, and the result of the second branch
  // Follows an `end_if`, which is its first operand. The others are a further result of each branch.
  next_result,
};

/// What an indexed load gives for a position past either end of its axis: a fill value, or the element that
/// the position reaches by wrapping around, stopping at the end, or turning back there.
enum class edge_rule : std::uint8_t { not_indexed, fill, wrap, clamp, reflect };

struct scalar_op {
  opcode code;
  lane_type type;
  id operands[3] = {none, none, none};  // a, b and c: earlier instructions
  id index = none;
  std::uint64_t bits = 0;
};

/// Replaces each of the first `count` elements of `a` with a function of it and that element of `b`.
using lane_function = void (*)(std::byte* a, const std::byte* b, std::size_t count);

/// The value of an instruction is named by its position.
struct scalar_fn {
  list<scalar_op> ops = {};
  list<span<const std::uint32_t>> tables = {};  // constants of the library, which last as long as the program
  /// It will run in this process, as x86 code. So what vector instructions cannot do may be a `call`.
  bool is_for_cpu = false;
};

}  // namespace dyn::detail
