// Sums of products by subscripts, and the outer product.
#pragma once

#include <dyn/ops/product/contraction.hpp>

namespace dyn {

namespace op {

/// It has an attribute for each operand and then one for the result, with a byte for each subscript.
struct einsum {
  static constexpr std::string_view name = "einsum";
  DYN_ATTRIBUTES(attributes,
                 (attr::between<std::int64_t, 0, std::numeric_limits<std::int64_t>::max()>, subscripts));

  static bool is_equation(const detail::op_use& use) {
    if (use.attributes.size() != use.shapes.size() + 1) return false;
    bool unused[detail::label_count] = {};
    for (std::size_t k = 0; k < use.shapes.size(); ++k) {
      const detail::subscripts term = detail::unpacked_labels(use.attributes[k]);
      if (term.size() != use.shapes[k]->size()) return false;
      for (const char label : term) {
        if (label < '0' || label > 'z') return false;
        unused[detail::label_index(label)] = true;
      }
    }
    for (const char label : detail::unpacked_labels(use.attributes.back())) {
      if (label < '0' || label > 'z' || !std::exchange(unused[detail::label_index(label)], false))
        return false;
    }
    return true;
  }
  static constexpr detail::op_form form{.types = dtypes::numbers,
                                        .operands = {takes::tensor, takes::more(takes::tensor)},
                                        .most_attributes = detail::max_attributes,
                                        .fits = &is_equation};
  static constexpr std::size_t most_operands = detail::max_attributes - 1;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values equation) {
    detail::label_sizes sizes;
    for (std::size_t k = 0; k < shapes.size(); ++k)
      sizes.add(k, detail::unpacked_labels(equation[k]), *shapes[k]);
    return sizes[detail::unpacked_labels(equation.back())];
  }

  template <class T>
    requires(!detail::rare_integer<T>)
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values equation) {
    detail::contraction<T> in_own_type(in, equation);
    if constexpr (detail::narrow_float<T>) {
      if (!in_own_type.rounds_once()) {
        std::vector<any_tensor> wide(in.size());
        for (std::size_t k = 0; k < in.size(); ++k) wide[k] = detail::widen<T>(in[k]);
        return detail::narrow<T>(detail::contraction<float>(wide, equation).run());
      }
    }
    return std::move(in_own_type).run();
  }
  /// Rare integers are computed in int32, which gives the same low bits.
  template <detail::rare_integer T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values equation) {
    using wide = detail::kernel_type<T>;
    std::vector<any_tensor> operands(in.size());
    for (std::size_t k = 0; k < in.size(); ++k) operands[k] = detail::converted<wide, T>(in[k]);
    return detail::converted<T, wide>(define<wide>(operands, equation));
  }
};

struct outer {
  static constexpr std::string_view name = "outer";
  using attributes = detail::no_attributes;
  static constexpr detail::op_form form{.overload_types = dtypes::widest,
                                        .operands = {takes::rounded, takes::rounded},
                                        .mixes = detail::mixed_types::promoted};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*none*/) {
    if (shapes[0]->size() != 1 || shapes[1]->size() != 1)
      detail::fail<shape_error>({"outer: the shapes ", *shapes[0], " and ", *shapes[1],
                                 " must each have one dimension; flatten them first"});
    return detail::with_dim(*shapes[0], 1, (*shapes[1])[0]);
  }

  template <class T, class A, class B>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values /*none*/) {
    const tensor<A> column = dyn::unsqueeze(in[0].as<A>(), 1);
    return column * in[1].as<B>();
  }
};

}  // namespace op

namespace detail {

template <class T>
inline constexpr overload_set overloads<op::outer, T> = {composite_info<op::outer, T, T, T>};

/// An equation and its place in the source, since no parameter can follow the operands.
struct located_equation {
  template <std::convertible_to<std::string_view> Text>
  located_equation(const Text& equation,
                   location place = location::current())  // NOLINT(google-explicit-constructor)
      : text(equation), where(place) {}

  std::string_view text;
  location where;
};

inline void check_einsum_count(std::size_t count) {
  if (count == 0 || count > op::einsum::most_operands)
    fail<error>({"einsum: it takes 1 to ", op::einsum::most_operands, " operands, not ", count});
}

template <class T>
tensor<T> apply_einsum(const located_equation& equation, span<const operand> operands) {
  static_assert(!std::same_as<T, bool>, "dyn::einsum needs numbers; convert tensors of bool with dyn::cast");
  const std::size_t count = operands.size();
  check_einsum_count(count);
  subscripts labels[op::einsum::most_operands];
  for (std::size_t k = 0; k < count; ++k) labels[k].resize(operands[k].tensor->view.rank());
  sym_int attributes[max_attributes];
  attributes[count] = packed_labels(parse_equation(equation.text, {labels, count}));
  for (std::size_t k = 0; k < count; ++k) attributes[k] = packed_labels(labels[k]);
  return access::wrap<tensor<T>>(
      dispatch(composite_info<op::einsum, T>, operands, {attributes, count + 1}, equation.where));
}

}  // namespace detail

/// Multiplies the operands and sums over the subscripts that the result lacks: `einsum("bij,bjk->bik", a,
/// b)`. Without `->`, the result has those that occur once, in alphabetical order. `...` stands for
/// dimensions that broadcast. The result has the operands' element type.
template <detail::tensor_like X, detail::tensor_like... More>
tensor<detail::element_of<X>> einsum(detail::located_equation equation, X&& first, More&&... more) {
  static_assert((detail::tensor_of<More, detail::element_of<X>> && ...),
                "dyn::einsum needs tensors of one element type; convert the others with dyn::cast");
  const detail::operand operands[] = {detail::tensor_operand(std::forward<X>(first)),
                                      detail::tensor_operand(std::forward<More>(more))...};
  return detail::apply_einsum<detail::element_of<X>>(equation, operands);
}

/// `einsum` of a vector, array or span of operands.
template <class Range, class Part = decltype(*std::begin(std::declval<const Range&>()))>
  requires detail::tensor_like<Part> && std::is_lvalue_reference_v<Part>
tensor<detail::element_of<Part>> einsum(detail::located_equation equation, const Range& tensors) {
  detail::check_einsum_count(std::size(tensors));
  detail::operand operands[op::einsum::most_operands];
  for (std::size_t k = 0; const auto& part : tensors) operands[k++] = detail::tensor_operand(part);
  return detail::apply_einsum<detail::element_of<Part>>(equation, {operands, std::size(tensors)});
}

/// The matrix of the products `a[i] * b[j]` of two vectors.
template <detail::tensor_like A, detail::tensor_like B,
          class T = detail::type_named<detail::promote(dtype_of<detail::element_of<A>>,
                                                       dtype_of<detail::element_of<B>>)>>
expr<T, op::outer, detail::absorbed<A>, detail::absorbed<B>> outer(
    A&& a, B&& b, std::source_location where = std::source_location::current()) {
  return detail::apply_op<expr<T, op::outer, detail::absorbed<A>, detail::absorbed<B>>>(
      detail::composite_info<op::outer, T, detail::element_of<A>, detail::element_of<B>>,
      {detail::tensor_operand(std::forward<A>(a)), detail::tensor_operand(std::forward<B>(b))}, {}, where);
}

DYN_OVERRIDABLE(einsum)
DYN_OVERRIDABLE(outer)

/// `einsum` of a vector, array or span of `any_tensor`.
template <detail::erased_range Range>
any_tensor einsum(detail::located_equation equation, const Range& tensors) {
  return detail::call_erased<op::einsum>(equation, tensors);
}

}  // namespace dyn
