// Turns a segment of ops into one step: writes its recipe, and asks the generator for its kernel.
#pragma once

#include <bit>
#include <dyn/targets/cpu/step_list.hpp>

namespace dyn::detail {

class segment_writer : step_list {
  using ordered_op = code_generation::ordered_op;
  using location = code_generation::location;
  using access = kernel_recipe::access;
  using call = kernel_recipe::action;
  /// A generated kernel takes rows of this many elements one at a time. Shorter ones are joined.
  static constexpr std::int64_t least_row = 32;

 public:
  /// The segment is `code.ordered` from `first` up to `last`.
  segment_writer(const loop_body& body, const tiler& tiles, loop_schedule& schedule, code_generation& code,
                 id first, id last)
      : step_list(body, tiles, schedule),
        code_(code),
        recipe_(code.recipe),
        first_(first),
        last_(last),
        axes_(code.ordered[first].axes) {
    const dim_set row = first_of(axes_);
    run_ = tiles.unrolled() == 0 && elements_along(row, s_.tile) < least_row ? run_axes(axes_) : row;
  }

  /// One op on long contiguous rows is as fast in the kernel that was instantiated for it.
  [[gnu::cold]] bool is_worth_generating() {
    const ordered_op& only = code_.ordered[first_];
    const loop_body::op& op = body_.ops[only.op];
    if (!only.is_generated || last_ - first_ > 1) return only.is_generated;
    if (op.kernel == nullptr) return tiles_.translate(op.reduced) != 0 && tiles_.folds_in_order(op);
    if (tiles_.copies(tiles_.translate(op.axes)) > 1) return true;
    const auto is_one_run = [&](id index) {
      return index == none || varying(index) == 0 || is_contiguous(index, axes_);
    };
    return !is_one_run(op.store) ||
           any_of(body_.operands_of(op), [&](loop_body::operand in) { return !is_one_run(place_of(in)); });
  }

  /// Returns false if the generator has no kernel to give. The caller must finish each op that it leaves
  /// with partial totals.
  [[gnu::cold]] bool write() {
    recipe_.calls.clear();
    recipe_.arguments.clear();
    recipe_.results.clear();
    recipe_.folds.clear();
    code_.values.clear();
    code_.results.clear();
    code_.inputs.clear();
    code_.shifted.clear();
    for (id at = first_; at < last_; ++at) add_op(code_.ordered[at]);
    for (id at = first_; at < last_; ++at) add_results(code_.ordered[at]);
    // A kernel that writes to an array may have replaced one of its inputs, so it cannot do a row twice.
    const bool can_repeat =
        !any_of(code_.results, [&](const location& result) { return at(result.place).kind != region::tile; });
    for (id at = first_; at < last_; ++at) add_partial_totals(code_.ordered[at], can_repeat);
    for (const location& input : code_.inputs) at(input.place).first_input = none;
    if (!add_generated_step()) return false;
    for (id at = first_; at < last_; ++at) {
      const id index = code_.ordered[at].op;
      const loop_body::op& op = body_.ops[index];
      if (op.store != none && s_.work[index] != op.store && !has_totals(op))
        copy(op.store, s_.work[index], result_axes(op));
    }
    code_.generated_ops += last_ - first_;
    ++code_.generated_kernels;
    return true;
  }

 private:
  /// Whether its kernel leaves totals, of which other code makes its result.
  bool has_totals(const loop_body::op& op) const { return op.is_scatter() || tiles_.folds_in_blocks(op); }
  dim_set result_axes(const loop_body::op& op) const { return tiles_.translate(op.axes & ~op.reduced); }

  /// Sets `position_` to that of copy number `copy` of something with these axes.
  void move_to(std::int64_t copy, dim_set axes) {
    for (std::size_t a = 0; a < rank(); ++a) {
      if (has(axes & tiles_.unrolled(), a))
        position_[a] = std::exchange(copy, copy / s_.extents[a]) % s_.extents[a];
    }
  }

  /// Which copy of something with these axes lies at `position_`.
  id copy_here(dim_set axes) const {
    std::int64_t copy = 0;
    for (std::size_t a = rank(); a-- > 0;)
      copy = has(axes & tiles_.unrolled(), a) ? copy * s_.extents[a] + position_[a] : copy;
    return static_cast<id>(copy);
  }

  /// Where copy number `copy` of something with these axes lies in a place.
  [[gnu::cold]] std::int64_t offset_of(id index, dim_set axes, std::int64_t copy) {
    std::int64_t offset = 0;
    for (std::size_t a = 0; a < rank(); ++a) {
      if (has(axes & tiles_.unrolled(), a))
        offset += std::exchange(copy, copy / s_.extents[a]) % s_.extents[a] * at(index).strides[a];
    }
    return offset;
  }

  /// Adds a location for each copy of a place.
  [[gnu::cold]] void add_locations(list<location>& to, id index, dim_set axes, dtype type) {
    for (std::int64_t copy = 0; copy < tiles_.copies(axes); ++copy)
      to.push_back({index, offset_of(index, axes, copy), type});
  }

  /// Whether the kernel can use a place directly, rather than through a copy in a tile buffer.
  [[gnu::cold]] bool is_reachable(id index) {
    if (at(index).kind == region::position) return false;
    if ((varying(index) & run_) == 0 || is_contiguous(index, run_)) return true;
    if (!std::has_single_bit(run_)) return false;
    // Moving elements one at a time is slower than transposing them, or than one copy that many rows share.
    for (std::size_t a = 0; a < rank(); ++a) {
      if (has(axes_, a) &&
          (at(index).strides[a] == 0 || std::abs(at(index).strides[a]) == at(index).item_size))
        return false;
    }
    return true;
  }

  /// The recipe's value for an operand at `position_`.
  [[gnu::cold]] id value_of(loop_body::operand in) {
    if (!in.is_stream && code_.positions[in.index] >= first_)
      return code_.values[code_.ordered[code_.positions[in.index]].first_value +
                          copy_here(result_axes(body_.ops[in.index]))];
    id index = place_of(in);
    if (!is_reachable(index))
      index = stage(index, varying(index) | (std::has_single_bit(run_) ? run_ : axes_));
    if (at(index).first_input == none) {
      at(index).first_input = static_cast<id>(code_.inputs.size());
      add_locations(code_.inputs, index, varying(index), body_.type_of(in));
    }
    return kernel_recipe::input_flag | (at(index).first_input + copy_here(varying(index)));
  }

  /// A kernel on the operands of an op at `position_`, or the first operand if there is no kernel.
  [[gnu::cold]] id apply(const loop_kernel* kernel, const loop_body::op& op) {
    if (kernel == nullptr) return value_of(body_.operands_of(op)[0]);
    for (const loop_body::operand& in : body_.operands_of(op)) recipe_.arguments.push_back(value_of(in));
    return recipe_.calls.push_back({call::map, op.operand_count, kernel});
  }

  /// A reduction along an unrolled axis. Each term is `product` of the op's operands, unless that is null.
  [[gnu::cold]] id fold(const loop_kernel* product, const loop_body::op& op, dim_set reduced) {
    id terms[2 * longest_ordered_column];
    std::size_t count = 0;
    for (std::int64_t k = 0; k < tiles_.copies(reduced); ++k) {
      move_to(k, reduced);
      terms[count++] = apply(op.fold->contracts ? nullptr : product, op);
      if (op.fold->contracts) terms[count++] = value_of(body_.operands_of(op)[1]);
    }
    recipe_.arguments.append({terms, count});
    return recipe_.calls.push_back({call::fold, static_cast<std::uint32_t>(count), nullptr, op.fold});
  }

  /// A call on these operands of a gather or a scatter, of which the last is its stride.
  [[gnu::cold]] id index(call what, const loop_body::op& op, std::initializer_list<id> operands) {
    const auto count =
        static_cast<std::uint32_t>(operands.size() - (tiles_.target_of(op).stride == 1 ? 1 : 0));
    for (const id k : span<const id>(operands.begin(), count))
      recipe_.arguments.push_back(value_of(body_.operands_of(op)[k]));
    return recipe_.calls.push_back({what, count});
  }

  [[gnu::cold]] void add_scatter(const loop_body::op& op) {
    const id totals = add_scatter_totals(op), size = op.operand_count - 2;
    const dim_set axes = tiles_.translate(op.axes);
    for (std::int64_t copy = 0; copy < tiles_.copies(axes); ++copy) {
      move_to(copy, axes);
      for (id k = 0; k < size; k += 2) {
        for (const access how : {access::scatter_distance, access::scatter_value})
          code_.results.push_back({totals, offset_of(totals, axes, copy), op.type, how});
        recipe_.results.push_back(index(call::distance, op, {k, size, size + 1}));
        recipe_.results.push_back(value_of(body_.operands_of(op)[k + 1]));
      }
    }
  }

  [[gnu::cold]] void add_op(ordered_op& added) {
    const loop_body::op& op = body_.ops[added.op];
    if (op.is_scatter()) return add_scatter(op);
    // The values of a reduction along long rows are its terms.
    const dim_set axes = tiles_.translate(op.axes),
                  reduced = tiles_.folds_in_blocks(op) ? 0 : tiles_.translate(op.reduced);
    const loop_kernel* const kernel =
        op.fold != nullptr && op.operand_count == 2 ? op.fold->product : op.kernel;
    s_.cycles += elements_along(axes, s_.extents) * (kernel != nullptr ? 1.0 * kernel->cost / kernel->lanes
                                                     : op.is_indexed() && !body_.is_shifted(op) ? 1
                                                                                                : 0);
    added.first_value = static_cast<id>(code_.values.size());
    if (body_.is_shifted(op)) {
      code_.shifted.push_back(added.op);
      code_.values.push_back(kernel_recipe::input_flag |
                             code_.inputs.push_back({new_buffer(axes, op.item_size()), 0, op.type}));
      return;
    }
    for (std::int64_t copy = 0; copy < tiles_.copies(axes & ~reduced); ++copy) {
      move_to(copy, axes & ~reduced);
      code_.values.push_back(
          op.is_indexed() ? index(op.checks_positions ? call::checked_gather : call::gather, op, {0, 2, 3, 4})
          : reduced != 0  ? fold(kernel, op, reduced)
                          : apply(kernel, op));
    }
  }

  [[gnu::cold]] void add_results(const ordered_op& added) {
    const loop_body::op& op = body_.ops[added.op];
    if ((op.store == none && !added.escapes) || has_totals(op)) return;
    const dim_set axes = result_axes(op);
    // A value that lacks a cut axis is computed by several threads, so only a copy of it may go to memory.
    const bool is_direct = op.store != none && (tiles_.cut() & ~axes) == 0 && is_reachable(op.store);
    s_.work[added.op] = is_direct ? op.store : new_buffer(axes, op.item_size());
    add_locations(code_.results, s_.work[added.op], axes, op.type);
    recipe_.results.append(
        code_.values.view(added.first_value, static_cast<std::size_t>(tiles_.copies(axes))));
  }

  [[gnu::cold]] void add_partial_totals(ordered_op& added, bool can_repeat) {
    const loop_body::op& op = body_.ops[added.op];
    if (!tiles_.folds_in_blocks(op)) return;
    const dim_set axes = tiles_.translate(op.axes);
    constexpr std::int64_t packet = simd::packet_bytes, block = fold_block_packets * packet;
    added.partials = new_buffer(
        axes & ~run_, static_cast<std::uint32_t>(ceil_div(s_.tile[0] * op.item_size(), block) * packet));
    at(added.partials).item_size = op.item_size();
    added.terms = op.fold->refolds ? new_buffer(axes, op.item_size()) : added.partials;
    for (std::int64_t copy = 0; copy < tiles_.copies(axes); ++copy) {
      const auto add = [&](id to, access how) {
        code_.results.push_back({to, offset_of(to, axes, copy), op.type, how});
        recipe_.results.push_back(code_.values[added.first_value + static_cast<id>(copy)]);
      };
      recipe_.folds.push_back(op.fold);
      add(added.partials, access::partial_totals);
      if (op.fold->refolds) add(added.terms, can_repeat ? access::on_demand : access::contiguous);
    }
  }

  /// Marks the operands that are interleaved in threes, such as x, y and z. A kernel moves those with
  /// shuffles, rather than one element at a time.
  [[gnu::cold]] void mark_points(span<const location> all, const std::int64_t* strides) {
    for (std::size_t k = 0; k + 2 < all.size(); ++k) {
      const auto item = static_cast<std::int64_t>(element_size(all[k].type));
      const auto follows = [&](std::size_t next) {
        return all[next].place == all[k].place && all[next].offset == all[next - 1].offset + item;
      };
      if (item < 4 || strides[k] != 3 * item || !follows(k + 1) || !follows(k + 2)) continue;
      recipe_.operands[k].how = access::first_of_three;
      recipe_.operands[++k].how = access::second_of_three;
      recipe_.operands[++k].how = access::third_of_three;
    }
  }

  [[gnu::cold]] bool add_generated_step() {
    const id frame = new_buffer(0, 1);
    list<location>& all = code_.results;
    all.append(code_.inputs);
    code_.places.assign(1, frame);
    for (const location& each : all) code_.places.push_back(each.place);
    const auto first_load = static_cast<id>(s_.loads.size());
    for (const id index : code_.shifted) {
      const loop_body::op& op = body_.ops[index];
      const id input =
          code_.values[code_.ordered[code_.positions[index]].first_value] ^ kernel_recipe::input_flag;
      s_.loads.push_back({op.edges, true, false, static_cast<id>(code_.places.size() - 1), op.operand_count,
                          static_cast<id>(recipe_.results.size()) + input});
      for (const loop_body::operand& in : body_.operands_of(op)) code_.places.push_back(place_of(in));
    }
    const double cycles = s_.cycles;
    step& pass = add_step(action::generated, code_.places, {axes_});
    s_.cycles = cycles + elements_along(axes_, s_.extents) * static_cast<double>(all.size()) / 8;
    pass.first_load = first_load;
    pass.load_count = static_cast<id>(code_.shifted.size());
    pass.first_element_stride = static_cast<id>(s_.element_strides.size());
    recipe_.operands.clear();
    for (loop_schedule::operand* operand = &s_.operands[pass.first_operand + 1]; const location& each : all) {
      const std::int64_t stride = operand->strides[0];
      const access how = each.how != access::fixed      ? each.how
                         : stride == operand->item_size ? access::contiguous
                         : stride != 0                  ? access::strided
                         : operand->strides[1] != 0     ? access::per_row
                                                        : access::fixed;
      recipe_.operands.push_back({each.type, how});
      s_.element_strides.push_back(stride);
      operand++->offset = each.offset;
    }
    mark_points(all, &s_.element_strides[pass.first_element_stride]);
    const generated_kernel kernel = code_.generator->kernel_for(recipe_, code_.nodes);
    pass.generated = kernel.run;
    const std::size_t bytes =
        loop_schedule::bytes_before_frame(all.size(), pass.load_count) + kernel.frame_bytes;
    at(frame).bytes = std::max(at(frame).bytes, std::bit_ceil(bytes));  // so that frames share buffers
    return kernel.run != nullptr;
  }

  code_generation& code_;
  kernel_recipe& recipe_;
  id first_, last_;
  dim_set axes_;                       // those that the kernel loops over
  dim_set run_;                        // those of them that its vectors run along
  std::int64_t position_[max_rank]{};  // along the unrolled axes
};

}  // namespace dyn::detail
