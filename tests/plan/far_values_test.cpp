// What keeps the memory of a long graph low: values that are computed again, and temporaries that use
// the buffers of results.
#include "support/expect.hpp"

namespace far_values_test {
namespace {

using namespace expect;

TEST_CASE("an activation is computed again for a much later product, if its operand is kept in any case") {
  const floats x = dyn::ones<float>({512, 2}), w = dyn::full<float>({2, 512}, 5);
  const auto kernels_with_gelu = [&](bool keeps_operand) {
    const auto fn = [&]() -> floats {
      const floats before = matmul(x, w), after = gelu(before);  // 10 everywhere
      floats chain = matmul(after, x);
      for (int k = 0; k < 80; ++k) chain = -chain;
      const floats late = matmul(after, chain);
      return keeps_operand ? floats(matmul(before, late)) : floats(late * 5120);
    };
    CHECK(gives(fn, {512, 2}, numbers(1024, 5120.0L * 5120 * 5120), 1e-5));
    const dyn::report found = dyn::explain(fn);
    return std::ranges::count_if(found.plans.at(0), [&](const dyn::kernel_info& kernel) {
      return std::ranges::any_of(kernel.nodes,
                                 [&](auto node) { return found.graphs[0].value(node).op == "gelu"; });
    });
  };
  CHECK(kernels_with_gelu(true) == 2);
  CHECK(kernels_with_gelu(false) == 1);
}

TEST_CASE("the targets of many results survive a late error, though temporaries share the results' memory") {
  constexpr std::int64_t count = 1 << 15;
  const auto f = dyn::compile([](const floats& x, const longs& position) {
    const floats sums = cumsum(cumsum(x, 0), 0), picked = index_select(sums, 0, cumsum(position, 0));
    const floats line = dyn::arange<float>(count) * picked;
    return std::tuple{cumsum(line, 0), line + 1, line + 2, line + 3, line + 4, line + 5};
  });
  std::vector<float> out[6];
  for (std::vector<float>& each : out) each.assign(count, 7);
  const auto targets = std::tie(out[0], out[1], out[2], out[3], out[4], out[5]);
  CHECK(throws<dyn::index_error>([&] { f.into(targets, dyn::ones<float>({count}), longs{count}); },
                                 {"index_select"}));
  for (const std::vector<float>& each : out) CHECK(each == std::vector<float>(count, 7));
  f.into(targets, dyn::ones<float>({count}), longs{1});
  CHECK(out[0][2] == 9);
  CHECK(out[5][count - 1] == 3 * (count - 1) + 5);
}

}  // namespace
}  // namespace far_values_test
