// The runtime graph: the ops that a call recorded between two breaks. It is read-only and cheap to copy.
#pragma once

#include <dyn/core/symbols.hpp>
#include <dyn/ir/op_info.hpp>
#include <iosfwd>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <vector>

namespace dyn {

namespace detail {
struct graph_data;
}

/// The integer arguments of one op, by name: a reduction's "dims" and "keepdim", a reshape's "size".
class attribute_list {
 public:
  attribute_list() = default;
  attribute_list(detail::span<const detail::attribute_spec> specs, detail::attribute_values values)
      : specs_(specs), values_(values) {}

  /// In the order that the op declares them.
  std::vector<std::string> names() const;
  /// One value, or one for each dimension. Throws if the op has no such attribute.
  std::vector<sym_int> operator[](std::string_view name) const;

  friend detail::attribute_values flat_values(const attribute_list& attributes) { return attributes.values_; }

 private:
  detail::span<const detail::attribute_spec> specs_;
  detail::attribute_values values_;
};

/// The numbers behind a graph's symbolic sizes in one call.
class bound_sizes {
 public:
  explicit bound_sizes(detail::list<std::int64_t> values) : values_(std::move(values)) {}

  /// A size, a shape or an attribute's values, as numbers.
  std::int64_t operator()(sym_int size) const { return detail::size_values{values_.data()}(size); }
  dyn::shape operator()(const dyn::shape& sizes) const;
  std::vector<std::int64_t> operator()(const std::vector<sym_int>& sizes) const;

 private:
  detail::list<std::int64_t> values_;
};

/// The ops between two breaks, as a back end or `explain` gets them, or a whole frozen function.
class graph {
 public:
  /// Values are numbered: the inputs first, then the result of each node.
  using value_id = std::uint32_t;

  /// An op and its result, or an input. An input's `op` is "input" for a tensor, "scalar" for a C++ scalar,
  /// which arrives as a tensor of rank 0, and "integers" for the int64 vector that `bind` reads.
  struct node {
    value_id id = 0;
    std::string op;
    std::span<const value_id> inputs;
    attribute_list attributes;
    dyn::dtype dtype = dyn::dtype::float32;
    dyn::shape shape;  // its sizes may be symbolic: read them through `bind`
    std::source_location where;
    /// The narrow type of the autocast scope that it was recorded in. A matmul rounds its operands to it.
    std::optional<dyn::dtype> autocast;
    /// The bodies of control flow, in a frozen graph.
    std::span<const graph> subgraphs;
  };

  explicit graph(std::shared_ptr<detail::graph_data> data) : data_(std::move(data)) {}

  /// What a call passes, in that order.
  std::span<const node> inputs() const;
  /// In a frozen graph, the tensors and scalars that it holds. They are numbered after the inputs.
  std::span<const node> constants() const;
  /// The ops, each after those that it reads.
  std::span<const node> nodes() const;
  /// The values that a call gives back, in that order.
  std::span<const value_id> outputs() const;
  /// An input, a constant or an op. Throws `index_error` if there is no such value.
  const node& value(value_id id) const;

  /// What a frozen graph was called when it was made, and otherwise "graph".
  std::string name() const;
  /// The name of each op, as recorded.
  std::vector<std::string> ops() const;
  /// What a call must satisfy to use this graph.
  std::vector<std::string> guards() const;
  /// The sizes in a call with these inputs. Throws `guard_error` if the graph was not built for them.
  bound_sizes bind(std::span<const any_tensor> inputs) const;
  /// The graph in Graphviz's DOT language.
  std::string to_dot() const;

  friend detail::graph_data& data_of(const graph& g) { return *g.data_; }

 private:
  std::shared_ptr<detail::graph_data> data_;
};

/// Prints one line for each input and op.
std::ostream& operator<<(std::ostream& out, const graph& g);

}  // namespace dyn
