// The table of custom ops, and the glue between a user's definition and an `op_info`.
#pragma once

#include <dyn/core/complex_parts.hpp>
#include <dyn/core/locks.hpp>
#include <dyn/frozen/custom_op.hpp>
#include <dyn/trace/backward_step.hpp>
#include <dyn/trace/call.hpp>
#include <dyn/trace/dispatch.hpp>
#include <mutex>

namespace dyn {
namespace detail {

struct registered_op {
  std::string name;
  op_definition definition;
  id number;
  op_info infos[dtype_count];  // for each type of result
};

/// Plans point into it, so it is never freed, and its entries never change.
struct custom_op_table {
  DYN_SHARED static custom_op_table& instance() {
    static constinit immortal<custom_op_table> table;
    return *table;
  }
  static const registered_op& at(std::int64_t number) {
    const std::lock_guard lock(instance().mutex);
    return *instance().ops[static_cast<std::size_t>(number)];
  }
  const registered_op* find(std::string_view name) const {
    const auto found =
        std::find_if(ops.begin(), ops.end(), [&](const registered_op* op) { return op->name == name; });
    return found != ops.end() ? *found : nullptr;
  }

  fork_safe_mutex mutex;
  list<const registered_op*> ops;
};

DYN_COLD const registered_op* find_custom_op(std::string_view name) {
  custom_op_table& table = custom_op_table::instance();
  const std::lock_guard lock(table.mutex);
  return table.find(name);
}

DYN_CORE const op_definition& custom_definition(attribute_values number) {
  return custom_op_table::at(number[0].value()).definition;
}

DYN_CORE extents custom_sizes(const op_info& op, operand_shapes shapes, attribute_values number) {
  const op_definition& definition = custom_definition(number);
  if (!definition.shape) return infer_shape({.name = op.name}, shapes, {});
  list<shape> inputs;
  for (const extents* sizes : shapes) inputs.push_back(*sizes);
  return extents_of(definition.shape(inputs));
}

DYN_CORE void run_custom(const external_call& job) {
  const registered_op& op = custom_op_table::at(job.attributes[0]);
  // The inputs may lie in a plan's workspace, and the kernel is free to keep what it is given.
  std::vector<any_tensor> inputs;
  for (const array_ref& in : job.in)
    inputs.push_back(access::wrap<any_tensor>(copy_of(in, row_major(in.sizes.size()))));
  const not_recording at_once;
  const scoped_value untracked(this_thread.modes, mode::no_grad);
  const any_tensor result = op.definition.kernel(inputs);
  require_elements(op.name, access::data(result));
  if (result.dtype() != job.out.type || result.shape() != shape(job.out.sizes)) {
    fail<shape_error>({op.name, ": the kernel returned ", result.dtype(), extents_of(result.shape()),
                       ", but its definition gives ", job.out.type, extents_of(shape(job.out.sizes)),
                       "; give the definition a shape and a dtype that match the kernel"});
  }
  loop_runner().copy(job.out, on_host(access::data(result))->elements());
}

DYN_CORE void differentiate_custom(backward_step& step) {
  const registered_op& op = custom_op_table::at(step.attributes[0].value());
  std::vector<any_tensor> inputs(step.operand_count());
  for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k] = step.any_operand(k);
  const std::vector<any_tensor> gradients =
      op.definition.derivative(step.any_grad(), inputs, step.any_result());
  if (gradients.size() != inputs.size())
    fail<error>({op.name, ": the derivative gave ", gradients.size(), " gradients for ", inputs.size(),
                 " inputs; return one for each, with a default any_tensor for none"});
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!step.wants(k) || !access::handle(gradients[k])) continue;
    const extents& sizes = access::data(gradients[k]).view.sizes;
    if (!gradients[k].is_floating_point() || !broadcasts_to(step.sizes(k), sizes)) {
      fail<shape_error>({op.name, ": the derivative gave ", gradients[k].dtype(), sizes, " for input ", k,
                         ", which has the shape ", step.sizes(k),
                         "; return a floating tensor of that shape"});
    }
    step.give(k, gradients[k]);
  }
}

DYN_SHARED inline constexpr attribute_spec custom_op_attributes[] = {{"number", attribute_kind::fixed}};

DYN_CORE bool is_custom_op(const op_info& op) { return op.attributes.data() == custom_op_attributes; }

}  // namespace detail

DYN_COLD custom_op register_op(std::string name, op_definition definition) {
  using namespace detail;
  if (name.empty() || !definition.kernel)
    fail<error>({"register_op: the op \"", name, "\" needs both a name and a kernel"});
  if (definition.dtype && is_complex(*definition.dtype))
    fail<error>({"register_op: the op \"", name, "\" cannot give ", *definition.dtype,
                 "; give real numbers, and join them with dyn::view_as_complex"});
  constexpr unsigned all = 2 * reads_result - 1;
  static constexpr derivative_rule rule{&differentiate_custom, {all, all, all, all, all, all}};
  custom_op_table& table = custom_op_table::instance();
  const std::lock_guard lock(table.mutex);
  if (table.find(name) != nullptr)
    fail<error>({"register_op: there is already an op \"", name, "\"; choose another name"});
  table.ops.make_room(1);
  auto* op = new registered_op{std::move(name), std::move(definition), static_cast<id>(table.ops.size()), {}};
  for (std::size_t type = 0; type < std::size(op->infos); ++type) {
    op->infos[type] = {.name = op->name,
                       .kind = op_kind::external,
                       .result = static_cast<dtype>(type),
                       .attributes = custom_op_attributes,
                       .infer = &custom_sizes,
                       .run = &run_custom,
                       .may_throw = true,
                       .runs_on_its_line = true,
                       .derivative = op->definition.derivative ? &rule : nullptr};
  }
  table.ops.push_within_room(op);
  return custom_op(*op);
}

DYN_COLD custom_op lookup_op(std::string_view name) {
  const detail::registered_op* op = detail::find_custom_op(name);
  if (op == nullptr)
    detail::fail<error>({"lookup_op: there is no custom op \"", name, "\"; call dyn::register_op first"});
  return custom_op(*op);
}

DYN_CORE const std::string& custom_op::name() const { return op_->name; }

DYN_CORE any_tensor custom_op::call(const std::vector<any_tensor>& inputs, std::source_location where) const {
  using namespace detail;
  if (inputs.empty() || inputs.size() > max_custom_op_inputs)
    fail<error>({op_->name, ": a custom op takes 1 to ", max_custom_op_inputs, " inputs, not ", inputs.size(),
                 inputs.empty() ? "" : "; join some with dyn::stack"});
  list<operand> operands;
  for (const any_tensor& input : inputs) {
    if (is_complex(input.dtype())) refuse_complex(op_->name, input.dtype());
    operands.push_back(held_operand(input));
  }
  const sym_int number = op_->number;
  const dtype type = op_->definition.dtype.value_or(inputs[0].dtype());
  return access::wrap<any_tensor>(
      dispatch(op_->infos[static_cast<std::size_t>(type)], operands, {&number, 1}, where));
}

}  // namespace dyn
