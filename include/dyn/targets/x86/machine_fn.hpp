// A kernel as vector instructions on values in SSA form, before they are given registers.
//
// A *turn* is one iteration of a generated loop. A *ragged* turn is the masked one that takes the last few
// elements of a row.
#pragma once

#include <algorithm>
#include <dyn/core/containers.hpp>
#include <dyn/math/packet.hpp>

namespace dyn::detail::x86 {

/// The registers that a function uses: AVX2's, or in a build for AVX-512 also its wider ones.
struct register_file {
  static constexpr bool build_has_avx512 = simd::packet_bytes == 64;
  static constexpr int most = build_has_avx512 ? 32 : 16;

  std::size_t bytes = 32;  // of each

  bool is_avx512() const { return build_has_avx512 && bytes == 64; }
  int count() const { return is_avx512() ? 32 : 16; }
  /// How many 32-bit lanes one holds.
  std::size_t words() const { return bytes / 4; }
};

/// Elements that are moved one at a time go through a piece of a register, of this many bytes.
inline constexpr std::size_t piece_bytes = 16;

/// Where one name serves 32-bit and 64-bit lanes, `machine_op::is_64_bit` chooses.
enum class mnemonic : std::uint8_t {
  // These lie in memory beside the code.
  constant,      // `bits`, repeated
  lane_numbers,  // the hexadecimal digits of `bits`, each as a 32-bit integer
  // These touch `lanes` elements of an operand, from `first_lane` on. Narrow elements lie packed together.
  load_repeated,
  load,
  load_masked,  // its operand is the mask
  load_lanes,   // one element at a time
  // A gather: each lane is read as many elements further on as that lane of its operands says. Those offsets
  // are 64-bit if the op is. If `lanes` is 0, the first offset serves every lane.
  load_gathered,
  store,
  store_masked,  // its second operand is the mask
  store_lanes,
  // One step of a scatter: adds lane `first_lane` of its second operand to the element whose offset is that
  // lane of its first.
  add_to_element,
  store_partial,  // a whole register, as the partial totals of one block of a row
  elements_left,  // in the row, in each 32-bit lane
  keeps_terms,    // a mask: whether this row is being done again, to store the terms of its sums
  carried,        // loop-carried vector number `bits`, from the previous turn
  // One operand.
  square_root,
  floor,
  high_half,
  piece,  // number `bits`
  int_to_float,
  float_to_int,
  int_to_double,
  double_to_int,
  float_to_double,
  double_to_float,
  half_to_float,
  float_to_half,
  byte_to_int,
  word_to_int,
  signed_byte_to_int,
  signed_word_to_int,
  sign_extend,
  zero_extend,
  // These three are AVX-512's, and keep the low bits of each lane.
  int64_to_int,
  int_to_word,
  int_to_byte,
  // Two operands that may swap.
  add,
  multiply,
  equal,
  not_equal,
  add_int,
  multiply_int,  // of 64-bit lanes, the full product of their low halves
  equal_int,
  max_int,
  min_int,
  bit_and,
  bit_or,
  bit_xor,
  // Two operands in order.
  subtract,
  divide,
  max,
  min,
  less,
  less_equal,
  subtract_int,
  greater_int,
  and_not,  // ~a & b
  shift_left,
  shift_right,
  shift_right_signed,
  permute,     // the 32-bit lanes of `b` that `a` names
  join,        // the low halves of two registers
  with_piece,  // `a`, with the first piece of `b` as its piece number `bits`
  // These four are for AVX2 alone.
  merge,       // `b` in the 32-bit lanes that `bits` has a bit for, and `a` in the others
  low_words,   // the low 32 bits of each 64-bit lane of two half registers
  pack_words,  // 32-bit lanes to 16 bits
  pack_bytes,  // 16-bit lanes to 8 bits
  // Three operands.
  fma,
  negated_fma,  // c - a * b
  blend,        // c ? b : a
  call,         // of the `lane_function` at the address `bits`, on `lanes` lanes of two operands
  // A guarded region is `branch`, the usual ops, `begin_rare`, the rare ops, and `end_rare`.
  branch,  // to the rare ops, unless the sign bits of its operand's 32-bit lanes are `bits`
  result,  // of the usual ops: a copy of its operand
  begin_rare,
  assign,  // of the rare ops: its operand takes the place of the `result` that `bits` names
  end_rare,
  // `give_up`, `go_on` and `report` test the sign bits `bits` of their operand's 32-bit lanes.
  give_up,  // if one is set
  go_on,    // to another turn of a machine loop, only if one is set
  report,   // a bad index to the caller, if one is set
  carry,    // leaves its operand for the next turn, as carried vector number `bits`
};

/// How often an op runs.
enum class level : std::uint8_t { never, each_call, each_row, each_vector };

struct machine_op {
  mnemonic code;
  bool is_64_bit = false;
  bool is_half = false;  // it works on half a register, and clears the rest
  std::uint8_t first_lane = 0, lanes = 0;
  level runs = level::never;
  id operands[3] = {none, none, none};
  std::uint64_t bits = 0;  // for a load or a store, the number of its operand

  bool is_store() const { return code >= mnemonic::store && code <= mnemonic::store_partial; }
  bool has_value() const { return !is_store() && (code < mnemonic::branch || code == mnemonic::result); }
};

/// The body of a loop along a row.
struct machine_body {
  std::size_t lanes;  // the elements of one turn
  bool is_ragged;     // it runs once, on the fewer elements that end the row
  list<id> ops;
};

struct machine_fn {
  register_file registers;
  list<machine_op> ops;  // a value is named by the position of its op
  list<id> each_call, each_row;
  object_list<machine_body> bodies;  // from the widest
  /// If it folds its rows, the elements in one block of a row. The last two bodies then begin and end a
  /// block.
  std::size_t block_lanes = 0;
};

/// Appends ops to a function. It shares equal ops, and hoists each as far as its operands allow.
class machine_builder {
 public:
  explicit machine_builder(machine_fn& fn) : fn_(fn), is_open_(1, 1) {}

  const machine_op& operator[](id value) const { return fn_.ops[value]; }
  register_file registers() const { return fn_.registers; }

  /// The ops of a scope stay in it, and nothing after it shares them.
  id open_scope() { return std::exchange(scope_, is_open_.push_back(1)); }
  void close_scope(id outer) { is_open_[std::exchange(scope_, outer)] = 0; }
  /// Within a guarded region nothing is hoisted.
  void change_guards(int change) { guards_ += change; }

  [[gnu::cold, gnu::noinline]] id add(machine_op op) {
    const bool is_constant = op.code <= mnemonic::lane_numbers;
    std::uint64_t hash = mix(static_cast<std::uint64_t>(op.code) << 8 | op.first_lane, op.bits);
    for (const id operand : op.operands) {
      if (operand == none) break;
      op.runs = std::max({op.runs, fn_.ops[operand].runs, level::each_call});
      hash = mix(hash, operand);
    }
    if (!is_constant && (guards_ != 0 || !op.has_value())) op.runs = level::each_vector;
    const bool is_shared = op.has_value() && op.code != mnemonic::result;
    const auto equals = [&](id known) {
      const machine_op& other = fn_.ops[known];
      return is_open_[scopes_[known]] != 0 && other.code == op.code && other.is_64_bit == op.is_64_bit &&
             other.is_half == op.is_half && other.first_lane == op.first_lane && other.lanes == op.lanes &&
             other.bits == op.bits && std::equal(op.operands, op.operands + 3, other.operands);
    };
    if (const id known = is_shared ? known_.find(hash, equals) : none; known != none) return known;
    const id added = fn_.ops.push_back(op);
    scopes_.push_back(op.runs == level::each_vector ? scope_ : 0);
    if (is_shared) known_.insert(hash, added);
    if (!is_constant) {
      (op.runs == level::each_call  ? fn_.each_call
       : op.runs == level::each_row ? fn_.each_row
                                    : fn_.bodies.back().ops)
          .push_back(added);
    }
    return added;
  }

 private:
  machine_fn& fn_;
  hash_index known_;
  list<id> scopes_;             // of each op
  list<std::uint8_t> is_open_;  // for each scope
  id scope_ = 0;
  int guards_ = 0;
};

/// Drops the ops whose values nothing needs.
[[gnu::cold]] inline void drop_dead_ops(machine_fn& fn) {
  list<std::uint8_t> is_live(fn.ops.size(), 0);
  for (std::size_t at = fn.ops.size(); at-- > 0;) {
    const machine_op& op = fn.ops[at];
    if (op.has_value() && op.code != mnemonic::result && is_live[at] == 0) continue;
    is_live[at] = 1;
    for (const id operand : op.operands) {
      if (operand != none) is_live[operand] = 1;
    }
  }
  const auto keep_live = [&](list<id>& ops) {
    ops.extend_to(std::remove_if(ops.begin(), ops.end(), [&](id op) { return is_live[op] == 0; }));
  };
  keep_live(fn.each_call);
  keep_live(fn.each_row);
  for (machine_body& body : fn.bodies) keep_live(body.ops);
}

}  // namespace dyn::detail::x86
