// Products with a function's Jacobian: `jvp` by forward mode, and `vjp` by reverse mode.
#pragma once

#include <dyn/frozen/results.hpp>
#include <dyn/transforms/forward/linearization.hpp>
#include <dyn/transforms/reverse/gradients.hpp>

namespace dyn {

namespace detail {

/// Converts an argument to tensors: an array is copied, and a tuple is converted item by item.
template <class X>
auto as_tensors(const X& x) {
  if constexpr (tensor_value<X>)
    return plain<X>(x);
  else if constexpr (becomes_proxy<X>)
    return dyn::from(x);
  else if constexpr (tuple_like<X>)
    return std::apply([](const auto&... each) { return std::tuple{as_tensors(each)...}; }, x);
  else
    return x;
}

/// A `linearization` that knows the C++ types of the function's result and of its targets.
template <class Result, class... Targets>
struct typed_linearization : linearization<later<any_tensor, Result>> {
  using linearization<later<any_tensor, Result>>::linearization;
  using result = Result;
  /// One gradient as it is, and several as a tuple.
  using gradients =
      std::conditional_t<sizeof...(Targets) == 1, std::tuple_element_t<0, std::tuple<Targets...>>,
                         std::tuple<Targets...>>;
};

template <bool IsTarget, class X>
decltype(auto) target_if(std::string_view transform, X&& x) {
  if constexpr (!IsTarget) {
    return std::forward<X>(x);
  } else if constexpr (erased<X>) {
    if (!x.is_floating_point())
      fail<error>(
          {transform, ": the argument holds ", x.dtype(), ", but only a floating tensor has a derivative"});
    any_tensor target = x;
    start_history(access::whole(target), target.dtype(), grad_node::role::target);
    return any_tensor(std::move(target));
  } else {
    return formed_like<X>(as_target(std::forward<X>(x)));
  }
}

template <std::size_t... Positions>
constexpr std::size_t times_named(std::size_t position, std::index_sequence<Positions...> /*named*/) {
  return ((position == Positions ? 1 : 0) + ... + 0);
}

/// The arguments, with those at the positions `By` made targets.
template <class By, std::size_t... K, class... Args>
auto with_targets(std::index_sequence<K...> /*all*/, std::string_view transform, Args&&... args) {
  return std::tuple<decltype(target_if < times_named(K, By{}) !=
                             0 > (transform, std::forward<Args>(args)))...>{
      target_if < times_named(K, By{}) != 0 > (transform, std::forward<Args>(args))...};
}

/// Calls `fn`, with the arguments at the positions `By` as the targets.
template <std::size_t... By, class Fn, class... Args>
auto linearize(std::index_sequence<By...> /*positions*/, std::string_view transform, bool for_forward_mode,
               Fn& fn, Args&&... args) {
  using positions = std::index_sequence<By...>;
  static_assert(sizeof...(By) != 0 && ((By < sizeof...(Args)) && ...),
                "dyn: the call has no argument at the position that is differentiated by");
  static_assert(((times_named(By, positions{}) == 1) && ...),
                "dyn: name each position to differentiate by once");
  auto prepared =
      with_targets<positions>(std::index_sequence_for<Args...>{}, transform, std::forward<Args>(args)...);
  tensors targets;
  (append_parts(targets, std::as_const(std::get<By>(prepared))), ...);
  const linearizing tracked(for_forward_mode);
  return typed_linearization<plain<decltype(std::apply(fn, std::move(prepared)))>,
                             plain<std::tuple_element_t<By, decltype(prepared)>>...>(
      std::move(targets), flattened(std::apply(fn, std::move(prepared))));
}

/// `linearize` with every argument as a target. `x` is one argument, or a tuple of them.
template <class Fn, class X>
auto linearize_by_all(std::string_view transform, bool for_forward_mode, Fn& fn, const X& x) {
  if constexpr (tuple_like<X>) {
    return std::apply(
        [&]<class... Each>(const Each&... each) {
          return linearize(std::index_sequence_for<Each...>{}, transform, for_forward_mode, fn, each...);
        },
        x);
  } else {
    return linearize(std::index_sequence<0>{}, transform, for_forward_mode, fn, x);
  }
}

/// Checks that there is a floating tensor of the same shape for each of `values`, and gives it that one's
/// element type. `what` is "tangent" or "cotangent".
template <erased Tensor>
std::vector<Tensor> matched(std::string_view transform, std::string_view what, std::vector<Tensor> given,
                            const std::vector<Tensor>& values) {
  if (given.size() != values.size())
    fail<error>({transform, ": there are ", given.size(), " ", what, "s for ", values.size(),
                 " tensors; give one for each. A complex tensor counts as two"});
  for (std::size_t k = 0; k < given.size(); ++k) {
    if (!values[k].is_floating_point()) continue;
    if (!given[k].is_floating_point() || !equal_sizes(sizes_of(given[k]), sizes_of(values[k]))) {
      fail<shape_error>({transform, ": ", what, " ", k, " is ", given[k].dtype(), sizes_of(given[k]),
                         ", but must be floating, of the shape ", sizes_of(values[k])});
    }
    given[k] = convert_floating<Tensor>(given[k], values[k].dtype());
  }
  return given;
}

/// What `vjp` returns beside the result.
template <class Run>
class pullback {
 public:
  explicit pullback(std::shared_ptr<const Run> run) : run_(std::move(run)) {}

  template <class Cotangent>
  typename Run::gradients operator()(const Cotangent& cotangent) const {
    return unflattened<typename Run::gradients>(
        run_->pull(matched("vjp", "cotangent", flattened(as_tensors(cotangent)), run_->outputs())));
  }

 private:
  std::shared_ptr<const Run> run_;
};

}  // namespace detail

/// `fn(x)`, and how fast that changes as `x` moves along `tangent`, by forward mode. For several arguments,
/// both are tuples. `fn` returns a tensor or a tuple of them; one that is not floating gets zeros.
template <class Fn, class X, class Tangent>
auto jvp(Fn&& fn, const X& x, const Tangent& tangent) {
  const auto run = detail::linearize_by_all("jvp", true, fn, x);
  using result = typename decltype(run)::result;
  auto given =
      detail::matched("jvp", "tangent", detail::flattened(detail::as_tensors(tangent)), run.targets());
  const bool tracks = run.tracks() || detail::any_tracked(given);
  auto values = run.outputs(), tangents = run.push(std::move(given), tracks);
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (!values[k].is_floating_point())
      tangents[k] =
          detail::zeros_of<detail::later<any_tensor, Fn>>(values[k].dtype(), detail::sizes_of(values[k]));
  }
  return std::pair{detail::unflattened<result>(std::move(values)),
                   detail::unflattened<result>(std::move(tangents))};
}

/// `fn(x)`, and a function that takes a gradient of that result and gives the gradient by `x`. It can be
/// called any number of times. For several arguments, `x` and the gradients by it are tuples.
template <class Fn, class X>
auto vjp(Fn&& fn, const X& x) {
  using run_type = decltype(detail::linearize_by_all("vjp", false, fn, x));
  const auto run = std::make_shared<const run_type>(detail::linearize_by_all("vjp", false, fn, x));
  return std::pair{detail::unflattened<typename run_type::result>(run->outputs()),
                   detail::pullback<run_type>(run)};
}

}  // namespace dyn
