// How ops reach a graph that is being frozen: one that is exported, built, or a body of control flow.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/trace/tape.hpp>

namespace dyn::detail {

class custom_backward;

struct draw_scalars {
  std::uint64_t seed, offset;
};

/// Takes the place of a compiled call as the owner of a tape. It is reached only through this base, so a
/// program that freezes nothing compiles none of it.
class tape_freezer {
 public:
  virtual ref<tensor_data> apply(const op_info& op, span<const operand> operands, attribute_values attributes,
                                 std::source_location where) = 0;
  /// Throws, since a frozen graph cannot have a break.
  virtual void refuse_break(text reason, std::source_location where) const = 0;
  /// The latest op is random, and its first operands are a seed and an offset. `past` is its history, if it
  /// has one. An op that is given the two scalars returned gets the same numbers as it does in each run.
  virtual draw_scalars mark_draw(bool from_default_generator, history* past) = 0;
  /// Freezes the derivative of a custom function along with its result, which it replaces.
  virtual void add_derivative(any_tensor& result, std::span<const any_tensor> inputs,
                              std::span<const any_tensor> saved, custom_backward& code) = 0;

  /// Where ops go outside all the bodies that are being frozen: a compiled call's tape, or null to run them
  /// at once.
  tape* outside = nullptr;

 protected:
  ~tape_freezer() = default;
};

inline tape_freezer* active_freezer() {
  return this_thread.recording != nullptr ? this_thread.recording->freezer : nullptr;
}

}  // namespace dyn::detail
