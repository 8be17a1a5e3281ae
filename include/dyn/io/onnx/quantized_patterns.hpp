// Recognises the products and lookups whose weight comes from a `DequantizeLinear`, so that they read its
// codes.
#pragma once

#include <dyn/io/onnx/matching.hpp>
#include <dyn/io/onnx/operators/small_weights.hpp>

namespace dyn::detail::onnx {

class quantized_pattern_finder {
 public:
  quantized_pattern_finder(program& model, const matcher& back) : model_(model), back_(back) {}

  /// Returns the new nodes that must run before this one.
  std::vector<node> rewrite(node& last) && {
    if (last.op == "MatMul" || last.op == "Gemm") quantized_product(last);
    if (last.op == "Gather") quantized_lookup(last);
    return std::move(before_);
  }

 private:
  /// The shape of the initializer or constant in a slot, or null.
  const extents* stored_shape(id slot) const {
    if (slot == none || model_.stored_types[slot] == nullptr) return nullptr;
    if (model_.constants[slot]) return &model_.constants[slot].shape();
    const auto found = std::ranges::lower_bound(model_.weights, slot, {}, &weight::slot);
    return &access::data(found->initial).view.sizes;
  }

  /// A `DequantizeLinear` to `float` of a stored matrix of 8 bits or fewer, with stored scales.
  const node* quantized_matrix(id slot) const {
    const node* const source = back_.made_by(slot, "DequantizeLinear");
    if (source == nullptr || only_integer(*source, "output_dtype").value_or(0) > 1 ||
        !std::ranges::all_of(source->inputs, [&](id input) { return stored_shape(input) != nullptr; }))
      return nullptr;
    const auto type_of = [&](std::size_t k) { return model_.stored_types[source->inputs[k]]->stored->type; };
    const bool suits = stored_shape(source->inputs[0])->size() == 2 &&
                       volume(*stored_shape(source->inputs[0])) != 0 &&
                       (type_of(0) == dtype::int8 || type_of(0) == dtype::uint8) &&
                       model_.stored_types[source->inputs[1]]->name == "float";
    return suits ? source : nullptr;
  }

  /// A product by a `quantized_matrix` reads its codes. If the other operand is dequantized too, it runs on
  /// integers.
  void quantized_product(node& last) {
    const node* const source = quantized_matrix(last.inputs[1]);
    if (source == nullptr || only_integer(last, "transA").value_or(0) != 0) return;
    for (const node_attribute& each : last.attributes) {
      if (each.holds == node_attribute::kind::real && each.real_numbers[0] != 1) return;  // alpha or beta
    }
    const bool has_rows_out = only_integer(last, "transB").value_or(0) != 0;
    const extents sizes = *stored_shape(source->inputs[0]);
    const sym_int rows = sizes[has_rows_out ? 0 : 1], columns = sizes[has_rows_out ? 1 : 0];
    const std::int64_t axis = only_integer(*source, "axis").value_or(1),
                       block = only_integer(*source, "block_size").value_or(0);
    const bool is_whole = volume(*stored_shape(source->inputs[1])) == 1,
               is_along_rows = (axis == 0 || axis == -2) == has_rows_out;
    if (axis < -2 || axis > 1 ||
        (!is_whole && (block == 0 ? !is_along_rows : is_along_rows || block % 16 != 0)))
      return;
    const auto input = [](const node& of, std::size_t k) {
      return k < of.inputs.size() ? of.inputs[k] : none;
    };
    const auto as_rows = [=](const value& x) {
      return x.rank() == 2 ? products::transposed_if(!has_rows_out, x) : reshape(x, {-1, 1});
    };

    const node* const activation = back_.made_by(last.inputs[0], "DequantizeLinear");
    const element_type* const activation_type = activation != nullptr && input(*activation, 2) != none
                                                    ? model_.stored_types[activation->inputs[2]]
                                                    : nullptr;
    // The file adds floats, so a sum that might not fit in int32 is left to those.
    constexpr std::int64_t most_terms = std::numeric_limits<std::int32_t>::max() / (255 * 255);
    if (columns <= most_terms && activation_type != nullptr &&
        (activation_type->name == "uint8" || activation_type->name == "int8") && (block == 0 || is_whole) &&
        stored_shape(activation->inputs[1]) != nullptr && volume(*stored_shape(activation->inputs[1])) == 1) {
      return replace(last, "MatMulIntegerToFloat",
                     {activation->inputs[0], source->inputs[0], activation->inputs[1], source->inputs[1],
                      activation->inputs[2], input(*source, 2), input(last, 2)},
                     [=](const arguments& in) {
                       const value sums =
                           quantization::integer_product(in[0], products::transposed_if(has_rows_out, in[1]),
                                                         reshape(in[4], {}), in[5] ? flat(in[5]) : value());
                       return sum_of(as_real(sums) * quantization::joint_scale(in[2], in[3]), in[6]);
                     });
    }
    const element_type& type = *model_.stored_types[source->inputs[0]];
    const small_weights::weight_format format{rows, columns, type.narrow_bits != 0 ? 4 : 8,
                                              block != 0 && !is_whole ? block : (columns + 15) / 16 * 16,
                                              true};
    replace(last, "MatMulNBits",
            {last.inputs[0], source->inputs[0], source->inputs[1], input(*source, 2), input(last, 2)},
            [=](const arguments& in) { return sum_of(format.multiply(in[0], in[1], false), in[4]); });
    node_settings(model_, last, {}, before_).precompute({1, 2, 3}, 1, [=](const arguments& in) {
      return format.pack(as_rows(in[0]), as_rows(in[1]),
                         in[2] ? as_rows(in[2]) : full({}, 0, dtype::float32));
    });
  }

  /// Rows of a `quantized_matrix` are dequantized after they are picked, if all share one scale.
  void quantized_lookup(node& last) const {
    const node* const source = quantized_matrix(last.inputs[0]);
    if (source == nullptr || volume(*stored_shape(source->inputs[1])) != 1) return;
    std::vector<id> inputs = source->inputs;
    inputs.insert(inputs.begin() + 1, last.inputs[1]);
    replace(last, "GatherBlockQuantized", inputs, [gather = last.body](const arguments& in) {
      return quantization::dequantized(gather(in)[0], in[2], in[3]);
    });
  }

  program& model_;
  const matcher& back_;
  std::vector<node> before_;
};

}  // namespace dyn::detail::onnx
