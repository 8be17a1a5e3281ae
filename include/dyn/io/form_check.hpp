// Checks a node against its op's `op_form`: when its graph is loaded, and in each run if its sizes can vary.
#pragma once

#include <algorithm>
#include <dyn/io/catalogue.hpp>
#include <dyn/ir/graph_data.hpp>

namespace dyn::detail::io {

inline bool obeys(const attribute_rule& rule, sym_int value, std::size_t rank) {
  switch (rule.what) {
    case attribute_rule::any: return true;
    case attribute_rule::dim: return value == 0 || (value > 0 && value < rank);
    case attribute_rule::axis: return value >= rule.least && value < rank;
    case attribute_rule::new_axis: return value >= 0 && value <= rank && rank < max_rank;
    case attribute_rule::axes: return value.value() >> rank == 0;
    default: return value >= rule.least && value <= rule.most;
  }
}

/// Whether the attributes are as many as the op has, and each in its range.
inline bool has_attributes_of(const op_form& form, const op_use& use) {
  const std::size_t width = use.op.attributes.size(), count = use.attributes.size();
  if (form.most_attributes == 0 ? count != width : count > form.most_attributes) return false;
  if (form.most_attributes > width && count % width != 0) return false;
  const std::size_t rank = use.shapes.empty() ? 0 : use.shapes[0]->size();
  for (std::size_t i = 0; i < count; ++i) {
    if (!obeys(use.op.attributes[i % width].rule, use.attributes[i], rank)) return false;
  }
  return true;
}

/// A `node_test` whose rules are an `op_form`.
inline void test_against_form(const void* rules, const op_info& op, operand_shapes shapes,
                              attribute_values attributes) {
  const op_form& form = *static_cast<const op_form*>(rules);
  const op_use use{op, shapes, attributes};
  if (has_attributes_of(form, use) && (form.fits == nullptr || form.fits(use))) return;
  std::string given;
  for (const extents* sizes : shapes) append(given, {" ", *sizes});
  for (std::size_t i = 0; i < attributes.size(); ++i)
    append(given, {"; ", op.attributes[i % op.attributes.size()].name, " = ", attributes[i]});
  fail<guard_error>({op.name, ": with these inputs a loaded graph gives the op what it cannot take (", given,
                     " ); its file lacks a guard, so export it again"});
}

/// Has each run check the nodes whose sizes can vary. The loader saw only the example sizes, and cannot tell
/// whether a file's guards rule out all bad ones.
template <class FormOf>
void test_in_each_run(const graph& g, const FormOf& form_of) {
  const auto varies = [](sym_int size) { return simplest(size).is_symbolic(); };
  for (const graph::node& node : g.nodes()) {
    for (const graph& body : node.subgraphs) test_in_each_run(body, form_of);
    value_details& about = data_of(g).details[node.id];
    const op_form* const form = form_of(*about.op);
    if (form == nullptr) continue;
    const auto has_free_size = [&](id input) {
      return std::ranges::any_of(extents_of(g.value(input).shape), varies);
    };
    if (std::ranges::any_of(flat_values(node.attributes), varies) ||
        (form->fits != nullptr && std::ranges::any_of(node.inputs, has_free_size)))
      about.test = {&test_against_form, form};
  }
}

}  // namespace dyn::detail::io
