// Matches the kernels that statements offered against the groups.
//
// A statement's type can lie, since a variable can be reassigned, and the passes may have shared or folded
// some of its ops. So a kernel is used only where the members are exactly the ops that it computes.
#pragma once

#include <dyn/backend/grouping.hpp>

namespace dyn::detail {

class statement_matcher {
 public:
  statement_matcher(const program& p, grouping& groups) : p_(p), g_(groups) {}

  [[gnu::cold]] void run() {
    // Readers come before their producers here, so the longest statement wins, and a member that loses its
    // last reader is known to be dead when its turn comes.
    for (id index = 0; index < g_.members.size(); ++index) {
      member& root = g_.members[index];
      const statement* offer = p_.code[root.instruction].offer;
      leaves_.clear();
      if (root.readers != 0 || root.stored) {
        const loop_kernel* const* next = offer != nullptr ? offer->pattern.data() : nullptr;
        if (next == nullptr || !matches(index, root.spans, next)) continue;
        root.kernel = offer->kernel;
      }
      count_readers(root, -1);
      root.first_operand = static_cast<id>(g_.operands.size());
      root.operand_count = static_cast<id>(leaves_.size());
      g_.operands.append(leaves_);
      count_readers(root, 1);
    }
  }

 private:
  void count_readers(const member& reader, int change) {
    for (const member_operand& operand : g_.operands.view(reader.first_operand, reader.operand_count)) {
      if (operand.producer != none)
        g_.members[operand.producer].readers += static_cast<std::uint32_t>(change);
    }
  }

  [[gnu::cold]] bool matches(id index, dim_set spans, const loop_kernel* const*& next) {
    const member& op = g_.members[index];
    if (op.kernel != *next++) return false;
    for (const member_operand& operand : g_.operands.view(op.first_operand, op.operand_count)) {
      if (*next == nullptr) {
        leaves_.push_back(operand);
        ++next;
        continue;
      }
      if (operand.producer == none) return false;
      // The kernel would repeat an op that has other readers, or that is broadcast: fine only if it is cheap.
      const member& inner = g_.members[operand.producer];
      const bool repeats = inner.readers > 1 || inner.stored || inner.spans != spans;
      if ((repeats && (*next)->cost > 1) || !matches(operand.producer, spans, next)) return false;
    }
    return true;
  }

  const program& p_;
  grouping& g_;
  list<member_operand> leaves_;
};

DYN_COLD void use_statement_kernels(const program& p, grouping& groups) {
  statement_matcher(p, groups).run();
}

}  // namespace dyn::detail
