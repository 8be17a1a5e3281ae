// A user's own pointwise op, which is recorded, fused and differentiated like a built-in one.
#pragma once

#include <algorithm>
#include <dyn/compile/rules.hpp>
#include <dyn/ops/typed_call.hpp>
#include <optional>
#include <tuple>

namespace dyn {

namespace detail {

template <class F>
concept has_backward = !requires {
  { F::backward } -> std::same_as<const no_derivative&>;
};

template <class F>
constexpr bool is_taken() {
  return std::any_of(rule_map<F>.begin(), rule_map<F>.end(),
                     [](const rules::entry& known) { return known.name == F::name; });
}

namespace families {
/// The op of the user's `F` on `Count` operands.
template <class F, std::size_t Count>
struct custom : real {
  static constexpr std::string_view name = F::name;
  static constexpr std::uint32_t cost = F::cost;
  static constexpr bool wide_scalars = true;

  template <class Packet, class... More>
  [[gnu::flatten]] DYN_INLINE static Packet apply(Packet first, More... more) {
    static_assert(
        requires {
          { F::forward(first, more...) } -> std::convertible_to<Packet>;
        },
        "dyn::pointwise_function: forward must be static, take one auto parameter for each operand, "
        "and return a number; turn a comparison into one with where(condition, 1, 0)");
    return F::forward(first, more...);
  }
};
}  // namespace families

template <has_backward F, std::size_t Count>
struct derivative<families::custom<F, Count>> {
  static constexpr unsigned every_operand = reads_operand(Count) - 1;
  static constexpr unsigned reads[] = {every_operand, every_operand, every_operand};

  template <class T, unsigned Scalars>
  static void backward(backward_step& step) {
    give_all<T, Scalars>(step, std::make_index_sequence<Count>{});
  }

 private:
  template <class T, unsigned Scalars, std::size_t... K>
  static void give_all(backward_step& step, std::index_sequence<K...> /*operands*/) {
    const tensor<T> grad = step.grad<T>();
    const tensor<T> operands[] = {
        as_tensor(formula_operand<families::pointwise, T, Scalars, K, every_operand>(step))...};
    auto gradients = as_tuple(F::backward(grad, operands[K]...));
    static_assert(std::tuple_size_v<decltype(gradients)> == Count,
                  "dyn::pointwise_function: backward must return a tuple with one entry for each operand");
    (give<T>(step, K, std::move(std::get<K>(gradients))), ...);
  }

  template <class X>
  static auto as_tuple(X returned) {
    if constexpr (tensor_like<X>)
      return std::tuple<X>(std::move(returned));
    else
      return returned;
  }

  template <class T, class X>
  static void give([[maybe_unused]] backward_step& step, [[maybe_unused]] std::size_t k,
                   [[maybe_unused]] X gradient) {
    if constexpr (!std::same_as<X, std::nullopt_t>) {
      static_assert(
          tensor_of<X, T>,
          "dyn::pointwise_function: each gradient must be std::nullopt or a tensor of the operands' type");
      if (step.wants(k)) step.give(k, std::move(gradient));
    }
  }
};

}  // namespace detail

/// The base of a custom pointwise op: `struct F : dyn::pointwise_function<F>`, called as `F::apply(x, ...)`.
///
/// `F` has a `static constexpr std::string_view name`, and `static auto forward(auto x, ...)`, which computes
/// on packets of `float` or `double`. It may have `static auto backward(auto grad, auto x, ...)`, which
/// computes on tensors and returns the one gradient, or a tuple with an entry for each operand, where
/// `std::nullopt` means none. docs/custom-ops.md has examples.
template <class F>
struct pointwise_function {
  /// Cycles for each packet, roughly. It decides what is worth computing twice, and worth a second thread.
  static constexpr std::uint32_t cost = 8;
  static constexpr detail::no_derivative backward{};

  /// Applies the op to one, two or three operands. They broadcast, and all but one may be scalars.
  template <detail::tensor_like X>
  static auto apply(X&& x, std::source_location where = std::source_location::current()) {
    return record(where, std::forward<X>(x));
  }
  template <class A, class B>
    requires detail::operands<A, B>
  static auto apply(A&& a, B&& b, std::source_location where = std::source_location::current()) {
    return record(where, std::forward<A>(a), std::forward<B>(b));
  }
  template <class A, class B, class C>
    requires detail::operands<A, B, C>
  static auto apply(A&& a, B&& b, C&& c, std::source_location where = std::source_location::current()) {
    return record(where, std::forward<A>(a), std::forward<B>(b), std::forward<C>(c));
  }
  /// Applies the op where some operands are `any_tensor`s.
  template <class... X>
    requires(detail::erased<X> || ...)
  static any_tensor apply(X&&... x) {
    return detail::call_erased<detail::families::custom<F, sizeof...(X)>, typed_apply>(std::forward<X>(x)...);
  }

 private:
  friend F;
  pointwise_function() = default;

  struct typed_apply {
    template <class Op, class... X>
    static auto call(Op /*op*/, X&&... x) {
      return record({}, std::forward<X>(x)...);
    }
  };

  template <class... X>
  static auto record(std::source_location where, X&&... x) {
    static_assert(!detail::is_taken<F>(),
                  "dyn::pointwise_function: dyn already uses this name; choose another");
    if constexpr (disallow<F>::value) {
      // The rule map lists only the built-in ops, so the trait takes effect as a run-time rule.
      if (!detail::run_time_rules.find(F::name)) detail::run_time_rules.set(F::name, false);
    }
    return detail::apply_pointwise<detail::families::custom<F, sizeof...(X)>>(where, std::forward<X>(x)...);
  }
};

}  // namespace dyn
