// Finds a back end by its name.
#pragma once

#include <dyn/backend/registry.hpp>

namespace dyn {
namespace detail {

DYN_COLD resolved_backend resolve_backend(const backend_choice& choice) {
  const std::string& name = choice.name();
  if (const backend* callable = choice.callable()) {
    if (!*callable) fail<error>({"compile: the back end is an empty function; pass a callable or a name"});
    return {name, nullptr, *callable};
  }
  if (name == "fused" || name == "inductor") return {name, &make_fused_plan, {}};
  if (name == "eager") return {name, &make_eager_plan, {}};
  fail<error>({"there is no back end \"", name, "\"; the known ones are eager, fused, inductor"});
}

}  // namespace detail

DYN_COLD backend lookup_backend(std::string_view name) {
  const detail::resolved_backend found = detail::resolve_backend(name);
  if (found.built_in == nullptr) return found.custom;
  return [built_in = found.built_in](const graph& g, const backend_args& args) {
    return detail::make_executable(built_in, g, args.options);
  };
}

}  // namespace dyn
