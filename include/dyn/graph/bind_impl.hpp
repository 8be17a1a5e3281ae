// Checks the inputs of a frozen graph, and works out its sizes from them.
#pragma once

#include <dyn/core/symbols_impl.hpp>
#include <dyn/graph/graph.hpp>

namespace dyn::detail {

/// The first input that a size depends on, or null.
DYN_COLD const graph::node* input_behind(const graph& g, sym_int size) {
  while (size.is_symbolic() && symbol::of(size).how != arithmetic::source) {
    const symbol& s = symbol::of(size);
    size = s.a.is_symbolic() ? s.a : s.b;
  }
  if (!size.is_symbolic()) return nullptr;
  auto position = static_cast<std::size_t>(symbol::of(size).a);
  for (const graph::node& input : g.inputs()) {
    if (position < input.shape.size()) return &input;
    position -= input.shape.size();
  }
  return nullptr;
}

DYN_CORE list<sym_int> bind_frozen(const graph& g, std::span<const any_tensor> inputs) {
  const frozen_data& frozen = *data_of(g).frozen;
  if (inputs.size() != frozen.input_count)
    fail<guard_error>({frozen.name, " takes ", frozen.input_count, " inputs, but was given ", inputs.size()});
  if (frozen.is_body && !frozen.symbols->empty())
    fail<guard_error>({frozen.name, " takes its sizes from the graph around it, so it cannot run alone"});
  const auto refuse = [&](const graph::node& input, text why) {
    fail<guard_error>({frozen.name, ": input ", input.id, " is ", inputs[input.id].dtype(),
                       access::data(inputs[input.id]).view.sizes, ", but must be ", input.dtype,
                       extents_of(input.shape), join(why)});
  };
  list<sym_int> sources;
  for (const graph::node& input : g.inputs()) {
    const tensor_data& given = access::data(inputs[input.id]);
    if (given.type != input.dtype || given.view.rank() != input.shape.size()) refuse(input, {});
    for (std::size_t d = 0; d < given.view.rank(); ++d) {
      const sym_int size = extents_of(input.shape)[d];
      if (!size.is_symbolic() && size != given.view.sizes[d])
        refuse(input, {"; to let its size ", d, " vary, export it with dyn::dynamic_dims"});
      sources.push_back(given.view.sizes[d]);
    }
  }
  // The sizes given are themselves symbolic when this graph is part of another one that is being frozen.
  list<sym_int> values;
  bool overflows = false;
  for (const symbol* s : frozen.symbols->symbols()) {
    const sym_int a = bound(s->a, values), b = bound(s->b, values);
    std::int64_t number = 0;
    const bool fits = s->how == arithmetic::source ||
                      (calculate(s->how, hint(a), hint(b), number) && number > -(std::int64_t{1} << 62));
    overflows = overflows || !fits;
    values.push_back(s->how == arithmetic::source ? sources[static_cast<std::size_t>(s->a)]
                     : fits                       ? combine(s->how, a, b)
                                                  : 0);
  }
  for (const symbol_table::guard& fact : frozen.symbols->guards()) {
    const sym_int a = bound(fact.a, values), b = bound(fact.b, values);
    if ((fact.how == relation::equal ? a == b : a < b) == fact.holds) continue;
    const graph::node* first = input_behind(g, fact.a);
    const graph::node* second = input_behind(g, fact.b);
    const graph::node* blamed =
        first == nullptr || (second != nullptr && second->id > first->id) ? second : first;
    refuse(*blamed, {" with ", fact, "; the two sides are now ", a, " and ", b});
  }
  if (overflows)
    fail<guard_error>({frozen.name, ": with these inputs, a size in the graph overflows or divides by zero"});
  return values;
}

}  // namespace dyn::detail
