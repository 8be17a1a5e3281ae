// What the optimizers share: groups of parameters, the state of each, and the count of its steps.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/core/types.hpp>
#include <dyn/nn/state_dict.hpp>

namespace dyn::detail {

/// Throws unless `low <= value < high`.
inline void check_option(std::string_view optimizer, std::string_view option, double value, double low = 0,
                         double high = top_value<double>()) {
  if (!is_nan(value) && value >= low && value < high) return;
  fail<error>({optimizer, ": ", option, " is ", value, ", but must be at least ", low, " and below ", high});
}

/// The number of steps that one parameter has taken. It is kept in a tensor on the CPU, so that a failed
/// graph restores it along with the parameter. `latest_` is used while that tensor has yet to be computed.
class step_count {
 public:
  template <class Later>
  std::int64_t advance() {
    const tensor_data& data = access::data(steps);
    if (data.pending == nullptr && data.buffer) std::memcpy(&latest_, data.first_element(), sizeof latest_);
    const scoped_value on_cpu(this_thread.modes, this_thread.modes & ~mode::placement);
    steps.assign(dyn::full<later<std::int64_t, Later>>({}, ++latest_));
    return latest_;
  }

  buffer<std::int64_t> steps;

 private:
  std::int64_t latest_ = 0;
};

namespace optimizers {

/// An optimizer, whose copies share their state. `Rule` has its `name`, its `options`, `check(options)`,
/// `inherit(group, defaults)`, `update`, `moments(options)`, which names the tensors that it keeps for each
/// parameter, and `momentum(options)`, which is the field that a schedule may cycle.
template <class Rule>
class optimizer {
 public:
  using options = typename Rule::options;

  template <class T>
  explicit optimizer(const std::vector<parameter<T>>& parameters, const options& settings = {}) {
    state_->defaults = settings;
    add_param_group(parameters, settings);
  }
  template <class T>
  optimizer(std::initializer_list<parameter<T>> parameters, const options& settings = {})
      : optimizer(std::vector(parameters), settings) {}

  /// Adds parameters with options of their own. Those that are left out are as in the constructor.
  template <class T>
  void add_param_group(const std::vector<parameter<T>>& parameters, options settings = {}) {
    Rule::inherit(settings, state_->defaults);
    Rule::check(settings);
    if (parameters.empty())
      fail<error>({Rule::name, ": there are no parameters; does DYN_MODULE list them?"});
    address_numbers seen;
    for (const entry& known : state_->entries) seen.number(known.target.get());
    std::vector<entry> added;
    for (const parameter<T>& each : parameters) {
      const std::shared_ptr<cell>& target = cell_access::pointer(each);
      if (!target || !seen.number(target.get()).second) {
        fail<error>({Rule::name, ": parameter ", added.size(), target ? " was given before" : " has no value",
                     "; list each once, as dyn::parameters does"});
      }
      entry& fresh =
          added.emplace_back(entry{target, state_->groups.size(), &update<T>, &add_moments<T>, {}, {}});
      fresh.count.steps = access::wrap<tensor<std::int64_t>>(scalar_tensor(dtype::int64, 0));
      add_moments<T>(fresh, settings);
    }
    state_->entries.reserve(state_->entries.size() + added.size());
    state_->groups.push_back(settings);
    std::move(added.begin(), added.end(), std::back_inserter(state_->entries));
  }

  /// Updates each parameter that has a gradient.
  void step() const {
    const no_grad untracked;
    for (entry& each : state_->entries) each.update(each, state_->groups[each.group]);
  }
  /// Drops the gradients, so that the next backward pass starts anew.
  void zero_grad() const {
    for (const entry& each : state_->entries) {
      if (each.target->handle().past) drop_gradient(leaf_of("zero_grad", each.target->handle()));
    }
  }

  /// The learning rate of one group.
  double lr(std::size_t group = 0) const { return group_at(group).lr; }
  /// Sets the learning rate of every group, or of one. That never recompiles.
  void set_lr(double rate, std::optional<std::size_t> group = std::nullopt) const {
    check_option(Rule::name, "lr", rate);
    if (group) return void(group_at(*group).lr = rate);
    for (options& each : state_->groups) each.lr = rate;
  }

  // For `state_dict` and `load_state_dict`. The keys are like "state.0.step" and "param_groups.0.lr".
  tensor_map dyn_state() const { return dyn::state_dict(saved_form(*state_)); }
  auto dyn_prepare_load(const tensor_map& given, bool strict) const {
    const saved_form form(*state_);
    check_numbers(dyn::state_dict(form), given);
    auto cells = prepare_load(form, given, strict);
    auto commit = [form, write_cells = std::move(cells.commit)]() mutable {
      write_cells();
      for (std::size_t k = 0; k < form.rates.size(); ++k) form.all.groups[k].lr = form.rates[k].item();
    };
    return prepared_load{std::move(cells.report), std::move(commit)};
  }
  // For schedules. The initial rate of a group is the one that it had when a schedule first met it.
  std::size_t dyn_group_count() const { return state_->groups.size(); }
  std::vector<double>& dyn_initial_lrs() const { return state_->initial_lrs; }
  double dyn_momentum(std::size_t group) const { return Rule::momentum(group_at(group)); }
  void dyn_set_momentum(std::size_t group, double momentum) const {
    options changed = group_at(group);
    Rule::momentum(changed) = momentum;
    // SGD keeps no velocity until it has a momentum.
    for (entry& each : state_->entries) {
      if (each.group == group) each.add_moments(each, changed);
    }
    group_at(group) = changed;
  }
  // For `dyn::to`.
  void dyn_move(device_id device) const {
    for (const entry& each : state_->entries) {
      for (std::size_t k = 0; k < most_moments && each.moments[k]; ++k) move_cell(*each.moments[k], device);
    }
  }

 private:
  static constexpr std::size_t most_moments = 3;

  struct entry {
    std::shared_ptr<cell> target;
    std::size_t group;
    void (*update)(entry&, const options&);
    void (*add_moments)(entry&, const options&);
    step_count count;
    std::shared_ptr<cell> moments[most_moments];
  };
  struct state {
    options defaults;  // the constructor's
    std::vector<options> groups;
    std::vector<entry> entries;
    std::vector<double> initial_lrs;
  };

  /// The state, as a module.
  struct saved_form {
    explicit saved_form(state& whole) : all(whole) {
      for (const options& group : all.groups)
        rates.emplace_back(access::wrap<tensor<double>>(
            scalar_tensor(dtype::float64, std::bit_cast<std::uint64_t, double>(group.lr))));
    }
    using dyn_parameter_type = void;
    void dyn_visit(const std::string& /*key*/, module_visitor& visitor) const {
      for (std::size_t i = 0; entry & each : all.entries) {
        visitor.on_cell(join({"state.", i, ".step"}), cell_access::pointer(each.count.steps));
        for (std::size_t k = 0; const std::string_view name : Rule::moments(all.groups[each.group]))
          visitor.on_cell(join({"state.", i, ".", name}), each.moments[k++]);
        ++i;
      }
      for (std::size_t k = 0; k < rates.size(); ++k)
        visitor.on_cell(join({"param_groups.", k, ".lr"}), cell_access::pointer(rates[k]));
    }

    state& all;
    std::vector<buffer<double>> rates;
  };

  /// Refuses a rate or a count of steps that no run could have saved. Loading reports the other faults.
  static void check_numbers(const tensor_map& own, const tensor_map& given) {
    for (const auto& [key, value] : given) {
      if (!own.contains(key) || value.numel() != 1) continue;
      if (key.ends_with(".lr") && value.is_floating_point()) {
        const any_tensor rate = convert_floating<Rule>(value, dtype::float64);
        check_option(Rule::name, key, rate.as<later<double, Rule>>().item());
      } else if (key.ends_with(".step")) {
        const std::optional<any_tensor> count = fitted_to<Rule>(value, own.at(key));
        const std::int64_t steps = count ? count->template as<later<std::int64_t, Rule>>().item() : 0;
        check_option(Rule::name, key, static_cast<double>(steps), 0, 0x1p62);
      }
    }
  }

  options& group_at(std::size_t group) const {
    if (group >= state_->groups.size())
      fail<index_error>({Rule::name, ": there is no group ", group, " among its ", state_->groups.size(),
                         "; groups count from 0"});
    return state_->groups[group];
  }

  /// Gives a parameter the moments that these options need and that it lacks, as zeros on its device.
  template <class T>
  static void add_moments(entry& each, const options& settings) {
    const tensor<T>& variable = static_cast<typed_cell<T>&>(*each.target).value;
    for (std::size_t k = 0; k < Rule::moments(settings).size(); ++k) {
      if (each.moments[k]) continue;
      const making_on beside_it(id_of(variable.device()));
      each.moments[k] = cell_access::pointer(buffer<widened<T>>(dyn::zeros<widened<T>>(variable.shape())));
    }
  }

  /// A half or bfloat16 parameter is updated in `float`, and rounded once.
  template <class T>
  static void update(entry& each, const options& settings) {
    using wide = widened<T>;
    tensor<T>& variable = static_cast<typed_cell<T>&>(*each.target).value;
    if (!variable.has_grad()) return;
    tensor<wide>* moments[most_moments] = {};
    for (std::size_t k = 0; k < most_moments && each.moments[k]; ++k)
      moments[k] = &static_cast<typed_cell<wide>&>(*each.moments[k]).value;
    const std::int64_t step = each.count.template advance<T>();
    // The state follows a parameter that has been moved.
    std::optional<moving_to> beside_it;
    if (moments[0] != nullptr && moments[0]->device() != variable.device() &&
        (this_thread.modes & mode::moves_operands) == 0)
      beside_it.emplace(id_of(variable.device()));
    if constexpr (narrow_float<T>) {
      tensor<wide> value = dyn::cast<wide>(variable);
      Rule::update(value, tensor<wide>(dyn::cast<wide>(variable.grad())), moments, step, settings);
      update_with(variable, dyn::cast<T>(std::move(value)));
    } else {
      Rule::update(variable, variable.grad(), moments, step, settings);
    }
  }

  std::shared_ptr<state> state_ = std::make_shared<state>();
};

}  // namespace optimizers
}  // namespace dyn::detail
