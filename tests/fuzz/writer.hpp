// What a row uses to write its step: operands that fit, and the steps that make them.
#pragma once

#include <memory>

#include "machine.hpp"

namespace fuzz {

/// Sets of types.
template <type... T>
inline constexpr unsigned set_of = ((1U << static_cast<unsigned>(T)) | ...);
inline constexpr unsigned any_type = 0xff, numbers = 0xfe, floating = 0xf0, wide_floating = 0xc0,
                          integral = 0x0f, integers = 0x0e, index_types = set_of<type::int32, type::int64>;

/// A row throws it if it does not suit the variables or the place.
struct unsuitable {};

struct writer {
  static constexpr int slot_count = 5;
  static constexpr integer most_elements = 400'000;

  writer(const recipe& r, const call& c);
  program finish() &&;

  dice d{0};    // for what stays the same from call to call
  dice varied;  // for scalars and offsets, which do not
  const recipe& plan;
  const sketch* current = nullptr;
  program made;

  // Where the current step stands.
  int frozen_depth = 0;   // in bodies of control flow
  int grad_depth = 0;     // in `dyn::grad`
  int attempt_depth = 0;  // in `try` blocks
  bool may_be_untracked = false, graph_is_freed = false;
  bool is_freed_too_late = false;                         // only by a step that a plain run does not reach
  int first_unreached = std::numeric_limits<int>::max();  // of the variables, in a plain run that fails
  std::vector<variable> leaves;

  static void require(bool suits) {
    if (!suits) throw unsuitable{};
  }
  bool is_frozen() const { return frozen_depth > 0 || plan.is_frozen(); }
  /// Notes that the step breaks the graph.
  void breaks();

  /// One of the call's sizes, from 1 to `most`.
  integer size(integer most);
  /// One of the call's sizes, from 0 to `most`.
  integer size_or_none(integer most);
  /// Up to `rank` sizes of at most `most`.
  ints batch(integer rank, integer most = 3);
  /// A set of axes as bits, which is empty only for the rank 0.
  integer axes(integer rank);
  type some_type(unsigned types);
  /// A number that `t` holds exactly.
  operand scalar(type t);

  /// An existing variable, which is often the latest result.
  variable pick();
  /// An existing variable, cast to one of the types and unsqueezed to at least this rank if need be.
  variable pick(unsigned types, integer rank = 0);
  /// A variable of just this type and shape: one that is cut to fit, or a new input.
  variable exactly(type t, const ints& sizes);
  /// A variable that broadcasts to the sizes.
  variable partner(type t, ints sizes);
  /// Positions from 0, short of `bound`.
  variable positions(const ints& sizes, integer bound, unsigned types = index_types);
  /// A variable whose elements are from -1 to 1.
  variable bounded(type t, const ints& sizes);
  variable cast(const variable& x, type t);
  variable constant(type t, const array& value);
  /// A variable that the step may change.
  variable target(unsigned types);

  /// Adds a step of the current row. `t` is the type of its result.
  variable emit(type t, std::vector<operand> in, ints args = {});
  /// Adds a step of another row. The result has the type of the first operand, unless one is given.
  variable helper(std::string_view name, std::vector<operand> in, ints args = {}, std::optional<type> t = {});
  /// Adds a step. With `runs`, it runs the step to find the result's sizes. Otherwise the result is taken to
  /// be a copy of `s.in[0]`.
  variable add(step s, bool runs = true);
  step begin(type t, std::vector<operand> in, ints args = {}) const;
  /// Adds a step that gives no result.
  void act(step s) { into_->push_back(std::move(s)); }
  /// Keeps a variable to the end, where no later step picks it.
  void pin(const variable& x) { pinned_.push_back(x.id); }
  variable fresh(type t, const ints& sizes) { return {made.variable_count++, t, sizes}; }

  /// The steps that `fill` adds.
  steps collect(const std::function<void()>& fill);
  void write_all(const std::vector<sketch>& sketches);
  /// Writes the current sketch's body as a function of `parameter`, which stands for `argument`. It changes
  /// no other variable. Returns the steps, and their result, which has the parameter's type and sizes.
  std::pair<steps, int> function(const variable& parameter, const variable& argument);

 private:
  void add_arguments();
  variable add_input(type t, const view& where, std::size_t buffer, bool may_track);
  void write_one(const sketch& s);
  void settle(int first, std::size_t first_step);
  bool is_own(int id) const;
  variable cut(variable x, const ints& sizes);

  ints sizes_;
  std::unique_ptr<machine> pad_;  // runs each step, for the sizes of its result
  steps* into_ = &made.inside;
  std::vector<variable> slots_;
  std::size_t latest_ = 0;
  std::vector<int> pinned_;
  int first_own_ = 0;  // older variables belong to the code around this body
  type usual_ = type::float32;
};

/// What the files in rows/ define.
rows pointwise_rows();
rows statement_rows();
rows view_rows();
rows shape_rows();
rows index_rows();
rows reduction_rows();
rows loss_rows();
rows product_rows();
rows linalg_rows();
rows image_rows();
rows random_rows();
rows control_rows();

}  // namespace fuzz
