// Reads and restores the state of a module, an optimizer or a generator as named tensors.
#pragma once

#include <dyn/core/packed.hpp>
#include <dyn/nn/fit_state.hpp>
#include <dyn/nn/module.hpp>
#include <dyn/ops/random/draw.hpp>

namespace dyn {

namespace detail {

/// Removes from `wanted` the keys that an ordinary file leaves out: the other names of a tied weight that is
/// stored once, and batch norm's count, which PyTorch does not insist on either.
template <class Module>
void excuse_absent_keys(const Module& module, const tensor_map& given, tensor_map& wanted) {
  std::map<const cell*, bool> is_given;
  for_each_cell(module, [&](const std::string& key, const std::shared_ptr<cell>& state) {
    is_given[state.get()] |= given.contains(key);
  });
  for_each_cell(module, [&](const std::string& key, const std::shared_ptr<cell>& state) {
    const bool is_count = key == "num_batches_tracked" || key.ends_with(".num_batches_tracked");
    if (!given.contains(key) && (is_count || is_given[state.get()])) wanted.erase(key);
  });
}

/// A load that has passed its checks and made its conversions. Nothing changes until `commit()`, which cannot
/// fail, so several loads can be all or nothing together.
template <class Commit>
struct prepared_load {
  load_report report;
  Commit commit;
};
template <class Commit>
prepared_load(load_report, Commit) -> prepared_load<Commit>;

/// Prepares to write `given` into the cells of `module`. `now` is the module's state.
template <class Module>
auto prepare_cells(const Module& module, tensor_map now, const tensor_map& given, bool strict) {
  excuse_absent_keys(module, given, now);
  fitted_state fitted = fit_state<Module>(now, given, strict);
  const no_grad untracked;
  std::vector<std::pair<std::shared_ptr<cell>, ref<tensor_data>>> writes;
  list<storage*> converted;
  std::size_t converted_bytes = 0;
  for_each_cell(module, [&](const std::string& key, const std::shared_ptr<cell>& state) {
    const auto found = fitted.values.find(key);
    if (found == fitted.values.end()) return;
    ref<tensor_data> elements = own_elements(convert_floating<Module>(found->second, state->type));
    if (found->second.dtype() != state->type && elements->buffer) {
      converted.push_back(elements->buffer.get());
      converted_bytes += elements->buffer->capacity;
    }
    if (const device_id home = state->handle().data->device; elements->device != home)
      elements = on_device(await_elements("load_state_dict", *elements, {}), home);
    writes.emplace_back(state, std::move(elements));
  });
  if (converted_bytes > max_packed_model_bytes) {
    for (storage* const buffer : converted) forbid_packing(*buffer);
  }
  auto commit = [writes = std::move(writes)]() mutable {
    const no_grad not_tracked;
    for (auto& [state, elements] : writes) assign_update(state->handle(), std::move(elements));
  };
  return prepared_load{std::move(fitted.report), std::move(commit)};
}

}  // namespace detail

/// The parameters and buffers of a module, or the state of an optimizer or a schedule, by key. Nothing that
/// happens later changes it, and it copies only elements that another library can write.
template <class Module>
tensor_map state_dict(const Module& module) {
  if constexpr (requires { module.dyn_state(); }) {
    return module.dyn_state();
  } else {
    tensor_map state;
    detail::for_each_cell(module, [&](const std::string& key, const std::shared_ptr<detail::cell>& each) {
      const auto held = detail::access::wrap<any_tensor>(each->handle().data);
      state[key] = detail::access::wrap<any_tensor>(detail::own_elements(held));
    });
    return state;
  }
}

namespace detail {

/// The half of `load_state_dict` that can fail.
template <class Module>
auto prepare_load(const Module& module, const tensor_map& state, bool strict) {
  if constexpr (requires { module.dyn_state(); })
    return module.dyn_prepare_load(state, strict);
  else
    return detail::prepare_cells(module, dyn::state_dict(module), state, strict);
}

}  // namespace detail

/// Writes a state back, converting between floating types, and to integers where that is exact. If a key is
/// missing, extra or misshapen, the error lists them all and nothing changes. Without `strict`, missing and
/// extra keys are only reported. Each cell stays on its device. A tied weight needs just one of its keys, and
/// `num_batches_tracked` none.
template <class Module>
load_report load_state_dict(const Module& module, const tensor_map& state, bool strict = true) {
  auto load = detail::prepare_load(module, state, strict);
  load.commit();
  return std::move(load.report);
}

/// A generator's "seed" and "offset".
template <std::same_as<generator> Generator>
tensor_map state_dict(const Generator& source) {
  const auto scalar = [](std::uint64_t bits) {
    return detail::access::wrap<any_tensor>(detail::scalar_tensor(dtype::int64, bits));
  };
  return {{"seed", scalar(source.seed())}, {"offset", scalar(source.offset())}};
}

/// Restores a generator from its `state_dict`.
template <std::same_as<generator> Generator>
load_report load_state_dict(Generator& source, const tensor_map& state, bool strict = true) {
  const tensor_map now = dyn::state_dict(source);
  detail::fitted_state fitted = detail::fit_state<Generator>(now, state, strict);
  const auto number = [&](const char* key) {
    return static_cast<std::uint64_t>(
        (fitted.values.contains(key) ? fitted.values : now).at(key).template as<std::int64_t>().item());
  };
  Generator loaded(number("seed"));
  loaded.discard(number("offset"));
  source = loaded;
  return std::move(fitted.report);
}

}  // namespace dyn
