// Runs gathers and shifted loads on one block of a tile.
//
// A shifted load is plain strided memory between the edges of its source. So a block is cut at those edges,
// and a generated kernel reads each piece where it lies.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/targets/cpu/copy.hpp>
#include <dyn/targets/cpu/indexed_load.hpp>
#include <dyn/targets/cpu/inspect.hpp>
#include <dyn/targets/cpu/scatter_sum.hpp>
#include <limits>

namespace dyn::detail {

/// The operands of one indexed load, in one call.
class indexed_operands {
  static constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

 public:
  indexed_operands(const block_call& call, const loop_schedule::indexed_load& load)
      : in_(call.in + load.first_input),
        about_(&call.schedule.operands[call.pass.first_operand + 1 + load.first_input]),
        load_(load) {}

  /// The longest box of a shifted load, from one element on, whose elements are evenly spaced in memory.
  loop_schedule::shifted_piece piece_at(std::int64_t row, std::int64_t column) const {
    const auto row_stride = static_cast<std::int64_t>(in_[0].stride), stride = about_[0].strides[0];
    std::int64_t offset = row * row_stride + column * stride;
    loop_schedule::shifted_piece piece{nullptr, row_stride, stride, endless, endless};
    bool is_filled = false;
    for (id k = 2; k < load_.input_count; k += 3) {
      // A position stream counts in the bytes of an int64.
      const std::int64_t down = static_cast<std::int64_t>(in_[k].stride) / 8,
                         right = about_[k].strides[0] / 8;
      const std::int64_t size = number(k + 1), bytes = number(k + 2) * about_[0].item_size;
      const std::int64_t position =
          reinterpret_cast<std::intptr_t>(in_[k].data) / 8 + row * down + column * right;
      piece.rows = std::min(piece.rows, down != 0 && right != 0 ? 1 : steps_to_edge(position, down, size));
      piece.columns = std::min(piece.columns, steps_to_edge(position, right, size));
      const bool is_inside = position >= 0 && position < size;
      const edge_rule edges = is_inside ? edge_rule::not_indexed : load_.edges;
      const std::int64_t edge = position < 0 ? 0 : size - 1;
      const std::int64_t direction = edges == edge_rule::clamp ? 0 : edges == edge_rule::reflect ? -1 : 1;
      const std::int64_t wrap = edges != edge_rule::wrap ? 0 : position < 0 ? size : -size;
      offset += (edge + direction * (position - edge) + wrap) * bytes;
      piece.row_stride += direction * down * bytes;
      piece.stride += direction * right * bytes;
      is_filled = is_filled || edges == edge_rule::fill;
    }
    if (is_filled) return {in_[1].data, 0, 0, piece.rows, piece.columns};
    piece.first = in_[0].data + offset;
    return piece;
  }

  /// Returns whether every position was in range. The others give zeros.
  template <class Element, class Index>
  [[gnu::noinline]] bool gather(std::byte* to, const std::int64_t* to_strides, std::int64_t count,
                                std::int64_t rows) const {
    constexpr std::int64_t item = sizeof(Element), index_item = sizeof(Index);
    const auto size = static_cast<std::uint64_t>(number(3));
    const std::int64_t step = number(4) * item, to_stride = to_strides[0];
    const std::int64_t from_stride = about_[0].strides[0], index_stride = about_[2].strides[0];
    bool is_inside = true;
    // The strides are arguments, so that the usual ones are constants.
    const auto gather_row = [&](std::byte* out, const std::byte* from, const std::byte* index,
                                std::int64_t out_gap, std::int64_t from_gap, std::int64_t index_gap,
                                std::int64_t bytes) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t position = element_at<Index>(index + i * index_gap);
        Element found = 0;
        if (static_cast<std::uint64_t>(position) < size) [[likely]]
          found = element_at<Element>(from + i * from_gap + position * bytes);
        else
          is_inside = false;
        std::memcpy(out + i * out_gap, &found, item);
      }
    };
    for (std::int64_t r = 0; r < rows; ++r, to += to_strides[1]) {
      const std::byte* const from = in_[0].data + r * static_cast<std::int64_t>(in_[0].stride);
      const std::byte* const index = in_[2].data + r * static_cast<std::int64_t>(in_[2].stride);
      const std::int64_t first = element_at<Index>(index);
      if (to_stride == item && from_stride == 0 && index_stride == index_item && step == item)
        gather_row(to, from, index, item, 0, index_item, item);
      else if (to_stride == item && from_stride == item && index_stride == 0 && count > 4 &&
               static_cast<std::uint64_t>(first) < size)
        std::memcpy(to, from + first * step, static_cast<std::size_t>(count * item));
      else
        gather_row(to, from, index, to_stride, from_stride, index_stride, step);
    }
    return is_inside;
  }

  std::size_t item_size() const { return about_[0].item_size; }
  std::size_t index_size() const { return about_[2].item_size; }

 private:
  std::int64_t number(id k) const { return element_at<std::int64_t>(in_[k].data); }

  /// How many positions, from this one on, lie on the same side of both edges.
  static std::int64_t steps_to_edge(std::int64_t position, std::int64_t step, std::int64_t size) {
    if (step < 0) return steps_to_edge(size - 1 - position, -step, size);
    if (step == 0 || position >= size) return endless;
    const std::int64_t distance = (position < 0 ? 0 : size) - position;
    return step == 1 ? distance : ceil_div(distance, step);
  }

  const kernel_operand* in_;
  const loop_schedule::operand* about_;
  const loop_schedule::indexed_load& load_;
};

inline void run_gather(const block_call& call, const loop_schedule::indexed_load& load,
                       const std::int64_t* to_strides) {
  const indexed_operands from(call, load);
  const auto with = [&]<class Index>(Index /*type*/) {
    const auto gather = from.item_size() == 1   ? &indexed_operands::gather<std::uint8_t, Index>
                        : from.item_size() == 2 ? &indexed_operands::gather<std::uint16_t, Index>
                        : from.item_size() == 4 ? &indexed_operands::gather<std::uint32_t, Index>
                                                : &indexed_operands::gather<std::uint64_t, Index>;
    return (from.*gather)(call.out, to_strides, call.count, call.rows);
  };
  const bool is_inside = from.index_size() == 4 ? with(std::int32_t{}) : with(std::int64_t{});
  if (!is_inside && load.checks_positions) call.schedule.note_bad_position();
}

inline void copy_shifted(const block_call& call, const loop_schedule::indexed_load& load,
                         const std::int64_t* to_strides) {
  const indexed_operands from(call, load);
  for (std::int64_t row = 0, rows = 0; row < call.rows; row += rows) {
    for (std::int64_t column = 0, columns = 0; column < call.count; column += columns) {
      const loop_schedule::shifted_piece piece = from.piece_at(row, column);
      rows = std::min(piece.rows, call.rows - row);
      columns = std::min(piece.columns, call.count - column);
      copy_elements({call.out + row * to_strides[1] + column * to_strides[0],
                     piece.first,
                     {columns, rows},
                     {to_strides[0], to_strides[1]},
                     {piece.stride, piece.row_stride}},
                    from.item_size());
    }
  }
}

/// Runs a generated kernel piece by piece. Each shifted load has a tile buffer among the kernel's inputs.
/// Only a piece that is not contiguous is copied there.
inline void run_on_pieces(const block_call& call, span<const loop_schedule::indexed_load> loads) {
  const id operand_count = loads[0].first_input;
  const std::int64_t* const strides = &call.schedule.element_strides[call.pass.first_element_stride];
  auto* const operands = reinterpret_cast<kernel_operand*>(call.out);
  auto* const pieces = reinterpret_cast<loop_schedule::shifted_piece*>(operands + operand_count);
  std::byte* const frame = call.out + loop_schedule::bytes_before_frame(operand_count, loads.size());
  for (std::int64_t row = 0, rows = 0; row < call.rows; row += rows) {
    rows = call.rows - row;
    for (std::int64_t column = 0, columns = 0; column < call.count; column += columns) {
      const std::int64_t done = std::exchange(columns, call.count - column);
      for (std::size_t k = 0; k < loads.size(); ++k) {
        if (column == 0 || pieces[k].columns == done) {
          pieces[k] = indexed_operands(call, loads[k]).piece_at(row, column);
        } else {
          pieces[k].first += done * pieces[k].stride;
          pieces[k].columns -= done;
        }
        rows = std::min(rows, pieces[k].rows);
        columns = std::min(columns, pieces[k].columns);
      }
      for (id k = 0; k < operand_count; ++k) {
        const kernel_operand& whole = call.in[k];
        operands[k] = {whole.data + row * static_cast<std::int64_t>(whole.stride) + column * strides[k],
                       whole.stride};
      }
      for (std::size_t k = 0; k < loads.size(); ++k) {
        kernel_operand& buffer = operands[loads[k].buffer_input];
        const std::int64_t item = strides[loads[k].buffer_input];
        if (pieces[k].stride == item || columns == 1) {
          buffer = {pieces[k].first, static_cast<std::size_t>(pieces[k].row_stride)};
          continue;
        }
        if (pieces[k].row_stride == 0) buffer.stride = 0;
        copy_elements({const_cast<std::byte*>(buffer.data),
                       pieces[k].first,
                       {columns, buffer.stride != 0 ? rows : 1},
                       {item, static_cast<std::int64_t>(buffer.stride)},
                       {pieces[k].stride, pieces[k].row_stride}},
                      static_cast<std::size_t>(item));
      }
      call.schedule.run_generated(call.pass, operands, static_cast<std::size_t>(columns),
                                  static_cast<std::size_t>(rows), frame);
    }
  }
}

DYN_CORE void run_indexed(const block_call& call) {
  const span<const loop_schedule::indexed_load> loads =
      call.schedule.loads.view(call.pass.first_load, call.pass.load_count);
  if (call.pass.what == loop_schedule::action::scatter) {
    if (!call.pass.fold->scatter->add_terms(call) && loads[0].checks_positions)
      call.schedule.note_bad_position();
    return;
  }
  if (call.pass.generated != nullptr) return run_on_pieces(call, loads);
  const std::int64_t* const to_strides = call.schedule.operands[call.pass.first_operand].strides;
  if (loads[0].is_shifted)
    copy_shifted(call, loads[0], to_strides);
  else
    run_gather(call, loads[0], to_strides);
}

}  // namespace dyn::detail
