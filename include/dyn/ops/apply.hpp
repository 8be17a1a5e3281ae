// What the function of every op uses to turn its arguments into operands, and its dispatch into a result.
#pragma once

#include <boost/hana/experimental/types.hpp>
#include <cstring>
#include <dyn/ops/op_def.hpp>
#include <dyn/ops/overrides.hpp>
#include <dyn/tensor/expr.hpp>

namespace dyn::detail {

using location = std::source_location;

/// A C++ scalar as an operand. `T` must be the type that the op stores it as.
template <class T>
operand scalar_operand(T value) {
  operand scalar;
  std::memcpy(&scalar.bits, &value, sizeof value);
  return scalar;
}

/// A tensor as an operand. A temporary is consumed, so its buffer may be reused. If `x` is an expression, the
/// graph is offered the kernel compiled for it, unless `Absorbs` says that this op's kernel will include it.
template <bool Absorbs = false, one_tensor X>
operand tensor_operand(X&& x) {
  constexpr bool is_temporary = !std::is_lvalue_reference_v<X> && !std::is_const_v<X> && !cell_like<X>;
  if constexpr (!erased<X> && (!Absorbs || std::is_lvalue_reference_v<X>))
    statement_kernel<std::remove_cvref_t<X>>::offer(x);
  operand tensor{&access::data(x), {}, is_temporary, access::whole(x).past.held()};
  if constexpr (is_temporary)
    tensor.consumed = &access::whole(x);
  else
    tensor.consumed = nullptr;
  return tensor;
}

/// The result of an op that keeps the element type of its first operand.
template <class Op, class X, class... More>
using op_expr = expr<element_of<X>, Op, absorbed<X>, absorbed<More>...>;

/// Records the op or runs it, and gives the result the C++ type `Result`.
template <class Result>
Result apply_op(const op_info& info, std::initializer_list<operand> operands, attribute_values attributes,
                location where) {
  return access::wrap<Result>(dispatch(info, {operands.begin(), operands.size()}, attributes, where));
}

template <one_tensor X>
const extents& sizes_of(const X& x) {
  return access::data(x).view.sizes;
}

/// A list of types. It compiles far faster than a tuple of two hundred types would.
template <class... Types>
using hana_types = boost::hana::experimental::types<Types...>;
template <class... Types>
inline constexpr hana_types<Types...> type_list{};

/// Assigns a variable the result of an in-place update, such as `+=`.
template <class T, tensor_of<T> X>
tensor<T>& update_with(tensor<T>& variable, X&& value) {
  assign_update(access::whole(variable), settle(std::forward<X>(value)));
  return variable;
}

/// The tensor behind an argument that an op may update, or null if the argument is const or temporary.
template <tensor_like X>
tensor<element_of<X>>* variable_of([[maybe_unused]] X&& x) {
  if constexpr (cell_like<X>)  // a parameter or a buffer is writable even when it is const
    return x.defined() ? const_cast<tensor<element_of<X>>*>(&x.value()) : nullptr;
  else if constexpr (std::is_lvalue_reference_v<X> && !std::is_const_v<std::remove_reference_t<X>>)
    return &x;
  else
    return nullptr;
}

/// The op of `size_tensor`. It has no public function, and so is in no area's list.
struct size_op {
  static constexpr std::string_view name = "size";
  static constexpr attribute_spec specs[] = {attr::signed_size::named("value")};
  static constexpr op_form form{.types = dtypes::of<std::int64_t>};
};
inline constexpr op_info size_info{
    .name = size_op::name, .kind = op_kind::size, .result = dtype::int64, .attributes = size_op::specs};
template <class T>
inline constexpr overload_set overloads<size_op, T> = {size_info};

/// A size as a tensor of rank 0, so that a definition can compute with it while it is symbolic.
inline tensor<std::int64_t> size_tensor(sym_int size) {
  return apply_op<tensor<std::int64_t>>(size_info, {}, {&size, 1}, {});
}

inline attribute_values as_attributes(const extents& values) { return {values.begin(), values.size()}; }

}  // namespace dyn::detail
