// Helpers for the tests of what gets compiled: a back end that records its graphs, and ways to capture the
// text of errors and of std::cerr.
#pragma once

#include <dyn/dyn.hpp>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

namespace controls {

using floats = std::vector<float>;
using names = std::vector<std::string>;
using tensor = dyn::tensor<float>;

/// Keeps the ops of each graph that it is given, and runs them eagerly.
struct counter {
  std::vector<names> graphs;

  dyn::backend backend() {
    return [this](const dyn::graph& g, const dyn::backend_args& args) {
      graphs.push_back(g.ops());
      return dyn::lookup_backend("eager")(g, args);
    };
  }
};

inline std::vector<names> ops_of(const dyn::report& report) {
  std::vector<names> all;
  all.reserve(report.graphs.size());
  for (const dyn::graph& g : report.graphs) all.push_back(g.ops());
  return all;
}

template <class Error = dyn::error, class F>
std::string error_of(F f) {
  try {
    f();
  } catch (const Error& e) {
    return e.what();
  }
  return "no error";
}

inline bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

/// Collects what is written to std::cerr while it lives.
class captured_errors {
 public:
  captured_errors() : outer_(std::cerr.rdbuf(text_.rdbuf())) {}
  captured_errors(const captured_errors&) = delete;
  captured_errors& operator=(const captured_errors&) = delete;
  ~captured_errors() { std::cerr.rdbuf(outer_); }
  std::string text() const { return text_.str(); }

 private:
  std::ostringstream text_;
  std::streambuf* outer_;
};

}  // namespace controls
