// Back ends by name, and the bridge between their public form and a plan.
#pragma once

#include <dyn/plan/options.hpp>
#include <dyn/plan/plan.hpp>

namespace dyn {

/// Makes a back end known by name. Throws if the name is taken.
void register_backend(std::string name, backend implementation);
/// The names of all back ends, in alphabetical order.
std::vector<std::string> list_backends();
/// The back end with this name. Throws if there is none, and lists those there are.
backend lookup_backend(std::string_view name);

/// A back end that runs each graph with `candidate` and op by op, and throws an error that names the first
/// node at which they differ. The back end called "accuracy" is this for "fused".
backend accuracy_backend(backend candidate);

namespace detail {

/// A built-in back end: it plans without calling user code, and runs without wrapping its inputs.
using planner = owned<plan> (*)(const graph&, const plan_settings&);

/// A back end, once its name has been looked up. Either `built_in` is set, or `custom` and `adapt` are.
struct resolved_backend {
  planner built_in = nullptr;
  backend custom = {};
  /// Gives the graph to `custom`. The plan checks whatever that returns.
  owned<plan> (*adapt)(const backend& custom, const graph& g, const frame& example,
                       const options& settings) = nullptr;
};

owned<plan> make_custom_plan(const backend& custom, const graph& g, const frame& example,
                             const options& settings);

/// A built-in back end in the public form.
executable make_executable(planner built_in, const graph& g, const options& settings);

/// The library's own back ends, in alphabetical order. They refuse a pass that they do not know.
inline constexpr std::string_view built_in_backends[] = {"accuracy", "eager", "fused", "inductor"};

inline bool is_built_in_name(std::string_view name) {
  return any_of(built_in_backends, [&](std::string_view known) { return known == name; });
}
inline bool is_built_in(const backend_choice& choice) {
  return choice.callable() == nullptr && is_built_in_name(choice.name());
}

/// What the mode or the passes ask of a built-in back end. Throws on a pass that it cannot take.
plan_settings settings_of(const options& settings);

inline size_policy policy_of(const options& settings) {
  return !settings.dynamic   ? size_policy::once_changed
         : *settings.dynamic ? size_policy::always
                             : size_policy::never;
}

}  // namespace detail
}  // namespace dyn
