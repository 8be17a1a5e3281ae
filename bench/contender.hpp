// A workload bound to one library and one set of inputs, with its types erased.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace bench {

/// A row-major array that belongs to no contender.
struct array {
  std::vector<std::int64_t> shape;
  std::variant<std::vector<float>, std::vector<double>> values;

  bool operator==(const array&) const = default;
};

class contender {
 public:
  virtual ~contender() = default;

  /// Calls the function this many times, dropping each result as a caller's loop would.
  virtual void call(int times) = 0;
  /// Calls the function once and holds on to its result.
  virtual void call_and_keep() = 0;
  /// The results that were kept.
  virtual std::vector<array> kept() const = 0;
  /// The inputs as they are now.
  virtual std::vector<array> inputs() const = 0;
};

using contender_factory = std::function<std::unique_ptr<contender>(const std::vector<array>& inputs)>;

struct workload {
  std::string name;
  std::function<std::vector<array>()> make_inputs;
  contender_factory compiled, eager, loaded;  // `loaded` runs a saved graph, and may be empty
};

struct table {
  std::string name;
  std::vector<workload> workloads;
};

/// Every table linked into the program.
inline std::vector<table>& tables() {
  static std::vector<table> all;
  return all;
}

/// Defining one of these at namespace scope adds a table to the benchmark.
struct register_table {
  register_table(std::string name, std::vector<workload> workloads) {
    tables().push_back({std::move(name), std::move(workloads)});
  }
};

/// A peer's factories, by the name of a workload or of a whole table.
using peer_functions = std::map<std::string, contender_factory>;

inline std::map<std::string, peer_functions>& peers() {
  static std::map<std::string, peer_functions> all;
  return all;
}

/// Defining one of these at namespace scope adds a contender that is written in C++.
struct register_peer {
  register_peer(const std::string& name, peer_functions functions) { peers()[name] = std::move(functions); }
};

}  // namespace bench
