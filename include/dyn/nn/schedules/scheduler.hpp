// What the schedules that count their steps share: the count, the saved state, and the call of their rule.
#pragma once

#include <dyn/nn/schedules/saved_numbers.hpp>

namespace dyn {

namespace detail::schedules {

/// The formula of one schedule. It keeps no count, so a step that fails leaves nothing to undo.
struct schedule_rule {
  /// Turns the settings of the step before into those of `epoch`. Most formulas scale the rate that they
  /// find, as PyTorch's do, so that they combine with each other and with `set_lr`.
  using formula = std::function<void(const schedule_rule& rule, std::int64_t epoch, group_settings& groups)>;

  std::string_view name;
  formula apply;
  std::vector<double> base_lrs = {};  // of each group; the optimizer's initial rates unless they are given
  bool changes_momentum = false;
  std::vector<std::shared_ptr<schedule_rule>> parts = {};

  double base_lr(std::size_t group) const {
    if (group >= base_lrs.size()) {
      fail<error>({name, ": the optimizer's group ", group,
                   " is newer than this schedule; call add_param_group before making the schedule"});
    }
    return base_lrs[group];
  }

  /// Calls `f(key, rule)` on this rule and on those that it combines. The key is that of `base_lrs` in a
  /// state. It holds the rule's name, so that the state of another schedule does not load.
  template <class F>
  void for_each_rule(const std::string& prefix, const F& f) {
    f(join({prefix, name, ".base_lrs"}), *this);
    for (std::size_t k = 0; k < parts.size(); ++k)
      parts[k]->for_each_rule(join({prefix, name, ".", k, "."}), f);
  }
};

}  // namespace detail::schedules

namespace optim {

/// The base of every schedule but `reduce_lr_on_plateau`. Making one sets the rates of step 0. Copies share
/// their state.
class lr_scheduler {
 public:
  /// Moves on by one step, and sets each group's rate. Call it after the optimizer's `step`. If it throws,
  /// nothing has changed.
  void step() const { move_to(state_->last_epoch + 1, state_->rule->apply); }
  /// The rate that each group has now.
  std::vector<double> get_last_lr() const { return state_->optimizer.read().lr; }
  /// How many steps it has taken.
  std::int64_t last_epoch() const { return state_->last_epoch; }

  // For `state_dict` and `load_state_dict`. The state holds the optimizer's rates too, since making a
  // schedule changes them: so the optimizer may be loaded before that, or after.
  tensor_map dyn_state() const {
    using namespace detail::schedules;
    const group_settings now = state_->optimizer.read();
    tensor_map all{{"last_epoch", saved_count(last_epoch())}, {"lr", saved_reals(now.lr)}};
    if (state_->rule->changes_momentum) all["momentum"] = saved_reals(now.momentum);
    state_->rule->for_each_rule(
        {}, [&](const std::string& key, const rule_type& each) { all[key] = saved_reals(each.base_lrs); });
    return all;
  }
  detail::schedules::schedule_load dyn_prepare_load(const tensor_map& given, bool strict) const {
    const detail::schedules::saved_numbers saved(dyn_state(), given, strict);
    detail::schedules::group_settings groups{saved.rates("lr"), {}};
    if (state_->rule->changes_momentum) groups.momentum = saved.rates("momentum");
    for (const double momentum : groups.momentum)
      detail::check_option("load_state_dict", "momentum", momentum, 0, 1);
    std::vector<std::pair<rule_type*, std::vector<double>>> bases;
    state_->rule->for_each_rule(
        {}, [&](const std::string& key, rule_type& each) { bases.emplace_back(&each, saved.rates(key)); });
    return {saved.report, [state = state_, epoch = saved.count("last_epoch"), groups, bases]() mutable {
              state->optimizer.write(groups);
              state->last_epoch = epoch;
              for (auto& [each, rates] : bases) each->base_lrs = std::move(rates);
            }};
  }

 protected:
  using any_optimizer = detail::schedules::any_optimizer;
  using group_settings = detail::schedules::group_settings;
  using rule_type = detail::schedules::schedule_rule;

  /// `start` gives the settings of step 0, where that takes another formula than the rule's.
  lr_scheduler(const any_optimizer& optimizer, rule_type rule, const rule_type::formula& start = {})
      : state_(std::make_shared<state>(state{optimizer, std::make_shared<rule_type>(std::move(rule))})) {
    std::vector<double>& base_lrs = state_->rule->base_lrs;
    if (base_lrs.empty()) base_lrs = optimizer.initial_lrs();
    move_to(0, start ? start : state_->rule->apply);
    optimizer.set_initial_lrs(base_lrs);
  }

  void move_to(std::int64_t epoch, const rule_type::formula& apply) const {
    // A failed graph could not undo this step, so any error of a pending op is thrown first.
    detail::settle_late_errors();
    group_settings groups = state_->optimizer.read();
    apply(*state_->rule, epoch, groups);
    for (std::size_t group = 0; group < groups.lr.size(); ++group) {
      if (detail::is_finite(groups.lr[group]) && groups.lr[group] >= 0) continue;
      detail::fail<error>({state_->rule->name, ": step ", epoch, " would give group ", group, " the rate ",
                           groups.lr[group], ", but a rate must be finite and at least 0"});
    }
    state_->optimizer.write(groups);
    state_->last_epoch = epoch;
  }

  static const any_optimizer& optimizer_of(const lr_scheduler& other) { return other.state_->optimizer; }
  static const std::shared_ptr<rule_type>& rule_of(const lr_scheduler& other) { return other.state_->rule; }

 private:
  struct state {
    any_optimizer optimizer;
    std::shared_ptr<rule_type> rule;
    std::int64_t last_epoch = 0;
  };
  std::shared_ptr<state> state_;
};

}  // namespace optim
}  // namespace dyn
