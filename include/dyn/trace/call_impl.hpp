// Begins and ends a compiled call.
#pragma once

#include <dyn/trace/call.hpp>

namespace dyn::detail {

DYN_CORE call_scope::call_scope(function_state& function, call_observer* observer, bool is_backward)
    : active_{&function, nullptr},
      is_outermost_(this_thread.recording == nullptr && !this_thread.compiling_disabled),
      context_(is_outermost_                      ? function.acquire()
               : this_thread.recording != nullptr ? this_thread.recording->context
                                                  : nullptr),
      outer_thread_limit_(thread_limit),
      outer_placement_(this_thread.modes & mode::placement),
      bytes_copied_before_(this_thread.bytes_copied),
      bytes_transferred_before_(this_thread.bytes_transferred),
      bytes_allocated_before_(this_thread.bytes_allocated) {
  function.record.calls.fetch_add(is_backward ? 0 : 1, std::memory_order_relaxed);
  if (is_outermost_) {
    context_->begin(observer, is_backward);
    this_thread.recording = &context_->recording();
    context_->outer_call = std::exchange(this_thread.innermost_call, context_);
  }
  if (function.settings.threads != 0) thread_limit = function.settings.threads;
  if (function.settings.device) {
    this_thread.modes = (this_thread.modes & ~mode::placement) | mode::on(id_of(*function.settings.device)) |
                        mode::moves_operands | mode::keeps_copies;
  }
  if (context_ != nullptr) context_->enter(active_);
}

DYN_CORE call_scope::~call_scope() {
  if (context_ != nullptr) context_->leave(active_);
  thread_limit = outer_thread_limit_;
  this_thread.modes = (this_thread.modes & ~mode::placement) | outer_placement_;
  if (!is_outermost_) return;
  this_thread.recording = nullptr;
  this_thread.innermost_call = context_->outer_call;
  if (this_thread.bytes_allocated - bytes_allocated_before_ >= large_buffer_bytes)
    context_->may_keep_large_buffers = true;
  if (this_thread.bytes_copied != bytes_copied_before_) {
    active_.state->record.bytes_copied +=
        static_cast<std::int64_t>(this_thread.bytes_copied - bytes_copied_before_);
  }
  if (this_thread.bytes_transferred != bytes_transferred_before_) {
    active_.state->record.bytes_transferred +=
        static_cast<std::int64_t>(this_thread.bytes_transferred - bytes_transferred_before_);
  }
  active_.state->release(context_);
}

DYN_CORE ref<tensor_data> view_of(const array_ref& array) {
  layout view;
  for (std::size_t d = 0; d < array.sizes.size(); ++d) view.push_back(array.sizes[d], array.strides[d]);
  ref<storage> buffer = storage::wrap(array.data, storage::ownership::borrowed);
  if (is_dense(view)) buffer->capacity = distinct_bytes(array);
  return make_tensor(array.type, view, std::move(buffer));
}

DYN_CORE ref<tensor_data> call_scope::lend(std::size_t position, const array_ref& array,
                                           span<const std::byte> container, const void* fixed_sizes) {
  if (is_outermost_) {
    ref<tensor_data> proxy = context_->lend(array, container, fixed_sizes);
    context_->name_argument(position, proxy.get());
    return proxy;
  }
  // The outer body may change or free the array before the graph runs.
  ref<tensor_data> copy = copy_of(*view_of(array));
  copy->fixed_sizes = fixed_sizes;
  this_thread.bytes_copied += copy->buffer->capacity;
  return copy;
}

DYN_CORE void call_scope::finish(span<delivery> deliveries) {
  if (std::exchange(finished_, true)) return;
  if (is_outermost_)
    context_->finish(deliveries);
  else if (!deliveries.empty())
    deliver_now(deliveries);
}

DYN_COLD void call_scope::abandon() {
  if (is_outermost_) context_->note_body_threw();
  finish();
}

DYN_COLD void call_scope::deliver_now(span<delivery> deliveries) {
  // The inner function's body has ended, so its own fullgraph does not forbid this break.
  if (context_ != nullptr) context_->leave(active_);
  break_graph({"into writes the caller's memory"}, {});
  for (delivery& item : deliveries) {
    require_elements("into", *item.result);
    item.result = on_host(*item.result);
    if (item.result->is_foreign()) item.result = copy_of(*item.result);
  }
  for (const delivery& item : deliveries) {
    if (this_thread.innermost_call != nullptr) this_thread.innermost_call->end_loans_of(item.target);
  }
  for (const delivery& item : deliveries) loop_runner().copy(item.target, item.result->elements());
}

}  // namespace dyn::detail
