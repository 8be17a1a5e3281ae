// The kernels of a loop that reduces nothing: element by element, in vectors, or in transposed tiles.
#pragma once

#include <dyn/targets/gpu/loop_source.hpp>

namespace dyn::detail::gpu {

class pointwise_kernel {
 public:
  explicit pointwise_kernel(const loop_schedule& schedule) : schedule_(schedule) {
    for (const loop_program::store& store : schedule_.loop.stores) {
      if (schedule_.is_live(store)) stores_.push_back(store);
    }
  }

  /// A small loop fills the device better with a thread for each element.
  bool prefers_vectors() const { return schedule_.columns >= 16384; }

  void launch(kernel_call call, bool wants_vectors) const {
    if (stores_.empty()) return;
    declare_loop(call, schedule_);
    if (const std::size_t across = schedule_.transposed_axis(); across != max_rank)
      return launch_tiles(call, across);
    const std::int64_t width = wants_vectors && schedule_.can_vectorise() ? loop_schedule::vector_width : 1;
    declare_width(call, schedule_, width);
    call.integer("count", schedule_.columns);
    call.launch_groups(ceil_div(schedule_.columns / width, group_size), "pointwise", [&] {
      const loop_source source(schedule_, width);
      return kernel_source{
          source.definitions(),
          join({"if (ITEM >= count / WIDTH) return;\n",
                source.indices("ITEM * WIDTH", 0, schedule_.axes.size()), elements(source)})};
    });
  }

  /// Defines `FINISH(offset, value)`, which runs the loop on one element of the dense stream `lead`.
  std::string as_epilogue(id lead) const {
    loop_source source(schedule_, 1);
    source.loaded[lead] = "finished_value";
    return source.definitions() +
           statement_macro(
               "FINISH(offset, value)",
               join({"const ix finished_at = offset;\nconst s", lead, "_t finished_value = value;\n",
                     source.indices("finished_at", 0, schedule_.axes.size()), elements(source)}));
  }

 private:
  std::string elements(const loop_source& source) const {
    return source.elements(source.needed_for(values_of(stores_)), {}, stores_);
  }

  /// Each group reads a square of the transposed streams along their own fastest axis, `across`, into shared
  /// memory. It then computes that square along the last axis.
  void launch_tiles(kernel_call& call, std::size_t across) const {
    constexpr std::size_t most_staged = 3;  // which fit the 32 KiB of shared memory that every device has
    constexpr std::int64_t side = loop_schedule::tile_size;
    const std::size_t along = schedule_.last();
    const std::int64_t width = schedule_.axes[along].size, height = schedule_.axes[across].size;
    list<id> staged;
    for (id s = 0; s < schedule_.streams.size() && staged.size() < most_staged; ++s) {
      if (schedule_.is_transposed(s, across) && schedule_.empty == 0)
        call.depends_on(staged[staged.push_back(s)]);
    }
    call.constant("ACROSS", static_cast<std::int64_t>(across));
    call.integer("wide", ceil_div(width, side)).integer("high", ceil_div(height, side));
    const std::int64_t groups =
        schedule_.columns / width / height * ceil_div(width, side) * ceil_div(height, side);
    call.may_count_to(schedule_.columns).launch_groups(groups, "pointwise", [&] {
      loop_source source(schedule_, 1);
      std::string tiles, reads;
      for (const id s : staged) {
        append(tiles, {"SHARED s", s, "_t tile", s, "[32][33];\n"});  // the extra column spreads the banks
        append(reads, {"tile", s, "[y][x] = s", s, "_get(", source.offset(s), ");\n"});
        source.loaded[s] = join({"tile", s, "[x][y]"});
      }
      const auto for_square = [&](const char* step_along, const char* step_across, const std::string& work) {
        return join({"for (i32 y = THREAD / 32; y < 32; y += 8) {\nconst ix i", along,
                     " = GROUP % wide * 32 + ", step_along, ", i", across, " = GROUP / wide % high * 32 + ",
                     step_across, ";\nif (i", along, " < n", along, " && i", across, " < n", across, ") {\n",
                     work, "}\n}\n"});
      };
      return kernel_source{
          source.definitions(),
          join({tiles, "const i32 x = THREAD % 32;\n",
                source.indices("GROUP / wide / high", 0, along, dim_bit(across)), for_square("y", "x", reads),
                "BARRIER();\n", for_square("x", "y", elements(source))})};
    });
  }

  const loop_schedule& schedule_;
  list<loop_program::store> stores_;
};

/// Copies an array to another of the same sizes and type.
inline void copy_array(batch& work, step_cache& cache, const device_array& to, const device_array& from) {
  loop_program copy;
  copy.rank = to.rank();
  copy.streams.assign(2, {to.type});
  copy.body.ops.push_back({.code = opcode::load, .type = loaded_type(to.type), .index = 0});
  copy.axes.push_back(first_dims(copy.rank));
  copy.stores.push_back({1, 0, first_dims(copy.rank)});
  const device_array streams[] = {from.seen_as(from.over(to.sizes)), to};
  const loop_schedule schedule(copy, to.sizes, streams);
  const pointwise_kernel kernel(schedule);
  kernel_call call(work, cache);
  call.constant("IS_COPY", 1);
  kernel.launch(call, kernel.prefers_vectors());
}

}  // namespace dyn::detail::gpu
