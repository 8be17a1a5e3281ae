// States as other libraries save them: tied weights stored once, absent counts, and counters of another type.
#include "support/expect.hpp"

namespace {

using namespace expect;

struct tied {
  dyn::nn::embedding wte{2, 1};
  dyn::nn::linear lm_head{1, 2, false};
  DYN_MODULE(tied, wte, lm_head);
  tied() { lm_head.weight = wte.weight; }
};

struct normalised {
  dyn::nn::batch_norm2d norm{1};
  DYN_MODULE(normalised, norm);
};

dyn::tensor_map state_without_count() {
  return {{"norm.weight", floats{2}},
          {"norm.bias", floats{3}},
          {"norm.running_mean", floats{4}},
          {"norm.running_var", floats{5}}};
}

TEST_CASE("a tied weight loads from any one of its keys") {
  for (const char* key : {"wte.weight", "lm_head.weight"}) {
    const tied model;
    CHECK(dyn::load_state_dict(model, {{key, floats{{3}, {4}}}}).missing_keys.empty());
    CHECK(holds(model.wte.weight, {2, 1}, {3, 4}));
    CHECK(holds(model.lm_head.weight, {2, 1}, {3, 4}));
  }
  CHECK(dyn::load_state_dict(tied(), {}, false).missing_keys == strings{"lm_head.weight", "wte.weight"});
}

TEST_CASE("batch norm keeps its count if the state has none") {
  const normalised model;
  model.norm.num_batches_tracked.assign(dyn::full<std::int64_t>({}, 7));
  dyn::tensor_map state = state_without_count();
  CHECK(dyn::load_state_dict(model, state).missing_keys.empty());
  CHECK(holds(model.norm.running_var, {5}));
  CHECK(model.norm.num_batches_tracked.item() == 7);
  state.erase("norm.running_mean");
  CHECK(throws([&] { dyn::load_state_dict(model, state); }, {"missing: norm.running_mean"}));
}

TEST_CASE("a counter loads from any type that holds a whole number") {
  const auto count_from = [](const dyn::any_tensor& saved) {
    const normalised model;
    dyn::tensor_map state = state_without_count();
    state["norm.num_batches_tracked"] = saved;
    dyn::load_state_dict(model, state);
    CHECK(model.norm.num_batches_tracked.rank() == 0);
    return model.norm.num_batches_tracked.item();
  };
  CHECK(count_from(floats{12}[0]) == 12);
  CHECK(count_from(floats{12}) == 12);
  CHECK(count_from(doubles{0x1p40}[0]) == 1'099'511'627'776);
  CHECK(count_from(dyn::tensor<dyn::half>{dyn::half(2048)}[0]) == 2048);
  CHECK(count_from(dyn::tensor<std::int32_t>{5}[0]) == 5);
  for (const floats& odd : {floats{1.5F}, floats{inf}, floats{not_a_number}, floats{0x1p63F}})
    CHECK(throws([&] { count_from(odd[0]); }, {"num_batches_tracked is float32", "holds a value"}));
}

TEST_CASE("an optimizer resumes from steps that are floats, as PyTorch saves them") {
  const dyn::optim::adam opt({dyn::parameter<float>{1}});
  dyn::tensor_map state = dyn::state_dict(opt);
  state["state.0.step"] = floats{30}[0];
  dyn::load_state_dict(opt, state);
  CHECK(dyn::state_dict(opt).at("state.0.step").as<std::int64_t>().item() == 30);
  state["state.0.step"] = floats{-1}[0];
  CHECK(throws([&] { dyn::load_state_dict(opt, state); }, {"state.0.step", "at least 0"}));
}

}  // namespace
