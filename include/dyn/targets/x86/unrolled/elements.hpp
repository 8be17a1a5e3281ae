// Keeps the value of each element of a program that is being unrolled, and finds the one that a view reads.
#pragma once

#include <dyn/math/lanes.hpp>
#include <dyn/math/symbolic.hpp>
#include <dyn/targets/cpu/unrolled_fn.hpp>
#include <dyn/targets/x86/unrolled/batch_axes.hpp>

namespace dyn::detail {

inline constexpr std::int64_t most_unrolled_lanes = 32;

using coordinates = per_dim<std::int64_t>;

/// Calls `visit` on each position along the dimensions that are not the batch's, in row-major order. No
/// size is 0.
template <class Visit>
void for_each_position(const extents& sizes, const axis_map& axes, Visit visit) {
  for (coordinates at(sizes.size(), 0);;) {
    visit(std::as_const(at));
    std::size_t d = sizes.size();
    while (d > 0 && (axes[d - 1] != no_axis || ++at[d - 1] == sizes[d - 1])) at[--d] = 0;
    if (d == 0) return;
  }
}

inline std::int64_t offset_at(const layout& view, const coordinates& at) {
  std::int64_t offset = view.offset.value();
  for (std::size_t d = 0; d < view.rank(); ++d) offset += at[d] * view.strides[d].value();
  return offset;
}

/// How a graph is one turn of a loop. Its inputs are the carried values, a slice of each scanned tensor, and
/// then those that stay the same. Its outputs are the next carried values, and then those that are stacked,
/// or the condition for another turn.
struct turn_roles {
  bool repeats = false;  // otherwise it is no loop, and runs once
  id carried = 0, scanned = 0;
  bool has_test = false;
  /// What a frozen graph fixes, while its code is generated: its scalars, and the first element of each input
  /// or null. Ops on equal constants are then computed once.
  span<const std::uint64_t> scalars = {};
  span<const std::byte* const> constants = {};
};

/// An array of an unrolled function.
struct unrolled_array {
  /// Values of `tensor` that name no tensor. `scalars` is the call's scalars. For one group of lanes,
  /// `positions` is their offsets by `strides`, and `state` is their carried values.
  static constexpr id scalars = none - 2, positions = none - 1, state = none;
  id tensor;                 // one of those, or a number among the inputs, and then the outputs
  coordinates strides = {};  // along the batch, in bytes
};

/// The traced value of each element of each instruction. New values are appended to `simd::traced_function`.
template <class = void>
class element_table {
  using role = instruction::role;
  using access = kernel_recipe::access;

 public:
  /// An operand of the function.
  struct place {
    kernel_recipe::operand operand;
    unrolled_fn::element element;
    id load;
  };

  element_table(const program& p, const batch_axes<>& batch, const turn_roles& roles)
      : p_(p), batch_(batch), roles_(roles), first_(p.code.size(), none) {}

  /// Starts the values of an instruction, which `add` then takes in row-major order.
  void begin(id index) { first_[index] = static_cast<id>(values_.size()); }
  void add(id value) { values_.push_back(value); }

  /// The element that lies `offset` elements into an instruction's home.
  [[gnu::cold]] id& at(id index, std::int64_t offset) {
    const layout& home = p_.code[index].home;
    std::int64_t number = 0;
    for (std::size_t d = 0; d < home.rank(); ++d) {
      const std::int64_t size = home.sizes[d].value(),
                         own = size == 1 ? 0 : offset / home.strides[d].value() % size;
      if (batch_.of(index)[d] == no_axis)
        number = number * size + own;
      else if (own != 0)
        refusal = "it reads along its batch";
    }
    return values_[first_[index] + static_cast<std::size_t>(number)];
  }

  /// The element that lies `offset` elements into the source of a reading, whose dimensions have these axes.
  [[gnu::cold]] id read(const reading& from, const axis_map& axes, std::int64_t offset) {
    const instruction& source = p_.code[from.source];
    if (source.what == role::position) return position(from.view, axes, offset);
    if (source.what == role::size) return integer(source.home.offset.value());
    if (source.what == role::constant) return constant(source.type, source.bits);
    if (source.what == role::scalar && !roles_.scalars.empty())
      return constant(source.type, roles_.scalars[source.bits]);
    if (source.what == role::scalar)
      return load(find({unrolled_array::scalars}, source.type,
                       static_cast<std::int64_t>(source.bits * sizeof(std::uint64_t))));
    if (!batch_.is_in_memory(from.source)) return at(from.source, offset);
    const std::byte* const known = roles_.constants.empty() ? nullptr : roles_.constants[source.bits];
    const coordinates strides = array_of(none, source.type, from.view, axes).strides;
    if (known == nullptr || any_of(strides, [](std::int64_t stride) { return stride != 0; }))
      return load(in_memory(from, axes, offset));
    std::uint64_t bits = 0;
    std::memcpy(&bits, known + offset * static_cast<std::int64_t>(element_size(source.type)),
                element_size(source.type));
    return constant(source.type, bits);
  }
  id read(const reading& from, const axis_map& axes, const coordinates& position) {
    return read(from, axes, offset_at(from.view, position));
  }

  /// The number of the place of an input's element.
  id in_memory(const reading& from, const axis_map& axes, std::int64_t offset) {
    const instruction& source = p_.code[from.source];
    return find(array_of(static_cast<id>(source.bits), source.type, from.view, axes), source.type,
                offset * static_cast<std::int64_t>(element_size(source.type)));
  }

  unrolled_array array_of(id tensor, dtype type, const layout& view, const axis_map& axes) const {
    unrolled_array array{tensor, coordinates(batch_.sizes.size(), 0)};
    for (std::size_t d = 0; d < axes.size(); ++d) {
      if (axes[d] != no_axis && view.sizes[d] != 1)
        array.strides[axes[d]] = view.strides[d].value() * static_cast<std::int64_t>(element_size(type));
    }
    return array;
  }

  /// The number of the place that lies `bytes` into an array.
  [[gnu::cold]] id find(const unrolled_array& array, dtype type, std::int64_t bytes) {
    constexpr std::int64_t furthest = std::int64_t{1} << 30;  // an instruction's offset has 32 bits
    const std::int64_t stride = array.strides.empty() ? 0 : array.strides[0];
    if (std::abs(bytes) + std::abs(stride) * most_unrolled_lanes > furthest)
      refusal = "its elements lie too far apart";
    const auto is_it = [&](const unrolled_array& known) {
      return known.tensor == array.tensor &&
             std::equal(array.strides.begin(), array.strides.end(), known.strides.begin());
    };
    const std::uint64_t hash = mix(mix(1, array.tensor), static_cast<std::uint64_t>(bytes));
    const id known = index_.find(hash, [&](id k) {
      return places[k].element.offset == bytes && is_it(arrays[places[k].element.array]);
    });
    if (known != none) return known;
    const auto number = static_cast<id>(std::find_if(arrays.begin(), arrays.end(), is_it) - arrays.begin());
    if (number == arrays.size()) arrays.push_back(array);
    const bool is_invariant = roles_.repeats ? array.tensor >= roles_.carried + roles_.scanned &&
                                                   array.tensor != unrolled_array::state
                                             : !batch_.sizes.empty();
    const access how = stride == static_cast<std::int64_t>(element_size(type)) ? access::contiguous
                       : stride != 0                                           ? access::strided
                       : is_invariant                                          ? access::fixed
                                                                               : access::per_row;
    index_.insert(hash, static_cast<id>(places.size()));
    return places.push_back(
        {{type, how}, {number, static_cast<std::int32_t>(bytes), static_cast<std::int32_t>(stride)}, none});
  }

  id load(id number) {
    place& from = places[number];
    if (from.load != none) return from.load;
    from.load = simd::emit(opcode::load, loaded_type(from.operand.type), none);
    simd::traced_function->ops.back().index = number;
    return from.load;
  }

  static id integer(std::int64_t value) { return simd::symbolic<std::int64_t>(value).value; }

  list<place> places;
  list<unrolled_array> arrays;
  const char* refusal = nullptr;

 private:
  [[gnu::cold]] id position(const layout& view, const axis_map& axes, std::int64_t offset) {
    const unrolled_array array = array_of(unrolled_array::positions, dtype::int64, view, axes);
    if (!any_of(array.strides, [](std::int64_t stride) { return stride != 0; })) return integer(offset);
    const id number = find(array, dtype::int64, 0);
    if (array.strides[0] != 0) places[number].operand.how = access::contiguous;
    return simd::emit(opcode::add, lane_type::int64, load(number), integer(offset));
  }

  static id constant(dtype type, std::uint64_t bits) {
    return visit(type, [&]<class T>(T element) {
      std::memcpy(static_cast<void*>(&element), &bits, sizeof element);
      if constexpr (std::same_as<T, bool>)
        return simd::symbolic<std::int32_t>(element ? -1 : 0).value;
      else
        return simd::symbolic<simd::lane_of<T>>(static_cast<simd::lane_of<T>>(element)).value;
    });
  }

  const program& p_;
  const batch_axes<>& batch_;
  const turn_roles& roles_;
  list<id> first_;  // for each instruction, among `values_`
  list<id> values_;
  hash_index index_;  // of `places`
};

}  // namespace dyn::detail
