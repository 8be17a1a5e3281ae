// The two halves of the sweep. Each prints one line of JSON for each case, which report.py reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

struct sweep_settings {
  /// The kinds of kernel and forms of graph to time. An empty list means all.
  std::vector<std::string> names;
  std::int64_t most_elements = 100'000'000;
  int rounds = 5;

  bool wants(std::string_view name) const {
    return names.empty() || std::ranges::find(names, name) != names.end();
  }
};

std::vector<std::string_view> kernel_kinds();
void sweep_kernels(const sweep_settings& settings);

std::vector<std::string_view> graph_forms();
void sweep_planning(const sweep_settings& settings);

}  // namespace bench
