// Gives the ops of a C++ statement its own kernel, where they are still together in a group.
//
// A C++ statement such as `a * b + c` has one kernel for all its ops, made from its expression type. That
// type may no longer describe the program: a variable can be reassigned, and the passes may share or fold
// ops. So the kernel is used only where the members are exactly the ops that it computes.
#pragma once

#include <dyn/plan/grouping.hpp>

namespace dyn::detail {

class statement_matcher {
  static constexpr int no_match = -1;

 public:
  statement_matcher(const program& p, grouping& groups)
      : p_(p), g_(groups), offers_(groups.members.size(), nullptr) {}

  [[gnu::cold]] void run() {
    // Readers come before their producers here, so the longest statement wins, and a member that loses its
    // last reader is known to be dead when its turn comes.
    for (id index = 0; index < g_.members.size(); ++index) {
      member& root = g_.members[index];
      const statement* offer = offer_of(index);
      for (id k = 0; k < 2 && offer != nullptr && offer->kernel == nullptr && root.operand_count == 2; ++k) {
        const id factor = g_.operands[root.first_operand + k].producer;
        if (factor != none) offers_[factor] = offer->factors[k];
      }
      leaves_.clear();
      if (root.readers != 0 || root.stored) {
        if (!folds_product(root)) {
          if (match(index, offer) == no_match) continue;
          root.kernel = offer->kernel;
        }
      }
      count_readers(root, -1);
      root.first_operand = static_cast<id>(g_.operands.size());
      root.operand_count = static_cast<id>(leaves_.size());
      g_.operands.append(leaves_);
      count_readers(root, 1);
    }
  }

 private:
  const statement* offer_of(id index) const {
    const statement* own = p_.code[g_.members[index].instruction].offer;
    return own != nullptr ? own : offers_[index];
  }

  void count_readers(const member& reader, int change) {
    for (const member_operand& operand : g_.operands.view(reader.first_operand, reader.operand_count)) {
      if (operand.producer != none)
        g_.members[operand.producer].readers += static_cast<std::uint32_t>(change);
    }
  }

  /// Lets a sum take the operands of the product that only it reads, unless that would break up a statement.
  [[gnu::cold]] bool folds_product(member& sum) {
    const instruction& i = p_.code[sum.instruction];
    if (i.what != instruction::role::reduce || i.op->fold->product == nullptr || i.operand_count != 1)
      return false;
    const id index = g_.operands[sum.first_operand].producer;
    if (index == none) return false;
    const member& product = g_.members[index];
    if (product.kernel != i.op->fold->product || product.readers != 1 || product.stored ||
        product.spans != sum.spans)
      return false;
    const bool is_long = match(index, offer_of(index)) > 1;
    leaves_.clear();
    if (!is_long) leaves_.append(g_.operands.view(product.first_operand, product.operand_count));
    return !is_long;
  }

  /// Adds the statement's operands to `leaves_`, and returns how many passes over a tile its kernel saves.
  int match(id index, const statement* offer) {
    const loop_kernel* const* next = offer != nullptr ? offer->pattern.data() : nullptr;
    return next == nullptr ? no_match : match(index, g_.members[index].spans, next);
  }

  [[gnu::cold]] int match(id index, dim_set spans, const loop_kernel* const*& next) {
    const member& op = g_.members[index];
    if (op.kernel != *next++) return no_match;
    int saved = 0;
    for (const member_operand& operand : g_.operands.view(op.first_operand, op.operand_count)) {
      if (*next == nullptr) {
        leaves_.push_back(operand);
        ++next;
        continue;
      }
      if (operand.producer == none) return no_match;
      // The kernel would repeat an op that has other readers, or that is broadcast: fine only if it is cheap.
      const member& inner = g_.members[operand.producer];
      const bool repeats = inner.readers > 1 || inner.stored || inner.spans != spans;
      const int within = repeats && (*next)->cost > 1 ? no_match : match(operand.producer, spans, next);
      if (within == no_match) return no_match;
      saved += within + (repeats ? 0 : 1);
    }
    return saved;
  }

  const program& p_;
  grouping& g_;
  list<const statement*> offers_;  // for each member that is a factor of a summed product
  list<member_operand> leaves_;
};

DYN_COLD void use_statement_kernels(const program& p, grouping& groups) {
  statement_matcher(p, groups).run();
}

}  // namespace dyn::detail
