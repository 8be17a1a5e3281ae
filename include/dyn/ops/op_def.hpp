// How an op states what it takes, and its `op_def`: the op for all element types, under its one name.
//
// An op is a struct in `dyn::op`. It has a `name`, typed `attributes`, a shape rule `infer` and a `form`:
//
//     struct tril {
//       static constexpr std::string_view name = "tril";
//       DYN_ATTRIBUTES(attributes, (attr::offset, diagonal));
//       static constexpr detail::op_form form{.operands = {takes::tensor}};
//       ...
//
// The loader of saved graphs checks each node against these, and a call on `any_tensor` checks its types.
#pragma once

#include <array>
#include <dyn/ops/derivative.hpp>

namespace dyn::detail {

struct dtype_set {
  unsigned bits = 0;  // one for each `dtype`

  constexpr bool contains(dtype type) const { return (bits >> static_cast<unsigned>(type) & 1U) != 0; }
  constexpr dtype_set operator|(dtype_set other) const { return {bits | other.bits}; }
  constexpr dtype_set without(dtype_set other) const { return {bits & ~other.bits}; }
};

namespace dtypes {

template <class... T>
inline constexpr dtype_set of{((1U << static_cast<unsigned>(dtype_of<T>)) | ... | 0U)};

inline constexpr dtype_set none{}, boolean = of<bool>, indices = of<std::int32_t, std::int64_t>,
                                   rare_integers = of<std::int8_t, std::int16_t, std::uint16_t>,
                                   integers = of<std::uint8_t> | rare_integers | indices,
                                   wide_floats = of<float, double>, floats = of<half, bfloat16> | wide_floats,
                                   numbers = integers | floats, all = boolean | numbers;
/// The widest types. Every value of every element type fits in one of them.
inline constexpr dtype_set widest = of<std::int64_t> | wide_floats;
/// All but the rare integers. As `overload_types`, it saves compiling kernels that few loaded graphs need.
inline constexpr dtype_set usual = all.without(rare_integers);

}  // namespace dtypes

/// What one operand of a node must be. "The type" is the element type of the op's overload.
struct operand_rule {
  enum kind : std::uint8_t {
    past_last,
    exact,    // a tensor of the type
    tensor,   // a tensor, which is cast to the type
    value,    // a tensor that is cast to the type, or a C++ scalar
    rounded,  // as `value`, but a tensor is first cast to the type that the overload stands in for
    scalar,   // a C++ scalar
    number,   // a C++ scalar or a tensor of rank 0, of just the type that the op stores a scalar as
    index,    // a tensor of int32 or int64
    labels,   // a tensor of integers
    truth,    // a tensor or a C++ scalar, which is cast to bool
    mask,     // a tensor of bool, of the type, or of what the type is computed in
    float64,  // a tensor of double
    uncast,   // as `index`, but an int32 is not widened
    bytes,    // a tensor of uint8 or int8, which is not cast
  };
  static constexpr std::int8_t always = -1, optional = -2, repeated = -3;

  kind what = past_last;
  std::int8_t presence = always;  // or the attribute that says whether it is there
};

/// The kinds of operands.
namespace takes {

inline constexpr operand_rule exact{operand_rule::exact}, tensor{operand_rule::tensor},
    value{operand_rule::value}, rounded{operand_rule::rounded}, scalar{operand_rule::scalar},
    number{operand_rule::number}, index{operand_rule::index}, labels{operand_rule::labels},
    mask{operand_rule::mask}, float64{operand_rule::float64}, uncast{operand_rule::uncast},
    bytes{operand_rule::bytes};

/// An operand that is present only if the attribute at this position is not 0.
constexpr operand_rule if_flag(std::int8_t attribute, operand_rule rule) { return {rule.what, attribute}; }
/// A last operand that may be absent.
constexpr operand_rule maybe(operand_rule rule) { return {rule.what, operand_rule::optional}; }
/// Any number of further operands.
constexpr operand_rule more(operand_rule rule) { return {rule.what, operand_rule::repeated}; }

}  // namespace takes

/// A node's operands and attributes, for the example inputs or in one run.
struct op_use {
  const op_info& op;
  operand_shapes shapes;
  attribute_values attributes;

  std::size_t rank() const { return shapes[0]->size(); }
};

inline bool has_equal_shapes(const op_use& use) { return equal_sizes(*use.shapes[0], *use.shapes[1]); }

/// What an op's function does with tensors of different element types.
enum class mixed_types : std::uint8_t { refused, promoted, cast_to_first };

/// An argument of an op's function whose type is independent of the others': indices, labels or a mask.
struct independent_argument {
  std::size_t position = ~std::size_t{0};
  dtype_set types = {};
};

/// The preconditions of an op. Its function makes sure of them, so its shape rule and its kernel assume them.
struct op_form {
  /// The element types that the op's function takes.
  dtype_set types = dtypes::all;
  /// The types that have overloads. A loaded graph computes any other in a wider one, between two casts. That
  /// costs nothing where the casts fuse, or where the op would widen its operands anyway.
  dtype_set overload_types = types;
  operand_rule operands[max_typed_operands] = {};
  /// If this is not 0, a node may have any number of attributes up to it. The op's list of attributes repeats
  /// to cover them.
  std::size_t most_attributes = 0;
  /// Whether the shapes and the attributes suit each other. It may throw instead, to say more. Its sizes can
  /// be symbolic, so it must not branch on one that the op leaves free: that would add a guard.
  bool (*fits)(const op_use&) = nullptr;
  /// The result's type is not the overload's, as in a comparison. The overload is then chosen by the type of
  /// the first operand that takes it.
  bool has_own_result = false;
  mixed_types mixes = mixed_types::refused;
  independent_argument independent = {};
  /// The function may assign to an argument, as `batch_norm` does to its running statistics.
  bool updates_arguments = false;
};

/// An op at one element type, with one list of operands.
struct op_overload {
  const op_info* info = nullptr;
  const op_form* form = nullptr;
  dtype type = dtype::float32;
  /// If set, the op's derivative where the overload stands in for half or bfloat16.
  const derivative_rule* narrow_derivative = nullptr;
  // Under a sanitizer g++ cannot compare an address with null at compile time, so these say what is set.
  bool exists = false, has_other_form = false;

  constexpr op_overload() = default;
  /// An overload that has the op's own `form`.
  constexpr op_overload(const op_info& op)
      : info(&op), exists(true) {}  // NOLINT(google-explicit-constructor)
  constexpr op_overload(const op_info& op, const op_form& other)
      : info(&op), form(&other), exists(true), has_other_form(true) {}
};

template <class Op, class T, unsigned Scalars = 0>
constexpr op_overload with_narrow_derivative(op_overload overload) {
  if constexpr (std::same_as<T, float> && has_derivative<on_narrow_floats<Op>>)
    overload.narrow_derivative = derivative_for<Op, half, Scalars>();
  return overload;
}

/// Some overloads, in the order in which they are tried. Empty ones are left out.
template <std::size_t Capacity>
struct overload_list {
  op_overload items[Capacity] = {};
  std::size_t count = 0;

  constexpr overload_list() = default;
  constexpr overload_list(std::initializer_list<op_overload> given) {
    for (const op_overload& each : given) add(each);
  }
  constexpr void add(const op_overload& overload) {
    if (overload.exists) items[count++] = overload;
  }
};
using overload_set = overload_list<dtype_count>;

/// The overloads of `Op` on `T`. Each kind of op specialises this beside the template of its `op_info`.
template <class Op, class T>
inline constexpr std::nullptr_t overloads = nullptr;

/// One op for all element types. Naming `def_of<Op>` compiles each of its kernels.
struct op_def {
  std::string_view name;
  span<const op_overload> overloads;
};

template <class Op, class T, class List>
constexpr void add_overloads(List& all) {
  if constexpr (Op::form.overload_types.contains(dtype_of<T>)) {
    const overload_set& own = overloads<Op, T>;
    for (std::size_t k = 0; k < own.count; ++k) {
      op_overload each = own.items[k];
      each.type = dtype_of<T>;
      if (!each.has_other_form) each.form = &Op::form;
      all.add(each);
    }
  }
}

template <class Op, class... T>
constexpr auto gather_overloads(std::tuple<T...>* /*types*/) {
  constexpr auto all = [] {
    overload_list<dtype_count * dtype_count> found{};
    (add_overloads<Op, T>(found), ...);
    return found;
  }();
  std::array<op_overload, all.count> packed{};
  for (std::size_t k = 0; k != all.count; ++k) packed[k] = all.items[k];
  return packed;
}

template <class Op>
inline constexpr auto all_overloads = gather_overloads<Op>(static_cast<element_types*>(nullptr));

template <class Op>
inline constexpr op_def def_of{Op::name, {all_overloads<Op>.data(), all_overloads<Op>.size()}};

/// The overload for a type that is known only at run time, of an op that has just one for each type. It is
/// meant for ops with no kernel of their own, such as views, whose overloads cost a build next to nothing.
template <class Op>
const op_info& overload_for(dtype type) {
  static_assert(all_overloads<Op>.size() == dtype_count);
  return *all_overloads<Op>[static_cast<std::size_t>(type)].info;
}

}  // namespace dyn::detail

/// One type for each op, under the name of its function: `dyn::op::sub`. Only its `name` is for users.
namespace dyn::op {
namespace attr = detail::attr;
namespace dtypes = detail::dtypes;
namespace takes = detail::takes;
}  // namespace dyn::op
