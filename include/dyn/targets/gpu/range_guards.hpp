// Keeps a sum or a product from overflowing or underflowing on its way to a result that fits.
//
// The CPU folds such a row again. The threads of a device cannot turn back, so they fold a second quantity
// beside the first, which costs little in a kernel that waits for memory.
#pragma once

#include <dyn/core/layout.hpp>
#include <dyn/core/thread_state.hpp>
#include <dyn/ir/loop.hpp>
#include <dyn/math/exp.hpp>
#include <dyn/math/log.hpp>
#include <dyn/math/symbolic.hpp>

namespace dyn::detail::gpu {

class range_guards {
  template <class T>
  using value = simd::symbolic<T>;

 public:
  explicit range_guards(const loop_program& plain) : plain_(plain), loop_(plain) {}

  loop_program run() && {
    loop_.body.ops.clear();
    loop_.axes.clear();
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &loop_.body);
    list<id> moved;
    for (at_ = 0; at_ < plain_.body.ops.size(); ++at_) {
      scalar_op op = plain_.body.ops[at_];
      for (id& operand : op.operands) operand = operand != none ? moved[operand] : none;
      moved.push_back(op.code != opcode::reduce || !is_floating(op.type) ? loop_.body.ops.push_back(op)
                      : is_64_bit(op.type)                               ? guarded<double>(op)
                                                                         : guarded<float>(op));
      loop_.vary_along(plain_.axes[at_]);
    }
    for (loop_program::store& store : loop_.stores) store.value = moved[store.value];
    return std::move(loop_);
  }

 private:
  template <class T>
  id guarded(const scalar_op& op) {
    const loop_program::reduction& fold = plain_.reductions[op.index];
    const opcode combines = fold.combine.ops[fold.result].code;
    const auto term = value<T>::named(op.operands[0]);
    if (combines == opcode::add) return sum(term, op.index).value;
    return combines == opcode::multiply ? product(term, fold.over).value : loop_.body.ops.push_back(op);
  }

  /// Folds terms that have just been computed for each element.
  template <class T>
  value<T> reduced(value<T> term, id reduction) {
    loop_.vary_along(plain_.axes[plain_.body.ops[at_].operands[0]]);
    const auto total = value<T>::of(opcode::reduce, term.value);
    loop_.body.ops.back().index = reduction;
    loop_.vary_along(plain_.axes[at_]);
    return total;
  }

  template <class T, class Combine>
  id new_reduction(dim_set over, T identity, Combine combine) {
    loop_program::reduction& fold = loop_.reductions.push_back({{}, none, over});
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &fold.combine);
    for (id k = 0; k < 2; ++k) fold.combine.ops[value<T>::of(opcode::parameter, none).value].index = k;
    [[maybe_unused]] const value<T> start = identity;
    fold.result = combine(value<T>::named(0), value<T>::named(1)).value;
    return static_cast<id>(loop_.reductions.size() - 1);
  }

  /// Also sums the terms scaled down so far that no number of them can overflow, and uses that total if the
  /// plain one is not finite.
  template <class T>
  value<T> sum(value<T> term, id reduction) {
    constexpr auto headroom = static_cast<T>(4 * max_elements);
    const value<T> scaled = reduced(term * (1 / headroom), reduction);
    const value<T> total = reduced(term, reduction);
    return simd::select(simd::abs(total) <= simd::ieee<T>::max, total, scaled * headroom);
  }

  template <class T>
  static simd::mask_of<value<T>> is_ordinary(value<T> x) {
    return (x != T{0}) & (simd::abs(x) <= simd::ieee<T>::max);
  }

  /// `x` without its exponent. Zeros, infinities and NaN stay as they are.
  template <class T>
  static value<T> significand(value<T> x) {
    const value<T> size = simd::split_exponent_of_any(simd::abs(x)).m;
    return simd::select(is_ordinary(x), simd::select(x < T{0}, -size, size), x);
  }

  /// The significands are multiplied, and a sum of logarithms tells which exponent their product lacks.
  template <class T>
  value<T> product(value<T> factor, dim_set over) {
    using wide = value<double>;
    const auto logarithm = [](value<T> x) { return simd::log2(simd::convert<double>(simd::abs(x))); };
    const id adding = new_reduction(over, 0.0, [](wide a, wide b) { return a + b; });
    const id multiplying =
        new_reduction(over, T{1}, [](value<T> a, value<T> b) { return significand(a * b); });
    const wide size = reduced(logarithm(factor), adding);
    const value<T> digits = reduced(significand(factor), multiplying);
    const wide exponent = simd::floor(size - logarithm(digits) + 0.5), first = simd::floor(exponent * 0.5);
    const wide whole = simd::convert<double>(digits) * simd::exp2(first) * simd::exp2(exponent - first);
    return simd::select(is_ordinary(digits), simd::convert<T>(whole), digits);
  }

  const loop_program& plain_;
  loop_program loop_;
  id at_ = 0;  // the instruction of `plain_` that is being copied
};

inline loop_program with_range_guards(const loop_program& plain) { return range_guards(plain).run(); }

}  // namespace dyn::detail::gpu
