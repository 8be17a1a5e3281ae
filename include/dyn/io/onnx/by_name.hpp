// Applies dyn's ops by name, through the catalogue that saved graphs use. So ONNX's operators compile no
// kernel of their own, take every element type, and get the same checks as the nodes of any other file.
#pragma once

#include <dyn/io/onnx/value.hpp>
#include <dyn/io/op_finder.hpp>
#include <dyn/io/refusals.hpp>
#include <dyn/ops/list.hpp>

namespace dyn::detail::onnx {

/// An operand: a value, or a C++ number.
struct term {
  const value* tensor = nullptr;
  dtype type = dtype::float64;  // of a number
  double real = 0;
  sym_int whole = 0;

  // NOLINTBEGIN(google-explicit-constructor)
  term(const value& x) : tensor(&x) {}
  term(double number) : real(number) {}
  term(float number) : type(dtype::float32), real(number) {}
  term(sym_int number) : type(dtype::int64), real(static_cast<double>(hint(number))), whole(number) {}
  term(std::integral auto number) : term(sym_int(number)) {}
  // NOLINTEND(google-explicit-constructor)
};

/// The catalogue of all ops. It compiles every kernel, so it is defined in model_impl.hpp.
const io::op_finder& all_ops();

/// A number in the form that an op stores it.
inline std::uint64_t scalar_bits(const term& number, dtype stored) {
  return visit(stored, [&]<class T>(T /*type*/) {
    if constexpr (floating<T>) return scalar_operand(static_cast<T>(number.real)).bits;
    if (number.type == dtype::int64) return scalar_operand(static_cast<T>(number.whole.value())).bits;
    // Past an integer type's range a real number stands for its end, as the infinities do.
    using limits = std::numeric_limits<T>;
    return scalar_operand(number.real >= static_cast<double>(limits::max())     ? limits::max()
                          : number.real > static_cast<double>(limits::lowest()) ? static_cast<T>(number.real)
                                                                                : limits::lowest())
        .bits;
  });
}

inline value with_real_elements(const value& symbolic);

/// Applies the op of this name. Its attributes are in the order of its definition. With `rounded_to`, its
/// operands are first rounded to that type, as autocast asks of a product.
inline value apply_named(std::string_view name, std::span<const term> terms, attribute_values attributes,
                         dtype result, std::optional<dtype> rounded_to = std::nullopt) {
  std::vector<value> made;  // the tensors that stand for symbolic sizes
  list<operand> operands;
  list<operand_type> types;
  list<extents> shapes;
  for (const term& each : terms) {
    const value* tensor = each.tensor;
    if (tensor != nullptr ? tensor->symbolic_type.has_value() : each.whole.is_symbolic()) {
      made.push_back(tensor != nullptr ? with_real_elements(*tensor)
                                       : value(any_tensor(size_tensor(each.whole))));
      tensor = &made.back();
    }
    operands.push_back(tensor != nullptr
                           ? operand{tensor->handle().data.get(), {}, false, tensor->handle().past.get()}
                           : operand{});
    types.push_back({tensor != nullptr ? tensor->type() : each.type, tensor == nullptr});
    shapes.push_back(tensor != nullptr ? tensor->shape() : extents());
  }
  const io::op_request request{name, types, shapes, result, rounded_to, {}, attributes};
  list<sym_int> accepted;
  const op_info* const op = all_ops().find(request, accepted).info;
  if (op == nullptr)
    fail<shape_error>({name, " cannot give ", result, " from (", io::excerpt(describe(request), 400), ")"});
  for (std::size_t k = 0; k < terms.size(); ++k) {
    if (types[k].is_scalar) operands[k].bits = scalar_bits(terms[k], op->scalar_types[k]);
  }
  return value(dispatch(*op, operands, attributes, {}));
}

/// Applies an op by name. Unless `result` is given, the result has the type of the first tensor.
inline value call(std::string_view name, std::span<const term> terms, const integers& attributes = {},
                  std::optional<dtype> result = std::nullopt) {
  for (const term& each : terms) {
    if (!result && each.tensor != nullptr) result = each.tensor->type();
  }
  return apply_named(name, terms, {attributes.data(), attributes.size()}, result.value_or(dtype::int64));
}
inline value call(std::string_view name, std::initializer_list<term> terms, const integers& attributes = {},
                  std::optional<dtype> result = std::nullopt) {
  return call(name, std::span(terms.begin(), terms.size()), attributes, result);
}

inline void require_one_type(const value& a, const value& b) {
  if (a.type() != b.type())
    fail<error>({"its inputs hold ", a.type(), " and ", b.type(), ", but must have one element type"});
}

/// Applies a product or a convolution, which autocast acts on. An absent bias is left out.
inline value call_product(std::string_view name, const value& x, const value& weight, const value& bias = {},
                          const integers& attributes = {}) {
  require_one_type(x, weight);
  const term terms[] = {x, weight, bias};
  const bool is_moved = (this_thread.modes & mode::moves_operands) != 0;
  const std::uint32_t rounding =
      autocast_on(is_moved ? mode::device_of(this_thread.modes) : x.handle().data->device);
  std::optional<dtype> rounded_to;
  if (rounding != 0 && x.type() == dtype::float32)
    rounded_to = rounding == mode::autocast_half ? dtype::half : dtype::bfloat16;
  return apply_named(name, std::span(terms).first(bias ? 3 : 2), {attributes.data(), attributes.size()},
                     x.type(), rounded_to);
}

/// A tensor that ops can read, in place of one that holds symbolic sizes.
inline value with_real_elements(const value& symbolic) {
  values sizes;
  for (const sym_int each : integers_of(symbolic)) sizes.emplace_back(any_tensor(size_tensor(each)));
  const value flat =
      sizes.size() == 1 ? sizes[0] : call("stack", std::vector<term>(sizes.begin(), sizes.end()), {0});
  const value shaped = call("reshape", {flat}, symbolic.sizes());
  return symbolic.type() == dtype::int64 ? shaped : call("cast", {shaped}, {}, symbolic.type());
}

inline any_tensor tensor_of(const value& x) {
  return access::wrap<any_tensor>(tensor_handle((x.symbolic_type ? with_real_elements(x) : x).handle()));
}

}  // namespace dyn::detail::onnx
