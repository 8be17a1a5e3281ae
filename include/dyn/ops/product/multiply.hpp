// What the ops on the matrix-product kernel share: their `op_info`, and how autocast rounds their operands.
#pragma once

#include <dyn/ops/cast.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/targets/cpu/gemm/mixed.hpp>
#include <dyn/targets/cpu/short_dot.hpp>
#include <dyn/trace/contexts.hpp>

namespace dyn::detail {

template <class Op>
concept linear_product = Op::is_linear;
template <class Op>
concept ordered_product = Op::ordered_like_last;

/// `Product` is `gemm::product` or `gemm::mixed_product`.
template <class Product, bool IsLinear>
struct product_kernel {
  static void run(const external_call& job) { Product::run(job, IsLinear); }
  static std::size_t scratch(const external_call& job) { return Product::scratch(job, IsLinear); }
};

template <class T>
inline constexpr reducer product_reducer =
    short_dot<T>::reducer_with(&kernel_of<term<T, op::mul, stream_term<T>, stream_term<T>>>);

/// What lets the planner make a small product part of a loop.
template <class Op, class T, class S>
constexpr const reducer* fold_of_product() {
  if constexpr (std::floating_point<T> && std::same_as<T, S> && !linear_product<Op>)
    return &product_reducer<T>;
  return nullptr;
}

template <class Op, class S>
constexpr decltype(op_info::define) definition_of_product() {
  if constexpr (linear_product<Op>) return &Op::template define<S>;
  return nullptr;
}

/// The cast of a product's operands, or null.
template <class T>
inline constexpr const op_info* to_kernel_type = cast_between<kernel_type<T>, T>();

/// A product defines `name` and `infer`, and perhaps `is_linear` or `ordered_like_last`. Its operands hold
/// `S`.
template <class Op, class T, class S = kernel_type<T>>
inline constexpr op_info product_info{
    .name = Op::name,
    .kind = op_kind::external,
    .result = dtype_of<T>,
    .infer = Op::infer,
    .promote = {to_kernel_type<T>, to_kernel_type<T>, to_kernel_type<T>},
    .demote = cast_between<T, gemm::sum_type<S>>(),
    .computed = dtype_of<gemm::sum_type<S>>,
    .fold = fold_of_product<Op, T, S>(),
    .define = definition_of_product<Op, S>(),
    .run = &product_kernel<gemm::product<S>, linear_product<Op>>::run,
    .scratch = &product_kernel<gemm::product<S>, linear_product<Op>>::scratch,
    .ordered_like_last = ordered_product<Op>,
    .supports_epilogue = true,
    .derivative = derivative_for<Op, T>()};

/// Rounds to `Narrow`, and keeps the result as `float`. The gradient passes as if nothing were rounded.
template <class Narrow, class T>
inline constexpr op_info rounding_info{
    .name = op::cast::name,
    .result = dtype::float32,
    .kernel = &kernel_of<term<float, conversion, term<Narrow, conversion, stream_term<T>>>>,
    .derivative = &passes_gradient};

/// A product under autocast, indexed by a bit for each operand that is rounded already. `Wide` runs on
/// floats.
template <const op_info& Wide, class Narrow, class T>
inline constexpr auto autocast_infos = [] {
  std::array<op_info, 4> infos{Wide, Wide, Wide, Wide};
  for (dim_set rounded = 0; rounded < infos.size(); ++rounded) {
    for (std::size_t k = 0; k < 2; ++k)
      infos[rounded].promote[k] = has(rounded, k) ? nullptr : &rounding_info<Narrow, T>;
    infos[rounded].rounded_to = dtype_of<Narrow>;
    infos[rounded].promote[2] = cast_between<float, T>();
  }
  return infos;
}();

/// Dispatches one of `infos`, with the first two operands taken from the scope's cache where they can be.
template <class = void>
[[gnu::noinline]] tensor_handle dispatch_rounded(const std::array<op_info, 4>& infos, span<operand> operands,
                                                 attribute_values attributes, location where) {
  ref<tensor_data> cached[2];
  dim_set rounded = 0;
  for (std::size_t k = 0; k < 2 && this_thread.casts != nullptr; ++k) {
    tensor_data& tensor = *operands[k].tensor;
    // Borrowed memory can change behind the cache's back, and a temporary will not be used again.
    if (operands[k].expiring || (operands[k].past != nullptr && is_grad_enabled()) ||
        tensor.pending != nullptr || tensor.is_foreign() || tensor.is_lost())
      continue;
    cached[k] = this_thread.casts->find_or(tensor, this_thread.modes & mode::autocast, [&] {
      const not_recording at_once;
      return dispatch(*infos[0].promote[k], operands.subspan(k, 1), {}, where).data;
    });
    operands[k].tensor = cached[k].get();
    rounded |= dim_bit(k);
  }
  return dispatch(infos[rounded], operands, attributes, where);
}

/// For its lifetime, sets autocast to the setting of the device that an op on these operands runs on.
struct autocast_for : scoped_value<std::uint32_t> {
  [[nodiscard]] explicit autocast_for(span<const operand> operands)
      : scoped_value(this_thread.modes, (this_thread.modes & ~mode::autocast) |
                                            autocast_on((this_thread.modes & mode::moves_operands) != 0
                                                            ? mode::device_of(this_thread.modes)
                                                            : operands[0].tensor->device)) {}
};

/// Dispatches `Wide` with rounded operands of `T`. Autocast must be on.
template <const op_info& Wide, class T>
tensor_handle dispatch_autocast(span<operand> operands, attribute_values attributes, location where) {
  const bool to_half = (this_thread.modes & mode::autocast_half) != 0;
  return dispatch_rounded(to_half ? autocast_infos<Wide, half, T> : autocast_infos<Wide, bfloat16, T>,
                          operands, attributes, where);
}

template <class Op, class T>
tensor_handle multiply(span<operand> operands, location where) {
  if constexpr (floating<T> && !std::same_as<T, double>) {
    const autocast_for here(operands);
    if ((this_thread.modes & mode::autocast) != 0)
      return dispatch_autocast<product_info<Op, T, float>, T>(operands, {}, where);
  }
  return dispatch(product_info<Op, T>, operands, {}, where);
}

/// `float` beside half or bfloat16, which a product promotes.
template <class A, class B>
concept mixed_floats =
    (std::same_as<A, float> && narrow_float<B>) || (narrow_float<A> && std::same_as<B, float>);

template <class A, class B>
using product_element = std::conditional_t<mixed_floats<element_of<A>, element_of<B>>, float, element_of<A>>;
template <class Op, class A, class B>
using product_expr = expr<product_element<A, B>, Op, absorbed<A>, absorbed<B>>;

/// The product of floats whose operands hold `A` and `B`. Its kernel can read half or bfloat16 without a
/// converted copy. That takes time to compile, so `product_info` lacks it.
template <class Op, class A, class B>
inline constexpr op_info mixed_product_info = [] {
  op_info info = product_info<Op, float>;
  info.promote[0] = cast_between<float, A>();
  info.promote[1] = cast_between<float, B>();
  using kernel = product_kernel<gemm::mixed_product<later<float, Op>>, linear_product<Op>>;
  info.run = &kernel::run;
  info.scratch = &kernel::scratch;
  info.reads_narrow_floats = true;
  return info;
}();

/// The product for a loaded graph, in which any operand may turn out to be a cast.
template <class Op, class T>
constexpr const op_info& loaded_product_info() {
  if constexpr (std::same_as<T, float>)
    return mixed_product_info<Op, T, T>;
  else
    return product_info<Op, T>;
}

/// Whether the type of an operand shows that it is `cast<float>` of half or bfloat16, or a view of that.
template <class X>
inline constexpr bool is_widened = false;
template <class Op, tensor_like Arg>
inline constexpr bool is_widened<expr<float, Op, Arg>> =
    is_widened<Arg> || (std::same_as<Op, op::cast> && narrow_float<element_of<Arg>>);

/// The product of operands that had the C++ types `X` and `W`.
template <class Op, class X, class W>
tensor_handle multiply_typed(span<operand> operands, location where) {
  using A = element_of<X>;
  using B = element_of<W>;
  if constexpr (mixed_floats<A, B> || is_widened<std::remove_cvref_t<X>> ||
                is_widened<std::remove_cvref_t<W>>) {
    constexpr const op_info& info = mixed_product_info<Op, A, B>;
    const autocast_for here(operands);
    if ((this_thread.modes & mode::autocast) == 0) return dispatch(info, operands, {}, where);
    any_tensor wide;
    for (std::size_t k = 0; k < 2; ++k) {
      if (info.promote[k] == nullptr) continue;
      access::whole(wide) = dispatch(*info.promote[k], operands.subspan(k, 1), {}, where);
      operands[k] = tensor_operand(std::move(wide));  // NOLINT(bugprone-use-after-move): only one is narrow
    }
    return dispatch_autocast<product_info<Op, later<float, X>>, float>(operands, {}, where);
  } else {
    return multiply<Op, A>(operands, where);
  }
}

}  // namespace dyn::detail
