// One loop of a fused plan: the arrays that it reads and writes, and its ops.
#pragma once

#include <dyn/ir/loop_kernel.hpp>
#include <dyn/ir/scalar_fn.hpp>

namespace dyn::detail {

/// What a loop computes, whatever the sizes.
struct loop_body {
  /// An array that the loop reads or writes. A position stream has no memory: its elements are their own
  /// offsets, as int64.
  struct stream {
    dtype type;
    bool position = false;
  };
  /// Names a stream, or the result of an earlier op.
  struct operand {
    id index;
    bool is_stream;
  };
  /// An op is pointwise if it has a `kernel`, a reduction if it has a `fold`, and otherwise a copy or an
  /// indexed load. A reduction with two operands folds their product. The operands of a scatter are a
  /// position and a value for each term, and then the size and the stride of the axis that it indexes.
  struct op {
    const loop_kernel* kernel = nullptr;
    const reducer* fold = nullptr;
    id first_operand = 0, operand_count = 0;
    dim_set axes = 0;     // those it loops over
    dim_set reduced = 0;  // those of them that its result lacks
    dtype type = dtype::float32;
    id store = none;    // the stream it is written to; a reduction's is dense
    bool used = false;  // by a later op
    /// An indexed load has no kernel. Its operands are a stream and the fill value, and then for each indexed
    /// axis a position, a size and a stride.
    edge_rule edges = edge_rule::not_indexed;
    bool checks_positions = false;  // of a gather or a scatter: one that is out of range is an error
    id target = none;               // of a gather or a scatter, among `loop_sizes::targets`
    bool is_accepted = false;       // the plan's generator can take its kernel
    bool totals_row_major = false;  // it reduces all the elements of a row-major tensor

    std::uint32_t item_size() const { return static_cast<std::uint32_t>(element_size(type)); }
    bool is_indexed() const { return edges != edge_rule::not_indexed; }
    bool is_scatter() const { return fold != nullptr && fold->scatter != nullptr; }
    id scatter_terms() const { return operand_count / 2 - 1; }
  };

  list<stream> streams;
  list<op> ops;
  list<operand> operands;

  span<const operand> operands_of(const op& reader) const {
    return operands.view(reader.first_operand, reader.operand_count);
  }
  /// The axes that no tile cuts, since an op reads a reduction along them.
  dim_set whole_axes() const {
    dim_set whole = 0;
    for (const op& each : ops) whole |= each.used ? each.reduced : 0;
    return whole;
  }
  /// Whether an op is an indexed load at its own position plus a shift, and so not a gather.
  bool is_shifted(const op& load) const {
    return load.is_indexed() && operands_of(load)[2].is_stream &&
           streams[operands_of(load)[2].index].position;
  }
  dtype type_of(operand read) const {
    return read.is_stream ? streams[read.index].type : ops[read.index].type;
  }
};

/// The array that a gather or a scatter indexes: the size and the stride of that axis, and for a scatter all
/// its elements.
template <class Number>
struct indexed_array {
  Number size, stride, elements;
};

}  // namespace dyn::detail
