// The caller's memory in a compiled call: arrays that are lent to the body, and those that `into` writes.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/trace/call_context.hpp>
#include <dyn/trace/interleaving.hpp>

namespace dyn::detail {

DYN_COLD call_context::~call_context() {
  for (const tensor_data* proxy : idle_proxies_) delete proxy;
}

DYN_CORE ref<tensor_data> call_context::lend(const array_ref& given, span<const std::byte> container,
                                             const void* fixed_sizes) {
  const snapshot* const taken =
      tape_.takes_snapshots ? &tape_.snapshots.of_argument(given, container) : nullptr;
  const array_ref& array = taken != nullptr ? taken->copy : given;
  loans_.make_room(1);
  if (idle_proxies_.empty()) {
    idle_proxies_.make_room(loans_.size() + 1);
    idle_proxies_.push_within_room(
        make_tensor(array.type, {}, storage::wrap(nullptr, storage::ownership::lent)).release());
  }
  tensor_data* proxy = idle_proxies_.pop_back();
  proxy->refs.store(2, std::memory_order_relaxed);
  proxy->type = array.type;
  proxy->fixed_sizes = fixed_sizes;
  proxy->view.sizes.resize(0);
  proxy->view.strides.resize(0);
  for (std::size_t d = 0; d < array.sizes.size(); ++d)
    proxy->view.push_back(array.sizes[d], array.strides[d]);
  proxy->buffer->data = array.data;
  const bool lies_alike =
      taken != nullptr && std::equal(given.strides.begin(), given.strides.end(), array.strides.begin());
  loans_.push_within_room(
      {proxy, array, taken != nullptr ? taken->home.get() : nullptr, lies_alike ? given.data : nullptr, 0});
  return ref<tensor_data>::adopt(proxy);
}

/// Whether only the tape can still read the arguments, so that a plan knows all their readers.
DYN_CORE bool call_context::loans_are_private() const {
  for (const loan& lent : loans_) {
    if (holders(*lent.proxy->buffer) != 1 ||
        holders(*lent.proxy) != (tape_.find_input(lent.proxy) != none ? 2 : 1))
      return false;
  }
  return true;
}

/// A variable that cannot be updated in place alternates between two buffers, so that `into` allocates none.
DYN_CORE void call_context::retire_old_values() {
  for (std::size_t k = 0; k < tape_.outputs.size(); ++k) {
    const tensor_data* old = tape_.nodes[tape_.outputs[k]].replaces;
    while (old != nullptr && old->pending == &tape_) old = tape_.nodes[old->node].replaces;
    // One that was emptied first, as a gradient is by zero_grad, has given up its buffer by the next call.
    if (old == nullptr && !tape_.has_held_alias) continue;
    retired_[k] = old != nullptr && old->is_exclusive() ? old->buffer : ref<storage>();
  }
}

/// Tells the plan where the results are going.
DYN_CORE void call_context::set_output_targets(span<delivery> deliveries) {
  if (retired_.size() < outputs_.size()) retired_.resize(outputs_.size());
  for (std::size_t k = 0; k < outputs_.size(); ++k) outputs_[k].spare = &retired_[k];
  bool may_write_targets = !tape_.has_held_alias && loans_are_private();
  for (const delivery& item : deliveries) may_write_targets = may_write_targets && !item.result->is_foreign();
  for (std::size_t k = 0; k < deliveries.size(); ++k) {
    for (frame_output& output : outputs_) {
      if (output.result != deliveries[k].result.get() || holders(*output.result) != 2) continue;
      output.target = may_write_targets ? &deliveries[k].target : nullptr;
      output.spare = &spares_[k];
    }
  }
}

/// Gives a tensor that reads an argument its own elements.
DYN_COLD void take_own_copy(tensor_data& tensor) {
  try {
    adopt_elements(tensor, *copy_of(tensor));
    this_thread.bytes_copied += tensor.buffer->capacity;
  } catch (const std::bad_alloc&) {
    tensor.buffer = {};
    tensor.lost = true;
    throw;
  }
}

/// Gives a lent buffer its own copy of the array, for views of it that the call cannot find. They keep their
/// strides, so the copy has the same gaps. If the array is a snapshot already, the buffer takes that.
DYN_COLD void relocate(storage& lent, const array_ref& array, storage* snapshot) {
  if (snapshot != nullptr) {
    lent.keeper = ref<storage>::share(snapshot);
  } else {
    lent.kind = storage::ownership::lost;
    const std::size_t spanned = spanned_bytes(array);
    lent.keeper =
        spanned > distinct_bytes(array) ? storage::allocate_sparse(spanned) : storage::allocate(spanned);
    const array_ref from = distinct_elements(array);
    array_ref to = from;
    to.data = lent.keeper->data + (array.data - byte_range(array).first);
    loop_runner().copy(to, from);
    lent.data = to.data;
  }
  this_thread.bytes_copied += distinct_bytes(array);
  lent.kind = storage::ownership::borrowed;
}

DYN_COLD void call_context::end_loan(const storage& buffer) {
  for (const loan& lent : loans_) {
    if (lent.proxy->buffer.get() == &buffer) relocate(*lent.proxy->buffer, lent.array, lent.snapshot);
  }
}

DYN_COLD void call_context::end_loans_of(const array_ref& target) {
  for (call_context* call = this; call != nullptr; call = call->outer_call) {
    for (const loan& lent : call->loans_) {
      if (lent.proxy->is_lent() && may_share_bytes(lent.array, target))
        relocate(*lent.proxy->buffer, lent.array, lent.snapshot);
    }
  }
}

/// Moves each argument whose returned views would take more memory, with a copy each, than all of it does.
DYN_COLD void call_context::share_copy_among_views() {
  for (const tensor_data* result : results_) {
    for (loan& lent : loans_) {
      if (holders(*result) == 1 || result->buffer.get() != lent.proxy->buffer.get() || !result->is_lent())
        continue;
      lent.view_bytes += static_cast<std::size_t>(volume(result->view.sizes)) * element_size(result->type);
      if (lent.view_bytes > spanned_bytes(lent.array))
        relocate(*lent.proxy->buffer, lent.array, lent.snapshot);
    }
  }
}

/// A copy on a device is made when an op is recorded, and memory that is read in place may change between
/// graphs.
DYN_COLD void call_context::forget_moved_borrowed() {
  for (std::size_t k = moved.size(); k-- > 0;) {
    if (!moved[k].original->is_borrowed()) continue;
    std::swap(moved[k], moved.back());
    moved.pop_back();
  }
}

DYN_COLD void call_context::check_snapshots(span<const delivery> deliveries) {
  if (!tape_.snapshots.compare_with_originals()) return;
  // An argument that overlaps a target of `into` is read in place from here on. This call then allocates what
  // a warm one needs to keep the two apart.
  for (loan& lent : loans_) {
    array_ref original = lent.array;
    original.data = lent.original;
    const auto overlaps = [&](const delivery& item) { return may_overlap(original, item.target); };
    if (lent.original == nullptr || !lent.proxy->is_lent() || !any_of(deliveries, overlaps)) continue;
    lent.proxy->buffer->data = lent.array.data = lent.original;
    lent.snapshot = nullptr;
  }
}

/// Decides how the function's next calls read the user's memory.
DYN_CORE void call_context::learn_from_snapshots() {
  const snapshot_store& store = tape_.snapshots;
  lending before = is_watching_ ? lending::watched : lending::in_place;
  if (!is_watching_) {
    // A new plan may mean a path through the body that no call has watched.
    if (usage_.has_compiled) function_.loans.compare_exchange_strong(before, lending::watched);
  } else if (store.has_seen_write()) {
    function_.loans = lending::copied;
  } else if (store.has_watched() && !usage_.has_compiled && !has_body_thrown_) {
    function_.loans.compare_exchange_strong(before, lending::in_place);
  }
}

/// Copies whatever would still read an argument after the call. If memory runs out, those tensors are marked
/// lost rather than left to dangle.
DYN_CORE void call_context::end_loans() {
  bool out_of_memory = false;
  const auto attempt = [&](auto copy) {
    try {
      copy();
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  };
  if (any_of(results_, [](const tensor_data* result) { return result->is_lent(); }))
    attempt([&] { share_copy_among_views(); });
  for (tensor_data* result : results_) {
    if (result->is_lent() && holders(*result) > 1) attempt([&] { take_own_copy(*result); });
    tape_.recycle(result);
  }
  results_.clear();
  for (const loan& lent : loans_) {
    tensor_data& proxy = *lent.proxy;
    if (!proxy.is_lent()) {
      // It was copied earlier in the call.
    } else if (holders(*proxy.buffer) != 1) {
      attempt([&] { relocate(*proxy.buffer, lent.array, lent.snapshot); });
    } else if (holders(proxy) != 1) {
      attempt([&] { take_own_copy(proxy); });
    } else {
      idle_proxies_.push_within_room(&proxy);
      continue;
    }
    ref<tensor_data>::drop(&proxy);
  }
  loans_.clear();
  if (tape_.snapshots.is_active()) tape_.snapshots.end_call();
  if (has_something_to_learn()) learn_from_snapshots();
  if (out_of_memory) throw std::bad_alloc();
}

/// Finds where a result's elements will be when its turn comes, and lets go of any argument that it reads.
DYN_CORE void call_context::prepare_delivery(delivery& item, span<const delivery> all, ref<storage>& spare,
                                             array_ref& from) {
  if (!item.result->buffer) return;  // it is empty, or the plan wrote the target
  if (item.result->device != 0) item.result = on_host(*item.result);
  from = item.result->elements();
  if (!item.result->is_foreign()) return;
  bool overlaps = false;
  for (const delivery& other : all) overlaps = overlaps || may_share_bytes(from, other.target);
  if (overlaps) {
    const layout& view = item.result->view;
    const std::size_t bytes = static_cast<std::size_t>(volume(view.sizes)) * element_size(from.type);
    if (!spare || !spare->can_be_reused(bytes)) spare = storage::allocate(bytes);
    spare->before_write();
    const array_ref aside = locate(spare->data, from.type, dense(view.sizes, memory_order(view)));
    copier_.copy(aside, from);
    from = aside;
  }
  if (item.result->is_lent()) item.result = {};
}

DYN_CORE void call_context::finish(span<delivery> deliveries) {
  while (!moved.empty()) moved.pop_back();
  try {
    if (tape_.snapshots.is_active()) check_snapshots(deliveries);
    if (late_error_) std::rethrow_exception(std::exchange(late_error_, nullptr));
    if (spares_.size() < deliveries.size()) spares_.resize(deliveries.size());
    sources_of_deliveries_.assign(deliveries.size(), {});
    for (const delivery& item : deliveries) {
      if (item.result->pending != &tape_) require_elements("into", *item.result);
      if (outer_call != nullptr) outer_call->end_loans_of(item.target);
    }
    flush(deliveries, true);
    for (std::size_t k = 0; k < deliveries.size(); ++k)
      prepare_delivery(deliveries[k], deliveries, spares_[k], sources_of_deliveries_[k]);
  } catch (...) {
    for (delivery& item : deliveries) item.result = {};
    has_body_thrown_ = true;
    if (tape_.nodes.empty())
      end_loans();
    else
      finish({});
    throw;
  }
  const bool took_snapshots = tape_.takes_snapshots;
  // An argument that the body kept is copied before a target can overwrite it.
  if (!loans_.empty() || !results_.empty() || has_something_to_learn()) end_loans();
  for (std::size_t k = 0; k < deliveries.size(); ++k) {
    if (sources_of_deliveries_[k].data != nullptr)
      copier_.copy(deliveries[k].target, sources_of_deliveries_[k]);
    if (deliveries[k].result) tape_.recycle(deliveries[k].result.release());
  }
  // A result that is an argument has just been copied from its snapshot.
  if (took_snapshots && function_.loans == lending::in_place) tape_.snapshots.give_back_all();
}

}  // namespace dyn::detail
