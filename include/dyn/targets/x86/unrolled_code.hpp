// The machine code of an unrolled function.
//
// It has three lists of ops: one loads the carried values, the next is a turn, and the last stores them.
#pragma once

#include <bit>
#include <dyn/targets/x86/op_emitter.hpp>
#include <dyn/targets/x86/op_selector.hpp>

namespace dyn::detail::x86 {

template <class = void>
class turn_selector : op_selector {
 public:
  explicit turn_selector(const unrolled_fn& fn)
      : op_selector(fn.operands, fn.body, fn.results), unrolled_(fn) {
    results_replace_inputs_ = false;
    on_bad_index_ = mnemonic::give_up;
    // Wider registers would only slow down a function that cannot fill them.
    if (fn.most_lanes >= simd::packet_bytes / 4) out_.registers.bytes = simd::packet_bytes;
    analyse();
  }

  /// The lanes of one vector. Without a batch, all hold the same.
  std::size_t least_lanes() const {
    return out_.registers.words() / (unrolled_.most_lanes <= 4 || wide_ops_ > narrow_ops_ ? 2 : 1);
  }
  /// How many vectors of `least_lanes` a turn should take at once. `single` is the function for one.
  std::size_t interleaved(const machine_fn& single) const {
    return std::bit_floor(std::max<std::size_t>(
        1, std::min({vectors::most_interleaved, unrolled_.most_lanes / least_lanes(),
                     most_live_vectors / 2 / most_live(single.ops, single.bodies[1])})));
  }

  /// Selects the instructions for turns of `lanes` lanes. It can be called only once.
  [[gnu::cold]] machine_fn run(std::size_t lanes) {
    add_list(lanes, [&] { hand_on(&unrolled_fn::carry::load); });
    add_list(lanes, [&] {
      receive();
      select_all();
      for (const id condition : unrolled_.requirements) add_exit(mnemonic::give_up, condition, true);
      hand_on(&unrolled_fn::carry::next);
    });
    add_list(lanes, [&] {
      receive();
      for (const unrolled_fn::carry& each : unrolled_.carries)
        mover_->write(fn_.ops[each.load].index, operands_[fn_.ops[each.load].index], values_[each.load]);
    });
    drop_dead_ops(out_);
    return std::move(out_);
  }

 private:
  template <class Select>
  void add_list(std::size_t lanes, Select select) {
    const element_mover mover(code_, out_.bodies.push_back({lanes, false, {}}), access::per_row);
    mover_ = &mover;
    const id outer = code_.open_scope();
    values_.assign(fn_.ops.size(), {});
    select();
    code_.close_scope(outer);
  }

  void receive() {
    std::uint64_t which = 0;
    for (const unrolled_fn::carry& each : unrolled_.carries) {
      for (std::size_t part = 0; part < mover_->part_count(fn_.ops[each.load].type); ++part)
        values_[each.load].part[part] =
            code_.add({.code = mnemonic::carried, .runs = level::each_vector, .bits = which++});
    }
  }

  void hand_on(id unrolled_fn::carry::* member) {
    list<id> parts;
    for (const unrolled_fn::carry& each : unrolled_.carries) {
      for (std::size_t part = 0; part < mover_->part_count(fn_.ops[each.load].type); ++part) {
        const id given = value(each.*member).part[part];
        // A carried value that only moves to another slot is copied first, since its old slot may be
        // overwritten.
        const bool is_old = code_[given].code == mnemonic::carried && code_[given].bits != parts.size();
        parts.push_back(is_old ? code_.add({.code = mnemonic::result, .operands = {given, none, none}})
                               : given);
      }
    }
    if (member == &unrolled_fn::carry::next && unrolled_.goes_on != none)
      add_exit(mnemonic::go_on, unrolled_.goes_on, false);
    for (std::size_t which = parts.size(); which-- > 0;)
      code_.add({.code = mnemonic::carry, .operands = {parts[which], none, none}, .bits = which});
  }

  const unrolled_fn& unrolled_;
};

template <class = void>
class turn_emitter : op_emitter {
 public:
  turn_emitter(const unrolled_fn& unrolled, const machine_fn& fn)
      : op_emitter(fn, unrolled.operands, unrolled.elements, unrolled.advances),
        has_test_(unrolled.goes_on != none) {}

  [[gnu::cold]] machine_code finish() {
    begin_function();
    out_.mov(gpr::frame, out_.rdx);
    out_.mov(gpr::left, out_.rsi);  // here, the turns
    out_.xor_(gpr::done, gpr::done);
    addresses_.begin_call();
    emit_ops(fn_.each_call);
    emit_ops(fn_.bodies[0].ops);

    Xbyak::Label again, last, end;
    out_.nop((0 - out_.getSize()) % 32);
    out_.L(again);
    emit_ops(fn_.bodies[1].ops);
    addresses_.next_row();
    out_.dec(gpr::left);
    if (has_test_) {
      out_.jz(last);
      out_.test(gpr::stride.cvt32(), gpr::stride.cvt32());
    }
    out_.jnz(again);
    out_.L(last);

    emit_ops(fn_.bodies[2].ops);
    out_.mov(out_.rax, gpr::left);
    out_.jmp(end);
    out_.L(given_up_);
    out_.mov(out_.rax, -1);
    out_.L(end);
    return end_function();
  }

 private:
  bool has_test_;
};

/// Generates an unrolled function, and owns its code.
template <class = void>
class unrolled_code {
 public:
  /// `name` is for a profiler.
  [[gnu::cold]] unrolled_code(const unrolled_fn& fn, const std::string& name) {
    const auto selector = [&] { return make_owned<turn_selector<>>(fn); };
    const auto first = selector();
    lanes = first->least_lanes();
    machine_fn selected = first->run(lanes);
    if (const std::size_t vectors = first->interleaved(selected); vectors > 1)
      selected = selector()->run(lanes *= vectors);
    lanes = std::min(lanes, fn.most_lanes);

    const machine_code code = make_owned<turn_emitter<>>(fn, selected)->finish();
    pages_ = make_owned<code_pages>(code);
    if (pages_->address() == nullptr) {
      refusal = "the system refuses executable memory";
      return;
    }
    if (code_pages::perf_wants_names()) pages_->name_for_perf(name);
    run = reinterpret_cast<unrolled_entry>(pages_->address() + code.entry);
    frame_bytes = code.frame_bytes;
  }

  const char* refusal = nullptr;  // why there is no code
  unrolled_entry run = nullptr;
  std::size_t lanes = 1;  // of the batch, in one call
  std::size_t frame_bytes = 0;

 private:
  owned<code_pages> pages_;
};

}  // namespace dyn::detail::x86
