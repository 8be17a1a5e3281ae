// Records and runs opaque nodes.
#pragma once

#include <cstring>
#include <dyn/core/locks.hpp>
#include <dyn/kernel/loop.hpp>
#include <dyn/trace/call.hpp>
#include <dyn/trace/opaque.hpp>
#include <dyn/trace/tape.hpp>
#include <mutex>

namespace dyn::detail {

DYN_COLD void deferred_call::run(const array_ref& out, span<const array_ref> in) {
  std::vector<any_tensor> operands(failure_ || access::handle(result_) ? 0 : in.size());
  for (std::size_t k = 0; k < operands.size(); ++k)
    access::handle(operands[k]) =
        copies_operands_ ? copy_of(in[k], row_major(in[k].sizes.size())) : view_of(in[k]);
  loop_runner().copy(out, on_host(result_for(operands))->elements());
}

DYN_COLD const tensor_data& deferred_call::result_for(std::span<const any_tensor> in) {
  if (failure_) std::rethrow_exception(failure_);
  if (!access::handle(result_)) {
    const scoped_value modes(this_thread.modes, modes_);
    const scoped_value overrides(this_thread.overrides_disabled, overrides_disabled_);
    try {
      result_ = call(in);
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
  }
  return access::data(result_);
}

/// The op for a name and a result type. A wrapper made anew in each call must find the same one, or every
/// call would be a new graph; and plans point to it, so it is never freed.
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
                 .scalar_types = {dtype::int64},
                 .run =
                     [](const external_call& job) {
                       void* call = nullptr;
                       std::memcpy(static_cast<void*>(&call), job.in[0].data, sizeof(void*));
                       static_cast<deferred_call*>(call)->run(job.out, job.in.subspan(1));
                     },
                 .may_throw = true,
                 .is_opaque = true};
  known->index.insert(hash, known->entries.push_back(fresh));
  return fresh->info;
}

DYN_COLD tensor_handle record_opaque(std::string_view name, dtype type, const extents& sizes,
                                     owned<deferred_call> call, span<operand> operands,
                                     std::source_location where) {
  tape& recording = *this_thread.recording;
  const void* address = call.get();
  operands[0] = {};
  std::memcpy(&operands[0].bits, static_cast<const void*>(&address), sizeof(void*));
  recording.calls.make_room(1);
  tensor_handle result = dispatch(opaque_op(name, type), operands, {sizes.begin(), sizes.size()}, where);
  if (result.data->pending == &recording) recording.calls.push_within_room(call.release());
  return result;
}

}  // namespace dyn::detail
