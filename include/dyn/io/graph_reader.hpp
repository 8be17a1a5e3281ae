// Reads the JSON of a graph, and checks its structure: versions, names, counts, references and nesting.
#pragma once

#include <charconv>
#include <dyn/frozen/custom_op.hpp>
#include <dyn/io/json_field.hpp>
#include <dyn/io/op_finder.hpp>
#include <dyn/io/saved_graph.hpp>

namespace dyn::detail::io {

template <class Number>
bool parse_whole(std::string_view digits, Number& number, int base) {
  const char* const first = std::to_address(digits.begin());
  const std::from_chars_result read = std::from_chars(first, first + digits.size(), number, base);
  return read.ec == std::errc() && read.ptr == first + digits.size();
}

inline saved_tensor read_layout(const field& about) {
  saved_tensor stored{about["tensor"].string(), {}, {}};
  for (const field& size : about["shape"].items(max_rank)) stored.sizes.push_back(size.integer(0));
  check_sizes("its shape", stored.sizes);
  dim_set seen = 0;
  for (const field& dim : about["order"].items(stored.sizes.size())) {
    stored.order.push_back(static_cast<std::uint8_t>(dim.integer(0, max_rank - 1)));
    seen |= dim_bit(stored.order.back());
  }
  if (seen != first_dims(stored.sizes.size())) about["order"].refuse({"each dimension once"});
  return stored;
}

class graph_reader {
 public:
  explicit graph_reader(op_finder& ops) : ops_(ops) {}

  saved_graph read(const field& all) && {
    if (const std::int64_t version = all["version"].integer(1); version > graph_format_version) {
      fail<format_error>({"it has version ", version,
                          " of the graph format, but this dyn reads up to version ", graph_format_version,
                          "; use a newer dyn"});
    }
    made_.name = all["name"].string();
    made_.needs_gradient = all.flag("needs_gradient");
    const std::vector<field> inputs = all["inputs"].items();
    std::vector<std::size_t> first_source(1, 0);
    for (const field& input : inputs)
      first_source.push_back(first_source.back() + input["shape"].items(max_rank).size());
    for (const field& each : all["sizes"].items())
      made_.symbols.push_back(
          within({"the size s", made_.symbols.size()}, [&] { return read_symbol(each, first_source); }));
    for (const field& each : all["guards"].items()) {
      const std::vector<field> parts = exactly(3, each);
      const std::size_t word = parts[1].choice(relation_words);
      made_.guards.push_back(
          {static_cast<relation>(word % 2), word >= 2, read_size(parts[0]), read_size(parts[2])});
    }
    for (std::size_t k = 0; k < inputs.size(); ++k)
      made_.inputs.push_back(within({"input ", k}, [&] { return read_input(inputs[k], first_source[k]); }));
    for (const field& each : all["constants"].items())
      made_.constants.push_back(
          within({"constant ", made_.constants.size()}, [&] { return read_layout(each); }));
    read_nodes(all, made_.body, made_.inputs.size() + made_.constants.size(), 0);
    return std::move(made_);
  }

 private:
  static std::vector<field> exactly(std::size_t count, const field& array) {
    std::vector<field> items = array.items();
    if (items.size() != count)
      fail<format_error>({"\"", array.key(), "\" has ", items.size(), " items, not ", count});
    return items;
  }
  static dtype read_dtype(const field& word) { return static_cast<dtype>(word.choice(type_words)); }

  saved_size read_size(const field& size) const {
    if (!size.is_text()) return {size.integer(-(std::int64_t{1} << 62))};
    const std::string_view name = size.string();
    id index = none;
    if (!name.starts_with('s') || !parse_whole(name.substr(1), index, 10) || index >= made_.symbols.size())
      size.refuse({"a number, or one of the ", made_.symbols.size(), " sizes before it"});
    return {0, index};
  }

  saved_symbol read_symbol(const field& about, const std::vector<std::size_t>& first_source) const {
    const auto how = static_cast<arithmetic>(about["op"].choice(arithmetic_words));
    if (how != arithmetic::source) {
      const std::vector<field> of = exactly(2, about["of"]);
      const saved_symbol made{how, read_size(of[0]), read_size(of[1])};
      if (made.a.symbol == none && made.b.symbol == none) about["of"].refuse({"more than two numbers"});
      return made;
    }
    const auto input = static_cast<std::size_t>(about["input"].integer(0, std::ssize(first_source) - 2));
    const auto first = static_cast<std::int64_t>(first_source[input]);
    const std::int64_t dim =
        about["dim"].integer(0, static_cast<std::int64_t>(first_source[input + 1]) - first - 1);
    return {how, {first + dim}, {about["example"].integer(0, max_elements)}};
  }

  saved_type read_type(const field& about) const {
    saved_type made{read_dtype(about["dtype"]), {}};
    for (const field& size : about["shape"].items(max_rank)) made.shape.push_back(read_size(size));
    return made;
  }

  saved_type read_input(const field& about, std::size_t first_source) const {
    saved_type made = read_type(about);
    for (std::size_t d = 0; d < made.shape.size(); ++d) {
      if (made.shape[d].symbol == none) continue;
      const saved_symbol& named = made_.symbols[made.shape[d].symbol];
      if (named.how != arithmetic::source || static_cast<std::size_t>(named.a.number) != first_source + d)
        fail<format_error>(
            {"its size ", d, " is s", made.shape[d].symbol, ", which stands for another size"});
    }
    return made;
  }

  /// Reads the number of a value, which must be one of the `known` values that come before it.
  static id read_value(const field& number, std::size_t known) {
    const std::int64_t value = number.integer(0);
    if (static_cast<std::size_t>(value) >= known) {
      fail<format_error>({"\"", number.key(), "\" names the value ", value, ", but only ", known,
                          " come before it; a graph can have no cycle and no forward reference"});
    }
    return static_cast<id>(value);
  }

  static saved_operand read_operand(const field& about, std::size_t known) {
    if (!about.is_object()) return {read_value(about, known)};
    saved_operand scalar{none, read_dtype(about["dtype"])};
    const std::string& digits = about["bits"].string();
    if (digits.size() != 2 * element_size(scalar.type) || !parse_whole(digits, scalar.bits, 16) ||
        (scalar.type == dtype::boolean && scalar.bits > 1))
      about["bits"].refuse({"one ", scalar.type, " in hexadecimal"});
    return scalar;
  }

  void read_op(const field& about, saved_node& node, std::size_t known) {
    if (node.is_custom && find_custom_op(node.op) == nullptr)
      fail<format_error>(
          {"unknown op \"", excerpt(node.op), "\": it is a custom op, so call dyn::register_op first"});
    if (!node.is_custom && node.op != random_key_word && !ops_.knows(node.op)) {
      fail<format_error>({"unknown op \"", excerpt(node.op),
                          "\"; if it is a dyn::pointwise_function F, call dyn::register_op<F>() first; for "
                          "a Fourier transform, include <dyn/fft.hpp>; "
                          "otherwise use a newer dyn"});
    }
    for (const field& input : about["inputs"].items())
      node.inputs.push_back(node.is_custom ? saved_operand{read_value(input, known)}
                                           : read_operand(input, known));
    if (const std::optional<field> attributes = about.find("attributes")) {
      for (const field& each : attributes->members()) {
        std::vector<saved_size>& values =
            node.attributes.emplace_back(each.key(), std::vector<saved_size>()).second;
        for (const field& value : each.items(max_attributes)) values.push_back(read_size(value));
      }
    }
    if (const std::optional<field> type = about.find("operands_as")) node.operands_as = read_dtype(*type);
    node.draws = about.flag("draws");
    if (const std::optional<field> earlier = about.find("draws_as"))
      node.draws_as = read_value(*earlier, known);
    if ((node.draws || node.draws_as != none) &&
        (node.inputs.size() < 2 || node.inputs[0].value != none || node.inputs[1].value != none))
      fail<format_error>({"an op that draws must begin with a seed and an offset"});
    exactly(1, about["results"]);
  }

  void read_flow(const field& about, saved_node& node, std::size_t known, std::size_t depth) {
    if (depth >= max_graph_depth)
      fail<format_error>({"control flow is nested deeper than the limit of ", max_graph_depth});
    flow& form = *node.form;
    for (const field& input : about["inputs"].items()) node.inputs.push_back({read_value(input, known)});
    form.carried = static_cast<id>(node.inputs.size());
    if (form.carried == 0 && form.kind >= flow_kind::scan) about["inputs"].refuse({"at least one value"});
    const bool is_for = form.kind == flow_kind::for_loop;
    if (const std::optional<field> key = about.find("key")) node.key = read_value(*key, known);
    form.has_head = form.kind == flow_kind::cond || (is_for && about.find("head"));
    if (form.has_head) node.head = read_value(about["head"], known);
    if (is_for && !form.has_head) node.count = read_size(about["count"]);
    form.takes_index = is_for && about.flag("takes_index");
    form.reports_reached = form.kind == flow_kind::gradient && about.flag("reached");
    if (form.kind == flow_kind::scan)
      form.scanned = static_cast<id>(about["scanned"].integer(1, form.carried));
    if (form.kind == flow_kind::function)
      form.inputs = static_cast<id>(about["tracked"].integer(0, form.carried - 1));
    for (const field& inner : exactly(form.kind <= flow_kind::while_loop ? 2 : 1, about["bodies"])) {
      saved_body& body = node.bodies.emplace_back();
      for (const field& capture : inner["captures"].items())
        body.captures.push_back(read_value(capture, known));
      read_nodes(inner, body, form.arguments() + body.captures.size(), depth + 1);
    }
  }

  void read_node(const field& about, saved_node& node, std::size_t known, std::size_t depth) {
    node.op = about["op"].string();
    node.is_custom = about.flag("custom");
    if (const auto* word = std::ranges::find(flow_words, node.op);
        word != std::end(flow_words) && !node.is_custom) {
      node.form = flow{.kind = static_cast<flow_kind>(word - flow_words), .bodies = {}};
      read_flow(about, node, known, depth);
    } else {
      read_op(about, node, known);
    }
    for (const field& result : about["results"].items()) node.results.push_back(read_type(result));
    node.modes =
        (about.flag("no_grad") ? mode::no_grad : 0) | (about.flag("recomputed") ? mode::recomputing : 0);
    if (const std::optional<field> narrow = about.find("autocast")) {
      const std::size_t which =
          narrow->choice(std::span(type_words).subspan(static_cast<std::size_t>(dtype::half), 2));
      node.modes |= which == 0 ? mode::autocast_half : mode::autocast_bfloat16;
    }
  }

  void read_nodes(const field& about, saved_body& body, std::size_t known, std::size_t depth) {
    for (const field& each : about["nodes"].items()) {
      saved_node& node = body.nodes.emplace_back();
      within({"node ", body.nodes.size() - 1}, [&] { read_node(each, node, known, depth); });
      known += node.results.size();
    }
    for (const field& output : about["outputs"].items()) body.outputs.push_back(read_value(output, known));
  }

  op_finder& ops_;
  saved_graph made_;
};

}  // namespace dyn::detail::io
