// What the library knows of a graph beyond its public nodes.
#pragma once

#include <dyn/ir/graph.hpp>

namespace dyn::detail {

struct flow;

/// Throws unless a node's operands and attributes meet `rules`, which its op's shape rule takes for granted.
struct node_test {
  void (*run)(const void* rules, const op_info&, operand_shapes, attribute_values) = nullptr;
  const void* rules = nullptr;
};

/// What the library knows of a value beyond its public node.
struct value_details {
  const op_info* op = nullptr;       // null for an input
  const statement* offer = nullptr;  // a kernel for the statement that ends here, if it still matches
  std::uint32_t modes = 0;
  // The rest is for a frozen graph.
  const flow* control = nullptr;
  /// Its first operands are a seed and an offset, which each run takes anew. A later op that reads those two
  /// values, as the derivative of dropout does, gets the same numbers.
  bool draws = false;
  node_test test = {};  // for a node of a file, in each run
};

enum class flow_kind : std::uint8_t {
  cond,        // its bodies are the two branches
  while_loop,  // the test, and one turn
  for_loop,    // one turn
  scan,        // one turn, which gives the carried values and then a row of each output
  gradient,    // of the body's one result, by the carried values; the last of those is the result's gradient
  function,    // the first carried value, with the body as its derivative by the next ones
};

/// Control flow. The operands of its node are a key if it draws random numbers, a head (the predicate or the
/// count), the carried values, and then what each body captures. The node is its first result, and "result"
/// nodes pick the others.
struct flow {
  flow_kind kind = flow_kind::cond;
  bool has_key = false;
  bool has_head = false;     // the predicate of a `cond`, or a count that is a tensor
  bool takes_index = false;  // the body of a `for_loop` gets the turn's number first
  id carried = 0;
  id inputs = 0;  // of a `function`: the carried values that have gradients. Those after them were saved
  sym_int count = 0;
  std::vector<graph> bodies;
  /// After its gradients, a `gradient` gives a bool for each: whether the body's run reached that value.
  bool reports_reached = false;
  id scanned = 0;  // of a `scan`: the last carried values, of which each turn gets a row instead

  /// How many of a body's inputs are not captures.
  std::size_t arguments() const {
    return kind == flow_kind::gradient   ? carried - 1
           : kind == flow_kind::function ? carried - inputs
                                         : carried + (takes_index ? 1 : 0);
  }
};

/// What a graph needs to run without the code that made it. Its sources are the sizes of its inputs.
struct frozen_data {
  std::string name;
  std::size_t input_count = 0;
  std::vector<any_tensor> constants;
  list<id> last_readers;
  std::shared_ptr<symbol_table> symbols;  // its bodies share them
  std::vector<std::shared_ptr<const flow>> flows;
  std::size_t depth = 0;  // of control flow within it
  bool is_body = false;
  bool draws = false;
  bool needs_gradient = false;
};

struct tensor_input {
  layout view;
  bool fixed_sizes = false;  // its C++ type fixes them, so they are not among the sources
  int argument = -1;         // its position in the call, or -1 for any other tensor
};

/// The integers that can differ between calls of one trace are its sources: the attributes that vary, then
/// each input's sizes and strides. Each source is either fixed at one value or a symbol.
struct guard_set {
  list<std::int64_t> sources;  // in the call that was traced
  list<id> fixed;
  list<std::uint8_t> changed;  // whether each source has had another value in an earlier call
  symbol_table symbols;
  std::size_t on_strides = 0;  // how many of its first guards are on the strides of the inputs

  span<const symbol_table::guard> on_sizes() const { return symbols.guards().subspan(on_strides); }
  /// Whether a call may use the graph. If so, `values` holds its symbols.
  bool accept(span<const std::int64_t> call, list<std::int64_t>& values) const {
    for (const id position : fixed) {
      if (call[position] != sources[position]) return false;
    }
    return symbols.empty() || symbols.evaluate(call, values) == nullptr;
  }
};

struct graph_data {
  object_list<graph::node> values;  // tensors, scalars, the integers if there are any, then the ops
  list<value_details> details;
  list<tensor_input> tensors;
  list<std::uint64_t> scalars;  // their bits when traced; in a composite's definition they are constants
  std::size_t integer_count = 0;
  list<id> operands;
  list<sym_int> attributes;
  list<id> outputs;
  guard_set guards;
  std::shared_ptr<frozen_data> frozen;  // null for a graph of a compiled call

  std::size_t input_count() const { return tensors.size() + scalars.size() + (integer_count != 0 ? 1 : 0); }
  /// Adds a value. `operands` and `attributes` must have room, since earlier nodes point into them.
  void add(std::string_view name, dtype type, const extents& sizes, const value_details& about = {},
           span<const id> inputs = {}, attribute_values integers = {}, std::source_location where = {});
};

/// For each value, the last node that reads it. That is the value itself for an op that nothing reads, and
/// `none` for an output or an input that nothing reads.
list<id> last_readers_of(const graph& g);

/// Appends the sources of one input.
inline void append_sources(list<std::int64_t>& sources, const layout& view, bool fixed_sizes) {
  const std::size_t rank = view.rank();
  sources.make_room(2 * rank);
  std::int64_t* next = sources.end();
  for (std::size_t d = 0; d < rank; ++d) {
    const std::int64_t size = symbol::word(view.sizes[d]);
    if (!fixed_sizes) *next++ = size;
    *next++ = size == 1 ? 0 : symbol::word(view.strides[d]);  // a lone element has no stride
  }
  sources.extend_to(next);
}

/// The sources of a call, from the inputs that a back end gets. Throws `guard_error` on a wrong count or
/// type.
list<std::int64_t> sources_of(const graph& g, std::span<const any_tensor> inputs);
/// The sizes in a call with these sources. Throws `guard_error` if an input differs from the graph in a size
/// that is fixed, but checks no guard between sizes.
bound_sizes bind_inputs(const graph& g, std::span<const any_tensor> inputs, span<const std::int64_t> sources);

/// When a size becomes a symbol.
enum class size_policy : std::uint8_t { never, once_changed, always };

/// The same ops for a call with these sources, with guards. `previous` holds the guards of the last such
/// graph, or is null.
graph generalise(const graph& structure, span<const std::int64_t> sources, const guard_set* previous,
                 size_policy policy);

/// The value of each symbol of a frozen graph in a call. Throws `guard_error` if the inputs do not fit.
list<sym_int> bind_frozen(const graph& g, std::span<const any_tensor> inputs);
/// A size, given the symbol values from `bind_frozen`. If there are none, it is returned unchanged.
inline sym_int bound(sym_int size, span<const sym_int> values) {
  return size.is_symbolic() && !values.empty() ? values[symbol::of(size).index] : size;
}

/// Throws unless every operand comes before its user and every shape follows from its op's rule.
void verify_graph(const graph& g);

/// A line for each input and op, and one for each guard.
std::string graph_text(const graph& g);
std::string guards_text(const graph& g);
/// A user's label on one line: a line break becomes \n, and another control character a space.
std::string one_line(std::string_view label);

/// "argument 0", or "captured tensor 1" for one that is not an argument.
std::string input_name(const graph& g, std::size_t tensor);
/// Why `g` does not accept a call of the same trace: "argument 0: size 1 was 64, now 32".
std::string describe_failed_guard(const graph& g, span<const std::int64_t> sources);
/// Why `now` is not the same trace as `before`: "argument 0: element type was float32, now float64".
std::string describe_other_trace(const graph& before, const graph& now);

}  // namespace dyn::detail
