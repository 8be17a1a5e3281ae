// Ops that are recorded as one node, and planned as the simpler ops that define them.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/ops/cast.hpp>

namespace dyn::detail {

/// An operand that holds `From`, as `To`.
template <class To, class From>
tensor<To> converted(const any_tensor& x) {
  if constexpr (std::same_as<To, From>)
    return x.as<To>();
  else
    return dyn::cast<To>(x.as<From>());
}

/// `x`, which holds `T`, with half and bfloat16 converted to `float`. `narrow` rounds back, once, at the end.
template <class T>
tensor<widened<T>> widen(const any_tensor& x) {
  return converted<widened<T>, T>(x);
}
template <class T>
any_tensor narrow(tensor<widened<T>> x) {
  if constexpr (narrow_float<T>)
    return dyn::cast<T>(std::move(x));
  else
    return x;
}

/// Whether ops are running one by one, and are not being recorded. A definition can then look at the elements
/// of a tensor, to skip work that would change nothing.
inline bool runs_at_once() { return this_thread.recording == nullptr; }

/// Whether a transform is running the definition, and so may differentiate it in place of the op's own
/// derivative.
inline bool is_being_transformed() { return this_thread.keeps_operands; }

/// The axes in an attribute that holds them as bits.
inline dims as_dims(sym_int set) {
  shape axes;
  for (std::size_t d = 0; d < max_rank; ++d) {
    if (has(static_cast<dim_set>(set), d)) axes.push_back(d);
  }
  return axes;
}

/// The operands of a definition that computes in `T`. A C++ scalar is a tensor of rank 0 among them.
template <class T>
struct inputs {
  std::span<const any_tensor> untyped;  // for those of another type, such as labels

  tensor<T> operator[](std::size_t k) const { return untyped[k].template as<T>(); }
  tensor<T> back() const { return untyped.back().template as<T>(); }
  std::size_t size() const { return untyped.size(); }
};

// A composite has a `name`, `attributes`, a `form`, a shape rule `infer`, and `define`, which computes it
// from other ops. Unless it has a derivative, it is differentiated through that definition. `define` runs on
// symbolic sizes, so it reads them with `size_of`. The op's base, one of the two below, gives the signature
// of `define`.
namespace families {

/// `template <class T> static tensor<T> define(inputs<T>, attributes)`, where `T` is `float` or `double`.
/// Operands of other types are cast to `T` for it, and its result is cast back.
struct formula {
  static constexpr decltype(op_info::infer) infer = nullptr;  // the operands broadcast
};

/// `template <erased Tensor> static Tensor define(std::span<const Tensor>, attribute_values)`. It applies
/// only views and joins, which have no kernels, so it is compiled once for all element types.
struct rearrangement {};

// An op with neither base sees its operands as they are, and gets their types as template arguments:
// `template <class Result, class... From> static any_tensor define(std::span<const any_tensor>,
// attribute_values)`.

}  // namespace families

/// Runs the definition of a formula whose result holds `T`, and whose tensors hold `T` or one of `From`.
template <class Op, class T, class... From>
any_tensor run_formula(std::span<const any_tensor> in, attribute_values values) {
  using wide = widened<T>;
  any_tensor cast[max_typed_operands];
  if constexpr (!std::same_as<T, wide> || (!std::same_as<From, wide> || ...)) {
    for (std::size_t k = 0; k < in.size(); ++k) {
      const auto cast_from = [&]<class S>(S /*type*/) {
        if (in[k].dtype() == dtype_of<S>) access::whole(cast[k]) = settle(converted<wide, S>(in[k]));
        return in[k].dtype() == dtype_of<S>;
      };
      if (!(cast_from(T{}) || ... || cast_from(From{}))) access::whole(cast[k]) = access::whole(in[k]);
    }
    in = {cast, in.size()};
  }
  if constexpr (Op::form.most_attributes != 0)  // a list, and not one struct
    return narrow<T>(Op::define(inputs<wide>{in}, values));
  else
    return narrow<T>(Op::define(inputs<wide>{in}, Op::attributes::of(values)));
}

template <class Op, class T, class... From>
constexpr decltype(op_info::define) definition_of() {
  if constexpr (std::derived_from<Op, families::formula>)
    return &run_formula<Op, T, From...>;
  else if constexpr (std::derived_from<Op, families::rearrangement>)
    return &Op::template define<any_tensor>;
  else
    return &Op::template define<T, From...>;
}

/// The `op_info` of a composite. It stores C++ scalars as `widened<T>`. If the op has an `amend<T,
/// From...>(op_info&)`, that can change any field.
template <class Op, class T, class... From>
inline constexpr op_info composite_info = [] {
  op_info info{.name = Op::name,
               .kind = op_kind::composite,
               .result = dtype_of<T>,
               .attributes = specs_of<typename Op::attributes>,
               .infer = Op::infer,
               .computed = dtype_of<T>,
               .define = definition_of<Op, T, From...>(),
               .expand = &trace_definition,
               .derivative = derivative_for<Op, T>()};
  for (dtype& type : info.scalar_types) type = dtype_of<widened<T>>;
  if constexpr (requires { Op::template amend<T, From...>(info); }) Op::template amend<T, From...>(info);
  return info;
}();

/// A composite whose `define` takes only one type. Any other composite must specialise `overloads` itself.
template <class Op>
concept plain_composite =
    std::derived_from<Op, families::rearrangement> || requires { &Op::template define<float>; };

template <plain_composite Op, class T>
inline constexpr overload_set overloads<Op, T> = {with_narrow_derivative<Op, T>(composite_info<Op, T>)};

/// Records a composite that needs a floating operand, and keeps its type.
template <class Op, class X>
op_expr<Op, X> apply_composite(span<const operand> operands, attribute_values attributes, location where) {
  static_assert(floating<element_of<X>>,
                "dyn: this op needs a floating tensor; convert it with dyn::cast<float>");
  return access::wrap<op_expr<Op, X>>(
      dispatch(composite_info<Op, float_if_integral<element_of<X>>>, operands, attributes, where));
}

}  // namespace dyn::detail
