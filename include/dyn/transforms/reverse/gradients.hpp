// Gradients by reverse mode: the members of a tensor, and `grad` for a function.
#pragma once

#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/tensor/foreign.hpp>
#include <dyn/trace/contexts.hpp>
#include <dyn/transforms/reverse/backward.hpp>
#include <functional>
#include <tuple>

namespace dyn {

/// The same elements, untracked: no gradient flows back through them.
template <detail::tensor_like X>
tensor<detail::element_of<X>> detach(X&& x) {
  if (detail::active_freezer() != nullptr) {  // a frozen graph keeps no handles, so it needs a node for this
    const no_grad untracked;
    return dyn::cast<detail::element_of<X>>(std::forward<X>(x));
  }
  return detail::access::wrap<tensor<detail::element_of<X>>>(detail::settle(std::forward<X>(x)).data);
}
/// The elements of a complex tensor, untracked.
template <detail::complex_tensor X>
tensor<typename X::value_type> detach(const X& z) {
  return detail::from_parts<detail::part_type<X>>(detail::settle(dyn::detach(detail::re(z))),
                                                  detail::settle(dyn::detach(detail::im(z))));
}
/// The elements of an `any_tensor` of a real type, untracked.
template <detail::erased X>
any_tensor detach(const X& x) {
  return detail::visit(x.dtype(),
                       [&]<class T>(T /*type*/) -> any_tensor { return dyn::detach(x.template as<T>()); });
}

template <class T>
tensor<T>& tensor<T>::set_requires_grad(bool required) {
  static_assert(detail::floating<T>,
                "dyn: only a floating tensor can require gradients; convert it with dyn::cast");
  if (handle_.past) *this = dyn::detach(*this);
  if (required) detail::start_history(handle_, dtype(), detail::grad_node::role::leaf);
  return *this;
}

template <class T>
void tensor<T>::backward(const std::optional<tensor>& gradient, bool retain_graph) const {
  const any_tensor seed = gradient ? any_tensor(*gradient) : any_tensor();
  detail::accumulate_gradients(handle_, gradient ? &seed : nullptr, retain_graph);
}

template <class T>
bool tensor<T>::has_grad() const {
  bool found = false;
  if (handle_.past && handle_.past->is_leaf())
    detail::node_of(handle_.past.get())->for_each_share([&](const any_tensor& /*share*/) { found = true; });
  return found;
}

template <class T>
tensor<T> tensor<T>::grad() const {
  std::optional<tensor> total;
  detail::leaf_of("grad", handle_).for_each_share([&](const any_tensor& share) {
    total.emplace(total ? tensor(*total + share.as<T>()) : share.as<T>());
  });
  return total ? std::move(*total) : dyn::zeros_like(*this);
}

template <class T>
void tensor<T>::zero_grad() const {
  detail::drop_gradient(detail::leaf_of("zero_grad", handle_));
}

template <class T>
void tensor<T>::set_grad(const tensor& gradient) const {
  detail::grad_node& leaf = detail::leaf_of("set_grad", handle_);
  if (gradient.shape() != shape()) {
    detail::fail<shape_error>({"set_grad: the gradient has the shape ", gradient.sizes(),
                               ", but must have the tensor's, ", sizes()});
  }
  detail::assign(detail::access::whole(leaf.value), detail::own_elements(gradient));
  if (detail::access::data(leaf.value).pending == nullptr && !detail::may_be_undone())
    return leaf.drop_other_shares();
  // If the graph fails, every thread's share must come back, so an op empties each of the others.
  leaf.for_each_other_share([](any_tensor& share) {
    detail::assign(detail::access::whole(share), detail::own_elements(dyn::zeros<T>({0})));
  });
}

namespace detail {

/// An argument that is differentiated by: a tensor, or a copy of an array.
template <class X>
auto as_target(X&& x) {
  if constexpr (tensor_like<X>) {
    static_assert(floating<element_of<X>>,
                  "dyn::grad: only a floating tensor has a gradient; convert it with dyn::cast");
    tensor<element_of<X>> target(std::forward<X>(x));
    start_history(access::whole(target), target.dtype(), grad_node::role::target);
    return target;
  } else if constexpr (complex_tensor<X>) {
    return from_parts<part_type<X>>(settle(as_target(re(std::as_const(x)))),
                                    settle(as_target(im(std::as_const(x)))));
  } else {
    static_assert(
        foreign_array<X> || eigen_lazy<X> || complex_source<X>,
        "dyn::grad: an argument to differentiate by must be a tensor or an array; for a number, pass "
        "dyn::full<double>({}, value)");
    return as_target(dyn::from(x));
  }
}

/// The real tensors that these consist of.
template <class... X>
auto real_tensors(const X&... x) {
  if constexpr ((complex_tensor<X> || ...)) {
    std::vector<any_tensor> all;
    (append_parts(all, x), ...);
    return all;
  } else {
    return std::array<any_tensor, sizeof...(X)>{x...};
  }
}

/// What `grad` and `value_and_grad` return.
template <class Fn, bool WithValue, std::size_t... By>
class gradient_function {
 public:
  explicit gradient_function(Fn fn) : fn_(std::move(fn)) {}

  template <class... Args>
  auto operator()(Args&&... args) const {
    static_assert(((By < sizeof...(Args)) && ...), "dyn::grad: the call has no argument at that position");
    static_assert(((count<By> == 1) && ...), "dyn::grad: name each position once");
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      std::tuple<decltype(prepare<K>(std::forward<Args>(args)))...> prepared{
          prepare<K>(std::forward<Args>(args))...};
      auto targets = real_tensors(std::get<By>(prepared)...);
      auto value = [&] {
        const enable_grad tracking;
        auto result = std::apply(fn_, std::move(prepared));
        static_assert(tensor_like<decltype(result)>,
                      "dyn::grad: the function must return one tensor, a real scalar");
        return tensor<element_of<decltype(result)>>(std::move(result));
      }();
      const bool tracks = differentiate(any_tensor(value), targets);
      if (WithValue && !tracks && value.requires_grad()) value = dyn::detach(value);

      const any_tensor* next = targets.data();
      std::tuple gradients{take_parts<any_element_of<std::tuple_element_t<By, decltype(prepared)>>>(next)...};
      if constexpr (WithValue && sizeof...(By) == 1)
        return std::tuple{std::move(value), std::get<0>(std::move(gradients))};
      else if constexpr (WithValue)
        return std::tuple<decltype(value), decltype(gradients)>{std::move(value), std::move(gradients)};
      else if constexpr (sizeof...(By) == 1)
        return std::get<0>(std::move(gradients));
      else
        return gradients;
    }(std::index_sequence_for<Args...>{});
  }

 private:
  template <std::size_t K>
  static constexpr std::size_t count = ((K == By ? 1 : 0) + ...);

  template <std::size_t K, class X>
  static decltype(auto) prepare(X&& x) {
    if constexpr (count<K> != 0)
      return formed_like<X>(as_target(std::forward<X>(x)));
    else
      return std::forward<X>(x);
  }

  mutable Fn fn_;
};

}  // namespace detail

/// The function that gives the gradient of the scalar `fn(args...)` by the argument at `First`, or a tuple of
/// gradients for several positions. It nests, and it leaves every `.grad()` as it is.
template <std::size_t First = 0, std::size_t... More, class Fn>
detail::gradient_function<std::decay_t<Fn>, false, First, More...> grad(Fn&& fn) {
  return detail::gradient_function<std::decay_t<Fn>, false, First, More...>(std::forward<Fn>(fn));
}

/// The function that returns `fn`'s value, and then what `grad` gives.
template <std::size_t First = 0, std::size_t... More, class Fn>
detail::gradient_function<std::decay_t<Fn>, true, First, More...> value_and_grad(Fn&& fn) {
  return detail::gradient_function<std::decay_t<Fn>, true, First, More...>(std::forward<Fn>(fn));
}

}  // namespace dyn
