// Recycles the buffers of results that the caller has dropped.
#pragma once

#include <dyn/targets/cpu/passes/passes.hpp>

namespace dyn::detail {

/// A result gets a header of its own, which holds the block. So the caller is its only holder and can update
/// it in place, and the plan sees that the block is free once the header has gone, on whatever thread.
template <class = void>
class recycling_memory final : public static_memory {
  static constexpr std::size_t most_blocks = 4;
  struct blocks {
    ref<storage> all[most_blocks];
    std::size_t oldest = 0;
  };

 public:
  explicit recycling_memory(const fused_layout& plan) {
    id count = 0;
    for (const plan_buffer& buffer : plan.buffers)
      positions_.push_back(buffer.where == plan_buffer::place::output ? count++ : none);
    returned_ = std::vector<blocks>(count);
  }

  ref<storage> result(id buffer, std::size_t bytes) override {
    // The thread's pool recycles these already.
    if (sizeof(storage) + buffer_alignment + bytes <= block_pool::largest) return storage::allocate(bytes);
    ref<storage>& block = choose(returned_[positions_[buffer]], bytes);
    if (!fits(block, bytes)) {
      const std::size_t slack = block ? bytes / 8 : 0;  // a size that has changed may change again
      block = {};
      block = storage::allocate(bytes + slack);
    }
    block->was_needed = true;
    ref<storage> header = storage::wrap(block->data, storage::ownership::owned);
    header->capacity = bytes;
    header->keeper = block;
    return header;
  }

  void give_back_unneeded() override {
    arena.give_back_if_unneeded();
    for (blocks& known : returned_) give_back_if_unneeded(known.all);
  }

 private:
  static bool fits(const ref<storage>& block, std::size_t bytes) {
    return block && block->capacity >= bytes && block->capacity / 4 <= bytes;
  }

  /// A free block that fits, or else any free one, or else an empty place.
  static ref<storage>& choose(blocks& known, std::size_t bytes) {
    ref<storage>* chosen = nullptr;
    for (ref<storage>& block : known.all) {
      if (block && holders(*block) != 1) continue;
      if (fits(block, bytes)) return block;
      if (chosen == nullptr || (block && !*chosen)) chosen = &block;
    }
    // If the caller holds them all, it is likely to go on doing so, and the oldest is forgotten.
    return chosen != nullptr ? *chosen : known.all[known.oldest++ % most_blocks] = {};
  }

  list<id> positions_;  // of each output buffer in `returned_`
  std::vector<blocks> returned_;
};

DYN_LAZY DYN_COLD owned<static_memory> new_static_memory(const fused_layout& plan) {
  return make_owned<recycling_memory<>>(plan);
}

DYN_LAZY DYN_COLD void describe_static_memory(fused_layout& plan) {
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
