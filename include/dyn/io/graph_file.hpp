// A graph's file as a whole: its metadata, its tensors, and the checksum over both.
#pragma once

#include <dyn/io/checksum.hpp>
#include <dyn/io/graph_reader.hpp>
#include <dyn/io/graph_writer.hpp>
#include <dyn/io/offers.hpp>
#include <dyn/io/rebuild.hpp>

namespace dyn::detail::io {

/// The checksum of a graph's file. It covers what the header means and not its text, so it survives a tool
/// that writes the file again.
inline std::string checksum_of(const named_texts& metadata, const named_tensors& stored) {
  std::uint64_t sum = 0;
  const auto add = [&](std::string_view text) { sum = xxh64(std::as_bytes(std::span(text)), sum); };
  for (const char* key : {graph_key, replay_key}) {
    if (const auto found = metadata.find(key); found != metadata.end()) add(found->second);
  }
  for (const auto& [name, value] : stored) {
    std::string label = join({name, " ", safetensors_types[static_cast<std::size_t>(value.dtype())]});
    for (const std::int64_t size : value.shape()) append(label, {" ", size});
    add(label);
    sum = xxh64(bytes_of(value), sum);
  }
  return hexadecimal(sum, sizeof sum);
}

/// Writes a graph, with any tensors that `writer` holds already, and with `metadata`.
inline void write_graph_file(const std::filesystem::path& path, const graph& g, graph_writer writer = {},
                             named_texts metadata = {}) {
  metadata[graph_key] = json_text(writer.describe(g));
  std::string sum = checksum_of(metadata, writer.stored);
  metadata[checksum_key] = std::move(sum);
  write_safetensors(path, writer.stored, metadata);
}

/// Opening checks the structure, and then the checksum. `build` applies the shape rules.
class graph_file {
 public:
  graph_file(const std::filesystem::path& path, op_catalogue built_in)
      : file_(path), ops_(built_in), statements_(built_in.statements) {
    if (!file_.metadata.contains(graph_key))
      fail<format_error>({"it holds tensors but no graph; read it with dyn::load_safetensors"});
    const json document = parse_json("its graph", file_.metadata[graph_key]);
    saved_ = graph_reader(ops_).read(field(document, graph_key));
    stored_ = file_.read_all();
    for (const auto& [name, value] : stored_) require_supported(value);
    if (checksum_of(file_.metadata, stored_) != file_.metadata[checksum_key])
      fail<format_error>({"it is corrupt: its contents do not match its checksum"});
  }

  const named_texts& metadata() const { return file_.metadata; }

  /// A stored tensor in its saved layout. Each can be taken once, so a file cannot ask for more copies than
  /// it has bytes.
  any_tensor take(const saved_tensor& wanted) {
    const auto held = stored_.extract(wanted.name);
    if (!held) fail<format_error>({"the tensor \"", excerpt(wanted.name), "\" is missing, or is used twice"});
    ref<tensor_data> data = access::handle(held.mapped());
    if (data->view.rank() != wanted.sizes.size() || !broadcasts_to(data->view.sizes, wanted.sizes))
      fail<format_error>({"the tensor \"", excerpt(wanted.name), "\" has the shape ", data->view.sizes,
                          ", not ", wanted.sizes});
    if (!same(data->view, dense(data->view.sizes, wanted.order)))
      data = copy_of(data->elements(), wanted.order);
    if (!same(data->view.sizes, wanted.sizes))
      data = make_tensor(data->type, expanded(data->view, wanted.sizes), data->buffer);
    return access::wrap<any_tensor>(std::move(data));
  }

  graph build() {
    tensors constants;
    for (const saved_tensor& each : saved_.constants) constants.push_back(take(each));
    const graph made = graph_rebuilder(saved_, ops_).run(constants);
    offer_statements(made, statements_);
    return made;
  }

 private:
  safetensors_reader file_;
  op_finder ops_;
  span<const statement> statements_;
  saved_graph saved_;
  named_tensors stored_;
};

}  // namespace dyn::detail::io
