// Runs a whole graph on a batch of small matrices as one generated function, so that the matrix ops fuse.
#pragma once

#include <dyn/plan/plan.hpp>
#include <dyn/targets/x86/unrolled/kernel.hpp>

namespace dyn::detail {

/// It falls back on the ordinary plan if the sizes differ from the first call's, or if a matrix needs the
/// general routine, as a nearly singular one does.
template <class = void>
class unrolled_plan final : public plan {
  static constexpr std::int64_t least_batch = 32;

 public:
  /// Returns `ordinary` itself if the graph does not suit.
  [[gnu::cold]] static owned<plan> around(const graph& g, owned<plan> ordinary) {
    auto kernel = make_owned<unrolled_kernel<>>(at_traced_sizes(g), turn_roles{});
    if (!kernel->refusal.empty() || kernel->batch_size() < least_batch) return ordinary;
    return make_owned<unrolled_plan>(g, std::move(kernel), std::move(ordinary));
  }

  unrolled_plan(graph g, owned<unrolled_kernel<>> kernel, owned<plan> ordinary)
      : graph_(std::move(g)), kernel_(std::move(kernel)), ordinary_(std::move(ordinary)) {
    for (const value_details& value : data_of(graph_).details)
      may_fail_ =
          may_fail_ || (value.op != nullptr && (value.op->check != nullptr || value.op->runs_on_its_line));
  }

  void run(frame& call, owned<plan_state>& state) const override {
    const list<std::int64_t>& traced = data_of(graph_).guards.sources;
    if (!std::equal(traced.begin(), traced.end(), call.sources.begin(), call.sources.end()) ||
        !run_unrolled(call))
      ordinary_->run(call, state);
  }

  [[gnu::cold]] std::vector<kernel_info> kernels() const override {
    return {describe_unrolled(graph_, join({"generated as one function, on ", kernel_->lanes(),
                                            " elements of its batch at a time"}))};
  }

 private:
  [[gnu::cold]] static graph at_traced_sizes(const graph& g) {
    const auto traced = [](extents sizes) {
      for (sym_int& size : sizes) size = hint(size);
      return sizes;
    };
    const graph_data& from = data_of(g);
    graph result(std::make_shared<graph_data>());
    graph_data& to = data_of(result);
    to.values.reserve(from.values.size());
    to.operands.make_room(from.operands.size());
    to.attributes.make_room(from.attributes.size());
    for (const tensor_input& input : from.tensors)
      to.tensors.push_back({{traced(input.view.sizes), traced(input.view.strides), 0}});
    to.scalars = from.scalars;
    to.integer_count = from.integer_count;
    to.outputs = from.outputs;
    for (const graph::node& value : from.values) {
      list<sym_int> attributes;
      for (const sym_int each : flat_values(value.attributes)) attributes.push_back(hint(each));
      to.add(value.op, value.dtype, traced(extents_of(value.shape)), from.details[value.id], value.inputs,
             attributes);
    }
    return result;
  }

  /// Whether a result can go straight to its target. That must have the result's strides, and overlap no
  /// input, since the ordinary plan may yet have to run.
  bool can_write(const array_ref& target, const layout& home, const frame& call) const {
    for (std::size_t d = 0; d < home.rank(); ++d) {
      if (target.sizes[d] != 1 && home.strides[d] != target.strides[d]) return false;
    }
    return !may_fail_ && !any_of(call.inputs, [&](const tensor_data* input) {
      return may_overlap(input->elements(), target);
    });
  }

  bool run_unrolled(frame& call) const {
    list<kernel_operand> arrays;
    for (const tensor_data* input : call.inputs) arrays.push_back({input->host_address(), 0});
    object_list<ref<storage>> homes(call.outputs.size());
    for (std::size_t k = 0; k < homes.size(); ++k) {
      const frame_output& output = call.outputs[k];
      const layout& home = kernel_->output(k);
      if (output.target == nullptr || !can_write(*output.target, home, call))
        homes[k] = storage::allocate(static_cast<std::size_t>(volume(home.sizes)) *
                                     element_size(output.result->type));
      arrays.push_back({homes[k] ? homes[k]->data : output.target->data, 0});
    }
    const int threads = kernel_->threads_for(1);
    std::byte* const scratch =
        call.memory->reserve(kernel_->scratch_bytes() * static_cast<std::size_t>(threads));
    if (kernel_->run(arrays.data(), call.scalars.data(), 1, threads, scratch) == 0) return false;
    for (std::size_t k = 0; k < homes.size(); ++k) {
      call.outputs[k].result->view = kernel_->output(k);
      call.outputs[k].result->buffer = std::move(homes[k]);
    }
    return true;
  }

  graph graph_;
  owned<unrolled_kernel<>> kernel_;
  owned<plan> ordinary_;
  bool may_fail_ = false;
};

}  // namespace dyn::detail
