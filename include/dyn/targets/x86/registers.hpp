// Gives the values of a machine function their vector registers, while its ops are encoded in order.
//
// When none is free, the value whose next use is furthest away is spilled (Belady's rule). A value that is
// still needed is always in a register, or in its *home*, or in both. The home is a spill slot in the frame,
// or for a constant its place beside the code.
#pragma once

#include <array>
#include <dyn/targets/x86/encoding.hpp>

namespace dyn::detail::x86 {

class register_allocator {
 public:
  static constexpr int no_register = -1;
  /// The first vectors that a loop carries stay in registers between turns, and the others in the
  /// frame.
  static constexpr std::size_t carried_registers = 12;

  struct content {
    id value = none;
    bool is_saved = false;  // its home has it too
  };
  using state = std::array<content, register_file::most>;

  /// Writes the constants, which come before the code. The slots for spilled values lie in the frame, from
  /// `first_slot` on.
  [[gnu::cold]] register_allocator(const machine_fn& fn, assembler& out, Xbyak::Reg64 frame,
                                   std::size_t first_slot)
      : fn_(fn),
        out_(out),
        frame_(frame),
        frame_bytes_(round_up(first_slot, vector_bytes_)),
        values_(fn.ops.size(), {}) {
    for (const list<id>* ops : {&fn.each_call, &fn.each_row}) note_uses(*ops);
    for (const machine_body& body : fn.bodies) note_uses(body.ops);
  }

  std::size_t frame_bytes() const { return frame_bytes_; }
  Xbyak::Xmm whole(int number) const { return vector_register(number, vector_bytes_); }

  /// Starts a list of ops, with no value in a register.
  [[gnu::cold]] void begin(span<const id> ops) {
    registers_ = {};
    pinned_ = 0;
    later_uses_.assign(3 * ops.size(), none);
    for (auto at = static_cast<id>(ops.size()); at-- > 0;) {
      const id* const operands = fn_.ops[ops[at]].operands;
      for (std::size_t k = 0; k < 3 && operands[k] != none; ++k)
        later_uses_[3 * std::size_t{at} + k] = values_[operands[k]].next_use;
      for (std::size_t k = 0; k < 3 && operands[k] != none; ++k) {
        value_facts& read = values_[operands[k]];
        if (std::exchange(read.next_use, at) == none) read.last_use = at;
      }
    }
  }

  /// Starts op number `at` of that list.
  [[gnu::cold]] void advance(id at, const machine_op& op) {
    now_ = at;
    in_use_ = pinned_;
    for (std::size_t k = 0; k < 3 && op.operands[k] != none; ++k) {
      values_[op.operands[k]].next_use = later_uses_[3 * std::size_t{at} + k];
      if (const int held = register_of(op.operands[k]); held != no_register) in_use_ |= 1U << held;
    }
  }

  /// Ends an op, which has computed `value` unless that is `none`.
  [[gnu::cold]] void finish(const machine_op& op, id value) {
    if (value != none && values_[value].outlives_its_list) save(register_of(value));
    for (const id operand : op.operands) {
      if (operand == none || values_[operand].next_use != none || values_[operand].outlives_its_list)
        continue;
      if (values_[operand].home != none) free_slots_.push_back(std::exchange(values_[operand].home, none));
    }
  }

  [[gnu::cold]] int register_of(id value) const {
    for (int each = 0; each < count_; ++each) {
      if (registers_[each].value == value) return each;
    }
    return no_register;
  }
  bool is_last_use(id value) const {
    const value_facts& about = values_[value];
    return about.next_use == none || (about.next_use >= skipped_first_ && about.last_use < skipped_last_);
  }
  /// The ops from `first` up to `last` do not run after the current one, so what only they read is dead.
  void skip(id first, id last) { skipped_first_ = first, skipped_last_ = last; }

  /// The register of an operand, into which it is loaded if need be.
  [[gnu::cold, gnu::noinline]] int use(id value) {
    int held = register_of(value);
    if (held == no_register) load(held = take(), value);
    return held;
  }

  /// The register of an operand, or none if it is better read from its home.
  [[gnu::cold]] int use_unless_rare(id value) {
    constexpr id soon = 4;  // ops: the next vector of a turn
    const bool is_worth_loading = !is_last_use(value) && values_[value].next_use - now_ <= soon;
    return is_worth_loading && cheapest().cost == 0 ? use(value) : register_of(value);
  }

  /// A register for the op's value. With `reads_first`, the op reads its operands before it writes.
  [[gnu::cold, gnu::noinline]] int define(id value, bool reads_first = true) {
    for (int each = 0; each < count_ && reads_first; ++each) {
      if (!is_live(registers_[each])) in_use_ &= ~(1U << each);
    }
    return replace(take(), value);
  }
  /// The value takes a register whose content is no longer needed.
  int replace(int held, id value) {
    registers_[held] = {value, false};
    return held;
  }

  /// Gives a new register the operand `from`, as `value`.
  [[gnu::cold]] int copy(id from, id value, bool reads_first = true) {
    const int source = register_of(from);
    if (source != no_register && is_last_use(from) && reads_first) return replace(source, value);
    const int target = define(value, reads_first);
    if (source != no_register)
      out_.vmovaps(whole(target), whole(source));
    else
      out_.vmovaps(whole(target), home(from));
    return target;
  }

  [[gnu::cold, gnu::noinline]] Xbyak::Address home(id value, id bytes_on = 0) const {
    const id offset = values_[value].home + bytes_on;
    if (fn_.ops[value].runs != level::never) return out_.ptr[frame_ + offset];
    return out_.ptr[out_.rip + static_cast<const void*>(out_.getCode() + offset)];
  }

  /// Makes sure that an operand is in its home.
  void send_home(id value) {
    if (const int held = register_of(value); held != no_register) save(held);
  }

  /// Spills every live value, since a call of a function may overwrite all the registers.
  [[gnu::cold]] void empty_all() {
    for (int each = 0; each < count_; ++each) {
      if (is_live(registers_[each])) save(each);
    }
    registers_ = {};
    in_use_ = 0;
  }

  /// A register that the current op may overwrite.
  int temporary() { return take(); }

  /// The offset of memory in the frame that no spill uses.
  id reserve(std::size_t vectors) {
    return static_cast<id>(std::exchange(frame_bytes_, frame_bytes_ + vectors * vector_bytes_));
  }

  /// Gives `value` the place in which the turn before has left vector number `which`.
  [[gnu::cold]] void receive(id value, std::size_t which) {
    if (which < carried_registers) {
      replace(static_cast<int>(which), value);
      return;
    }
    values_[value].home = carried_slot(which);
    values_[value].outlives_its_list = true;  // so that no other value takes the slot
  }
  /// Leaves an operand for the next turn, as carried vector number `which`. Only other such ops may follow.
  [[gnu::cold]] void hand_on(id value, std::size_t which) {
    if (which >= carried_registers)
      return out_.vmovaps(out_.ptr[frame_ + carried_slot(which)], whole(use(value)));
    const auto number = static_cast<int>(which);
    pinned_ |= 1U << number;
    in_use_ |= pinned_;
    if (registers_[number].value == value) return;
    if (is_live(registers_[number])) {
      const int spare = take();
      out_.vmovaps(whole(spare), whole(number));
      registers_[spare] = registers_[number];
    }
    registers_[number] = {};
    if (const int held = register_of(value); held != no_register)
      out_.vmovaps(whole(number), whole(held));
    else
      out_.vmovaps(whole(number), home(value));
  }

  const state& current() const { return registers_; }
  void restore(const state& earlier) { registers_ = earlier; }

  /// Moves the values to where another branch has left them.
  [[gnu::cold]] void conform(const state& wanted) {
    for (int each = 0; each < count_; ++each) {
      const int held = is_live(wanted[each]) ? register_of(wanted[each].value) : no_register;
      if (held == no_register || is_live(registers_[each])) continue;
      out_.vmovaps(whole(each), whole(held));
      registers_[each] = std::exchange(registers_[held], {});
    }
    for (int each = 0; each < count_; ++each) {
      const bool stays = registers_[each].value == wanted[each].value;
      if (is_live(registers_[each]) && (!stays || wanted[each].is_saved)) save(each);
      if (!stays) registers_[each] = {};
    }
    for (int each = 0; each < count_; ++each) {
      if (is_live(wanted[each]) && registers_[each].value == none) load(each, wanted[each].value);
    }
    registers_ = wanted;
  }

 private:
  struct value_facts {
    id next_use = none, last_use = none;
    id home = none;  // the offset of a constant in the code, or of a slot in the frame
    bool outlives_its_list = false;
  };
  struct choice {
    int number;
    double cost;
  };

  [[gnu::cold]] void note_uses(span<const id> ops) {
    for (const id reader : ops) {
      for (const id operand : fn_.ops[reader].operands) {
        if (operand == none || fn_.ops[operand].runs == fn_.ops[reader].runs) continue;
        if (!std::exchange(values_[operand].outlives_its_list, true) && fn_.ops[operand].runs == level::never)
          write_constant(operand);
      }
    }
  }

  [[gnu::cold]] void write_constant(id value) {
    const machine_op& op = fn_.ops[value];
    values_[value].home = static_cast<id>(out_.getSize());
    for (std::size_t word = 0; word < fn_.registers.words(); ++word) {
      out_.dd(static_cast<std::uint32_t>(op.code == mnemonic::constant ? op.bits >> (word % 2 * 32)
                                                                       : op.bits >> (word * 4) & 0xf));
    }
  }

  /// The place in the frame of a carried vector that has no register. It is never a spill slot, since those
  /// are reused.
  id carried_slot(std::size_t which) {
    while (carried_slots_.size() <= which - carried_registers) carried_slots_.push_back(reserve(1));
    return carried_slots_[which - carried_registers];
  }

  bool is_live(content held) const { return held.value != none && !is_last_use(held.value); }

  /// The register that costs least to empty. Saving a value costs more than loading it again.
  [[gnu::cold]] choice cheapest() const {
    choice best{no_register, 1e9};
    for (int each = 0; each < count_ && best.cost != 0; ++each) {
      const content held = registers_[each];
      if ((in_use_ >> each & 1) != 0) continue;
      const double cost =
          !is_live(held) ? 0 : (held.is_saved ? 1.0 : 4.0) / (values_[held.value].next_use - now_ + 1);
      if (cost < best.cost) best = {each, cost};
    }
    return best;
  }

  [[gnu::cold]] int take() {
    const int chosen = cheapest().number;
    if (is_live(registers_[chosen])) save(chosen);
    registers_[chosen] = {};
    in_use_ |= 1U << chosen;
    return chosen;
  }

  [[gnu::cold]] void load(int number, id value) {
    out_.vmovaps(whole(number), home(value));
    registers_[number] = {value, true};
  }

  [[gnu::cold]] void save(int number) {
    content& held = registers_[number];
    if (std::exchange(held.is_saved, true)) return;
    id& slot = values_[held.value].home;
    if (slot == none) slot = free_slots_.empty() ? reserve(1) : free_slots_.pop_back();
    out_.vmovaps(home(held.value), whole(number));
  }

  const machine_fn& fn_;
  int count_ = fn_.registers.count();
  std::size_t vector_bytes_ = fn_.registers.bytes;
  assembler& out_;
  Xbyak::Reg64 frame_;
  std::size_t frame_bytes_;
  list<value_facts> values_;
  list<id> later_uses_;  // for each operand of each op, the next op that reads its value
  list<id> free_slots_, carried_slots_;
  state registers_;
  unsigned in_use_ = 0;  // a bit for each register that the current op reads or writes
  unsigned pinned_ = 0;  // a bit for each register that holds a value for the next turn
  id now_ = 0, skipped_first_ = 0, skipped_last_ = 0;
};

}  // namespace dyn::detail::x86
