// An input of the graph target is the JSON of a graph. The target makes up its tensors and its checksum.
#pragma once

#include <dyn/ir/graph.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

namespace parsers {

using json = nlohmann::json;

/// The input, with the results that the shape rules give in place of those that it states. If that graph does
/// not load, the result's `is_discarded()` is true.
const json& corrected(std::string_view input);

// These compile every kernel, so they have a file of their own: graph_runs.cpp.

dyn::graph load(const std::filesystem::path& path);
void replay(const std::filesystem::path& path);
/// Runs the graph in one of several ways, with its gradients or without.
void run(const dyn::graph& g, std::vector<dyn::any_tensor> inputs, std::size_t way);

}  // namespace parsers
