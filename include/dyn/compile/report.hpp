// What `explain` finds out about one call.
#pragma once

#include <dyn/trace/call_context.hpp>
#include <iosfwd>

namespace dyn {

/// Why a graph ended before the body did, and where.
struct break_info {
  std::string reason;
  /// An operator has no source location, so for `if (t)` this is the last op that had one, or the `compile`
  /// call.
  std::source_location where;
};

/// What `explain` returns.
struct report {
  /// Each graph that ran, in order. A break ends one.
  std::vector<graph> graphs;
  /// The kernels of each graph, if its back end describes them.
  std::vector<std::vector<kernel_info>> plans;
  std::vector<break_info> breaks;
  /// Fused loops and matrix products launched for the graphs.
  std::int64_t kernels = 0;
  /// The ops that had tensors on a device but ran on the CPU, each once.
  std::vector<std::string> cpu_fallbacks = {};
  /// For each loop of more than `max_whole_loop_turns` turns, that it ran as a machine loop, or why it did
  /// not.
  std::vector<std::string> loops = {};
  /// For each op of the user's that has no `jvp` or `vmap` rule, a sentence on what was done instead.
  std::vector<std::string> transform_fallbacks = {};
};

/// Prints each graph with its guards and kernels, and then the breaks.
std::ostream& operator<<(std::ostream& out, const report& found);

namespace detail {

class report_writer final : public call_observer {
 public:
  void on_graph(const graph& g, const plan* code) override;
  void on_loop(std::string path, const known_loop* machine) override;
  void on_kernels(std::uint64_t launched) override { found.kernels += static_cast<std::int64_t>(launched); }
  void on_break(std::string reason, std::source_location where) override {
    found.breaks.push_back({std::move(reason), where});
  }

  void on_fallback(std::string_view op) override { add_once(found.cpu_fallbacks, op); }

  void on_missing_rule(const std::string& sentence) override {
    add_once(found.transform_fallbacks, sentence);
  }

  report found;

 private:
  static void add_once(std::vector<std::string>& lines, std::string_view line) {
    if (!any_of(lines, [&](const std::string& known) { return known == line; }))
      lines.push_back(std::string(line));
  }
};

}  // namespace detail
}  // namespace dyn
