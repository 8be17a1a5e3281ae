// Derives the overloads of a pointwise op from its `apply`.
#pragma once

#include <dyn/ops/pointwise/signature.hpp>

namespace dyn::detail {

/// A pointwise op on `T` with `Count` operands. `Scalars` has a bit for each that must be a C++ scalar.
template <class Op, class T, std::size_t Count, unsigned Scalars = 0, class = std::make_index_sequence<Count>>
struct pointwise_with;

template <class Op, class T, std::size_t Count, unsigned Scalars, std::size_t... K>
struct pointwise_with<Op, T, Count, Scalars, std::index_sequence<K...>> {
  template <std::size_t Slot, class Element = std::conditional_t<has(Op::conditions, Slot), bool, T>>
  using leaf = std::conditional_t<has(Scalars, Slot), Element, tensor<Element>>;

  static constexpr op_form form{.operands = {{has(Scalars, K)          ? operand_rule::scalar
                                              : has(Op::conditions, K) ? operand_rule::truth
                                                                       : operand_rule::rounded}...},
                                .has_own_result = std::derived_from<Op, families::comparison>};

  static constexpr op_overload overload() {
    op_overload made(pointwise_info<Op, leaf<K>...>, form);
    made.type = dtype_of<T>;
    return with_narrow_derivative<Op, T, Scalars>(made);
  }
};

/// Whether an op takes one operand for each `K`, found by giving it the packets that its kernel would.
template <class Op, class T, std::size_t... K>
constexpr bool applies_to(std::index_sequence<K...> /*operands*/) {
  using lane = simd::lane_of<T>;
  return requires {
    Op::apply(
        std::declval<std::conditional_t<has(Op::conditions, K), simd::mask<lane>, simd::packet<lane>>>()...);
  };
}

/// Empty if the op does not compute in `T`. With no bit in `Scalars` it serves tensors and C++ scalars alike,
/// since a kernel can repeat any operand.
template <class Op, class T, unsigned Scalars = 0, std::size_t Count = 1>
constexpr op_overload pointwise_overload() {
  if constexpr (!std::same_as<typename Op::template computes_in<T>, T> || !Op::template accepts<T> ||
                Count > max_typed_operands)
    return {};
  else if constexpr (applies_to<Op, T>(std::make_index_sequence<Count>{}))
    return pointwise_with<Op, T, Count, Scalars>::overload();
  else
    return pointwise_overload<Op, T, Scalars, Count + 1>();
}

template <std::derived_from<families::pointwise> Op, class T>
inline constexpr overload_set overloads<Op, T> = {pointwise_overload<Op, T>()};

}  // namespace dyn::detail
