// Assignments in a trace, and what the tape keeps so that a graph which fails can undo them.
//
// The tape cannot reach a variable. So after an op that may fail, a variable that is changed gets a handle of
// its own, an alias, which the tape can turn back into the old value.
#pragma once

#include <dyn/trace/dispatch.hpp>
#include <dyn/trace/record_impl.hpp>

namespace dyn::detail {

DYN_CORE void tape::keep_old_value(tensor_data& old) {
  if (old.pending.load(std::memory_order_relaxed) != nullptr || find_input(&old) != none) return;
  kept_.push_back(&old);
  old.refs.fetch_add(1, std::memory_order_relaxed);
  count_held(old);
}

DYN_CORE void tape::note_assignment(const tensor_handle& old, tensor_handle& value) {
  const auto owner_of = [](const tensor_handle& handle) {
    return handle.data ? handle.data->pending.load(std::memory_order_acquire) : nullptr;
  };
  const tape *const old_owner = owner_of(old), *const new_owner = owner_of(value);
  if ((old_owner != nullptr && old_owner != this) || (new_owner != nullptr && new_owner != this)) return;
  const bool keeps_data = old.data.get() == value.data.get();
  if (new_owner == this && old_owner == nullptr && old.data) note_replaced(*old.data);
  if (risky_ops != 0 ? !keeps_data || old.past.held() != value.past.held()
                     : can_fail && new_owner == this && !keeps_data)
    return add_alias(old, value);
  // Only running out of memory can stop the graph now, which undoes just the ops that were not reached.
  if (new_owner != this || keeps_data || !old.data) return;
  const tensor_data& fresh = *value.data;
  if (holders(fresh) > 2 || nodes[fresh.node].result != &fresh) return;
  keep_old_value(*old.data);
  // A variable that is given an earlier result must not lead back to itself.
  if (old_owner == nullptr || old.data->node < fresh.node) nodes[fresh.node].replaces = old.data.get();
}

DYN_CORE void tape::add_alias(const tensor_handle& old, tensor_handle& value) {
  tensor_data& before = old.data ? *old.data : empty_tensor(value.data->type);
  const tensor_data& after = value.data ? *value.data : empty_tensor(before.type);
  const bool changes_history = risky_ops != 0 && old.past.held() != value.past.held();
  aliases.make_room(1);
  make_room(0, 0);
  if (changes_history && spare_histories_.empty()) {
    spare_histories_.make_room(aliases.size() + 1);  // so that recycling cannot fail
    spare_histories_.push_within_room(new undoable_history);
  }
  if (old.data) keep_old_value(before);

  // Nothing below can throw.
  tensor_data* const own = new_result(after.type);
  own->pending.store(after.pending.load(std::memory_order_relaxed), std::memory_order_relaxed);
  own->node = after.node;
  own->device = after.device;
  own->lost = after.lost;
  own->view = after.view;
  own->buffer = after.buffer;
  undoable_history* const past = changes_history ? spare_histories_.pop_back() : nullptr;
  aliases.push_within_room({{own, &before}, nodes.size(), past});
  value.data = ref<tensor_data>::adopt(own);
  if (past == nullptr) return;
  past->current = ref<history>::share(value.past.get());
  past->before = old.past;
  value.past = ref<history>::share(past);
}

DYN_CORE void tape::drop_unused_values() {
  // The latest come first, since each may hold the one before it.
  for (std::size_t k = aliases.size(); k-- > 0;) {
    const alias& change = aliases[k];
    if (holders(*change.result) == 1) change.result->buffer = {};
    if (change.past != nullptr && holders(*change.past) == 1) change.past->current = change.past->before = {};
  }
  if (companion != nullptr) DYN_VIRTUAL(companion, tape_companion::drop_unused)();
  // An input is held once for the plan, which may overwrite it if that is the only reference.
  for (std::size_t k = 0; k < kept_.size();) {
    if (find_input(kept_[k]) == none) {
      ++k;
    } else {
      std::swap(kept_[k], kept_.back());
      ref<tensor_data>::drop(kept_.pop_back());
    }
  }
}

DYN_CORE void tape::clear_aliases() {
  for (const alias& change : aliases) {
    if (change.past != nullptr) change.past->before = {};
  }
  for (const alias& change : aliases) {
    change.result->pending.store(nullptr, std::memory_order_release);
    recycle(change.result);
    if (change.past == nullptr) continue;
    if (holders(*change.past) == 1 && spare_histories_.has_room()) {
      change.past->current = {};
      spare_histories_.push_within_room(change.past);
    } else {
      ref<history>::drop(change.past);
    }
  }
  aliases.clear();
}

DYN_CORE void assign_any(tensor_handle& handle, tensor_handle&& value) {
  if (this_thread.recording != nullptr) this_thread.recording->note_assignment(handle, value);
  handle = std::move(value);
}

DYN_CORE void assign(tensor_handle& handle, tensor_handle&& value) {
  tape* const recording = this_thread.recording;
  if (recording == nullptr || handle.past.held() != nullptr || value.past.held() != nullptr || !handle.data ||
      !value.data || !recording->note_next_value(*handle.data, *value.data))
    return assign_any(handle, std::move(value));
  ref<tensor_data> old = std::exchange(handle.data, std::move(value.data));
  recording->let_go(old);
}

DYN_CORE void assign_update(tensor_handle& handle, tensor_handle&& value) {
  if (handle.past && !value.past && handle.past->is_leaf()) value.past = handle.past;
  assign(handle, std::move(value));
}

DYN_CORE void assign_erased(tensor_handle& handle, tensor_handle&& value) {
  // The library fills and empties many such handles of its own, and takes an empty one for no tensor at all.
  if (handle.data && value.data && may_be_undone()) this_thread.recording->note_assignment(handle, value);
  handle = std::move(value);
}

DYN_CORE void keep_for_undo(tensor_handle& emptied, const tensor_handle& old) noexcept {
  tape& recording = *this_thread.recording;
  if (!old.data || !recording.may_precede_failure(*old.data)) return;
  try {
    recording.note_assignment(old, emptied);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a move cannot throw, so it stays done
  }
}

}  // namespace dyn::detail
