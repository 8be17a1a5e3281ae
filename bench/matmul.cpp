// The MATMUL table of workloads.py: each shape with a right operand that stays the same, and one that
// changes.
#include "workload.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;

tensor in_dyn(const tensor& a, const tensor& b) { return dyn::matmul(a, b); }

std::vector<workload> products() {
  constexpr int shapes[][3] = {
      {1, 768, 3072}, {64, 784, 256}, {128, 384, 1536}, {128, 768, 3072}, {1024, 1024, 1024}};
  std::vector<workload> all;
  for (const auto& [m, k, n] : shapes) {
    const std::string name =
        "matmul_" + std::to_string(m) + "x" + std::to_string(k) + "x" + std::to_string(n);
    all.push_back(make_workload(name, in_dyn, randn(m, k), randn(k, n)));
    all.push_back(make_workload(name + "_changing", in_dyn, randn(m, k), changing(randn(k, n))));
  }
  return all;
}

const register_table matmul("MATMUL", products());

}  // namespace
}  // namespace bench
