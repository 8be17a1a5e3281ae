// A whole small graph, or a loop of one, as one generated function. It runs on each group of lanes of a
// batch.
#pragma once

#include <dyn/core/parallel.hpp>
#include <dyn/plan/plan.hpp>
#include <dyn/targets/x86/unrolled/unroller.hpp>

#ifdef DYN_GENERATES_X86
#include <dyn/targets/x86/unrolled_code.hpp>
#endif

namespace dyn::detail {

/// What `explain` and an executor's reports show for a graph that is one generated function.
template <class = void>
kernel_info describe_unrolled(const graph& g, std::string path) {
  kernel_info kernel{.nodes = {},
                     .sizes = {},
                     .steps = g.nodes().size(),
                     .not_fused = {},
                     .generated = true,
                     .path = std::move(path)};
  for (const graph::node& node : g.nodes()) kernel.nodes.push_back(node.id);
  return kernel;
}

/// The generated function for one graph. Many threads may run it at once.
template <class = void>
class unrolled_kernel {
  /// Code grows with the elements of short axes. Beyond these limits, vectors along those axes are faster.
  static constexpr double most_cycles = 8192, most_cycles_per_op = 160;
  static constexpr double call_cycles = 40;
  /// A loop on a batch takes this many turns of a few groups of lanes, so that what it scans stays in cache.
  static constexpr std::int64_t turns_at_once = 16, most_groups = 16;

 public:
  /// `g` has no symbols, and its carried inputs are dense.
  [[gnu::cold]] unrolled_kernel(const graph& g, const turn_roles& roles)
      : roles_(roles), inputs_(static_cast<id>(data_of(g).tensors.size())) {
#ifdef DYN_GENERATES_X86
    refusal = unroll(g);
    if (!refusal.empty()) return;
    const auto code =
        std::make_shared<x86::unrolled_code<>>(made_.fn, roles.repeats ? "dyn machine loop" : "dyn graph");
    if (code->refusal != nullptr) refusal = code->refusal;
    code_ = code;
    run_ = code->run;
    lanes_ = static_cast<std::int64_t>(code->lanes);
    frame_bytes_ = round_up(code->frame_bytes, buffer_alignment);
    for (const unrolled_array& array : made_.arrays)
      frame_bytes_ +=
          array.tensor == unrolled_array::positions ? most_unrolled_lanes * sizeof(std::int64_t) : 0;
    cell_bytes_ = made_.cell_bytes();
    made_.fn = {};
    for (std::size_t a = 0; a < made_.batch.size(); ++a)
      groups_ *= a == 0 ? ceil_div(made_.batch[0], lanes_) : made_.batch[a];
#else
    refusal = "this build has no code generator";
#endif
  }

  /// Why it has no code. Nothing else may be used unless this is empty.
  std::string refusal;

  /// The layout that an output has in each turn. A carried one must lie as its input does instead.
  const layout& output(std::size_t k) const { return made_.outputs[k]; }
  std::int64_t batch_size() const {
    std::int64_t size = 1;
    for (const std::int64_t each : made_.batch) size *= each;
    return size;
  }
  std::int64_t lanes() const { return lanes_; }

  int threads_for(std::int64_t turns) const { return groups_ == 1 ? 1 : team_size(cycles(turns), groups_); }
  /// The scratch memory that each thread needs.
  std::size_t scratch_bytes() const {
    return frame_bytes_ + arrays_bytes() +
           static_cast<std::size_t>(std::min(groups_, most_groups)) * state_bytes();
  }

  /// `tensors` has the first element of each input and then each output, and how far a turn moves on in it.
  /// Returns the number of turns that it has run. If it gives up, that is 0 and the outputs are not set.
  std::int64_t run(const kernel_operand* tensors, const std::uint64_t* scalars, std::int64_t turns,
                   int threads, std::byte* scratch) const {
    ++this_thread.launches;
    if (!roles_.repeats && made_.batch.empty()) {
      auto* const arrays = reinterpret_cast<kernel_operand*>(scratch + frame_bytes_);
      for (std::size_t k = 0; k < made_.arrays.size(); ++k) {
        const id tensor = made_.arrays[k].tensor;
        arrays[k].data = tensor < unrolled_array::scalars ? tensors[tensor].data
                                                          : reinterpret_cast<const std::byte*>(scalars);
      }
      return run_(arrays, 1, scratch) + 1;
    }
    if (roles_.repeats && groups_ == 1) return run_groups({tensors, scalars, turns, scratch}, 0, 1);
    std::atomic<bool> has_given_up{false};
    share_work(threads, groups_, cycles(turns), [&](int thread, std::int64_t first, std::int64_t last) {
      const job own{tensors, scalars, turns, scratch + static_cast<std::size_t>(thread) * scratch_bytes()};
      if (!roles_.repeats && !run_rows(own, first, last)) has_given_up = true;
      for (; roles_.repeats && first < last && !has_given_up.load(std::memory_order_relaxed);
           first += most_groups) {
        if (run_groups(own, first, std::min(most_groups, last - first)) == 0) has_given_up = true;
      }
    });
    return has_given_up ? 0 : turns;
  }

 private:
  struct job {
    const kernel_operand* tensors;
    const std::uint64_t* scalars;
    std::int64_t turns;
    std::byte* scratch;
  };

  /// Returns why it has failed, or nothing.
  [[gnu::cold]] std::string unroll(const graph& g) {
    program p = lower(g, 0, true);
    expand_products(p);
    for (const instruction& i : p.code) {
      if (const char* obstacle = obstacle_in(p, i, roles_.carried))
        return join({i.node != none ? one_line(g.value(i.node).op) : "an input", " ", obstacle});
    }
    if (any_of(p.outputs, reads_nothing)) return "a result is empty";
    batch_axes<> batch(p, roles_.carried);
    // Each candidate takes the results' axes of at least some length for the batch. The last has no batch.
    const char* problem = "its tensors are not small, and it mixes the elements along their long axes";
    double best = std::numeric_limits<double>::max();
    for (const std::int64_t least : {std::int64_t{17}, std::int64_t{8}, std::int64_t{4}, max_elements + 1}) {
      if (!batch.find(least) || (batch.sizes.empty() ? least <= max_elements : roles_.has_test)) continue;
      const double cycles = cycles_of(p, batch);
      double all = cycles + (roles_.repeats ? 0 : call_cycles);
      for (std::size_t a = 0; a < batch.sizes.size(); ++a)
        all *= static_cast<double>(a == 0 ? ceil_div(batch.sizes[0], std::int64_t{4}) : batch.sizes[a]);
      if (all >= best ||
          cycles > std::min(most_cycles, most_cycles_per_op * static_cast<double>(p.code.size())))
        continue;
      unrolled_program candidate;
      if (unroller<>(p, batch, roles_, inputs_, candidate).run() != nullptr) continue;
      made_ = std::move(candidate);
      cycles_ = cycles;
      best = all;
      problem = "";
    }
    return problem;
  }

  /// Roughly how many cycles one vector takes in one turn.
  static double cycles_of(const program& p, const batch_axes<>& batch) {
    double total = 0;
    const auto add = [&](const extents& sizes, const axis_map& axes, double each) {
      for (std::size_t d = 0; d < sizes.size(); ++d)
        each *= axes[d] == no_axis ? static_cast<double>(sizes[d].value()) : 1;
      total += each;
    };
    for (id index = 0; index < p.code.size(); ++index) {
      const instruction& i = p.code[index];
      if (!batch.is_live(index)) continue;
      const bool is_matrix_op = i.what == instruction::role::external;
      const double rows =
          is_matrix_op ? static_cast<double>(
                             p.operands_of(i)[0].view.sizes[p.operands_of(i)[0].view.rank() - 1].value())
                       : 0;
      add(i.is_in_loop() ? i.domain : i.home.sizes, batch.of(index),
          is_matrix_op ? rows * (own_dims_of(p, i, none) == 0 ? rows * rows : 2)
                       : std::max(1U, p.cycles_of(i)));
    }
    for (const reading& output : p.outputs) {
      axis_map axes;
      batch.long_axes(output.view.sizes, axes);
      add(output.view.sizes, axes, 1);
    }
    return total;
  }

  double cycles(std::int64_t turns) const {
    return cycles_ * static_cast<double>(turns) * static_cast<double>(batch_size()) / 8;
  }
  /// A thread's scratch memory holds the frame, the addresses of the arrays, and then each group's state.
  std::size_t arrays_bytes() const {
    return round_up(made_.arrays.size() * sizeof(kernel_operand), buffer_alignment);
  }
  std::size_t state_bytes() const { return made_.cells.size() * static_cast<std::size_t>(cell_bytes_); }

  /// Where a group of lanes starts in the batch. The last of a row repeats some lanes of the one before it.
  struct group_start {
    coordinates at;
    std::int64_t repeated = 0;
    std::int64_t bytes_into(const unrolled_array& array) const {
      std::int64_t bytes = 0;
      for (std::size_t a = 0; a < array.strides.size(); ++a) bytes += at[a] * array.strides[a];
      return bytes;
    }
  };
  group_start start_of(std::int64_t group) const {
    group_start start{coordinates(made_.batch.size(), 0)};
    if (made_.batch.empty()) return start;
    const std::int64_t in_row = ceil_div(made_.batch[0], lanes_), first = group % in_row * lanes_;
    start.at[0] = std::min(first, made_.batch[0] - lanes_);
    start.repeated = first - start.at[0];
    group /= in_row;
    for (std::size_t a = 1; a < made_.batch.size(); group /= made_.batch[a++])
      start.at[a] = group % made_.batch[a];
    return start;
  }

  /// Copies a group's carried values from the inputs to its state, or from there to the outputs.
  void move_state(const job& call, std::int64_t group, std::byte* state, bool is_out) const {
    const group_start start = start_of(group);
    for (const unrolled_program::cell& cell : made_.cells) {
      const std::int64_t stride = cell.array.strides.empty() ? 0 : cell.array.strides[0];
      std::byte* const own =
          const_cast<std::byte*>(call.tensors[cell.array.tensor + (is_out ? inputs_ : 0)].data) + cell.bytes +
          start.bytes_into(cell.array);
      const std::int64_t first = is_out && stride != 0 ? start.repeated : 0;
      const std::int64_t last = stride != 0 ? lanes_ : is_out && group != 0 ? 0 : 1;
      for (std::int64_t lane = first; lane < last; ++lane) {
        std::byte *from = own + lane * stride, *to = state + lane * cell.item_size;
        if (is_out) std::swap(from, to);
        std::memcpy(to, from, static_cast<std::size_t>(cell.item_size));
      }
      state += cell_bytes_;
    }
  }

  /// Points the function's arrays at a group, in the turn `done` of a loop. Where there is no loop, each turn
  /// takes the next group instead.
  kernel_operand* locate_arrays(const job& call, std::int64_t group, std::int64_t done,
                                const std::byte* state) const {
    auto* const arrays = reinterpret_cast<kernel_operand*>(call.scratch + frame_bytes_);
    const group_start start = start_of(group);
    auto* positions = reinterpret_cast<std::int64_t*>(arrays);  // they end the frame
    for (kernel_operand* next = arrays; const unrolled_array& array : made_.arrays) {
      if (array.tensor == unrolled_array::positions) {
        positions -= most_unrolled_lanes;
        for (std::int64_t lane = 0; lane < lanes_; ++lane)
          positions[lane] =
              (start.bytes_into(array) + lane * array.strides[0]) / std::int64_t{sizeof(*positions)};
        *next++ = {reinterpret_cast<const std::byte*>(positions), 0};
        continue;
      }
      if (array.tensor >= unrolled_array::scalars) {
        *next++ = {
            array.tensor == unrolled_array::state ? state : reinterpret_cast<const std::byte*>(call.scalars),
            0};
        continue;
      }
      const kernel_operand& whole = call.tensors[array.tensor];
      const std::int64_t stride =
          roles_.repeats ? static_cast<std::int64_t>(whole.stride) : array.strides[0] * lanes_;
      *next++ = {whole.data + done * stride + start.bytes_into(array), static_cast<std::size_t>(stride)};
    }
    return arrays;
  }

  /// Runs a graph that is not a loop on the groups from `first` up to `last`. Returns false if it gives up.
  bool run_rows(const job& call, std::int64_t first, std::int64_t last) const {
    const std::int64_t in_row = ceil_div(made_.batch[0], lanes_), evenly_spaced = made_.batch[0] / lanes_;
    for (std::int64_t count = 0; first < last; first += count) {
      count = std::clamp<std::int64_t>(evenly_spaced - first % in_row, 1, last - first);
      if (run_(locate_arrays(call, first, 0, nullptr), count, call.scratch) < 0) return false;
    }
    return true;
  }

  std::int64_t run_groups(const job& call, std::int64_t first, std::int64_t count) const {
    std::byte* const states = call.scratch + frame_bytes_ + arrays_bytes();
    const auto state_of = [&](std::int64_t k) {
      return states + static_cast<std::size_t>(k) * state_bytes();
    };
    for (std::int64_t k = 0; k < count && !made_.cells.empty(); ++k)
      move_state(call, first + k, state_of(k), false);
    const bool streams = count > 1 && (roles_.scanned != 0 || made_.outputs.size() > roles_.carried);
    std::int64_t done = 0;
    for (std::int64_t left = 0; done < call.turns && left == 0;) {
      const std::int64_t turns = streams ? std::min(turns_at_once, call.turns - done) : call.turns;
      for (std::int64_t k = 0; k < count; ++k) {
        left = run_(locate_arrays(call, first + k, done, state_of(k)), turns, call.scratch);
        if (left < 0) return 0;
      }
      done += turns - left;
    }
    for (std::int64_t k = 0; k < count && !made_.cells.empty(); ++k)
      move_state(call, first + k, state_of(k), true);
    return done;
  }

  turn_roles roles_;
  id inputs_;
  unrolled_program made_;
  double cycles_ = 0;
  std::shared_ptr<const void> code_;
  unrolled_entry run_ = nullptr;
  std::int64_t lanes_ = 1, groups_ = 1, cell_bytes_ = 0;
  std::size_t frame_bytes_ = 0;
};

}  // namespace dyn::detail
