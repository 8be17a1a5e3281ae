// How an ONNX operator is defined: a row that names it, and a function that turns a node's attributes into
// its body.
//
//     {"Flatten", "T", 1, [](node_settings& node) -> node_body {
//        return [axis = node.integer("axis", 1)](const arguments& in) { return ...; };
//      }}
//
// The function runs when the model is loaded. Any attribute that it does not read makes the load fail, so
// none is ever ignored.
#pragma once

#include <dyn/io/onnx/program.hpp>
#include <dyn/io/onnx/rearrange.hpp>

namespace dyn::detail::onnx {

/// Where the body of a node finds its inputs, and runs its subgraphs.
class graph_runner {
 public:
  virtual const value& at(id slot) const = 0;
  virtual values run(const node_graph& graph, values inputs) = 0;

 protected:
  ~graph_runner() = default;
};

/// The inputs of a node in one run.
class arguments {
 public:
  /// `instead`, if set, replaces the inputs that `runner` has.
  arguments(graph_runner& runner, const node& of, const values* instead = nullptr)
      : runner_(runner), node_(of), instead_(instead) {}

  std::int64_t count() const { return instead_ != nullptr ? instead_->length() : std::ssize(node_.inputs); }
  /// The input `k`, which is absent if the node omits it.
  const value& operator[](std::int64_t k) const {
    if (k >= count()) return runner_.at(none);
    return instead_ != nullptr ? (*instead_)[k] : runner_.at(node_.inputs[static_cast<std::size_t>(k)]);
  }
  /// The inputs from `first` on.
  values from(std::int64_t first) const {
    values some;
    for (std::int64_t k = first; k < count(); ++k) some.push_back((*this)[k]);
    return some;
  }
  /// The same node, on other inputs.
  arguments with(const values& inputs) const { return {runner_, node_, &inputs}; }

  std::int64_t output_count() const { return std::ssize(node_.outputs); }
  /// Whether anything reads an output.
  bool wants(std::size_t k) const { return k < node_.outputs.size() && node_.outputs[k] != none; }
  values run(const node_graph& graph, values inputs) const { return runner_.run(graph, std::move(inputs)); }

 private:
  graph_runner& runner_;
  const node& node_;
  const values* instead_;
};

/// Says why a node cannot run. The loader collects these.
struct unsupported_node : format_error {
  using format_error::format_error;
};

struct operator_row;

/// A node as its operator's definition sees it while the model is loaded.
class node_settings {
  using kind = node_attribute::kind;

 public:
  /// Nodes that must run before this one are added to `before`.
  node_settings(program& model, node& of, std::string_view dyn_op, std::vector<node>& before)
      : model_(model), node_(of), dyn_op_(dyn_op), before_(before), is_read_(of.attributes.size()) {}

  std::int64_t opset() const { return node_.opset; }
  /// The name of dyn's op in the operator's row.
  std::string_view dyn_op() const { return dyn_op_; }
  std::int64_t input_count() const { return std::ssize(node_.inputs); }
  std::int64_t output_count() const { return std::ssize(node_.outputs); }
  bool has_input(std::size_t k) const { return k < node_.inputs.size() && node_.inputs[k] != none; }
  bool has_output(std::size_t k) const { return k < node_.outputs.size() && node_.outputs[k] != none; }
  /// Whether the model's caller gives an input, so that nothing is known of its elements.
  bool comes_from_caller(std::size_t k) const {
    return has_input(k) && std::ranges::find(model_.main.inputs, node_.inputs[k]) != model_.main.inputs.end();
  }
  /// The type that the file stores an input in, or null if it is computed.
  const element_type* stored_type(std::size_t k) const {
    return has_input(k) ? model_.stored_types[node_.inputs[k]] : nullptr;
  }

  [[noreturn]] static void refuse(text why) { fail<unsupported_node>(why); }
  /// Refuses the node if it has any of these inputs.
  void refuse_inputs(std::initializer_list<std::pair<std::size_t, std::string_view>> named) const {
    for (const auto& [k, name] : named) {
      if (has_input(k)) refuse({"with the input ", name});
    }
  }
  void mark_random() { node_.draws = true; }

  bool has(std::string_view name) const {
    return std::ranges::find(node_.attributes, name, &node_attribute::name) != node_.attributes.end();
  }
  /// An integer attribute. Without `otherwise`, the node must have it.
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = std::nullopt) {
    return otherwise && !has(name) ? *otherwise : bounded(read(name, kind::integer).whole_numbers[0]).value();
  }
  /// An integer that is at least 1.
  std::int64_t positive(std::string_view name, std::optional<std::int64_t> otherwise = std::nullopt) {
    const std::int64_t given = integer(name, otherwise);
    if (given < 1) refuse({"with ", name, " = ", given});
    return given;
  }
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  /// Refuses the node unless the attribute is absent or has this value.
  void require(std::string_view name, std::int64_t only) {
    if (integer(name, only) != only) refuse({"with ", name, " = ", integer(name)});
  }
  double real(std::string_view name, std::optional<double> otherwise = std::nullopt) {
    return otherwise && !has(name) ? *otherwise : read(name, kind::real).real_numbers[0];
  }
  std::string text_of(std::string_view name) { return read(name, kind::text).texts[0]; }
  /// The position of a text among `choices`. The first is the default.
  std::size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) {
    if (!has(name)) return 0;
    const auto* const found = std::ranges::find(choices, text_of(name));
    if (found == choices.end()) refuse({"with ", name, " = \"", io::excerpt(text_of(name)), "\""});
    return static_cast<std::size_t>(found - choices.begin());
  }

  /// The attributes that are lists. Each is empty if it is absent.
  integers integer_list(std::string_view name) {
    integers all;
    if (!has(name)) return all;
    for (const std::int64_t each : read(name, kind::integers).whole_numbers) all.push_back(bounded(each));
    return all;
  }
  checked_list<double> real_list(std::string_view name) {
    if (!has(name)) return {};
    const std::vector<float>& all = read(name, kind::reals).real_numbers;
    return {all.begin(), all.end()};
  }
  std::vector<std::string> text_list(std::string_view name) {
    return has(name) ? read(name, kind::texts).texts : std::vector<std::string>();
  }

  /// An attribute that numbers an element type.
  dtype type(std::string_view name, std::optional<dtype> otherwise = std::nullopt) {
    if (otherwise && !has(name)) return *otherwise;
    const element_type& named = type_numbered(integer(name));
    if (!named.exact()) refuse({"with ", name, " = ", named.name});
    return *named.exact();
  }
  /// An attribute's integers, without the clamping of `integer` and `integer_list`.
  const std::vector<std::int64_t>& exact_integers(std::string_view name, bool is_list) {
    return read(name, is_list ? kind::integers : kind::integer).whole_numbers;
  }
  /// A tensor of any type that the file can hold. `tensor` insists on one of dyn's.
  const node_attribute& any_tensor_attribute(std::string_view name) { return read(name, kind::tensor); }
  value tensor(std::string_view name) {
    const node_attribute& given = any_tensor_attribute(name);
    if (!given.tensor_type->exact()) refuse({"with a tensor of the type ", given.tensor_type->name});
    return given.tensor;
  }
  std::shared_ptr<const node_graph> graph(std::string_view name) { return read(name, kind::graph).graph; }

  /// Accepts attributes that cannot change the result here. The caller says why.
  void accept(std::initializer_list<std::string_view> names) {
    for (std::size_t k = 0; k < is_read_.size(); ++k)
      is_read_[k] = is_read_[k] || std::ranges::find(names, node_.attributes[k].name) != names.end();
  }
  void refuse_unread_attributes() const {
    for (std::size_t k = 0; k < is_read_.size(); ++k) {
      if (!is_read_[k]) refuse({"with the attribute ", io::excerpt(node_.attributes[k].name)});
    }
  }

  /// Makes the node's output a constant. The node then needs no body.
  void give_constant(value constant, const element_type* stored_as) {
    if (!has_output(0)) return;
    model_.constants[node_.outputs[0]] = std::move(constant);
    model_.stored_types[node_.outputs[0]] = stored_as;
  }

  /// Moves the work on some inputs into a node of its own, which runs only once if those are weights. Its
  /// `count` outputs take the first of their positions, and the other positions are left absent.
  void precompute(std::initializer_list<std::size_t> positions, std::size_t count, node_body body) {
    node& made = before_.emplace_back();
    made.op = join({node_.op, " (weights)"});
    made.name = node_.name;
    made.body = std::move(body);
    node_.inputs.resize(std::max(node_.inputs.size(), std::max(positions) + 1), none);
    node_.roles.resize(node_.inputs.size(), input_role::tensor);
    for (const std::size_t k : positions) {
      made.inputs.push_back(node_.inputs[k]);
      made.roles.push_back(node_.roles[k]);
      node_.inputs[k] = made.outputs.size() < count ? made.outputs.emplace_back(model_.add_slot()) : none;
    }
  }

 private:
  const node_attribute& read(std::string_view name, kind wanted) {
    const auto found = std::ranges::find(node_.attributes, name, &node_attribute::name);
    if (found == node_.attributes.end()) refuse({"without the attribute ", name});
    if (found->holds != wanted) refuse({"with an attribute ", name, " of the wrong kind"});
    is_read_[static_cast<std::size_t>(found - node_.attributes.begin())] = true;
    return *found;
  }

  program& model_;
  node& node_;
  std::string_view dyn_op_;
  std::vector<node>& before_;
  std::vector<bool> is_read_;
};

/// For an operator with any number of outputs.
inline constexpr std::size_t any_number = max_onnx_nodes;

struct operator_row {
  std::string_view name;
  /// The letter of an `input_role` for each input, as a capital if the input is required. A final '*' repeats
  /// the last one any number of times.
  std::string_view signature;
  std::size_t most_outputs;
  node_body (*define)(node_settings&);
  /// For a definition that several operators share, the op of dyn's that tells them apart.
  std::string_view dyn_op = {};
};

/// The definition of an operator that has no attributes.
template <auto Body>
node_body plain(node_settings& /*node*/) {
  return Body;
}

/// What an operator once took as an attribute, and now takes as the input `k`. It is empty if it is neither.
inline integers input_or(const arguments& in, std::int64_t k, const integers& attribute) {
  return in[k] ? integers_of(in[k]) : attribute;
}

}  // namespace dyn::detail::onnx
