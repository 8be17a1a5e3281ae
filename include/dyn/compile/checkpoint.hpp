// Trades time for memory: what a function computes is computed again in the backward pass.
#pragma once

#include <dyn/compile/controls.hpp>

namespace dyn {

namespace detail {
struct checkpoint_scope {
  scoped_value<std::uint64_t> start{this_thread.checkpoint_start, this_thread.checkpoint_start != 0
                                                                      ? this_thread.checkpoint_start
                                                                      : this_thread.last_history + 1};
};
}  // namespace detail

/// A callable that does what `fn` does, but saves for the backward pass only the tensors that `fn` starts
/// from. The ops are repeated, not the C++ code, so `fn`'s effects happen once and its random numbers stay.
template <class Fn>
detail::scoped_callable<detail::checkpoint_scope, std::decay_t<Fn>> checkpoint(Fn&& fn) {
  return detail::scoped_callable<detail::checkpoint_scope, std::decay_t<Fn>>(std::forward<Fn>(fn));
}

}  // namespace dyn
