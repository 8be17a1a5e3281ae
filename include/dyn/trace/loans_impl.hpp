// The caller's memory in a compiled call: arrays that are lent to the body, and those that `into` writes.
#pragma once

#include <cstring>
#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

DYN_COLD call_context::~call_context() {
  for (const tensor_data* proxy : idle_proxies_) delete proxy;
}

DYN_CORE ref<tensor_data> call_context::lend(const array_ref& array, const void* fixed_sizes) {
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
  loans_.push_within_room({proxy, array});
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
    if (old == nullptr && tape_.aliases.empty()) continue;
    retired_[k] = old != nullptr && old->is_exclusive() ? old->buffer : ref<storage>();
  }
}

/// Tells the plan where the results are going.
DYN_CORE void call_context::aim_at(span<delivery> deliveries) {
  if (retired_.size() < outputs_.size()) retired_.resize(outputs_.size());
  for (std::size_t k = 0; k < outputs_.size(); ++k) outputs_[k].spare = &retired_[k];
  bool may_write_targets = tape_.aliases.empty() && loans_are_private();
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

/// Moves a lent array for the sake of views that nobody tracks. They keep their strides, so its gaps stay
/// too.
DYN_COLD void relocate(storage& lent, const array_ref& array) {
  lent.kind = storage::ownership::lost;
  const auto [first, last] = byte_range(array);
  lent.keeper = storage::allocate(static_cast<std::size_t>(last - first));
  array_ref from = array;
  for (std::size_t d = 0; d < from.sizes.size(); ++d)
    from.sizes[d] = from.strides[d] == 0 ? std::min<std::int64_t>(from.sizes[d], 1) : from.sizes[d];
  array_ref to = from;
  to.data = lent.keeper->data + (array.data - first);
  loop_runner().copy(to, from);
  std::uint64_t bytes = element_size(array.type);
  for (const std::int64_t size : from.sizes) bytes *= static_cast<std::uint64_t>(size);
  this_thread.bytes_copied += bytes;
  lent.data = to.data;
  lent.kind = storage::ownership::borrowed;
}

DYN_COLD void call_context::end_loan(const storage& buffer) {
  for (const loan& lent : loans_) {
    if (lent.proxy->buffer.get() == &buffer) relocate(*lent.proxy->buffer, lent.array);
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
  for (tensor_data* result : results_) {
    if (result->is_lent() && holders(*result) > 1) attempt([&] { take_own_copy(*result); });
    tape_.recycle(result);
  }
  results_.clear();
  for (const loan& lent : loans_) {
    tensor_data& proxy = *lent.proxy;
    if (!proxy.is_lent()) {
      // `end_loan` has seen to it.
    } else if (holders(*proxy.buffer) != 1) {
      attempt([&] { relocate(*proxy.buffer, lent.array); });
    } else if (holders(proxy) != 1) {
      attempt([&] { take_own_copy(proxy); });
    } else {
      idle_proxies_.push_within_room(&proxy);
      continue;
    }
    ref<tensor_data>::drop(&proxy);
  }
  loans_.clear();
  if (out_of_memory) throw std::bad_alloc();
}

/// Finds where a result's elements will be when its turn comes, and lets go of any argument that it reads.
DYN_CORE void call_context::prepare(delivery& item, span<const delivery> all, ref<storage>& spare,
                                    array_ref& from) {
  if (!item.result->buffer) return;  // it is empty, or the plan wrote the target
  if (item.result->device != 0) item.result = on_host(*item.result);
  from = item.result->elements();
  if (!item.result->is_foreign()) return;
  bool overlaps = false;
  for (const delivery& other : all) overlaps = overlaps || may_overlap(from, other.target);
  if (overlaps) {
    const layout& view = item.result->view;
    const std::size_t bytes = static_cast<std::size_t>(volume(view.sizes)) * element_size(from.type);
    if (!spare || holders(*spare) != 1 || spare->capacity < bytes) spare = storage::allocate(bytes);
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
    if (spares_.size() < deliveries.size()) spares_.resize(deliveries.size());
    sources_of_deliveries_.assign(deliveries.size(), {});
    for (const delivery& item : deliveries) {
      if (item.result->pending != &tape_) require_elements("into", *item.result);
    }
    flush(deliveries, true);
    for (std::size_t k = 0; k < deliveries.size(); ++k)
      prepare(deliveries[k], deliveries, spares_[k], sources_of_deliveries_[k]);
  } catch (...) {
    for (delivery& item : deliveries) item.result = {};
    if (tape_.nodes.empty())
      end_loans();
    else
      finish({});
    throw;
  }
  // An argument that the body kept is copied before a target can overwrite it.
  if (!loans_.empty() || !results_.empty()) end_loans();
  for (std::size_t k = 0; k < deliveries.size(); ++k) {
    if (sources_of_deliveries_[k].data != nullptr)
      copier_.copy(deliveries[k].target, sources_of_deliveries_[k]);
    if (deliveries[k].result) tape_.recycle(deliveries[k].result.release());
  }
}

}  // namespace dyn::detail
