// Parameters, buffers, `DYN_MODULE`, and the state of modules, optimizers and generators.
#include "support/expect.hpp"

namespace module_test {
namespace {

using namespace expect;

struct scale {
  dyn::parameter<float> weight{1, 2};
  dyn::buffer<std::int64_t> calls = dyn::zeros<std::int64_t>({});
  dyn::nn::training_flag training;
  DYN_MODULE(scale, weight, calls, training);

  floats operator()(const floats& x) const {
    calls += 1;
    return x * weight * (training ? 1 : 10);
  }
};

struct shifted : scale {
  dyn::parameter<float> bias{5, 5};
  DYN_MODULE(shifted, bias);
  floats operator()(const floats& x) const { return scale::operator()(x) + bias; }
};

struct nested : shifted {
  std::vector<scale> h = std::vector<scale>(2);
  std::array<dyn::parameter<float>, 1> extra{floats{0}};
  std::optional<scale> absent;
  dyn::parameter<float> undefined;
  std::vector<nested> children;
  DYN_MODULE(nested, h, extra, absent, undefined, children);
};

strings keys(const dyn::tensor_map& state) {
  strings all;
  for (const auto& [key, value] : state) all.push_back(key);
  return all;
}

TEST_CASE("a module's keys come from its members and from those of its bases") {
  nested model;
  strings names;
  for (const auto& [key, each] : dyn::named_parameters(model)) names.push_back(key);
  CHECK(names == strings{"weight", "bias", "h.0.weight", "h.1.weight", "extra.0"});
  CHECK(keys(dyn::state_dict(shifted())) == strings{"bias", "calls", "weight"});
  model.children.emplace_back().absent.emplace();
  CHECK(dyn::state_dict(model).contains("children.0.absent.weight"));

  struct local {
    dyn::parameter<double> wide{1};
    scale inner;
    DYN_MODULE(local, wide, inner);
  };
  CHECK(dyn::parameters<double>(local()).size() == 1);
  CHECK(dyn::named_parameters<float>(local())[0].first == "inner.weight");
}

TEST_CASE("copies of a module share its state, and a clone does not") {
  nested model;
  model.h[1].weight = model.weight;
  CHECK(dyn::parameters(model).size() == 4);
  const nested copy = model;
  const nested other = dyn::clone(model);
  const floats before = model.weight;
  model.weight.assign({3, 4});
  dyn::train(model, false);
  CHECK(holds(copy(floats{1, 1}), {35, 45}));
  CHECK(holds(copy.h[1].weight, {3, 4}));
  CHECK(holds(other(floats{1, 1}), {6, 7}));
  CHECK(holds(before, {1, 2}));
  CHECK(model.calls.item() == 1);
  CHECK(dyn::is_training(other));
  CHECK_FALSE(dyn::is_training(copy));
  other.weight -= 1;
  CHECK(holds(other.h[1].weight, {0, 1}));
  CHECK(throws<dyn::shape_error>([&] { model.weight.assign({1}); }, {"[2]", "[1]"}));
  CHECK(throws([&] { model.undefined += 1; }, {"no value"}));
  CHECK(throws([&] { dyn::clone(std::ref(model)); }, {"std::ref"}));
}

TEST_CASE("a parameter stays a leaf, can be frozen, and never keeps borrowed memory") {
  std::vector<float> memory{1, 2};
  const dyn::parameter<float> w = dyn::borrow(memory);
  memory[0] = 9;
  CHECK(holds(w, {1, 2}));
  w.assign(dyn::borrow(memory));
  memory[0] = 0;
  dyn::sum(w * dyn::parameter<float>(w)).backward();  // a temporary copy is not consumed
  CHECK(holds(w.grad(), {18, 4}));
  w.set_requires_grad(false);
  CHECK_FALSE((w * 2).requires_grad());
  CHECK_FALSE(w.has_grad());
}

TEST_CASE("a compiled module still gives its members, parameters and state") {
  const shifted model;
  const auto f = dyn::compile(model, {.fullgraph = true});
  dyn::sum(f(floats{3, 4})).backward();
  CHECK(holds(f->weight.grad(), {3, 4}));
  CHECK(holds(model.bias.grad(), {1, 1}));
  CHECK(dyn::parameters(f).size() == 2);
  CHECK(keys(dyn::state_dict(dyn::with<dyn::no_grad>(f))) == keys(dyn::state_dict(model)));
  dyn::train(f, false);
  CHECK(holds(f(floats{1, 1}), {15, 25}));
  CHECK(dyn::compile(std::ref(model))->calls.item() == 2);
}

TEST_CASE("a state loads whole or not at all") {
  const shifted model;
  dyn::tensor_map state = dyn::state_dict(model);
  model.weight *= 2;
  CHECK(holds(state["weight"], {1, 2}));
  state["bias"] = doubles{7, 8};
  dyn::load_state_dict(model, state);
  CHECK(holds(model(floats{1, 1}), {8, 10}));
  CHECK(model.bias.requires_grad());

  const dyn::tensor_map wrong{{"weight", floats{0, 0}}, {"bias", floats{0}}, {"typo", floats{0}}};
  CHECK(throws([&] { dyn::load_state_dict(model, wrong); },
               {"missing: calls", "unexpected: typo", "bias is float32[1]"}));
  CHECK(throws<dyn::shape_error>([&] { dyn::load_state_dict(model, wrong, false); }, {"bias"}));
  CHECK(holds(model.weight, {1, 2}));
  const dyn::load_report report =
      dyn::load_state_dict(model, {{"weight", floats{0, 0}}, {"typo", floats{0}}}, false);
  CHECK(report.missing_keys == strings{"bias", "calls"});
  CHECK(report.unexpected_keys == strings{"typo"});
  CHECK(holds(model.weight, {0, 0}));
}

TEST_CASE("a generator resumes from its state") {
  dyn::generator source(7);
  dyn::rand<float>({5}, source);
  dyn::generator resumed;
  dyn::load_state_dict(resumed, dyn::state_dict(source));
  CHECK(dyn::rand<float>({4}, resumed).to_vector() == dyn::rand<float>({4}, source).to_vector());
}

}  // namespace
}  // namespace module_test
