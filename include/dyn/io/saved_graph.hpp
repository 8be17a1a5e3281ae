// A graph as its file states it, and the words that the format uses. docs/file-formats.md defines it.
#pragma once

#include <dyn/frozen/freezer.hpp>
#include <optional>
#include <string>
#include <vector>

namespace dyn::detail::io {

inline constexpr char graph_key[] = "dyn.graph", checksum_key[] = "dyn.checksum", replay_key[] = "dyn.replay";

/// In the order of `dtype`, `arithmetic` and `flow_kind`. They belong to the format, so they never change.
inline constexpr std::string_view type_words[] = {"bool",     "uint8",   "int8",   "int16",
                                                  "uint16",   "int32",   "int64",  "float16",
                                                  "bfloat16", "float32", "float64"};
static_assert(std::size(type_words) == dtype_count);
inline constexpr std::string_view arithmetic_words[] = {"size", "add", "sub", "mul",
                                                        "div",  "rem", "min", "max"};
inline constexpr std::string_view flow_words[] = {"cond", "while_loop", "for_loop",
                                                  "scan", "gradient",   "function"};
/// The word for a guard: each `relation` where it is false, and then each where it is true.
inline constexpr std::string_view relation_words[] = {"!=", ">=", "==", "<"};
inline constexpr std::string_view random_key_word = "random_key";

struct saved_size {
  std::int64_t number = 0;
  id symbol = none;
};

struct saved_symbol {
  arithmetic how;
  saved_size a, b;  // for a source: its position, and its example
};

struct saved_guard {
  relation how;
  bool holds;
  saved_size a, b;
};

struct saved_type {
  dtype type;
  std::vector<saved_size> shape;
};

/// A value, or a C++ scalar.
struct saved_operand {
  id value = none;
  dtype type = dtype::float32;
  std::uint64_t bits = 0;
};

struct saved_node;

/// Its values are its arguments, its captures, and then the results of its nodes.
struct saved_body {
  std::vector<id> captures;
  std::vector<saved_node> nodes;
  std::vector<id> outputs;
};

struct saved_node {
  std::string op;
  std::vector<saved_operand> inputs;
  std::vector<std::pair<std::string, std::vector<saved_size>>> attributes;
  std::vector<saved_type> results;
  std::optional<dtype> operands_as;
  std::uint32_t modes = 0;
  bool is_custom = false;
  bool draws = false;
  id draws_as = none;  // the result of the earlier node whose seed and offset it shares

  // The rest is for control flow, whose inputs are the carried values.
  std::optional<flow> form;
  id key = none, head = none;
  saved_size count;
  std::vector<saved_body> bodies;
};

/// A tensor of the file, and how it lay in memory.
struct saved_tensor {
  std::string name;
  extents sizes;
  dim_order order;
};

struct saved_graph {
  std::string name;
  bool needs_gradient = false;
  std::vector<saved_symbol> symbols;
  std::vector<saved_guard> guards;
  std::vector<saved_type> inputs;
  std::vector<saved_tensor> constants;
  saved_body body;
};

}  // namespace dyn::detail::io
