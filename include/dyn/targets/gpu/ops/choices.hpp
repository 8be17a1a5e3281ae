// `randperm` and `multinomial`, which draw the same numbers as on the CPU.
#pragma once

#include <dyn/math/philox.hpp>
#include <dyn/targets/gpu/ops/scan.hpp>
#include <dyn/targets/gpu/ops/sort.hpp>

namespace dyn::detail::gpu {

/// The CPU's shuffle takes each `i` in turn, puts it in the place `p[i]`, and moves what was there to the
/// place `i`. With the steps sorted by their `p`, each place can follow its own history backwards.
inline void launch_randperm(op_job& job) {
  const std::int64_t count = job.out.count();
  const device_array places = job.work.scratch(dtype::int64, count);
  job.call()
      .array("seed", job.in[0])
      .array("first", job.in[1])
      .array("places", places)
      .launch(count, "\nplaces_set(item, place_for(seed_get(0), (u64)first_get(0) + item, item + 1));\n", [] {
        return function_source<std::uint64_t, 3>(
            "place_for", []<class Word>(Word seed, Word counter, Word range) {
              return simd::integer_below(simd::philox<Word>(counter, seed), range);
            });
      });
  const sorted_lines steps = sort_lines(job, places, 0, false, count);
  kernel_call call = job.call();
  call.array("places", places)
      .array("keys", steps.keys)
      .array("steps", steps.positions)
      .array("out", job.out);
  call.launch(count, R"(
i64 place = item, until = items;
for (;;) {
  ix low = 0, high = items;  // finds the last step before `until` that chose `place`
  while (low < high) {
    const ix middle = low + (high - low) / 2;
    const i64 key = keys_get(middle);
    if (key < place || (key == place && steps_get(middle) < until)) low = middle + 1; else high = middle;
  }
  if (low > 0 && keys_get(low - 1) == place) {
    out_set(item, steps_get(low - 1));
    return;
  }
  until = place;  // no step did, so it still holds what step number `place` moved there
  place = places_get(place);
}
)");
}

/// A group builds the tree of sums of one row, as `sum_tree` does, and draws from it.
inline void launch_multinomial(op_job& job) {
  const device_array& x = job.in[2];
  const std::int64_t rows = x.size_from_end(2), length = x.size_from_end(1);
  constexpr const char* body = R"(
GLOBAL f64* const nodes = trees + GROUP * 2 * length;
for (ix i = THREAD; i < length; i += 256) nodes[length + i] = x_get(GROUP * across + i * along);
BARRIER();
for (ix level = top; level > 0; level /= 2) {
  for (ix i = level + THREAD; i < LESSER(2 * level, length); i += 256) nodes[i] = nodes[2 * i] + nodes[2 * i + 1];
  BARRIER();
}
const ix step = REPLACES ? 256 : 1;  // without replacement, each draw waits for the one before
for (ix drawn = THREAD; THREAD < step && drawn < samples; drawn += step) {
  f64 target = fraction_for(seed_get(0), (u64)first_get(0) + GROUP * samples + drawn) * nodes[1];
  ix i = 1;
  while (i < length) {
    const bool goes_right = target >= nodes[2 * i] && nodes[2 * i + 1] > 0;
    target -= goes_right ? nodes[2 * i] : 0;
    i = 2 * i + goes_right;
  }
  out_set(GROUP * samples + drawn, i - length);
  if (REPLACES) continue;
  nodes[i] = 0;
  for (i /= 2; i > 0; i /= 2) nodes[i] = nodes[2 * i] + nodes[2 * i + 1];
}
)";
  kernel_call call = job.call();
  call.array("seed", job.in[0]).array("first", job.in[1]).array("x", x).array("out", job.out);
  call.array("trees", job.work.scratch(dtype::float64, 2 * rows * length));
  call.integer("length", length)
      .integer("along", x.stride_from_end(1))
      .integer("across", x.stride_from_end(2));
  call.integer("top", static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(length))));
  const auto given = sampling_attributes::of(job.attributes);
  call.integer("samples", given.num_samples().value()).constant("REPLACES", given.replacement() ? 1 : 0);
  call.launch_groups(rows, body, [&] {
    const auto fraction = []<class Word>(Word seed, Word counter) {
      const auto block = simd::philox<Word>(counter, seed);
      return simd::unit_double(block.word[0], block.word[1]);
    };
    return kernel_source{function_source<std::uint64_t, 2>("fraction_for", fraction), body};
  });
}

}  // namespace dyn::detail::gpu
