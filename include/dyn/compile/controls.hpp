// Wrappers that decide how a callable meets the tracer. They take any callable, and they nest.
#pragma once

#include <dyn/compile/compile.hpp>
#include <dyn/trace/contexts.hpp>
#include <tuple>

namespace dyn {

namespace detail {

/// A compiled function, or one in any number of these wrappers.
template <class Fn>
concept has_into = is_compiled<Fn> || Fn::wraps_compiled;

/// Calls `Fn` inside a `Scope`, which is made anew for each call from `Settings`.
template <class Scope, class Fn, class... Settings>
class scoped_callable {
 public:
  explicit scoped_callable(Fn fn, Settings... settings)
      : fn_(std::move(fn)), settings_(std::move(settings)...) {}

  template <class... Args>
    requires std::invocable<Fn&, Args...>
  std::invoke_result_t<Fn&, Args...> operator()(Args&&... args) const {
    [[maybe_unused]] const Scope scope = std::make_from_tuple<Scope>(settings_);
    return std::invoke(fn_, std::forward<Args>(args)...);
  }

  template <class... Args>
    requires has_into<Fn>
  void into(Args&&... args) const {
    [[maybe_unused]] const Scope scope = std::make_from_tuple<Scope>(settings_);
    fn_.into(std::forward<Args>(args)...);
  }
  static constexpr bool wraps_compiled = has_into<Fn>;

  /// The wrapped callable.
  const Fn& original() const { return fn_; }

 private:
  mutable Fn fn_;
  std::tuple<Settings...> settings_;
};

/// Breaks the graph, and then ops run at once.
class eager_scope {
 public:
  eager_scope(const char* control, std::source_location where)
      : recording_(broken(control, where), nullptr) {}

 private:
  static tape*& broken(const char* control, std::source_location where) {
    break_graph({"a callable wrapped in ", control, " was called"}, where);
    return this_thread.recording;
  }
  scoped_value<tape*> recording_;
};

class disabled_scope {
 public:
  explicit disabled_scope(std::source_location where) : eager_("disable", where) {}

 private:
  eager_scope eager_;
  scoped_value<bool> disabled_{this_thread.compiling_disabled, true};
};

struct no_new_plans_scope {
  scoped_value<bool> scope{this_thread.no_new_plans, true};
};

template <class Fn>
using eager_callable = scoped_callable<eager_scope, std::decay_t<Fn>, const char*, std::source_location>;

}  // namespace detail

/// `fn` and all that it calls run eagerly, compiled functions too. In a compiled body it breaks the graph.
template <class Fn>
detail::scoped_callable<detail::disabled_scope, std::decay_t<Fn>, std::source_location> disable(
    Fn&& fn, std::source_location where = std::source_location::current()) {
  return detail::scoped_callable<detail::disabled_scope, std::decay_t<Fn>, std::source_location>(
      std::forward<Fn>(fn), where);
}

/// `fn`'s own ops run eagerly, and compiled functions that it calls still compile. It breaks the graph.
template <class Fn>
detail::eager_callable<Fn> skip(Fn&& fn, std::source_location where = std::source_location::current()) {
  return detail::eager_callable<Fn>(std::forward<Fn>(fn), "skip", where);
}

/// A callable that breaks the graph and runs `fn` on real data.
template <class Fn>
detail::eager_callable<Fn> disallow_in_graph(Fn&& fn,
                                             std::source_location where = std::source_location::current()) {
  return detail::eager_callable<Fn>(std::forward<Fn>(fn), "disallow_in_graph", where);
}

/// Uses the plans that `f`, or any compiled function it calls, already has. Other graphs run eagerly.
template <class Fn>
detail::scoped_callable<detail::no_new_plans_scope, std::decay_t<Fn>> run(Fn&& f) {
  return detail::scoped_callable<detail::no_new_plans_scope, std::decay_t<Fn>>(std::forward<Fn>(f));
}

/// Calls `fn` inside a context made from `settings`: `with<no_grad>(fn)`, `with<record_function>(fn,
/// "name")`.
template <class Context, class Fn, class... Settings>
  requires std::constructible_from<Context, const std::decay_t<Settings>&...>
detail::scoped_callable<Context, std::decay_t<Fn>, std::decay_t<Settings>...> with(Fn&& fn,
                                                                                   Settings&&... settings) {
  return detail::scoped_callable<Context, std::decay_t<Fn>, std::decay_t<Settings>...>(
      std::forward<Fn>(fn), std::forward<Settings>(settings)...);
}

/// `with` for `autocast`, whose options may be in braces: `with<autocast>(fn, {.dtype = dtype::half})`.
template <std::same_as<autocast> Context, class Fn>
detail::scoped_callable<autocast, std::decay_t<Fn>, autocast_options> with(Fn&& fn,
                                                                           autocast_options settings) {
  return detail::scoped_callable<autocast, std::decay_t<Fn>, autocast_options>(std::forward<Fn>(fn),
                                                                               settings);
}

}  // namespace dyn
