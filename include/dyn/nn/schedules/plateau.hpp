// The schedule that lowers the rates when a metric stops improving.
#pragma once

#include <algorithm>
#include <dyn/nn/schedules/saved_numbers.hpp>

namespace dyn::optim {

/// The options of `reduce_lr_on_plateau`, with the names and defaults of PyTorch's. `min_lr` is one number,
/// or a list with one for each group.
struct plateau_options {
  std::string mode = "min";
  double factor = 0.1;
  std::int64_t patience = 10;
  double threshold = 1e-4;
  std::string threshold_mode = "rel";
  std::int64_t cooldown = 0;
  detail::schedules::per_group<double> min_lr = 0;
  double eps = 1e-8;
};

/// Multiplies the rates by `factor` once a metric has failed to improve for more than `patience` steps.
/// Copies share their state.
class reduce_lr_on_plateau {
 public:
  explicit reduce_lr_on_plateau(const detail::schedules::any_optimizer& optimizer,
                                const plateau_options& settings = {})
      : optimizer_(optimizer),
        settings_(settings),
        minimizes_(detail::schedules::is_first_choice(name, "mode", settings.mode, "min", "max")),
        is_relative_(detail::schedules::is_first_choice(name, "threshold_mode", settings.threshold_mode,
                                                        "rel", "abs")) {
    detail::check_option(name, "factor", settings.factor, 0, 1);
    detail::schedules::check_at_least(name, "patience", settings.patience, 0);
    detail::check_option(name, "threshold", settings.threshold);
    detail::schedules::check_at_least(name, "cooldown", settings.cooldown, 0);
    detail::check_option(name, "eps", settings.eps);
    for (const double least : settings.min_lr.for_groups(optimizer.group_count(), name, "min_lr"))
      detail::check_option(name, "min_lr", least);
    progress_->best = minimizes_ ? detail::top_value<double>() : detail::bottom_value<double>();
  }

  /// Takes the latest value of the metric, such as a validation loss. NaN is never an improvement.
  void step(double metrics) const {
    detail::settle_late_errors();
    progress next = *progress_;
    ++next.last_epoch;
    ++next.num_bad_epochs;
    if (improves(metrics)) {
      next.best = metrics;
      next.num_bad_epochs = 0;
    }
    if (next.cooldown_counter > 0) {
      --next.cooldown_counter;
      next.num_bad_epochs = 0;
    }
    if (next.num_bad_epochs > settings_.patience) {
      reduce_rates();
      next.cooldown_counter = settings_.cooldown;
      next.num_bad_epochs = 0;
    }
    *progress_ = next;
  }
  /// Takes the metric from a tensor of one element. Breaks a graph.
  template <detail::tensor_like X>
  void step(const X& metrics) const {
    step(static_cast<double>(metrics.item()));
  }

  /// The rate that each group has now.
  std::vector<double> get_last_lr() const { return optimizer_.read().lr; }
  /// How many steps it has taken.
  std::int64_t last_epoch() const { return progress_->last_epoch; }

  // For `state_dict` and `load_state_dict`.
  tensor_map dyn_state() const {
    using namespace detail::schedules;
    return {{"last_epoch", saved_count(progress_->last_epoch)},
            {"num_bad_epochs", saved_count(progress_->num_bad_epochs)},
            {"cooldown_counter", saved_count(progress_->cooldown_counter)},
            {"best", saved_reals({progress_->best})},
            {"lr", saved_reals(get_last_lr())}};
  }
  detail::schedules::schedule_load dyn_prepare_load(const tensor_map& given, bool strict) const {
    const detail::schedules::saved_numbers saved(dyn_state(), given, strict);
    const progress loaded{saved.count("last_epoch"), saved.count("num_bad_epochs"),
                          saved.count("cooldown_counter"), saved.reals("best")[0]};
    if (detail::is_nan(loaded.best))
      detail::fail<error>({"load_state_dict: best is NaN, which no run saves"});
    const detail::schedules::group_settings groups{saved.rates("lr"), {}};
    return {saved.report, [*this, loaded, groups] {
              optimizer_.write(groups);
              *progress_ = loaded;
            }};
  }

 private:
  static constexpr std::string_view name = "reduce_lr_on_plateau";

  struct progress {
    std::int64_t last_epoch, num_bad_epochs, cooldown_counter;
    double best;
  };

  bool improves(double metric) const {
    if (detail::is_nan(metric)) return false;
    const double margin = minimizes_ ? -settings_.threshold : settings_.threshold;
    const double bar = is_relative_ ? progress_->best * (1 + margin) : progress_->best + margin;
    return minimizes_ ? metric < bar : metric > bar;
  }

  void reduce_rates() const {
    detail::schedules::group_settings groups = optimizer_.read();
    const std::vector<double> least = settings_.min_lr.for_groups(groups.lr.size(), name, "min_lr");
    for (std::size_t group = 0; group < groups.lr.size(); ++group) {
      const double lower = std::max(groups.lr[group] * settings_.factor, least[group]);
      if (groups.lr[group] - lower > settings_.eps) groups.lr[group] = lower;
    }
    optimizer_.write(groups);
  }

  detail::schedules::any_optimizer optimizer_;
  plateau_options settings_;
  bool minimizes_, is_relative_;
  std::shared_ptr<progress> progress_ = std::make_shared<progress>();
};

}  // namespace dyn::optim
