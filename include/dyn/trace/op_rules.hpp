// The run-time overrides of which ops may be in a graph. Calls read them without a lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <dyn/core/errors.hpp>
#include <dyn/core/locks.hpp>
#include <mutex>
#include <optional>

namespace dyn::detail {

class op_overrides {
 public:
  bool empty() const { return count_.load(std::memory_order_acquire) == 0; }

  /// Whether the op is allowed, if the user has said.
  std::optional<bool> find(std::string_view op) const {
    for (std::size_t i = count_.load(std::memory_order_acquire); i-- > 0;) {
      if (entries_[i].op == op) return entries_[i].allowed.load(std::memory_order_relaxed);
    }
    return std::nullopt;
  }

  /// `op` must be a string that lasts as long as the program.
  void set(std::string_view op, bool allowed) {
    const std::lock_guard lock(writing_);
    const std::size_t count = count_.load(std::memory_order_relaxed);
    std::size_t at = 0;
    while (at < count && entries_[at].op != op) ++at;
    if (at == capacity)
      fail<error>({"the rules of at most ", capacity, " ops can be overridden, and ", op,
                   " is one more; use the option `disallow`"});
    entries_[at].allowed.store(allowed, std::memory_order_relaxed);
    if (at < count) return;
    entries_[at].op = op;
    count_.store(count + 1, std::memory_order_release);
  }

 private:
  static constexpr std::size_t capacity = 512;
  struct entry {
    std::string_view op;
    std::atomic<bool> allowed{false};
  };

  entry entries_[capacity]{};
  std::atomic<std::size_t> count_{0};
  fork_safe_mutex writing_;
};

DYN_SHARED inline constinit op_overrides run_time_rules;

}  // namespace dyn::detail
