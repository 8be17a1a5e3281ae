// The schedules that follow a cosine, and the one-cycle policy.
#pragma once

#include <algorithm>
#include <cmath>
#include <dyn/nn/schedules/scheduler.hpp>
#include <numbers>

namespace dyn {

namespace optim {

/// The options of `one_cycle_lr`, with the names and defaults of PyTorch's. The momentum of Adam is its first
/// beta. Each momentum is one number, or a list with one for each group.
struct one_cycle_options {
  double pct_start = 0.3;
  std::string anneal_strategy = "cos";
  bool cycle_momentum = true;
  detail::schedules::per_group<double> base_momentum = detail::by_default(0.85);
  detail::schedules::per_group<double> max_momentum = detail::by_default(0.95);
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool three_phase = false;
};

}  // namespace optim

namespace detail::schedules {

/// Half a cosine, which falls from 1 to 0 as `fraction` goes from 0 to 1.
inline double half_cosine(double fraction) { return (1 + std::cos(std::numbers::pi * fraction)) / 2; }

inline schedule_rule cosine_rule(std::int64_t t_max, double eta_min) {
  check_at_least("cosine_annealing_lr", "T_max", t_max, 1);
  check_option("cosine_annealing_lr", "eta_min", eta_min);
  const auto height = [=](std::int64_t epoch) {
    return half_cosine(static_cast<double>(epoch) / static_cast<double>(t_max));
  };
  return {"cosine_annealing_lr", [=](const schedule_rule& rule, std::int64_t epoch, group_settings& groups) {
            if (epoch == 0) return;
            // At the bottom of the curve `height` is 0, so the next step adds to the rate instead of scaling
            // it.
            const bool leaves_bottom = (epoch - 1) % t_max == 0 && (epoch - 1) / t_max % 2 == 1;
            for (std::size_t group = 0; group < groups.lr.size(); ++group) {
              double& lr = groups.lr[group];
              lr = leaves_bottom ? lr + (rule.base_lr(group) - eta_min) * height(epoch)
                                 : eta_min + (lr - eta_min) * (height(epoch) / height(epoch - 1));
            }
          }};
}

/// A cosine that starts again after `first_period` steps, and then after `growth` times as many each time.
struct restarting_cosine {
  std::int64_t first_period, growth;
  double eta_min;

  void set_rates(const schedule_rule& rule, double epoch, group_settings& groups) const {
    auto period = static_cast<double>(first_period);
    if (growth == 1) epoch = std::fmod(epoch, period);
    while (epoch >= period) {
      epoch -= period;
      period *= static_cast<double>(growth);
    }
    for (std::size_t group = 0; group < groups.lr.size(); ++group)
      groups.lr[group] = eta_min + (rule.base_lr(group) - eta_min) * half_cosine(epoch / period);
  }

  schedule_rule rule() const {
    constexpr std::string_view name = "cosine_annealing_warm_restarts";
    check_at_least(name, "T_0", first_period, 1);
    check_at_least(name, "T_mult", growth, 1);
    check_option(name, "eta_min", eta_min);
    return {name, [*this](const schedule_rule& own, std::int64_t epoch, group_settings& groups) {
              set_rates(own, static_cast<double>(epoch), groups);
            }};
  }
};

/// The formula of `one_cycle_lr`.
class one_cycle {
 public:
  static constexpr std::string_view name = "one_cycle_lr";

  one_cycle(std::vector<double> max_lrs, std::int64_t total_steps, const optim::one_cycle_options& settings)
      : max_lrs_(std::move(max_lrs)),
        base_momentums_(settings.base_momentum.for_groups(max_lrs_.size(), name, "base_momentum")),
        max_momentums_(settings.max_momentum.for_groups(max_lrs_.size(), name, "max_momentum")),
        total_steps_(total_steps),
        settings_(settings),
        is_cosine_(is_first_choice(name, "anneal_strategy", settings.anneal_strategy, "cos", "linear")) {
    check_at_least(name, "total_steps", total_steps, 1);
    check_fraction(name, "pct_start", settings.pct_start);
    check_positive(name, "div_factor", settings.div_factor);
    check_positive(name, "final_div_factor", settings.final_div_factor);
    if (!settings.cycle_momentum && (settings.base_momentum.is_given() || settings.max_momentum.is_given()))
      fail<error>({name, ": base_momentum and max_momentum need cycle_momentum; leave them out"});
    for (std::size_t group = 0; group < max_lrs_.size(); ++group) {
      check_option(name, "max_lr", max_lrs_[group]);
      check_positive(name, "base_momentum", base_momentums_[group]);
      check_option(name, "max_momentum", max_momentums_[group], base_momentums_[group], 1);
    }
  }

  schedule_rule rule() const {
    std::vector<double> first_lrs = max_lrs_;
    for (double& lr : first_lrs) lr /= settings_.div_factor;
    return {name, *this, std::move(first_lrs), settings_.cycle_momentum};
  }

  void operator()(const schedule_rule& rule, std::int64_t epoch, group_settings& groups) const {
    if (epoch > total_steps_) {
      fail<error>({name, ": this is step ", epoch, ", but total_steps is ", total_steps_,
                   "; make that the number of times that step() is called"});
    }
    const auto [phase, fraction] = place_of(static_cast<double>(epoch));
    for (std::size_t group = 0; group < groups.lr.size(); ++group) {
      const double first = rule.base_lr(group), peak = max_lrs_[group];
      const double last = first / settings_.final_div_factor;
      const double low = base_momentums_[group], high = max_momentums_[group];
      // The values at which the phases start and end.
      const double lrs[] = {first, peak, settings_.three_phase ? first : last, last};
      const double momentums[] = {high, low, high, high};
      // The call after the last training step goes past the end, where a linear curve would leave these
      // ranges.
      groups.lr[group] = std::max(between(lrs[phase], lrs[phase + 1], fraction), 0.0);
      if (settings_.cycle_momentum)
        groups.momentum[group] =
            std::clamp(between(momentums[phase], momentums[phase + 1], fraction), low, high);
    }
  }

 private:
  /// The phase that a step is in, and how much of that is done.
  std::pair<std::size_t, double> place_of(double step) const {
    const double last = static_cast<double>(total_steps_) - 1;
    const double peak = settings_.pct_start * static_cast<double>(total_steps_) - 1;
    const double bounds[] = {0, peak, settings_.three_phase ? 2 * peak : last, last};
    std::size_t phase = 0;
    while (phase < (settings_.three_phase ? 2U : 1U) && step > bounds[phase + 1]) ++phase;
    const double length = bounds[phase + 1] - bounds[phase];
    return {phase, length != 0 ? (step - bounds[phase]) / length : 1};
  }

  double between(double start, double end, double fraction) const {
    return end + (start - end) * (is_cosine_ ? half_cosine(fraction) : 1 - fraction);
  }

  std::vector<double> max_lrs_, base_momentums_, max_momentums_;
  std::int64_t total_steps_;
  optim::one_cycle_options settings_;
  bool is_cosine_;
};

}  // namespace detail::schedules

namespace optim {

/// Takes the rates down to `eta_min` along half a cosine in `T_max` steps, and then up again.
struct cosine_annealing_lr : lr_scheduler {
  cosine_annealing_lr(const any_optimizer& optimizer, std::int64_t T_max, double eta_min = 0)
      : lr_scheduler(optimizer, detail::schedules::cosine_rule(T_max, eta_min)) {}
};

/// Takes the rates down to `eta_min` along half a cosine in `T_0` steps, and starts again from the top. Each
/// period is `T_mult` times as long as the one before.
class cosine_annealing_warm_restarts : public lr_scheduler {
 public:
  cosine_annealing_warm_restarts(const any_optimizer& optimizer, std::int64_t T_0, std::int64_t T_mult = 1,
                                 double eta_min = 0)
      : lr_scheduler(optimizer, detail::schedules::restarting_cosine{T_0, T_mult, eta_min}.rule()),
        curve_{T_0, T_mult, eta_min} {}

  using lr_scheduler::step;
  /// Goes to any place on the curve, such as 2.5 in the middle of the third epoch.
  void step(double epoch) const {
    detail::check_option(rule_of(*this)->name, "epoch", epoch, 0, 0x1p62);
    move_to(static_cast<std::int64_t>(epoch),
            [&](const rule_type& rule, std::int64_t /*whole*/, group_settings& groups) {
              curve_.set_rates(rule, epoch, groups);
            });
  }

 private:
  detail::schedules::restarting_cosine curve_;
};

/// Takes the rates up to `max_lr` and then far down, in `total_steps` steps, while the momentum goes down and
/// up. `max_lr` is one number, or a list with one for each group; the optimizer's own rates play no part.
struct one_cycle_lr : lr_scheduler {
  one_cycle_lr(const any_optimizer& optimizer, const detail::schedules::per_group<double>& max_lr,
               std::int64_t total_steps, const one_cycle_options& settings = {})
      : lr_scheduler(optimizer, detail::schedules::one_cycle(
                                    max_lr.for_groups(optimizer.group_count(), "one_cycle_lr", "max_lr"),
                                    total_steps, settings)
                                    .rule()) {}
};

}  // namespace optim
}  // namespace dyn
