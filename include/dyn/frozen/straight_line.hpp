// Runs a frozen graph of small tensors as one generated function, with no op recorded and no plan looked up.
#pragma once

#include <dyn/frozen/flow_checks.hpp>
#include <dyn/frozen/machine_loop.hpp>

namespace dyn::detail {

template <class = void>
class straight_line {
  /// Beyond these, a plan's loops are as fast.
  static constexpr std::int64_t most_ops = 4096, most_batch = 1024;

 public:
  /// Generates code for inputs with the layouts of `examples`, which must need no gradient and be on the CPU.
  [[gnu::cold]] straight_line(const graph& g, const tensors& examples, const graph_run& how)
      : modes_(this_thread.modes) {
    for (const any_tensor& input : examples) {
      const layout& view = access::data(input).view;
      inputs_.push_back(
          access::wrap<any_tensor>(make_tensor(input.dtype(), {view.sizes, view.strides, 0}, {})));
    }
    refusal = data_of(g).frozen->draws      ? "it draws random numbers"
              : op_count(g, how) > most_ops ? "it has a branch, a long loop or very many ops"
                                            : generate(g, how);
  }

  /// Why it has no code. Nothing else may be used unless this is empty.
  std::string refusal;

  /// Gives the outputs. It gives nothing if the inputs are not like the examples, or an element has needed
  /// more than generated code does.
  tensors run(span<const array_ref> inputs) const {
    tensors results;
    if (!accepts(inputs)) return results;
    alignas(buffer_alignment) std::byte on_stack[12 << 10];
    workspace on_heap;
    const std::size_t kernel_bytes = kernel_->scratch_bytes();
    const std::size_t bytes = kernel_bytes + (constants_.size() + types_.size()) * sizeof(kernel_operand);
    std::byte* const scratch = bytes <= sizeof on_stack ? on_stack : on_heap.reserve(bytes);
    auto* const arrays = reinterpret_cast<kernel_operand*>(scratch + kernel_bytes);
    for (std::size_t k = 0; k < constants_.size(); ++k)
      arrays[k] = {k < inputs.size() ? inputs[k].data : constants_[k], 0};
    results.reserve(types_.size());
    for (std::size_t k = 0; k < types_.size(); ++k) {
      ref<tensor_data> result = allocate_tensor(types_[k], kernel_->output(k));
      arrays[constants_.size() + k] = {result->buffer->data, 0};
      results.push_back(access::wrap<any_tensor>(std::move(result)));
    }
    if (kernel_->run(arrays, nullptr, 1, 1, scratch) == 0)
      results.clear();
    else if (keys_drawn_ != 0)
      default_generator().discard(keys_drawn_);
    return results;
  }

 private:
  /// The number of ops, with each loop unrolled. Any other control flow counts as too many.
  static std::int64_t op_count(const graph& g, const graph_run& how) {
    std::int64_t count = 0;
    for (const graph::node& node : g.nodes()) {
      const flow* const control = data_of(g).details[node.id].control;
      count += 1;
      if (control == nullptr) continue;
      const bool is_counted =
          (control->kind == flow_kind::for_loop || control->kind == flow_kind::scan) && !control->has_head;
      const std::int64_t turns = is_counted ? hint(control->count) : 0;
      if (simplest(control->count).is_symbolic() || turns < 1 || turns > max_whole_loop_turns ||
          !how.now->unrolls)
        return most_ops + 1;
      count += turns * op_count(control->bodies[0], how);
    }
    return std::min(count, most_ops + 1);
  }

  [[gnu::cold]] std::string generate(const graph& g, const graph_run& how) {
    {
      tape recorded(nullptr);
      const scoped_value<generator> unchanged(default_generator(), default_generator());
      const std::uint64_t before = default_generator().offset();
      const scoped_value<tape*> recording(this_thread.recording, &recorded);
      const tensors outputs = run_graph(g, inputs_, how);
      keys_drawn_ = default_generator().offset() - before;  // each loop takes one, whether it draws or not
      if (!turn_.read(recorded, 0, inputs_, outputs)) return "it runs on a device";
      for (const any_tensor& output : outputs) types_.push_back(output.dtype());
    }
    constants_.assign(inputs_.size(), nullptr);
    for (const any_tensor& constant : turn_.captures)
      constants_.push_back(access::data(constant).host_address());
    kernel_ = make_owned<unrolled_kernel<>>(turn_.to_graph(inputs_),
                                            turn_roles{.scalars = turn_.scalars, .constants = constants_});
    return !kernel_->refusal.empty()            ? kernel_->refusal
           : kernel_->batch_size() > most_batch ? "its tensors are not small"
                                                : "";
  }

  bool accepts(span<const array_ref> inputs) const {
    if (inputs.size() != inputs_.size() || this_thread.modes != modes_) return false;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      const array_ref& given = inputs[k];
      const tensor_data& wanted = *access::handle(inputs_[k]);
      if (given.type != wanted.type || given.sizes.size() != wanted.view.rank()) return false;
      for (std::size_t d = 0; d < given.sizes.size(); ++d) {
        if (given.sizes[d] != symbol::word(wanted.view.sizes[d]) ||
            (given.sizes[d] != 1 && given.strides[d] != symbol::word(wanted.view.strides[d])))
          return false;
      }
    }
    return true;
  }

  std::uint32_t modes_;
  tensors inputs_;  // without elements
  recorded_turn<> turn_;
  list<const std::byte*> constants_;  // for each input of the kernel: null, or the elements of a capture
  list<dtype> types_;                 // of the outputs
  std::uint64_t keys_drawn_ = 0;
  owned<unrolled_kernel<>> kernel_;
};

}  // namespace dyn::detail
