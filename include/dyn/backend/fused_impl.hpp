// The fused back end: its pipeline of passes, and how a call runs the result.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/backend/fused_plan.hpp>
#include <dyn/backend/listener.hpp>
#include <dyn/kernel/parallel.hpp>

namespace dyn::detail {

class fused_plan final : public plan {
  using place = plan_buffer::place;
  using role = instruction::role;

  /// The plan, bound to the sizes of the caller's latest call.
  struct binding final : plan_state {
    bool valid = false;
    list<std::int64_t> watched;
    std::unique_ptr<loop_schedule[]> schedules;
    std::unique_ptr<epilogue_schedule[]> epilogues;  // for each step, if any has one
    list<std::size_t> slot_offsets;                  // and the total after them
    loop_sizes sizes;
    list<std::byte*> addresses;
    list<std::int64_t> cells;  // the values of size buffers
    list<int> threads;
    list<stream_start> starts;
    list<array_ref> arrays;
    list<storage*> homes;  // of output buffers during a call; each is a reference
    list<std::uint8_t> taken;
  };

  struct bound_epilogue : epilogue {
    const epilogue_schedule* schedule;
    const stream_start* streams;
    std::byte* scratch;

    static void run_box(const epilogue& base, int member, const result_box& box) {
      const auto& self = static_cast<const bound_epilogue&>(base);
      run_epilogue(*self.schedule, self.streams, self.scratch + self.schedule->scratch_bytes(member), box);
    }
  };

 public:
  [[gnu::cold]] explicit fused_plan(const graph& g) : graph_(g) {
    const program code = push_views(lower(g));
    grouping groups = make_groups(code);
    use_statement_kernels(code, groups);
    plan_ = lay_out(g, code, groups);
    fuse_epilogues(plan_);
    plan_memory(plan_);

    const auto watch = [&](sym_int size) {
      if (size.is_symbolic()) watched_.push_back(size);
    };
    for (const plan_buffer& buffer : plan_.buffers) watch(buffer.elements);
    for (const plan_step& step : plan_.steps) {
      for (const sym_int size : step.axes) watch(size);
      for (const plan_array& array : step.arrays) {
        for (const sym_int stride : array.view.strides) watch(stride);
      }
    }
    for (const tensor_input& input : data_of(g).tensors)
      dense_inputs_.push_back(is_dense(input.view) ? 1 : 0);
  }

  void run(frame& call, owned<plan_state>& state) const override {
    if (!state) state = make_owned<binding>();
    auto& bound = static_cast<binding&>(*state);
    for (std::size_t i = 0; i < watched_.size() && bound.valid; ++i)
      bound.valid = bound.watched[i] == call.value_of(watched_[i]);
    if (!bound.valid) bind(call.value_of, bound);

    // Everything that can fail to allocate comes before the first write.
    std::size_t scratch_bytes = 0;
    for (std::size_t s = 0; s < plan_.steps.size(); ++s) {
      if (plan_.steps[s].what == role::external) {
        scratch_bytes = std::max(scratch_bytes, external_scratch(s, call.value_of, bound));
        continue;
      }
      const loop_schedule& schedule = bound.schedules[s];
      bound.threads[s] = team_size(schedule.cycles, schedule.tasks);
      scratch_bytes = std::max(scratch_bytes, schedule.scratch_bytes(bound.threads[s]));
    }
    const std::size_t slot_bytes = bound.slot_offsets[plan_.slot_count];
    std::byte* const memory = call.memory->reserve(slot_bytes + scratch_bytes);
    struct release_homes {
      list<storage*>& homes;
      ~release_homes() {
        for (storage*& home : homes) {
          if (home != nullptr) ref<storage>::drop(std::exchange(home, nullptr));
        }
      }
    } const cleanup{bound.homes};
    find_addresses(call, bound, memory);

    for (std::size_t s = 0; s < plan_.steps.size(); ++s) {
      const std::int64_t start = this_thread.listener != nullptr ? now() : 0;
      run_step(s, call, bound, memory + slot_bytes);
      if (start != 0) report_step(plan_.steps[s], call.value_of, start);
    }

    for (std::size_t k = 0; k < plan_.outputs.size(); ++k) {
      const plan_array& output = plan_.outputs[k];
      const bool is_input = output.buffer < call.inputs.size();
      storage* home = is_input ? call.inputs[output.buffer]->buffer.get() : bound.homes[output.buffer];
      tensor_data& result = *call.outputs[k].result;
      result.buffer = ref<storage>::share(home);
      result.view.strides.resize(output.view.rank());
      for (std::size_t d = 0; d < output.view.rank(); ++d)
        result.view.strides[d] = call.value_of(output.view.strides[d]);
      const std::int64_t start = home != nullptr ? bound.addresses[output.buffer] - home->data : 0;
      result.view.offset = call.value_of(output.view.offset) +
                           (start == 0 ? 0 : start / static_cast<std::int64_t>(element_size(result.type)));
    }
  }

  [[gnu::cold]] std::vector<kernel_info> kernels() const override {
    std::vector<kernel_info> all;
    for (const plan_step& step : plan_.steps) {
      if (is_kernel(step)) all.push_back(step.info);
    }
    return all;
  }
  bool reports_kernels() const override { return true; }

 private:
  static std::size_t bytes(const plan_buffer& buffer, size_values value_of) {
    return static_cast<std::size_t>(value_of(buffer.elements)) * element_size(buffer.type);
  }

  static bool is_kernel(const plan_step& step) {
    return step.what == role::map || step.what == role::external;
  }

  [[gnu::cold, gnu::noinline]] void report_step(const plan_step& step, size_values value_of,
                                                std::int64_t start) const {
    if (!is_kernel(step) || this_thread.listener == nullptr) return;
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
    this_thread.listener->on_kernel(run);
  }

  [[gnu::cold]] void bind(size_values value_of, binding& bound) const {
    if (!bound.schedules) bound.schedules = std::make_unique<loop_schedule[]>(plan_.steps.size());
    bound.threads.assign(plan_.steps.size(), 1);
    bound.addresses.assign(plan_.buffers.size(), nullptr);
    bound.cells.assign(plan_.buffers.size(), 0);
    bound.homes.assign(plan_.buffers.size(), nullptr);
    bound.taken.assign(dense_inputs_.size(), 0);
    bound.starts.clear();
    bound.arrays.clear();
    for (std::size_t s = 0; s < plan_.steps.size(); ++s) {
      const plan_step& step = plan_.steps[s];
      bound.arrays.make_room(step.own_arrays().size());
      if (step.what != role::map && !step.has_epilogue()) continue;
      bound.sizes.strides.clear();
      for (const plan_array& array : step.streams()) {
        const array_ref stream =
            locate(nullptr, dtype::uint8, {array.view.sizes, array.view.strides, 0}, value_of);
        bound.sizes.extents = stream.sizes;
        bound.sizes.strides.push_back(stream.strides);
      }
      bound.starts.make_room(step.arrays.size());
      if (!step.has_epilogue()) {
        schedule_loop(step.body, bound.sizes, bound.schedules[s]);
        continue;
      }
      if (!bound.epilogues) bound.epilogues = std::make_unique<epilogue_schedule[]>(plan_.steps.size());
      schedule_epilogue(step.body, bound.sizes, step.lead, bound.epilogues[s]);
    }
    bound.slot_offsets.assign(plan_.slot_count + 1, 0);
    for (const plan_buffer& buffer : plan_.buffers) {
      if (buffer.where != place::temporary) continue;
      std::size_t& size = bound.slot_offsets[buffer.index + 1];
      size = std::max(size, round_up(bytes(buffer, value_of), buffer_alignment));
    }
    for (std::size_t slot = 0; slot < plan_.slot_count; ++slot)
      bound.slot_offsets[slot + 1] += bound.slot_offsets[slot];
    bound.watched.clear();
    for (const sym_int size : watched_) bound.watched.push_back(value_of(size));
    bound.valid = true;
  }

  void find_addresses(frame& call, binding& bound, std::byte* memory) const {
    const auto bytes_of = [](const void* value) { return static_cast<std::byte*>(const_cast<void*>(value)); };
    for (id index = 0; index < plan_.buffers.size(); ++index) {
      const plan_buffer& buffer = plan_.buffers[index];
      std::byte*& address = bound.addresses[index];
      switch (buffer.where) {
        case place::input:
          address = call.inputs[index]->first_element();
          bound.taken[index] = 0;
          break;
        case place::scalar: address = bytes_of(&call.scalars[buffer.index]); break;
        case place::constant: address = bytes_of(&buffer.bits); break;
        case place::size: address = bytes_of(&(bound.cells[index] = call.value_of(buffer.elements))); break;
        case place::position: break;
        case place::temporary: address = memory + bound.slot_offsets[buffer.index]; break;
        case place::output: address = place_output(index, call, bound); break;
      }
    }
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
      bound.homes[index] = ref(call.inputs[input]->buffer).release();
      return bound.addresses[input];
    }
    const std::size_t needed = bytes(buffer, call.value_of);
    ref<storage>* spare = output != nullptr ? output->spare : nullptr;
    const bool reuses = spare != nullptr && *spare && holders(**spare) == 1 && (*spare)->capacity >= needed;
    ref<storage> home = reuses ? *spare : storage::allocate(needed);
    home->before_write();
    if (spare != nullptr) *spare = home;
    return (bound.homes[index] = home.release())->data;
  }

  /// Whether the target lies as the buffer does, and writing it cannot change an input that is still needed.
  [[gnu::noinline]] bool can_write(const array_ref& target, const plan_buffer& buffer, const frame& call,
                                   const binding& bound) const {
    if (buffer.first_step < plan_.first_safe_step) return false;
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
      const bool done_with = plan_.buffers[input].last_step < buffer.first_step;
      if (!tensor.is_lent() || !(in_place || done_with)) return false;
    }
    return true;
  }

  void run_step(std::size_t s, const frame& call, binding& bound, std::byte* scratch) const {
    const plan_step& step = plan_.steps[s];
    bound.starts.clear();
    for (const plan_array& array : step.streams())
      bound.starts.push_within_room({bound.addresses[array.buffer], call.value_of(array.view.offset)});
    if (step.what != role::map) return run_alone(s, call, bound, scratch);
    ++this_thread.launches;
    run_loop(bound.schedules[s], bound.starts.data(), scratch, bound.threads[s]);
  }

  const list<array_ref>& locate_arrays(const plan_step& step, size_values value_of, binding& bound) const {
    bound.arrays.clear();
    for (const plan_array& array : step.own_arrays()) {
      bound.arrays.push_within_room(
          locate(bound.addresses[array.buffer], plan_.buffers[array.buffer].type, array.view, value_of));
    }
    return bound.arrays;
  }

  /// An epilogue's scratch memory comes before that of its op.
  std::size_t epilogue_scratch(std::size_t s, const binding& bound) const {
    return plan_.steps[s].has_epilogue() ? bound.epilogues[s].scratch_bytes(bound.threads[s]) : 0;
  }

  [[gnu::noinline]] std::size_t external_scratch(std::size_t s, size_values value_of, binding& bound) const {
    const plan_step& step = plan_.steps[s];
    bound.threads[s] = available_threads();
    if (step.op->scratch == nullptr) return epilogue_scratch(s, bound);
    const list<array_ref>& arrays = locate_arrays(step, value_of, bound);
    const std::size_t last = arrays.size() - 1;
    const epilogue tail{nullptr, step.has_epilogue() ? bound.epilogues[s].any_box.cycles : 0};
    // No memory is placed yet. The op reads no element, but it may add offsets, which a null pointer cannot
    // take.
    for (array_ref& array : bound.arrays) array.data = reinterpret_cast<std::byte*>(&bound);
    return epilogue_scratch(s, bound) +
           step.op->scratch({arrays[last], arrays.view(0, last),
                             attribute_numbers(step.attributes, value_of).all(), bound.threads[s], nullptr,
                             step.has_epilogue() ? &tail : nullptr});
  }

  void run_external(std::size_t s, const frame& call, const binding& bound, external_call job) const {
    const plan_step& step = plan_.steps[s];
    bound_epilogue tail{{&bound_epilogue::run_box, 0}, nullptr, bound.starts.data(), job.scratch};
    if (step.has_epilogue()) {
      tail.schedule = &bound.epilogues[s];
      tail.cycles = tail.schedule->any_box.cycles;
      job.tail = &tail;
      job.scratch += epilogue_scratch(s, bound);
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

  [[gnu::noinline]] void run_alone(std::size_t s, const frame& call, binding& bound,
                                   std::byte* scratch) const {
    const plan_step& step = plan_.steps[s];
    const size_values value_of = call.value_of;
    const list<array_ref>& arrays = locate_arrays(step, value_of, bound);
    const attribute_numbers attributes(step.attributes, value_of);
    const std::size_t last = arrays.size() - 1;
    if (step.what == role::check) return step.op->check(*step.op, arrays[0], attributes.all());
    if (step.what == role::external)
      return run_external(s, call, bound,
                          {arrays[last], arrays.view(0, last), attributes.all(), bound.threads[s], scratch});
    const std::size_t size = bytes(plan_.buffers[step.arrays[last].buffer], value_of);
    const bool copies = arrays[last].data != arrays[0].data && size != 0;
    if (copies) std::memcpy(arrays[last].data, arrays[0].data, size);
    if (copies || step.copies_callers_data) this_thread.bytes_copied += size;
  }

  graph graph_;
  fused_layout plan_;
  list<sym_int> watched_;  // a change in any of these needs new schedules
  list<std::uint8_t> dense_inputs_;
};

DYN_COLD std::string kernels_text(const graph& g, span<const kernel_info> kernels) {
  std::string out;
  for (const kernel_info& kernel : kernels) {
    append(out, {"  kernel ", &kernel - kernels.data(), " over ", extents_of(kernel.sizes), ":"});
    for (const graph::value_id node : kernel.nodes) append(out, {" ", one_line(g.value(node).op)});
    if (kernel.steps != 0)
      append(out, {" (", kernel.steps, kernel.steps == 1 ? " step" : " steps", " on each tile)"});
    out += '\n';
    for (const std::string& reason : kernel.not_fused) append(out, {"    ", one_line(reason), "\n"});
  }
  return out;
}

DYN_COLD owned<plan> make_fused_plan(const graph& g) { return make_owned<fused_plan>(g); }

}  // namespace dyn::detail
