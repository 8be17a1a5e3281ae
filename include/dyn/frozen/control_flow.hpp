// Branches and loops that depend on tensors, and neither break a graph nor stop its export.
//
// A compiled function runs them as the plain one does, and ends its graph where it needs a predicate. The
// body is called for each turn, except in a long loop whose turns prove to record the same ops. In an
// exported function each body is traced on tensors without elements, whether it will run or not. So there a
// body may not read elements, nor change what it captures.
#pragma once

#include <dyn/frozen/flow.hpp>
#include <dyn/frozen/results.hpp>
#include <dyn/transforms/reverse/gradients.hpp>

namespace dyn {

namespace detail {

/// What a body gets for a carried tensor.
template <class X>
struct body_parameter_of : std::type_identity<any_tensor> {};
template <tensor_like X>
struct body_parameter_of<X> : std::type_identity<tensor_formed_like<element_of<X>, X>> {};
template <complex_tensor X>
struct body_parameter_of<X>
    : std::type_identity<complex_in_form<part_type<X>, form_of<std::remove_cvref_t<X>>>> {};
template <class X>
using body_parameter = typename body_parameter_of<X>::type;

/// One carried tensor comes back as it is, and several as a tuple.
template <class... X>
using carried_result = std::conditional_t<sizeof...(X) == 1, std::tuple_element_t<0, std::tuple<plain<X>...>>,
                                          std::tuple<plain<X>...>>;

template <class Branch, class... X>
using result_of_branch = plain<std::invoke_result_t<Branch&, body_parameter<X>...>>;

template <class Then, class Else, class... X>
struct both_branches {
  using result = result_of_branch<Then, X...>;
  static_assert(std::same_as<result, result_of_branch<Else, X...>>,
                "dyn::cond: both branches must return the same number of tensors, of the same element types");
};

template <class... Plain, class Fn>
flow_body erased_body(Fn& fn) {
  return [&fn](tensors arguments) { return call_flattened<Plain...>(fn, std::move(arguments)); };
}

/// Whether a body leaves its own members as they are, which a mutable lambda need not.
template <class Fn, class... Args>
concept is_stateless = std::invocable<const std::remove_reference_t<Fn>&, Args...>;

/// What the body of a `scan` gets for its carry or its row: a tensor, or a tuple of them.
template <class X>
struct scan_parameter_of : std::type_identity<plain<X>> {};
template <tensor_like X>
struct scan_parameter_of<X> : std::type_identity<body_parameter<X>> {};
template <class... X>
struct scan_parameter_of<std::tuple<X...>>
    : std::type_identity<std::tuple<typename scan_parameter_of<std::remove_cvref_t<X>>::type...>> {};
template <class A, class B>
struct scan_parameter_of<std::pair<A, B>> : scan_parameter_of<std::tuple<A, B>> {};
template <class X>
using scan_parameter = typename scan_parameter_of<X>::type;

template <class X>
inline constexpr bool is_tensor_or_tuple = tensor_value<X>;
template <class... X>
inline constexpr bool is_tensor_or_tuple<std::tuple<X...>> =
    (is_tensor_or_tuple<std::remove_cvref_t<X>> && ...);
template <class A, class B>
inline constexpr bool is_tensor_or_tuple<std::pair<A, B>> = is_tensor_or_tuple<std::tuple<A, B>>;
template <class X, std::size_t N>
inline constexpr bool is_tensor_or_tuple<std::array<X, N>> = is_tensor_or_tuple<X>;

/// The operands are moved out of the caller's temporaries, so that those are not stored.
template <class... X>
flow_call flow_of(flow_kind kind, X&&... x) {
  flow_call call{{.kind = kind, .bodies = {}}};
  call.has_user_code = true;
  (append_parts(call.carried, plain<X>(std::forward<X>(x))), ...);
  return call;
}

}  // namespace detail

/// `then_fn(x...)` if the one element of `pred` is not zero, else `else_fn(x...)`. Only that branch runs.
/// Both return a tensor or a tuple of them, of the same types and shapes.
template <detail::one_tensor Pred, class Then, class Else, detail::tensor_value... X>
detail::result_of_branch<Then, X...> cond(Pred&& pred, Then&& then_fn, Else&& else_fn, X&&... x) {
  using result = typename detail::both_branches<Then, Else, X...>::result;
  detail::flow_call call = detail::flow_of(detail::flow_kind::cond, std::forward<X>(x)...);
  call.form.has_head = true;
  call.head = detail::plain<Pred>(std::forward<Pred>(pred));
  call.bodies[0] = detail::erased_body<detail::body_parameter<X>...>(then_fn);
  call.bodies[1] = detail::erased_body<detail::body_parameter<X>...>(else_fn);
  return detail::unflattened<result>(detail::apply_flow(std::move(call)));
}

/// `cond` for a predicate that is a plain `bool`. Only that branch is called, or traced.
template <std::same_as<bool> Pred, class Then, class Else, detail::tensor_value... X>
detail::result_of_branch<Then, X...> cond(Pred pred, Then&& then_fn, Else&& else_fn, X&&... x) {
  using result = typename detail::both_branches<Then, Else, X...>::result;
  return detail::unflattened<result>(
      pred ? detail::flattened(std::invoke(then_fn, detail::body_parameter<X>(std::forward<X>(x))...))
           : detail::flattened(std::invoke(else_fn, detail::body_parameter<X>(std::forward<X>(x))...)));
}

/// `x... = body_fn(x...)` for as long as the one element of `cond_fn(x...)` is not zero. The body keeps each
/// tensor's type and shape. Several tensors come back as a tuple.
template <class Cond, class Body, detail::tensor_value... X>
  requires(sizeof...(X) != 0)
detail::carried_result<X...> while_loop(Cond&& cond_fn, Body&& body_fn, X&&... x) {
  static_assert(detail::one_tensor<std::invoke_result_t<Cond&, detail::body_parameter<X>...>>,
                "dyn::while_loop: the test must return a tensor with one element, such as dyn::any(x > 0)");
  detail::flow_call call = detail::flow_of(detail::flow_kind::while_loop, std::forward<X>(x)...);
  call.keeps_state = !detail::is_stateless<Cond, detail::body_parameter<X>...> ||
                     !detail::is_stateless<Body, detail::body_parameter<X>...>;
  call.bodies[0] = detail::erased_body<detail::body_parameter<X>...>(cond_fn);
  call.bodies[1] = detail::erased_body<detail::body_parameter<X>...>(body_fn);
  return detail::unflattened<detail::carried_result<X...>>(detail::apply_flow(std::move(call)));
}

/// `x... = body_fn(x...)`, `count` times: an integer, a size, or a tensor of one integer. A body that takes
/// one more argument gets the turn's number first, as an int64 tensor of rank 0.
template <class Count, class Body, detail::tensor_value... X>
  requires(sizeof...(X) != 0)
detail::carried_result<X...> for_loop(const Count& count, Body&& body_fn, X&&... x) {
  detail::flow_call call = detail::flow_of(detail::flow_kind::for_loop, std::forward<X>(x)...);
  if constexpr (detail::tensor_like<Count>) {
    static_assert(std::integral<detail::element_of<Count>>, "dyn::for_loop: the count must be an integer");
    call.form.has_head = true;
    call.head = count;
  } else if constexpr (detail::erased<Count>) {
    if (count.is_floating_point())
      detail::fail<error>({"for_loop: the count holds ", count.dtype(), ", but must be an integer"});
    call.form.has_head = true;
    call.head = count;
  } else {
    static_assert(detail::size_like<Count>,
                  "dyn::for_loop: the count must be an integer, a size or a tensor");
    call.form.count = count;
  }
  if constexpr (std::invocable<Body&, detail::body_parameter<X>...>) {
    call.keeps_state = !detail::is_stateless<Body, detail::body_parameter<X>...>;
    call.bodies[0] = detail::erased_body<detail::body_parameter<X>...>(body_fn);
  } else {
    static_assert(std::invocable<Body&, tensor<std::int64_t>, detail::body_parameter<X>...>,
                  "dyn::for_loop: the body must take the carried tensors, by value or const reference, and "
                  "may take the turn's number before them, as a dyn::tensor<std::int64_t>");
    call.form.takes_index = true;
    call.keeps_state = !detail::is_stateless<Body, tensor<std::int64_t>, detail::body_parameter<X>...>;
    call.bodies[0] = detail::erased_body<tensor<std::int64_t>, detail::body_parameter<X>...>(body_fn);
  }
  return detail::unflattened<detail::carried_result<X...>>(detail::apply_flow(std::move(call)));
}

/// Goes along dimension 0 of `xs`: `[carry, y] = body_fn(carry, x)` for each row `x`. Returns the last carry,
/// and the outputs stacked along a new dimension 0. The carry, `xs` and the output may each be a tuple of
/// tensors.
template <class Body, class Carry, class Rows>
  requires detail::is_tensor_or_tuple<Carry> && detail::is_tensor_or_tuple<Rows>
auto scan(Body&& body_fn, const Carry& initial, const Rows& xs) {
  using carry = detail::scan_parameter<Carry>;
  using row = detail::scan_parameter<Rows>;
  static_assert(std::invocable<Body&, carry, row>,
                "dyn::scan: the body must take the carry and a row, by value or const reference");
  using given = detail::plain<std::invoke_result_t<Body&, carry, row>>;
  static_assert(
      requires {
        requires std::tuple_size<given>::value == 2 &&
                         std::same_as<std::tuple_element_t<0, given>, detail::plain<Carry>>;
      },
      "dyn::scan: the body must return a pair of the next carry, with the element types of the first, and an "
      "output");
  detail::flow_call call = detail::flow_of(detail::flow_kind::scan);
  detail::append_results(call.carried, initial);
  const std::size_t carried = call.carried.size();
  detail::append_results(call.carried, xs);
  call.form.scanned = static_cast<detail::id>(call.carried.size() - carried);
  static_assert(!std::same_as<row, std::tuple<>>,
                "dyn::scan: there must be a tensor to go along; otherwise use dyn::for_loop");
  call.keeps_state = !detail::is_stateless<Body, carry, row>;
  call.bodies[0] = detail::erased_body<carry, row>(body_fn);
  auto [last, outputs] = detail::unflattened<given>(detail::apply_flow(std::move(call)));
  return std::pair{std::move(last), std::move(outputs)};
}

}  // namespace dyn
