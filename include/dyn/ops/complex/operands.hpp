// How the operands of a complex op are promoted, and how an op finds its rule.
//
// An op takes complex tensors if it has an overload of `on_complex`, which computes it from real ops:
//
//     template <class R>
//     complex_of<R> on_complex(rule_for<op::neg>, const complex_of<R>& z) {
//       return paired<R>(-re(z), -im(z));
//     }
//
// Its public function needs no change, since `DYN_OVERRIDABLE` sends complex operands to `call_complex`.
#pragma once

#include <dyn/ops/shape/factories.hpp>
#include <dyn/tensor/complex.hpp>

namespace dyn::detail {

/// Selects an op's overloads of `on_complex`. The op's own type would also select those of its base.
template <class Op>
struct rule_for {};

template <class X>
concept real_or_complex = operand_like<X> || complex_operand<X>;

template <class X>
constexpr operand_type type_of_parts() {
  if constexpr (complex_tensor<X>)
    return {dtype_of<part_type<X>>, false};
  else if constexpr (complex_element<X>)
    return {dtype_of<typename X::value_type>, true};
  else
    return type_of_operand<X>();
}

/// The precision of a complex result. The parts promote as real operands do, and to `float` at least.
template <class... X>
using common_part = widened<float_if_integral<type_named<common_type({type_of_parts<X>()...})>>>;

/// The complex tensor with these parts, which are broadcast to one shape.
template <class R>
complex_of<R> paired(tensor<R> real_part, tensor<R> imaginary_part) {
  extents sizes = sizes_of(real_part);
  if (!broadcast_with(sizes, sizes_of(imaginary_part))) {
    fail<shape_error>({"complex: the shapes ", sizes_of(real_part), " and ", sizes_of(imaginary_part),
                       " do not broadcast; each pair of sizes must be equal or hold a 1"});
  }
  const auto whole = [&](tensor<R>& part) {
    return same(sizes_of(part), sizes) ? settle(std::move(part))
                                       : settle(dyn::expand(std::move(part), shape(sizes), {}));
  };
  return from_parts<R>(whole(real_part), whole(imaginary_part));
}

/// A real tensor or number as a `tensor<R>`.
template <class R, operand_like X>
tensor<R> as_part(const X& x) {
  if constexpr (scalar_like<X>)
    return dyn::full<R>({}, x, {});
  else if constexpr (tensor_of<X, R>)
    return x;
  else
    return dyn::cast<R>(x, {});
}

/// Any operand as a complex tensor with parts of `R`.
template <class R, real_or_complex X>
complex_of<R> as_complex(const X& x) {
  if constexpr (complex_tensor<X>)
    return from_parts<R>(settle(as_part<R>(re(x))), settle(as_part<R>(im(x))));
  else if constexpr (complex_element<X>)
    return paired<R>(as_part<R>(x.real()), as_part<R>(x.imag()));
  else
    return paired<R>(as_part<R>(x), as_part<R>(0));
}

/// An operand at the precision `R`. A real one stays real, which saves the work on a zero imaginary part.
template <class R, real_or_complex X>
auto promoted(const X& x) {
  if constexpr (complex_operand<X>)
    return as_complex<R>(x);
  else
    return as_part<R>(x);
}

/// The device of the first of these that is a tensor on one.
template <class... X>
device_id device_among(const X&... operands) {
  device_id found = 0;
  const auto look_at = [&]<class Y>([[maybe_unused]] const Y& y) {
    if constexpr (complex_tensor<Y>)
      found = found != 0 ? found : access::data(re(y)).device;
    else if constexpr (tensor_like<Y>)
      found = found != 0 ? found : access::data(y).device;
  };
  (look_at(operands), ...);
  return found;
}

/// The kind of Eigen object, such as a matrix or an array, that the op would give in Eigen.
template <class Op, class... Args>
constexpr eigen_form form_of_result() {
  const eigen_form forms[] = {form_of<Args>..., eigen_form::none};
  if (!std::derived_from<Op, families::pointwise>) return form_after(Op::name, forms[0], forms[1]);
  eigen_form all = eigen_form::none;
  for (const eigen_form each : forms) all = pointwise_form(all, each);
  return all;
}

/// `check_columns`, for operands that may be complex.
template <class... X>
void check_complex_columns([[maybe_unused]] std::string_view op, [[maybe_unused]] const X&... operands) {
  if constexpr ((has_two_dimensions(form_of<X>) || ...)) {
    const auto real_part = []<class Y>(const Y& y) -> decltype(auto) {
      if constexpr (complex_tensor<Y>)
        return tensor_formed_like<part_type<Y>, Y>(re(y));
      else
        return (y);
    };
    check_columns(op, real_part(operands)...);
  }
}

template <class Op, class... Args>
auto call_complex(const Args&... args) {
  constexpr bool has_rule = requires { on_complex(rule_for<Op>{}, args...); };
  static_assert(has_rule,
                "dyn: this op does not take these complex operands. Apply it to real(z), imag(z) or abs(z); "
                "beside a complex tensor, an any_tensor needs as<T>() and an Eigen array needs dyn::from");
  if constexpr (has_rule) {
    if constexpr (std::derived_from<Op, families::pointwise>) check_complex_columns(Op::name, args...);
    const making_on there(device_among(args...));  // for the constants that a rule makes
    auto result = on_complex(rule_for<Op>{}, args...);
    if constexpr (complex_tensor<decltype(result)>)
      return complex_in_form<part_type<decltype(result)>, form_of_result<Op, Args...>()>(std::move(result));
    else
      return result;
  }
}

}  // namespace dyn::detail
