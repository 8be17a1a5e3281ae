// Options that are given first, and the callables to compile with them later.
#pragma once

#include <dyn/compile/compile.hpp>

namespace dyn {

/// Compiles the callables that it is given, all with the same options.
class decorator {
 public:
  /// Throws on an unknown back end or a bad option.
  explicit decorator(options settings) : settings_(std::move(settings)) { detail::check_options(settings_); }

  /// Compiles `fn` with these options.
  template <class Fn>
  compiled_function<std::decay_t<Fn>> operator()(
      Fn&& fn, std::source_location where = std::source_location::current()) const {
    return dyn::compile(std::forward<Fn>(fn), settings_, where);
  }

 private:
  options settings_;
};

/// Takes the options first and the callable later: `compile({.fullgraph = true})(fn)`.
inline decorator compile(options settings = {}) { return decorator(std::move(settings)); }

/// Takes the back end first and the callable later: `optimize("eager")(fn)`. `settings` must not name another
/// back end.
inline decorator optimize(backend_choice backend = {}, options settings = {}) {
  if (!settings.backend.is_default() &&
      (settings.backend.callable() != nullptr || settings.backend.name() != backend.name())) {
    detail::fail<error>({"optimize: the back end is both \"", backend.name(), "\" and, in the options, \"",
                         settings.backend.name(), "\"; give it once"});
  }
  settings.backend = std::move(backend);
  return decorator(std::move(settings));
}

/// `optimize` with `fullgraph`.
inline decorator optimize_assert(backend_choice backend = {}, options settings = {}) {
  settings.fullgraph = true;
  return optimize(std::move(backend), std::move(settings));
}

}  // namespace dyn
