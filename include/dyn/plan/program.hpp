// The fused back end's own form of a graph: composites are expanded, and views are folded into strides.
//
// Each instruction has a *home*: the dense layout that its result gets in memory, if some reader is not fused
// with it. An operand is a view of that layout, with its own sizes, strides and offset. So `x.transpose()`
// adds no instruction: it only swaps strides, by the same rule as on a real tensor.
#pragma once

#include <dyn/ir/graph_data.hpp>
#include <dyn/ir/scalar_fn.hpp>

namespace dyn::detail {

/// How an instruction reads another.
struct reading {
  id source = none;
  layout view;
  id chain = none;  // the last of the view steps that lead from the source's home to `view`
};

/// One view op in a chain. Without an op it broadcasts to the sizes in its attributes.
struct view_step {
  const op_info* op;
  id first_attribute, attribute_count;
  id previous;
};

struct instruction {
  enum class role : std::uint8_t {
    input,     // tensor number `bits` of the call
    scalar,    // scalar number `bits` of the call
    constant,  // `bits` itself
    size,      // the value of `home.offset`
    position,  // each element is its own offset
    map,       // pointwise over `domain`; without a kernel it copies
    reduce,    // folds the dimensions `reduced` of `domain`, or scatters along one: see `loop_body::op`
    assemble,  // a buffer that pieces fill, which starts as its operand if it has one
    piece,     // copies its operand to the part `home` of the buffer of `target`
    external,  // `op->run` on whole arrays
    check,     // `op->check` on a whole array
  };

  role what = role::map;
  dtype type = dtype::float32;
  dim_set reduced = 0;
  const op_info* op = nullptr;
  const statement* offer = nullptr;  // a kernel for the whole C++ statement that ends here
  /// For a leaf, see `role`. For an assemble, whether it counts as a copy of the caller's tensor. For an op,
  /// `mode::recomputing` if it repeats an earlier op on purpose, so that the two are not merged.
  std::uint64_t bits = 0;
  id first_operand = 0, operand_count = 0;
  id first_attribute = 0, attribute_count = 0;  // of an external or a check, among the steps' attributes
  id target = none;
  edge_rule edges = edge_rule::not_indexed;  // of a map that is an indexed load: see `loop_body::op`
  bool checks_positions = false;             // of a gather or a scatter that has taken over their check
  id node = none;                            // the graph's value that it belongs to
  extents domain = {};
  layout home = {};

  const loop_kernel* kernel() const { return what == role::map && op != nullptr ? op->kernel : nullptr; }
  /// It runs even if nothing reads its result, and nothing may be overwritten before it has.
  bool can_fail() const { return what == role::check || (what == role::external && op->may_throw); }
  bool is_indexed() const { return edges != edge_rule::not_indexed; }
  bool is_scatter() const { return what == role::reduce && op->fold->scatter != nullptr; }
  bool is_leaf() const { return what < role::map; }
  bool is_in_loop() const { return what == role::map || what == role::reduce || what == role::piece; }
};

/// For each dimension of a source, the dimension of its reader that runs along it, or `no_axis` for a size
/// of 1.
using axis_map = per_dim<std::uint8_t>;
inline constexpr std::uint8_t no_axis = 0xff;

class program {
 public:
  list<instruction> code;  // each after those that it reads; an assemble comes before its pieces
  list<reading> operands;
  list<reading> outputs;
  list<view_step> steps;
  list<sym_int> step_attributes;

  span<const reading> operands_of(const instruction& i) const {
    return operands.view(i.first_operand, i.operand_count);
  }
  attribute_values attributes_of(const instruction& i) const {
    return step_attributes.view(i.first_attribute, i.attribute_count);
  }
  /// The value of operand `k`, whose source has the role `size`.
  sym_int size_operand(const instruction& i, id k) const {
    return code[operands_of(i)[k].source].home.offset;
  }
  /// Whether it is an indexed load whose positions come from a tensor, unlike those of `roll` and `pad`.
  bool is_gather(const instruction& i) const {
    return i.is_indexed() && code[operands_of(i)[2].source].what != instruction::role::position;
  }
  /// What a map costs for each packet, roughly.
  std::uint32_t cycles_of(const instruction& i) const {
    constexpr std::uint32_t gather_cycles = 10;
    if (!i.is_indexed()) return i.kernel() != nullptr ? i.kernel()->cost : 0;
    return is_gather(i) ? gather_cycles : 1;
  }
  reading whole(id source) const { return {source, code[source].home}; }

  /// Appends an instruction, unless an equal one already computes its result.
  id add(instruction i, span<const reading> reads);
  /// Adds a leaf that has the value of a size, as an int64.
  id add_size(sym_int value) {
    return add({.what = instruction::role::size, .type = dtype::int64, .home = {{}, {}, value}}, {});
  }
  /// Adds a pointwise op on operands that all have the sizes `domain`. It is computed only along the
  /// dimensions in which an operand varies, and at once if they are all constants. Its home has the order of
  /// `like`, or else of its largest operand.
  reading add_map(instruction i, span<reading> reads, const layout* like = nullptr);
  /// A copy whose home is `home`.
  reading add_copy(const reading& from, const layout& home, id node);

  reading broadcast(const reading& from, const extents& sizes);
  /// Returns false if the op cannot be applied to these strides.
  bool apply_view(reading& value, const op_info* op, attribute_values attributes);
  /// Applies a chain's steps to other strides, of the same sizes as the chain's start.
  bool replay(id chain, layout& view) const;

  /// Whether the reading takes each element of its source just where the source has it, perhaps repeated
  /// or with its dimensions in another order. Only then can the two share a tile.
  bool match_axes(const reading& read, axis_map& map) const;

 private:
  bool is_worth_keeping(id earlier);

  hash_index known_;
  std::int64_t kept_bytes_ = 0;  // of the large results that are shared with instructions far behind them
};

/// Expands composites and folds views, constants and common subexpressions. It takes only the ops and the
/// outputs that are on `device`. With `sums_small_products`, a small matrix product becomes a reduction.
program lower(const graph& g, device_id device, bool sums_small_products);

/// Lets a gather or a scatter at computed positions check them as it goes, so that they need not be stored
/// for a check.
void fuse_checks(program& p);

/// Computes a slice, flip or reshape of a pointwise result from the same view of its operands, where that
/// repeats little work. Such a view would otherwise need the result in memory.
program push_views(program before);

/// Computes a large pointwise value again for a much later op on whole arrays, so that it is not kept till
/// then.
program recompute_far_values(program before);

}  // namespace dyn::detail
