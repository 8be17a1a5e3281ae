// Ops that are recorded as one node, and planned as the simpler ops that define them.
#pragma once

#include <dyn/ops/apply.hpp>
#include <optional>

namespace dyn {

/// A tensor, or `std::nullopt`. A parameter or buffer with no value counts as none.
template <class T>
struct optional_tensor {
  std::optional<tensor<T>> value;

  // NOLINTBEGIN(google-explicit-constructor)
  optional_tensor() = default;
  optional_tensor(std::nullopt_t /*none*/) {}
  template <detail::tensor_of<T> X>
  optional_tensor(X&& x) {
    if constexpr (detail::cell_like<X>) {
      if (!x.defined()) return;
    }
    value.emplace(std::forward<X>(x));
  }
  template <detail::tensor_of<T> X>
  optional_tensor(const std::optional<X>& x) : value(x) {}
  // NOLINTEND(google-explicit-constructor)
};

namespace detail {

/// A half or bfloat16 is widened on the way into a definition, and rounded once on the way out.
template <class T>
tensor<widened<T>> widen(const any_tensor& x) {
  if constexpr (narrow_float<T>)
    return dyn::cast<float>(x.as<T>());
  else
    return x.as<T>();
}
template <class T>
any_tensor narrow(tensor<widened<T>> x) {
  if constexpr (narrow_float<T>)
    return dyn::cast<T>(std::move(x));
  else
    return x;
}

inline dims as_dims(sym_int set) {
  shape axes;
  for (std::size_t d = 0; d < max_rank; ++d) {
    if (has(static_cast<dim_set>(set), d)) axes.push_back(d);
  }
  return axes;
}

/// A composite defines `name`, `attributes`, `infer` and `define<T, ...>`, which computes it from other ops.
/// Unless it has a derivative, it is differentiated through that definition.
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
               .define = &Op::template define<T, More...>,
               .expand = &trace_definition,
               .derivative = derivative_for<Op, T>()};
  for (dtype& type : info.scalar_types) type = dtype_of<widened<T>>;
  if constexpr (requires { Op::template amend<T, More...>(info); }) Op::template amend<T, More...>(info);
  info.computed = info.demote != nullptr ? info.computed : info.result;
  return info;
}();

}  // namespace detail
}  // namespace dyn
