// A fused plan bound to the sizes of one caller's latest call: its schedules and its buffers' addresses.
#pragma once

#include <dyn/plan/fused_plan.hpp>
#include <dyn/targets/cpu/direct_loop.hpp>

namespace dyn::detail {

/// What can differ between two calls of a plan.
struct plan_variables {
  /// The symbolic sizes and strides of a step, among `sizes`.
  struct dynamic_step {
    id step, first, count;
  };

  explicit plan_variables(const fused_layout& plan);

  list<dynamic_step> steps;
  list<sym_int> sizes;
  list<id> temporaries;  // if any of them has a symbolic size
  list<id> placed;       // the buffers, other than inputs, whose addresses or values each call sets
  list<id> guests;       // the temporaries that lie in outputs
};

/// One step of a plan, scheduled for the sizes of a call.
struct bound_step {
  loop_schedule schedule;
  direct_loop direct;
  bool is_direct = false;
  owned<epilogue_schedule> epilogue;
  /// The arrays of a step that is not a loop, and the element size of each, which is 0 if it is empty.
  list<array_ref> arrays;
  list<std::int64_t> item_sizes;
  int threads = 0;
  std::size_t scratch_bytes = 0;  // of an external op, on that many threads
};

/// What a caller keeps for one plan under static-memory.
class static_memory {
 public:
  virtual ~static_memory() = default;
  /// Memory for an output buffer of the plan: some that the caller has dropped, if there is any.
  virtual ref<storage> result(id buffer, std::size_t bytes) = 0;
  virtual void give_back_unneeded() = 0;

  workspace arena;
};

struct binding final : plan_state {
  /// Binds again the steps whose sizes have changed. If that throws, the next call starts afresh.
  void update(const fused_layout& plan, const plan_variables& variables, size_values value_of) {
    if (!is_valid || !variables.sizes.empty() || !variables.temporaries.empty())
      bind(plan, variables, value_of);
  }
  void give_back_unneeded() override {
    if (kept_memory) DYN_VIRTUAL(kept_memory, static_memory::give_back_unneeded)();
  }
  /// Gives each temporary in the workspace its address.
  void place_temporaries(const fused_layout& plan, std::byte* memory);
  /// Lets the system take back the parts of the workspace, of `bytes` in all, that hold nothing before a
  /// step.
  void discard_unused(const fused_layout& plan, id step, size_values value_of, std::size_t bytes) const;

  bool is_valid = false;
  list<std::int64_t> watched;  // the value of each of the variables' sizes
  std::vector<bound_step> steps;
  list<std::size_t> slot_offsets;  // and the total after them
  list<std::byte*> addresses;
  std::byte* base = nullptr;        // of the temporaries in `addresses`
  list<std::int64_t> size_buffers;  // the value of each buffer that holds a size
  list<stream_start> starts;
  list<storage*> output_storage;  // a reference for each output buffer, during a call
  /// For each input, whether an output has taken its memory in this call.
  list<std::uint8_t> taken;
  owned<static_memory> kept_memory;  // under static-memory

 private:
  void bind(const fused_layout& plan, const plan_variables& variables, size_values value_of);
  void start(const fused_layout& plan);
  void bind_step(const fused_layout& plan, const plan_step& step, size_values value_of, bound_step& bound);

  loop_sizes sizes_;
  code_generation code_;
  direct_loop::spare_lists spare_;
};

inline std::size_t bytes_of(const plan_buffer& buffer, size_values value_of) {
  return static_cast<std::size_t>(value_of(buffer.elements)) * element_size(buffer.type);
}

/// The value of each symbol in the call that is being compiled.
inline list<std::int64_t> traced_values(const graph& g) {
  list<std::int64_t> values;
  for (const symbol* each : data_of(g).guards.symbols.symbols()) values.push_back(each->hint);
  return values;
}

/// The sizes of a step's loop in one call.
void measure_loop(const plan_step& step, size_values value_of, loop_sizes& sizes);

/// Readies `code` for a step's loop, and returns it. Returns null if the plan generates nothing.
inline code_generation* generation_for(const fused_layout& plan, const plan_step& step,
                                       code_generation& code) {
  code.generator = plan.generator.get();
  code.nodes = step.info.nodes;
  return plan.generator ? &code : nullptr;
}

}  // namespace dyn::detail
