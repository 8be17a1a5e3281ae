// `allow_in_graph` for a callable: it runs at once, between two graphs, and the tracer does not look inside.
#pragma once

#include <dyn/ops/apply.hpp>
#include <dyn/trace/contexts.hpp>
#include <dyn/trace/opaque.hpp>
#include <functional>
#include <optional>
#include <tuple>

namespace dyn {

namespace detail {

/// The default shape rule: the tensor arguments broadcast.
struct broadcast_shapes {};

template <class X>
struct opaque_argument {
  using type = std::unwrap_ref_decay_t<X>;
};
template <tensor_like X>
struct opaque_argument<X> {
  using type = tensor<element_of<X>>;
};

/// What `allow_in_graph` returns. Its copies share the callable.
template <class Fn, class ShapeFn>
class opaque_callable {
  struct shared {
    Fn fn;
    ShapeFn shape_fn;
    std::string name;

    template <class... Args>
    auto call(const shape& expected, Args&&... args) {
      using result = std::invoke_result_t<Fn&, Args...>;
      const tensor<element_of<result>> value = std::invoke(fn, std::forward<Args>(args)...);

      if (value.shape() != expected) {
        fail<shape_error>({name, ": the callable returned the shape ", extents_of(value.shape()),
                           ", but its shape rule gave ", extents_of(expected),
                           "; pass allow_in_graph a shape function that matches it"});
      }
      return value;
    }
  };

 public:
  opaque_callable(Fn fn, std::string name, ShapeFn shape_fn, std::source_location where)
      : shared_(std::make_shared<shared>(shared{std::move(fn), std::move(shape_fn), std::move(name)})),
        where_(where) {
    if (shared_->name.empty()) fail<error>({"allow_in_graph: the name is empty; give the node a name"});
  }

  template <class... Args>
  tensor_like auto operator()(Args&&... args) const {
    static_assert(!(complex_tensor<Args> || ...),
                  "dyn::allow_in_graph: pass a complex tensor as real(z) and imag(z)");
    using result = std::invoke_result_t<Fn&, typename opaque_argument<Args>::type&...>;
    static_assert(tensor_like<result>, "dyn::allow_in_graph: the callable must return one tensor");
    using value = tensor<element_of<result>>;
    const shape expected = result_shape(args...);
    check_sizes(shared_->name, extents_of(expected));
    // Only its own ops can be frozen, so an export traces them as it does any others.
    const bool is_traced = this_thread.recording == nullptr || this_thread.recording->context == nullptr;
    operand operands[1 + sizeof...(Args)];
    std::size_t count = 0;
    std::tuple<typename opaque_argument<Args>::type...> arguments{std::forward<Args>(args)...};
    return std::apply(
        [&](auto&... each) {
          [[maybe_unused]] const auto add = [&]<class X>([[maybe_unused]] const X& x) {
            if constexpr (tensor_like<X>) operands[count++] = tensor_operand(x);
          };
          (add(each), ...);
          std::optional<opaque_scope> alone;
          if (!is_traced)
            alone.emplace(shared_->name, span(operands, count), value::dtype(), extents_of(expected), where_);
          return value(shared_->call(expected, each...));
        },
        arguments);
  }

  /// The wrapped callable.
  const Fn& original() const { return shared_->fn; }

 private:
  template <class... Args>
  shape result_shape(const Args&... args) const {
    [[maybe_unused]] const auto shape_if_tensor = []<class X>([[maybe_unused]] const X& x) {
      if constexpr (tensor_like<X>)
        return std::tuple<shape>(x.shape());
      else
        return std::tuple<>();
    };
    return std::apply(
        [&](const auto&... shapes) -> shape {
          if constexpr (std::same_as<ShapeFn, broadcast_shapes>) {
            const std::array<const extents*, sizeof...(shapes)> sizes{&extents_of(shapes)...};
            return infer_shape({.name = shared_->name}, sizes, {});
          } else {
            static_assert(std::is_invocable_r_v<shape, ShapeFn&, decltype(shapes)...>,
                          "dyn::allow_in_graph: the shape function must take a dyn::shape for each tensor "
                          "argument, and return one");
            return shared_->shape_fn(shapes...);
          }
        },
        std::tuple_cat(shape_if_tensor(args)...));
  }

  std::shared_ptr<shared> shared_;
  std::source_location where_;
};

}  // namespace detail

/// A callable that runs on real tensors in a compiled body, without that being a graph break. `explain` shows
/// it as one opaque node called `name`. `shape_fn` gives the result's shape from those of the tensor
/// arguments, and a result that contradicts it throws. While a function is being exported, `fn` is traced
/// through instead.
template <class Fn, class ShapeFn = detail::broadcast_shapes>
detail::opaque_callable<std::decay_t<Fn>, ShapeFn> allow_in_graph(
    Fn&& fn, std::string name, ShapeFn shape_fn = {},
    std::source_location where = std::source_location::current()) {
  return {std::forward<Fn>(fn), std::move(name), std::move(shape_fn), where};
}

}  // namespace dyn
