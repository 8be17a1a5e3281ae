// Unrolls a program: runs each instruction on symbolic packets, once for each element of its short axes.
#pragma once

#include <bit>
#include <dyn/targets/x86/unrolled/elements.hpp>
#include <dyn/targets/x86/unrolled/suitability.hpp>

namespace dyn::detail {

/// An unrolled function, and where its elements lie in the tensors of a call.
struct unrolled_program {
  /// An element of a carried value. It has the same offset in the first value and in the last.
  struct cell {
    unrolled_array array;
    std::int64_t bytes;
    std::int64_t item_size;
  };
  /// The bytes that a cell has in the state: room for every lane of a batch.
  std::int64_t cell_bytes() const { return static_cast<std::int64_t>(fn.most_lanes * sizeof(double)); }

  unrolled_fn fn;
  coordinates batch;
  list<unrolled_array> arrays;
  list<cell> cells;
  list<layout> outputs;  // dense, and in one turn
};

template <class = void>
class unroller {
  using role = instruction::role;
  using integer = simd::symbolic<std::int64_t>;

 public:
  unroller(const program& p, const batch_axes<>& batch, const turn_roles& roles, id inputs,
           unrolled_program& out)
      : p_(p), batch_(batch), roles_(roles), inputs_(inputs), out_(out), table_(p, batch, roles) {}

  /// Returns why it has failed, or null.
  [[gnu::cold]] const char* run() {
    unrolled_fn& fn = out_.fn;
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &fn.body);
    fn.body.is_for_cpu = true;
    out_.batch = batch_.sizes;
    if (!batch_.sizes.empty())
      fn.most_lanes =
          std::bit_floor(static_cast<std::size_t>(std::min(most_unrolled_lanes, batch_.sizes[0])));
    for (id index = 0; index < p_.code.size(); ++index) {
      if (batch_.is_live(index)) add(index);
    }
    list<id> stored;
    for (id k = 0, carry = 0; k < p_.outputs.size(); ++k) add_output(k, carry, stored);
    number_operands(stored);
    out_.arrays = table_.arrays;
    for (const unrolled_array& array : out_.arrays) {
      const bool is_stacked = array.tensor >= inputs_ && array.tensor < unrolled_array::scalars;
      const bool advances = roles_.repeats ? is_stacked || array.tensor < roles_.carried + roles_.scanned
                                           : !array.strides.empty() && array.strides[0] != 0;
      fn.advances.push_back(advances ? 1 : 0);
    }
    return table_.refusal;
  }

 private:
  [[gnu::cold]] void add(id index) {
    const instruction& i = p_.code[index];
    if (i.is_leaf() && i.what != role::input) return;
    table_.begin(index);
    if (i.what == role::external) return add_matrices(index);
    const axis_map& axes = batch_.of(index);
    for_each_position(i.home.sizes, axes, [&](const coordinates& at) {
      if (i.what == role::input) return add_cell(index, at);
      const id value = i.what == role::reduce                          ? fold(i, axes, at)
                       : i.is_indexed()                                ? load_indexed(i, axes, at)
                       : i.operand_count != 0 || i.kernel() != nullptr ? apply(i, axes, at)
                                                                       : none;
      if (i.what == role::piece)
        table_.at(i.target, offset_at(i.home, at)) = value;
      else
        table_.add(value);
    });
  }

  void add_cell(id index, const coordinates& at) {
    const instruction& i = p_.code[index];
    const auto item_size = static_cast<std::int64_t>(element_size(i.type));
    const unrolled_array own = table_.array_of(static_cast<id>(i.bits), i.type, i.home, batch_.of(index));
    const id cell = out_.cells.push_back({own, offset_at(i.home, at) * item_size, item_size});
    // In the state, the lanes of a cell follow one another.
    const id place = table_.find({unrolled_array::state}, i.type, cell * out_.cell_bytes());
    if (!own.strides.empty() && own.strides[0] != 0)
      table_.places[place].operand.how = kernel_recipe::access::contiguous;
    table_.add(table_.load(place));
    out_.fn.carries.push_back({table_.load(place), none});
  }

  id apply(const instruction& i, const axis_map& axes, const coordinates& at) {
    id operands[max_kernel_operands] = {};
    for (id k = 0; k < i.operand_count; ++k) operands[k] = table_.read(p_.operands_of(i)[k], axes, at);
    if (divides_integers(i)) {
      const lane_type lane = loaded_type(i.type);
      out_.fn.requirements.push_back(
          simd::emit(opcode::not_equal, lane, operands[i.op->checked], simd::emit_constant(lane, 0)));
    }
    return i.kernel() != nullptr ? i.kernel()->trace(operands) : operands[0];
  }

  [[gnu::cold]] id fold(const instruction& i, const axis_map& axes, const coordinates& result) {
    axis_map kept = axes;
    for (std::size_t d = 0; d < kept.size(); ++d) kept[d] = has(i.reduced, d) ? no_axis : 0;
    terms_.clear();
    for_each_position(i.domain, kept, [&](coordinates at) {
      for (std::size_t d = 0; d < at.size(); ++d) at[d] += result[d];
      for (const reading& read : p_.operands_of(i)) terms_.push_back(table_.read(read, axes, at));
    });
    const reducer& how = *i.op->fold;
    return terms_.size() == 1 ? terms_[0] : how.trace_in_order(terms_, how.averages, true);
  }

  /// The element that a `roll` or a `pad` reads is known now. A gather indexes one axis, and reads memory.
  [[gnu::cold]] id load_indexed(const instruction& i, const axis_map& axes, const coordinates& at) {
    const span<const reading> reads = p_.operands_of(i);
    const auto number = [&](id k) { return p_.size_operand(i, k).value(); };
    std::int64_t offset = offset_at(reads[0].view, at);
    if (p_.is_gather(i)) {
      id given = table_.read(reads[2], axes, at);
      if (p_.code[reads[2].source].type != dtype::int64) given = integer::of(opcode::convert, given).value;
      const integer position = integer::named(given);
      const integer distance = number(4) == 1 ? position : position * number(4);
      const id loaded = simd::emit(opcode::load_indexed, loaded_type(i.type), distance.value,
                                   ((position >= 0) & (position < number(3))).value);
      simd::traced_function->ops[loaded].index = table_.in_memory(reads[0], axes, offset);
      return loaded;
    }
    for (id k = 2; k < i.operand_count; k += 3) {
      const std::int64_t position = offset_at(reads[k].view, at), size = number(k + 1);
      const std::int64_t edge = std::clamp<std::int64_t>(position, 0, size - 1);
      if (position != edge && i.edges == edge_rule::fill) return table_.read(reads[1], axes, at);
      offset += number(k + 2) * (i.edges == edge_rule::wrap      ? (position + size) % size
                                 : i.edges == edge_rule::reflect ? 2 * edge - position
                                                                 : edge);
    }
    return table_.read(reads[0], axes, offset);
  }

  [[gnu::cold]] void add_matrices(id index) {
    const instruction& i = p_.code[index];
    const std::size_t lead = i.home.rank() - own_dims_of(p_, i, none);
    axis_map outer = batch_.of(index);
    std::fill(outer.begin() + lead, outer.end(), 0);
    for_each_position(i.home.sizes, outer, [&](const coordinates& result) {
      list<id> values[2];
      const auto operand = [&](id k) {
        const reading& read = p_.operands_of(i)[k];
        const std::size_t own = own_dims_of(p_, i, k), first = read.view.rank() - own;
        axis_map inner(read.view.rank(), no_axis);
        std::fill_n(inner.begin(), first, 0);
        for_each_position(read.view.sizes, inner, [&](coordinates at) {
          for (std::size_t d = 0; d < first; ++d)
            at[d] = read.view.sizes[d] == 1 ? 0 : result[lead - first + d];
          values[k].push_back(table_.read(read, batch_.of_matrices(index, k), at));
        });
        const auto rows = static_cast<std::size_t>(read.view.sizes[first].value());
        return matrices::traced_ref<double>{values[k].data(), i.type == dtype::float32, rows,
                                            values[k].size() / rows};
      };
      const matrices::traced_ref<double> a = operand(0), b = i.operand_count > 1 ? operand(1) : a;
      const matrix_tracing how = i.op->traced;
      list<id> results(how.routine == small_routine::determinant ? 1 : b.rows * b.columns, none);
      out_.fn.requirements.push_back(matrices::trace_routine<double>(
          how.routine, p_.attributes_of(i), a, b, {results.data(), a.is_single, b.rows, b.columns}));
      if (how.appends_status) results.push_back(simd::emit_constant(loaded_type(i.type), 0));
      for (const id value : results) table_.add(value);
    });
  }

  /// `carry` is the number of the carried elements so far, and `stored` has the place of each result.
  [[gnu::cold]] void add_output(id k, id& carry, list<id>& stored) {
    const reading& from = p_.outputs[k];
    const dtype type = p_.code[from.source].type;
    const layout& home =
        out_.outputs[out_.outputs.push_back(dense(from.view.sizes, memory_order(from.view)))];
    axis_map axes;
    batch_.long_axes(from.view.sizes, axes);
    for_each_position(from.view.sizes, axes, [&](const coordinates& at) {
      const id value = table_.read(from, axes, at);
      if (k < roles_.carried) {
        out_.fn.carries[carry++].next = value;
      } else if (roles_.has_test) {
        const lane_type lane = loaded_type(type);
        out_.fn.goes_on = simd::emit(opcode::not_equal, mask_type(lane), value, simd::emit_constant(lane, 0));
      } else {
        stored.push_back(table_.find(table_.array_of(inputs_ + k, type, home, axes), type,
                                     offset_at(home, at) * static_cast<std::int64_t>(element_size(type))));
        out_.fn.results.push_back(value);
      }
    });
  }

  /// The places of the results become the first operands.
  void number_operands(span<const id> stored) {
    unrolled_fn& fn = out_.fn;
    for (const id number : stored) add_operand(table_.places[number]);
    for (const auto& each : table_.places) add_operand(each);
    for (scalar_op& op : fn.body.ops)
      op.index +=
          op.code == opcode::load || op.code == opcode::load_indexed ? static_cast<id>(stored.size()) : 0;
  }
  void add_operand(const element_table<>::place& place) {
    out_.fn.operands.push_back(place.operand);
    out_.fn.elements.push_back(place.element);
  }

  const program& p_;
  const batch_axes<>& batch_;
  const turn_roles& roles_;
  id inputs_;
  unrolled_program& out_;
  element_table<> table_;
  list<id> terms_;
};

}  // namespace dyn::detail
