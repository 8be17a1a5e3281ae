// What the ops that are composed from reductions share.
#pragma once

#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/factories.hpp>

namespace dyn::detail {

template <class Op, class X>
using composite_expr = expr<element_of<X>, Op, absorbed<X>>;

template <class Op, class X>
composite_expr<Op, X> apply_composite(span<const operand> operands, attribute_values attributes,
                                      location where) {
  static_assert(floating<element_of<X>>,
                "dyn: this op needs a floating tensor; convert it with dyn::cast<float>");
  return access::wrap<composite_expr<Op, X>>(
      dispatch(composite_info<Op, float_if_integral<element_of<X>>>, operands, attributes, where));
}

/// Some operands, and after them those optional ones that were given.
class given_operands {
 public:
  template <class... T>
  given_operands(std::initializer_list<operand> required, const optional_tensor<T>&... optional) {
    for (const operand& next : required) add(next);
    ((optional.value ? add(tensor_operand(*optional.value)) : void()), ...);
  }
  void add(const operand& next) { items_[count_++] = next; }
  span<const operand> all() const { return {items_, count_}; }

 private:
  operand items_[max_typed_operands];
  std::size_t count_ = 0;
};

/// The tensor that an op may update in place of an argument, or null if that is const or temporary.
template <tensor_like X>
tensor<element_of<X>>* variable_of([[maybe_unused]] X&& x) {
  if constexpr (cell_like<X>)
    return x.defined() ? const_cast<tensor<element_of<X>>*>(&x.value())
                       : nullptr;  // a cell is always writable
  else if constexpr (std::is_lvalue_reference_v<X> && !std::is_const_v<std::remove_reference_t<X>>)
    return &x;
  else
    return nullptr;
}

/// An operand that holds `From`, as `To`.
template <class To, class From>
tensor<To> converted(const any_tensor& x) {
  if constexpr (std::same_as<To, From>)
    return x.as<To>();
  else
    return dyn::cast<To>(x.as<From>());
}

}  // namespace dyn::detail
