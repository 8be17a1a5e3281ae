// Gives the temporaries of a plan with fixed sizes their offsets: the largest first, each in the first gap
// that is free for as long as it lives (Y. Pisarchyk and J. Lee, "Efficient memory management for deep neural
// net inference", 2020). An output that is yet to be written counts as a gap too: it is then a *host*, and
// the temporaries in it are its *guests*.
#pragma once

#include <algorithm>
#include <dyn/plan/fused_plan.hpp>

namespace dyn::detail {

class temporary_packer {
  using place = plan_buffer::place;
  /// The search takes time for each pair of blocks. Smaller outputs are not worth trying as hosts.
  static constexpr std::size_t most_blocks = 1024, least_host_bytes = 65536, many_hosts = 6;

  /// Memory from `start` to `end`, in an address space that has the hosts and then the workspace.
  struct block {
    id buffer;
    id first_step, last_step;
    std::size_t start, end;
  };

 public:
  explicit temporary_packer(fused_layout& plan) : plan_(plan) {}

  [[gnu::cold]] void run() {
    list<block> waiting;
    list<id> block_of(plan_.buffers.size(), none);
    for (id index = 0; index < plan_.buffers.size(); ++index) {
      const plan_buffer& buffer = plan_.buffers[index];
      if (buffer.where == place::output) add_host(index);
      if (buffer.where != place::temporary) continue;
      if (simplest(buffer.elements).is_symbolic() || waiting.size() == most_blocks) return;
      block_of[index] = buffer.overwrites != none
                            ? block_of[buffer.overwrites]
                            : waiting.push_back({index, buffer.first_step, 0, 0,
                                                 round_up(bytes(buffer), buffer_alignment)});
      waiting[block_of[index]].last_step = buffer.last_step;
    }
    for (; !waiting.empty(); waiting.pop_back()) {
      // Of equal ones, the longest-lived has the first choice.
      block* const next =
          std::max_element(waiting.begin(), waiting.end(), [](const block& a, const block& b) {
            return a.end != b.end ? a.end < b.end : a.last_step - a.first_step < b.last_step - b.first_step;
          });
      std::swap(*next, waiting.back());
      place_block(waiting.back());
    }
    for (plan_buffer& buffer : plan_.buffers) {
      if (buffer.overwrites == none) continue;
      buffer.host = plan_.buffers[buffer.overwrites].host;
      buffer.offset = plan_.buffers[buffer.overwrites].offset;
    }
    plan_.is_packed = true;
  }

 private:
  static std::size_t bytes(const plan_buffer& buffer) {
    return static_cast<std::size_t>(hint(buffer.elements)) * element_size(buffer.type);
  }

  /// An output that may take an input's memory is in use from the start.
  void add_host(id index) {
    const plan_buffer& output = plan_.buffers[index];
    if (output.donor_count != 0 || simplest(output.elements).is_symbolic() ||
        bytes(output) < least_host_bytes || element_size(output.type) < sizeof(float) ||
        placed_.size() >= most_blocks)
      return;
    const std::size_t end = workspace_start_ + bytes(output) / buffer_alignment * buffer_alignment;
    hosts_.push_back({index, output.first_step, none, workspace_start_, end});
    placed_.push_back(hosts_.back());
    placed_.push_back({none, 0, none, end, end});  // no block may span two hosts
    workspace_start_ = end;
    host_alignment_ = std::min(host_alignment_, element_size(output.type));
  }

  [[gnu::cold]] void place_block(block next) {
    plan_buffer& buffer = plan_.buffers[next.buffer];
    const std::size_t size = next.end;
    // A host may be the target of `into`, which is aligned only for its own type, and must be unchanged if
    // the call fails. A host that has a guest before the last check must therefore be copied to its target.
    // That is allowed only with many hosts, which are likely a model's gradients and have no targets.
    const bool may_be_guest = size != 0 &&
                              (next.first_step >= plan_.first_safe_step || hosts_.size() >= many_hosts) &&
                              element_size(buffer.type) <= host_alignment_;
    next.start = may_be_guest ? 0 : workspace_start_;
    for (const block& other : placed_) {
      if (other.first_step > next.last_step || other.last_step < next.first_step) continue;
      if (other.start >= next.start + size) break;
      next.start = std::max(next.start, other.end);
    }
    next.end = next.start + size;
    std::size_t at = placed_.push_back(next);
    for (; at > 0 && placed_[at - 1].start > next.start; --at) std::swap(placed_[at - 1], placed_[at]);

    for (const block& host : hosts_) {
      if (next.start >= host.end) continue;
      buffer.host = host.buffer;
      buffer.offset = next.start - host.start;
      id& first = plan_.buffers[host.buffer].first_guest_step;
      first = std::min(first, next.first_step);
      return;
    }
    buffer.offset = next.start - workspace_start_;
    plan_.packed_bytes = std::max(plan_.packed_bytes, buffer.offset + size);
  }

  fused_layout& plan_;
  list<block> hosts_;
  list<block> placed_;  // in the order of their starts
  std::size_t workspace_start_ = 0;
  std::size_t host_alignment_ = buffer_alignment;
};

DYN_COLD void pack_temporaries(fused_layout& plan) { temporary_packer(plan).run(); }

}  // namespace dyn::detail
