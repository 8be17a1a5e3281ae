// What a compiled body gets for each argument, decided by the argument's type and its traits.
#pragma once

#include <dyn/compile/type_guards.hpp>
#include <dyn/ops/complex/functions.hpp>
#include <dyn/tensor/foreign.hpp>
#include <dyn/trace/call.hpp>
#include <functional>
#include <tuple>

namespace dyn::detail {

template <class T, auto Extents, std::size_t... D>
fixed_tensor<T, Extents[D]...> fixed_proxy(std::index_sequence<D...>);

/// The type of the tensor that stands for an array.
template <class T, class Traits, eigen_form Form>
constexpr auto proxy_type() {
  if constexpr (requires { Traits::extents; }) {
    using fixed =
        decltype(fixed_proxy<T, Traits::extents>(std::make_index_sequence<Traits::extents.size()>{}));
    // Fixed sizes tell a column from a matrix already, so only the meaning of `*` is left to remember.
    return std::type_identity<with_form<fixed, Form == eigen_form::array ? eigen_form::none : Form>>{};
  } else {
    return std::type_identity<tensor_in_form<T, Form>>{};
  }
}

/// An argument that the body gets as it is.
template <class X>
struct untouched_argument {
  using type = X&&;
  static type pass([[maybe_unused]] call_scope& call, [[maybe_unused]] type_guard guard, X&& x) {
    if constexpr (tensor_like<X>) call.name_argument(guard.position, access::handle(x).get());
    return std::forward<X>(x);
  }
};

/// An argument of the type `X`, which is a reference type for an lvalue.
template <class X, class Bare = std::remove_cvref_t<X>>
struct argument : untouched_argument<X> {};

template <class X, foreign_array Bare>
struct argument<X, Bare> {
  using type = typename decltype(proxy_type<foreign_element<X>, traits_of<X>, form_of<Bare>>())::type;
  static type pass(call_scope& call, type_guard guard, const Bare& array) {
    return access::wrap<type>(
        call.lend(guard.position, elements_of(array), container_of(array), guard.fixed_sizes));
  }
};

template <class X, eigen_lazy Bare>
struct argument<X, Bare> {
  using type =
      typename decltype(proxy_type<typename Bare::Scalar, eigen_extents<Bare>, form_of<Bare>>())::type;
  static type pass(call_scope& call, type_guard guard, const Bare& expression) {
    ref<tensor_data> value = settle(dyn::from(expression)).data;
    value->fixed_sizes = guard.fixed_sizes;
    call.name_argument(guard.position, value.get());
    return access::wrap<type>(std::move(value));
  }
};

/// A complex array is lent as pairs of real numbers, of which each part is a view.
template <class X, complex_source Bare>
struct argument<X, Bare> {
  using part = part_type<decltype(dyn::from(std::declval<const Bare&>()))>;
  using type = complex_in_form<part, form_of<Bare>>;
  static type pass([[maybe_unused]] call_scope& call, [[maybe_unused]] type_guard guard, const Bare& array) {
    if constexpr (complex_array<Bare>) {
      const array_ref pairs = as_real_pairs("a complex argument", elements_of(array));
      return dyn::view_as_complex(
          access::wrap<tensor<part>>(call.lend(guard.position, pairs, container_of(array), nullptr)), {});
    } else {
      return dyn::from(array);
    }
  }
};

template <class X, class Field>
struct argument<X, packed_field<Field>> {
  using type = tensor<typename Field::scalar>;
  static type pass(call_scope& call, type_guard guard, const packed_field<Field>& array) {
    ref<tensor_data> copy = array.read();
    this_thread.bytes_copied += copy->buffer->capacity;
    call.name_argument(guard.position, copy.get());
    return access::wrap<type>(std::move(copy));
  }
};

template <class X, class Array>
  requires any_array<Array> || lacks_scalar<Array>
struct argument<X, std::reference_wrapper<Array>> {
  using type = Array&;
  static type pass(call_scope& /*call*/, type_guard /*guard*/, std::reference_wrapper<Array> array) {
    return array.get();
  }
};

template <class X>
using passed = typename argument<X>::type;

/// Whether the body's parameters name containers such as `std::vector<Eigen::Vector3d>`, not tensors.
template <class Fn, class... Args>
concept takes_containers = (of_small_arrays<Args> || ...) && !std::is_invocable_v<Fn&, passed<Args>...>;

/// How `X` reaches a body, given the answer of `takes_containers`.
template <class X, bool TakesContainers>
using argument_for =
    std::conditional_t<TakesContainers && of_small_arrays<X>, untouched_argument<X>, argument<X>>;

template <class Fn, class... Args>
concept can_call =
    std::is_invocable_v<Fn&, typename argument_for<Args, takes_containers<Fn, Args...>>::type...>;

template <class X>
concept becomes_proxy = foreign_array<X> || eigen_lazy<X> || is_packed_field<X> || complex_source<X>;

template <class X>
concept tuple_like = !any_array<X> && requires {
  std::tuple_size<std::remove_cvref_t<X>>::value;
} && (std::tuple_size_v<std::remove_cvref_t<X>> == 0 || requires { std::get<0>(std::declval<X&>()); });

/// What a call returns when its body returns `R`. An expression becomes a plain tensor, and so does a
/// reference to a tensor if it could be a reference to a proxy, which ends with the call.
template <class R, bool HasProxies, class Bare = std::remove_cvref_t<R>>
constexpr auto returned_type() {
  if constexpr (std::is_lvalue_reference_v<R> && !(HasProxies && typed_tensor<R>))
    return std::type_identity<R>{};
  else if constexpr (is_expr<Bare> || is_fixed<Bare> || complex_tensor<Bare>)
    return std::type_identity<tensor<any_element_of<R>>>{};
  else
    return std::type_identity<Bare>{};
}

/// Offers the graph the kernel of each expression that the body returns, alone or in a tuple.
template <class R>
void offer_results([[maybe_unused]] const R& result) {
  if constexpr (tensor_like<R>)
    statement_kernel<R>::offer(result);
  else if constexpr (tuple_like<R>)
    std::apply([](const auto&... each) { (offer_results(each), ...); }, result);
}

}  // namespace dyn::detail
