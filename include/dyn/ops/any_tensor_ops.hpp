// The members of `any_tensor` that are ops, and the functions on it that have no op of their own. Every other
// op takes it through its `DYN_OVERRIDABLE`.
#pragma once

#include <dyn/ops/product/dot.hpp>
#include <dyn/ops/random/draw.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/ops/typed_call.hpp>

namespace dyn {

template <class>
any_tensor any_tensor::index(std::initializer_list<index_item> items, std::source_location where) const {
  if (detail::is_complex(dtype())) detail::refuse_complex("index", dtype());
  return detail::visit(dtype(),
                       [&]<class T>(T /*type*/) -> any_tensor { return as<T>().index(items, where); });
}

template <class>
any_tensor any_tensor::operator[](const index_item& item) const {
  return index({item}, {});
}

template <class X>
any_tensor& any_tensor::set(std::initializer_list<index_item> items, const X& value,
                            std::source_location where) & {
  return *this = detail::visit(dtype(), [&]<class T>(T /*type*/) -> any_tensor {
    tensor<T> changed = as<T>();
    return changed.set(items, detail::with_type<T, true>(value), where);
  });
}

namespace detail {

/// `x = x op y`, for compound assignments such as `+=`.
template <class Op, class Y>
any_tensor& update_erased(any_tensor& x, Y&& y) {
  const any_tensor result = intercept<Op>(x, std::forward<Y>(y));
  if (facts_about(result.dtype()).category > facts_about(x.dtype()).category) {
    fail<error>({Op::name, ": the result holds ", result.dtype(), ", which a tensor of ", x.dtype(),
                 " cannot keep; assign the result to change the element type"});
  }
  if (!equal_sizes(access::data(result).view.sizes, access::data(x).view.sizes)) {
    fail<shape_error>({Op::name, ": the result has the shape ", access::data(result).view.sizes, ", not ",
                       access::data(x).view.sizes, "; assign the result to change the shape"});
  }
  any_tensor kept = result.to(x.dtype(), {});
  assign_update(access::whole(x), std::move(access::whole(kept)));
  return x;
}

/// Calls `make(T{})` on the device of `x`. `T` is `Named`, or else the type of `x`, which must be in `Types`.
template <class Named, dtype_set Types, class Make>
any_tensor made_like([[maybe_unused]] std::string_view function, const any_tensor& x, Make make) {
  const making_on there(access::data(x).device);
  if constexpr (std::is_void_v<Named>) {
    if (is_complex(x.dtype())) refuse_complex(function, x.dtype());
    return visit(x.dtype(), [&]<class T>(T type) -> any_tensor {
      if constexpr (Types.contains(dtype_of<T>))
        return make(type);
      else
        refuse_type(function, "the tensor", x.dtype(), Types);
    });
  } else {
    return make(Named{});
  }
}

/// Stands in for an op in `call_erased`, since `dot` has none of its own.
struct dot_function {
  static constexpr std::string_view name = "dot";
  static constexpr op_form form{};
  template <class A, class B>
  static auto call(dot_function /*self*/, A&& a, B&& b, location where) {
    return dyn::dot(std::forward<A>(a), std::forward<B>(b), where);
  }
};

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define DYN_ERASED_UPDATE(symbol, name)                                   \
  template <std::same_as<any_tensor> X, class Y>                          \
    requires detail::operand_like<Y> || detail::erased<Y>                 \
  any_tensor& operator symbol(X & variable, Y && y) {                     \
    return detail::update_erased<op::name>(variable, std::forward<Y>(y)); \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// Compound assignments on `any_tensor`. They keep the variable's shape and element type.
DYN_ERASED_UPDATE(+=, add)
DYN_ERASED_UPDATE(-=, sub)
DYN_ERASED_UPDATE(*=, mul)
DYN_ERASED_UPDATE(/=, div)

#undef DYN_ERASED_UPDATE

/// `cast` of an `any_tensor`. The result is an `any_tensor` too.
template <element To, detail::erased X>
any_tensor cast(const X& x, std::source_location where = std::source_location::current()) {
  return x.template to<To>(where);
}
/// `dot`, where at least one operand is an `any_tensor`.
template <detail::one_tensor A, detail::one_tensor B>
  requires detail::erased<A> || detail::erased<B>
any_tensor dot(const A& a, const B& b, std::source_location where = std::source_location::current()) {
  return detail::call_erased<detail::dot_function, detail::dot_function>(a, b, where);
}
/// The size of an `any_tensor` along `dim`, which stays symbolic in a graph.
template <detail::erased X>
sym_int size_of(const X& t, std::int64_t dim) {
  return t.shape().symbolic(dim);
}
/// Zeros in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::erased X>
any_tensor zeros_like(const X& x, std::source_location where = std::source_location::current()) {
  return detail::made_like<T, detail::dtypes::all>(
      "zeros_like", x, [&]<class U>(U) { return dyn::zeros<U>(x.shape(), where); });
}
/// Ones in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::erased X>
any_tensor ones_like(const X& x, std::source_location where = std::source_location::current()) {
  return detail::made_like<T, detail::dtypes::all>(
      "ones_like", x, [&]<class U>(U) { return dyn::ones<U>(x.shape(), where); });
}
/// `value` repeated in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::erased X, detail::scalar_like Value>
any_tensor full_like(const X& x, Value value, std::source_location where = std::source_location::current()) {
  return detail::made_like<T, detail::dtypes::all>(
      "full_like", x, [&]<class U>(U) { return dyn::full<U>(x.shape(), value, where); });
}
/// `rand` in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::erased X>
any_tensor rand_like(const X& x, generator& source = default_generator(),
                     std::source_location where = std::source_location::current()) {
  return detail::made_like<T, detail::dtypes::floats>(
      "rand_like", x, [&]<class U>(U) { return dyn::rand<U>(x.shape(), source, where); });
}
/// `randn` in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::erased X>
any_tensor randn_like(const X& x, generator& source = default_generator(),
                      std::source_location where = std::source_location::current()) {
  return detail::made_like<T, detail::dtypes::floats>(
      "randn_like", x, [&]<class U>(U) { return dyn::randn<U>(x.shape(), source, where); });
}

}  // namespace dyn
