// A fused loop as a program: what it loads, computes, reduces and stores for each element.
//
// It has no sizes or strides. Those come with each call, so one program serves them all.
#pragma once

#include <dyn/ir/scalar_fn.hpp>
#include <string>

namespace dyn::detail {

struct loop_program {
  /// An array in memory, or a scalar. A position stream has no memory: each element is its own offset.
  struct stream {
    dtype type;
    bool is_position = false;
  };
  struct store {
    id stream, value;
    dim_set axes;  // those that the array has. It is written once, not once for each step along the others
    id position = none;  // of a scatter, which adds the value there
  };
  struct reduction {
    /// Instructions 0 and 1 are its parameters, and instruction 2 is the identity.
    scalar_fn combine;
    id result = none;       // of `combine`
    dim_set over = 0;       // the axes that it folds
    bool averages = false;  // the total is divided by the number of elements
  };
  static constexpr id identity = 2;

  std::size_t rank = 0;
  list<stream> streams;
  scalar_fn body;
  list<dim_set> axes;  // for each instruction of the body, those along which its value varies
  object_list<reduction> reductions;
  list<store> stores;

  /// Gives the instructions that were added last their axes.
  [[gnu::cold]] void vary_along(dim_set own) {
    while (axes.size() < body.ops.size()) axes.push_back(own);
  }
};

std::string_view name_of(opcode code);
std::string_view name_of(lane_type type);

/// A line for each instruction and each store. Constants are written where they are used.
std::string program_text(const loop_program& loop);

}  // namespace dyn::detail
