// Finds the operands of a recorded turn along which gradients flow. A tape does not show a `detach`, but
// autograd's nodes do.
#pragma once

#include <dyn/frozen/recorded_turn.hpp>
#include <dyn/transforms/reverse/companion.hpp>

namespace dyn::detail {

template <class = void>
class turn_history {
 public:
  /// An operand of an op, or a result of the turn.
  struct edge {
    bool is_connected = false;    // gradients flow along it
    bool has_history = false;     // they could, since its value is tracked
    history* captured = nullptr;  // the history that it leads to, if its value is a capture
  };

  /// Takes the nodes from `first` on, as `recorded_turn::read` has. Returns why their gradients cannot be
  /// repeated, or null.
  const char* read(const tape& recorded, id first, const recorded_turn<>& turn,
                   std::span<const any_tensor> results) {
    const autograd_companion* const tracking = autograd_companion::current(false);
    list<const grad_node*> node_at(recorded.nodes.size(), nullptr);
    for (const grad_node* node :
         tracking != nullptr ? span<grad_node* const>(tracking->nodes) : span<grad_node* const>()) {
      if (node->what == grad_node::role::custom) return "it has a derivative of the user's own";
      if (node->place != none) node_at[node->place] = node;
    }
    of_captures.resize(turn.captures.size());
    list<std::int64_t> viewed(recorded.nodes.size(),
                              0);  // the elements of the tracked capture behind each view
    const auto add = [&](const tensor_data* value, history* past) -> std::int64_t {
      grad_node* source = node_of(past);
      while (source != nullptr && source->what == grad_node::role::target &&
             source->number > last_outer_history_)
        source = source->values[0].source;
      if (source != nullptr && source->is_leaf() && source->number > last_outer_history_) source = nullptr;
      if (value == nullptr || value->pending != &recorded) return add_capture(turn, value, source);
      edges.push_back({source != nullptr, node_at[value->node] != nullptr});
      if (source != nullptr && source != node_at[value->node])
        problem_ = "it has a history that its ops do not show";
      return source != nullptr ? viewed[value->node] : 0;
    };
    recorded.for_each_node(
        [&](id n, const op_info& op, span<const std::uint64_t> words, attribute_values, std::uint32_t) {
          const grad_node* const node = node_at[n];
          if (n < first) return;
          if (node != nullptr && (node->op != &op || node->operand_count != words.size()))
            problem_ = "it has a history that its ops do not show";
          for (std::size_t k = 0; k < words.size() && problem_ == nullptr; ++k) {
            const std::int64_t elements =
                add(recorded.operand_of(words[k]).tensor, node != nullptr ? node->values[k].source : nullptr);
            if (op.kind == op_kind::view) viewed[n] = elements;
          }
          // Each turn would add up a gradient of the whole.
          if (viewed[n] > 4 * volume(recorded.nodes[n].result->view.sizes) + few_elements)
            problem_ = "it reads a small part of a large tensor that needs a gradient";
        });
    for (const any_tensor& result : results) add(&access::data(result), access::whole(result).past.get());
    return problem_;
  }

  /// Whether gradients flow alike in an earlier turn, in which fewer carried values may have been tracked.
  bool continues(const turn_history& earlier) const {
    return std::equal(edges.begin(), edges.end(), earlier.edges.begin(), earlier.edges.end(),
                      [](const edge& now, const edge& then) {
                        return now.captured == then.captured &&
                               (now.is_connected == then.is_connected || !then.has_history);
                      });
  }

  /// Follows `recorded_turn::carry_counters`, for a turn that had this many results.
  void add_counters(std::size_t count, std::size_t results) {
    if (edges.empty()) return;
    const list<edge> last(edges.view(edges.size() - results, results));
    edges.extend_to(edges.end() - results);
    for (std::size_t k = 0; k < 3 * count; ++k) edges.push_back({});  // two operands and a result each
    edges.append(last);
  }

  list<edge> edges;
  object_list<ref<history>> of_captures;

 private:
  static constexpr std::int64_t few_elements = 1024;

  /// Adds the edge of a capture, or of a scalar if `value` is null. Returns the capture's number of elements
  /// if it is tracked, and otherwise 0.
  std::int64_t add_capture(const recorded_turn<>& turn, const tensor_data* value, grad_node* source) {
    edges.push_back({source != nullptr, source != nullptr, source});
    if (source == nullptr) return 0;
    ref<history>& known = of_captures[turn.find_capture(*value)];
    if (known && known.get() != source) problem_ = "it reads one tensor with two histories";
    known = ref<history>::share(source);
    return volume(value->view.sizes);
  }

  /// What `dyn::grad` or `set_requires_grad` starts within the turn comes after this.
  std::uint64_t last_outer_history_ = this_thread.last_history;
  const char* problem_ = nullptr;
};

}  // namespace dyn::detail
