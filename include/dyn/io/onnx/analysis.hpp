// Decides what each part of a bound model is for: which initializers are weights, which nodes need not run or
// need run only once, and when each value can be dropped.
#pragma once

#include <dyn/core/packed.hpp>
#include <dyn/io/onnx/binding.hpp>
#include <ranges>

namespace dyn::detail::onnx {

/// Calls `visit` on each node of a graph and of its subgraphs, in their order.
template <class Visit>
void for_each_node(node_graph& graph, const Visit& visit) {
  for (node& each : graph.nodes) {
    each.for_each_subgraph([&](node_graph& inner) { for_each_node(inner, visit); });
    visit(each);
  }
}

/// Integer tensors of up to this many elements are shapes, axes and the like.
inline constexpr std::int64_t most_elements_of_setting = 64;

/// Keeps in `model.weights` the initializers that are state, and leaves the others as constants: single
/// numbers such as an epsilon, and the settings of operators. The file does not say which are which.
inline void choose_weights(program& model) {
  std::vector<bool> is_read_on_host(model.constants.size()), is_fixed = is_read_on_host,
                                                             is_quantizer = is_fixed;
  for_each_node(model.main, [&](const node& each) {
    const bool quantizes = each.op.find('Q') != std::string::npos ||
                           each.op.find("quantize") != std::string::npos ||
                           each.op.find("Integer") != std::string::npos;
    for (std::size_t k = 0; k < each.inputs.size(); ++k) {
      if (each.inputs[k] == none) continue;
      if (each.roles[k] == input_role::host) is_read_on_host[each.inputs[k]] = true;
      if (each.roles[k] == input_role::fixed) (quantizes ? is_quantizer : is_fixed)[each.inputs[k]] = true;
    }
  });
  std::erase_if(model.weights, [&](const weight& each) {
    const value& given = model.constants[each.slot];
    const bool is_small = is_floating(given.type())
                              ? given.rank() == 0 || (is_fixed[each.slot] && given.is_single())
                              : given.count() <= most_elements_of_setting && element_size(given.type()) >= 4;
    return is_read_on_host[each.slot] || (is_small && !is_quantizer[each.slot]);
  });
  std::set<std::string> names;
  std::size_t bytes = 0;
  for (weight& each : model.weights) {
    each.initial = tensor_of(std::exchange(model.constants[each.slot], {}));
    each.is_trained = each.initial.is_floating_point() && !is_fixed[each.slot] && !is_quantizer[each.slot] &&
                      model.stored_types[each.slot]->narrow_bits == 0;
    // Two subgraphs may use one name.
    while (!names.insert(each.name).second) each.name = join({each.name, "#", each.slot});
    bytes += io::bytes_of(each.initial).size();
  }
  for (const weight& each : model.weights) {
    if (bytes > max_packed_model_bytes && access::data(each.initial).buffer)
      forbid_packing(*access::data(each.initial).buffer);
  }
}

class graph_analysis {
 public:
  explicit graph_analysis(program& model)
      : is_needed_(model.constants.size()),
        is_needed_on_host_(is_needed_),
        is_steady_(is_needed_),
        needs_copy_(is_needed_),
        has_elements_read_(is_needed_) {
    for (id slot = 0; slot < model.constants.size(); ++slot)
      is_steady_[slot] = static_cast<bool>(model.constants[slot]);
    for (const weight& each : model.weights) is_steady_[each.slot] = true;
    drop_unused(model.main);
    find_captures(model.main);
    for_each_node(model.main, [&](node& each) { choose_to_fold(each); });
    mark_last_uses(model.main);
    model.has_elements_read = std::move(has_elements_read_);
  }

 private:
  /// Removes the nodes whose outputs nothing reads. It goes backwards, and so also finds the values that a
  /// later node reads as numbers.
  void drop_unused(node_graph& graph) {
    for (const id slot : graph.outputs) {
      if (slot != none) is_needed_[slot] = needs_copy_[slot] = has_elements_read_[slot] = true;
    }
    for (node& each : std::views::reverse(graph.nodes)) {
      for (id& slot : each.outputs) slot = slot != none && is_needed_[slot] ? slot : none;
      if (!any_output(each, is_needed_)) {
        each.body = {};
        continue;
      }
      each.for_each_subgraph([&](node_graph& inner) { drop_unused(inner); });
      const bool feeds_host = any_output(each, is_needed_on_host_);
      const bool is_view = each.op == "Transpose" || each.op == "Reshape";
      const bool reads_in_place = each.op == "MatMul" || each.op == "Gemm" || each.op == "Gather";
      for (std::size_t k = 0; k < each.inputs.size(); ++k) {
        const id slot = each.inputs[k];
        if (slot == none) continue;
        is_needed_[slot] = true;
        if (each.roles[k] != input_role::sizes) has_elements_read_[slot] = true;
        if (each.roles[k] == input_role::host || (feeds_host && each.roles[k] != input_role::sizes))
          is_needed_on_host_[slot] = true;
        if (is_view ? any_output(each, needs_copy_) : !reads_in_place) needs_copy_[slot] = true;
      }
    }
    std::erase_if(graph.nodes, [](const node& each) { return !each.body; });
  }

  static bool any_output(const node& each, const std::vector<bool>& flags) {
    return std::ranges::any_of(each.outputs, [&](id slot) { return slot != none && flags[slot]; });
  }

  /// A node runs at once, outside the graph, if it reads only constants and weights, or if it works out a
  /// shape.
  void choose_to_fold(node& each) {
    bool can_fold = !each.draws;
    each.for_each_subgraph([&](const node_graph& /*inner*/) { can_fold = false; });
    each.depends_on_weights_alone = can_fold && std::ranges::all_of(each.inputs, [&](id slot) {
                                      return slot == none || is_steady_[slot];
                                    });
    const bool feeds_host = any_output(each, is_needed_on_host_);
    // Products and gathers read narrow weights in place, so a wider copy would only take memory and time.
    const bool widens = each.op == "Cast" || each.op.ends_with("DequantizeLinear");
    if (widens && !feeds_host && !any_output(each, needs_copy_)) each.depends_on_weights_alone = false;
    if (each.depends_on_weights_alone || (can_fold && feeds_host)) each.memo = std::make_shared<node_memo>();
    for (const id slot : each.outputs) {
      if (slot != none) is_steady_[slot] = each.depends_on_weights_alone;
    }
  }

  /// A value that is still held when a graph ends is written to memory, so each is dropped as soon as it can
  /// be.
  static void mark_last_uses(node_graph& graph) {
    std::set<id> own(graph.inputs.begin(), graph.inputs.end());
    for (const node& each : graph.nodes) own.insert(each.outputs.begin(), each.outputs.end());
    for (const id slot : graph.outputs) own.erase(slot);
    for (node& each : std::views::reverse(graph.nodes)) {
      each.for_each_read([&](id slot) {
        if (own.erase(slot) != 0) each.last_uses.push_back(slot);
      });
      each.for_each_subgraph(mark_last_uses);
    }
  }

  std::vector<bool> is_needed_, is_needed_on_host_;
  std::vector<bool> is_steady_;   // it depends only on constants and weights
  std::vector<bool> needs_copy_;  // something other than a product or a gather reads it
  std::vector<bool> has_elements_read_;
};

}  // namespace dyn::detail::onnx
