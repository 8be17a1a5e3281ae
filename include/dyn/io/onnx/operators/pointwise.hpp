// ONNX's operators on each element: arithmetic, comparisons, activations and casts.
#pragma once

#include <dyn/io/onnx/operator.hpp>

namespace dyn::detail::onnx {

namespace pointwise {

inline node_body function(node_settings& node) {
  return [op = node.dyn_op()](const arguments& in) { return unary(op, in[0]); };
}

inline node_body test(node_settings& node) {
  return [op = node.dyn_op()](const arguments& in) {
    return in.count() == 1 ? call(op, {in[0]}, {}, dtype::boolean) : binary(op, in[0], in[1], dtype::boolean);
  };
}

/// Combines any number of inputs, from the first to the last.
inline value combined(std::string_view op, const arguments& in) {
  value all = in[0];
  for (std::int64_t k = 1; k < in.count(); ++k) all = binary(op, all, in[k]);
  return all;
}
inline node_body combine(node_settings& node) {
  return [op = node.dyn_op()](const arguments& in) { return combined(op, in); };
}

/// An activation that is a formula of several steps.
template <class Formula>
node_body formula(Formula of) {
  return [of](const arguments& in) { return cast(of(as_real(in[0])), in[0].type()); };
}

inline value power(const arguments& in) {
  const value &base = in[0], &exponent = in[1];
  if (exponent.is_known && !exponent.symbolic_type && exponent.is_single() &&
      exponent.rank() <= base.rank()) {
    if (real_of(exponent) == 2) return base * base;
    if (real_of(exponent) == 3 && base.type() == real_type(base.type())) return base * base * base;
  }
  const bool are_whole = !is_floating(base.type()) && !is_floating(exponent.type());
  const dtype type = are_whole ? dtype::int64
                     : is_floating(base.type()) && is_floating(exponent.type())
                         ? promote(real_type(base.type()), exponent.type())
                         : dtype::float64;
  return cast(binary("pow", cast(base, type), cast(exponent, type)), base.type());
}

inline node_body clip(node_settings& node) {
  const double widest = node.opset() < 11 ? std::numeric_limits<float>::max() : infinity;
  const double low = node.real("min", -widest), high = node.real("max", widest);
  return [=](const arguments& in) {
    value x = in[0];
    if (in[1] || low != -infinity) x = maximum(x, in[1] ? term(in[1]) : low);
    return in[2] || high != infinity ? minimum(x, in[2] ? term(in[2]) : high) : x;
  };
}

inline node_body is_infinite(node_settings& node) {
  const bool positive = node.flag("detect_positive", true), negative = node.flag("detect_negative", true);
  return [=](const arguments& in) {
    if (!positive && !negative) return full(in[0].sizes(), false, dtype::boolean);
    const value infinite = call("isinf", {in[0]}, {}, dtype::boolean);
    return positive && negative ? infinite : infinite & (positive ? in[0] > 0 : in[0] < 0);
  };
}

inline node_body convert(node_settings& node) {
  node.accept({"saturate", "round_mode"});  // they are for conversions to 8-bit floats, which are refused
  if (node.input_count() == 2) return [](const arguments& in) { return cast(in[0], in[1].type()); };
  return [to = node.type("to")](const arguments& in) { return cast(in[0], to); };
}

/// No op of dyn's reads an element's bits, so this copies them on the host.
inline node_body same_bits(node_settings& node) {
  return [to = node.type("to")](const arguments& in) {
    if (element_size(to) != element_size(in[0].type()))
      fail<error>({in[0].type(), " and ", to, " differ in width"});
    const any_tensor source = in_memory(value(tensor_of(in[0])));
    const std::span<const std::byte> bytes = io::bytes_of(source);
    ref<tensor_data> made = allocate_tensor(to, dense(in[0].shape()));
    std::ranges::copy(bytes, made->first_element());
    if (to == dtype::boolean) io::decode_bools(made->first_element(), bytes.size());
    return value(std::move(made));
  };
}

inline value swish(const value& x, double alpha) {
  return alpha == 1 ? unary("silu", x) : x * unary("sigmoid", x * alpha);
}
inline value softplus(const value& x) {
  constexpr double linear_from = 40;  // where it equals `x` in `double` too
  return call("softplus", {x, 1.0, linear_from});
}

inline value softsign(const value& x) { return x / (unary("abs", x) + 1); }

/// Multiplies by the second input, if there is one.
inline value gated(const arguments& in, const value& activated) {
  return in[1] ? activated * in[1] : activated;
}
inline node_body gated_gelu(node_settings& node) {
  const bool by_tanh = node.choice("approximate", {"none", "tanh"}) == 1;
  return [=](const arguments& in) { return gated(in, gelu(in[0], by_tanh)); };
}
inline node_body gated_swish(node_settings& node) {
  return [alpha = node.real("alpha", 1)](const arguments& in) { return gated(in, swish(in[0], alpha)); };
}

inline constexpr operator_row rows[] = {
    {"Abs", "T", 1, function, "abs"},
    {"Acos", "T", 1, function, "acos"},
    {"Acosh", "T", 1, function, "acosh"},
    {"Asin", "T", 1, function, "asin"},
    {"Asinh", "T", 1, function, "asinh"},
    {"Atan", "T", 1, function, "atan"},
    {"Atanh", "T", 1, function, "atanh"},
    {"BitwiseNot", "T", 1, function, "bitwise_not"},
    {"Ceil", "T", 1, function, "ceil"},
    {"Cos", "T", 1, function, "cos"},
    {"Cosh", "T", 1, function, "cosh"},
    {"Erf", "T", 1, function, "erf"},
    {"Exp", "T", 1, function, "exp"},
    {"Expm1", "T", 1, function, "expm1"},
    {"Floor", "T", 1, function, "floor"},
    {"HardSwish", "T", 1, function, "hardswish"},
    {"Log", "T", 1, function, "log"},
    {"Log1p", "T", 1, function, "log1p"},
    {"Mish", "T", 1, function, "mish"},
    {"Neg", "T", 1, function, "neg"},
    {"Not", "T", 1, function, "logical_not"},
    {"Reciprocal", "T", 1, function, "reciprocal"},
    {"Relu", "T", 1, function, "relu"},
    {"Round", "T", 1, function, "round"},
    {"Sigmoid", "T", 1, function, "sigmoid"},
    {"Sign", "T", 1, plain<+[](const arguments& in) {
       return is_floating(in[0].type()) ? where(unequal(in[0], in[0]), in[0], unary("sign", in[0]))
                                        : unary("sign", in[0]);
     }>},
    {"Sin", "T", 1, function, "sin"},
    {"Sinh", "T", 1, function, "sinh"},
    {"Sqrt", "T", 1, function, "sqrt"},
    {"Tan", "T", 1, function, "tan"},
    {"Tanh", "T", 1, function, "tanh"},
    {"com.microsoft.Gelu", "T", 1, function, "gelu"},

    {"Add", "TT", 1, combine, "add"},
    {"And", "TT", 1, combine, "logical_and"},
    {"BitwiseAnd", "TT", 1, combine, "bitwise_and"},
    {"BitwiseOr", "TT", 1, combine, "bitwise_or"},
    {"BitwiseXor", "TT", 1, combine, "bitwise_xor"},
    {"Max", "T*", 1, combine, "maximum"},
    {"Min", "T*", 1, combine, "minimum"},
    {"Mul", "TT", 1, combine, "mul"},
    {"Or", "TT", 1, combine, "logical_or"},
    {"Sub", "TT", 1, combine, "sub"},
    {"Sum", "T*", 1, combine, "add"},
    {"Xor", "TT", 1, combine, "logical_xor"},
    {"Div", "TT", 1, plain<+[](const arguments& in) { return in[0] / in[1]; }>},
    {"Mean", "T*", 1, plain<+[](const arguments& in) { return combined("add", in) / in.count(); }>},
    {"Pow", "TF", 1, plain<power>},
    {"Mod", "TT", 1,
     [](node_settings& node) -> node_body {
       const char* const op = node.flag("fmod") ? "fmod" : "remainder";
       return [=](const arguments& in) { return combined(op, in); };
     }},
    {"BitShift", "TT", 1,
     [](node_settings& node) -> node_body {
       if (!node.has("direction")) node_settings::refuse({"without the attribute direction"});
       const bool is_left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
       return [=](const arguments& in) {
         return combined(is_left ? "bitwise_left_shift" : "bitwise_right_shift", in);
       };
     }},

    {"Equal", "TT", 1, test, "eq"},
    {"Greater", "TT", 1, test, "gt"},
    {"GreaterOrEqual", "TT", 1, test, "ge"},
    {"Less", "TT", 1, test, "lt"},
    {"LessOrEqual", "TT", 1, test, "le"},
    {"IsNaN", "T", 1, test, "isnan"},
    {"IsInf", "T", 1, is_infinite},
    {"Where", "TTT", 1, plain<+[](const arguments& in) { return where(in[0], in[1], in[2]); }>},
    {"Clip", "Tff", 1, clip},
    {"BitCast", "T", 1, same_bits},
    {"Cast", "T", 1, convert},
    {"CastLike", "TS", 1, convert},

    {"Gelu", "T", 1, gated_gelu},
    {"GeGLU", "TT", 1, gated_gelu},
    {"Swish", "T", 1, gated_swish},
    {"SwiGLU", "TT", 1, gated_swish},
    {"Softplus", "T", 1, plain<+[](const arguments& in) { return softplus(in[0]); }>},
    {"Softsign", "T", 1, [](node_settings&) { return formula(softsign); }},
    {"Elu", "T", 1,
     [](node_settings& node) {
       return formula([alpha = node.real("alpha", 1)](const value& x) { return call("elu", {x, alpha}); });
     }},
    {"Celu", "T", 1,
     [](node_settings& node) {
       return formula([alpha = node.real("alpha", 1)](const value& x) {
         return maximum(x, 0) + minimum(unary("expm1", minimum(x, 0) / alpha) * alpha, 0);
       });
     }},
    {"Selu", "T", 1,
     [](node_settings& node) {
       const double alpha = node.real("alpha", 1.67326319217681884765625),
                    gamma = node.real("gamma", 1.05070102214813232421875);
       return formula([=](const value& x) { return call("elu", {x, alpha}) * gamma; });
     }},
    {"LeakyRelu", "T", 1,
     [](node_settings& node) {
       return formula(
           [alpha = node.real("alpha", 0.01F)](const value& x) { return call("leaky_relu", {x, alpha}); });
     }},
    {"HardSigmoid", "T", 1,
     [](node_settings& node) {
       const double alpha = node.real("alpha", 0.2F), beta = node.real("beta", 0.5);
       return formula([=](const value& x) { return clamp(x * alpha + beta, 0, 1); });
     }},
    {"ThresholdedRelu", "T", 1,
     [](node_settings& node) {
       return formula([alpha = node.real("alpha", 1)](const value& x) { return where(x > alpha, x, 0); });
     }},
    {"Shrink", "T", 1,
     [](node_settings& node) {
       const double bias = node.real("bias", 0), lambda = node.real("lambd", 0.5);
       return formula(
           [=](const value& x) { return where(x < -lambda, x + bias, where(x > lambda, x - bias, 0)); });
     }},
    {"PRelu", "TT", 1,
     [](node_settings& node) -> node_body {
       if (node.opset() < 7) node_settings::refuse({"before opset 7"});
       return [](const arguments& in) { return where(in[0] < 0, in[0] * in[1], in[0]); };
     }},
    {"com.microsoft.BiasGelu", "TT", 1, plain<+[](const arguments& in) { return gelu(in[0] + in[1]); }>},
    {"com.microsoft.FastGelu", "Tt", 1,
     plain<+[](const arguments& in) { return gelu(sum_of(in[0], in[1]), true); }>},
    {"com.microsoft.QuickGelu", "T", 1,
     [](node_settings& node) {
       return formula([alpha = node.real("alpha", 1.702F)](const value& x) { return swish(x, alpha); });
     }},
};

}  // namespace pointwise
}  // namespace dyn::detail::onnx
