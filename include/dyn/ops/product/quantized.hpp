// The ops that make and use a quantized weight. To a graph, that is one tensor of bytes, and each op's
// attributes say how it is laid out. nn/quantized.hpp has their functions.
#pragma once

#include <dyn/ops/composite.hpp>
#include <dyn/ops/index/positions.hpp>
#include <dyn/ops/product/linear.hpp>
#include <dyn/targets/cpu/quantized/product.hpp>

namespace dyn {

namespace detail::quantized {

/// The values of `linear_attributes`. The other ops take all but the last.
class attribute_list {
 public:
  explicit attribute_list(const format& f)
      : values_{f.out_features,     f.in_features,       f.bits, f.group_size, f.has_zero_points,
                f.has_float_scales, f.rounds_activations} {}
  attribute_values of_linear() const { return values_; }
  attribute_values of_weight() const { return of_linear().first(std::size(values_) - 1); }

 private:
  sym_int values_[7];
};

/// The shape rules. It is a template so that only a program with these ops compiles them.
template <class Later>
struct shapes_of {
  using attributes = later<linear_attributes, Later>;
  static format format_of(attribute_values values) {
    return format::of<attribute_values, attributes>(values);
  }

  static extents bytes(std::string_view op, const format& f) {
    if (f.bits != 4 && f.bits != 8) fail<error>({op, ": bits is ", f.bits, ", but must be 4 or 8"});
    if (f.group_size < group_unit || f.group_size > largest_group || f.group_size % group_unit != 0) {
      fail<error>({op, ": group_size is ", f.group_size, ", but must be a multiple of ", group_unit,
                   " up to 2^30, or 0 for one group in each row"});
    }
    return extents_of(shape{f.panels(), f.groups(), f.block_bytes()});
  }
  static extents matrix(const format& f) { return extents_of(shape{f.out_features, f.in_features}); }

  static format checked(const op_info& op, const extents& packed, attribute_values values) {
    const format f = format_of(values);
    if (const extents wanted = bytes(op.name, f); !equal_sizes(packed, wanted)) {
      fail<shape_error>({op.name, ": the quantized weight's bytes have the shape ", packed, ", but ",
                         matrix(f), " at ", f.bits, " bits in groups of ", f.group_size, " needs ", wanted,
                         "; make it with dyn::quantize or dyn::pack_codes"});
    }
    return f;
  }

  static extents quantize(const op_info& op, operand_shapes shapes, attribute_values values) {
    const format f = format_of(values);
    if (!equal_sizes(*shapes[0], matrix(f)) || f.has_zero_points || f.has_float_scales)
      fail<shape_error>({"quantize: the attributes do not suit a weight of the shape ", *shapes[0]});
    return bytes(op.name, f);
  }

  static extents pack_codes(const op_info& op, operand_shapes shapes, attribute_values values) {
    const format f = format_of(values);
    const extents result = bytes(op.name, f), &codes = *shapes[0];
    const extents groups = extents_of(shape{f.out_features, f.groups()});
    const bool fits = codes.size() == 3
                          ? codes[0] == f.out_features && codes[1] == f.groups() &&
                                (f.groups() > 1 ? codes[2] == f.group_size * f.bits / 8
                                                : codes[2] >= ceil_div(f.in_features * f.bits, 8))
                          : equal_sizes(codes, matrix(f));
    if (!fits || !f.has_float_scales) {
      fail<shape_error>({"pack_codes: the codes have the shape ", codes, "; they must be ", matrix(f),
                         " or [", f.out_features, ", ", f.groups(), ", ", f.group_size * f.bits / 8, "]"});
    }
    for (std::size_t k = 1; k < shapes.size(); ++k) {
      if (shapes[k]->size() == 1 ? (*shapes[k])[0] == 1 : broadcasts_to(*shapes[k], groups)) continue;
      fail<shape_error>({"pack_codes: the ", k == 1 ? "scales" : "zero points", " have the shape ",
                         *shapes[k], "; give one number, or a matrix that broadcasts to ", groups,
                         ": one for each group of each row"});
    }
    return result;
  }

  static extents dequantize(const op_info& op, operand_shapes shapes, attribute_values values) {
    return matrix(checked(op, *shapes[0], values));
  }

  static extents embedding(const op_info& op, operand_shapes shapes, attribute_values values) {
    extents sizes = *shapes[0];
    check_rank(op.name, sizes.size() + 1);
    sizes.push_back(checked(op, *shapes[1], values).in_features);
    return sizes;
  }

  static extents linear(const op_info& op, operand_shapes shapes, attribute_values values) {
    const format f = checked(op, *shapes[1], values);
    extents sizes = *shapes[0];
    if (sizes.empty() || sizes.back() != f.in_features) {
      fail<shape_error>({"linear: the input ", sizes, " and the quantized weight ", matrix(f),
                         " do not fit; they must be [..., in_features] and [out_features, in_features]"});
    }
    if (f.rounds_activations && op.result == dtype::float64)
      fail<error>({"linear: a weight with round_activations takes no double input; cast that to float"});
    sizes.back() = f.out_features;
    if (shapes.size() > 2 && !broadcasts_to(*shapes[2], extents(1, f.out_features))) {
      fail<shape_error>({"linear: the bias has the shape ", *shapes[2],
                         "; give it one element for each of the weight's ", f.out_features, " rows"});
    }
    return sizes;
  }
};

}  // namespace detail::quantized

namespace op {

/// Its operand is the matrix.
struct quantize {
  static constexpr std::string_view name = "quantize";
  using attributes = detail::quantized::weight_attributes;
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .overload_types = dtypes::of<float>,
                                        .operands = {takes::tensor},
                                        .has_own_result = true};
};

/// Its operands are the codes, the scales, and the zero points where it has them.
struct pack_codes {
  static constexpr std::string_view name = "pack_codes";
  using attributes = detail::quantized::weight_attributes;
  static constexpr detail::op_form form{
      .types = dtypes::of<float>,
      .operands = {takes::bytes, takes::exact, takes::if_flag(4, takes::tensor)},
      .has_own_result = true};
};

struct dequantize {
  static constexpr std::string_view name = "dequantize";
  using attributes = detail::quantized::weight_attributes;
  static constexpr detail::op_form form{.types = dtypes::of<float>, .operands = {takes::bytes}};
};

/// Its operands are the indices and then the weight.
struct quantized_embedding {
  static constexpr std::string_view name = "quantized_embedding";
  using attributes = detail::quantized::weight_attributes;
  static constexpr detail::op_form form{.types = dtypes::of<float>, .operands = {takes::index, takes::bytes}};
};

/// Its operands are the input, the weight, and the bias where it has one.
struct quantized_linear {
  static constexpr std::string_view name = "quantized_linear";
  using attributes = detail::quantized::linear_attributes;
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::bytes, takes::maybe(takes::tensor)}};
};

}  // namespace op

namespace detail {
namespace quantized {

template <class S>
inline constexpr op_info quantize_info{.name = op::quantize::name,
                                       .kind = op_kind::external,
                                       .result = dtype::uint8,
                                       .attributes = specs_of<later<weight_attributes, S>>,
                                       .infer = &shapes_of<widened<S>>::quantize,
                                       .run = &quantize<S>,
                                       .may_throw = true};

template <class T>
inline constexpr op_info pack_codes_info{.name = op::pack_codes::name,
                                         .kind = op_kind::external,
                                         .result = dtype::uint8,
                                         .attributes = specs_of<later<weight_attributes, T>>,
                                         .infer = &shapes_of<T>::pack_codes,
                                         .run = &pack_codes<T>,
                                         .may_throw = true};

template <class T>
inline constexpr op_info dequantize_info{.name = op::dequantize::name,
                                         .kind = op_kind::external,
                                         .result = dtype_of<T>,
                                         .attributes = specs_of<later<weight_attributes, T>>,
                                         .infer = &shapes_of<T>::dequantize,
                                         .run = &decoder<T>::run,
                                         .scratch = &decoder<T>::scratch};

/// `check_positions` takes the bound on the indices from the first attribute, `out_features`.
template <class T, class Index = std::int64_t>
inline constexpr op_info embedding_info{.name = op::quantized_embedding::name,
                                        .kind = op_kind::external,
                                        .result = dtype_of<T>,
                                        .attributes = specs_of<later<weight_attributes, T>>,
                                        .infer = &shapes_of<T>::embedding,
                                        .promote = {cast_between<std::int64_t, Index>()},
                                        .run = &decoder<T>::run,
                                        .scratch = &decoder<T>::scratch,
                                        .check = &check_positions};

/// The weight of a `quantized_linear` with these attributes, as `T`.
template <class T>
tensor<T> dequantized(const any_tensor& packed, attribute_values values) {
  using single = later<float, T>;
  return converted<T, single>(apply_op<any_tensor>(dequantize_info<single>, {tensor_operand(packed)},
                                                   values.first(values.size() - 1), {}));
}

template <class T>
any_tensor linear_by_dequantizing(std::span<const any_tensor> in, attribute_values values) {
  return dyn::linear(in[0].as<T>(), dequantized<T>(in[1], values),
                     in.size() > 2 ? optional_tensor<T>(in[2].as<T>()) : optional_tensor<T>());
}

template <class T>
inline constexpr op_info linear_info{.name = op::quantized_linear::name,
                                     .kind = op_kind::external,
                                     .result = dtype_of<T>,
                                     .attributes = specs_of<later<linear_attributes, T>>,
                                     .infer = &shapes_of<T>::linear,
                                     .run = &linear_product<T>::run,
                                     .scratch = &linear_product<T>::scratch,
                                     .supports_epilogue = true,
                                     .derivative = derivative_for<op::quantized_linear, T>()};
/// There is no kernel for `double`, so that dequantizes the weight and calls `linear`.
template <std::same_as<double> T>
inline constexpr op_info linear_info<T>{.name = op::quantized_linear::name,
                                        .kind = op_kind::composite,
                                        .result = dtype_of<T>,
                                        .attributes = specs_of<later<linear_attributes, T>>,
                                        .infer = &shapes_of<later<float, T>>::linear,
                                        .define = &linear_by_dequantizing<T>,
                                        .expand = &trace_definition,
                                        .derivative = derivative_for<op::quantized_linear, T>()};

}  // namespace quantized

template <class T>
inline constexpr overload_set overloads<op::quantize, T> = {quantized::quantize_info<T>};
template <class T>
inline constexpr overload_set overloads<op::pack_codes, T> = {quantized::pack_codes_info<T>};
template <class T>
inline constexpr overload_set overloads<op::dequantize, T> = {quantized::dequantize_info<T>};
template <class T>
inline constexpr overload_set overloads<op::quantized_embedding, T> = {quantized::embedding_info<T>};
template <class T>
inline constexpr overload_set overloads<op::quantized_linear, T> = {quantized::linear_info<T>};

/// Reverse and forward mode both treat the rounding of activations as if it changed nothing.
template <>
struct derivative<op::quantized_linear> {
  static constexpr unsigned reads[] = {reads_operand(1)};

  template <class T>
  static void backward(backward_step& step) {
    if (step.operand_count() > 2 && step.wants(2)) step.give(2, step.grad<T>());
    if (step.wants(0))
      step.give(0,
                dyn::matmul(step.grad<T>(), quantized::dequantized<T>(step.any_operand(1), step.attributes)));
  }

  template <class T>
  static void forward(forward_step& step) {
    if (step.operand_count() > 2 && step.has_tangent(2)) step.give_tangent(step.tangent<T>(2));
    if (!step.has_tangent(0)) return;
    quantized::format exact = quantized::shapes_of<later<float, T>>::format_of(step.attributes);
    exact.rounds_activations = false;
    step.give_tangent(apply_op<any_tensor>(
        quantized::linear_info<T>, {tensor_operand(step.tangent<T>(0)), tensor_operand(step.any_operand(1))},
        quantized::attribute_list(exact).of_linear(), {}));
  }
};

}  // namespace detail
}  // namespace dyn
