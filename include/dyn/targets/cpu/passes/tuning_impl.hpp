// Times the tiles of loops and the cache blocks of products, when a plan is made.
//
// A trial has the sizes and strides of the call that is being compiled, and memory of its own. So it reads no
// tensor of the user's, and repeats no update. Only choices that cannot change a result are tuned.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/plan/listener.hpp>
#include <dyn/targets/cpu/passes/passes.hpp>
#include <dyn/targets/cpu/passes/tuning_cache_impl.hpp>

namespace dyn::detail {

/// What stands for a type in the key of a stored choice. These numbers are part of the cache's format.
constexpr std::uint64_t number_in_cache(dtype type) {
  constexpr dtype in_order[] = {dtype::boolean, dtype::uint8,    dtype::int32,   dtype::int64,
                                dtype::half,    dtype::bfloat16, dtype::float32, dtype::float64,
                                dtype::int8,    dtype::int16,    dtype::uint16};
  std::uint64_t number = 1;
  for (; number <= std::size(in_order) && in_order[number - 1] != type; ++number) {
  }
  return number;
}
static_assert(number_in_cache(dtype::float32) == 7);

namespace tuning {
/// The first candidate of each kind is what an untuned plan uses.
inline constexpr std::int64_t tiles[] = {0, 256, 512, 2048, 4096, 16384, 65536};
/// A product's depth and bytes, in percent, as one number.
constexpr std::int64_t blocks(std::int64_t depth, std::int64_t bytes) { return depth * 1000 + bytes; }
constexpr product_blocks blocks_of(std::int64_t choice) { return {choice / 1000, choice % 1000}; }
inline constexpr std::int64_t block_sizes[] = {blocks(100, 100), blocks(50, 100),  blocks(200, 100),
                                               blocks(100, 50),  blocks(100, 200), blocks(100, 400),
                                               blocks(50, 50),   blocks(200, 200)};
/// Smaller work fits in one tile or block, whichever is chosen.
inline constexpr double least_elements = 4096, least_multiplications = 1 << 18;
/// Another candidate must take at most this share of the first one's time, or it may have won by chance.
inline constexpr double margin = 0.97;
/// A sample repeats its work for at least this long. No new round of samples begins after the budget.
inline constexpr std::int64_t sample_nanoseconds = 100'000, budget_nanoseconds = 200'000'000;
inline constexpr int most_rounds = 5;
}  // namespace tuning

/// One step, on zeros in memory of its own.
template <class = void>
class step_trial {
 public:
  [[gnu::cold]] step_trial(const fused_layout& plan, const plan_step& step, size_values value_of)
      : plan_(plan), step_(step), value_of_(value_of), is_loop_(step.what == instruction::role::map) {
    for (const plan_array& array : is_loop_ ? step.streams() : step.own_arrays())
      arrays_.push_back(locate(nullptr, plan.buffers[array.buffer].type, array.view, value_of));
  }

  /// The elements of a loop, or the multiplications of a product.
  double work() const {
    const auto& depth = arrays_[0].sizes;
    double total = is_loop_ ? 1 : static_cast<double>(depth[depth.size() - 1]);
    for (const std::int64_t size : arrays_[arrays_.size() - 1].sizes) total *= static_cast<double>(size);
    return total;
  }

  /// Stands for all that the best choice depends on, other than the processor.
  [[gnu::cold]] std::uint64_t key(const graph& g) const {
    std::uint64_t hash =
        mix(step_.replaced != nullptr ? 2 : 1, static_cast<std::uint64_t>(available_threads()));
    if (!is_loop_) hash = mix_text(hash, step_.op->name);
    for (std::size_t k = 0; is_loop_ && k < step_.info.nodes.size(); ++k)
      hash = mix_text(hash, g.value(step_.info.nodes[k]).op);
    for (const array_ref& array : arrays_) {
      hash = mix(hash, number_in_cache(array.type));
      for (std::size_t d = 0; d < array.sizes.size(); ++d)
        hash = mix(mix(hash, static_cast<std::uint64_t>(array.sizes[d])),
                   static_cast<std::uint64_t>(array.strides[d]));
    }
    return hash;
  }

  [[gnu::cold]] std::int64_t fastest(span<const std::int64_t> candidates) {
    allocate();
    list<double> times(candidates.size(), 1e18);
    const std::int64_t deadline = now() + tuning::budget_nanoseconds;
    // The first round also starts the threads, so there is always a second.
    for (int round = 0; round < 2 || (round < tuning::most_rounds && now() < deadline); ++round) {
      for (std::size_t k = 0; k < candidates.size(); ++k)
        times[k] = std::min(times[k], sample(candidates[k]));
    }
    times[0] *= tuning::margin;
    return candidates[static_cast<std::size_t>(std::min_element(times.begin(), times.end()) - times.begin())];
  }

 private:
  [[gnu::cold]] void allocate() {
    for (array_ref& array : arrays_) {
      std::int64_t before = 0, span = 1;  // in elements
      for (std::size_t d = 0; d < array.sizes.size(); ++d) {
        before -= std::min<std::int64_t>(array.strides[d], 0) * (array.sizes[d] - 1);
        span += std::abs(array.strides[d]) * (array.sizes[d] - 1);
      }
      const std::size_t item = element_size(array.type);
      const storage& memory = *memory_.push_back(storage::allocate(static_cast<std::size_t>(span) * item));
      std::memset(memory.data, 0, memory.capacity);
      array.data = memory.data + static_cast<std::size_t>(before) * item;
      starts_.push_back({array.data, 0});
    }
  }

  template <class Run>
  static double time(const Run& run) {
    const std::int64_t start = now();
    std::int64_t elapsed = 0, runs = 0;
    for (; elapsed < tuning::sample_nanoseconds; elapsed = now() - start, ++runs) run();
    return static_cast<double>(elapsed) / static_cast<double>(runs);
  }

  [[gnu::cold]] double sample(std::int64_t choice) {
    if (!is_loop_) return sample_product(tuning::blocks_of(choice));
    measure_loop(step_, value_of_, sizes_);
    sizes_.tuned_tile = choice;
    schedule_loop(step_.body, sizes_, schedule_, generation_for(plan_, step_, code_));
    return time([&] {
      const int threads = team_size(schedule_.cycles, schedule_.tasks);
      run_loop(schedule_, starts_.data(), scratch_.reserve(schedule_.scratch_bytes(threads)), threads);
    });
  }

  [[gnu::cold]] double sample_product(product_blocks blocks) {
    const std::size_t last = arrays_.size() - 1;
    external_call job{arrays_[last], arrays_.view(0, last), {}, available_threads()};
    job.tuned = blocks;
    job.replaced = step_.replaced;
    job.scratch = scratch_.reserve(step_.op->scratch(job));
    // A right operand that is an input of the graph is most likely a weight, which is packed on its second
    // use.
    ref<storage> weight;
    if (plan_.buffers[step_.own_arrays()[1].buffer].where == plan_buffer::place::input) {
      weight = storage::wrap(memory_[1]->data, storage::ownership::owned);
      job.homes[1] = weight.get();
      for (int use = 0; use < 2; ++use) step_.op->run(job);
    }
    return time([&] { step_.op->run(job); });
  }

  const fused_layout& plan_;
  const plan_step& step_;
  size_values value_of_;
  bool is_loop_;
  list<array_ref> arrays_;
  object_list<ref<storage>> memory_;
  list<stream_start> starts_;
  loop_sizes sizes_;
  loop_schedule schedule_;
  code_generation code_;
  workspace scratch_;
};

/// Tunes one step, and returns what `explain` says of it.
DYN_LAZY DYN_COLD std::string tune_step(const graph& g, const fused_layout& plan, plan_step& step,
                                        size_values value_of, tuning_cache<>& cache) {
  const bool is_loop = step.what == instruction::role::map;
  if (is_loop && std::any_of(step.body.ops.begin(), step.body.ops.end(),
                             [](const loop_body::op& op) { return op.fold != nullptr; }))
    return "not timed, since its tile sets the order of a reduction";
  step_trial<> trial(plan, step, value_of);
  if (trial.work() < (is_loop ? tuning::least_elements : tuning::least_multiplications))
    return "not timed, since it is small";
  const span<const std::int64_t> candidates =
      is_loop ? span<const std::int64_t>(tuning::tiles) : tuning::block_sizes;
  const std::uint64_t key = trial.key(g);
  auto [from, choice] = cache.find(key, candidates);
  if (from == tuning_cache<>::origin::unknown) {
    try {
      choice = trial.fastest(candidates);
    } catch (const std::bad_alloc&) {
      return "not timed, for want of memory";
    }
    cache.add(key, choice);
  }
  if (is_loop)
    step.tuned_tile = choice;
  else
    step.tuned_blocks = tuning::blocks_of(choice);
  const std::string chosen = choice == candidates[0] ? (is_loop ? "the usual tiles" : "the usual blocks")
                             : is_loop
                                 ? join({"tiles of ", choice, " elements"})
                                 : join({"blocks of ", step.tuned_blocks.depth, "% of the usual depth and ",
                                         step.tuned_blocks.bytes, "% of the bytes"});
  if (from == tuning_cache<>::origin::unknown) return join({chosen, ", the fastest of ", candidates.size()});
  return join(
      {chosen, from == tuning_cache<>::origin::file ? ", from the tuning cache" : ", as timed before"});
}

DYN_LAZY DYN_COLD void tune(const plan_settings& settings, const graph& g, fused_layout& plan) {
  const list<std::int64_t> values = traced_values(g);
  tuning_cache<> cache(settings.tuning_cache,
                       g.nodes().empty() ? std::source_location() : g.nodes()[0].where);
  for (plan_step& step : plan.steps) {
    const bool is_loop = step.what == instruction::role::map;
    if (is_loop ? !settings.tunes_loops : !settings.tunes_products || !is_matrix_product(step)) continue;
    const std::string outcome = tune_step(g, plan, step, {values.data()}, cache);
    step.info.passes.push_back(join({is_loop ? "kernel-autotune: " : "matmul-tune: ", outcome}));
  }
  cache.save();
}

}  // namespace dyn::detail
