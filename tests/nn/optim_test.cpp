// The optimizers against PyTorch's, their state, and what a compiled training step compiles, copies and
// undoes.
#include "recorded.hpp"

namespace optim_test {
namespace {

using namespace recorded;
using dyn::optim::adam;
using dyn::optim::adamw;
using dyn::optim::sgd;

/// The problem in `record_optimizer`.
struct regression {
  dyn::parameter<double> w = wave<double>(1, {4}), b = wave<double>(2, {});
  DYN_MODULE(regression, w, b);

  void differentiate(int step) const {
    const doubles residual = dyn::sum(wave<double>(step, {3, 4}) * w, 1) + b - wave<double>(step + 50, {3});
    dyn::sum(residual * residual).backward();
  }
};

using stepper = std::function<void()>;
using stepper_factory = std::function<stepper(const regression&)>;

template <class Optimizer>
stepper_factory with(const typename Optimizer::options& settings) {
  return [=](const regression& model) -> stepper {
    return [opt = Optimizer(dyn::parameters(model), settings)] {
      opt.step();
      opt.zero_grad();
    };
  };
}

verdict follows(const std::string& name, const stepper_factory& make, double max_norm = 0,
                double norm_type = 2) {
  for (const bool compiles : {false, true}) {
    const regression model;
    const stepper update = make(model);
    int step = 0;
    const body plain = [&]() -> dyn::any_tensor {
      model.differentiate(step);
      const doubles norm =
          max_norm != 0 ? dyn::clip_grad_norm(dyn::parameters(model), max_norm, norm_type) : doubles{0};
      update();
      return norm;
    };
    const auto compiled = dyn::compile(plain, {.fullgraph = true});
    std::vector<double> norms;
    for (; step < 20; ++step) norms.push_back((compiles ? compiled() : plain()).as<double>().item());
    dyn::tensor_map found = dyn::state_dict(model);
    if (max_norm != 0) found["norms"] = dyn::from(norms);
    if (const verdict v = agree(found, results_of(name), 1e-11); !v)
      return {(compiles ? "compiled: " : "plain: ") + v.problem};
    if (compiled.stats().compiles > 2) return {"it keeps compiling"};
  }
  return {};
}

TEST_CASE("twenty steps of each optimizer end where PyTorch's do") {
  CHECK(follows("sgd", with<sgd>({.lr = 0.05})));
  CHECK(follows("sgd_momentum", with<sgd>({.lr = 0.02, .momentum = 0.9})));
  CHECK(follows("sgd_dampening", with<sgd>({.lr = 0.02, .momentum = 0.9, .dampening = 0.3})));
  CHECK(follows("sgd_nesterov",
                with<sgd>({.lr = 0.02, .momentum = 0.8, .weight_decay = 0.1, .nesterov = true})));
  CHECK(follows("sgd_decay", with<sgd>({.weight_decay = 0.5, .maximize = true})));
  CHECK(follows("sgd_clipped", with<sgd>({.lr = 0.05}), 3));
  CHECK(follows("sgd_clipped_inf", with<sgd>({.lr = 0.05}), 2, inf));
  CHECK(follows("adam", with<adam>({})));
  CHECK(follows("adam_decay", with<adam>({.lr = 0.1, .eps = 0.01, .weight_decay = 0.2, .maximize = true})));
  CHECK(follows("amsgrad", with<adam>({.lr = 0.1, .betas = {0.8, 0.6}, .amsgrad = true})));
  CHECK(follows("adamw", with<adamw>({.lr = 0.1})));
  CHECK(follows("adamw_groups", [](const regression& model) -> stepper {
    adamw opt({model.w}, {.lr = 0.1});
    opt.add_param_group(std::vector{model.b}, {.weight_decay = 0});
    opt.set_lr(0.3, 1);
    return [opt] {
      opt.step();
      opt.zero_grad();
    };
  }));
}

TEST_CASE("training resumes from saved states with the same bits") {
  const auto train = [](const regression& model, const adam& opt, int first, int last) {
    for (int step = first; step < last; ++step) {
      opt.zero_grad();
      model.differentiate(step);
      opt.step();
    }
  };
  const regression model, resumed;
  const adam opt(dyn::parameters(model), {.lr = 0.1, .amsgrad = true});
  train(model, opt, 0, 5);
  const dyn::tensor_map weights = dyn::state_dict(model), moments = dyn::state_dict(opt);
  train(model, opt, 5, 10);
  CHECK(holds(moments.at("state.1.step"), {}, {5}));

  const adam fresh(dyn::parameters(resumed), {.amsgrad = true});
  dyn::load_state_dict(resumed, weights);
  dyn::load_state_dict(fresh, moments);
  train(resumed, fresh, 5, 10);
  CHECK(agree(dyn::state_dict(resumed), dyn::state_dict(model), 0));
  CHECK(agree(dyn::state_dict(fresh), dyn::state_dict(opt), 0));
  CHECK(throws([&] { dyn::load_state_dict(adam(dyn::parameters(model)), moments); },
               {"unexpected: state.0.max_exp_avg_sq"}));
}

TEST_CASE("a saved rate or count of steps that no run could have is refused, and nothing is loaded") {
  const regression model;
  const adam opt(dyn::parameters(model), {.lr = 0.5});
  const dyn::tensor_map before = dyn::state_dict(opt);
  const auto refuses = [&](const std::string& key, const dyn::any_tensor& value) {
    dyn::tensor_map state = before;
    state["state.1.step"] = dyn::full<std::int64_t>({}, 9);
    state[key] = value;
    return throws([&] { dyn::load_state_dict(opt, state); }, {key, "must be at least 0"});
  };
  CHECK(refuses("param_groups.0.lr", dyn::full<double>({}, -0.1)));
  CHECK(refuses("param_groups.0.lr", dyn::full<float>({}, std::numeric_limits<float>::quiet_NaN())));
  CHECK(refuses("state.0.step", dyn::full<std::int64_t>({}, -1)));
  CHECK(refuses("state.0.step", dyn::full<std::int64_t>({}, std::numeric_limits<std::int64_t>::max())));
  CHECK(agree(dyn::state_dict(opt), before, 0));
}

TEST_CASE("a parameter without a gradient is left alone, and so is its count of steps") {
  const regression model;
  const adamw opt(dyn::parameters(model));
  const dyn::tensor_map before = dyn::state_dict(model);
  model.b.set_requires_grad(false);
  model.differentiate(0);
  opt.step();
  CHECK(holds(model.b, {}, values_of(before.at("b"))));
  CHECK(holds(dyn::state_dict(opt).at("state.0.step"), {}, {1}));
  CHECK(holds(dyn::state_dict(opt).at("state.1.step"), {}, {0}));
}

TEST_CASE("a bfloat16 parameter has its state in float, and is rounded once a step") {
  const dyn::parameter<dyn::bfloat16> w = dyn::cast<dyn::bfloat16>(floats{1, 256});
  const sgd opt({w}, {.lr = 0.25, .momentum = 0.999});
  w.set_grad(dyn::cast<dyn::bfloat16>(floats{1, -3}));
  opt.step();
  CHECK(holds(w, {0.75, 256}));
  opt.step();
  CHECK(holds(w, {0.25, 258}));
  CHECK(holds(dyn::state_dict(opt).at("state.0.momentum_buffer"), {2}, {1.999, -5.997}, 1e-6));
}

TEST_CASE("an optimizer refuses bad options and parameters") {
  const regression model;
  const auto all = dyn::parameters(model);
  CHECK(throws([&] { sgd(all, {.lr = -1}); }, {"sgd", "lr is -1"}));
  CHECK(throws([&] { sgd(all, {.nesterov = true}); }, {"nesterov", "momentum"}));
  CHECK(throws([&] { adam(all, {.betas = {0.9, 1}}); }, {"second beta"}));
  CHECK(throws([&] { adam(all).set_lr(not_a_number); }, {"lr is"}));
  CHECK(throws<dyn::index_error>([&] { adam(all).set_lr(1, 1); }, {"no group 1"}));
  CHECK(throws([&] { adam({model.w, model.w}); }, {"parameter 1", "given before"}));
  CHECK(throws([&] { adam(std::vector<dyn::parameter<double>>()).step(); }, {"no parameters"}));
  model.b.set_grad(dyn::full<double>({}, inf));
  CHECK(throws([&] { dyn::clip_grad_norm(all, 1, 2, true); }, {"cannot be clipped"}));
}

struct classifier {
  dyn::nn::basic_linear<double> up{6, 16}, down{16, 3};
  DYN_MODULE(classifier, up, down);
};

struct trainer {
  classifier model;
  adam opt{dyn::parameters(model), {.lr = 0.01}};
  doubles x = wave<double>(0, {4, 6});
  std::function<longs()> labels = [] { return longs{0, 2, 1, 2}; };
  body plain = [this]() -> dyn::any_tensor {
    opt.zero_grad();
    const doubles loss = dyn::cross_entropy(model.down(dyn::relu(model.up(x))), labels());
    loss.backward();
    opt.step();
    return loss;
  };
  dyn::compiled_function<body> step = dyn::compile(plain, {.fullgraph = true});
};

TEST_CASE("a training step is one graph that stops compiling and copies no parameter") {
  const trainer run;
  const double first = run.step().as<double>().item();
  run.step();
  const auto compiles = run.step.stats().compiles;
  const auto address = [&] { return dyn::detail::access::data(run.model.up.weight).first_element(); };
  const std::byte* const home = address();
  for (int k = 0; k < 101; ++k) {
    run.opt.set_lr(0.01 + k * 1e-4);
    run.step();
    REQUIRE(address() == home);
  }
  CHECK(run.step().as<double>().item() < first / 10);
  CHECK(run.step.stats().compiles == compiles);
  CHECK(run.step.stats().bytes_copied == 0);
  CHECK(dyn::explain(run.step).graphs.size() == 1);
}

TEST_CASE("a step that throws on a bad label changes nothing, and the next one is right") {
  for (const bool computed : {false, true}) {
    CAPTURE(computed);
    const trainer reference;
    trainer run;
    dyn::load_state_dict(run.model, dyn::state_dict(reference.model));
    std::int64_t last = 2;
    run.labels = [&] { return computed ? longs(longs{1, 3, 2, last + 1} - 1) : longs{0, 2, 1, last}; };
    for (int round = 0; round < 3; ++round) {
      last = 3;
      CHECK(throws<dyn::index_error>(run.step, {"label 3"}));
      CHECK(agree(dyn::state_dict(run.model), dyn::state_dict(reference.model), 1e-12));
      CHECK(agree(dyn::state_dict(run.opt), dyn::state_dict(reference.opt), 1e-12));
      last = 2;
      CHECK(holds(run.step(), {}, values_of(reference.plain()), 1e-12));
    }
  }
}

}  // namespace
}  // namespace optim_test
