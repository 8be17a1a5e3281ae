// Programs as data: the rows that steps name, the steps of one call, and the recipe that they are written
// from.
#pragma once

#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "naive.hpp"

namespace fuzz {

/// A random number generator (SplitMix64) that gives the same numbers with every standard library.
struct dice {
  std::uint64_t state;

  std::uint64_t next() {
    std::uint64_t x = state += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
  integer below(integer n) {
    return static_cast<integer>(next() % static_cast<std::uint64_t>(n > 0 ? n : 1));
  }
  integer between(integer low, integer high) { return low + below(high - low + 1); }
  bool one_in(integer n) { return below(n) == 0; }
  /// From -1 to 1.
  real fraction() { return static_cast<real>(static_cast<integer>(next())) * 0x1p-63L; }
  ints permutation(integer n) {
    ints order(n);
    std::iota(order.begin(), order.end(), 0);
    for (integer i = n; i > 1; --i) std::swap(order[i - 1], order[below(i)]);
    return order;
  }
};

struct step;
struct writer;

/// What a reference is given. The operands have been promoted, and scalars are arrays of rank 0.
struct given {
  const step& s;
  const ints& args;
  type t;  // that the op computes in
  std::vector<array> x = {};
  std::uint64_t seed = 0, offset = 0;  // of the generator
  const array* found = nullptr;        // the library's result, only to choose among signs that are all right

  real scalar(std::size_t k) const { return x.at(k).data.at(0); }
  /// The product of the operands' magnitudes, each taken as at least 1.
  real size() const;
  /// `size()` without the first operand.
  real size_after_first() const { return size() / std::max<real>(x.at(0).largest(), 1); }
};

enum class accuracy : std::uint8_t {
  exact,      // equal to the reference
  same_bits,  // within rounding of the reference, and compiled code gives the bits of eager code
  summed,     // within rounding of the reference, and compiled code within rounding of eager code
  composed,   // as `summed`, but not compared with the reference on NaN and infinities
};

/// What the machine does for a step that is not an op.
// clang-format off
enum class action : std::uint8_t {
  op, copy, detach, update, track, backward, grad_of, zero_grad, grad, cond, for_loop, while_loop,
  graph_break, read, overwrite, raise, attempt, no_grad, enable_grad, inference_mode, autocast, checkpoint, disable, skip,
  nested, no_new_plans, one_thread,
};
// clang-format on

/// One kind of step: how to write it, and what it means.
struct row {
  /// The op's name. Anything after a space tells its forms apart.
  std::string_view name;
  void (*write)(writer&) = nullptr;
  array (*reference)(const given&) = nullptr;
  accuracy is = accuracy::exact;
  action does = action::op;
  /// For the functions that several rows share.
  unsigned types = 0;
  real (*of_elements)(type, const real*) = nullptr;
  real (*of_line)(const line&) = nullptr;

  std::string_view op() const { return name.substr(0, name.find(' ')); }
};
using rows = std::vector<row>;

/// The rows of each file in rows/. Those of a file are often used together.
const std::vector<rows>& all_rows();
const row& row_named(std::string_view name);

/// Variables are numbered, and each keeps one element type.
struct variable {
  int id = -1;
  type holds = type::float32;
  ints sizes = {};

  integer rank() const { return std::ssize(sizes); }
  integer size(integer dim) const { return sizes.at(dim < 0 ? dim + rank() : dim); }
};

/// A variable, or else a C++ scalar.
struct operand {
  int id = -1;
  type holds;
  real number = 0;

  operand(const variable& v) : id(v.id), holds(v.holds) {}  // NOLINT(google-explicit-constructor)
  operand(type t, real value) : holds(t), number(value) {}
};

struct step {
  const row* op = nullptr;
  variable to = {};
  std::vector<operand> in = {};
  /// An op's attributes, as in a graph. Control flow has its parameter and the result of each body.
  ints args = {};
  /// The type that a pointwise op's operands are promoted to.
  std::optional<type> computes = {};
  /// `args[sized_arg]` is the size of the first operand along `sized_dim`, whatever that is when it runs.
  int sized_arg = -1, sized_dim = 0;
  bool moves = false;  // its first operand
  std::vector<int> drops = {};
  std::vector<step> body = {}, other = {};
  mutable const void* info = nullptr;  // the op in the library's catalogue, once it has been looked up
};
using steps = std::vector<step>;

struct input {
  variable as;
  view where;
  std::size_t buffer;
  bool tracked = false;
};

/// The inputs that are arguments, whose sizes change: two of any rank, a matrix and a vector.
inline constexpr int argument_count = 4;

/// One call.
struct program {
  std::vector<line> buffers;
  std::vector<input> inputs;
  steps inside, after;  // the call
  int variable_count = 0;
  int results[2] = {-1, -1};  // of float, for a call on arrays
  ints result_sizes[2];
  bool breaks = false, fails = false, has_flow = false, has_gradients = false;
  /// Whether it applies an op that only derivatives use. Those ops assume that their sizes match, so the
  /// program cannot be run on other sizes.
  bool is_rigid = false;
};

/// A step whose operands are not chosen yet. The writer fits it to the steps before it, so shrinking can
/// leave out any sketch.
struct sketch {
  const row* op;
  std::uint64_t salt;
  std::vector<sketch> body = {};
};

// clang-format off
enum class way : std::uint8_t { held, moved, arrays, into, uncompiled, exported, reloaded };
// clang-format on
inline constexpr int way_count = 7;

struct call {
  ints sizes;  // three, that all shapes are made of
  std::uint64_t salt;
};

/// All that a seed decides. Its calls make the same choices whatever the sizes, so they mostly share a trace.
struct recipe {
  std::uint64_t salt = 0;
  std::vector<sketch> sketches;
  std::vector<call> calls;
  way how = way::held;
  std::uint64_t options = 0;     // dice for the options of `compile` or the executor; 0 is the defaults
  action around = action::copy;  // a context around each call, if it names one
  bool gradients = false;
  bool plain_inputs = false;  // dense floats

  bool takes_arrays() const { return how == way::arrays || how == way::into; }
  bool is_frozen() const { return how >= way::exported; }
};

recipe recipe_of(std::uint64_t seed);
/// Writes the program of one call. Throws if the library refuses a step.
program write(const recipe& r, const call& c);
/// The same steps on arguments that are larger in every dimension.
program grown(program p, integer growth, dice d);

/// Dense, or with any of: another order, gaps, reversed dimensions and repeated ones.
view some_layout(dice d, dice& call, const ints& sizes, bool reverses, bool repeats);
/// Lengthens a buffer to hold a view.
void make_room(line& buffer, type t, const view& where, dice& d);
/// The gradient that `backward` and `grad` give their root.
array weights(const ints& sizes);

std::string text_of(real number);
std::string text_of(const ints& values);
std::string text_of(const program& p);
std::string_view name_of(type t);

}  // namespace fuzz
