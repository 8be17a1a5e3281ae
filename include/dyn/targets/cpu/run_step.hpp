// Runs one step of a fused plan, once its buffers have their addresses.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/core/parallel.hpp>
#include <dyn/core/thread_state.hpp>
#include <dyn/targets/cpu/binding.hpp>

namespace dyn::detail {

struct bound_epilogue : epilogue {
  const epilogue_schedule* schedule;
  const stream_start* streams;
  std::byte* scratch;

  static void run_box(const epilogue& base, int member, const result_box& box) {
    const auto& self = static_cast<const bound_epilogue&>(base);
    run_epilogue(*self.schedule, self.streams, self.scratch + self.schedule->scratch_bytes(member), box);
  }
};

inline external_call job_of(const plan_step& step, const bound_step& ready,
                            const attribute_numbers& attributes, int threads) {
  const std::size_t last = ready.arrays.size() - 1;
  external_call job{ready.arrays[last], ready.arrays.view(0, last), attributes.all(), threads};
  job.tuned = step.tuned_blocks;
  job.replaced = step.replaced;
  return job;
}

/// The bytes of scratch memory that an external op needs. Those of its epilogue come first.
[[gnu::noinline]] inline std::size_t external_scratch(const plan_step& step, bound_step& ready, int threads,
                                                      size_values value_of) {
  const std::size_t before = ready.epilogue ? ready.epilogue->scratch_bytes(threads) : 0;
  if (step.op->scratch == nullptr) return before;
  // No memory is placed yet. The op reads no element, but it may add offsets, which a null pointer cannot
  // take.
  for (array_ref& array : ready.arrays) array.data = reinterpret_cast<std::byte*>(&ready);
  const attribute_numbers attributes(step.attributes, value_of);
  const epilogue tail{nullptr, ready.epilogue ? ready.epilogue->any_box.cycles : 0};
  external_call job = job_of(step, ready, attributes, threads);
  if (ready.epilogue) job.tail = &tail;
  return before + step.op->scratch(job);
}

/// Sets `ready.threads`, and returns the scratch memory that the step then needs.
inline std::size_t choose_threads(const plan_step& step, bound_step& ready, size_values value_of) {
  if (step.what == instruction::role::map) {
    const loop_schedule& schedule = ready.schedule;
    ready.threads = ready.is_direct ? 1 : team_size(schedule.cycles, schedule.tasks);
    return schedule.scratch_bytes(ready.threads);
  }
  if (step.what != instruction::role::external) return 0;
  if (const int threads = available_threads(); threads != ready.threads) {
    ready.scratch_bytes = external_scratch(step, ready, threads, value_of);
    ready.threads = threads;
  }
  return ready.scratch_bytes;
}

inline void run_external(const plan_step& step, const bound_step& ready, const frame& call,
                         const binding& bound, external_call& job) {
  bound_epilogue tail{{&bound_epilogue::run_box, 0}, ready.epilogue.get(), bound.starts.data(), job.scratch};
  if (ready.epilogue) {
    tail.cycles = tail.schedule->any_box.cycles;
    job.tail = &tail;
    job.scratch += tail.schedule->scratch_bytes(ready.threads);
  }
  for (std::size_t k = 0; k < std::min(job.in.size(), std::size(job.homes)); ++k) {
    // An input that an output has taken is about to change.
    const id buffer = step.own_arrays()[k].buffer;
    if (buffer < call.inputs.size() && bound.taken[buffer] == 0)
      job.homes[k] = packing_home(*call.inputs[buffer]);
  }
  ++this_thread.launches;
  step.op->run(job);
}

/// Any step that is not a loop: a check, an external op, or the copy that an update starts from.
[[gnu::noinline]] inline void run_without_loop(const fused_layout& plan, const plan_step& step,
                                               bound_step& ready, const frame& call, const binding& bound,
                                               std::byte* scratch) {
  const size_values value_of = call.value_of;
  list<array_ref>& arrays = ready.arrays;
  for (std::size_t k = 0; const plan_array& array : step.own_arrays()) {
    std::byte* const base = bound.addresses[array.buffer];
    arrays[k].data = base != nullptr ? base + value_of(array.view.offset) * ready.item_sizes[k] : nullptr;
    ++k;
  }
  const attribute_numbers attributes(step.attributes, value_of);
  if (step.what == instruction::role::check) return step.op->check(*step.op, arrays[0], attributes.all());
  if (step.what == instruction::role::external) {
    external_call job = job_of(step, ready, attributes, ready.threads);
    job.scratch = scratch;
    return run_external(step, ready, call, bound, job);
  }
  const std::size_t last = arrays.size() - 1;
  const std::size_t size = bytes_of(plan.buffers[step.arrays[last].buffer], value_of);
  const bool copies = arrays[last].data != arrays[0].data && size != 0;
  if (copies) std::memcpy(arrays[last].data, arrays[0].data, size);
  if (copies || step.copies_callers_data) this_thread.bytes_copied += size;
}

inline void run_step(const fused_layout& plan, const plan_step& step, bound_step& ready, const frame& call,
                     binding& bound, std::byte* scratch) {
  stream_start* const starts = bound.starts.data();
  for (stream_start* start = starts; const plan_array& array : step.streams())
    *start++ = {bound.addresses[array.buffer], call.value_of(array.view.offset)};
  if (step.what != instruction::role::map) return run_without_loop(plan, step, ready, call, bound, scratch);
  ++this_thread.launches;
  if (ready.is_direct)
    ready.direct.run(ready.schedule, starts, scratch);
  else
    run_loop(ready.schedule, starts, scratch, ready.threads);
  if (std::exchange(ready.schedule.has_met_bad_position, false)) [[unlikely]]
    fail<index_error>({"an index is out of range"});
}

}  // namespace dyn::detail
