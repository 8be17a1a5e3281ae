// Complex ops that are linear, such as views, gathers and sums, which treat both parts alike; and the
// products, which are linear in each operand.
#pragma once

#include <dyn/ops/complex/arithmetic.hpp>
#include <dyn/ops/index/list.hpp>
#include <dyn/ops/product/list.hpp>
#include <dyn/ops/reduction/list.hpp>
#include <dyn/ops/shape/list.hpp>

namespace dyn::detail {

/// The op's function on a real tensor.
template <class Op, class R, class... Rest>
tensor<R> on_part(const tensor<R>& part, const Rest&... rest) {
  return function_of<Op>::call(Op{}, part, rest...);
}

/// An axis, a size, or a typed tensor of indices.
template <class X>
concept real_argument = !complex_operand<X> && !intercepting<X>;

template <class Op>
concept acts_on_each_part =
    one_of<Op, op::reshape, op::flatten, op::unflatten, op::squeeze, op::unsqueeze, op::expand, op::transpose,
           op::permute, op::movedim, op::flip, op::roll, op::narrow, op::select, op::tile,
           op::repeat_interleave, op::diagonal, op::diag_embed, op::tril, op::triu, op::gather,
           op::index_select, op::sum, op::mean, op::cumsum>;

template <acts_on_each_part Op, class R, real_argument... Rest>
complex_of<R> on_complex(rule_for<Op> /*op*/, const complex_of<R>& z, const Rest&... rest) {
  return paired<R>(on_part<Op>(re(z), rest...), on_part<Op>(im(z), rest...));
}

template <one_of<op::split, op::chunk, op::unbind> Op, class R, real_argument... Rest>
std::vector<complex_of<R>> on_complex(rule_for<Op> /*op*/, const complex_of<R>& z, const Rest&... rest) {
  const auto real_parts = function_of<Op>::call(Op{}, re(z), rest...);
  const auto imaginary_parts = function_of<Op>::call(Op{}, im(z), rest...);
  std::vector<complex_of<R>> all;
  all.reserve(real_parts.size());
  for (std::size_t k = 0; k < real_parts.size(); ++k)
    all.push_back(paired(real_parts[k], imaginary_parts[k]));
  return all;
}

template <class R, class Value = std::nullopt_t>
  requires number<Value> || complex_element<Value> || std::same_as<Value, std::nullopt_t>
complex_of<R> on_complex(rule_for<op::pad> /*op*/, const complex_of<R>& z, const amounts& padding,
                         std::string_view mode = "constant", const Value& value = std::nullopt) {
  if constexpr (std::same_as<Value, std::nullopt_t>) {
    return paired<R>(dyn::pad(re(z), padding, mode), dyn::pad(im(z), padding, mode));
  } else {
    const std::complex<double> fill(value);
    return paired<R>(dyn::pad(re(z), padding, mode, fill.real()),
                     dyn::pad(im(z), padding, mode, fill.imag()));
  }
}

template <one_of<op::scatter, op::scatter_add, op::index_add> Op, class R, tensor_like Index,
          complex_tensor Source, scalar_like... Alpha>
complex_of<R> on_complex(rule_for<Op> /*op*/, const complex_of<R>& z, one_axis dim, const Index& index,
                         const Source& source, const Alpha&... alpha) {
  return paired<R>(on_part<Op>(re(z), dim, index, re(source), alpha...),
                   on_part<Op>(im(z), dim, index, im(source), alpha...));
}

template <class R, real_argument... Rest>
tensor<R> on_complex(rule_for<op::norm> /*op*/, const complex_of<R>& z, const Rest&... rest) {
  return on_part<op::norm>(on_complex(rule_for<op::abs>{}, z), rest...);
}

/// A product of complex tensors from four real ones, or from two if one operand is real.
template <class Product, class A, class B>
auto bilinear(Product real_product, const A& a, const B& b) {
  using R = common_part<A, B>;
  // As in PyTorch, autocast leaves complex products as they are.
  const scoped_value full_precision(this_thread.modes, this_thread.modes & ~mode::autocast);
  const auto of = [&](const tensor<R>& x, const tensor<R>& y) -> tensor<R> { return real_product(x, y); };
  const auto z = promoted<R>(a);
  const auto w = promoted<R>(b);
  if constexpr (!complex_tensor<A>)
    return paired<R>(of(z, re(w)), of(z, im(w)));
  else if constexpr (!complex_tensor<B>)
    return paired<R>(of(re(z), w), of(im(z), w));
  else
    return paired<R>(of(re(z), re(w)) - of(im(z), im(w)), of(re(z), im(w)) + of(im(z), re(w)));
}

template <one_of<op::matmul, op::outer> Op, typed_tensor A, typed_tensor B>
auto on_complex(rule_for<Op> /*op*/, const A& a, const B& b) {
  return bilinear([](const auto& x, const auto& y) { return on_part<Op>(x, y); }, a, b);
}

}  // namespace dyn::detail
