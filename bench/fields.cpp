// The FIELDS table of workloads.py: array programs from outside machine learning, which fields.py describes.
#include "workload.hpp"

namespace bench {
namespace {

using dyn::slice;
using tensor = dyn::tensor<float>;
using positions = dyn::tensor<std::int64_t>;

const slice whole, before(0, -2), inner(1, -1), after(2, dyn::end);

std::tuple<tensor, tensor> particles(const tensor& position, const tensor& velocity, const tensor& mass) {
  const tensor pull = rsqrt(sum(position * position, 1, /*keepdim=*/true) + 0.1);
  const tensor speed = sqrt(sum(velocity * velocity, 1, /*keepdim=*/true));
  const tensor next = velocity - 0.01 * (position * (pull * pull * pull) + velocity * (0.1 * speed / mass));
  return {dyn::clamp(position + 0.01 * next, -3, 3), next};
}

tensor wave_3d(const tensor& u, const tensor& earlier) {
  const tensor mid = u.index({inner, inner, inner});
  const tensor around = u.index({before, inner, inner}) + u.index({after, inner, inner}) +
                        u.index({inner, before, inner}) + u.index({inner, after, inner}) +
                        u.index({inner, inner, before}) + u.index({inner, inner, after});
  return 2 * mid - earlier + 0.1 * (around - 6 * mid);
}

tensor blur(const tensor& x) {
  const tensor across = x.index({whole, before}) + 2 * x.index({whole, inner}) + x.index({whole, after});
  return across.index({before}) + 2 * across.index({inner}) + across.index({after});
}

tensor harris_corners(const tensor& rgb) {
  const tensor grey =
      0.299 * dyn::select(rgb, 2, 0) + 0.587 * dyn::select(rgb, 2, 1) + 0.114 * dyn::select(rgb, 2, 2);
  const tensor dx = grey.index({inner, after}) - grey.index({inner, before});
  const tensor dy = grey.index({after, inner}) - grey.index({before, inner});
  const tensor xx = blur(dx * dx), yy = blur(dy * dy), xy = blur(dx * dy);
  return xx * yy - xy * xy - 0.04 * square(xx + yy);
}

tensor pairwise_distances(const tensor& a, const tensor& b) {
  return sqrt(sum(square(unsqueeze(a, 1) - unsqueeze(b, 0)), 2));
}

std::tuple<tensor, tensor> kalman(const tensor& state, const tensor& covariance, const tensor& z,
                                  const tensor& f, const tensor& h) {
  const tensor x = matmul(f, state);
  const tensor p = matmul(matmul(f, covariance), transpose(f, 0, 1)) + 0.01 * dyn::eye<float>(4);
  const tensor cross = matmul(p, transpose(h, 0, 1));
  const tensor gain = matmul(cross, dyn::linalg::inv_ex(matmul(h, cross) + dyn::eye<float>(2)).inverse);
  return {x + matmul(gain, z - matmul(h, x)), p - matmul(gain, matmul(h, p))};
}

tensor monte_carlo(const tensor& spot) {
  const tensor paths = spot * exp(cumsum(0.0005 + 0.025 * dyn::randn<float>({16384, 64}), 1));
  return mean(relu(mean(paths, 1) - 0.9 * spot));
}

tensor warp_image(const tensor& image, const tensor& down, const tensor& right) {
  const std::int64_t side = image.size(0);
  const tensor steps = dyn::arange<float>(0, side);
  const tensor y = dyn::clamp(unsqueeze(steps, 1) + down, 0, side - 2),
               x = dyn::clamp(steps + right, 0, side - 2);
  const tensor top = floor(y), left = floor(x);
  const positions corner = flatten(dyn::cast<std::int64_t>(top * side + left));
  const auto pixel = [&](std::int64_t offset) -> tensor {
    return reshape(index_select(flatten(image), 0, corner + offset), {side, side});
  };
  return dyn::lerp(dyn::lerp(pixel(0), pixel(1), x - left), dyn::lerp(pixel(side), pixel(side + 1), x - left),
                   y - top);
}

tensor deposit_charge(const tensor& position, const tensor& charge) {
  const tensor place = position * 4096;
  const positions cell = dyn::cast<std::int64_t>(place);
  const tensor share = charge * (place - floor(place));
  return index_add(index_add(dyn::zeros<float>({8192}), 0, cell, charge - share), 0, cell + 1, share);
}

using point = std::array<tensor, 3>;

point lorenz_slope(const tensor& x, const tensor& y, const tensor& z) {
  return {10 * (y - x), x * (28 - z) - y, x * y - 8.0 / 3 * z};
}

std::tuple<tensor, tensor, tensor> lorenz(const tensor& x, const tensor& y, const tensor& z) {
  const auto slope_after = [&](double time, const point& k) {
    return lorenz_slope(x + time * k[0], y + time * k[1], z + time * k[2]);
  };
  const point a = lorenz_slope(x, y, z), b = slope_after(0.005, a), c = slope_after(0.005, b),
              d = slope_after(0.01, c);
  point next{x, y, z};
  for (int i = 0; i < 3; ++i) next[i] = next[i] + 0.01 / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]);
  return {next[0], next[1], next[2]};
}

tensor hmm_forward(const tensor& emissions, const tensor& transitions) {
  tensor alpha = emissions[0];
  for (std::int64_t t = 1; t < emissions.size(0); ++t)
    alpha = logsumexp(unsqueeze(alpha, 2) + transitions, 1) + emissions[t];
  return logsumexp(alpha, 1);
}

constexpr int many = 1 << 20;

const register_table fields(
    "FIELDS",
    {
        make_workload("particles", particles, randn(many / 2, 3), randn(many / 2, 3), positive(many / 2, 1)),
        make_workload("wave_3d", wave_3d, randn(128, 128, 128), randn(126, 126, 126)),
        make_workload("harris_corners", harris_corners, positive(720, 1280, 3)),
        make_workload("pairwise_distances", pairwise_distances, randn(1024, 16), randn(512, 16)),
        make_workload("kalman", kalman, randn(8192, 4, 1), 0.05 * randn(8192, 4, 4), randn(8192, 2, 1),
                      0.5 * randn(4, 4), 0.5 * randn(2, 4)),
        make_workload("monte_carlo", monte_carlo, positive(1)),
        make_workload("warp_image", warp_image, randn(1024, 1024), 4 * randn(1024, 1024),
                      4 * randn(1024, 1024)),
        make_workload("deposit_charge", deposit_charge, positive(many), randn(many)),
        make_workload("lorenz", lorenz, randn(many / 4), randn(many / 4), randn(many / 4)),
        make_workload("hmm_forward", hmm_forward, randn(8, 256, 32), randn(32, 32)),
    });

}  // namespace
}  // namespace bench
