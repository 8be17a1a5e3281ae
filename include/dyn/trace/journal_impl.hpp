// Keeps the records of all functions, within a bound, and writes the logs.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <dyn/core/locks.hpp>
#include <dyn/core/thread_state.hpp>
#include <dyn/trace/function_state.hpp>
#include <iostream>
#include <mutex>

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

  /// Frees the oldest closed records but `kept`.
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
  // Pruning walks the whole list, so it waits until that is paid for.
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
  calls = compiles = graph_breaks = bytes_copied = evictions = eager_graphs = 0;
  for (std::size_t p = 0; p < phase_count; ++p) phase_runs[p] = phase_nanoseconds[p] = 0;
  const std::lock_guard lock(journal::instance().mutex);
  failures.clear();
}

DYN_COLD unsigned read_log_topics() {
  static constexpr std::string_view names[] = {"graph_breaks", "recompiles", "guards", "graph", "kernels"};
  const char* setting = std::getenv("DYN_LOGS");  // NOLINT(concurrency-mt-unsafe)
  unsigned topics = 0;
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find_first_of(", "));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    if (name.empty()) continue;
    std::size_t topic = 0;
    while (topic < std::size(names) && names[topic] != name) ++topic;
    if (topic == std::size(names)) {
      fail<error>({"DYN_LOGS: there is no log \"", name,
                   "\"; the known ones are graph_breaks, recompiles, guards, graph, kernels"});
    }
    topics |= dim_bit(topic);
  }
  return topics;
}

DYN_COLD void write_log(std::string_view topic, std::source_location where, text message) {
  std::string line = join({"dyn [", topic, "] ", where.file_name(), ":", where.line(), ": "});
  append(line, message);
  if (line.back() != '\n') line += '\n';
  const std::ios_base::Init streams;  // this may run before the statics of its own file are made
  std::cerr << line;                  // in one piece, so that threads do not mix their lines
}

DYN_COLD std::string mode_text(std::uint32_t modes, std::uint32_t which) {
  if (which == mode::autocast)
    return (modes & which) == 0 ? "off" : (modes & mode::autocast_half) != 0 ? "half" : "bfloat16";
  return ((modes & which) != 0) == (which == mode::inference) ? "on" : "off";
}

DYN_COLD std::string describe_other_trace(const graph& before, const graph& now) {
  const graph_data& was = data_of(before);
  const graph_data& is = data_of(now);
  for (std::size_t i = 0; i < std::min(was.tensors.size(), is.tensors.size()) &&
                          was.tensors[i].argument == is.tensors[i].argument;
       ++i) {
    const graph::node& a = was.values[i];
    const graph::node& b = is.values[i];
    if (a.dtype != b.dtype)
      return join({input_name(now, i), ": element type was ", a.dtype, ", now ", b.dtype});
    if (a.shape.size() != b.shape.size())
      return join({input_name(now, i), ": rank was ", a.shape.size(), ", now ", b.shape.size()});
    if (was.tensors[i].fixed_sizes != is.tensors[i].fixed_sizes ||
        (is.tensors[i].fixed_sizes && a.shape != b.shape)) {
      return join({input_name(now, i), ": its type fixes other sizes; the shape was ", extents_of(a.shape),
                   ", now ", extents_of(b.shape)});
    }
  }
  // Ids shift with the number of inputs, so operands are compared by kind and by place among that kind.
  const auto place = [](const graph_data& g, id value) {
    return value >= g.input_count()   ? 2 * (value - g.input_count()) + 2
           : value < g.tensors.size() ? 2 * std::size_t{value} + 1
                                      : 0;
  };
  for (std::size_t n = 0; n < std::min(before.nodes().size(), now.nodes().size()); ++n) {
    const graph::node& a = before.nodes()[n];
    const graph::node& b = now.nodes()[n];
    const std::string op = join({"op ", n, " (", b.op, ")"});
    if (a.op != b.op) return join({"the body took another path: op ", n, " was ", a.op, ", now ", b.op});
    for (const std::uint32_t which : {mode::inference, mode::no_grad, mode::autocast}) {
      if (((was.details[a.id].modes ^ is.details[b.id].modes) & which) == 0) continue;
      return join({op,
                   which == mode::autocast  ? ": autocast"
                   : which == mode::no_grad ? ": grad mode"
                                            : ": inference mode",
                   " was ", mode_text(was.details[a.id].modes, which), ", now ",
                   mode_text(is.details[b.id].modes, which)});
    }
    bool same_operands = a.inputs.size() == b.inputs.size();
    for (std::size_t k = 0; same_operands && k < a.inputs.size(); ++k)
      same_operands = place(was, a.inputs[k]) == place(is, b.inputs[k]);
    if (!same_operands)
      return join({op, " has other operands, or two of them are no longer, or are now, the same tensor"});
    const op_info& info = *is.details[b.id].op;
    const attribute_values x = flat_values(a.attributes);
    const attribute_values y = flat_values(b.attributes);
    bool same_attributes = was.details[a.id].op == &info && x.size() == y.size();
    for (std::size_t i = 0; same_attributes && i < x.size(); ++i)
      same_attributes = info.varies(i) || same(x[i], y[i]);
    if (!same_attributes) return join({op, " has other axes, options or scalar types"});
  }
  if (before.nodes().size() != now.nodes().size()) {
    return join({"the body took another path: the number of ops was ", before.nodes().size(), ", now ",
                 now.nodes().size()});
  }
  return join({"other values are held at the end of the graph: there were ", before.outputs().size(),
               ", now ", now.outputs().size()});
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
