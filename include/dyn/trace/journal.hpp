// What compiled functions have done: their counts and their failed guards.
#pragma once

#include <atomic>
#include <dyn/ir/graph_data.hpp>
#include <iosfwd>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

namespace dyn {

/// What a compiled function has done since it was made or reset.
struct statistics {
  std::int64_t calls = 0;
  std::int64_t compiles = 0;  // graphs given to the back end
  std::int64_t graph_breaks = 0;
  std::int64_t bytes_copied = 0;       // because a buffer was shared or borrowed
  std::int64_t evictions = 0;          // plans dropped to stay within the budget
  std::int64_t eager_graphs = 0;       // graphs that ran op by op, for want of a plan
  std::int64_t bytes_transferred = 0;  // to and from devices
};

/// Why a call could not use a plan that its function had.
struct guard_failure {
  std::string reason;          // such as "argument 0: size 1 was 64, now 32"
  std::source_location where;  // of the `compile` call
};

/// How often one phase of compiling has run, and for how long in all.
struct phase_metrics {
  std::string_view name;
  std::int64_t count = 0;
  double seconds = 0;
};

/// One function's entry in `compilation_metrics`.
struct function_metrics {
  std::source_location where;  // of the `compile` call
  statistics stats;
  /// "capture" turns the record into a graph, "guards" chooses its symbols, and "backend" plans it.
  phase_metrics phases[3] = {{"capture"}, {"guards"}, {"backend"}};
};

/// The latest guard failures of all functions, the oldest first.
std::vector<guard_failure> guard_failures();
/// One entry for each function that has been called, in the order they were made.
std::vector<function_metrics> compilation_metrics();
/// Prints a table.
std::ostream& operator<<(std::ostream& out, const std::vector<function_metrics>& metrics);

/// Drops every function's plans, guard failures and counts. Calls in progress are not disturbed.
void reset();

namespace detail {

class function_state;

/// The guard failures that are kept, for each function and for all of them.
inline constexpr std::size_t most_guard_failures = 64;
/// The records that are kept of functions that no longer exist.
inline constexpr std::size_t most_dead_records = 256;

/// A function's entry in the journal, which outlives it for a while.
struct function_record {
  enum phase : std::uint8_t { capture, guards, backend, phase_count };

  std::source_location where;
  std::weak_ptr<function_state> function;
  std::atomic<std::int64_t> calls{0}, compiles{0}, graph_breaks{0}, bytes_copied{0}, evictions{0},
      eager_graphs{0}, bytes_transferred{0};
  std::atomic<std::int64_t> phase_runs[phase_count]{}, phase_nanoseconds[phase_count]{};
  std::vector<guard_failure> failures;  // under the journal's lock
  bool closed = false;                  // under the journal's lock

  statistics stats() const {
    return {calls, compiles, graph_breaks, bytes_copied, evictions, eager_graphs, bytes_transferred};
  }
  void note_failure(const std::string& reason);
  std::vector<guard_failure> latest_failures() const;
  void clear();
};

/// The journal owns the record, and keeps it at least until `close_record`.
function_record& open_record(std::source_location where);
void close_record(function_record& record);
/// Lets `reset` find the function.
void attach_record(function_record& record, const std::shared_ptr<function_state>& function);

}  // namespace detail
}  // namespace dyn
