// Checks an uncompiled run: each op against its reference, and each gradient against finite differences.
//
// A reference starts from the library's own operands, so errors do not add up from step to step. Gradients
// are checked in forward mode: each leaf moves in a random direction, and each variable carries its tangent.
#pragma once

#include "fuzzer.hpp"
#include "machine.hpp"

namespace fuzz {

class checker final : observer {
 public:
  /// With `noise`, it checks nothing. Instead it adds a random error, the size of the tolerance, to each
  /// result that compiled code may round differently.
  checker(const program& p, action around, tally& counts, std::optional<dice> noise = {});

  /// Throws if the library and a reference disagree.
  outcome run(std::uint64_t seed);
  /// Whether compiled code may round this value of the outcome differently.
  bool may_vary(std::size_t value) const;
  /// Whether compiled code may take another branch, or run another number of iterations.
  bool may_branch_otherwise() const { return all_vary_; }
  /// Whether a causal attention met a number that is not finite. How far that spreads depends on the kernel.
  bool may_spread_nan() const { return may_spread_nan_; }

 private:
  struct state {
    bool varies = false, tracked = false, is_leaf = false;
    int channel = -1;              // the differentiation that `tangent` belongs to; in any other it is zero
    std::optional<array> tangent;  // none after a kink or a jump
  };
  /// The number and the tangent of each operand that moves.
  using motions = std::vector<std::pair<std::size_t, const array*>>;
  /// A directional derivative from forward or from reverse mode. `size` sums its terms' magnitudes.
  struct dot_product {
    real sum = 0, size = 0;
    void add(const array& a, const array& b);
  };

  void around(const step& s, const std::function<void()>& run) override;
  void copied(int to, int from) override { states_[to] = states_[from]; }
  void branched_on(int id) override { all_vary_ = all_vary_ || states_[id].varies; }

  void watch_op(const step& s, const std::function<void()>& run);
  void watch_backward(const step& s, const std::function<void()>& run);
  void watch_grad(const step& s, const std::function<void()>& run);
  void judge(const given& g, const array& expected, const array& found);
  std::optional<array> follow(const given& g, const array& middle);
  std::optional<array> differences(given g, const array& middle, const motions& moving, real fastest);
  void add_change(dot_product& to, const state& of, const ints& sizes) const;
  void compare(const dot_product& forward, const dot_product& reverse);
  state new_leaf(const variable& v);
  void enter(action context, const ints& args);
  array noise_for(const array& value, type t, real terms);
  real gradient_terms(type t) const;

  const program& program_;
  action around_;
  tally& counts_;
  std::optional<dice> noise_;
  std::unique_ptr<machine> machine_;
  std::vector<state> states_;
  std::map<int, array> directions_;  // of the leaves
  dice random_{1};
  dot_product accumulated_;  // in the leaves' gradients
  int channel_ = 0, channels_ = 1;
  bool all_vary_ = false, met_singularity_ = false, may_spread_nan_ = false;
  struct {
    bool tracks = true;
    std::optional<type> autocast;
  } modes_;
  // What bounds the rounding errors of a backward pass.
  real coarsest_ = 0, largest_value_ = 1, largest_tangent_ = 1, steepest_ = 1, most_elements_ = 1;
};

}  // namespace fuzz
