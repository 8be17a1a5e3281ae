// What a new group of parameters leaves out comes from the optimizer's constructor.
#include "support/expect.hpp"

namespace {

using namespace expect;
using namespace dyn::optim;

/// Where a parameter that starts at 1 ends after the gradients 2 and then -1, as a second group.
template <class Optimizer>
double after_two_steps(const typename Optimizer::options& constructor,
                       const typename Optimizer::options& group) {
  const dyn::parameter<double> first{1}, second{1};
  Optimizer opt({first}, constructor);
  opt.set_lr(100);  // as in PyTorch, a schedule changes the groups that exist, and not the defaults
  opt.add_param_group(std::vector{second}, group);
  for (const double gradient : {2, -1}) {
    second.set_grad(doubles{gradient});
    opt.step();
  }
  return second.item();
}

TEST_CASE("a group of sgd inherits what it leaves out") {
  // The velocities are 2 and 0.5 * 2 - 1.
  CHECK(after_two_steps<sgd>({.lr = 0.25, .momentum = 0.5}, {}) == 0.5);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .momentum = 0.5}, {.lr = 1}) == -1);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .momentum = 0.5, .dampening = 0.5}, {}) == 0.375);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .momentum = 0.5, .nesterov = true}, {}) == 0.5);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .momentum = 0.75, .nesterov = true}, {}) == 0.28125);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .momentum = 0.5, .nesterov = true}, {.momentum = 0}) == 0.75);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .weight_decay = 2}, {}) == 0.25);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .maximize = true}, {}) == 1.25);
  CHECK(after_two_steps<sgd>({.lr = 0.25, .maximize = true}, {.maximize = false}) == 0.75);
}

TEST_CASE("a group of adam inherits what it leaves out") {
  // With betas of 0, a step is lr * g / (|g| + eps), or with amsgrad over the largest |g| so far.
  const adamw_options all{
      .lr = 0.5, .betas = {0, 0}, .eps = 2, .weight_decay = 1, .amsgrad = true, .maximize = true};
  CHECK(after_two_steps<adamw>(all, {}) == 0.25);
  CHECK(after_two_steps<adamw>(all, {.weight_decay = 0}) == 1.125);
  CHECK(after_two_steps<adamw>(all, adamw_options{.weight_decay = 0}) == 1.125);

  adamw_options changed;
  changed.weight_decay *= 0;
  changed.betas.first = 0;
  changed.betas.second = 0;
  CHECK(after_two_steps<adamw>({.lr = 0.5, .betas = {0.5, 0.5}, .eps = 2, .amsgrad = true}, changed) ==
        0.875);
}

TEST_CASE("an option that is given wins, even if it equals the usual default") {
  adam opt({dyn::parameter<float>{1}}, {.lr = 3e-5});
  opt.add_param_group(std::vector{dyn::parameter<float>{1}}, {.weight_decay = 0});
  opt.add_param_group(std::vector{dyn::parameter<float>{1}}, {.lr = 1e-3});
  CHECK(opt.lr(1) == 3e-5);
  CHECK(opt.lr(2) == 1e-3);
}

}  // namespace
