// The fused back end: its pipeline of passes, and the plan that gives a call its memory and runs its steps.
#pragma once

#include <algorithm>
#include <dyn/plan/interpreter.hpp>
#include <dyn/plan/listener.hpp>
#include <dyn/plan/loop_program.hpp>
#include <dyn/plan/target.hpp>
#include <dyn/targets/cpu/codegen.hpp>
#include <dyn/targets/cpu/run_step.hpp>

namespace dyn::detail {

DYN_COLD fused_layout plan_steps(const graph& g, const plan_settings& settings) {
  program lowered = lower(g, 0, settings.own_mm && settings.own_bmm && !settings.pads_products);
  fuse_checks(lowered);
  const program code = recompute_far_values(push_views(std::move(lowered)));
  const list<reuse> asked =
      settings.ask_reuse != nullptr ? settings.ask_reuse(settings, code) : list<reuse>();
  grouping groups = make_groups(code, fusion_rules{}, asked);
  use_statement_kernels(code, groups);
  fused_layout plan = lay_out(g, code, groups);
  if (settings.choose_kernels != nullptr) settings.choose_kernels(settings, g, plan);
  fuse_epilogues(plan);
  plan_memory(plan, /*threads_share_rows=*/false);
  pack_temporaries(plan);
  if (settings.generates_code) attach_generator(g, plan);
  if (settings.finish != nullptr) settings.finish(settings, g, plan);
  return plan;
}

class fused_plan final : public plan {
  using place = plan_buffer::place;
  static constexpr std::size_t discard_period = std::size_t{32} << 20;

 public:
  [[gnu::cold]] fused_plan(const graph& g, const plan_settings& settings)
      : graph_(g), plan_(plan_steps(g, settings)), variables_(plan_), new_memory_(settings.new_memory) {
    for (const tensor_input& input : data_of(g).tensors)
      dense_inputs_.push_back(is_dense(input.view) ? 1 : 0);
  }

  void run(frame& call, owned<plan_state>& state) const override {
    try {
      run_steps(call, state);
    } catch (const error&) {
      // A gather does not know which of its positions is the first bad one, and it may run after a later
      // check. Running the ops one by one throws what the plain function does.
      if (plan_.has_fused_checks) interpreter(graph_, call).run();
      throw;
    }
  }

  [[gnu::cold]] std::vector<kernel_info> kernels() const override {
    std::vector<kernel_info> all = describe_kernels(plan_);
    describe_generation(graph_, plan_, all);
    return all;
  }
  bool reports_kernels() const override { return true; }

 private:
  [[gnu::always_inline]] void run_steps(frame& call, owned<plan_state>& state) const {
    if (!state) [[unlikely]]
      state = new_binding();
    auto& bound = static_cast<binding&>(*state);
    const size_values value_of = call.value_of;
    bound.update(plan_, variables_, value_of);

    // Everything that can fail to allocate comes before the first write.
    std::size_t scratch_bytes = 0;
    for (bound_step* ready = bound.steps.data(); const plan_step& step : plan_.steps)
      scratch_bytes = std::max(scratch_bytes, choose_threads(step, *ready++, value_of));
    const std::size_t slot_bytes = bound.slot_offsets.back();
    workspace& arena = bound.kept_memory ? bound.kept_memory->arena : *call.memory;
    std::byte* const memory = arena.reserve(slot_bytes + scratch_bytes);
    if (memory != bound.base) bound.place_temporaries(plan_, memory);
    struct release_outputs {
      const list<id>& placed;
      storage** held;
      ~release_outputs() {
        for (const id index : placed) {
          if (held[index] != nullptr) ref<storage>::drop(std::exchange(held[index], nullptr));
        }
      }
    } const cleanup{variables_.placed, bound.output_storage.data()};
    find_addresses(call, bound);

    const bool may_discard = arena.capacity() > 2 * discard_period && memory != nullptr;
    std::size_t new_bytes = 0;
    for (bound_step* ready = bound.steps.data(); const plan_step& step : plan_.steps) {
      if (may_discard) [[unlikely]]
        make_way_for_outputs(step, call, bound, arena.capacity(), new_bytes);
      const std::int64_t start = this_thread.listener != nullptr ? now() : 0;
      run_step(plan_, step, *ready++, call, bound, memory + slot_bytes);
      if (start != 0) report_step(step, value_of, start);
    }
    for (frame_output* given = call.outputs.data(); const plan_array& output : plan_.outputs)
      give_elements(*given++->result, output, call, bound);
  }

  [[gnu::cold, gnu::noinline]] owned<plan_state> new_binding() const {
    owned<binding> state = make_owned<binding>();
    if (new_memory_ != nullptr) state->kept_memory = new_memory_(plan_);
    return state;
  }

  [[gnu::cold, gnu::noinline]] void report_step(const plan_step& step, size_values value_of,
                                                std::int64_t start) const {
    if (!step.is_kernel() || this_thread.listener == nullptr) return;
    kernel_run run{start, now(), 0, &graph_, step.info.nodes, {}};
    for (const plan_array& array : step.arrays) {
      const plan_buffer& buffer = plan_.buffers[array.buffer];
      if (buffer.where != place::input && buffer.where < place::temporary) continue;
      if (step.has_epilogue() && &array == &step.arrays[step.lead]) continue;  // it is still in cache
      auto size = static_cast<std::int64_t>(element_size(buffer.type));
      for (std::size_t d = 0; d < array.view.rank(); ++d)
        size *= value_of(array.view.strides[d]) != 0 ? value_of(array.view.sizes[d]) : 1;
      run.bytes += size;
    }
    DYN_VIRTUAL(this_thread.listener, kernel_listener::on_kernel)(run);
  }

  /// The plain function frees its temporaries before it makes later results. So as a call writes to memory
  /// that it has just allocated, a large workspace gives up the pages that it is not using.
  [[gnu::noinline]] void make_way_for_outputs(const plan_step& step, const frame& call, const binding& bound,
                                              std::size_t workspace_bytes, std::size_t& new_bytes) const {
    constexpr std::size_t most_buffers = 4096;  // the search for unused pages takes time for each pair
    const auto number = static_cast<id>(&step - plan_.steps.data());
    for (const plan_array& array : step.arrays) {
      const plan_buffer& buffer = plan_.buffers[array.buffer];
      const storage* const home =
          buffer.where == place::output ? bound.output_storage[array.buffer] : nullptr;
      if (home != nullptr && buffer.first_step == number && holders(*home) == 1 && !home->keeper)
        new_bytes += home->capacity;
    }
    if (new_bytes < discard_period || plan_.buffers.size() > most_buffers) return;
    new_bytes = 0;
    bound.discard_unused(plan_, number, call.value_of, workspace_bytes);
  }

  void find_addresses(frame& call, binding& bound) const {
    std::byte** const addresses = bound.addresses.data();
    for (std::size_t index = 0; index < call.inputs.size(); ++index) {
      addresses[index] = call.inputs[index]->host_address();
      bound.taken[index] = 0;
    }
    for (const id index : variables_.placed) {
      const plan_buffer& buffer = plan_.buffers[index];
      if (buffer.where == place::output) {
        addresses[index] = place_output(index, call, bound);
      } else if (buffer.where == place::scalar) {
        addresses[index] =
            reinterpret_cast<std::byte*>(const_cast<std::uint64_t*>(&call.scalars[buffer.index]));
      } else {
        bound.size_buffers[index] = call.value_of(buffer.elements);
        addresses[index] = reinterpret_cast<std::byte*>(&bound.size_buffers[index]);
      }
    }
    for (const id index : variables_.guests)
      addresses[index] = addresses[plan_.buffers[index].host] + plan_.buffers[index].offset;
  }

  void give_elements(tensor_data& result, const plan_array& output, const frame& call, binding& bound) const {
    const size_values value_of = call.value_of;
    const bool is_input = output.buffer < call.inputs.size();
    storage* const home =
        is_input ? call.inputs[output.buffer]->buffer.get() : bound.output_storage[output.buffer];
    // The only output in a buffer takes over the call's reference to it.
    const bool is_alone = !is_input && plan_.buffers[output.buffer].index != none;
    result.buffer = is_alone
                        ? ref<storage>::adopt(std::exchange(bound.output_storage[output.buffer], nullptr))
                        : ref<storage>::share(home);
    const std::size_t rank = output.view.rank();
    result.view.strides.resize(rank);
    for (std::size_t d = 0; d < rank; ++d) result.view.strides[d] = value_of(output.view.strides[d]);
    const std::int64_t start = home != nullptr ? bound.addresses[output.buffer] - home->data : 0;
    result.view.offset = value_of(output.view.offset) +
                         (start == 0 ? 0 : start / static_cast<std::int64_t>(element_size(result.type)));
  }

  std::byte* place_output(id index, frame& call, binding& bound) const {
    const plan_buffer& buffer = plan_.buffers[index];
    const frame_output* output = buffer.index != none ? &call.outputs[buffer.index] : nullptr;
    if (output != nullptr && output->target != nullptr && can_write(*output->target, buffer, call, bound))
      return output->target->data;
    for (const id input : plan_.donors.view(buffer.first_donor, buffer.donor_count)) {
      if (bound.taken[input] != 0 || dense_inputs_[input] == 0 || !call.inputs[input]->claim_for_writing())
        continue;
      bound.taken[input] = 1;
      bound.output_storage[index] = ref(call.inputs[input]->buffer).release();
      return bound.addresses[input];
    }
    const std::size_t needed = bytes_of(buffer, call.value_of);
    ref<storage>* spare = output != nullptr ? output->spare : nullptr;
    const bool reuses = spare != nullptr && *spare && (*spare)->can_be_reused(needed);
    ref<storage> home = reuses ? *spare
                        : bound.kept_memory
                            ? DYN_VIRTUAL(bound.kept_memory, static_memory::result)(index, needed)
                            : storage::allocate(needed);
    home->before_write();
    if (spare != nullptr) *spare = home;
    return (bound.output_storage[index] = home.release())->data;
  }

  /// Whether the target has the buffer's layout, and writing it cannot change an input that is still needed.
  [[gnu::noinline]] bool can_write(const array_ref& target, const plan_buffer& buffer, const frame& call,
                                   const binding& bound) const {
    if (std::min(buffer.first_step, buffer.first_guest_step) < plan_.first_safe_step) return false;
    const layout& view = plan_.outputs[buffer.index].view;
    for (std::size_t d = 0; d < view.rank(); ++d) {
      if (target.sizes[d] != 1 && target.strides[d] != call.value_of(view.strides[d])) return false;
    }
    const span<const id> donors = plan_.donors.view(buffer.first_donor, buffer.donor_count);
    for (id input = 0; input < call.inputs.size(); ++input) {
      const tensor_data& tensor = *call.inputs[input];
      if (!tensor.is_foreign() || !may_overlap(tensor.elements(), target)) continue;
      const bool in_place = bound.addresses[input] == target.data &&
                            std::find(donors.begin(), donors.end(), input) != donors.end();
      const bool done_with =
          plan_.buffers[input].last_step < std::min(buffer.first_step, buffer.first_guest_step);
      if (!tensor.is_lent() || !(in_place || done_with)) return false;
    }
    return true;
  }

  graph graph_;
  fused_layout plan_;
  plan_variables variables_;
  decltype(plan_settings::new_memory) new_memory_;  // null unless its memory is static
  list<std::uint8_t> dense_inputs_;
};

DYN_COLD owned<plan> make_fused_plan(const graph& g, const plan_settings& settings) {
  const device_id device = device_of(g);
  return device == 0 ? make_cpu_plan(g, settings) : target_of(device)->make_plan(g, settings);
}

DYN_COLD owned<plan> make_cpu_plan(const graph& g, const plan_settings& settings) {
  owned<plan> ordinary = make_owned<fused_plan>(g, settings);
  for (const value_details& value : data_of(g).details) {
    if (value.op != nullptr && value.op->plan_around != nullptr && settings.is_standard() &&
        device_of(g) == 0)
      return value.op->plan_around(g, std::move(ordinary));
  }
  return ordinary;
}

}  // namespace dyn::detail
