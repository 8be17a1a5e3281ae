// Checks that the table's rows reach every op, and differentiate those that have a derivative.
#include <doctest/doctest.h>

#include <dyn/compile/explain.hpp>
#include <set>

#include "op_table/samples.hpp"

namespace op_table {
namespace {

struct ops_found {
  std::set<std::string, std::less<>> all;
  std::set<std::string, std::less<>> differentiable;

  /// Looks into the definitions of composites too.
  void add(const dyn::graph& g) {
    for (const dyn::graph::node& node : g.nodes()) {
      const dyn::detail::op_info& op = *data_of(g).details[node.id].op;
      std::vector<dtype> types;
      std::vector<const dyn::detail::extents*> shapes;
      bool takes_reals = false;
      for (const dyn::graph::value_id input : node.inputs) {
        types.push_back(g.value(input).dtype);
        shapes.push_back(&extents_of(g.value(input).shape));
        takes_reals |= dyn::detail::is_floating(types.back()) && g.value(input).op != "scalar";
      }
      const bool is_composite = op.kind == dyn::detail::op_kind::composite;
      all.insert(node.op);
      if (takes_reals && dyn::detail::is_floating(node.dtype) && (is_composite || op.derivative != nullptr))
        differentiable.insert(node.op);
      if (is_composite) add(op.expand(op, types, shapes, flat_values(node.attributes)));
    }
  }

  void add(const computation& f, const sample& s) {
    const dyn::report report = dyn::explain(f, tensors_of(s.inputs));
    for (const dyn::graph& g : report.graphs) add(g);
    // An op that breaks the graph is in none, but the reason starts with its name.
    for (const dyn::break_info& found : report.breaks)
      all.insert(found.reason.substr(0, found.reason.find_first_of(" :")));
  }
};

TEST_CASE("op table: every op is in some row, and so is every derivative") {
  ops_found plain, differentiated;
  for (const row* r : all_rows()) {
    const std::vector<sample> samples = samples_of(*r);
    for (const sample& s : samples) {
      if (s.kind == "given") plain.add(expression_of(*r, s.type), s);
    }
    if (const sample* s = differentiable_sample(*r, samples)) {
      const computation f = expression_of(*r, s->type);
      differentiated.add(f, *s);
      differentiated.add(by_grad(f, s->inputs), *s);
      if (r->order == 2) differentiated.add(by_grad(by_grad(curved(f), s->inputs), s->inputs), *s);
    }
  }
  for (const dyn::rules::entry& entry : std::span(dyn::detail::rule_map<void>).first(dyn::detail::op_count)) {
    const std::string_view op = entry.name;
    if (differentiated.all.contains(op)) continue;
    CHECK_MESSAGE(plain.all.contains(op), join({op, " is in no graph of the table; add a row for it"}));
    CHECK_MESSAGE(!plain.differentiable.contains(op),
                  join({"no row checks the gradient of ", op, "; give one the type float64"}));
  }
}

}  // namespace
}  // namespace op_table
