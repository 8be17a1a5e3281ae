// The state of a module, an optimizer or a generator as named tensors, and its way back.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/nn/module.hpp>
#include <dyn/ops/random/draw.hpp>
#include <map>

namespace dyn {

/// Tensors by name.
using tensor_map = std::map<std::string, any_tensor>;

/// The keys that did not match in a load that was not strict.
struct load_report {
  std::vector<std::string> missing_keys, unexpected_keys;
};

namespace detail {

/// Compares `given` with the state that is there now. Throws one error that lists everything wrong.
template <class Later>
load_report check_state(const tensor_map& now, const tensor_map& given, bool strict) {
  load_report report;
  std::string missing, extra, misshapen;
  for (const auto& [key, own] : now) {
    const auto found = given.find(key);
    if (found == given.end()) {
      report.missing_keys.push_back(key);
      append(missing, {"\n  missing: ", one_line(key)});
      continue;
    }
    const any_tensor& other = found->second;
    if (access::data(other).is_lost()) require_elements("load_state_dict", access::data(other));
    if (other.shape() != own.shape() ||
        (other.dtype() != own.dtype() && !(other.is_floating_point() && own.is_floating_point()))) {
      append(misshapen, {"\n  ", one_line(key), " is ", other.dtype(), extents_of(other.shape()),
                         ", but must be ", own.dtype(), extents_of(own.shape())});
    }
  }
  for (const auto& [key, other] : given) {
    if (now.contains(key)) continue;
    report.unexpected_keys.push_back(key);
    append(extra, {"\n  unexpected: ", one_line(key)});
  }
  const bool keys_differ = strict && !(missing.empty() && extra.empty());
  const std::string message = join(
      {"load_state_dict: nothing was loaded, since the state does not fit:", strict ? missing + extra : "",
       misshapen, keys_differ ? "\nRename the keys, or pass strict = false to load those that match" : ""});
  if (keys_differ) fail<error>({message});
  if (!misshapen.empty()) fail<shape_error>({message});
  return report;
}

/// A toolbox that can only convert, so that a program which loads weights compiles no op for gradients.
template <class... Floating>
inline constexpr gradient_ops conversions_of[] = {
    {.to_float = cast_between<float, Floating>(), .from_float = cast_between<Floating, float>()}...};
template <class Later>
inline constexpr gradient_toolbox conversions = conversions_of<later<half, Later>, bfloat16, float, double>;

/// Writes `given` into the cells of `module`, all of them or none.
template <class Module>
load_report load_cells(const Module& module, const tensor_map& now, const tensor_map& given, bool strict) {
  load_report report = check_state<Module>(now, given, strict);
  const no_grad untracked;
  std::vector<std::pair<cell*, ref<tensor_data>>> writes;
  for_each_cell(module, [&](const std::string& key, const std::shared_ptr<cell>& state) {
    const auto found = given.find(key);
    if (found == given.end()) return;
    writes.emplace_back(state.get(),
                        own_elements(convert_floating(conversions<Module>, found->second, state->type)));
  });
  for (auto& [state, elements] : writes) assign_update(state->handle(), std::move(elements));
  return report;
}

}  // namespace detail

/// The parameters and buffers of a module, or the state of an optimizer, by key. It copies no element, and
/// later training does not change it.
template <class Module>
tensor_map state_dict(const Module& module) {
  if constexpr (requires { module.dyn_state(); }) {
    return module.dyn_state();
  } else {
    tensor_map state;
    detail::for_each_cell(module, [&](const std::string& key, const std::shared_ptr<detail::cell>& each) {
      state[key] = detail::access::wrap<any_tensor>(each->handle().data);
    });
    return state;
  }
}

/// Writes a state back, converting between floating types. If a key is missing, extra or misshapen, the error
/// lists them all and nothing changes. Without `strict`, missing and extra keys are only reported.
template <class Module>
load_report load_state_dict(const Module& module, const tensor_map& state, bool strict = true) {
  if constexpr (requires { module.dyn_load(state, strict); })
    return module.dyn_load(state, strict);
  else
    return detail::load_cells(module, dyn::state_dict(module), state, strict);
}

/// A generator's "seed" and "offset".
template <std::same_as<generator> Generator>
tensor_map state_dict(const Generator& source) {
  const auto scalar = [](std::uint64_t bits) {
    return detail::access::wrap<any_tensor>(detail::scalar_tensor(dtype::int64, bits));
  };
  return {{"seed", scalar(source.seed())}, {"offset", scalar(source.offset())}};
}

/// Puts a generator back where it was.
template <std::same_as<generator> Generator>
load_report load_state_dict(Generator& source, const tensor_map& state, bool strict = true) {
  const tensor_map now = dyn::state_dict(source);
  load_report report = detail::check_state<Generator>(now, state, strict);
  const auto number = [&](const char* key) {
    return static_cast<std::uint64_t>(
        (state.contains(key) ? state : now).at(key).template as<std::int64_t>().item());
  };
  Generator loaded(number("seed"));
  loaded.discard(number("offset"));
  source = loaded;
  return report;
}

}  // namespace dyn
