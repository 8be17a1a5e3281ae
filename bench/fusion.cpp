// The FUSION table of workloads.py, with each workload as a user of dyn would write it.
#include "workload.hpp"

namespace bench {
namespace {

namespace in_dyn {

using dyn::slice;
using tensor = dyn::tensor<float>;

const auto sin_cos = [](auto x) { return sin(x) + cos(x); };

const auto bias_gelu = [](auto x, auto b) { return dyn::gelu(x + b, "tanh"); };

const auto softmax = [](auto x) { return dyn::softmax(x * 0.125, -1); };

const auto add_layer_norm = [](auto x, auto r, auto g, auto b) {
  return dyn::layer_norm(x + r, {768}, g, b);
};

const auto black_scholes = [](auto spot, auto strike, auto years) {
  const auto cdf = [](auto d) { return 0.5 * (1 + erf(d * 0.70710678)); };
  auto spread = 0.2 * sqrt(years);
  auto d1 = (log(spot / strike) + 0.07 * years) / spread;
  return spot * cdf(d1) - strike * exp(-0.05 * years) * cdf(d1 - spread);
};

const auto adam = [](tensor& p, const tensor& g, tensor& m, tensor& v) {
  m = m * 0.9 + g * 0.1;
  v = v * 0.999 + g * g * 0.001;
  p -= 1e-3 * m / (sqrt(v) + 1e-8);
};

const auto heat = [](auto u) {
  const slice before(0, -2), inner(1, -1), after(2, dyn::end);
  auto mid = u.index({inner, inner});
  return mid + 0.1 * (u.index({before, inner}) + u.index({after, inner}) + u.index({inner, before}) +
                      u.index({inner, after}) - 4 * mid);
};

const auto nbody = [](auto p) {
  auto d = dyn::unsqueeze(p, 2) - dyn::unsqueeze(p, 1);
  auto r = rsqrt(dyn::sum(d * d, 0) + 1e-3);
  return dyn::sum(d * (r * r * r), 2);
};

const auto standardize_columns = [](auto x) {
  auto centred = x - dyn::mean(x, 0);
  return centred * rsqrt(dyn::mean(centred * centred, 0) + 1e-5);
};

const auto normalize_points = [](auto p) { return p * rsqrt(dyn::sum(p * p, 1, /*keepdim=*/true)); };

}  // namespace in_dyn

constexpr int n = 1 << 20;

const register_table fusion(
    "FUSION",
    {
        make_workload("sin_cos", in_dyn::sin_cos, randn(n)),
        make_workload("bias_gelu", in_dyn::bias_gelu, randn(1024, 1024), randn(1024)),
        make_workload("softmax", in_dyn::softmax, randn(1024, 1024)),
        make_workload("add_layer_norm", in_dyn::add_layer_norm, randn(1024, 768), randn(1024, 768),
                      randn(768), randn(768)),
        make_workload("black_scholes", in_dyn::black_scholes, positive(n), positive(n), positive(n)),
        make_workload<double>("black_scholes_double", in_dyn::black_scholes, positive(n), positive(n),
                              positive(n)),
        make_workload("adam", in_dyn::adam, randn(4 * n), randn(4 * n), randn(4 * n), positive(4 * n)),
        make_workload("heat", in_dyn::heat, randn(1024, 1024)),
        make_workload("nbody", in_dyn::nbody, randn(3, 1024)),
        make_workload("standardize_columns", in_dyn::standardize_columns, randn(8192, 256)),
        make_workload("normalize_points", in_dyn::normalize_points, randn(n, 3)),
    });

/// The memory-bound workloads, on arrays that no GPU's cache holds. Only a device has this table.
std::vector<workload> large_workloads() {
  if (device_name() == nullptr) return {};
  constexpr int rows = 32 * 1024, all = 32 * n;
  return {make_workload("sin_cos_large", in_dyn::sin_cos, randn(all)),
          make_workload("bias_gelu_large", in_dyn::bias_gelu, randn(rows, 1024), randn(1024)),
          make_workload("softmax_large", in_dyn::softmax, randn(rows, 1024)),
          make_workload("add_layer_norm_large", in_dyn::add_layer_norm, randn(rows, 768), randn(rows, 768),
                        randn(768), randn(768)),
          make_workload("adam_large", in_dyn::adam, randn(all), randn(all), randn(all), positive(all)),
          make_workload("heat_large", in_dyn::heat, randn(8192, 4096))};
}
const register_table large("LARGE", large_workloads());

}  // namespace
}  // namespace bench
