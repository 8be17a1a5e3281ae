// The functions of <dyn/io.hpp> that read and write graphs.
#pragma once

#include <dyn/io/declarations.hpp>
#include <dyn/io/graph_file.hpp>

namespace dyn {

DYN_IO void save_graph(const std::filesystem::path& path, const graph& g) {
  using namespace detail;
  io::on_file<error>("save_graph", path, [&] {
    if (!data_of(g).frozen || data_of(g).frozen->is_body)
      fail<error>(
          {"the graph is only part of a call or of another graph; make a whole one with dyn::export_graph"});
    io::write_graph_file(path, g);
  });
}

namespace detail::io {

DYN_IO graph load_graph_with(const std::filesystem::path& path, op_catalogue built_in) {
  return on_file<format_error>("load_graph", path, [&] { return graph_file(path, built_in).build(); });
}

DYN_IO void add_to_catalogue(const op_def& op) { catalogue_additions::instance().add(op); }

}  // namespace detail::io
}  // namespace dyn
