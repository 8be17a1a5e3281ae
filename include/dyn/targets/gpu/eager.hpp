// Runs one op at once on a device, as the plan of a graph that has only that op.
#pragma once

#include <dyn/targets/gpu/plan.hpp>
#include <dyn/trace/tape.hpp>
#include <unordered_map>

namespace dyn::detail::gpu {

class eager_runner {
 public:
  /// When there are this many plans, all are dropped. Their kernels stay compiled.
  static constexpr std::size_t most_plans = 4096;

  eager_runner(device_context& device, transfers& copies) : device_(device), copies_(copies) {}

  ref<tensor_data> run(const op_info& op, span<const operand> operands, attribute_values attributes) {
    if (ref<tensor_data> view = as_view(op, operands, attributes)) return view;
    const std::shared_ptr<const op_plan> planned = plan_for(op, operands, attributes);

    // The plan may overwrite an input that only one handle holds, so an input that is still needed gets a
    // second handle.
    list<tensor_data*> inputs;
    list<std::uint64_t> scalars;
    std::vector<ref<tensor_data>> held;
    for (const operand& in : operands) {
      if (in.tensor == nullptr) {
        scalars.push_back(in.bits);
        continue;
      }
      if (!in.expiring || operands.size() > max_typed_operands ||
          any_of(inputs, [&](const tensor_data* other) { return other == in.tensor; }))
        held.push_back(ref<tensor_data>::share(in.tensor));
      inputs.push_back(in.tensor);
    }
    ref<tensor_data> result = make_tensor(op.result, dense(planned->sizes), {});
    frame_output output{result.get()};
    frame call{inputs, scalars, {}, {&output, 1}, {planned->values.data()}, nullptr};
    const not_recording at_once;
    owned<plan_state> state;
    planned->code->run(call, state);
    return result;
  }

 private:
  struct op_plan {
    owned<plan> code;
    list<std::int64_t> values;  // of its graph's symbols
    extents sizes;              // of its result
  };

  /// Null unless the op is a view that strides can describe.
  static ref<tensor_data> as_view(const op_info& op, span<const operand> operands,
                                  attribute_values attributes) {
    if (op.kind != op_kind::view) return {};
    const tensor_data& from = *operands[0].tensor;
    const extents* const shape = &from.view.sizes;
    infer_shape(op, {&shape, 1}, attributes);
    ref<tensor_data> result = make_tensor(from.type, from.view, from.buffer);
    return op.view(result->view, attributes) ? result : ref<tensor_data>();
  }

  static std::string key_of(const op_info& op, span<const operand> operands, attribute_values attributes) {
    std::string key;
    const auto add = [&](std::int64_t word) {
      key.append(reinterpret_cast<const char*>(&word), sizeof word);
    };
    add(reinterpret_cast<std::intptr_t>(&op));
    add(this_thread.modes);
    add(static_cast<std::int64_t>(attributes.size()));
    for (const sym_int value : attributes) add(value.value());
    for (const operand& in : operands) {
      add(in.tensor != nullptr
              ? static_cast<std::int64_t>(in.tensor->view.rank() << 8) | static_cast<int>(in.tensor->type)
              : -1);
      for (std::size_t d = 0; in.tensor != nullptr && d < in.tensor->view.rank(); ++d) {
        add(in.tensor->view.sizes[d].value());
        add(in.tensor->view.strides[d].value());
      }
    }
    return key;
  }

  std::shared_ptr<const op_plan> plan_for(const op_info& op, span<const operand> operands,
                                          attribute_values attributes) {
    std::string key = key_of(op, operands, attributes);
    {
      const std::lock_guard lock(mutex_);
      if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
    }
    std::shared_ptr<const op_plan> fresh = make_plan(op, operands, attributes);
    const std::lock_guard lock(mutex_);
    if (plans_.size() >= most_plans) plans_.clear();
    return plans_[std::move(key)] = std::move(fresh);
  }

  std::shared_ptr<const op_plan> make_plan(const op_info& op, span<const operand> operands,
                                           attribute_values attributes) {
    // Each operand is an input of its own, even if two are one tensor in this call.
    std::vector<ref<tensor_data>> stand_ins;
    list<operand> recorded(operands);
    for (operand& in : recorded) {
      if (in.tensor != nullptr)
        in = {stand_ins.emplace_back(make_tensor(in.tensor->type, in.tensor->view, {})).get(), {}};
    }
    tape steps(nullptr);
    const ref<tensor_data> result = steps.record(op, recorded, attributes, {});
    steps.seal();
    const graph g = generalise(steps.to_graph({}), steps.sources, nullptr, size_policy::never);
    const auto planned = std::make_shared<op_plan>();
    planned->code = make_owned<device_plan>(g, device_, copies_, plan_settings());
    planned->sizes = result->view.sizes;
    data_of(g).guards.symbols.evaluate(steps.sources, planned->values);
    return planned;
  }

  device_context& device_;
  transfers& copies_;
  fork_safe_mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const op_plan>> plans_;
};

}  // namespace dyn::detail::gpu
