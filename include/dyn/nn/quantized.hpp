// Weights of 8 or 4 bits, and the functions that make and use them.
#pragma once

#include <dyn/nn/members.hpp>
#include <dyn/ops/product/integer_matmul.hpp>
#include <dyn/ops/product/quantized.hpp>

namespace dyn {

/// The options of `quantize` and `pack_codes`.
struct quantize_options {
  /// The bits of each code: 4 or 8.
  int bits = 8;
  /// This many neighbours in a row share a scale. It is a multiple of 16, or 0 for the whole row.
  std::int64_t group_size = 32;
  /// If set, `linear` rounds its input to 8 bits too, and multiplies integers. That is several times faster
  /// on many rows. The input is rounded in blocks of 32 elements, or 16 if 32 does not divide the group size,
  /// and each element moves by up to 1/254 of its block's largest magnitude.
  bool round_activations = false;
};

namespace detail {
struct quantized_access;
}

/// A matrix [out_features, in_features] whose elements are small integers times the scale of their group. It
/// is a module with one buffer, "packed", so copies share their elements. `Byte` is `uint8_t`.
template <class Byte>
class basic_quantized_weight {
  buffer<Byte> packed;  // its name is its key in a state dict

 public:
  DYN_MODULE(basic_quantized_weight, packed);

  /// It has no value until it is assigned one.
  basic_quantized_weight() = default;

  /// Whether it has a value.
  bool defined() const { return packed.defined(); }
  /// The shape of the matrix that it stands for.
  dyn::shape shape() const { return {format_.out_features, format_.in_features}; }
  std::int64_t size(std::int64_t dim) const { return shape()[dim]; }
  /// The options that it was made with.
  int bits() const { return format_.bits; }
  std::int64_t group_size() const { return format_.group_size; }
  bool rounds_activations() const { return format_.rounds_activations; }
  /// The memory that its codes and scales take.
  std::int64_t nbytes() const { return format_.panels() * format_.panel_bytes(); }
  dyn::device device() const { return packed.device(); }

 private:
  friend struct detail::quantized_access;
  detail::quantized::format format_;
};

/// The type that `quantize` and `pack_codes` return.
using quantized_weight = basic_quantized_weight<std::uint8_t>;

namespace detail {

template <class Q>
concept quantized_like = std::same_as<std::remove_cvref_t<Q>, quantized_weight>;

struct quantized_access {
  template <class Q>
  static const quantized::format& format(const Q& weight) {
    return weight.format_;
  }
  template <class Q>
  static operand bytes(std::string_view op, const Q& weight) {
    if (!weight.defined())
      fail<error>({op, ": the quantized weight has no value; assign it the result of dyn::quantize first"});
    return tensor_operand(weight.packed);
  }

  /// Makes a weight from an op that gives its bytes. The fields of `f` that `options` decides are filled in
  /// here.
  template <class Byte>
  static basic_quantized_weight<Byte> make(const op_info& op, span<const operand> operands,
                                           quantized::format f, const quantize_options& options,
                                           location where) {
    const bool is_one_group = options.group_size == 0 ||
                              (options.group_size >= f.in_features &&
                               (options.group_size % quantized::group_unit != 0 || options.group_size > 256));
    f.bits = options.bits;
    f.group_size =
        is_one_group ? std::max<std::int64_t>(ceil_div(f.in_features, 32), 1) * 32 : options.group_size;
    f.rounds_activations = options.round_activations;
    basic_quantized_weight<Byte> made;
    made.format_ = f;
    made.packed =
        access::wrap<tensor<Byte>>(dispatch(op, operands, quantized::attribute_list(f).of_weight(), where));
    return made;
  }
};

/// Calls `use` on the tensor with its type, which must be floating.
template <class Use>
auto with_floating_type(std::string_view op, const any_tensor& x, const Use& use) {
  if (!x.is_floating_point())
    fail<error>(
        {op, ": the tensor holds ", x.dtype(), ", but must be floating; convert it with to<float>()"});
  return x.dtype() == dtype::float32   ? use(x.as<later<float, Use>>())
         : x.dtype() == dtype::float64 ? use(x.as<later<double, Use>>())
         : x.dtype() == dtype::half    ? use(x.as<later<half, Use>>())
                                       : use(x.as<later<bfloat16, Use>>());
}

}  // namespace detail

/// Rounds a floating matrix [out_features, in_features] to 4 or 8 bits. Each element moves by at most half of
/// its group's step, which is about 1/8 or 1/128 of the group's largest magnitude. The weight gets no
/// gradient.
template <detail::one_tensor W>
basic_quantized_weight<detail::later<std::uint8_t, W>> quantize(
    const W& weight, const quantize_options& options = {},
    std::source_location where = std::source_location::current()) {
  if constexpr (detail::erased<W>) {
    return detail::with_floating_type(
        "quantize", weight, [&](const auto& typed) { return dyn::quantize(typed, options, where); });
  } else if constexpr (detail::tensor_of<W, double>) {
    return dyn::quantize(dyn::cast<float>(weight), options, where);
  } else {
    static_assert(detail::floating<detail::element_of<W>>,
                  "dyn::quantize needs a floating weight; for integer codes, use dyn::pack_codes");
    const detail::extents& sizes = detail::sizes_of(weight);
    if (sizes.size() != 2) {
      detail::fail<shape_error>({"quantize: the weight has the shape ", sizes,
                                 ", but must be a matrix: [out_features, in_features]"});
    }
    const detail::operand operands[] = {detail::tensor_operand(weight)};
    return detail::quantized_access::make<detail::later<std::uint8_t, W>>(
        detail::quantized::quantize_info<detail::element_of<W>>, operands,
        {sizes[0].value(), sizes[1].value()}, options, where);
  }
}

/// The weight `(codes - zero_points) * scales`, exactly, from codes that another program has chosen.
///
/// `codes` holds `uint8_t` or `int8_t`. It is [out_features, in_features], or else [out_features, groups,
/// group_size * bits / 8] as in ONNX's MatMulNBits, with the earlier of two 4-bit codes in the low half of
/// their byte. `in_features` is needed only for that form, if its last group is short. The scales and the
/// zero points broadcast to [out_features, groups]. Without zero points, unsigned codes have 8 or 128, and
/// signed ones 0.
template <detail::byte_tensor Codes>
basic_quantized_weight<detail::later<std::uint8_t, Codes>> pack_codes(
    const Codes& codes, const any_tensor& scales, const std::optional<any_tensor>& zero_points = std::nullopt,
    const quantize_options& options = {}, std::optional<std::int64_t> in_features = std::nullopt,
    std::source_location where = std::source_location::current()) {
  using T = detail::later<float, Codes>;
  detail::require_bytes("pack_codes", "codes", codes);
  const detail::extents& sizes = detail::sizes_of(codes);
  if (sizes.size() != 2 && sizes.size() != 3) {
    detail::fail<shape_error>({"pack_codes: the codes have the shape ", sizes,
                               ", but must be [out_features, in_features] or [out_features, groups, bytes]"});
  }
  if (in_features && (*in_features < 0 || *in_features > max_elements))
    detail::fail<shape_error>({"pack_codes: in_features is ", *in_features, ", which is no size"});
  const std::int64_t columns =
      sizes[1].value() * (sizes.size() == 2 ? 1 : sizes[2].value() * (options.bits == 4 ? 2 : 1));
  const optional_tensor<T> wide_scales = scales.to<T>(where);
  const optional_tensor<T> wide_zeros =
      zero_points ? optional_tensor<T>(zero_points->to<T>(where)) : std::nullopt;
  return detail::quantized_access::make<detail::later<std::uint8_t, Codes>>(
      detail::quantized::pack_codes_info<T>,
      detail::given_operands({detail::tensor_operand(codes)}, wide_scales, wide_zeros).all(),
      {.out_features = sizes[0].value(),
       .in_features = in_features.value_or(columns),
       .has_zero_points = zero_points.has_value(),
       .has_float_scales = true},
      options, where);
}

/// The matrix that the weight stands for.
template <detail::quantized_like Q>
tensor<detail::later<float, Q>> dequantize(const Q& weight,
                                           std::source_location where = std::source_location::current()) {
  using access = detail::quantized_access;
  using T = detail::later<float, Q>;
  return detail::apply_op<tensor<T>>(
      detail::quantized::dequantize_info<T>, {access::bytes("dequantize", weight)},
      detail::quantized::attribute_list(access::format(weight)).of_weight(), where);
}

/// `linear(x, dequantize(weight), bias)`, without decoding the whole matrix. `x` and the bias have gradients.
template <detail::tensor_like X, detail::quantized_like Q>
tensor<detail::element_of<X>> linear(X&& x, Q&& weight, optional_tensor<detail::element_of<X>> bias = {},
                                     std::source_location where = std::source_location::current()) {
  using access = detail::quantized_access;
  using T = detail::element_of<X>;
  static_assert(detail::floating<T>, "dyn::linear with a quantized weight needs a floating input");
  if constexpr (detail::narrow_float<T>) {
    return dyn::cast<T>(dyn::linear(dyn::cast<float>(std::forward<X>(x)), weight,
                                    detail::cast_if_given<float>(std::move(bias)), where));
  } else {
    const detail::given_operands operands(
        {detail::tensor_operand(std::forward<X>(x)), access::bytes("linear", weight)}, bias);
    return detail::access::wrap<tensor<T>>(
        detail::dispatch(detail::quantized::linear_info<T>, operands.all(),
                         detail::quantized::attribute_list(access::format(weight)).of_linear(), where));
  }
}

/// `linear` of an `any_tensor` and a quantized weight. The bias is a tensor or an optional one, and is
/// converted to the input's type.
template <detail::erased X, detail::quantized_like Q, class Bias = const std::nullopt_t&>
  requires std::convertible_to<Bias, std::optional<any_tensor>>
any_tensor linear(X&& x, Q&& weight, Bias&& bias = std::nullopt) {
  const std::optional<any_tensor> given = bias;
  return detail::with_floating_type("linear", x, [&]<class T>(const tensor<T>& typed) -> any_tensor {
    return dyn::linear(typed, weight, given ? optional_tensor<T>(given->to<T>({})) : std::nullopt, {});
  });
}

/// `embedding(input, dequantize(weight))`, which decodes only the rows that it looks up.
template <detail::one_tensor Index, detail::quantized_like Q>
auto embedding(Index&& input, Q&& weight, std::source_location where = std::source_location::current()) {
  using access = detail::quantized_access;
  using T = detail::later<float, Q>;
  if constexpr (!detail::erased<Index>) {
    static_assert(detail::one_of<detail::element_of<Index>, std::int32_t, std::int64_t>,
                  "dyn: a tensor of indices must hold int32_t or int64_t; convert it with dyn::cast");
  } else if (input.dtype() != dtype::int32 && input.dtype() != dtype::int64) {
    detail::fail<error>({"embedding: the indices hold ", input.dtype(), ", but must hold int32 or int64"});
  }
  const detail::op_info& op = input.dtype() == dtype::int32
                                  ? detail::quantized::embedding_info<T, std::int32_t>
                                  : detail::quantized::embedding_info<T>;
  return detail::apply_op<std::conditional_t<detail::erased<Index>, any_tensor, tensor<T>>>(
      op, {detail::tensor_operand(std::forward<Index>(input)), access::bytes("embedding", weight)},
      detail::quantized::attribute_list(access::format(weight)).of_weight(), where);
}

}  // namespace dyn
