// The scope of one call of a compiled function, which is all that `compile`'s templates see of the tracer.
#pragma once

#include <dyn/core/parallel.hpp>
#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

/// Starts a trace, or joins the one in progress. Under `disable` it does neither.
class call_scope {
 public:
  /// The backward pass of an earlier call shares the plans and options of its function, but is not a call.
  explicit call_scope(function_state& function, call_observer* observer = nullptr, bool is_backward = false);
  call_scope(const call_scope&) = delete;
  call_scope& operator=(const call_scope&) = delete;
  ~call_scope();

  /// The proxy for an array argument.
  ref<tensor_data> lend(std::size_t position, const array_ref& array, span<const std::byte> container,
                        const void* fixed_sizes);
  void name_argument(std::size_t position, const tensor_data* tensor) {
    if (is_outermost_) context_->name_argument(position, tensor);
  }

  /// Ends the call, whether the body returned or threw. Only the first call of it does anything.
  void finish(span<delivery> deliveries = {});
  /// `finish`, after the body has thrown.
  void abandon();

 private:
  void deliver_now(span<delivery> deliveries);

  active_function active_;
  bool is_outermost_;
  bool finished_ = false;
  call_context* context_;  // null under `disable`
  int outer_thread_limit_;
  std::uint32_t outer_placement_;
  std::uint64_t bytes_copied_before_, bytes_transferred_before_, bytes_allocated_before_;
};

/// Runs `work` and then ends the call, whether or not `work` throws.
template <class Work>
void finishing(call_scope& call, Work work) {
  try {
    work();
  } catch (...) {
    call.abandon();
    throw;
  }
  call.finish();
}

/// A tensor that reads the user's memory in place.
ref<tensor_data> view_of(const array_ref& array);

}  // namespace dyn::detail
