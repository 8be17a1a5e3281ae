// Writes the part of a loop's kernel that handles one element: its indices, loads, arithmetic and stores.
//
// In the source, axis 1 has the size `n1` and the index `i1`. Stream 3 is the array `s3`, and its stride
// along that axis is `s3_1`.
#pragma once

#include <dyn/targets/gpu/kernel_call.hpp>
#include <dyn/targets/gpu/loop_schedule.hpp>
#include <dyn/targets/gpu/scalar_source.hpp>
#include <map>

namespace dyn::detail::gpu {

/// Gives a launch the sizes and the streams of a loop.
inline void declare_loop(kernel_call& call, const loop_schedule& schedule) {
  call.depends_on(schedule.empty);
  call.depends_on(static_cast<std::int64_t>(schedule.first_column));
  for (int k = 0; k < static_cast<int>(schedule.axes.size()); ++k) {
    call.integer({"n", k}, schedule.axes[k].size);
    call.depends_on(static_cast<std::int64_t>(schedule.axes[k].innermost));
  }
  for (int s = 0; s < static_cast<int>(schedule.streams.size()); ++s) {
    call.array({"s", s}, schedule.streams[s]);
    for (int k = 0; k < static_cast<int>(schedule.axes.size()); ++k) {
      const std::int64_t stride = schedule.stride(s, k);
      if (stride == 0 || stride == 1)
        call.constant({"s", s, k}, stride);
      else
        call.integer({"s", s, k}, stride);
    }
  }
}

/// With a width above 1, each thread takes that many neighbouring elements.
inline void declare_width(kernel_call& call, const loop_schedule& schedule, std::int64_t width) {
  call.constant("WIDTH", width);
  for (std::size_t s = 0; width > 1 && s < schedule.streams.size(); ++s)
    call.depends_on(schedule.is_vector(s) ? 1 : 0);
}

class loop_source {
 public:
  using marks = list<std::uint8_t>;  // a flag for each instruction

  loop_source(const loop_schedule& schedule, std::int64_t width)
      : schedule_(schedule),
        loop_(schedule.loop),
        scalars_(schedule.loop.body),
        width_(width),
        in_scope_(schedule.loop.body.ops.size(), 0) {}

  /// For a stream that the kernel has already read, the expression that takes the place of its load.
  std::map<id, std::string> loaded;

  std::string definitions() const {
    std::string out = scalars_.tables();
    for (std::size_t s = 0; s < loop_.streams.size(); ++s) {
      if (!is_vector(s)) continue;
      const dtype type = loop_.streams[s].type;
      append(out, {"typedef struct ALIGNED(", std::min<std::size_t>(element_size(type) * width_, 16), ") { ",
                   stored_type(type), " at[WIDTH]; } s", s, "_vector;\n"});
    }
    for (std::size_t k = 0; k < loop_.reductions.size(); ++k)
      out += scalar_source(loop_.reductions[k].combine)
                 .function(join({"combine", k}), loop_.reductions[k].result);
    return out;
  }

  /// Splits a row-major position into the indices of the axes from `first` up to `last`, other than
  /// `skipped`.
  std::string indices(std::string position, std::size_t first, std::size_t last, dim_set skipped = 0) const {
    std::string out;
    while (has(skipped, first)) ++first;
    for (std::size_t k = last; k-- > first;) {
      if (has(skipped, k)) continue;
      append(out, {"const ix i", k, " = ", position, k != first ? join({" % n", k}) : "", ";\n"});
      append(position, {" / n", k});
    }
    return out;
  }

  /// Whether a value is the same all along a row. In a loop with no reduction, none counts as that.
  bool is_per_row(dim_set axes) const { return schedule_.reduced != 0 && (axes & schedule_.reduced) == 0; }

  /// The instructions that these values need. A reduction's own operand is not among them.
  marks needed_for(span<const id> values) const {
    marks needed(loop_.body.ops.size(), 0);
    for (const id value : values) needed[value] = 1;
    for (std::size_t k = needed.size(); k-- > 0;) {
      if (needed[k] == 0 || loop_.body.ops[k].code == opcode::reduce) continue;
      for (const id operand : loop_.body.ops[k].operands) {
        if (operand != none) needed[operand] = 1;
      }
    }
    return needed;
  }

  /// Computes the needed values that are the same all along a row, unless an earlier call has.
  std::string row_values(const marks& needed) {
    std::string out;
    for (id k = 0; k < needed.size(); ++k) {
      if (needed[k] != 0 && is_per_row(loop_.axes[k]) && std::exchange(in_scope_[k], 1) == 0)
        out += statement(k);
    }
    return out;
  }

  /// Defines the value of a reduction, once its total is known.
  std::string reduction_result(id value, const std::string& total, std::string_view count) {
    in_scope_[value] = 1;
    return result_of(value, total, count);
  }

  std::string identity_of(id reduction) const {
    return scalar_source(loop_.reductions[reduction].combine).value(loop_program::identity);
  }

  std::string value(id instruction) const { return scalars_.value(instruction); }

  /// Computes the needed values that vary along a row, for the current elements. It runs `each` on every
  /// element, and stores. All loads come before the first store, since a result may take the memory of an
  /// input.
  std::string elements(const marks& needed, std::string_view each,
                       span<const loop_program::store> stores) const {
    std::string before, inside, after;
    for (id k = 0; k < needed.size(); ++k) {
      const scalar_op& op = loop_.body.ops[k];
      if (needed[k] == 0 || is_per_row(loop_.axes[k])) continue;
      if (op.code == opcode::load && is_vector(op.index) && !loaded.contains(op.index)) {
        append(before, {"const s", op.index, "_vector in", op.index, " = ", vector_at(op.index), ";\n"});
        inside += scalars_.definition(
            k, join({"widen_", loop_.streams[op.index].type, "(in", op.index, ".at[e])"}));
      } else {
        inside += statement(k);
      }
    }
    inside += each;
    for (std::size_t k = 0; k < stores.size(); ++k) {
      const loop_program::store& store = stores[k];
      if (width_ == 1) {
        inside += stored(store);
        continue;
      }
      append(before, {"s", store.stream, "_vector out", k, ";\n"});
      append(inside, {"out", k, ".at[e] = narrow_", loop_.streams[store.stream].type, "(", value(store.value),
                      ");\n"});
      append(after, {only_once(store), vector_at(store.stream), " = out", k, ";\n"});
    }
    return join({before, width_ == 1 ? "{ const i32 e = 0;\n" : "UNROLL for (i32 e = 0; e < WIDTH; ++e) {\n",
                 inside, "}\n", after});
  }

  std::string stored(const loop_program::store& store) const {
    return join({only_once(store), "s", store.stream, "_set(", offset(store.stream, is_per_row(store.axes)),
                 ", ", value(store.value), ");\n"});
  }

  /// The offset of a stream's current element, or of the first in its row.
  std::string offset(std::size_t stream, bool of_row = false) const {
    std::string out = "0";
    for (std::size_t k = 0; k < (of_row ? schedule_.first_column : schedule_.axes.size()); ++k) {
      if (schedule_.stride(stream, k) != 0) append(out, {" + i", k, " * s", stream, "_", k});
    }
    return out;
  }

 private:
  bool is_vector(std::size_t stream) const { return width_ > 1 && schedule_.is_vector(stream); }

  std::string vector_at(std::size_t stream) const {
    return join({"*(GLOBAL s", stream, "_vector*)(s", stream, " + (", offset(stream), "))"});
  }

  /// A condition that picks one of the elements that share a stored value.
  std::string only_once(const loop_program::store& store) const {
    std::string out;
    for (std::size_t k = 0; k < (is_per_row(store.axes) ? schedule_.first_column : schedule_.axes.size());
         ++k) {
      if (!has(store.axes, schedule_.axes[k].innermost)) append(out, {"if (i", k, " == 0) "});
    }
    return out;
  }

  std::string result_of(id value, const std::string& total, std::string_view count) const {
    const scalar_op& op = loop_.body.ops[value];
    const bool averages = loop_.reductions[op.index].averages;
    return scalars_.definition(value, averages ? join({total, " / (", name_of(op.type), ")", count}) : total);
  }

  std::string statement(id k) const {
    const scalar_op& op = loop_.body.ops[k];
    if (op.code == opcode::reduce) return result_of(k, identity_of(op.index), "0");  // of no elements
    if (op.code != opcode::load && op.code != opcode::load_indexed) return scalars_.statement(k);
    const bool of_row = is_per_row(loop_.axes[k]);
    std::string at = offset(op.index, of_row);
    if (width_ > 1 && !of_row) append(at, {" + e * s", op.index, "_", schedule_.last()});
    if (op.code == opcode::load_indexed) {
      return scalars_.definition(k, join({value(op.operands[1]), " != 0 ? s", op.index, "_get(", at,
                                          " + (ix)", value(op.operands[0]), ") : ", value(op.operands[2])}));
    }
    const auto known = loaded.find(op.index);
    return scalars_.definition(
        k, known != loaded.end() ? known->second : join({"s", op.index, "_get(", at, ")"}));
  }

  const loop_schedule& schedule_;
  const loop_program& loop_;
  scalar_source scalars_;
  std::int64_t width_;
  marks in_scope_;  // the values of rows that have been written
};

/// The values that some stores write.
inline list<id> values_of(span<const loop_program::store> stores) {
  list<id> values;
  for (const loop_program::store& store : stores) values.push_back(store.value);
  return values;
}

}  // namespace dyn::detail::gpu
