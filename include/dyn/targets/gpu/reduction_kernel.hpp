// The kernels of a loop with reductions.
//
// A reduction may need the result of an earlier one, as the sum of a softmax needs the maximum. So the
// threads of a row go over it once for each stage, and last for the stores. A row that fits their registers
// is loaded only once. A row that several groups share takes a kernel for each stage, with the groups' totals
// in between.
#pragma once

#include <dyn/targets/gpu/loop_source.hpp>

namespace dyn::detail::gpu {

class reduction_kernel {
 public:
  explicit reduction_kernel(const loop_schedule& schedule)
      : schedule_(schedule),
        loop_(schedule.loop),
        sharing_(row_sharing::choose(schedule_.rows, schedule_.columns, schedule_.columns_are_adjacent())) {
    list<id> stage_after(loop_.body.ops.size(), 0);  // the first stage in which each value can be known
    for (id k = 0; k < loop_.body.ops.size(); ++k) {
      const scalar_op& op = loop_.body.ops[k];
      for (const id operand : op.operands)
        stage_after[k] = std::max(stage_after[k], operand != none ? stage_after[operand] : 0);
      if (op.code == opcode::reduce) folds_.push_back({k, stage_after[k]++});
      if (op.code == opcode::load && (loop_.axes[k] & schedule_.reduced) != 0) column_loads_.push_back(k);
      last_stage_ = std::max(last_stage_, stage_after[k]);
    }
    for (const loop_program::store& store : loop_.stores)
      ((store.axes & schedule_.reduced) != 0 ? column_stores_ : row_stores_).push_back(store);
    const bool is_long =
        sharing_.lane_step == 1 && schedule_.columns >= sharing_.lanes * loop_schedule::vector_width;
    width_ = sharing_.lanes > 1 && is_long && schedule_.can_vectorise() ? loop_schedule::vector_width : 1;
    choose_kept_turns();
  }

  void launch(batch& work, step_cache& cache) const {
    list<device_array> totals;
    for (const fold& each : folds_) {
      if (sharing_.parts > 1)
        totals.push_back(work.scratch(dtype_of_total(each), schedule_.rows * sharing_.parts));
    }
    for (id stage = sharing_.parts > 1 ? 0 : last_stage_; stage <= last_stage_; ++stage) {
      kernel_call call(work, cache);
      declare_loop(call, schedule_);
      declare_width(call, schedule_, width_);
      for (int k = 0; k < static_cast<int>(totals.size()); ++k) call.array({"totals", k}, totals[k]);
      const std::int64_t spread = stage == last_stage_ && column_stores_.empty() ? 1 : sharing_.parts;
      if (sharing_.parts > 1)
        call.integer("parts", sharing_.parts).integer("spread", spread);
      else
        call.constant("spread", 1);
      call.constant("LANES", sharing_.lanes).constant("LANE_STEP", sharing_.lane_step);
      call.constant("KEPT_TURNS", kept_turns_).constant("STAGE", stage);
      call.integer("rows", schedule_.rows).integer("columns", schedule_.columns);
      call.launch_groups(sharing_.groups_for(schedule_.rows) * spread, "reduction",
                         [&] { return write(stage); });
    }
  }

 private:
  struct fold {
    id value;  // the `reduce` instruction
    id stage;
  };

  dtype dtype_of_total(const fold& each) const {
    const lane_type type = loop_.body.ops[each.value].type;
    if (is_floating(type)) return is_64_bit(type) ? dtype::float64 : dtype::float32;
    return is_64_bit(type) ? dtype::int64 : dtype::int32;
  }

  void choose_kept_turns() {
    constexpr std::int64_t most_registers = 64;
    const bool goes_over_twice = last_stage_ > 1 || !column_stores_.empty();
    if (!goes_over_twice || sharing_.parts > 1 || sharing_.lanes == 1) return;
    const auto turns = static_cast<std::int64_t>(
        std::bit_ceil(static_cast<std::uint64_t>(ceil_div(schedule_.columns, sharing_.lanes * width_))));
    if (turns * width_ * static_cast<std::int64_t>(column_loads_.size()) <= most_registers)
      kept_turns_ = turns;
  }

  /// Runs `work` on this thread's share of the row.
  std::string over_columns(const loop_source& source, const std::string& work) const {
    const std::string_view head = kept_turns_ != 0 ? "UNROLL for (i32 turn = 0; turn < KEPT_TURNS; ++turn) "
                                                     "{\nconst ix column = (turn * LANES + lane) * "
                                                     "WIDTH;\nif (is_live && column < columns) {\n"
                                                   : "if (is_live) {\nfor (ix column = (part * LANES + lane) "
                                                     "* WIDTH; column < columns; column += spread * "
                                                     "LANES * WIDTH) {\n";
    return join(
        {head, source.indices("column", schedule_.first_column, schedule_.axes.size()), work, "}\n}\n"});
  }

  std::string load_row(loop_source& source) const {
    std::string arrays, copies;
    for (const id load : column_loads_) {
      append(arrays, {name_of(loop_.body.ops[load].type), " kept", load, "[KEPT_TURNS * WIDTH];\n"});
      append(copies, {"kept", load, "[turn * WIDTH + e] = ", source.value(load), ";\n"});
    }
    const std::string text =
        arrays + over_columns(source, source.elements(source.needed_for(column_loads_), copies, {}));
    for (const id load : column_loads_)
      source.loaded[loop_.body.ops[load].index] = join({"kept", load, "[turn * WIDTH + e]"});
    return text;
  }

  /// Finds the totals of one stage. With `from_parts`, an earlier kernel has found those of each part.
  std::string run_stage(loop_source& source, id stage, bool from_parts) const {
    std::string before, each, after;
    list<id> operands;
    for (id k = 0; k < folds_.size(); ++k) {
      if (folds_[k].stage != stage) continue;
      const scalar_op& op = loop_.body.ops[folds_[k].value];
      const std::string total = join({"total", k}), combine = join({"combine", op.index});
      operands.push_back(op.operands[0]);
      append(before, {name_of(op.type), " ", total, " = ", source.identity_of(op.index), ";\n"});
      append(each, {total, " = ", combine, "(", total, ", ",
                    from_parts ? join({"totals", k, "_get(row * parts + p)"}) : source.value(op.operands[0]),
                    ");\n"});
      append(after, {"FOLD(", total, ", ", combine, ", room_", name_of(op.type), ")\n"});
      if (from_parts || sharing_.parts == 1)
        after += source.reduction_result(folds_[k].value, total, "columns");
      else
        append(after, {"if (is_live && lane == 0) totals", k, "_set(row * parts + part, ", total, ");\n"});
    }
    if (from_parts) return join({before, "for (ix p = lane; p < parts; p += LANES) {\n", each, "}\n", after});
    const loop_source::marks needed = source.needed_for(operands);
    before += source.row_values(needed);
    return before + over_columns(source, source.elements(needed, each, {})) + after;
  }

  std::string store_results(loop_source& source) const {
    const loop_source::marks needed = source.needed_for(values_of(loop_.stores));
    std::string out = source.row_values(needed);
    if (!column_stores_.empty())
      out += over_columns(source,
                          source.elements(source.needed_for(values_of(column_stores_)), {}, column_stores_));
    out += "if (is_live && lane == 0 && part == 0) {\n";
    for (const loop_program::store& store : row_stores_) out += source.stored(store);
    return out + "}\n";
  }

  kernel_source write(id own_stage) const {
    loop_source source(schedule_, width_);
    std::string body;
    for (const lane_type type :
         {lane_type::int32, lane_type::int64, lane_type::float32, lane_type::float64}) {
      if (any_of(folds_, [&](const fold& each) { return loop_.body.ops[each.value].type == type; }))
        append(body, {"SHARED ", name_of(type), " room_", name_of(type), "[256];\n"});
    }
    // Threads past the last row take part in the barriers, and touch no element.
    body += R"(const i32 lane = THREAD / LANE_STEP % LANES;
const ix part = GROUP % spread;
const ix own_row = GROUP / spread * (256 / LANES) + (LANE_STEP == 1 ? THREAD / LANES : THREAD % LANE_STEP);
const bool is_live = own_row < rows;
const ix row = is_live ? own_row : 0;
)";
    body += source.indices("row", 0, schedule_.first_column);
    if (kept_turns_ != 0) body += load_row(source);
    for (id stage = 0; stage <= own_stage && stage < last_stage_; ++stage)
      body += run_stage(source, stage, sharing_.parts > 1 && stage < own_stage);
    if (own_stage == last_stage_) body += store_results(source);
    return {source.definitions(), body};
  }

  const loop_schedule& schedule_;
  const loop_program& loop_;
  row_sharing sharing_;
  list<fold> folds_;
  list<id> column_loads_;
  list<loop_program::store> row_stores_, column_stores_;
  id last_stage_ = 0;  // the one that stores
  std::int64_t width_ = 1;
  std::int64_t kept_turns_ = 0;  // of each thread, if the row stays in registers
};

}  // namespace dyn::detail::gpu
