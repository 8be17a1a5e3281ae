// Replays the graph of a function on a batch. Each primitive op has a rule, and a composite goes through its
// definition.
#pragma once

#include <dyn/ops/loss/labels.hpp>
#include <dyn/transforms/batch/flow_rules.hpp>
#include <dyn/transforms/batch/product_rules.hpp>
#include <dyn/transforms/batch/shape_rules.hpp>

namespace dyn::detail {

template <erased Tensor>
class batch_replay : public replay_rule {
  using value = batched_value<Tensor>;
  using values = std::vector<value>;
  using call = batched_op<Tensor>;
  using shapes = shape_rules<Tensor>;
  using products = product_rules<Tensor>;

 public:
  batch_replay(const batching& how, std::uint32_t callers_modes) : how_(how), callers_modes_(callers_modes) {}

  std::uint32_t modes(const value_details& about) const {
    return callers_modes_ | (about.modes & ~mode::placement);
  }
  static void drop(id /*index*/, value& unused) { access::whole(unused.tensor).clear(); }

  void apply(const replayed_node<value>& step) const {
    values in(step.operand_count());
    if (step.about.draws) step.operand(0).is_own_seed = how_.draws_for_each;
    for (std::size_t k = 0; k < in.size(); ++k) in[k] = step.operand(k);
    const bool differs = any_of(in, [](const value& each) { return each.differs(); });
    if (step.op().kind == op_kind::frozen) return apply_frozen(step, std::move(in), differs);
    draw_scalars drawn{};
    call c{step.op(),
           step.attributes,
           std::move(in),
           extents_of(step.node.shape),
           how_.batch,
           step.node.where,
           step.about.draws ? &drawn : nullptr};
    if (differs) {
      const extents sizes = with_batch(how_.batch, c.sizes);
      step.result() = {reshaped(on_batch(c), sizes), true};
    } else {
      step.result() = {c.apply()};
    }
    if (step.about.offer != nullptr) offer(&access::data(step.result().tensor), *step.about.offer);
    if (!step.about.draws) return;
    step.operand(0).bits = drawn.seed;
    step.operand(1).bits = drawn.offset;
  }

 private:
  /// The "result" nodes of control flow come straight after it.
  void apply_frozen(const replayed_node<value>& step, values in, bool differs) const {
    if (step.about.op == &frozen_op::random_key) step.result() = {draw_key(), false, how_.draws_for_each};
    if (step.about.control == nullptr) return;
    value* result = &step.result();
    if (differs) {
      for (value& each : flow_rules<Tensor>(*step.about.control, std::move(in), how_, step.node.where).run())
        *result++ = std::move(each);
      return;
    }
    std::vector<Tensor> operands(in.size());
    for (std::size_t k = 0; k < in.size(); ++k) operands[k] = in[k].tensor;
    for (Tensor& each : run_flow_node(*step.about.control, std::move(operands), {}, step.node.where))
      *result++ = {std::move(each)};
  }

  Tensor on_batch(call& c) const {
    struct row {
      std::string_view names;  // each between spaces
      Tensor (*rule)(call&);
    };
    static constexpr row rules[] = {
        {" reshape unflatten ", &shapes::reshape},
        {" expand ", &shapes::expand},
        {" permute movedim ", &shapes::permute},
        {" index narrow select split chunk unbind ", &shapes::index},
        {" cast transpose flip squeeze unsqueeze flatten diagonal resample_axis ", &shapes::shifted},
        {" diagonal_scatter gather sort argsort topk cumsum cumprod linear_scan exclusive_cumprod ",
         &shapes::all_shifted},
        {" fft_c2c fft_r2c fft_c2r frames ", &shapes::all_shifted},
        {" set ", &shapes::set},
        {" cat ", &shapes::cat},
        {" scatter scatter_add ", &shapes::scatter},
        {" index_select ", &shapes::index_select},
        {" index_add ", &shapes::index_add},
        {" embedding ", &shapes::embedding},
        {" randperm ", &shapes::randperm},
        {" multinomial ", &shapes::multinomial},
        {" matmul matmul_like ", &products::matmul},
        {" integer_matmul ", &products::integer_matmul},
        {" quantized_linear quantized_embedding ", &products::on_quantized_weight},
        {" quantize pack_codes dequantize ", &products::one_by_one},
        {" conv2d conv_transpose2d ", &products::convolution},
        {" conv2d_weight_grad ", &products::weight_gradient},
        {" max_pool2d max_pool2d_with_indices max_pool2d_scatter max_pool2d_gather ", &products::pooling},
        {" scaled_dot_product_attention scaled_dot_product_attention_grad ", &products::attention},
        {" solve solve_ex solve_triangular inv inv_ex det det_grad cholesky cholesky_ex qr eigh svd ",
         &products::linear_algebra},
        {" slogdet matrix_exp pseudoinverse sparse_matmul ", &shapes::shifted}};
    if (is_custom_op(c.op)) return of_custom_op(c);
    if (c.op.kind == op_kind::pointwise) return shapes::pointwise(c);
    if (c.op.kind == op_kind::reduction) return c.apply_shifted();
    if (c.op.define != nullptr) return of_composite(c);
    for (const row& each : rules) {
      if (lists(each.names, c.op.name)) return each.rule(c);
    }
    fail<error>({"vmap: ", c.op.name, " has no rule for a batch; apply it outside the mapped function"});
  }

  static bool lists(std::string_view names, std::string_view name) {
    for (std::size_t at = names.find(name); at != std::string_view::npos; at = names.find(name, at + 1)) {
      if (names[at - 1] == ' ' && names[at + name.size()] == ' ') return true;
    }
    return false;
  }

  /// Batches a composite op through its definition. One that works along axes which it names, or along the
  /// last ones, is applied as it is, and so keeps its own kernels and derivative.
  Tensor of_composite(call& c) const {
    if (!c.has_batch_from(1)) {
      if (lists(" linear quantized_linear pad tril triu one_hot ", c.op.name)) return c.apply();
      if (names_its_axes(c)) return c.apply_shifted();
    }
    if (c.op.check != nullptr) check_labels_of(c);
    list<dtype> types;
    list<extents> sizes;
    for (std::size_t k = 0; k < c.in.size(); ++k) {
      value& each = c.in[k];
      if (each.is_scalar) each = {access::wrap<Tensor>(scalar_tensor(c.op.scalar_types[k], each.bits))};
      if (const op_info* cast = c.op.promotion(k)) each.tensor = apply_to(*cast, each.tensor);
      types.push_back(each.tensor.dtype());
      sizes.push_back(each.own_sizes());
    }
    list<const extents*> operand_sizes;
    for (const extents& each : sizes) operand_sizes.push_back(&each);
    const graph definition = [&] {
      const scoped_value may_be_differentiated(this_thread.keeps_operands, true);
      return trace_definition(c.op, types, operand_sizes, c.attributes);
    }();
    const Tensor result = run_batched(definition, std::move(c.in), how_)[0].spread(how_.batch);
    return result.dtype() != c.op.result ? apply_to(*c.op.demote, result) : result;
  }

  static bool names_its_axes(const call& c) {
    bool has_axis = false;
    for (std::size_t k = 0; k < c.attributes.size(); ++k) {
      const attribute_rule::kind what = c.op.attributes[k % c.op.attributes.size()].rule.what;
      if (what != attribute_rule::dim && what != attribute_rule::axis && what != attribute_rule::axes)
        continue;
      if (c.attributes[k] < 0) return false;  // all the elements in row-major order
      has_axis = true;
    }
    return has_axis;
  }

  /// Checks the labels of the whole batch, which the definition of a loss does not do, by applying the loss
  /// itself. Nothing reads that result, so a compiled function runs only the check.
  static void check_labels_of(call c) {
    const scoped_value untracked(this_thread.modes, this_thread.modes | mode::no_grad);
    const sym_int classes = class_loss_attributes::of(c.attributes).classes();
    const sym_int rows = product(sizes_of(c.in[1].tensor));
    const auto stand_in = [](const value& given, const extents& sizes) -> value {
      return {viewed<op::expand>(zeros_of<Tensor>(given.tensor.dtype(), {}), as_attributes(sizes))};
    };
    c.in[0] = stand_in(c.in[0], extents_of(shape{rows, classes}));
    c.in[1] = {reshaped(c.in[1].tensor, extents(1, rows))};
    if (class_loss_attributes::of(c.attributes).weight()) c.in[2] = stand_in(c.in[2], extents(1, classes));
    c.apply();
  }

  static Tensor of_custom_op(call& c) {
    c.spread_all();
    std::vector<Tensor> inputs(c.in.size());
    for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k] = c.in[k].tensor;
    if (const auto& rule = custom_definition(c.attributes).vmap) {
      const Tensor result = rule(inputs);
      if (result.dtype() == c.op.result && equal_sizes(sizes_of(result), with_batch(c.batch, c.sizes)))
        return result;
      fail<shape_error>({"vmap: the rule of ", c.op.name, " gave ", result.dtype(), sizes_of(result),
                         ", but must give ", c.op.result, with_batch(c.batch, c.sizes)});
    }
    note_missing_rule<Tensor>({c.op.name, " has no vmap rule, so it ran once for each element of the batch"});
    return products::one_by_one(c);
  }

  const batching& how_;
  std::uint32_t callers_modes_;
};

template <erased Tensor>
std::vector<batched_value<Tensor>> run_batched(const graph& g, std::vector<batched_value<Tensor>> inputs,
                                               const batching& how) {
  const graph_data& data = data_of(g);
  std::uint32_t placement = this_thread.modes & mode::placement;
  for (const auto& each : inputs) {
    if (access::data(each.tensor).device != 0) placement = placement_for({&each.tensor, 1});
  }
  std::vector<batched_value<Tensor>> all = std::move(inputs), outputs;
  for (const std::uint64_t bits : data.scalars) all.push_back({.is_scalar = true, .bits = bits});
  all.resize(data.values.size());
  batch_replay<Tensor> rule(how, (this_thread.modes & (mode::no_grad | mode::inference)) | placement);
  replay(g, all.data(), rule, data.frozen ? span<const id>(data.frozen->last_readers) : span<const id>());
  outputs.reserve(data.outputs.size());
  for (const id output : data.outputs) outputs.push_back(all[output]);
  return outputs;
}

/// An empty batch runs no op. Its results are still tracked if an input is, and give it no gradient.
template <erased Tensor>
std::vector<Tensor> results_of_no_elements(const graph& g, const std::vector<batched_value<Tensor>>& given,
                                           device_id device) {
  struct no_gradient final : custom_backward {
    explicit no_gradient(Tensor empty) : result(std::move(empty)) {}
    void run(gradient_exchange& /*step*/, std::span<const any_tensor> /*saved*/) override {}
    any_tensor tangent(std::span<const any_tensor> /*tangents*/,
                       std::span<const any_tensor> /*saved*/) override {
      return zero_gradient<Tensor>(result);
    }
    Tensor result;
  };
  std::vector<Tensor> inputs(given.size()), results(g.outputs().size());
  for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k] = given[k].tensor;
  const making_on there(device);
  for (std::size_t k = 0; k < results.size(); ++k) {
    const graph::node& output = g.value(g.outputs()[k]);
    results[k] = zeros_of<Tensor>(output.dtype, with_batch(0, extents_of(output.shape)));
    if (is_floating(output.dtype) && any_tracked(inputs))
      track_custom(results[k], inputs, {}, make_owned<no_gradient>(results[k]));
  }
  return results;
}

/// Traces `body` on one element of each input, whose batch is dimension 0, and replays that on them all. With
/// `may_keep`, it is no error if traced tensors outlive the body.
template <erased Tensor, class Body>
std::vector<Tensor> map_over_batch(std::string_view transform, const Body& body, std::vector<Tensor> inputs,
                                   bool may_keep = false) {
  const sym_int batch = sizes_of(inputs[0])[0];
  const device_id device = access::data(inputs[0]).device;
  std::vector<batched_value<Tensor>> values;
  const graph g = [&] {
    const scoped_value<generator> unchanged(default_generator(), default_generator());
    const bool tracks = (this_thread.modes & mode::no_grad) == 0;
    // The traced elements lie on no device, so autocast is settled here for that of the batch.
    const scoped_value as_for_batch(this_thread.modes,
                                    (this_thread.modes & ~mode::autocast) | autocast_on(device));
    freezer frozen(std::string(transform), true, {});
    frozen.advice =
        "the elements of a batch have no one value, so choose among them with dyn::where or dyn::cond";
    const freezer::scope recording(frozen);
    std::vector<Tensor> elements;
    elements.reserve(inputs.size());
    for (Tensor& each : inputs) {
      const bool is_tracked = tracks && access::whole(each).past;
      values.push_back({std::move(each), true});
      elements.push_back(
          frozen.add_input(values.back().tensor.dtype(), values.back().own_sizes(), is_tracked));
    }
    std::vector<Tensor> outputs = body(std::move(elements));
    graph traced = frozen.finish(std::move(outputs), may_keep);
    for (const Tensor& each : frozen.captures) values.push_back({each});
    return traced;
  }();
  if (same(batch, 0)) return results_of_no_elements(g, values, device);
  std::vector<Tensor> results;
  results.reserve(g.outputs().size());
  for (batched_value<Tensor>& each : run_batched(g, std::move(values), {batch}))
    results.push_back(each.spread(batch));
  return results;
}

}  // namespace dyn::detail
