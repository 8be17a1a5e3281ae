// Operators that a user registers by name, so that a saved graph can refer to them.
#pragma once

#include <dyn/ir/op_info.hpp>
#include <functional>
#include <vector>

namespace dyn {

/// What `register_op` takes. Only the kernel is needed. Any thread may call these, and several at once.
struct op_definition {
  /// The result's shape from those of the inputs; without it they broadcast. Read a size with
  /// `symbolic(dim)`, since it may be dynamic, and throw `shape_error` if the inputs do not fit.
  std::function<dyn::shape(std::span<const dyn::shape> inputs)> shape = {};
  /// Computes the result from real tensors. It must have no other effect: it may be run again.
  std::function<any_tensor(std::span<const any_tensor> inputs)> kernel = {};
  /// A gradient for each input, written in ops; a default `any_tensor` means none. It sees half and bfloat16
  /// as `float`.
  std::function<std::vector<any_tensor>(const any_tensor& grad, std::span<const any_tensor> inputs,
                                        const any_tensor& result)>
      derivative = {};
  /// The result's element type; without it, the first input's.
  std::optional<dyn::dtype> dtype = std::nullopt;
  /// The tangent of the result, from one for each input. It sees half and bfloat16 as `float`. Without it,
  /// forward mode differentiates `derivative` once more.
  std::function<any_tensor(std::span<const any_tensor> inputs, std::span<const any_tensor> tangents,
                           const any_tensor& result)>
      jvp = {};
  /// The op on a batch, which is dimension 0 of each input and of the result. Without it, `vmap` calls the
  /// kernel once for each element.
  std::function<any_tensor(std::span<const any_tensor> inputs)> vmap = {};
};

/// The most inputs of a custom op.
inline constexpr std::size_t max_custom_op_inputs = detail::max_typed_operands;

namespace detail {
struct registered_op;
/// Null if no op has this name.
const registered_op* find_custom_op(std::string_view name);
/// Whether an op in a graph is a custom one. Its one attribute is its number in this process.
bool is_custom_op(const op_info& op);
/// The definition of the custom op with these attributes.
const op_definition& custom_definition(attribute_values number);
}  // namespace detail

/// A registered op. It is one node under its name, in eager, compiled and frozen code alike.
class custom_op {
 public:
  explicit custom_op(const detail::registered_op& op) : op_(&op) {}

  /// The result holds the first input's element type, unless another is named: `op.operator()<bool>(x)`, or
  /// `call`.
  template <class T = void, detail::tensor_like First, detail::tensor_like... More>
  tensor<std::conditional_t<std::is_void_v<T>, detail::element_of<First>, T>> operator()(
      const First& first, const More&... more) const {
    return call({first, more...})
        .template as<std::conditional_t<std::is_void_v<T>, detail::element_of<First>, T>>();
  }
  /// Applies the op to tensors of any element types.
  any_tensor call(const std::vector<any_tensor>& inputs,
                  std::source_location where = std::source_location::current()) const;
  /// The name that it was registered under.
  const std::string& name() const;

 private:
  const detail::registered_op* op_;
};

/// Makes an op known by name, for as long as the program runs. Throws if the name is taken. A built-in op's
/// name in a graph stays the built-in op's, so give yours a prefix: "mylib::blur".
custom_op register_op(std::string name, op_definition definition);
/// The op with this name. Throws if there is none.
custom_op lookup_op(std::string_view name);

}  // namespace dyn
