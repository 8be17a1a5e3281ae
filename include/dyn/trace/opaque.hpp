// A user's callable as one node of a graph. The graph holds only its name: the call itself is an input.
#pragma once

#include <dyn/trace/dispatch.hpp>
#include <exception>
#include <memory>

namespace dyn::detail {

/// One call that waits for its graph to run. The tape owns it.
class deferred_call {
 public:
  virtual ~deferred_call() = default;

  /// Calls the user's code the first time. A graph that fails is run again op by op, and the code must not
  /// be.
  void run(const array_ref& out, span<const array_ref> in);
  /// The same on tensors, which the user's code may keep.
  const tensor_data& result_for(std::span<const any_tensor> in);

  std::exception_ptr failure() const { return failure_; }

  /// Records the same work on other operands, in a graph that is being frozen. The user's code cannot be.
  virtual any_tensor freeze(std::string_view name, std::span<const any_tensor> /*in*/) {
    fail<error>(
        {name, " is an opaque callable, which no file can hold; make it a custom op with dyn::register_op"});
  }

 protected:
  /// The operands may lie in the plan's workspace, so a callable that could keep them gets copies.
  bool copies_operands_ = true;

 private:
  virtual any_tensor call(std::span<const any_tensor> in) = 0;

  // The contexts of the line that called it.
  std::uint32_t modes_ = this_thread.modes;
  bool overrides_disabled_ = this_thread.overrides_disabled;
  any_tensor result_;
  std::exception_ptr failure_;
};

/// The first of `operands` is left free for the call.
tensor_handle record_opaque(std::string_view name, dtype type, const extents& sizes,
                            owned<deferred_call> call, span<operand> operands, std::source_location where);

}  // namespace dyn::detail
