// Writes a graph's file from its JSON, as docs/file-formats.md tells another tool to.
#pragma once

#include <dyn/io.hpp>
#include <dyn/io/checksum.hpp>
#include <iomanip>
#include <sstream>

#include "support/scratch_folder.hpp"

namespace graph_text {

inline std::uint64_t checksum(std::string_view text, std::uint64_t seed = 0) {
  return dyn::detail::io::xxh64(std::as_bytes(std::span(text)), seed);
}

/// A file with no tensors. `failure` makes it one for `replay`.
inline std::filesystem::path write(const expect::scratch_folder& folder, const std::string& graph,
                                   const std::string& failure = "") {
  std::ostringstream sum;
  sum << std::hex << std::setfill('0') << std::setw(16)
      << (failure.empty() ? checksum(graph) : checksum(failure, checksum(graph)));
  std::map<std::string, std::string> texts{{"dyn.graph", graph}, {"dyn.checksum", sum.str()}};
  if (!failure.empty()) texts["dyn.replay"] = failure;
  dyn::save_safetensors(folder / "graph", {}, texts);
  return folder / "graph";
}

inline dyn::graph loaded(const std::string& graph) {
  return dyn::load_graph(write(expect::scratch_folder(), graph));
}

}  // namespace graph_text
