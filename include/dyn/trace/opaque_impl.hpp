// Ends a graph for a callable or for control flow, and shows those to `explain` and to a profiler.
#pragma once

#include <dyn/core/locks.hpp>
#include <dyn/trace/opaque.hpp>
#include <mutex>

namespace dyn::detail {

/// The op that marks a name in a report. Reports point to it, so it is never freed.
DYN_COLD const op_info& opaque_op(std::string_view name, dtype type) {
  struct entry {
    std::string name;
    op_info info;
  };
  struct table {
    fork_safe_mutex mutex;
    list<entry*> entries;
    hash_index index;
  };
  static constinit immortal<table> known;
  static constexpr attribute_spec specs[] = {{"size", attribute_kind::size}};

  const std::uint64_t hash = std::hash<std::string_view>{}(name);
  const std::lock_guard lock(known->mutex);
  const id found = known->index.find(
      hash, [&](id i) { return known->entries[i]->name == name && known->entries[i]->info.result == type; });
  if (found != none) return known->entries[found]->info;
  known->entries.make_room(1);
  known->index.make_room(1);
  auto* fresh = new entry{std::string(name), {}};
  fresh->info = {.name = fresh->name,
                 .kind = op_kind::external,
                 .result = type,
                 .attributes = specs,
                 .infer = &given_sizes,
                 .is_opaque = true};
  known->index.insert(hash, known->entries.push_back(fresh));
  return fresh->info;
}

DYN_CORE void call_context::make_way_for(std::string_view name, span<const operand> operands, dtype type,
                                         const extents& sizes, std::source_location where) {
  where = note_op(where);
  if (allows(name))
    cut();
  else
    break_graph({name, " is disallowed in graphs"}, where);
  for (const operand& in : operands) require_elements(name, *in.tensor);
  if (observer_ == nullptr || !allows(name)) return;
  tape marker(nullptr);
  const ref<tensor_data> result =
      marker.record(opaque_op(name, type), operands, {sizes.begin(), sizes.size()}, where);
  marker.seal();
  observer_->on_graph(marker.to_graph(arguments_), nullptr);
}

DYN_CORE opaque_scope::opaque_scope(std::string_view name, span<const operand> operands, dtype type,
                                    const extents& sizes, std::source_location where)
    : run_{0, 0, volume(sizes) * static_cast<std::int64_t>(element_size(type)), nullptr, {}, name},
      recording_(this_thread.recording),
      listener_(this_thread.listener) {
  recording_->context->make_way_for(name, operands, type, sizes, where);
  this_thread.recording = nullptr;
  this_thread.listener = nullptr;
  if (listener_ == nullptr) return;
  for (const operand& in : operands) run_.bytes += bytes_of(*in.tensor);
  run_.start = now();
}

DYN_CORE opaque_scope::~opaque_scope() {
  this_thread.recording = recording_;
  this_thread.listener = listener_;
  if (listener_ == nullptr) return;
  run_.finish = now();
  DYN_VIRTUAL(listener_, kernel_listener::on_kernel)(run_);
}

}  // namespace dyn::detail
