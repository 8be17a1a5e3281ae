// Joining tensors, along an axis that they have or a new one.
#pragma once

#include <dyn/ops/composite.hpp>
#include <dyn/ops/shape/part_gradients.hpp>
#include <vector>

namespace dyn {

namespace op {

struct cat {
  static constexpr std::string_view name = "cat";
  using attributes = detail::concat_attributes;

  static bool is_axis_of_a_part(const detail::op_use& use) {
    const std::size_t dim = attributes::of(use.attributes).dim();
    return detail::any_of(use.shapes, [&](const detail::extents* part) { return dim < part->size(); });
  }
  static constexpr detail::op_form form{.operands = {takes::exact, takes::more(takes::exact)},
                                        .fits = &is_axis_of_a_part,
                                        .mixes = detail::mixed_types::promoted};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const std::size_t dim = attributes::of(values).dim();
    const detail::extents& first = **std::max_element(shapes.begin(), shapes.end(),
                                                      [](auto* a, auto* b) { return a->size() < b->size(); });
    detail::extents sizes = first;
    sizes[dim] = 0;
    for (const detail::extents* part : shapes) {
      // As in PyTorch, the shape [0] goes with any other, so that a loop can start from an empty tensor.
      if (part->size() == 1 && sizes.size() > 1 && (*part)[0] == 0) continue;
      bool fits = part->size() == sizes.size();
      for (std::size_t d = 0; fits && d < sizes.size(); ++d) fits = d == dim || (*part)[d] == sizes[d];
      if (!fits)
        detail::fail<shape_error>(
            {"cat: the shapes ", first, " and ", *part, " must be equal except along axis ", dim});
      sizes[dim] = sizes[dim] + (*part)[dim];
    }
    return sizes;
  }
};

struct stack : detail::families::rearrangement {
  static constexpr std::string_view name = "stack";
  DYN_ATTRIBUTES(attributes, (attr::new_axis, dim));
  static constexpr detail::op_form form{.operands = {takes::exact, takes::more(takes::exact)},
                                        .mixes = detail::mixed_types::promoted};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents& first = *shapes[0];
    for (const detail::extents* part : shapes) {
      if (!detail::equal_sizes(first, *part))
        detail::fail<shape_error>(
            {"stack: the shapes ", first, " and ", *part, " must be equal; cat joins unequal ones"});
    }
    return detail::with_dim(first, attributes::of(values).dim(), shapes.size());
  }

  template <detail::erased Tensor>
  static Tensor define(std::span<const Tensor> in, detail::attribute_values values);
};

}  // namespace op

namespace detail {

template <class T>
inline constexpr op_info cat_info{.name = op::cat::name,
                                  .kind = op_kind::concat,
                                  .result = dtype_of<T>,
                                  .attributes = specs_of<op::cat::attributes>,
                                  .infer = &op::cat::infer,
                                  .derivative = derivative_for<op::cat, T>()};

template <class T>
inline constexpr overload_set overloads<op::cat, T> = {cat_info<T>};

/// One item of braces that hold a parameter or a buffer, from which no `tensor<T>` can be deduced.
template <class T>
struct join_part {
  template <tensor_of<T> X>
  join_part(const X& x) : value(tensor_operand(x)) {}  // NOLINT(google-explicit-constructor)
  operand value;
};

/// Applies `op::cat` or `op::stack`. `T` is the element type, or `any_tensor` for parts that hold any one
/// type.
template <class Op, class T, class Range>
result_tensor<T> join_tensors(const Range& parts, std::int64_t dim, location where) {
  constexpr std::size_t few = 32;  // these need no allocation
  const std::size_t count = std::size(parts);
  if (count == 0) fail<shape_error>({Op::name, ": there are no tensors to join; give at least one"});
  operand on_stack[few];
  list<operand> on_heap(count > few ? count : 0, {});
  operand* const operands = count > few ? on_heap.data() : on_stack;
  std::size_t rank = 0;
  for (std::size_t k = 0; const auto& part : parts) {
    if constexpr (one_tensor<decltype(part)>)
      operands[k] = tensor_operand(part);
    else
      operands[k] = part.value;
    rank = std::max(rank, operands[k++].tensor->view.rank());
  }
  const op_info* info = nullptr;
  if constexpr (erased<T>)
    info = &overload_for<Op>(operands[0].tensor->type);
  else
    info = overloads<Op, T>.items[0].info;
  if constexpr (std::same_as<Op, op::stack>) check_rank(Op::name, ++rank);
  if (rank == 0)
    fail<shape_error>({"cat: tensors of rank 0 have no axis; unsqueeze them first, or use stack"});
  const sym_int attributes[] = {wrap_dim(Op::name, dim, rank)};
  return access::wrap<result_tensor<T>>(dispatch(*info, {operands, count}, attributes, where));
}

template <erased Tensor>
Tensor joined_along(std::size_t dim, span<const Tensor> parts) {
  return join_tensors<op::cat, Tensor>(parts, static_cast<std::int64_t>(dim), {});
}

/// Braces around tensors of several element types. The result's type could not be deduced from those, so this
/// gives a clear error.
struct mixed_tensors {
  template <tensor_like First, tensor_like... Rest>
    requires(!(tensor_of<Rest, element_of<First>> && ...))
  mixed_tensors(const First& /*first*/, const Rest&... /*rest*/) {  // NOLINT(google-explicit-constructor)
    static_assert(sizeof(First) == 0,
                  "dyn: cat and stack need tensors of one element type; convert the others with dyn::cast");
  }
};

template <class Op>
struct join_function {
  template <class T>
  static tensor<T> call(Op /*op*/, const std::vector<tensor<T>>& parts, std::int64_t dim, location where) {
    return join_tensors<Op, T>(parts, dim, where);
  }
  template <class X>
  static auto call(Op /*op*/, std::span<const X> parts, std::int64_t dim) {
    using T = element_of<decltype(base_of(parts[0]))>;
    std::vector<tensor<T>> bases;
    for (const X& part : parts) bases.emplace_back(base_of(part));
    return join_tensors<Op, T>(bases, dim, {});
  }
};

/// The axis along which the parts, in their order, lie side by side and cover `sizes`; or else `max_rank`.
inline std::size_t axis_covered_by(const extents& sizes, span<const gradient_part> parts) {
  std::size_t axis = max_rank;
  sym_int next = 0;
  for (const gradient_part& part : parts) {
    std::size_t cuts = 0;
    for (std::size_t d = 0; d < op::index::attributes::rounds(part.attributes); ++d) {
      const auto item = op::index::attributes::of(part.attributes, d);
      if (item.mode() == op::index::whole) continue;
      if (++cuts > 1 || (axis != max_rank && axis != d) || item.start() != next || item.step() != 1)
        return max_rank;
      axis = d;
      next = next + item.size();
    }
    if (cuts == 0) return max_rank;
  }
  return next == sizes[axis] ? axis : max_rank;
}

/// The gradient of a tensor from those of two overlapping slices, cell by cell. Cells that lie side by side
/// and cover the tensor are joined. Any others are put into zeros.
template <erased Tensor>
[[gnu::noinline]] Tensor assemble_cells(const extents& sizes, span<const gradient_part> parts) {
  part_cells all(sizes, parts);
  list<part_cells::cell>& cells = all.cells;
  std::int64_t covered = 0;
  for (const part_cells::cell& cell : cells) covered += volume(cell.where.sizes);
  std::size_t axis = 0;
  while (axis + 1 < sizes.size() && cells[0].where.sizes[axis] == sizes[axis]) ++axis;
  if (covered == volume(sizes) &&
      volume(cells[0].where.sizes) / cells[0].where.sizes[axis] == covered / sizes[axis]) {
    std::vector<Tensor> pieces;
    for (sym_int next = 0; next != sizes[axis];) {
      const auto& cell = *std::find_if(cells.begin(), cells.end(),
                                       [&](const auto& each) { return each.where.starts[axis] == next; });
      pieces.push_back(gradient_in<Tensor>(all, cell, parts));
      next = next + cell.where.sizes[axis];
    }
    return joined_along<Tensor>(axis, pieces);
  }
  Tensor total = zeros_as<Tensor>(parts[0].gradient, sizes);
  for (const part_cells::cell& cell : cells)
    total = with_part(std::move(total), part_along(cell.where.starts, cell.where.sizes).values(),
                      gradient_in<Tensor>(all, cell, parts));
  return total;
}

/// The gradient of a tensor from those of its parts. Parts that cover it, as those of `chunk` do, are joined.
/// Any others are added into zeros in place.
template <erased Tensor>
Tensor assemble_parts(const extents& sizes, span<const gradient_part> parts) {
  if (const sym_int axis = parts.size() > 1 ? axis_covered_by(sizes, parts) : max_rank; axis != max_rank) {
    Tensor few[8];  // these need no allocation
    std::vector<Tensor> many(parts.size() > std::size(few) ? parts.size() : 0);
    const std::span<Tensor> pieces(many.empty() ? few : many.data(), parts.size());
    for (std::size_t k = 0; k < parts.size(); ++k) {
      const Tensor& g = parts[k].gradient;
      pieces[k] = sizes_of(g).size() < sizes.size() ? viewed<op::unsqueeze>(g, {&axis, 1}) : g;
    }
    return join_tensors<op::cat, Tensor>(pieces, axis.value(), {});
  }
  if (part_cells::suit(sizes, parts)) return assemble_cells<Tensor>(sizes, parts);
  Tensor total =
      with_part(zeros_as<Tensor>(parts[0].gradient, sizes), parts[0].attributes, parts[0].gradient);
  for (const gradient_part& part : parts.subspan(1)) {
    const Tensor sum = add_gradients<Tensor>(viewed<op::index>(total, part.attributes), part.gradient);
    total = with_part(std::move(total), part.attributes, sum);
  }
  return total;
}

template <>
struct derivative<op::cat> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    const Tensor g = step.grad<Tensor>();
    const std::size_t dim = op::cat::attributes::of(step.attributes).dim();
    sym_int start = 0;
    for (std::size_t k = 0; k < step.operand_count(); ++k) {
      const extents sizes = step.sizes(k);
      if (sizes.size() != sizes_of(g).size()) continue;  // the shape [0] goes with any rank
      if (step.wants(k)) step.give(k, narrowed(g, dim, start, sizes[dim]));
      start = start + sizes[dim];
    }
  }
};

template <>
struct derivative<op::stack> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    const Tensor g = step.grad<Tensor>();
    const std::size_t dim = op::stack::attributes::of(step.attributes).dim();
    for (std::size_t k = 0; k < step.operand_count(); ++k) {
      if (step.wants(k))
        step.give(k, viewed<op::index>(g, part_along(dim, k, 1, op::index::dropped).values()));
    }
  }
};

}  // namespace detail

template <detail::erased Tensor>
Tensor op::stack::define(std::span<const Tensor> in, detail::attribute_values values) {
  std::vector<Tensor> parts;
  parts.reserve(in.size());
  for (const Tensor& part : in) parts.push_back(detail::viewed<unsqueeze>(part, values));
  return detail::joined_along<Tensor>(attributes::of(values).dim(), parts);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define DYN_JOIN_PARAMETERS(name, type)                                                          \
  template <std::same_as<type> T = type>                                                         \
  tensor<T> name(std::initializer_list<detail::join_part<type>> parts, detail::one_axis dim = 0, \
                 std::source_location where = std::source_location::current()) {                 \
    return detail::join_tensors<op::name, T>(parts, dim, where);                                 \
  }

#define DYN_JOIN(name)                                                                                      \
  template <element T>                                                                                      \
  tensor<T> name(std::initializer_list<tensor<T>> parts, detail::one_axis dim = 0,                          \
                 std::source_location where = std::source_location::current()) {                            \
    return detail::join_tensors<op::name, T>(parts, dim, where);                                            \
  }                                                                                                         \
  template <class Range, class Part = decltype(*std::begin(std::declval<const Range&>()))>                  \
    requires detail::tensor_like<Part> && std::is_lvalue_reference_v<Part>                                  \
  tensor<detail::element_of<Part>> name(const Range& parts, detail::one_axis dim = 0,                       \
                                        std::source_location where = std::source_location::current()) {     \
    return detail::join_tensors<op::name, detail::element_of<Part>>(parts, dim, where);                     \
  }                                                                                                         \
  DYN_JOIN_PARAMETERS(name, bool)                                                                           \
  DYN_JOIN_PARAMETERS(name, std::uint8_t)                                                                   \
  DYN_JOIN_PARAMETERS(name, std::int8_t)                                                                    \
  DYN_JOIN_PARAMETERS(name, std::int16_t)                                                                   \
  DYN_JOIN_PARAMETERS(name, std::uint16_t)                                                                  \
  DYN_JOIN_PARAMETERS(name, std::int32_t)                                                                   \
  DYN_JOIN_PARAMETERS(name, std::int64_t)                                                                   \
  DYN_JOIN_PARAMETERS(name, half)                                                                           \
  DYN_JOIN_PARAMETERS(name, bfloat16)                                                                       \
  DYN_JOIN_PARAMETERS(name, float)                                                                          \
  DYN_JOIN_PARAMETERS(name, double)                                                                         \
  inline tensor<float> name(detail::mixed_tensors /*parts*/, std::int64_t /*dim*/ = 0) { return {}; }       \
  template <detail::overridden X>                                                                           \
  auto name(const std::vector<X>& parts, detail::one_axis dim = 0) {                                        \
    return detail::intercept_as<X>(op::name{}, std::span<const X>(parts), dim.value);                       \
  }                                                                                                         \
  template <detail::overridden X>                                                                           \
  auto name(std::initializer_list<X> parts, detail::one_axis dim = 0) {                                     \
    return detail::intercept_as<X>(op::name{}, std::span<const X>(parts.begin(), parts.size()), dim.value); \
  }                                                                                                         \
  template <detail::erased X>                                                                               \
  any_tensor name(std::initializer_list<X> parts, detail::one_axis dim = 0,                                 \
                  std::source_location where = std::source_location::current()) {                           \
    return detail::call_erased<op::name>(parts, dim.value, where);                                          \
  }                                                                                                         \
  template <detail::erased_range Range>                                                                     \
  any_tensor name(const Range& parts, detail::one_axis dim = 0,                                             \
                  std::source_location where = std::source_location::current()) {                           \
    return detail::call_erased<op::name>(parts, dim.value, where);                                          \
  }                                                                                                         \
  template <>                                                                                               \
  struct detail::function_of<op::name> : join_function<op::name> {};
// NOLINTEND(bugprone-macro-parentheses)

/// Each takes `(parts, dim = 0)`: braces, a vector, an array or a span of tensors of one element type. `cat`
/// joins them along their axis `dim`, and `stack` along a new one there. An override gets the parts as a
/// span. Parts that are `any_tensor`s are promoted to one type.
DYN_JOIN(cat)
DYN_JOIN(stack)

#undef DYN_JOIN
#undef DYN_JOIN_PARAMETERS

}  // namespace dyn
