// Conversion between element types: `cast`, and the casts that come before and after other ops.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/ops/apply.hpp>
#include <dyn/targets/cpu/term.hpp>

namespace dyn {
namespace op {
struct cast {
  static constexpr std::string_view name = "cast";
  static constexpr detail::op_form form{.operands = {takes::exact}, .has_own_result = true};
};
}  // namespace op

/// The tag that `overrides<T>::apply` gets for `cast<To>`.
template <element To>
struct cast_to : op::cast {
  using type = To;
};

namespace detail {

/// The derivative of an op that only changes the type.
inline constexpr derivative_rule passes_gradient{[](backward_step& step) { step.pass_through(); }, {}};

template <class To, class From>
inline constexpr op_info cast_info = [] {
  op_info info{.name = op::cast::name,
               .result = dtype_of<To>,
               .computed = dtype_of<To>,
               .kernel = &kernel_of<term<To, conversion, stream_term<From>>>};
  if constexpr (floating<To> && floating<From>) info.derivative = &passes_gradient;
  return info;
}();

template <class T>
inline constexpr op_info identity_cast_info{.name = op::cast::name,
                                            .kind = op_kind::view,
                                            .result = dtype_of<T>,
                                            .view = [](layout&, attribute_values) { return true; },
                                            .derivative = &passes_gradient};

/// The cast from `From` to `To` that goes before or after an op, or null if the types are the same.
template <class To, class From>
constexpr const op_info* cast_between() {
  if constexpr (std::same_as<To, From>)
    return nullptr;
  else
    return &cast_info<To, From>;
}

template <class To, class From>
constexpr op_overload cast_overload() {
  if constexpr (std::same_as<To, From>)
    return identity_cast_info<To>;
  else
    return cast_info<To, From>;
}
template <class From, class... To>
constexpr overload_set casts_from(std::tuple<To...>* /*types*/) {
  return {cast_overload<To, From>()...};
}
template <class T>
inline constexpr overload_set overloads<op::cast, T> = casts_from<T>(static_cast<element_types*>(nullptr));

/// A floating tensor as another floating type, by way of `float`.
template <class Later = void>
[[gnu::noinline]] any_tensor convert_floating(any_tensor value, dtype type) {
  using wide = later<float, Later>;
  const auto cast_by = [&](const op_info* cast) {
    if (cast == nullptr) return;
    const operand in{&access::data(value), {}, true, access::whole(value).past.get()};
    access::whole(value) = dispatch(*cast, {&in, 1}, {}, {});
  };
  const auto either = [](dtype of, auto pick) {
    return of == dtype::half       ? pick(half{})
           : of == dtype::bfloat16 ? pick(bfloat16{})
           : of == dtype::float64  ? pick(double{})
                                   : nullptr;
  };
  if (value.dtype() == type) return value;
  cast_by(either(value.dtype(), []<class T>(T /*type*/) { return cast_between<wide, T>(); }));
  cast_by(either(type, []<class T>(T /*type*/) { return cast_between<T, wide>(); }));
  return value;
}

/// A symbolic size as a tensor of rank 0, for an op that expects a scalar of `T`.
template <class T>
tensor<T> symbolic_scalar(sym_int size) {
  if constexpr (std::same_as<T, std::int64_t>)
    return size_tensor(size);
  else
    return apply_op<tensor<T>>(cast_info<T, std::int64_t>, {tensor_operand(size_tensor(size))}, {}, {});
}

template <class T, class Arg>
  requires(!std::same_as<T, element_of<Arg>>)
struct term_of<expr<T, op::cast, Arg>> {
  using whole = term<T, conversion, typename term_of<Arg>::type>;
  using type = std::conditional_t<facts_of<whole>.fits_one_kernel(), whole, stream_term<T>>;
};

template <class T, class Arg>
inline constexpr static_shape static_shape_of<expr<T, op::cast, Arg>> =
    static_shape{.exact = true} | static_shape_of<Arg>;

}  // namespace detail

/// The elements as another type. A floating value that an integer cannot hold, or NaN, gives the lowest
/// integer.
template <element To, detail::tensor_like X>
expr<To, op::cast, detail::absorbed<X>> cast(X&& x,
                                             std::source_location where = std::source_location::current()) {
  using from = detail::element_of<X>;
  using result = expr<To, op::cast, detail::absorbed<X>>;
  if constexpr (std::same_as<To, from>) {
    return detail::apply_op<result>(detail::identity_cast_info<To>,
                                    {detail::tensor_operand(std::forward<X>(x))}, {}, where);
  } else {
    constexpr bool absorbs = detail::facts_of<typename detail::term_of<result>::whole>.fits_one_kernel();
    return detail::apply_op<result>(detail::cast_info<To, from>,
                                    {detail::tensor_operand<absorbs>(std::forward<X>(x))}, {}, where);
  }
}

/// `cast` of a type that has `overrides`, which intercept it.
template <element To, detail::overridden X>
auto cast(X&& x) {
  return detail::intercept<cast_to<To>>(std::forward<X>(x));
}
template <class To>
struct detail::function_of<cast_to<To>> {
  template <class X>
  static auto call(cast_to<To> /*op*/, X&& x) {
    return dyn::cast<To>(std::forward<X>(x));
  }
};

}  // namespace dyn
