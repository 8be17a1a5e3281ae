// Runs a graph's ops one at a time, for the eager back end and for a graph that has failed.
#pragma once

#include <dyn/ir/replay.hpp>
#include <dyn/plan/plan.hpp>

namespace dyn::detail {

/// Runs the ops in the order recorded, and frees each value after its last reader.
class interpreter : public replay_rule {
 public:
  interpreter(const graph& g, const frame& call);

  /// If an op throws, the values before it remain.
  void run();
  /// Null if the value is not computed, or was freed after its last reader.
  const ref<tensor_data>& value(id index) const { return values_[index]; }
  /// How many ops have succeeded.
  std::size_t progress() const { return progress_; }
  /// Keeps a value that is not an output.
  void keep(id index) { last_reader_[index] = none; }
  /// Keeps a value at least until the later op `op` has succeeded. Each op can keep only one value.
  void keep_until(id index, id op) {
    if (last_reader_[index] < op) last_reader_[index] = op;
    replaced_[op] = index;
  }

  sym_int bind(sym_int attribute) const { return call_.value_of(attribute); }
  void apply(const replayed_node<ref<tensor_data>>& step);

 private:
  const graph& graph_;
  const frame& call_;
  object_list<ref<tensor_data>> values_;
  list<id> last_reader_, replaced_;
  list<operand> operands_;
  std::size_t progress_ = 0;
};

}  // namespace dyn::detail
