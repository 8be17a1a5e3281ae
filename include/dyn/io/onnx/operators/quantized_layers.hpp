// ONNX Runtime's operators on quantized tensors that dequantize their inputs, compute in `float` and quantize
// again. The three steps fuse.
#pragma once

#include <dyn/io/onnx/operators/pools.hpp>
#include <dyn/io/onnx/operators/quantization.hpp>
#include <dyn/io/onnx/operators/reductions.hpp>

namespace dyn::detail::onnx::quantized_layers {

/// The real values of the input `k`, whose scale and zero point follow it.
inline value real_input(const arguments& in, std::int64_t k) {
  return quantization::dequantized(in[k], in[k + 1], in[k + 2]);
}

/// An operator on one tensor. The result's scale and zero point are its last inputs.
template <class Function>
node_body around(Function compute) {
  return [compute](const arguments& in) {
    return quantization::quantized(compute(real_input(in, 0)), in[3], in[4], in[0].type());
  };
}

/// `around` for a pooling operator, whose images may have their channels last.
template <class Function>
node_body around_pool(node_settings& node, Function pool) {
  return around([pool, is_last = node.flag("channels_last")](const value& x) {
    return is_last ? move_axis(pool(move_axis(x, -1, 1)), 1, -1) : pool(x);
  });
}

inline node_body arithmetic(node_settings& node) {
  return [op = node.dyn_op()](const arguments& in) {
    return quantization::quantized(binary(op, real_input(in, 0), real_input(in, 3)), in[6], in[7],
                                   in[0].type());
  };
}

inline node_body joined(node_settings& node) {
  return [axis = node.integer("axis")](const arguments& in) {
    values parts;
    for (std::int64_t k = 2; k < in.count(); k += 3)
      parts.push_back(quantization::quantized(real_input(in, k), in[0], in[1], in[k].type()));
    return concat(parts, axis);
  };
}

inline constexpr operator_row rows[] = {
    {"com.microsoft.QLinearAdd", "TFfTFfFf", 1, arithmetic, "add"},
    {"com.microsoft.QLinearMul", "TFfTFfFf", 1, arithmetic, "mul"},
    {"com.microsoft.QLinearConcat", "FFF*", 1, joined},
    {"com.microsoft.QLinearWhere", "TTFFTFFFF", 1, plain<+[](const arguments& in) {
       return quantization::quantized(where(in[0], real_input(in, 1), real_input(in, 4)), in[7], in[8],
                                      in[1].type());
     }>},
    {"com.microsoft.QLinearSigmoid", "TFfFf", 1,
     [](node_settings&) { return around([](const value& x) { return unary("sigmoid", x); }); }},
    {"com.microsoft.QLinearLeakyRelu", "TFfFf", 1,
     [](node_settings& node) {
       return around(
           [alpha = node.real("alpha", 0.01F)](const value& x) { return call("leaky_relu", {x, alpha}); });
     }},
    {"com.microsoft.QLinearSoftmax", "TFfFf", 1,
     [](node_settings& node) {
       return around([axis = node.integer("axis", -1), is_old = node.integer("opset") < 13](const value& x) {
         return reductions::softmax_of("softmax", x, axis, is_old);
       });
     }},
    {"com.microsoft.QLinearGlobalAveragePool", "TFfFf", 1,
     [](node_settings& node) {
       return around_pool(node, [](const value& x) { return reduce("mean", x, axes_from(x, 2)); });
     }},
    {"com.microsoft.QLinearAveragePool", "TFfFf", 1,
     [](node_settings& node) {
       return around_pool(
           node, [settings = pools::pool_settings(node), counts_padding = node.flag("count_include_pad")](
                     const value& x) { return pools::average(x, settings, counts_padding); });
     }},
};

}  // namespace dyn::detail::onnx::quantized_layers
