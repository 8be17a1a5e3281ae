// Graphs that hold quantized and 16-bit weights, through a file.
#include <dyn/io.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;

/// The result of `fn` once it has been saved and loaded, and the kernels that it then takes.
std::pair<dyn::any_tensor, std::size_t> run_from_a_file(const std::function<floats(floats)>& fn,
                                                        const floats& x) {
  const scratch_folder folder;
  dyn::save_graph(folder / "graph", dyn::export_graph(fn, x).graph());
  const dyn::executor loaded(dyn::load_graph(folder / "graph"));
  const std::vector<dyn::any_tensor> inputs{x};
  loaded.run(inputs);
  const dyn::profiler profile;
  const dyn::any_tensor result = loaded.run(inputs)[0];
  return {result, profile.rows().size()};
}

TEST_CASE("a loaded graph reads a quantized or 16-bit weight without converting it first") {
  const floats w{{-8, 2}, {1, 8}}, x{{1, 2}};
  const dyn::tensor<dyn::half> narrow = dyn::cast<dyn::half>(w);
  const dyn::quantized_weight q = dyn::quantize(w, {.bits = 4});
  const std::function<floats(floats)> products[] = {
      [&](const floats& in) { return linear(in, q); }, [&](const floats& in) { return linear(in, narrow); },
      [&](const floats& in) { return matmul(in, floats(transpose(dyn::cast<float>(narrow), 0, 1))); }};
  for (const auto& product : products) {
    const auto [result, kernels] = run_from_a_file(product, x);
    CHECK(holds(result, {1, 2}, {-4, 17}));
    CHECK(kernels == 1);
  }
}

}  // namespace
