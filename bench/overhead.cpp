// The OVERHEAD table of workloads.py: work so small that the call itself is what gets timed.
#include "workload.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;

const auto sin_cos = [](const auto& x) { return sin(x) + cos(x); };

/// A chain of this many ops. The difference between the times of two chains gives the cost of one op.
workload chain(int ops) {
  const auto in_dyn = [=](tensor x, const tensor& y) {
    for (int i = 0; i < ops / 2; ++i) x = x * 0.5 + y;
    return x;
  };
  return make_workload("chain_of_" + std::to_string(ops), in_dyn, randn(16), randn(16));
}

const register_table overhead("OVERHEAD",
                              {make_workload("sin_cos_16", sin_cos, randn(16)), chain(4), chain(68)});

}  // namespace
}  // namespace bench
