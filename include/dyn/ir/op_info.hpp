// An op with its C++ types erased: all that the graph, the tracer and the back ends know of it.
#pragma once

#include <dyn/core/any_tensor.hpp>
#include <dyn/ir/external_call.hpp>
#include <dyn/ir/loop_kernel.hpp>
#include <span>
#include <string_view>

namespace dyn {
class graph;
}

namespace dyn::detail {

enum class op_kind : std::uint8_t {
  pointwise,  // `kernel` on broadcast operands
  reduction,  // `fold` over the axes in its first attribute; the second is keepdim
  view,       // `view` of its operand's elements
  update,     // its first operand, with the elements that `view` picks replaced by its second
  concat,     // its operands side by side, along the axis in its attribute
  size,       // its attribute, as an int64 of rank 0
  composite,  // whatever `define` computes
  external,   // `run` on whole arrays
  frozen,     // an input or control flow in a frozen graph, which no back end sees
};

using operand_shapes = span<const extents* const>;

/// The most operands that can differ in type. An op with more takes only tensors of one type.
inline constexpr std::size_t max_typed_operands = 6;

/// The routines on small matrices that can become part of generated code.
enum class small_routine : std::uint8_t { none, determinant, inverse, solution, cholesky_factor };

/// How generated code computes an op on a batch of small matrices.
struct matrix_tracing {
  small_routine routine = small_routine::none;
  bool appends_status = false;  // each matrix's result is flat, and its status follows it
};

struct derivative_rule;
class plan;
template <class T>
class owned;

/// One op at one set of element types. Only the fields that its kind names are set.
struct op_info {
  std::string_view name;
  op_kind kind = op_kind::pointwise;
  dtype result = dtype::float32;
  span<const attribute_spec> attributes = {};
  /// The result's sizes; it throws if the operands do not fit. Null means that they broadcast.
  extents (*infer)(const op_info&, operand_shapes, attribute_values) = nullptr;

  /// How each operand that is a C++ scalar is stored.
  dtype scalar_types[max_typed_operands] = {};
  /// Casts that come before the op, and one after it from the type `computed`.
  const op_info* promote[max_typed_operands] = {};
  const op_info* demote = nullptr;
  dtype computed = result;  // inside a lambda, give it: Clang 16 cannot evaluate this default there

  const loop_kernel* kernel = nullptr;
  bool takes_position = false;    // the kernel's first operand is each element's row-major position
  const reducer* fold = nullptr;  // a matrix product or a scatter has one too, if it may be a sum in a loop
  /// Returns false if no strides describe the result, which never happens on a row-major layout.
  bool (*view)(layout&, attribute_values) = nullptr;
  any_tensor (*define)(std::span<const any_tensor>, attribute_values) = nullptr;
  /// Traces `define` on operands of these types and sizes.
  graph (*expand)(const op_info&, span<const dtype>, operand_shapes, attribute_values) = nullptr;
  /// Writes the whole result. It allocates nothing and does not throw, unless `may_throw` is set.
  void (*run)(const external_call&) = nullptr;
  /// The bytes of scratch memory that `run` needs. It reads no element.
  std::size_t (*scratch)(const external_call&) = nullptr;
  /// The order in memory of the dimensions of `run`'s result. Null means row-major.
  dim_order (*order)(std::size_t rank) = nullptr;
  /// In place of `order`: the result lies in memory as the first operand does, if their ranks are equal.
  bool keeps_order = false;
  /// In place of `order`: the result lies in memory as the last operand does, if their ranks are equal and
  /// that operand's fastest dimension is one of its last two. The operand only sets the layout, so it is not
  /// passed to `run`.
  bool ordered_like_last = false;
  /// The result is the first operand with some elements changed, so it may take that operand's place if the
  /// two have one layout and no other operand shares it.
  bool updates_first = false;
  /// `run` calls `external_call::finished`, so the pointwise ops that follow can run as its epilogue.
  bool supports_epilogue = false;
  /// `run` also takes half or bfloat16 for one of its first two operands, which then needs no cast to
  /// `float`.
  bool reads_narrow_floats = false;
  /// Of a product under autocast, the narrow type that its `float` operands have been rounded to.
  dtype rounded_to = dtype::float32;
  /// It runs the user's code, or fails on some elements, so it is never dropped or reordered. A composite
  /// needs this if its definition can fail in a way that its own `check` does not catch.
  bool may_throw = false;
  /// It runs the user's code, or the user may catch what it throws, so in a compiled body its graph ends with
  /// it and runs before the next line.
  bool runs_on_its_line = false;
  /// The op only marks, in a report of `explain`, where a callable or control flow ran.
  bool is_opaque = false;

  /// Throws if the elements of the operand `checked` are not valid. The kernel must survive any elements.
  void (*check)(const op_info&, const array_ref&, span<const std::int64_t> attributes) = nullptr;
  std::size_t checked = 0;

  /// For an op that fuses only as part of one function for its whole graph: wraps that graph's plan.
  owned<plan> (*plan_around)(const graph&, owned<plan>) = nullptr;
  matrix_tracing traced = {};
  /// Null for a composite that is differentiated through its definition, and for an op with no derivative.
  const derivative_rule* derivative = nullptr;

  /// Which of `count` operands the result takes its order from, if it does.
  std::size_t order_model(std::size_t count) const { return ordered_like_last ? count - 1 : 0; }
  layout external_layout(const extents& sizes, const layout* model) const {
    if ((keeps_order || ordered_like_last) && model->rank() == sizes.size()) {
      dim_order like = memory_order(*model);
      if (keeps_order || like.back() + 2U >= sizes.size()) return dense(sizes, like);
    }
    return order != nullptr ? dense(sizes, order(sizes.size())) : dense(sizes);
  }
  attribute_kind kind_of_attribute(std::size_t i) const { return attributes[i % attributes.size()].kind; }
  /// Whether an attribute's value can differ between two calls of one graph.
  bool varies(std::size_t i) const { return kind_of_attribute(i) >= attribute_kind::size; }
  const op_info* promotion(std::size_t operand) const {
    return operand < max_typed_operands ? promote[operand] : nullptr;
  }
};

/// Applies the op's shape rule and checks the limits.
extents infer_shape(const op_info& op, operand_shapes shapes, attribute_values attributes);

/// The shape rule of an op whose attributes are its sizes.
inline extents given_sizes(const op_info& /*op*/, operand_shapes /*shapes*/, attribute_values sizes) {
  return extents_of(shape(sizes));
}

/// An op's attributes as numbers, in one call.
class attribute_numbers {
 public:
  explicit attribute_numbers(attribute_values attributes, size_values value_of = {})
      : count_(attributes.size()) {
    for (std::size_t i = 0; i < count_; ++i) numbers_[i] = value_of(attributes[i]);
  }
  span<const std::int64_t> all() const { return {numbers_, count_}; }

 private:
  std::int64_t numbers_[max_attributes];
  std::size_t count_;
};

/// The sizes that a reduction leaves, with a 1 for each axis in `reduced`.
inline extents kept_sizes(extents sizes, dim_set reduced) {
  for (std::size_t d = 0; d < sizes.size(); ++d) sizes[d] = has(reduced, d) ? 1 : sizes[d];
  return sizes;
}

inline layout without_dims(const layout& view, dim_set dropped) {
  layout result{{}, {}, view.offset};
  for (std::size_t d = 0; d < view.rank(); ++d) {
    if (!has(dropped, d)) result.push_back(view.sizes[d], view.strides[d]);
  }
  return result;
}

/// The part of a concatenation that holds `size` elements from `start` along `dim`.
inline layout part_of(layout whole, std::size_t dim, sym_int start, sym_int size) {
  whole.sizes[dim] = size;
  whole.offset = whole.offset + start * whole.strides[dim];
  return whole;
}

}  // namespace dyn::detail
