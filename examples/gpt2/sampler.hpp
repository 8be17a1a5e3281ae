// Chooses the next token from its logits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

/// Draws from the softmax of the `top_k` largest logits, divided by the temperature. A `top_k` of 1 is
/// greedy.
class sampler {
 public:
  sampler(std::int64_t top_k, double temperature, std::uint64_t seed)
      : top_k_(top_k), temperature_(temperature), random_(seed) {}

  std::int64_t operator()(std::span<const float> logits) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      throw std::runtime_error("the model gave a logit that is not finite; its weights are damaged");
    }
    if (top_k_ == 1) return std::ranges::max_element(logits) - logits.begin();

    std::vector<std::int64_t> ids(logits.size());
    std::iota(ids.begin(), ids.end(), 0);
    const std::int64_t count = std::min(top_k_, std::ssize(ids));
    std::ranges::partial_sort(ids, ids.begin() + count, {},
                              [&](auto id) { return std::pair(-logits[id], id); });
    std::vector<double> up_to(count);
    double total = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      up_to[i] = total += std::exp((logits[ids[i]] - logits[ids[0]]) / temperature_);
    }
    // Unlike the standard distributions, this gives a seed the same draws with every standard library.
    const double drawn = std::ldexp(static_cast<double>(random_() >> 11), -53) * total;
    return ids[std::ranges::lower_bound(up_to, drawn) - up_to.begin()];
  }

 private:
  std::int64_t top_k_;
  double temperature_;
  std::mt19937_64 random_;
};
