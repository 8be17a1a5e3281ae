// What can be done with any module: list its parameters, set its mode, copy it.
#pragma once

#include <dyn/nn/members.hpp>
#include <vector>

namespace dyn {

namespace detail {

/// Numbers the distinct things at some addresses, in the order they are first met.
class address_numbers {
 public:
  /// Returns its number, and whether it is new.
  std::pair<id, bool> number(const void* address) {
    const std::uint64_t hash = address_hash(address);
    const id known = index_.find(hash, [&](id i) { return seen_[i] == address; });
    if (known != none) return {known, false};
    index_.insert(hash, seen_.push_back(address));
    return {static_cast<id>(seen_.size() - 1), true};
  }

 private:
  list<const void*> seen_;
  hash_index index_;
};

/// Calls `f(key, cell)` on each cell. A tied one is met once for each of its keys.
template <class Module, class F>
void for_each_cell(const Module& module, F f) {
  struct caller final : module_visitor {
    explicit caller(F& each) : f(each) {}
    void on_cell(const std::string& key, std::shared_ptr<cell>& state) override { f(key, state); }
    F& f;
  } visitor(f);
  visit_state(module, {}, visitor);
}

/// Calls `f(flag)` on each training flag.
template <class Module, class F>
void for_each_flag(const Module& module, F f) {
  struct caller final : module_visitor {
    explicit caller(F& each) : f(each) {}
    void on_cell(const std::string& /*key*/, std::shared_ptr<cell>& /*state*/) override {}
    void on_flag(std::shared_ptr<bool>& training) override { f(*training); }
    F& f;
  } visitor(f);
  visit_state(module, {}, visitor);
}

template <class Asked, class Module>
constexpr auto chosen_parameter_type() {
  constexpr unsigned types = parameter_types<Module>();
  static_assert(!std::is_void_v<Asked> || std::popcount(types) <= 1,
                "dyn: this module has parameters of several element types; ask for one type at a time, as in "
                "dyn::parameters<float>(model)");
  if constexpr (!std::is_void_v<Asked>)
    return std::type_identity<Asked>{};
  else
    return std::type_identity<
        type_named<types == 0 ? dtype::float32 : static_cast<dtype>(std::countr_zero(types))>>{};
}
template <class Asked, class Module>
using parameter_of = parameter<typename decltype(chosen_parameter_type<Asked, Module>())::type>;

}  // namespace detail

/// The parameters with their keys, in the order listed; a tied one comes once. `T` picks those of one element
/// type, and is needed only if there are several.
template <class T = void, class Module>
std::vector<std::pair<std::string, detail::parameter_of<T, Module>>> named_parameters(const Module& module) {
  using found = detail::parameter_of<T, Module>;
  std::vector<std::pair<std::string, found>> all;
  detail::address_numbers cells;
  detail::for_each_cell(module, [&](const std::string& key, const std::shared_ptr<detail::cell>& state) {
    if (std::is_void_v<T> && state->is_parameter && state->type != found::dtype()) {
      detail::fail<error>({"parameters: ", detail::one_line(key), " holds ", state->type, ", not ",
                           found::dtype(),
                           "; ask for one type at a time, as in dyn::parameters<float>(model)"});
    }
    if (state->is_parameter && state->type == found::dtype() && cells.number(state.get()).second)
      detail::cell_access::pointer(all.emplace_back(key, found()).second) = state;
  });
  return all;
}

/// The parameters, as `named_parameters` lists them, without their keys.
template <class T = void, class Module>
std::vector<detail::parameter_of<T, Module>> parameters(const Module& module) {
  std::vector<detail::parameter_of<T, Module>> all;
  for (auto& [key, each] : dyn::named_parameters<T>(module)) all.push_back(std::move(each));
  return all;
}

/// Sets training or evaluation mode, for every copy of the module.
template <class Module>
void train(const Module& module, bool training = true) {
  detail::for_each_flag(module, [&](bool& flag) { flag = training; });
}

/// Whether no part of the module is in evaluation mode.
template <class Module>
bool is_training(const Module& module) {
  bool training = true;
  detail::for_each_flag(module, [&](bool flag) { training = training && flag; });
  return training;
}

/// Moves a module's parameters, their gradients and its buffers, or an optimizer's state. Every copy of it
/// sees that. It breaks a graph.
template <class Module>
  requires(!detail::tensor_like<Module> && !std::same_as<Module, any_tensor>)
void to(const Module& module, device destination) {
  if constexpr (requires { module.dyn_move(id_of(destination)); }) {
    module.dyn_move(id_of(destination));
  } else {
    detail::for_each_cell(module,
                          [&](const std::string& /*key*/, const std::shared_ptr<detail::cell>& state) {
                            detail::move_cell(*state, id_of(destination));
                          });
  }
}

/// A copy with state of its own, and with no gradients yet. Tied weights are tied in it too.
template <class Module>
Module clone(const Module& module) {
  struct copier final : detail::module_visitor {
    void on_cell(const std::string& /*key*/, std::shared_ptr<detail::cell>& state) override {
      const auto [number, is_new] = cells.number(state.get());
      if (is_new) {
        copies.push_back(state->clone());
        // A member that a derived module lists again is met with its copy in place.
        cells.number(copies.back().get());
        copies.push_back(copies.back());
      }
      state = copies[number];
    }
    void on_flag(std::shared_ptr<bool>& training) override { training = std::make_shared<bool>(*training); }
    void on_reference() override {
      detail::fail<error>(
          {"clone: this holds a module by std::ref, so a copy would share it; clone that module"});
    }
    detail::address_numbers cells;
    std::vector<std::shared_ptr<detail::cell>> copies;
  } visitor;
  Module copy = module;
  detail::visit_state(copy, {}, visitor);
  return copy;
}

}  // namespace dyn
