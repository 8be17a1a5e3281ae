// Limits the memory that fusion keeps alive.
//
// An instruction that joins its reader's loop runs later than it was recorded, and its operands must wait in
// memory until then. With no limit, a sum over many batches would become one loop at the end, and keep all
// their terms. Groups are numbered as the grouper makes them: the last to run is 0.
#pragma once

#include <algorithm>
#include <dyn/plan/program.hpp>

namespace dyn::detail {

class waiting_budget {
 public:
  [[gnu::cold]] waiting_budget(const program& p, std::int64_t most_bytes)
      : p_(p), most_bytes_(most_bytes), values_(p.code.size(), {}) {
    for (const instruction& i : p.code) {
      for (const reading& read : p.operands_of(i)) values_[read.source].is_stored |= !i.is_in_loop();
    }
  }

  /// Estimates the bytes that an instruction keeps in memory. Call it in order, for each that is not an
  /// output. `is_stored` says that it will not be computed inside each of its readers' loops.
  [[gnu::cold]] void estimate(id index, bool is_stored) {
    const instruction& i = p_.code[index];
    value& own = values_[index];
    if (i.is_leaf()) return;
    own.bytes = bytes_of(i.home.sizes, i.type);
    if (i.is_in_loop() && !is_stored && !own.is_stored) own.bytes = std::min(own.bytes, kept_for(index, 0));
  }

  /// Whether the instruction may pass over the newer groups, to run in `loop`.
  [[gnu::cold]] bool allows(id index, id loop) const {
    const std::int64_t cost = cost_of(index, loop);
    if (cost == 0) return true;
    const totals& before = totals_[loop + 1];
    const bool passes_only_small_groups = now_.used - before.used <= most_bytes_;
    return passes_only_small_groups || now_.waiting - before.waiting + cost <= most_bytes_;
  }

  /// A new group begins with this instruction.
  [[gnu::cold]] void note_group(id index) {
    const instruction& i = p_.code[index];
    totals_.push_back(now_);
    now_.used += bytes_of(i.is_in_loop() ? i.domain : i.home.sizes, i.type);
    for (const reading& read : p_.operands_of(i))
      now_.used += i.is_in_loop() ? 0 : values_[read.source].bytes;
  }

  [[gnu::cold]] void note_member(id index, id loop) {
    now_.waiting += cost_of(index, loop);
    for (const reading& read : p_.operands_of(p_.code[index]))
      values_[read.source].last_reader = std::min(values_[read.source].last_reader, loop);
  }

 private:
  struct value {
    std::int64_t bytes = 0;  // in memory until it is read: its own, or else its operands'
    id last_reader = none;   // the last group to read it, of those made so far
    bool is_stored = false;
  };
  struct totals {
    std::int64_t waiting = 0;  // bytes kept for the instructions that have passed over a group
    std::int64_t used = 0;     // bytes that the first instructions of the groups work on
  };

  static std::int64_t bytes_of(const extents& sizes, dtype type) {
    constexpr std::int64_t huge = std::int64_t{1} << 36;  // over any limit, and no sum of these overflows
    return std::min(volume(sizes), huge) * static_cast<std::int64_t>(element_size(type));
  }

  /// What the instruction's operands keep in memory for it alone, if it runs in `loop`.
  std::int64_t kept_for(id index, id loop) const {
    std::int64_t bytes = 0;
    id previous = none;
    for (const reading& read : p_.operands_of(p_.code[index])) {
      const value& source = values_[read.source];
      if (std::exchange(previous, read.source) != read.source && source.last_reader > loop)
        bytes += source.bytes;
    }
    return bytes;
  }

  /// How many more bytes its operands would keep in memory, if it ran in `loop`, than its result would.
  std::int64_t cost_of(id index, id loop) const {
    const instruction& i = p_.code[index];
    if (loop + 1 >= totals_.size()) return 0;
    return std::max<std::int64_t>(kept_for(index, loop) - bytes_of(i.home.sizes, i.type), 0);
  }

  const program& p_;
  std::int64_t most_bytes_;
  list<value> values_;   // for each instruction
  list<totals> totals_;  // for each group, as they were when it was made
  totals now_;
};

}  // namespace dyn::detail
