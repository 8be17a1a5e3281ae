// The plan of a graph that has ops on a device. Those of its ops that are on the CPU get a plan of their own.
#pragma once

#include <dyn/targets/gpu/execution.hpp>
#include <dyn/targets/gpu/tuning.hpp>

namespace dyn::detail::gpu {

class device_plan final : public plan {
 public:
  device_plan(const graph& g, device_context& device, transfers& copies, const plan_settings& settings)
      : graph_(g), device_(device), copies_(copies), steps_(g, device, settings) {
    if (any_of(g.nodes(), [&](const graph::node& node) { return !is_on_device(node.id); }))
      cpu_part_ = make_cpu_plan(g, settings);
    if (settings.tunes_loops || settings.tunes_products) {
      const list<std::int64_t> sizes = traced_sizes();
      device_tuner(g, steps_, device, {sizes.data()}).run();
    }
  }

  void run(frame& call, owned<plan_state>& state) const override {
    if (!state) state = make_owned<caller_state>();
    auto& own = static_cast<caller_state&>(*state);
    if (cpu_part_) run_cpu_part(call, own.of_cpu_part);
    execution work(steps_, device_, copies_, call, steps_.settings.keeps_memory ? &own.kept : nullptr);
    work.run();
    for (std::size_t k = 0, next = 0; k < call.outputs.size(); ++k) {
      if (is_on_device(graph_.outputs()[k])) work.give_elements(*call.outputs[k].result, next++);
    }
    if (this_thread.listener != nullptr)
      device_.hardware->synchronize();  // or a profiler would time only the launches
  }

  std::vector<kernel_info> kernels() const override {
    std::vector<kernel_info> all = cpu_part_ ? cpu_part_->kernels() : std::vector<kernel_info>();
    const std::vector<kernel_info> own = describe_kernels(steps_.layout);
    const list<std::int64_t> sizes = traced_sizes();
    const buffer_table table = steps_.new_table({sizes.data()}, {});
    batch dry_run(device_, true);
    for (id index = 0, next = 0; index < steps_.layout.steps.size(); ++index) {
      const plan_step& step = steps_.layout.steps[index];
      if (!step.is_kernel()) continue;
      std::vector<std::string>& notes = all.emplace_back(own[next++]).passes;
      if (steps_.runs_on_host(index)) continue;
      const variant choice = steps_.about[index].choice;
      steps_.prepare(index, table, dry_run, choice, &notes);
      if (choice != variant::usual) {
        notes.push_back(join({step.op != nullptr ? "matmul-tune: " : "kernel-autotune: ",
                              variant_names[static_cast<int>(choice)]}));
      }
      if (steps_.settings.keeps_memory)
        notes.emplace_back("static-memory: its temporaries stay between calls");
    }
    return all;
  }

 private:
  struct caller_state final : plan_state {
    owned<plan_state> of_cpu_part;
    kept_resources kept;
  };

  bool is_on_device(id value) const { return mode::device_of(data_of(graph_).details[value].modes) != 0; }

  list<std::int64_t> traced_sizes() const {
    list<std::int64_t> values;
    data_of(graph_).guards.symbols.evaluate(data_of(graph_).guards.sources, values);
    return values;
  }

  /// The device's part may still fail, so this one overwrites no input and no target.
  void run_cpu_part(const frame& call, owned<plan_state>& state) const {
    std::vector<ref<tensor_data>> held;
    for (tensor_data* input : call.inputs) {
      if (input->device == 0) held.push_back(ref<tensor_data>::share(input));
    }
    list<frame_output> outputs;
    for (std::size_t k = 0; k < call.outputs.size(); ++k) {
      if (!is_on_device(graph_.outputs()[k])) outputs.push_back({call.outputs[k].result});
    }
    frame part = call;
    part.outputs = outputs;
    cpu_part_->run(part, state);
  }

  graph graph_;
  device_context& device_;
  transfers& copies_;
  device_steps steps_;
  owned<plan> cpu_part_;
};

}  // namespace dyn::detail::gpu
