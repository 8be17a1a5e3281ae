// The learning-rate schedules, against the rates and momentums that record_schedules.py took from PyTorch.
#include <dyn/lr_scheduler.hpp>
#include <fstream>

#include "support/expect.hpp"

namespace {

using namespace expect;
using namespace dyn::optim;
using rates = std::vector<double>;

constexpr int recorded_steps = 20;
constexpr double metrics[recorded_steps] = {5, 4, 4, 3.9999, 4.1, 3, 3, not_a_number, 2.95, 3.2, 3.3, 6, 6,
                                            2, 2, 2, 6.05,   2,   2, 2};

template <class Optimizer = sgd>
Optimizer two_groups() {
  Optimizer opt({dyn::parameter<float>{1}}, {.lr = 0.5});
  opt.add_param_group(std::vector{dyn::parameter<float>{1}}, {.lr = 0.02});
  return opt;
}

rates recorded_numbers(const std::string& name) {
  std::ifstream file(DYN_SOURCE_DIR "/tests/nn/recorded_schedules.txt");
  rates all;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(name + " ")) continue;
    std::istringstream fields(line.substr(name.size()));
    for (double value = 0; fields >> value;) all.push_back(value);
  }
  return all;
}

/// Whether a schedule gives PyTorch's numbers, and the same bits if it is reloaded before each step.
template <class Schedule, class Optimizer>
verdict follows(const std::string& name, const std::function<Schedule(const Optimizer&)>& make,
                const std::function<void(const Schedule&, int)>& step) {
  rates found[2];
  for (const bool resumes : {false, true}) {
    auto opt = two_groups<Optimizer>();
    Schedule schedule = make(opt);
    for (int k = 0; k <= recorded_steps; ++k) {
      if (resumes) {
        const dyn::tensor_map state = dyn::state_dict(schedule);
        opt = two_groups<Optimizer>();
        schedule = make(opt);
        dyn::load_state_dict(schedule, state);
      }
      if (schedule.get_last_lr() != rates{opt.lr(0), opt.lr(1)})
        return {"get_last_lr is not the optimizer's"};
      for (const std::size_t group : {0, 1})
        found[resumes].insert(found[resumes].end(), {opt.lr(group), opt.dyn_momentum(group)});
      if (k < recorded_steps) step(schedule, k);
    }
  }
  const rates wanted = recorded_numbers(name);
  if (wanted.size() != found[0].size()) return {"the record has another length"};
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!(std::abs(found[0][i] - wanted[i]) <= 1e-11 * std::abs(wanted[i]) + 1e-16))
      return {dyn::detail::join(
          {"at step ", i / 4, ", number ", i % 4, " is ", found[0][i], ", not ", wanted[i]})};
  }
  return {found[0] == found[1] ? "" : "it goes another way after loading its state"};
}

template <class Optimizer = sgd>
verdict follows(const std::string& name,
                const std::function<lr_scheduler(const std::type_identity_t<Optimizer>&)>& make) {
  return follows<lr_scheduler, Optimizer>(name, make, [](const lr_scheduler& each, int) { each.step(); });
}

#define SCHEDULE(...) [](const auto& o) { return __VA_ARGS__; }

TEST_CASE("schedules that scale the rates follow PyTorch") {
  CHECK(follows("step", SCHEDULE(step_lr(o, 3, 0.5))));
  CHECK(follows("step_default", SCHEDULE(step_lr(o, 8))));
  CHECK(follows("multi_step", SCHEDULE(multi_step_lr(o, {9, 0, 4, 9}, 0.3))));
  CHECK(follows("exponential", SCHEDULE(exponential_lr(o, 0.9))));
  CHECK(follows("constant", SCHEDULE(constant_lr(o, 0.25, 7))));
  CHECK(follows("constant_default", SCHEDULE(constant_lr(o))));
  CHECK(follows("linear", SCHEDULE(linear_lr(o, 0.9, 0, 13))));
  CHECK(follows("linear_default", SCHEDULE(linear_lr(o))));
  CHECK(follows("polynomial", SCHEDULE(polynomial_lr(o, 15, 2.5))));
  CHECK(follows("polynomial_default", SCHEDULE(polynomial_lr(o))));
  CHECK(follows("lambda", SCHEDULE(lambda_lr(o, [](auto k) { return 1.0 / (k + 2); }))));
  CHECK(follows("lambdas", SCHEDULE(lambda_lr(o, {[](auto k) { return k / 3; },
                                                  [](auto k) { return std::pow(0.95, k); }}))));
}

TEST_CASE("cosine schedules follow PyTorch") {
  using restarts = cosine_annealing_warm_restarts;
  CHECK(follows("cosine", SCHEDULE(cosine_annealing_lr(o, 20))));
  CHECK(follows("cosine_past_the_end", SCHEDULE(cosine_annealing_lr(o, 6, 0.01))));
  CHECK(follows("restarts", SCHEDULE(restarts(o, 6))));
  CHECK(follows("restarts_growing", SCHEDULE(restarts(o, 2, 3, 0.001))));
  CHECK(follows<restarts, sgd>("restarts_between", SCHEDULE(restarts(o, 2, 2)),
                               [](const restarts& each, int k) { each.step(k * 0.7); }));
}

TEST_CASE("one_cycle_lr follows PyTorch, in its momentum too") {
  CHECK(follows("one_cycle", SCHEDULE(one_cycle_lr(o, 0.8, 20))));
  CHECK(follows<adam>("one_cycle_adam", SCHEDULE(one_cycle_lr(o, 0.8, 20))));
  CHECK(follows("one_cycle_no_momentum", SCHEDULE(one_cycle_lr(o, 0.8, 30, {.cycle_momentum = false}))));
  CHECK(follows(
      "one_cycle_three",
      SCHEDULE(one_cycle_lr(o, {0.8, 0.1}, 21, {0.25, "linear", true, {0.5, 0.6}, 0.7, 4, 8, true}))));
}

TEST_CASE("combined schedules follow PyTorch") {
  CHECK(follows("warm_up",
                SCHEDULE(sequential_lr(o, {linear_lr(o, 0.1, 1, 4), cosine_annealing_lr(o, 16)}, {4}))));
  CHECK(follows("sequential", SCHEDULE(sequential_lr(o,
                                                     {exponential_lr(o, 0.5), constant_lr(o, 0.5, 2),
                                                      cosine_annealing_warm_restarts(o, 3),
                                                      lambda_lr(o, [](auto k) { return k + 1; })},
                                                     {3, 8, 15}))));
  CHECK(
      follows("then_one_cycle", SCHEDULE(sequential_lr(o, {constant_lr(o), one_cycle_lr(o, 0.8, 18)}, {3}))));
  CHECK(follows("chained",
                SCHEDULE(chained_scheduler({linear_lr(o), step_lr(o, 4, 0.5), cosine_annealing_lr(o, 25)}))));
}

TEST_CASE("reduce_lr_on_plateau follows PyTorch") {
  const auto plateau = [](const std::string& name, const plateau_options& settings) {
    return follows<reduce_lr_on_plateau, sgd>(
        name, [&](const sgd& o) { return reduce_lr_on_plateau(o, settings); },
        [](const reduce_lr_on_plateau& each, int k) {
          k % 2 == 0 ? each.step(metrics[k]) : each.step(doubles{metrics[k]});
        });
  };
  CHECK(plateau("plateau", {.patience = 2}));
  CHECK(plateau("plateau_max", {"max", 0.5, 1, 0.1, "abs", 2, {0.1, 0}}));
  CHECK(plateau(
      "plateau_relative",
      {.mode = "max", .factor = 0.5, .patience = 0, .threshold = 0.3, .min_lr = 0.001, .eps = 0.004}));
}

TEST_CASE("a schedule gives SGD a momentum, and never makes a compiled step recompile") {
  for (const bool steps_in_body : {false, true}) {
    const dyn::parameter<double> w{1};
    const sgd opt({w});
    const sequential_lr schedule(opt, {one_cycle_lr(opt, 0.3, 10), polynomial_lr(opt, 5)}, {10});
    const auto step = dyn::compile(
        [&] {
          dyn::sum(w * w).backward();
          opt.step();
          opt.zero_grad();
          if (steps_in_body) schedule.step();
        },
        {.fullgraph = true});
    double weight = 1, velocity = 0;
    for (int k = 0; k < 18; ++k) {
      velocity = velocity * opt.dyn_momentum(0) + 2 * weight;
      weight -= opt.lr() * velocity;
      step();
      if (!steps_in_body) schedule.step();
    }
    CHECK(opt.lr() == 0);
    CHECK(w.item() == doctest::Approx(weight).epsilon(1e-12));
    CHECK(step.stats().compiles == 1);
  }
}

TEST_CASE("a schedule in a body does not step after an op that fails") {
  const sgd opt = two_groups();
  const exponential_lr schedule(opt, 0.5);
  floats picked;
  const auto step = dyn::compile([&] {
    picked = index_select(floats{1, 2}, 0, longs{2});
    schedule.step();
  });
  CHECK(throws<dyn::index_error>(step, {}));
  CHECK(schedule.last_epoch() == 0);
}

TEST_CASE("a group that is added later is scaled, unless the schedule needs its initial rate") {
  sgd opt = two_groups();
  const exponential_lr halving(opt, 0.5);
  const cosine_annealing_warm_restarts restarts(opt, 4);
  opt.add_param_group(std::vector{dyn::parameter<float>{1}}, {.lr = 8});
  halving.step();
  CHECK(halving.get_last_lr() == rates{0.25, 0.01, 4});
  CHECK(throws([&] { restarts.step(); }, {"group 2 is newer", "add_param_group before"}));
  CHECK(halving.get_last_lr() == rates{0.25, 0.01, 4});
}

TEST_CASE("a step that fails changes nothing") {
  const sgd opt = two_groups();
  const chained_scheduler both{exponential_lr(opt, 0.5), lambda_lr(opt, [](auto k) { return 1.0 - 2 * k; })};
  CHECK(throws([&] { both.step(); }, {"step 1", "group 0 the rate -0.5"}));
  CHECK(both.get_last_lr() == rates{0.5, 0.02});
  CHECK(both.last_epoch() == 0);

  const one_cycle_lr cycle(opt, 1, 2, {.pct_start = 0.5, .anneal_strategy = "linear"});
  CHECK(opt.lr() == 1);  // its warm-up has no length
  cycle.step();
  cycle.step();
  CHECK(opt.lr() == 0);  // the line has gone on past the end
  CHECK(throws([&] { cycle.step(); }, {"step 3", "total_steps is 2"}));
}

TEST_CASE("a factor of 0 holds the rates until constant_lr ends") {
  const constant_lr frozen(two_groups(), 0, 1);
  CHECK(frozen.get_last_lr() == rates{0, 0});
  frozen.step();
  CHECK(frozen.get_last_lr() == rates{0.5, 0.02});
}

TEST_CASE("schedules refuse bad arguments, and leave the optimizer as it was") {
  const sgd o = two_groups(), other = two_groups();
  const auto refused = [](const std::function<void()>& make, std::string_view text) {
    return throws(make, {text});
  };
  CHECK(refused([&] { step_lr{o, 0}; }, "step_lr: step_size is 0"));
  CHECK(refused([&] { multi_step_lr(o, {-1}); }, "a milestone is -1"));
  CHECK(refused([&] { exponential_lr(o, not_a_number); }, "gamma is"));
  CHECK(refused([&] { constant_lr(o, 2); }, "factor is 2"));
  CHECK(refused([&] { linear_lr(o, 0); }, "start_factor is 0"));
  CHECK(refused([&] { polynomial_lr(o, 5, -1); }, "power is -1"));
  CHECK(refused([&] { lambda_lr(o, nullptr); }, "lr_lambda is empty"));
  CHECK(refused([&] { cosine_annealing_lr(o, 0); }, "T_max is 0"));
  CHECK(refused([&] { cosine_annealing_warm_restarts(o, 1, 0); }, "T_mult is 0"));
  CHECK(refused([&] { cosine_annealing_warm_restarts(o, 1).step(-1); }, "epoch is -1"));
  CHECK(refused([&] { one_cycle_lr(o, {1, 2, 3}, 9); }, "a list of 3, but the optimizer has 2 groups"));
  CHECK(refused([&] { one_cycle_lr(o, 1, 9, {.anneal_strategy = "cosine"}); }, "\"cos\" or \"linear\""));
  CHECK(refused([&] { one_cycle_lr(o, 1, 9, {.max_momentum = 0.5}); }, "max_momentum is 0.5"));
  CHECK(refused([&] { one_cycle_lr(o, 1, 9, {.cycle_momentum = false, .max_momentum = 0.9}); },
                "need cycle_momentum"));
  CHECK(refused([&] { reduce_lr_on_plateau(o, {.factor = 1}); }, "factor is 1"));
  CHECK(refused([&] { reduce_lr_on_plateau(o, {.mode = "best"}); }, "\"min\" or \"max\""));

  const step_lr own(o, 5), foreign(other, 5), begun(o, 5);
  begun.step();
  CHECK(refused([&] { sequential_lr(o, {}, {}); }, "there are no schedules"));
  CHECK(refused([&] { sequential_lr(o, {own, own}, {}); }, "0 milestones for 2 schedules"));
  CHECK(refused([&] { sequential_lr(o, {own, own, own}, {4, 3}); }, "is 3, but must be at least 4"));
  CHECK(refused([&] { chained_scheduler({own, foreign}); }, "schedule 1 belongs to another optimizer"));
  CHECK(refused([&] { chained_scheduler({own, begun}); }, "schedule 1 has taken steps"));
  CHECK(own.get_last_lr() == rates{0.5, 0.02});
  CHECK(o.dyn_momentum(0) == 0);
}

TEST_CASE("a schedule refuses the state of another, and numbers that no run saves") {
  const sgd opt = two_groups();
  const step_lr schedule(opt, 1, 0.5);
  CHECK(throws([&] { dyn::load_state_dict(schedule, dyn::state_dict(polynomial_lr(opt))); },
               {"missing: step_lr.base_lrs", "unexpected: polynomial_lr.base_lrs"}));
  dyn::tensor_map state = dyn::state_dict(schedule);
  state["last_epoch"] = longs{7}[0];
  state["lr"] = floats{1, -1};
  CHECK(throws([&] { dyn::load_state_dict(schedule, state); }, {"lr is -1"}));
  CHECK(schedule.last_epoch() == 0);
  state["lr"] = floats{1, 2};
  dyn::load_state_dict(schedule, state);
  CHECK(schedule.last_epoch() == 7);
  CHECK(schedule.get_last_lr() == rates{1, 2});
}

}  // namespace
