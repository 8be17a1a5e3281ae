// How a program that never saw a function finds the ops that a file names.
//
// An entry is one `op_info` with the form of its operands and attributes. Most ops have entries only for the
// types that they compute in; for other types the loader makes a copy that casts on the way in and out.
#pragma once

#include <dyn/ops/pointwise/signature.hpp>

namespace dyn::detail::io {

/// What one operand must be. "The type" is that of the entry.
struct operand_rule {
  enum kind : std::uint8_t {
    past_last,
    exact,    // a tensor of the type
    tensor,   // a tensor, which is cast to the type
    value,    // the same, or a C++ scalar
    rounded,  // likewise, but a tensor is first cast to the type that the entry stands in for
    scalar,   // a C++ scalar
    number,   // a C++ scalar or a tensor of rank 0, of just the type that the op stores a scalar as
    index,    // a tensor of int32 or int64
    labels,   // a tensor of integers
    truth,    // a tensor or a C++ scalar, which is cast to bool
    mask,     // a tensor of bool, or as `tensor`
    float64,  // a tensor of double
  };
  static constexpr std::int8_t always = -1, optional = -2, repeated = -3;

  kind what = past_last;
  std::int8_t presence = always;  // or the attribute that says whether it is there
};

/// What one attribute must be. The rank is that of the first operand.
struct attribute_rule {
  enum kind : std::uint8_t {
    past_last,
    any,
    range,     // from `least` to `most`
    dim,       // below the rank, or 0
    axis,      // below the rank, and at least `least`
    new_axis,  // at most the rank, which has room to grow
    axes,      // a set of axes
  };

  kind what = past_last;
  std::int64_t least = 0, most = 0;
};

/// A node's operands and attributes, for the example inputs or in one run.
struct op_use {
  const op_info& op;
  operand_shapes shapes;
  attribute_values attributes;
};

/// All that an op's function makes sure of, and so its shape rule takes for granted.
struct op_form {
  operand_rule operands[max_typed_operands] = {};
  attribute_rule attributes[9] = {};
  /// Above 1, the attributes go round their rules any number of times up to this.
  std::size_t rounds = 1;
  /// It may throw instead, to say more.
  bool (*fits)(const op_use&) = nullptr;
  /// The type is the first operand's that has it, and not the result's.
  bool has_own_result = false;
};

struct op_entry {
  const op_info* info;
  dtype type;
  const op_form* form;
  /// If set, the op's derivative where the entry stands in for half or bfloat16.
  const derivative_rule* narrow_derivative = nullptr;
};

template <class Op, class T, unsigned Scalars = 0>
constexpr const derivative_rule* narrow_derivative_for() {
  if constexpr (std::same_as<T, float> && has_derivative<on_narrow_floats<Op>>)
    return derivative_for<Op, half, Scalars>();
  else
    return nullptr;
}

struct op_catalogue {
  /// They may hold entries without an op. Of those that fit a node, the first is taken.
  std::span<const std::span<const op_entry>> parts;
  span<const statement> statements;
};

/// The entries of a user's pointwise op, for as long as the program runs.
void add_to_catalogue(std::span<const op_entry> entries);

/// The entry of a pointwise op on `T`. `Scalars` has a bit for each operand that must be a C++ scalar.
template <class Op, class T, std::size_t Count, unsigned Scalars = 0, class = std::make_index_sequence<Count>>
struct pointwise_entry;

template <class Op, class T, std::size_t Count, unsigned Scalars, std::size_t... K>
struct pointwise_entry<Op, T, Count, Scalars, std::index_sequence<K...>> {
  template <std::size_t Slot, class Element = std::conditional_t<has(Op::conditions, Slot), bool, T>>
  using leaf = std::conditional_t<has(Scalars, Slot), Element, tensor<Element>>;

  static constexpr op_form form{.operands = {{has(Scalars, K)          ? operand_rule::scalar
                                              : has(Op::conditions, K) ? operand_rule::truth
                                                                       : operand_rule::rounded}...},
                                .has_own_result = std::derived_from<Op, families::comparison>};
  static constexpr op_entry entry{&pointwise_info<Op, leaf<K>...>, dtype_of<T>, &form,
                                  narrow_derivative_for<Op, T, Scalars>()};
};

}  // namespace dyn::detail::io
