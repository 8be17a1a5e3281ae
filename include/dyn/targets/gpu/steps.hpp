// The steps of a plan on a device, and how each becomes commands once its buffers have their memory.
#pragma once

#include <dyn/ir/verify_loop.hpp>
#include <dyn/plan/loop_program.hpp>
#include <dyn/targets/gpu/lowering.hpp>
#include <dyn/targets/gpu/ops/checks.hpp>
#include <dyn/targets/gpu/ops/list.hpp>
#include <dyn/targets/gpu/range_guards.hpp>
#include <dyn/targets/gpu/reduction_kernel.hpp>

namespace dyn::detail::gpu {

/// Where the buffers of a plan are in one call.
struct buffer_table {
  list<device_array> starts;  // for each buffer
  size_values value_of;
  device_array status = {};  // the number of the first step whose check has failed

  device_array locate(const plan_array& array) const {
    device_array found = starts[array.buffer].seen_as(strided_of(array.view, value_of));
    found.offset += value_of(array.view.offset);
    return found;
  }

  list<device_array> locate(span<const plan_array> arrays) const {
    list<device_array> found;
    for (const plan_array& array : arrays) found.push_back(locate(array));
    return found;
  }
};

class device_steps {
  using role = instruction::role;

 public:
  /// What the device needs of a step besides its `plan_step`.
  struct details {
    loop_program loop;               // of a loop or an epilogue
    op_launcher launcher = nullptr;  // of an external op that the device has
    variant choice = variant::usual;
  };

  device_steps(const graph& g, device_context& device, const plan_settings& chosen)
      : layout(plan_device_steps(g, device.number, device.hardware->facts, chosen)),
        settings(chosen),
        caches_(layout.steps.size()) {
    for (const plan_step& step : layout.steps) {
      details& own = about.emplace_back(details{with_range_guards(program_of(layout, step))});
      verify_program(own.loop);
      if (step.what == role::external) own.launcher = find_launcher(*step.op);
    }
  }

  /// Whether the host runs the step: an op that the device lacks, or a user's callable.
  bool runs_on_host(id index) const {
    return layout.steps[index].what == role::external && about[index].launcher == nullptr;
  }

  /// The start of each buffer that needs no memory. `scalars` may be empty in a dry run.
  buffer_table new_table(size_values value_of, span<const std::uint64_t> scalars) const {
    using place = plan_buffer::place;
    buffer_table table{{}, value_of};
    for (const plan_buffer& buffer : layout.buffers) {
      device_array start{{}, device_array::source::value, buffer.type};
      if (buffer.where == place::scalar)
        start.word = scalars.empty() ? 0 : scalars[buffer.index];
      else if (buffer.where == place::constant)
        start.word = buffer.bits;
      else if (buffer.where == place::size)
        start.word = static_cast<std::uint64_t>(value_of(buffer.elements));
      else
        start.from =
            buffer.where == place::position ? device_array::source::position : device_array::source::memory;
      table.starts.push_back(start);
    }
    return table;
  }

  /// Adds the commands of a step that runs on the device. `notes` receives what the passes did.
  void prepare(id index, const buffer_table& table, batch& work, variant choice,
               std::vector<std::string>* notes = nullptr) const {
    const std::lock_guard lock(mutex_);
    const plan_step& step = layout.steps[index];
    const list<device_array> own = table.locate(step.own_arrays());
    if (step.what == role::map) {
      with_schedule(index, table, none,
                    [&](const loop_schedule& schedule) { launch_loop(index, schedule, work, choice); });
    } else if (step.what == role::assemble) {
      if (!own[1].starts_with(own[0])) copy_array(work, caches_[index], own[1], own[0]);
    } else {
      const attribute_numbers attributes(step.attributes, table.value_of);
      const bool is_check = step.what == role::check;
      op_job job{work,
                 caches_[index],
                 settings,
                 *step.op,
                 own.view(0, own.size() - (is_check ? 0 : 1)),
                 is_check ? table.status : own[own.size() - 1],
                 attributes.all(),
                 choice};
      job.notes = notes;
      if (is_check)
        launch_check(job, index);
      else if (job.out.count() != 0)
        launch_external(index, table, job);
    }
    work.end_step();
  }

  const fused_layout layout;
  const plan_settings settings;
  std::vector<details> about;  // for each step

 private:
  template <class Use>
  void with_schedule(id index, const buffer_table& table, id lead, Use use) const {
    const plan_step& step = layout.steps[index];
    const list<device_array> streams = table.locate(step.streams());
    use(loop_schedule(about[index].loop, streams[0].sizes, streams, lead));
  }

  void launch_loop(id index, const loop_schedule& schedule, batch& work, variant choice) const {
    if (schedule.reduced != 0) return reduction_kernel(schedule).launch(work, caches_[index]);
    const pointwise_kernel kernel(schedule);
    kernel.launch({work, caches_[index]},
                  choice == variant::vectors || (choice != variant::scalars && kernel.prefers_vectors()));
  }

  void launch_external(id index, const buffer_table& table, op_job& job) const {
    const plan_step& step = layout.steps[index];
    if (!step.has_epilogue()) return about[index].launcher(job);
    const id result = step.arrays[step.lead].buffer;
    const bool is_overwritten = any_of(about[index].loop.stores, [&](const loop_program::store& store) {
      return step.arrays[store.stream].buffer == result;
    });
    with_schedule(index, table, step.lead, [&](const loop_schedule& schedule) {
      const epilogue_job tail{schedule, step.lead,
                              !is_overwritten && layout.buffers[result].last_step != index};
      job.epilogue = &tail;
      about[index].launcher(job);
      if (job.epilogue != nullptr) launch_loop(index, schedule, job.work, variant::usual);
    });
  }

  mutable fork_safe_mutex mutex_;  // for the caches
  mutable std::vector<step_cache> caches_;
};

}  // namespace dyn::detail::gpu
