// Compares two traces of a loop's body, to see whether one frozen turn can stand for all.
#pragma once

#include <dyn/frozen/freezer.hpp>

namespace dyn::detail {

/// Whether the bodies have the same ops, wiring, attributes and scalars. Sizes are compared at their example
/// values, since the second trace may reach one by other symbols, which the first has shown to be equal.
inline bool same_bodies(const flow& first, const flow& second) {
  const auto same_node = [](const graph& g, const graph& h, const graph::node& a, const graph::node& b) {
    const value_details &ours = data_of(g).details[a.id], &theirs = data_of(h).details[b.id];
    const attribute_values left = flat_values(a.attributes), right = flat_values(b.attributes);
    return ours.op == theirs.op && ours.modes == theirs.modes &&
           std::equal(a.inputs.begin(), a.inputs.end(), b.inputs.begin(), b.inputs.end()) &&
           std::equal(left.begin(), left.end(), right.begin(), right.end(),
                      [](sym_int x, sym_int y) { return hint(x) == hint(y); }) &&
           (ours.control == nullptr || same_bodies(*ours.control, *theirs.control));
  };
  for (std::size_t k = 0; k < first.bodies.size(); ++k) {
    const graph &g = first.bodies[k], &h = second.bodies[k];
    const graph_data &a = data_of(g), &b = data_of(h);
    if (!std::equal(a.scalars.begin(), a.scalars.end(), b.scalars.begin(), b.scalars.end()) ||
        !std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end()) ||
        !std::equal(g.nodes().begin(), g.nodes().end(), h.nodes().begin(), h.nodes().end(),
                    [&](const graph::node& x, const graph::node& y) { return same_node(g, h, x, y); }))
      return false;
  }
  return true;
}

/// Whether each is the same tensor, or one that each turn makes anew with the same elements.
inline bool same_captures(std::span<const any_tensor> first, std::span<const any_tensor> second) {
  return std::equal(
      first.begin(), first.end(), second.begin(), second.end(), [](const any_tensor& x, const any_tensor& y) {
        const tensor_data &a = access::data(x), &b = access::data(y);
        return &a == &b || (a.pending == nullptr && b.pending == nullptr && !a.is_lost() && !b.is_lost() &&
                            a.type == b.type && same(a.view.sizes, b.view.sizes) && same_elements(a, b));
      });
}

}  // namespace dyn::detail
