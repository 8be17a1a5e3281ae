// The memory plan: which temporaries share a slot, and which operands a result may overwrite.
#pragma once

#include <algorithm>
#include <dyn/plan/fused_plan.hpp>

namespace dyn::detail {

class memory_planner {
  using place = plan_buffer::place;
  using role = instruction::role;
  /// How many of the latest free slots or dead inputs are tried, which keeps planning linear.
  static constexpr std::size_t search_depth = 32;
  static constexpr id most_donors = 6;

  /// How a loop reads one input.
  struct input_use {
    id step = none, stream = none, last_op = 0;
    bool one_way = true;  // through a single stream, so that a result may overwrite it
  };

 public:
  memory_planner(fused_layout& plan, bool threads_share_rows)
      : plan_(plan), threads_share_rows_(threads_share_rows), uses_(plan.buffers.size(), {}) {}

  [[gnu::cold]] void run() {
    for (id k = 0; k < plan_.outputs.size(); ++k) {
      const plan_array& output = plan_.outputs[k];
      plan_buffer& buffer = plan_.buffers[output.buffer];
      const bool first = buffer.last_step != none;
      buffer.last_step = none;
      if (buffer.where == place::input) continue;
      buffer.where = place::output;
      const bool covers = same(output.view.offset, 0) && is_dense(output.view) &&
                          same(product(output.view.sizes), buffer.elements);
      buffer.index = first && covers ? k : none;
    }
    for (id step = 0; step < plan_.steps.size(); ++step) {
      const plan_step& next = plan_.steps[step];
      const bool may_overwrite = step >= plan_.first_safe_step;
      if (!next.body.ops.empty()) find_loop_donors(step, may_overwrite);
      if (next.has_epilogue()) run_epilogue_in_place(step);
      if (may_overwrite && next.what != role::map) find_result_donors(step);
      for (const plan_array& array : next.arrays) take_slot(plan_.buffers[array.buffer]);
      for (const plan_array& array : next.arrays) release(array.buffer, step);
    }
  }

 private:
  static std::int64_t bytes(const plan_buffer& buffer) {
    return hint(buffer.elements) * static_cast<std::int64_t>(element_size(buffer.type));
  }

  /// The smallest free slot that is big enough, or else the biggest.
  [[gnu::cold]] void take_slot(plan_buffer& buffer) {
    if (buffer.where != place::temporary || buffer.index != none) return;
    if (buffer.overwrites != none) return void(buffer.index = plan_.buffers[buffer.overwrites].index);
    const std::int64_t needed = bytes(buffer);
    const auto badness = [&](id slot) {
      return slot_bytes_[slot] >= needed ? slot_bytes_[slot] - needed : max_elements * 16 - slot_bytes_[slot];
    };
    if (free_slots_.empty()) free_slots_.push_back(slot_bytes_.push_back(0));
    id* best = std::min_element(free_slots_.end() - std::min(free_slots_.size(), search_depth),
                                free_slots_.end(), [&](id a, id b) { return badness(a) < badness(b); });
    std::swap(*best, free_slots_.back());
    buffer.index = free_slots_.pop_back();
    slot_bytes_[buffer.index] = std::max(slot_bytes_[buffer.index], needed);
    plan_.slot_count = slot_bytes_.size();
  }

  void release(id index, id step) {
    const plan_buffer& buffer = plan_.buffers[index];
    if (buffer.last_step != step || std::exchange(released_[index], 1) != 0) return;
    if (buffer.where == place::temporary && overwritten_[index] == 0) free_slots_.push_back(buffer.index);
    if (buffer.where == place::input) dead_inputs_.push_back(index);
  }

  bool is_new_output(id buffer, id step) const {
    const plan_buffer& written = plan_.buffers[buffer];
    return written.where == place::output && written.first_step == step && written.donor_count == 0;
  }
  bool dies_in(id buffer, id step) const {
    return plan_.buffers[buffer].where == place::input && plan_.buffers[buffer].last_step == step;
  }

  /// Lists the inputs whose memory an output may take: those of `in_step`, the latest first, and then those
  /// that earlier steps read for the last time.
  template <class Fits>
  void list_donors(id output, const list<id>& in_step, Fits fits) {
    plan_buffer& buffer = plan_.buffers[output];
    buffer.first_donor = static_cast<id>(plan_.donors.size());
    for (const list<id>* candidates : {&in_step, static_cast<const list<id>*>(&dead_inputs_)}) {
      const std::size_t stop = candidates->size() - std::min(candidates->size(), search_depth);
      for (std::size_t k = candidates->size(); k-- > stop && buffer.donor_count < most_donors;) {
        const id input = (*candidates)[k];
        const plan_buffer& donor = plan_.buffers[input];
        if (donor.type != buffer.type || !same(donor.elements, buffer.elements) ||
            (candidates == &in_step && !fits(input)))
          continue;
        plan_.donors.push_back(input);
        ++buffer.donor_count;
      }
    }
  }

  static bool updates_in_place(const plan_step& step) {
    if (step.what != role::external || !step.op->updates_first || step.has_epilogue()) return false;
    const span<const plan_array> arrays = step.own_arrays();
    const auto shares_base = [&](const plan_array& other) { return other.buffer == arrays[0].buffer; };
    return same(arrays[0].view, arrays.back().view) &&
           std::none_of(arrays.begin() + 1, arrays.end(), shares_base);
  }

  [[gnu::cold]] void find_result_donors(id step) {
    const plan_step& next = plan_.steps[step];
    const id result = next.own_arrays().back().buffer;
    list<id> base;
    if ((next.what == role::assemble || updates_in_place(next)) && dies_in(next.arrays[0].buffer, step))
      base.push_back(next.arrays[0].buffer);
    if (is_new_output(result, step)) list_donors(result, base, [](id) { return true; });
  }

  /// Lets an op whose result only its epilogue reads write that where the epilogue's own result goes.
  [[gnu::cold]] void run_epilogue_in_place(id step) {
    plan_step& next = plan_.steps[step];
    const loop_body& body = next.body;
    plan_array& lead = next.arrays[next.lead];
    plan_buffer& raw = plan_.buffers[lead.buffer];
    if (raw.where != place::temporary || raw.last_step != step) return;
    const auto is_lead = [&](const loop_body::operand& in) { return in.is_stream && in.index == next.lead; };
    const auto is_read_here = [&](id input) { return plan_.buffers[input].last_step == step; };
    for (std::size_t op = body.ops.size(); op-- > 0;) {
      const loop_body::op& writer = body.ops[op];
      if (writer.store != none && writer.kernel != nullptr) {
        const plan_array& written = next.arrays[writer.store];
        plan_buffer& home = plan_.buffers[written.buffer];
        // Updating an input in place saves more, and the raw result would overwrite that too early.
        if (home.first_step == step && home.type == raw.type && same(written.view, lead.view) &&
            same(home.elements, product(next.axes)) &&
            !any_of(plan_.donors.view(home.first_donor, home.donor_count), is_read_here)) {
          if (home.overwrites != none) overwritten_[std::exchange(home.overwrites, none)] = 0;
          raw.where = place::position;  // it needs no memory
          lead.buffer = next.arrays.back().buffer = written.buffer;
          return;
        }
      }
      if (any_of(body.operands_of(writer), is_lead)) return;
    }
  }

  [[gnu::cold]] void find_loop_donors(id step, bool may_overwrite_inputs) {
    const plan_step& next = plan_.steps[step];
    const loop_body& body = next.body;
    const dim_set whole = threads_share_rows_ ? 0 : body.whole_axes();
    list<id> finished, finished_temporaries;  // that the step has read for the last time
    const auto for_each_stream = [&](id op, auto visit) {
      for (const loop_body::operand& operand : body.operands_of(body.ops[op])) {
        if (operand.is_stream) visit(operand.index, next.arrays[operand.index].buffer);
      }
    };
    for (id op = 0; op < body.ops.size(); ++op) {
      for_each_stream(op, [&](id stream, id buffer) {
        input_use& use = uses_[buffer];
        use = {step, stream, op, use.step != step || (use.one_way && use.stream == stream)};
      });
    }
    // The op before an epilogue goes on reading its operands after its first tile is written.
    for (const plan_array& operand : next.own_arrays()) uses_[operand.buffer].one_way = false;
    for (id op = 0; op < body.ops.size(); ++op) {
      for_each_stream(op, [&](id /*stream*/, id buffer) {
        input_use& use = uses_[buffer];
        const plan_buffer& read = plan_.buffers[buffer];
        if (read.last_step != step || use.last_op != op || !std::exchange(use.one_way, false)) return;
        if (read.where == place::input) finished.push_back(buffer);
        if (read.where == place::temporary && read.first_step != step) finished_temporaries.push_back(buffer);
      });
      const loop_body::op& writer = body.ops[op];
      if (writer.store == none) continue;
      const plan_array& written = next.arrays[writer.store];
      // A piece leaves the rest of its buffer to other ops, which would write it at other times.
      extents own_sizes;
      for (std::size_t axis = 0; axis < next.axes.size(); ++axis)
        own_sizes.push_back(has(writer.axes, axis) ? next.axes[axis] : 1);
      const bool in_place = writer.kernel != nullptr &&
                            (writer.axes | whole) == first_dims(next.axes.size()) &&
                            same(product(own_sizes), plan_.buffers[written.buffer].elements);
      const auto fits = [&](id read) {
        return in_place && same(next.arrays[uses_[read].stream].view, written.view);
      };
      if (may_overwrite_inputs && is_new_output(written.buffer, step))
        list_donors(written.buffer, finished, fits);
      plan_buffer& result = plan_.buffers[written.buffer];
      if (result.where != place::temporary || result.first_step != step) continue;
      const std::size_t stop =
          finished_temporaries.size() - std::min(finished_temporaries.size(), search_depth);
      for (std::size_t k = finished_temporaries.size(); k-- > stop && result.overwrites == none;) {
        const id read = finished_temporaries[k];
        const plan_buffer& old = plan_.buffers[read];
        if (overwritten_[read] != 0 || old.type != result.type || !same(old.elements, result.elements) ||
            !fits(read))
          continue;
        overwritten_[result.overwrites = read] = 1;
      }
    }
  }

  fused_layout& plan_;
  bool threads_share_rows_;
  list<input_use> uses_;
  list<std::uint8_t> released_ = list<std::uint8_t>(plan_.buffers.size(), 0);
  list<std::uint8_t> overwritten_ = released_;  // a temporary that has handed its slot on
  list<id> free_slots_;
  list<std::int64_t> slot_bytes_;
  list<id> dead_inputs_;
};

DYN_COLD void plan_memory(fused_layout& plan, bool threads_share_rows) {
  memory_planner(plan, threads_share_rows).run();
}

}  // namespace dyn::detail
