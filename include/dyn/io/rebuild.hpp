// Records a saved graph again, so that each op's own shape rule checks what the file says.
#pragma once

#include <dyn/frozen/custom_op.hpp>
#include <dyn/frozen/flow.hpp>
#include <dyn/io/form_check.hpp>
#include <dyn/io/json_field.hpp>
#include <dyn/io/op_finder.hpp>
#include <dyn/io/saved_graph.hpp>

namespace dyn::detail::io {

class graph_rebuilder {
 public:
  graph_rebuilder(const saved_graph& saved, op_finder& ops)
      : saved_(saved), ops_(ops), frozen_(saved.name, false, {}) {}

  graph run(const tensors& constants) && {
    const freezer::scope recording(frozen_);
    for (const saved_symbol& each : saved_.symbols) symbols_.push_back(add_symbol(each));
    tensors values;
    for (const saved_type& input : saved_.inputs) {
      extents sizes;
      for (const saved_size& each : input.shape) sizes.push_back(size(each));
      values.push_back(frozen_.add_input(input.type, sizes, false));
    }
    for (const saved_guard& fact : saved_.guards) {
      const sym_int a = size(fact.a), b = size(fact.b);
      if (decide(fact.how, a, b) != fact.holds)
        fail<format_error>(
            {"the examples of its sizes break the guard ", symbol_table::guard{fact.how, fact.holds, a, b}});
    }
    values.insert(values.end(), constants.begin(), constants.end());
    const graph made = frozen_.finish(record(saved_.body, std::move(values)), true);
    data_of(made).frozen->needs_gradient = saved_.needs_gradient;
    for (const symbol* each : frozen_.symbols->symbols()) shorten(each->handle());
    test_in_each_run(made, [&](const op_info& op) { return forms_[&op]; });
    return made;
  }

 private:
  /// Path compression, as in union-find. Guards can equate each size with the one before it, and then every
  /// use would walk that whole chain.
  static void shorten(sym_int size) {
    const sym_int end = simplest(size);
    while (symbol::word(size) != symbol::word(end)) size = std::exchange(symbol::of(size).equals, end);
  }

  sym_int size(const saved_size& saved) const {
    if (saved.symbol == none) return saved.number;
    shorten(symbols_[saved.symbol]);
    return symbols_[saved.symbol];
  }

  sym_int add_symbol(const saved_symbol& saved) const {
    const sym_int a = size(saved.a), b = size(saved.b);
    if (saved.how == arithmetic::source)
      return frozen_.symbols->source(static_cast<std::size_t>(a), b.value());
    const bool is_undefined =
        saved.how >= arithmetic::divide && saved.how <= arithmetic::remainder && hint(b) == 0;
    return frozen_.symbols->intern(saved.how, a, b,
                                   is_undefined ? 0 : combine(saved.how, hint(a), hint(b)).value());
  }

  static extents examples_of(extents sizes) {
    for (sym_int& each : sizes) each = hint(each);
    return sizes;
  }

  tensors record(const saved_body& body, tensors values) {
    for (any_tensor& value : values) access::whole(value).past = {};
    std::map<std::size_t, draw_scalars> draws;  // by their results
    for (std::size_t n = 0; n < body.nodes.size(); ++n) {
      const saved_node& node = body.nodes[n];
      const scoped_value modes(this_thread.modes, node.modes);
      within({"node ", n, " (", excerpt(node.op), ")"}, [&] {
        const tensors results =
            node.form ? record_flow(node, values) : tensors{record_op(node, values, draws)};
        check_results(node, results);
        values.insert(values.end(), results.begin(), results.end());
      });
    }
    return picked(values, body.outputs);
  }

  static any_tensor use(any_tensor value) {
    for (const sym_int each : access::data(value).view.sizes) shorten(each);
    return value;
  }
  static tensors picked(const tensors& values, span<const id> which) {
    tensors some;
    for (const id value : which) some.push_back(use(values[value]));
    return some;
  }
  static tensors inputs_of(const saved_node& node, const tensors& values) {
    tensors some;
    for (const saved_operand& input : node.inputs) some.push_back(use(values[input.value]));
    return some;
  }

  void check_results(const saved_node& node, const tensors& results) const {
    if (results.size() != node.results.size())
      fail<format_error>({"it gives ", results.size(), " results, but the file says ", node.results.size()});
    for (std::size_t k = 0; k < results.size(); ++k) {
      extents stated;
      for (const saved_size& each : node.results[k].shape) stated.push_back(size(each));
      const extents& found = access::data(results[k]).view.sizes;
      if (results[k].dtype() != node.results[k].type || !same(examples_of(found), examples_of(stated)))
        fail<format_error>({"it gives ", results[k].dtype(), examples_of(found), ", but the file says ",
                            node.results[k].type, examples_of(stated)});
    }
  }

  tensors record_flow(const saved_node& node, const tensors& values) {
    flow_call call{.form = *node.form, .carried = inputs_of(node, values)};
    call.form.count = size(node.count);
    call.form.has_key = node.key != none;
    if (call.form.has_key) call.key = values[node.key];
    if (node.head != none) call.head = values[node.head];
    const auto is_floating = [](const any_tensor& value) { return value.is_floating_point(); };
    const std::size_t tracked = call.form.kind == flow_kind::gradient   ? call.carried.size()
                                : call.form.kind == flow_kind::function ? call.form.inputs + 1
                                                                        : 0;
    if (!std::ranges::all_of(std::span(call.carried).first(tracked), is_floating))
      fail<format_error>({"only floating values have gradients"});
    for (std::size_t k = 0; k < node.bodies.size(); ++k) {
      call.bodies[k] = [&, &body = node.bodies[k]](tensors arguments) {
        for (const id capture : body.captures) arguments.push_back(values[capture]);
        return record(body, std::move(arguments));
      };
    }
    return apply_flow(std::move(call));
  }

  any_tensor record_op(const saved_node& node, const tensors& values,
                       std::map<std::size_t, draw_scalars>& draws) {
    if (node.is_custom) return lookup_op(node.op).call(inputs_of(node, values), {});
    if (node.op == random_key_word) return draw_key();
    list<operand> operands;
    list<operand_type> types;
    list<extents> shapes;
    for (const saved_operand& input : node.inputs) {
      tensor_data* const tensor = input.value != none ? &access::data(use(values[input.value])) : nullptr;
      operands.push_back({tensor, {input.bits}});
      types.push_back({tensor != nullptr ? tensor->type : input.type, tensor == nullptr});
      shapes.push_back(tensor != nullptr ? examples_of(tensor->view.sizes) : extents());
    }
    std::vector<std::pair<std::string_view, std::vector<sym_int>>> named;
    for (const auto& [name, sizes] : node.attributes) {
      std::vector<sym_int>& each = named.emplace_back(name, std::vector<sym_int>()).second;
      for (const saved_size& value : sizes) each.push_back(simplest(size(value)));
    }
    const op_request request{node.op, types, shapes, node.results[0].type, node.operands_as, named};
    list<sym_int> attributes;
    const op_overload found = ops_.find(request, attributes);
    const op_info* const op = found.info;
    if (op == nullptr)
      fail<format_error>(
          {"the op cannot give ", request.result, " from (", excerpt(describe(request), 400), ")"});
    forms_[op] = found.form;
    if ((node.draws || node.draws_as != none) &&
        (op->scalar_types[0] != dtype::int64 || op->scalar_types[1] != dtype::int64))
      fail<format_error>({"the op takes no seed and offset, so it cannot draw"});
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (types[k].is_scalar) convert(operands[k], types[k].type, op->scalar_types[k]);
    }
    if (node.draws_as != none) {
      const auto earlier = draws.find(node.draws_as);
      if (earlier == draws.end())
        fail<format_error>({"the value ", node.draws_as, " is not the result of a draw"});
      operands[0].bits = earlier->second.seed;
      operands[1].bits = earlier->second.offset;
    }
    any_tensor result = access::wrap<any_tensor>(apply_untracked(*op, operands, attributes, {}));
    if (node.draws) draws[values.size()] = active_freezer()->mark_draw(true, nullptr);
    return result;
  }

  void convert(operand& scalar, dtype from, dtype to) {
    if (from == to) return;
    const ref<tensor_data> held = scalar_tensor(from, std::exchange(scalar.bits, 0));
    const operand in{held.get(), {}};
    std::memcpy(&scalar.bits, run_eager(*ops_.cast(to, from), {&in, 1}, {})->first_element(),
                element_size(to));
  }

  const saved_graph& saved_;
  op_finder& ops_;
  freezer frozen_;
  list<sym_int> symbols_;
  std::map<const op_info*, const op_form*> forms_;
};

}  // namespace dyn::detail::io
