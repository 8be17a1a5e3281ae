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

/// A half or bfloat16 is widened on the way into a definition, and rounded once on the way out.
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

/// The axes in an attribute that holds them as bits.
inline dims as_dims(sym_int set) {
  shape axes;
  for (std::size_t d = 0; d < max_rank; ++d) {
    if (has(static_cast<dim_set>(set), d)) axes.push_back(d);
  }
  return axes;
}

/// A composite defines `name`, `attributes`, `form`, `infer` and `define<T, ...>`, which computes it from
/// other ops. Unless it has a derivative, it is differentiated through that definition.
///
/// `define` runs on symbolic sizes: read them with `size_of`. A C++ scalar reaches it as a tensor of rank 0;
/// by default it is stored as `widened<T>`. `amend<T, ...>(op_info&)`, if present, has the last word.
template <class Op, class T, class... More>
inline constexpr op_info composite_info = [] {
  op_info info{.name = Op::name,
               .kind = op_kind::composite,
               .result = dtype_of<T>,
               .attributes = Op::attributes,
               .infer = Op::infer,
               .computed = dtype_of<T>,
               .define = &Op::template define<T, More...>,
               .expand = &trace_definition,
               .derivative = derivative_for<Op, T>()};
  for (dtype& type : info.scalar_types) type = dtype_of<widened<T>>;
  if constexpr (requires { Op::template amend<T, More...>(info); }) Op::template amend<T, More...>(info);
  info.computed = info.demote != nullptr ? info.computed : info.result;
  return info;
}();

/// A composite whose `define` takes more types than `T` lists its own overloads.
template <class Op>
concept plain_composite = requires { &Op::template define<float>; };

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
