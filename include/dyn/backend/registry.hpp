// Back ends by name, and the bridge between their public form and a plan.
#pragma once

#include <dyn/backend/options.hpp>
#include <dyn/backend/plan.hpp>

namespace dyn {

/// The back end with this name. Throws if there is none, and lists those there are.
backend lookup_backend(std::string_view name);

namespace detail {

/// A built-in back end: it plans without calling user code, and runs without wrapping its inputs.
using planner = std::unique_ptr<plan> (*)(const graph&);

struct resolved_backend {
  std::string name;
  planner built_in = nullptr;
  backend custom;
};

resolved_backend resolve_backend(const backend_choice& choice);

/// Gives the graph to a user's back end. The plan checks whatever that returns.
std::unique_ptr<plan> make_custom_plan(const resolved_backend& chosen, const graph& g, const frame& example,
                                       const options& settings);

/// A built-in back end in the public form.
executable make_executable(planner built_in, const graph& g, const options& settings);

inline size_policy policy_of(const options& settings) {
  return !settings.dynamic   ? size_policy::once_changed
         : *settings.dynamic ? size_policy::always
                             : size_policy::never;
}

}  // namespace detail
}  // namespace dyn
