// Runs one op at once, on tensors whose elements exist.
#pragma once

#include <dyn/ir/op_info.hpp>

namespace dyn::detail {

/// A tensor or a C++ scalar, as an op receives it.
struct operand {
  tensor_data* tensor = nullptr;  // null for a scalar
  union {
    std::uint64_t bits = 0;   // a scalar, in its first bytes
    tensor_handle* consumed;  // the handle of a temporary, which is emptied once the op has succeeded
  };
  bool expiring = false;    // the caller has no more use for the tensor's elements
  history* past = nullptr;  // to be read with `actual`
};

/// A scalar has no dimensions.
inline const extents* operand_sizes(const operand& x) {
  static constexpr extents no_dims;
  return x.tensor != nullptr ? &x.tensor->view.sizes : &no_dims;
}

/// A tensor that its holder still needs, with its history.
inline operand held_operand(const any_tensor& t) {
  return {&access::data(t), {}, false, access::whole(t).past.get()};
}

/// The op runs on the device in this thread's modes, where its tensor operands must be.
ref<tensor_data> run_eager(const op_info& op, span<const operand> operands, attribute_values attributes);

/// Runs the op's check on its operand.
void check_operand(const op_info& op, const operand& checked, attribute_values attributes);

/// A dense copy, with its dimensions in `order`.
ref<tensor_data> copy_of(const array_ref& array, const dim_order& order);
/// A dense copy that keeps the order of the dimensions in memory.
ref<tensor_data> copy_of(const tensor_data& tensor);
ref<tensor_data> scalar_tensor(dtype type, std::uint64_t bits);

}  // namespace dyn::detail
