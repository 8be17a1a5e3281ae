// The optimizers, with PyTorch's options and formulas.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/nn/optimizer.hpp>
#include <dyn/nn/setting.hpp>
#include <dyn/ops/pointwise/list.hpp>
#include <dyn/ops/shape/list.hpp>

namespace dyn {

namespace optim {

/// The options of `sgd`, with the names and defaults of torch.optim.SGD.
struct sgd_options {
  detail::setting<double> lr = detail::by_default(1e-3);
  detail::setting<double> momentum = detail::by_default(0.0);
  detail::setting<double> dampening = detail::by_default(0.0);
  detail::setting<double> weight_decay = detail::by_default(0.0);
  detail::setting<bool> nesterov = detail::by_default(false);
  detail::setting<bool> maximize = detail::by_default(false);
};

/// The options of `adam`, with the names and defaults of torch.optim.Adam.
struct adam_options {
  detail::setting<double> lr = detail::by_default(1e-3);
  detail::pair_setting betas = detail::by_default(std::pair(0.9, 0.999));
  detail::setting<double> eps = detail::by_default(1e-8);
  detail::setting<double> weight_decay = detail::by_default(0.0);
  detail::setting<bool> amsgrad = detail::by_default(false);
  detail::setting<bool> maximize = detail::by_default(false);
};

/// The options of `adamw`, with the names and defaults of torch.optim.AdamW.
struct adamw_options {
  detail::setting<double> lr = detail::by_default(1e-3);
  detail::pair_setting betas = detail::by_default(std::pair(0.9, 0.999));
  detail::setting<double> eps = detail::by_default(1e-8);
  detail::setting<double> weight_decay = detail::by_default(1e-2);
  detail::setting<bool> amsgrad = detail::by_default(false);
  detail::setting<bool> maximize = detail::by_default(false);
};

}  // namespace optim

namespace detail::optimizers {

struct sgd_rule {
  static constexpr std::string_view name = "sgd";
  using options = optim::sgd_options;

  static void inherit(options& group, const options& defaults) {
    group.lr.inherit(defaults.lr);
    group.momentum.inherit(defaults.momentum);
    group.dampening.inherit(defaults.dampening);
    group.weight_decay.inherit(defaults.weight_decay);
    // A group without momentum does not inherit `nesterov`, which needs some.
    if (group.momentum != 0) group.nesterov.inherit(defaults.nesterov);
    group.maximize.inherit(defaults.maximize);
  }
  static void check(const options& o) {
    check_option(name, "lr", o.lr);
    check_option(name, "momentum", o.momentum);
    check_option(name, "dampening", o.dampening);
    check_option(name, "weight_decay", o.weight_decay);
    if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
      fail<error>({"sgd: nesterov needs a momentum above 0, and a dampening of 0"});
  }
  static span<const std::string_view> moments(const options& o) {
    static constexpr std::string_view names[] = {"momentum_buffer"};
    return {names, o.momentum != 0 ? 1U : 0U};
  }
  static setting<double>& momentum(options& o) { return o.momentum; }

  template <class T>
  static void update(tensor<T>& p, tensor<T> g, tensor<T>* const* moments, std::int64_t step,
                     const options& o) {
    const double lr = o.lr, momentum = o.momentum, decay = o.weight_decay;
    if (o.maximize) g = -g;
    if (decay != 0) g = g + p * decay;
    if (momentum != 0) {
      tensor<T>& velocity = *moments[0];
      velocity = velocity * momentum + g * (step == 1 ? 1 : 1 - o.dampening);
      g = o.nesterov ? tensor<T>(g + velocity * momentum) : velocity;
    }
    p -= g * lr;
  }
};

/// With `Decoupled`, the decay shrinks the parameter itself, and does not pass through the moments.
template <class Options, bool Decoupled>
struct adam_rule {
  static constexpr std::string_view name = Decoupled ? "adamw" : "adam";
  using options = Options;

  static void inherit(options& group, const options& defaults) {
    group.lr.inherit(defaults.lr);
    group.betas.inherit(defaults.betas);
    group.eps.inherit(defaults.eps);
    group.weight_decay.inherit(defaults.weight_decay);
    group.amsgrad.inherit(defaults.amsgrad);
    group.maximize.inherit(defaults.maximize);
  }
  static void check(const options& o) {
    check_option(name, "lr", o.lr);
    check_option(name, "the first beta", o.betas.first, 0, 1);
    check_option(name, "the second beta", o.betas.second, 0, 1);
    check_option(name, "eps", o.eps);
    check_option(name, "weight_decay", o.weight_decay);
  }
  static span<const std::string_view> moments(const options& o) {
    static constexpr std::string_view names[] = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
    return {names, o.amsgrad ? 3U : 2U};
  }
  static double& momentum(options& o) { return o.betas.first; }

  template <class T>
  static void update(tensor<T>& p, tensor<T> g, tensor<T>* const* moments, std::int64_t step,
                     const options& o) {
    const double first = o.betas.first, second = o.betas.second, eps = o.eps, decay = o.weight_decay;
    if (o.maximize) g = -g;
    if (decay != 0 && !Decoupled) g = g + p * decay;
    if (decay != 0 && Decoupled) p *= 1 - o.lr * decay;
    tensor<T>& mean = *moments[0];
    tensor<T>& square = *moments[1];
    mean = mean * first + g * (1 - first);
    square = square * second + g * g * (1 - second);
    if (o.amsgrad) *moments[2] = dyn::maximum(*moments[2], square);
    // The corrections for starting from zero are scalars, so a new step is not a new graph.
    const double rate = o.lr / (1 - std::pow(first, static_cast<double>(step)));
    const double scale = 1 / std::sqrt(1 - std::pow(second, static_cast<double>(step)));
    p -= mean * rate / (dyn::sqrt(*moments[o.amsgrad ? 2 : 1]) * scale + eps);
  }
};

}  // namespace detail::optimizers

namespace optim {

/// The optimizers. Each is made from parameters and options, `adam opt(dyn::parameters(model), {.lr =
/// 1e-3})`, and has `step`, `zero_grad`, `lr`, `set_lr` and `add_param_group`.
using sgd = detail::optimizers::optimizer<detail::optimizers::sgd_rule>;
using adam = detail::optimizers::optimizer<detail::optimizers::adam_rule<adam_options, false>>;
using adamw = detail::optimizers::optimizer<detail::optimizers::adam_rule<adamw_options, true>>;

}  // namespace optim

}  // namespace dyn
