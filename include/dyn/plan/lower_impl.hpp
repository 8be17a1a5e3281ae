// Translates a graph into a program, one node at a time.
#pragma once

#include <dyn/ir/replay.hpp>
#include <dyn/plan/assembled_homes.hpp>
#include <dyn/plan/column_major_shapes.hpp>
#include <dyn/plan/fused_scatters.hpp>
#include <dyn/plan/indexed_loads.hpp>
#include <dyn/plan/small_products.hpp>

namespace dyn::detail {

class lowering : public replay_rule {
  using role = instruction::role;

 public:
  lowering(device_id device, bool sums_small_products)
      : device_(device), sums_small_products_(sums_small_products) {}

  [[gnu::cold]] program run(const graph& g) && {
    const graph_data& data = data_of(g);
    list<reading> values;
    for (const graph::node& input : g.inputs()) {
      const bool is_tensor = input.id < data.tensors.size();
      values.push_back(leaf({.what = is_tensor ? role::input : role::scalar,
                             .type = input.dtype,
                             .bits = is_tensor ? input.id : input.id - data.tensors.size(),
                             .home = is_tensor ? data.tensors[input.id].view : layout{}}));
      if (device_ == 0) column_major_.note(values.back().view);
    }
    readers_.assign(data.values.size(), 0);
    for (const id output : g.outputs()) ++readers_[output];
    for (const id operand : data.operands) ++readers_[operand];
    lower_nodes(g, values);
    for (const id output : g.outputs()) {
      if (!is_here(data.details[output])) continue;
      reading result = values[output];
      node_ = output;
      // Only a view may come back with repeated elements, as it does when it runs at once.
      const instruction& source = p_.code[result.source];
      const op_info* const op = data.details[output].op;
      const bool is_view = op == nullptr || op->kind == op_kind::view;
      if ((source.is_leaf() && source.what != role::input) || (!is_view && !is_dense(result.view)))
        result = dense_copy(result);
      p_.outputs.push_back(result);
    }
    return std::move(p_);
  }

  [[gnu::cold]] void apply(const replayed_node<reading>& step) {
    const std::span<const id> inputs = step.node.inputs;
    if (!is_in_definition_) {
      if (!is_here(step.about)) return;
      node_ = step.node.id;
    }
    first_is_dead_ = !is_in_definition_ && !inputs.empty() && readers_[inputs[0]] == 1;
    list<reading> operands;
    for (std::size_t k = 0; k < inputs.size(); ++k) operands.push_back(step.operand(k));
    step.result() =
        lower_op(step.op(), operands, step.attributes, extents_of(step.node.shape), step.about.offer);
  }

 private:
  bool is_here(const value_details& about) const { return mode::device_of(about.modes) == device_; }

  /// `values` holds the graph's inputs, and gets the rest.
  [[gnu::cold]] void lower_nodes(const graph& g, list<reading>& values) {
    while (values.size() < data_of(g).values.size()) values.push_back({});
    replay(g, values.data(), *this);
  }

  reading leaf(const instruction& i) { return p_.whole(p_.add(i, {})); }

  instruction with_attributes(instruction i, attribute_values attributes) {
    i.first_attribute = static_cast<id>(p_.step_attributes.size());
    i.attribute_count = static_cast<id>(attributes.size());
    p_.step_attributes.append(attributes);
    return i;
  }

  reading dense_copy(const reading& from) {
    return p_.add_copy(from, dense(from.view.sizes, memory_order(from.view)), node_);
  }

  reading cast(const op_info* conversion, reading from) {
    if (conversion == nullptr) return from;
    const instruction step{
        .type = conversion->computed, .op = conversion, .node = node_, .domain = from.view.sizes};
    return cast(conversion->demote, p_.add_map(step, {&from, 1}));
  }

  [[gnu::cold]] reading lower_op(const op_info& op, span<reading> in, attribute_values attributes,
                                 const extents& sizes, const statement* offer) {
    if (op.check != nullptr)
      p_.add(with_attributes({.what = role::check, .op = &op, .node = node_}, attributes),
             in.subspan(op.checked, 1));
    // Indexed loads and fused scatters take int32 positions too, so those are not cast.
    const bool is_indexed = indexed_load::is_one(op, in.size(), attributes);
    const bool is_scatter = device_ == 0 && scatter_lowering::suits(op, in, attributes);
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (k == 0 || !(is_indexed || (is_scatter && k == 1))) in[k] = cast(op.promotion(k), in[k]);
    }
    instruction i{.type = op.computed, .op = &op, .offer = offer, .node = node_, .domain = sizes};
    i.bits = this_thread.modes & mode::recomputing;
    if (is_indexed) return cast(op.demote, indexed_load(p_, i, in, attributes).add());
    if (is_scatter) return cast(op.demote, scatters_.add(i, in, attributes, first_is_dead_));
    switch (op.kind) {
      case op_kind::pointwise: return cast(op.demote, pointwise(i, in));
      case op_kind::reduction: return cast(op.demote, reduce(i, in[0], attributes));
      case op_kind::view: return view(op, in[0], attributes);
      case op_kind::update: return update(op, in[0], in[1], attributes);
      case op_kind::concat: return concat(i, in, concat_attributes::of(attributes).dim());
      case op_kind::composite: return cast(op.demote, composite(op, in, attributes));
      case op_kind::size: return {p_.add_size(attributes[0]), {}};
      default:
        const bool is_product = op.fold != nullptr && op.fold->contracts;
        if (is_product && sums_small_products_ && is_small_product(in[0].view, in[1].view, sizes))
          return cast(op.demote, add_small_product(p_, i, in[0], in[1]));
        if (op.reads_narrow_floats && device_ == 0 && !skip_widening(in[1])) skip_widening(in[0]);
        i.what = role::external;
        i.home = op.external_layout(sizes, in.empty() ? nullptr : &in[op.order_model(in.size())].view);
        if (is_product && column_major_.has(sizes)) i.home = dense(sizes, column_major(2));
        if (op.ordered_like_last) in = in.first(in.size() - 1);
        return cast(op.demote, p_.whole(p_.add(with_attributes(i, attributes), in)));
    }
  }

  /// If `value` is a view of an input that was cast from half or bfloat16, makes it that view of the input.
  [[gnu::cold]] bool skip_widening(reading& value) const {
    const instruction& widening = p_.code[value.source];
    if (widening.kernel() == nullptr || widening.op->name != "cast") return false;
    reading narrow = p_.operands_of(widening)[0];
    const instruction& source = p_.code[narrow.source];
    if (source.what != role::input || (source.type != dtype::half && source.type != dtype::bfloat16) ||
        !p_.replay(value.chain, narrow.view))
      return false;
    value = {narrow.source, narrow.view};
    return true;
  }

  [[gnu::cold]] reading pointwise(const instruction& i, span<const reading> in) {
    reading reads[max_typed_operands + 1];
    std::size_t count = 0;
    if (i.op->takes_position)
      reads[count++] = leaf({.what = role::position, .type = dtype::int64, .home = dense(i.domain)});
    for (const reading& read : in) reads[count++] = p_.broadcast(read, i.domain);
    return p_.add_map(i, {reads, count});
  }

  [[gnu::cold]] reading reduce(instruction i, const reading& from, attribute_values attributes) {
    i.what = role::reduce;
    const auto given = reduction_attributes::of(attributes);
    i.reduced = given.dims();
    i.domain = from.view.sizes;
    i.home = dense(kept_sizes(i.domain, i.reduced), memory_order(from.view));
    reading result = p_.whole(p_.add(i, {&from, 1}));
    if (!given.keepdim()) result.view = without_dims(result.view, i.reduced);  // chains start only from maps
    return result;
  }

  [[gnu::cold]] reading view(const op_info& op, reading value, attribute_values attributes) {
    if (p_.apply_view(value, &op, attributes)) return value;
    value = p_.add_copy(value, dense(value.view.sizes), node_);
    p_.apply_view(value, &op, attributes);
    return value;
  }

  void add_piece(id whole, const layout& part, const reading& from) {
    const reading read = p_.broadcast(from, part.sizes);
    p_.add({.what = role::piece,
            .type = p_.code[whole].type,
            .target = whole,
            .node = node_,
            .domain = part.sizes,
            .home = part},
           {&read, 1});
  }

  [[gnu::cold]] reading update(const op_info& op, reading base, reading value, attribute_values attributes) {
    if (value.source == base.source) value = dense_copy(value);  // cheaper than copying all of the base
    const instruction source = p_.code[base.source];
    axis_map axes;
    const bool is_whole_buffer =
        (!source.is_leaf() || source.what == role::input) && is_dense(base.view) && p_.match_axes(base, axes);
    if (!is_whole_buffer) {
      const bool has_no_order = footprint(base.view) <= 1;  // as zeros and the border of a pad
      base = has_no_order ? p_.add_copy(base, home_around(base.view.sizes, value.view), node_)
                          : dense_copy(base);
    }
    // `bits` says that the caller's elements are copied whether or not the buffer is shared.
    const id whole = p_.add({.what = role::assemble,
                             .type = op.computed,
                             .bits = !is_whole_buffer && source.what == role::input ? 1U : 0U,
                             .node = node_,
                             .home = base.view},
                            {&base, 1});
    layout part = base.view;
    op.view(part, attributes);
    add_piece(whole, part, value);
    return p_.whole(whole);
  }

  [[gnu::cold]] reading concat(const instruction& i, span<const reading> parts, std::size_t dim) {
    const layout home = home_of_parts(p_, parts, dim, i.domain);
    const id whole = p_.add({.what = role::assemble, .type = i.type, .node = node_, .home = home}, {});
    sym_int start = 0;
    for (const reading& part : parts) {
      if (part.view.rank() != home.rank()) continue;  // the shape [0] goes with any rank
      add_piece(whole, part_of(home, dim, start, part.view.sizes[dim]), part);
      start = start + part.view.sizes[dim];
    }
    return p_.whole(whole);
  }

  [[gnu::cold]] reading composite(const op_info& op, span<const reading> in, attribute_values attributes) {
    list<dtype> types;
    list<const extents*> shapes;
    for (const reading& read : in) {
      types.push_back(p_.code[read.source].type);
      shapes.push_back(&read.view.sizes);
    }
    const graph definition = op.expand(op, types, shapes, attributes);
    const graph_data& data = data_of(definition);
    list<reading> values(in);
    for (const graph::node& input : definition.inputs().subspan(in.size())) {
      const std::size_t scalar = input.id - in.size();
      values.push_back(leaf({.what = role::constant,
                             .type = input.dtype,
                             .bits = scalar < data.scalars.size() ? data.scalars[scalar] : 0}));
    }
    const scoped_value inside(is_in_definition_, true);
    lower_nodes(definition, values);
    return values[definition.outputs()[0]];
  }

  device_id device_;
  bool sums_small_products_;
  program p_;
  scatter_lowering scatters_{p_};
  column_major_shapes column_major_;
  list<id> readers_;               // for each value of the graph, how many readers it has
  bool is_in_definition_ = false;  // of a composite, whose ops all count as that one node
  id node_ = none;                 // the graph's value being lowered
  bool first_is_dead_ = false;     // nothing else reads that node's first operand
};

DYN_COLD program lower(const graph& g, device_id device, bool sums_small_products) {
  return lowering(device, sums_small_products).run(g);
}

}  // namespace dyn::detail
