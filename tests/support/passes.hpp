// What the tests of modes and passes share.
#pragma once

#include "support/controls.hpp"
#include "support/near.hpp"

namespace expect {

/// Small whole numbers, so that sums of their products are exact in any order.
inline floats scattered(const dyn::shape& sizes, int seed = 1) {
  std::vector<float> values(static_cast<std::size_t>(dyn::detail::volume(extents_of(sizes))));
  auto state = static_cast<std::uint32_t>(seed);
  for (float& value : values)
    value = static_cast<float>(((state = state * 1664525 + 1013904223) >> 20) % 7) - 3;
  return dyn::from(values, sizes);
}

inline dyn::report explained(const body& fn, const dyn::options& settings) {
  return dyn::explain(dyn::compile(fn, settings));
}

/// What the passes did, for all kernels in order.
inline strings effects(const body& fn, const dyn::options& settings) {
  const dyn::report report = explained(fn, settings);
  strings all;
  for (const std::vector<dyn::kernel_info>& plan : report.plans) {
    for (const dyn::kernel_info& kernel : plan)
      all.insert(all.end(), kernel.passes.begin(), kernel.passes.end());
  }
  return all;
}

/// Checks that compiling `fn` leaves its result the same: cold and warm, with fixed and symbolic sizes.
inline verdict agrees(const body& fn, dyn::options settings) {
  const dyn::any_tensor wanted = fn();
  for (const bool dynamic : {false, true}) {
    settings.dynamic = dynamic;
    const auto f = dyn::compile(fn, settings);
    for (int call = 0; call < 3; ++call) {
      if (verdict v = holds(f(), wanted.shape(), values_of(wanted)); !v) return v;
    }
  }
  return {};
}

}  // namespace expect
