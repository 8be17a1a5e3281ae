// The variables that a batch norm keeps up to date, which the threads that share a model all read and write.
#pragma once

#include <dyn/core/locks.hpp>
#include <dyn/ops/composite.hpp>
#include <dyn/ops/optional_tensor.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>

namespace dyn::detail {

/// Held while a running statistic is copied or replaced, and never while an op runs.
DYN_SHARED inline constinit fork_safe_mutex running_statistics_mutex;

/// The value of a variable that other threads may be giving to `update_shared`.
template <class T>
tensor<T> read_shared(const tensor<T>& variable) {
  const std::lock_guard lock(running_statistics_mutex);
  return variable;
}

/// Replaces a variable with `next(its value)`. If another thread replaces it meanwhile, this starts again
/// from that value, so no update is lost.
template <class T, class Next>
void update_shared(tensor<T>& variable, const Next& next) {
  for (;;) {
    tensor<T> old = read_shared(variable);
    const tape* const owner = access::data(old).pending.load(std::memory_order_acquire);
    if (owner != nullptr && owner != this_thread.recording && owner != this_thread.paused) {
      fail<error>(
          {"batch_norm: a compiled call on another thread has yet to compute the running statistics; give "
           "each thread that trains its own model with dyn::clone, or turn training off"});
    }
    tensor<T> fresh = next(std::as_const(old));
    const std::lock_guard lock(running_statistics_mutex);
    if (&access::data(variable) != &access::data(old)) continue;
    access::whole(old).clear();  // or a compiled call could not reuse the variable's buffer
    update_with(variable, std::move(fresh));
    return;
  }
}

/// A running mean or variance: a tensor, an optional one or `std::nullopt`. Only a variable that is not const
/// can be updated.
template <class T>
struct running_statistic {
  optional_tensor<T> current;
  tensor<T>* variable = nullptr;

  // NOLINTBEGIN(google-explicit-constructor)
  running_statistic() = default;
  running_statistic(std::nullopt_t /*none*/) {}
  template <tensor_of<T> X>
  running_statistic(X&& x) : variable(variable_of(std::forward<X>(x))) {
    current = variable != nullptr ? optional_tensor<T>(read_shared(*variable)) : optional_tensor<T>(x);
  }
  running_statistic(const std::optional<tensor<T>>& x) : current(x) {}
  running_statistic(std::optional<tensor<T>>& x) : variable(x ? &*x : nullptr) {
    if (x) current = read_shared(*x);
  }
  // NOLINTEND(google-explicit-constructor)

  /// Moves the variable `momentum` of the way to `observed`, and rounds once.
  void move_towards(const tensor<widened<T>>& observed, double momentum) {
    current = {};  // or the variable's buffer would be shared
    update_shared(*variable, [&](const tensor<T>& old) {
      return narrow<T>(widen<T>(old) * (1 - momentum) + observed * momentum).template as<T>();
    });
  }
};

}  // namespace dyn::detail
