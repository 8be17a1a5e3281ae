// The pass that makes a pointwise loop the epilogue of the op whose result it reads.
#pragma once

#include <algorithm>
#include <dyn/plan/fused_plan.hpp>

namespace dyn::detail {

class epilogue_finder {
  using role = instruction::role;
  /// An op may wait for this many small loops, which prepare a scale or a bias for its epilogue. It waits for
  /// nothing else, since that would keep its operands in memory for longer.
  static constexpr id most_passed = 4;
  /// A loop is on many small matrices if each has fewer than `small_matrix` elements, and together they have
  /// more than `many_elements`.
  static constexpr std::int64_t small_matrix = 64, many_elements = 4096;

 public:
  explicit epilogue_finder(fused_layout& plan) : plan_(plan) {}

  [[gnu::cold]] void run() {
    object_list<plan_step> before = std::exchange(plan_.steps, {});
    const id first_safe = std::exchange(plan_.first_safe_step, 0);
    plan_.steps.reserve(before.size());
    for (id index = 0; index < before.size(); ++index) {
      if (before[index].what == role::map) adopt_producer(before[index]);
      plan_.steps.push_back(std::move(before[index]));
      if (index + 1 == first_safe) plan_.first_safe_step = static_cast<id>(plan_.steps.size());
    }
    for (plan_buffer& buffer : plan_.buffers) buffer.first_step = none;
    for (id index = 0; index < plan_.steps.size(); ++index) {
      for (const plan_array& array : plan_.steps[index].arrays) {
        plan_buffer& used = plan_.buffers[array.buffer];
        used.first_step = std::min(used.first_step, index);
        used.last_step = index;
      }
    }
  }

 private:
  /// Each element of the loop depends on one element of any array that fills it, and is written once.
  static bool is_pointwise(const plan_step& loop) {
    return std::all_of(loop.body.ops.begin(), loop.body.ops.end(), [&](const loop_body::op& op) {
      return op.fold == nullptr && !op.checks_positions &&
             (op.store == none || op.axes == first_dims(loop.axes.size()));
    });
  }

  /// The loop's one stream on a buffer, if that takes each of its elements once.
  [[gnu::cold]] id covering_stream(const plan_step& loop, id buffer) const {
    id found = none;
    for (id k = 0; k < loop.arrays.size(); ++k) {
      if (loop.arrays[k].buffer == buffer && std::exchange(found, k) != none) return none;
    }
    if (found == none) return none;
    const layout& view = loop.arrays[found].view;
    const sym_int elements = plan_.buffers[buffer].elements;
    const bool covers = same(view.offset, 0) && is_dense(view) && volume(view.sizes) == hint(elements) &&
                        product(view.sizes) == elements;
    return covers ? found : none;
  }

  /// An epilogue's tile spans only two axes. So many small matrices are faster in a loop of their own, if a
  /// broadcast operand keeps their axes from merging.
  [[gnu::cold]] static bool is_many_small_matrices(const plan_step& loop) {
    const layout& view = loop.arrays[loop.lead].view;
    const dim_order order = memory_order(view);
    const std::size_t rank = order.size();
    if (rank < 3 || hint(view.sizes[order[rank - 1]]) * hint(view.sizes[order[rank - 2]]) >= small_matrix ||
        volume(view.sizes) <= many_elements)
      return false;
    for (const plan_array& array : loop.arrays) {
      if (footprint(array.view) > 1 && footprint(array.view) < volume(view.sizes)) return true;
    }
    return false;
  }

  [[gnu::cold]] void adopt_producer(plan_step& loop) {
    object_list<plan_step>& done = plan_.steps;
    std::size_t at = done.size();
    while (at > 0 && done.size() - at < most_passed && done[at - 1].what == role::map &&
           volume(done[at - 1].axes) < volume(loop.axes))
      --at;
    if (at <= plan_.first_safe_step || !is_pointwise(loop)) return;
    plan_step& producer = done[--at];
    if (producer.what != role::external || !producer.op->supports_epilogue || producer.has_epilogue()) return;
    const id result = producer.arrays.back().buffer;
    for (std::size_t passed = at + 1; passed < done.size(); ++passed) {
      for (const plan_array& array : done[passed].arrays) {
        if (array.buffer == result) return;
      }
    }
    loop.lead = covering_stream(loop, result);
    if (loop.lead != none && is_many_small_matrices(loop)) loop.lead = none;
    if (loop.lead == none) return;
    loop.what = role::external;
    loop.op = producer.op;
    loop.replaced = producer.replaced;
    loop.info.passes = std::move(producer.info.passes);
    loop.attributes = std::move(producer.attributes);
    loop.arrays.append(producer.arrays);
    if (loop.info.nodes.front() != producer.info.nodes.front())
      loop.info.nodes.insert(loop.info.nodes.begin(), producer.info.nodes.front());
    for (; at + 1 < done.size(); ++at) done[at] = std::move(done[at + 1]);
    done.pop_back();
  }

  fused_layout& plan_;
};

DYN_COLD void fuse_epilogues(fused_layout& plan) { epilogue_finder(plan).run(); }

}  // namespace dyn::detail
