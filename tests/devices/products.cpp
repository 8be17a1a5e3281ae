// Products, convolutions and attention, by the vendor's library and by generated kernels.
#include "agree.hpp"
#include "support/scratch_folder.hpp"

namespace {
using namespace expect;

const function product = [](const inputs& in) -> tensors { return {dyn::matmul(in[0], in[1])}; };
const function layer = [](const inputs& in) -> tensors {
  return {dyn::relu(dyn::linear(in[0], in[1], in[2]))};
};

TEST_CASE("generated products: thin, tiled, with a split depth, and batched") {
  CHECK(agrees(product, {noise({300}), noise({300, 21}, 2)}, 1e-5));
  CHECK(agrees(product, {noise({70, 19}), noise({19, 67}, 2)}, 1e-5));
  CHECK(agrees(product, {noise({17, 530}), noise({530, 18}, 2)}, 1e-5));
  CHECK(agrees(product, {noise({2, 1, 20, 9}), noise({3, 9, 17}, 2)}, 1e-5));
}

TEST_CASE("a generated product runs its epilogue") {
  const inputs in{noise({70, 19}), noise({67, 19}, 2), noise({67}, 3)};
  CHECK(agrees(layer, in, 1e-5, with_pass("triton-mm")));
  const dyn::report report = explained(layer, in, with_pass("triton-mm"));
  CHECK(report.kernels == 1);
  CHECK(mentions(printed(report), {"kernel-mm: a generated product"}));
}

TEST_CASE("library: a large product goes to the vendor, padded if that is asked for") {
  const inputs in{noise({130, 131}), noise({133, 131}, 2), noise({133}, 3)};
  CHECK(agrees(layer, in, 1e-5));
  CHECK(mentions(printed(explained(layer, in)),
                 {test_device().name().starts_with("cuda") ? "cuBLASLt" : "CLBlast"}));
  CHECK(agrees(layer, in, 1e-5, with_pass("matmul-padding")));
  CHECK(
      mentions(printed(explained(layer, in, with_pass("matmul-padding"))), {"[136, 136] times [136, 136]"}));
}

TEST_CASE("tuning times each generated kernel, and keeps its choice in the cache") {
  const scratch_folder folder;
  dyn::options settings = with_pass("matmul-tune");
  settings.passes.set("triton-mm", true);
  settings.passes.set("triton-autotune", true);
  settings.tuning_cache = (folder / "choices").string();
  const function scaled = [](const inputs& in) -> tensors { return {dyn::matmul(in[0] * 2, in[1])}; };
  const inputs in{noise({20, 12}), noise({12, 17}, 2)};
  CHECK(agrees(scaled, in, 1e-5, settings));
  CHECK(mentions(printed(explained(scaled, in, settings)), {"matmul-tune: ", "kernel-autotune: "}));
  CHECK(std::filesystem::file_size(folder / "choices") > 0);
}

TEST_CASE("a convolution and a pool, with their gradients") {
  const function stage = [](const inputs& in) -> tensors {
    return {dyn::max_pool2d(dyn::conv2d(in[0], in[1], in[2], 2, 1), 2)};
  };
  CHECK(
      agrees(with_gradients(stage), {noise({2, 9, 12, 11}), noise({10, 9, 3, 3}, 2), noise({10}, 3)}, 1e-5));
}

TEST_CASE("attention over several tiles of keys, with its gradients, and without room for all the scores") {
  const function attend = [](const inputs& in) -> tensors {
    return {dyn::scaled_dot_product_attention(in[0], in[1], in[2], std::nullopt, 0.0, true)};
  };
  const inputs in{noise({2, 70, 4}), noise({2, 70, 4}, 2), noise({2, 70, 4}, 3)};
  const auto all_memory = [] {
    const dyn::device_statistics now = dyn::device_stats(test_device());
    return now.bytes_in_use + now.bytes_cached;
  };
  CHECK(agrees(with_gradients(attend), in, 1e-5));

  const inputs moved = on_device(in);
  dyn::empty_cache(test_device());
  const std::int64_t before = all_memory();
  attend(moved);
  CHECK(all_memory() - before < 2 * 70 * 70);
}

TEST_CASE("autocast rounds the products of only the device that it names") {
  const floats a{{1.001F, 1}}, b{{1}, {1}};
  const dyn::autocast narrow({.dtype = dyn::dtype::bfloat16, .device = test_device()});
  CHECK(holds(dyn::matmul(dyn::to(a, test_device()), dyn::to(b, test_device())), {1, 1}, {2}));
  CHECK(holds(dyn::matmul(a, b), {1, 1}, {2.001F}, 1e-6));
}

}  // namespace
