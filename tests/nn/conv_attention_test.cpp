// The convolution and attention layers against PyTorch's.
#include "recorded.hpp"

namespace conv_attention_test {
namespace {

using namespace recorded;
namespace nn = dyn::nn;

TEST_CASE("convolution layers match PyTorch's") {
  CHECK(matches("conv1d", {{2, 2, 6}}, {nn::conv1d(2, 3, 3, 2, 1), on_one_input}));
  CHECK(matches("conv2d", {{2, 2, 4, 3}}, {nn::conv2d(2, 2, {3, 2}, {2, 1}, {1, 0}), on_one_input}));
  CHECK(matches("conv2d_same", {{2, 3, 4}}, {nn::conv2d(2, 4, 3, 1, "same", 2, 2, false), on_one_input}));
  CHECK(matches("conv2d_reflect", {{1, 1, 3, 4}},
                {nn::conv2d(1, 2, 3, 1, {1, 2}, 1, 1, true, "reflect"), on_one_input}));
  CHECK(matches("conv1d_circular", {{1, 1, 5}},
                {nn::conv1d(1, 2, 4, 1, "same", 1, 1, true, "circular"), on_one_input}));
  dyn::manual_seed(0);
  CHECK(starts_like("conv1d", dyn::state_dict(nn::conv1d(4, 400, 3))));
  CHECK(starts_like("conv2d", dyn::state_dict(nn::conv2d(8, 400, {3, 2}, 1, 0, 1, 4))));
  CHECK(throws<dyn::shape_error>([] { nn::conv2d(3, 4, 1, 1, 0, 1, 2); }, {"2 groups", "3 input"}));
  CHECK(throws([] { nn::conv2d(3, 4, 1, 1, 0, 1, 1, true, "mirror"); }, {"mirror", "reflect"}));
}

using attention = nn::multihead_attention;

/// `call` gets the layer, the query, the key and the value. With one input, that is all three.
layer_case attending(const nn::multihead_attention_options& settings,
                     const std::function<nn::attention_result<float>(const attention&, const floats&,
                                                                     const floats&, const floats&)>& call) {
  return {attention(4, 2, settings), [call](const attention& layer, const layer_case::tensors& in) {
            const auto [output, weights] = call(layer, in[0], in[in.size() / 2], in.back());
            return weights.numel() == 0 ? layer_case::tensors{output} : layer_case::tensors{output, weights};
          }};
}

TEST_CASE("multi-head attention matches PyTorch's") {
  const bools padding{{false, false, true}, {false, true, false}};
  const bools causal{{false, true, true}, {false, false, true}, {false, false, false}};
  const nn::multihead_attention_options extra{.add_bias_kv = true, .add_zero_attn = true};
  const nn::multihead_attention_options apart{.bias = false, .kdim = 3, .vdim = 2, .batch_first = true};
  CHECK(matches("attention_self", {{3, 2, 4}}, attending({}, [](auto& f, auto&... in) { return f(in...); })));
  CHECK(matches("attention_causal", {{2, 3, 4}}, attending({.batch_first = true}, [](auto& f, auto&... in) {
                  return f(in..., {}, false, {}, true, true);
                })));
  CHECK(matches("attention_causal", {{2, 3, 4}}, attending({.batch_first = true}, [&](auto& f, auto&... in) {
                  return f(in..., std::nullopt, false, causal);
                })));
  CHECK(matches("attention_cross", {{2, 4}, {3, 4}, {3, 4}}, attending({}, [](auto& f, auto&... in) {
                  return f(in..., {}, true, wave(7, {2, 2, 3}), false);
                })));
  CHECK(matches("attention_masks", {{3, 2, 4}},
                attending(extra, [&](auto& f, auto&... in) { return f(in..., padding, true, causal); })));
  CHECK(matches("attention_masks", {{3, 2, 4}}, attending(extra, [&](auto& f, auto&... in) {
                  return f(in..., padding, true, {}, true, true);
                })));
  CHECK(matches("attention_apart", {{2, 1, 4}, {2, 3, 3}, {2, 3, 2}},
                attending(apart, [&](auto& f, auto&... in) { return f(in..., padding, false); })));
  dyn::manual_seed(0);
  CHECK(starts_like("attention", dyn::state_dict(attention(40, 2))));
  CHECK(starts_like("attention_apart", dyn::state_dict(attention(400, 2, 0, true, true, false, 10, 900))));
}

TEST_CASE("multi-head attention drops weights only in training, and refuses what does not fit") {
  const attention layer(4, 2, /*dropout=*/1.0);
  const floats x = wave(0, {3, 2, 4});
  const numbers zeros(24);
  CHECK(values_of(layer(x, x, x).output) == zeros);
  CHECK(values_of(layer(x, x, x, {}, false).output) == zeros);
  dyn::train(layer, false);
  CHECK(values_of(layer(x, x, x, {}, false).output) != zeros);

  CHECK(throws<dyn::shape_error>([] { attention(4, 3); }, {"3 heads", "4 features"}));
  CHECK(throws<dyn::shape_error>([&] { layer(x, x[0], x[0]); }, {"rank"}));
  CHECK(throws<dyn::shape_error>([&] { layer(x, x, wave(0, {2, 2, 4})); }, {"a value for each key"}));
  CHECK(throws<dyn::shape_error>([&] { layer(x, x, x, wave(0, {3, 2})); }, {"key_padding_mask", "[2, 3]"}));
}

TEST_CASE("a sample that is all padding attends to nothing, and adds nothing to a gradient") {
  const attention layer(4, 2);
  const floats x = wave(0, {3, 2, 4});
  const bools padding{{false, false, false}, {true, true, true}};
  const auto slope = [&](const floats& y) {
    layer.in_proj_weight.zero_grad();
    dyn::sum(y).backward();
    return layer.in_proj_weight.grad();
  };
  const floats first = dyn::narrow(x, 1, 0, 1), wanted = slope(layer(first, first, first).output);
  for (const bool need_weights : {false, true}) {
    const floats found = slope(layer(x, x, x, padding, need_weights).output);
    CHECK(dyn::amax(dyn::abs(found - wanted)).item() < 1e-5);
  }
  CHECK(values_of(layer(x, x, x, padding).weights[1]) == numbers(9));
}

TEST_CASE("the scores of attention in half may pass its largest number") {
  const nn::basic_multihead_attention<dyn::half> layer(1, 1);
  layer.in_proj_weight.assign(dyn::ones<dyn::half>({3, 1}));
  const dyn::tensor<dyn::half> x = dyn::cast<dyn::half>(floats{{300}, {-300}});
  CHECK(values_of(layer(x, x, x).weights) == numbers{1, 0, 0, 1});
}

TEST_CASE("attention keeps the batch and the length symbolic") {
  const attention layer(4, 2, {.add_bias_kv = true, .batch_first = true});
  floats x;
  const auto f = dyn::compile(
      body(LATER(layer(x, x, x, x.index({dyn::slice(), dyn::slice(), 0}), true, {}, true, true).output)),
      {.fullgraph = true, .dynamic = true});
  for (const int size : {5, 7, 10}) {
    x = wave(0, {size, size + 6, 4});
    CHECK(f().shape() == x.shape());
  }
  CHECK(f.stats().compiles == 1);
}

}  // namespace
}  // namespace conv_attention_test
