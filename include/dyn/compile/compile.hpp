// `compile`, and the function object that it returns.
#pragma once

#include <dyn/compile/into.hpp>
#include <dyn/compile/refused_arguments.hpp>
#include <dyn/compile/rules.hpp>
#include <exception>
#include <functional>
#include <memory>

namespace dyn {

namespace detail {

/// Calls `fn` on the proxies of `args`.
template <class Fn, class... Args>
decltype(auto) call_body(call_scope& call, Fn& fn, Args&&... args) {
  return [&]<std::size_t... K>(std::index_sequence<K...>) -> decltype(auto) {
    constexpr bool as_containers = takes_containers<Fn, Args...>;
    using given = std::invoke_result_t<Fn&, typename argument_for<Args, as_containers>::type...>;
    using result = typename decltype(returned_type<given, (becomes_proxy<Args> || ...)>())::type;
    [[maybe_unused]] constexpr const auto& guards =
        type_guards<typename argument_for<Args, as_containers>::type...>;
    return static_cast<result>(std::invoke(
        fn, argument_for<Args, as_containers>::pass(call, guards[K], std::forward<Args>(args))...));
  }(std::index_sequence_for<Args...>{});
}

template <class Fn, class... Args>
constexpr bool check_callable() {
  static_assert(
      can_call<Fn, Args...>,
      "dyn: the compiled function cannot take these arguments, or its body has the error above; check their "
      "number. An array arrives as a "
      "temporary dyn::tensor of its element type, so make its parameter auto or const auto&, not auto& or an "
      "Eigen type; pass std::ref(array) to get the array itself");
  return can_call<Fn, Args...>;
}

/// Runs `body` and then ends the call. If the body throws, what it assigned is still computed.
template <class Body>
decltype(auto) run_call(call_scope& call, Body body) {
  using result = decltype(body());
  try {
    if constexpr (std::is_reference_v<result> || std::is_move_constructible_v<result>) {
      result value = body();
      offer_results(value);
      call.finish();
      return value;
    } else {
      // The result cannot be held while the call ends, so the call ends as it is returned.
      struct finisher {
        call_scope& call;
        int exceptions = std::uncaught_exceptions();
        ~finisher() noexcept(false) {
          if (std::uncaught_exceptions() == exceptions) call.finish();
        }
      } const at_return{call};
      return body();
    }
  } catch (...) {
    call.abandon();
    throw;
  }
}

struct function_access {
  template <class F>
  static const std::shared_ptr<function_state>& state(const F& f) {
    return f.state_;
  }
};

}  // namespace detail

/// What `compile` returns. Its copies share their plans and counts, and many threads can call it at once.
template <class Fn>
class compiled_function {
 public:
  compiled_function(Fn fn, std::shared_ptr<detail::function_state> state)
      : fn_(std::move(fn)), state_(std::move(state)) {}

  /// Does what `fn` does. Arrays reach it as tensors, without a copy.
  template <class... Args>
  decltype(auto) operator()(Args&&... args) const {
    if constexpr (detail::has_refused_argument<Fn, Args...>) {
      return detail::refuse_argument(detail::refused_argument<Fn, Args...>(args...));
    } else if constexpr (detail::check_callable<Fn, Args...>()) {
      detail::call_scope call(state());
      return detail::run_call(call, [&]() -> decltype(auto) {
        return detail::call_body(call, fn_, std::forward<Args>(args)...);
      });
    }
  }

  /// Writes the result into an array or a number, or several results into `std::tie(...)` of those. A target
  /// may be an argument too. It must have its result's shape, or be empty and resizable.
  template <class Targets, class... Args>
  void into(Targets&& out, Args&&... args) const {
    static_assert(
        std::is_lvalue_reference_v<Targets> || detail::tuple_like<Targets> || detail::non_owning<Targets>,
        "dyn: into would write to a temporary that owns its elements; name the target first");
    if constexpr (detail::has_refused_argument<Fn, Args...>) {
      detail::refuse_argument(detail::refused_argument<Fn, Args...>(args...));
    } else if constexpr (detail::check_callable<Fn, Args...>()) {
      detail::call_scope call(state());
      const auto write = [&] {
        detail::run_call(call, [&] {
          auto results = detail::deliveries(out, detail::call_body(call, fn_, std::forward<Args>(args)...));
          call.finish(results);
        });
      };
      if constexpr (detail::tuple_like<Targets>)
        std::apply([&](auto&... each) { detail::write_targets(write, each...); }, out);
      else
        detail::write_targets(write, out);
    }
  }

  /// Its counts of calls, compiles, breaks and copied bytes.
  statistics stats() const { return state().record.stats(); }
  /// Why its latest calls could not use its plans, the oldest first.
  std::vector<guard_failure> guard_failures() const { return state().record.latest_failures(); }
  /// Drops its plans, guard failures and counts, for every copy of it.
  void reset() const { state().reset(); }
  /// The wrapped callable.
  Fn& original() const { return fn_; }
  /// Reaches the wrapped callable's members, as in `compiled_model->parameters()`.
  auto* operator->() const { return std::addressof(static_cast<std::unwrap_reference_t<Fn>&>(fn_)); }

 protected:
  compiled_function() = default;

 private:
  friend struct detail::function_access;

  detail::function_state& state() const {
    if (!state_) detail::refuse_empty_function();
    return *state_;
  }

  mutable Fn fn_;  // as in std::function, a mutable lambda can be called through a const object
  std::shared_ptr<detail::function_state> state_;
};

/// Wraps any callable. Its body runs on every call, and its tensor ops run as fused kernels.
template <class Fn>
  requires(!std::same_as<std::decay_t<Fn>, options>)
compiled_function<std::decay_t<Fn>> compile(Fn&& fn, options settings = {},
                                            std::source_location where = std::source_location::current()) {
  return {std::forward<Fn>(fn),
          detail::make_function_state(std::move(settings), op_set(detail::breaking_ops<Fn>), where)};
}

template <class Signature>
class compiled;

namespace detail {
template <class Fn>
Fn* body_type(const compiled_function<Fn>*);

template <class F>
concept is_compiled = requires(std::remove_cvref_t<F>* f) { detail::body_type(f); };

/// A parameter of a type-erased body: an array has become a plain tensor by then.
template <class X>
using erased_parameter = std::conditional_t<becomes_proxy<X>, std::remove_reference_t<passed<X>>, X>;
}  // namespace detail

/// Holds any compiled function of this signature, and shares its plans. By default it is empty.
template <class R, class... Args>
class compiled<R(Args...)> : public compiled_function<std::function<R(detail::erased_parameter<Args>...)>> {
 public:
  compiled() = default;
  template <class Fn>
    requires std::is_invocable_r_v<R, Fn&, detail::erased_parameter<Args>...>
  compiled(const compiled_function<Fn>& f)  // NOLINT(google-explicit-constructor)
      : compiled::compiled_function(f.original(), detail::function_access::state(f)) {}

  /// Whether it holds a function.
  explicit operator bool() const { return detail::function_access::state(*this) != nullptr; }
};

}  // namespace dyn
