// Fails each allocation of a call in turn, and compares what is left with a call in which none failed.
#pragma once

#include <climits>

#include "heap.hpp"
#include "support.hpp"

namespace expect {

/// One call, ready to be made.
struct subject {
  body call;
  /// The tensors that the call changes, and how to give them other values.
  std::function<dyn::tensor_map()> state = [] { return dyn::tensor_map(); };
  std::function<void(const dyn::tensor_map&)> set_state = [](const dyn::tensor_map&) {};
  /// Intermediate values that the body assigns to those tensors. A failed call may leave one behind.
  dyn::tensor_map passing = {};
};

class allocation_sweep {
 public:
  explicit allocation_sweep(std::function<subject()> prepare) : prepare_(std::move(prepare)) {}

  /// Each allocation fails alone, and then with all that follow it, as when memory has really run out.
  verdict run(bool in_full) {
    const long count = learn();
    if (count == 0) return {"the call allocates nothing"};
    const long step = in_full ? 1 : count / everyday_attempts + 1;
    for (long which = 0; which < count; which += step) {
      for (const bool stays : {false, true}) {
        std::string problem;
        problem.reserve(1000);
        dyn::reset();
        const long blocks = heap::blocks_alive();
        try {
          problem += attempt(which, stays).problem;
        } catch (const std::exception& other) {
          heap::stop_failing();
          problem += other.what();
        }
        dyn::reset();
        if (const long leaked = heap::blocks_alive() - blocks; problem.empty() && leaked != 0)
          problem = dyn::detail::join({leaked, " blocks leaked"});
        if (!problem.empty())
          return {dyn::detail::join({"allocation ", which, " of ", count, stays ? " on: " : ": ", problem})};
      }
    }
    return {thrown_ != 0 ? "" : "no failure reached the caller"};
  }

 private:
  static constexpr long everyday_attempts = 150;

  /// A copy that shares nothing, so that it does not stop an update in place.
  static dyn::tensor_map copied(dyn::tensor_map all) {
    for (auto& [name, value] : all)
      dyn::detail::access::handle(value) = dyn::detail::copy_of(dyn::detail::access::data(value));
    return all;
  }

  /// A graph that fails is run again op by op, which may round otherwise.
  static bool agree(const dyn::any_tensor& a, const dyn::any_tensor& b) {
    const numbers first = values_of(a), second = values_of(b);
    bool same = a.shape() == b.shape();
    for (std::size_t i = 0; same && i < first.size(); ++i)
      same = std::abs(first[i] - second[i]) <= 1e-5 * (1 + std::abs(second[i]));
    return same;
  }

  /// Returns the number of allocations. The first round makes what lasts as long as the process.
  long learn() {
    long count = 0;
    for (int round = 0; round < 2; ++round) {
      const subject s = prepare_();
      before_ = copied(s.state());
      heap::fail_at(LONG_MAX, false);
      result_ = s.call();
      count = heap::stop_failing();
      after_ = copied(s.state());
    }
    return count;
  }

  verdict attempt(long which, bool stays) {
    const subject s = prepare_();
    dyn::any_tensor result;
    try {
      heap::fail_at(which, stays);
      result = s.call();  // the call may succeed without that allocation
      heap::stop_failing();
    } catch (const std::bad_alloc&) {
      heap::stop_failing();
      ++thrown_;
      if (dyn::is_compiling() || !dyn::is_grad_enabled()) return {"a scope was left open"};
      for (const auto& [name, value] : s.state()) {
        if (!agree(value, before_.at(name)) && !agree(value, after_.at(name)) &&
            !(s.passing.contains(name) && agree(value, s.passing.at(name))))
          return {name + " holds neither its old value nor the right one"};
      }
      s.set_state(copied(before_));
      result = s.call();
    }
    if (!agree(result, result_)) return {"the result is wrong"};
    for (const auto& [name, value] : s.state()) {
      if (!agree(value, after_.at(name))) return {name + " is wrong after a call that returned"};
    }
    return {};
  }

  std::function<subject()> prepare_;
  dyn::tensor_map before_, after_;
  dyn::any_tensor result_;
  long thrown_ = 0;
};

/// Sweeps the allocations of the call that `prepare` gives. The sweep runs after the thread's pool of small
/// blocks has closed, so that each of those is an allocation too.
inline verdict survives(const std::function<subject()>& prepare, bool in_full = runs_in_full()) {
  verdict found;
  as_a_thread_ends([&] { found = allocation_sweep(prepare).run(in_full); });
  return found;
}

}  // namespace expect
