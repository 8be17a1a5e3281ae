// `allow_in_graph` for a callable: the tracer records one node and does not look inside.
#pragma once

#include <dyn/ops/apply.hpp>
#include <dyn/trace/contexts.hpp>
#include <dyn/trace/opaque.hpp>
#include <functional>
#include <tuple>

namespace dyn {

namespace detail {

/// The default shape rule: the tensor arguments broadcast.
struct broadcast_shapes {};

template <class X>
struct opaque_argument {
  using type = std::unwrap_ref_decay_t<X>;
  using kept = type;
};
template <tensor_like X>
struct opaque_argument<X> {
  using type = tensor<element_of<X>>;
  using kept = std::type_identity<type>;  // the graph holds the tensor
};

template <class X>
bool is_tracked([[maybe_unused]] const X& x) {
  if constexpr (tensor_like<X>)
    return x.requires_grad();
  else
    return false;
}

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

  /// A call, with its own copies of the arguments that are not tensors.
  template <class... Args>
  class pending_call final : public deferred_call {
   public:
    template <class... Given>
    pending_call(std::shared_ptr<shared> owner, const shape& expected, Given&&... given)
        : owner_(std::move(owner)), expected_(expected), kept_(keep<Args>(std::forward<Given>(given))...) {}

   private:
    template <class X, class Given>
    static typename opaque_argument<X>::kept keep([[maybe_unused]] Given&& given) {
      if constexpr (tensor_like<X>)
        return {};
      else
        return std::forward<Given>(given);
    }
    template <class X, class Kept>
    static typename opaque_argument<X>::type restore([[maybe_unused]] Kept& kept,
                                                     [[maybe_unused]] const any_tensor*& next) {
      if constexpr (tensor_like<X>)
        return (next++)->template as<element_of<X>>();
      else
        return std::forward<typename opaque_argument<X>::type>(kept);
    }

    any_tensor call(std::span<const any_tensor> in) override {
      [[maybe_unused]] const any_tensor* next = in.data();
      auto arguments = std::apply(
          [&](auto&... kept) {
            return std::tuple<typename opaque_argument<Args>::type...>{restore<Args>(kept, next)...};
          },
          kept_);
      const auto value =
          std::apply([&](auto&... each) { return owner_->call(expected_, each...); }, arguments);
      require_elements(owner_->name, access::data(value));
      if (value.requires_grad() && is_grad_enabled()) {
        fail<error>(
            {owner_->name,
             ": the callable uses a captured tensor that requires gradients, which an opaque node would "
             "lose; pass that tensor as an argument, or call it under dyn::no_grad"});
      }
      return value;
    }

    std::shared_ptr<shared> owner_;
    shape expected_;
    std::tuple<typename opaque_argument<Args>::kept...> kept_;
  };

 public:
  opaque_callable(Fn fn, std::string name, ShapeFn shape_fn, std::source_location where)
      : shared_(std::make_shared<shared>(shared{std::move(fn), std::move(shape_fn), std::move(name)})),
        where_(where) {
    if (shared_->name.empty()) fail<error>({"allow_in_graph: the name is empty; give the node a name"});
  }

  template <class... Args>
  tensor_like auto operator()(Args&&... args) const {
    using result = std::invoke_result_t<Fn&, typename opaque_argument<Args>::type&...>;
    static_assert(tensor_like<result>, "dyn::allow_in_graph: the callable must return one tensor");
    using value = tensor<element_of<result>>;
    const shape expected = result_shape(args...);
    check_sizes(shared_->name, extents_of(expected));
    // Only its own ops know its derivative, and only they can be frozen, so then they are traced as any
    // others are.
    if (this_thread.recording == nullptr || active_freezer() != nullptr ||
        (is_grad_enabled() && (is_tracked(args) || ...))) {
      std::tuple<typename opaque_argument<Args>::type...> arguments{std::forward<Args>(args)...};
      return std::apply([&](auto&... each) { return value(shared_->call(expected, each...)); }, arguments);
    }
    auto call = make_owned<pending_call<Args...>>(shared_, expected, std::forward<Args>(args)...);
    operand operands[1 + sizeof...(Args)];
    std::size_t count = 1;
    [[maybe_unused]] const auto add = [&]<class X>([[maybe_unused]] X&& x) {
      if constexpr (tensor_like<X>) operands[count++] = tensor_operand(std::forward<X>(x));
    };
    // NOLINTNEXTLINE(bugprone-use-after-move): the call took only the other arguments
    (add(std::forward<Args>(args)), ...);
    return access::wrap<value>(record_opaque(shared_->name, value::dtype(), extents_of(expected),
                                             std::move(call), {operands, count}, where_));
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

/// A callable that is recorded as one opaque node called `name`, and runs on real tensors when the graph
/// does. That may be after the body has returned, so `fn` must not refer to the body's locals. `shape_fn`
/// gives the result's shape from those of the tensor arguments, and a result that contradicts it throws.
/// A call that is exported, or whose gradient is wanted, is traced through instead.
template <class Fn, class ShapeFn = detail::broadcast_shapes>
detail::opaque_callable<std::decay_t<Fn>, ShapeFn> allow_in_graph(
    Fn&& fn, std::string name, ShapeFn shape_fn = {},
    std::source_location where = std::source_location::current()) {
  return {std::forward<Fn>(fn), std::move(name), std::move(shape_fn), where};
}

}  // namespace dyn
