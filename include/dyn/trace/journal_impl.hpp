// Keeps the records of all functions, within a bound.
#pragma once

#include <algorithm>
#include <cstdio>
#include <dyn/core/locks.hpp>
#include <dyn/trace/function_state.hpp>
#include <mutex>
#include <ostream>

namespace dyn {
namespace detail {

/// It is never freed, so that static destructors can still compile. No other lock is taken under its own.
struct journal {
  fork_safe_mutex mutex;
  list<function_record*> records;
  std::size_t closed = 0;
  std::vector<guard_failure> failures;

  DYN_SHARED static journal& instance() {
    static constinit immortal<journal> all;
    return *all;
  }

  /// Frees the oldest closed records, until at most `kept` are left.
  [[gnu::cold]] void prune(std::size_t kept) {
    std::size_t count = 0;
    for (function_record* record : records) {
      if (record->closed && closed > kept) {
        --closed;
        delete record;
      } else {
        records[count++] = record;
      }
    }
    records.truncate(count);
  }
};

DYN_COLD function_record& open_record(std::source_location where) {
  journal& all = journal::instance();
  const std::lock_guard lock(all.mutex);
  all.records.make_room(1);
  all.records.push_within_room(new function_record);
  all.records.back()->where = where;
  return *all.records.back();
}

DYN_COLD void attach_record(function_record& record, const std::shared_ptr<function_state>& function) {
  const std::lock_guard lock(journal::instance().mutex);
  record.function = function;
}

DYN_COLD void close_record(function_record& record) {
  journal& all = journal::instance();
  const std::lock_guard lock(all.mutex);
  record.closed = true;
  record.function.reset();
  // Pruning walks the whole list, so it waits until enough records have closed to repay that.
  if (++all.closed >= most_dead_records + std::max(most_dead_records, all.records.size() / 2))
    all.prune(most_dead_records);
}

DYN_COLD void function_record::note_failure(const std::string& reason) {
  journal& all = journal::instance();
  const std::lock_guard lock(all.mutex);
  for (std::vector<guard_failure>* latest : {&failures, &all.failures}) {
    if (latest->size() == most_guard_failures) latest->erase(latest->begin());
    latest->push_back({reason, where});
  }
}

DYN_COLD std::vector<guard_failure> function_record::latest_failures() const {
  const std::lock_guard lock(journal::instance().mutex);
  return failures;
}

DYN_COLD void function_record::clear() {
  calls = compiles = graph_breaks = bytes_copied = evictions = eager_graphs = bytes_transferred = 0;
  for (std::size_t p = 0; p < phase_count; ++p) phase_runs[p] = phase_nanoseconds[p] = 0;
  const std::lock_guard lock(journal::instance().mutex);
  failures.clear();
}

}  // namespace detail

DYN_COLD std::vector<guard_failure> guard_failures() {
  const std::lock_guard lock(detail::journal::instance().mutex);
  return detail::journal::instance().failures;
}

DYN_COLD std::vector<function_metrics> compilation_metrics() {
  detail::journal& all = detail::journal::instance();
  const std::lock_guard lock(all.mutex);
  detail::list<function_metrics> metrics;
  for (const detail::function_record* record : all.records) {
    if (record->calls == 0) continue;
    function_metrics& entry = metrics[metrics.push_back({record->where, record->stats()})];
    for (std::size_t p = 0; p < detail::function_record::phase_count; ++p) {
      entry.phases[p].count = record->phase_runs[p];
      entry.phases[p].seconds = static_cast<double>(record->phase_nanoseconds[p]) * 1e-9;
    }
  }
  return {metrics.begin(), metrics.end()};
}

DYN_COLD std::ostream& operator<<(std::ostream& out, const std::vector<function_metrics>& metrics) {
  out << "    calls  compiles    breaks     eager  capture ms   guards ms  backend ms  function\n";
  for (const function_metrics& entry : metrics) {
    char row[256];
    const auto number = [](std::int64_t count) { return static_cast<long long>(count); };
    std::snprintf(row, sizeof row, "%9lld %9lld %9lld %9lld %11.3f %11.3f %11.3f  ",
                  number(entry.stats.calls), number(entry.stats.compiles), number(entry.stats.graph_breaks),
                  number(entry.stats.eager_graphs), entry.phases[0].seconds * 1e3,
                  entry.phases[1].seconds * 1e3, entry.phases[2].seconds * 1e3);
    out << detail::join({row, entry.where.file_name(), ":", entry.where.line(), "\n"});
  }
  return out;
}

DYN_COLD void reset() {
  detail::journal& all = detail::journal::instance();
  std::unique_ptr<std::shared_ptr<detail::function_state>[]> living;
  std::size_t count = 0;
  {
    const std::lock_guard lock(all.mutex);
    all.prune(0);
    all.failures.clear();
    living = std::make_unique<std::shared_ptr<detail::function_state>[]>(all.records.size());
    for (const detail::function_record* record : all.records) living[count++] = record->function.lock();
  }
  ++detail::reset_count;
  for (std::size_t i = 0; i < count; ++i) {
    if (living[i]) living[i]->reset();
  }
}

}  // namespace dyn
