// Recycles the buffers of results that the caller has dropped.
#pragma once

#include <dyn/passes/passes.hpp>

namespace dyn::detail {

// A result gets a header of its own that holds the block. So the caller is its only holder and can update it
// in place, and the plan sees that the block is free when the header has gone, on whatever thread.
DYN_CORE ref<storage> recycle_result(result_buffers& returned, std::size_t bytes) {
  if (sizeof(storage) + buffer_alignment + bytes <= block_pool::largest) return storage::allocate(bytes);
  ref<storage>* chosen = nullptr;
  for (ref<storage>& block : returned.blocks) {
    if (block && holders(*block) != 1) continue;
    if (chosen == nullptr || (block && !*chosen)) chosen = &block;
    if (!block || block->capacity < bytes || block->capacity / 4 > bytes) continue;
    chosen = &block;
    break;
  }
  // The caller holds them all, and may go on doing so.
  if (chosen == nullptr) *(chosen = &returned.blocks[returned.oldest++ % std::size(returned.blocks)]) = {};
  ref<storage>& block = *chosen;
  if (!block || block->capacity < bytes || block->capacity / 4 > bytes) {
    const std::size_t slack = block ? bytes / 8 : 0;  // a size that has changed may change again
    block = {};
    block = storage::allocate(bytes + slack);
  }
  ref<storage> result = storage::wrap(block->data, storage::ownership::owned);
  result->capacity = bytes;
  result->keeper = block;
  return result;
}

DYN_COLD void describe_static_memory(fused_layout& plan) {
  list<std::size_t> results(plan.steps.size(), 0), temporaries(plan.steps.size(), 0);
  for (const plan_buffer& buffer : plan.buffers) {
    if (buffer.first_step == none) continue;
    if (buffer.where == plan_buffer::place::output) ++results[buffer.first_step];
    if (buffer.where == plan_buffer::place::temporary) ++temporaries[buffer.first_step];
  }
  for (std::size_t s = 0; s < plan.steps.size(); ++s) {
    if (results[s] + temporaries[s] == 0) continue;
    plan.steps[s].info.passes.push_back(
        join({"static-memory: it writes ", temporaries[s], " in the plan's own arena and ", results[s],
              " in recycled buffers"}));
  }
}

}  // namespace dyn::detail
