// A file at each of the limits is read, and one just past it is refused.
#include <dyn/io.hpp>

#include "graph_text.hpp"
#include "limits/table.hpp"
#include "support/expect.hpp"

namespace {

using namespace expect;
using namespace std::string_literals;
using dyn::detail::join;

std::string little_endian(std::uint64_t number, std::size_t width) {
  std::string digits;
  for (std::size_t k = 0; k < width; ++k) digits += static_cast<char>(number >> 8 * k);
  return digits;
}

std::string padded(std::string text, std::size_t length) {
  text.resize(std::max(length, text.size()), ' ');
  return text;
}

std::string npy_file(const std::string& shape, std::size_t length = 0) {
  const std::string header = padded("{'descr':'u1','fortran_order':False,'shape':(" + shape + ")}", length);
  return "\x93NUMPY\x02\0"s + little_endian(header.size(), 4) + header;
}

std::string safetensors_file(const std::string& shape, const std::string& more = "") {
  const std::string header =
      R"({"a":{"dtype":"U8","data_offsets":[0,0],"shape":[)" + shape + "]" + more + "}}";
  return little_endian(header.size(), 8) + header;
}

std::string graph_of(const std::string& shape) {
  return R"({"version":1,"name":"","sizes":[],"guards":[],"constants":[],"nodes":[],"outputs":[],"inputs":[)" +
         (shape.empty() ? "" : R"({"dtype":"uint8","shape":[)" + shape + "]}") + "]}";
}

TEST_CASE("file limits: the length of a header") {
  constexpr std::size_t most = dyn::max_header_bytes;
  const scratch_folder folder;
  const auto past = [](const std::function<void()>& load) {
    return throws<dyn::format_error>(load, {"100000001 bytes", "limit is 100000000"});
  };
  CHECK(dyn::load_npy(folder.write("file", npy_file("0,", most))).numel() == 0);
  CHECK(past([&] { dyn::load_npy(folder.write("file", "\x93NUMPY\x02\0"s + little_endian(most + 1, 4))); }));

  const std::size_t room = most - R"({"__metadata__":{"a":""}})"s.size();
  dyn::save_safetensors(folder / "file", {}, {{"a", std::string(room, 'x')}});
  CHECK(throws([&] { dyn::save_safetensors(folder / "file", {}, {{"a", std::string(room + 1, 'x')}}); },
               {"limit is 100000000"}));
  CHECK(std::filesystem::file_size(folder / "file") == 8 + most);
  CHECK(dyn::load_safetensors_metadata(folder / "file").at("a").size() == room);
  CHECK(past([&] { dyn::load_safetensors(folder.write("file", little_endian(most + 1, 8) + "{}")); }));

  CHECK(dyn::load_safetensors(folder.write("index.json", padded(R"({"weight_map":{}})", most))).empty());
  std::filesystem::resize_file(folder / "index.json", most + 1);
  CHECK(past([&] { dyn::load_safetensors(folder / "index.json"); }));
}

TEST_CASE("file limits: the depth of JSON") {
  const scratch_folder folder;
  const auto load = [&](std::size_t depth) {
    const std::string note = R"(,"note":)" + std::string(depth - 2, '[') + std::string(depth - 2, ']');
    return dyn::load_safetensors(folder.write("file", safetensors_file("0", note)));
  };
  CHECK(load(dyn::max_json_depth).size() == 1);
  CHECK(throws<dyn::format_error>([&] { load(dyn::max_json_depth + 1); }, {"limit of 256"}));
}

TEST_CASE("file limits: dimensions and elements") {
  const scratch_folder folder;
  const std::function<dyn::shape(const std::string&)> readers[] = {
      [&](const std::string& shape) { return dyn::load_npy(folder.write("file", npy_file(shape))).shape(); },
      [&](const std::string& shape) {
        return dyn::load_safetensors(folder.write("file", safetensors_file(shape))).at("a").shape();
      },
      [](const std::string& shape) { return graph_text::loaded(graph_of(shape)).inputs()[0].shape; }};
  for (const auto& read : readers) {
    CHECK(read("0,1,1,1,1,1,1,1").size() == dyn::max_rank);
    CHECK(throws<dyn::format_error>([&] { read("0,1,1,1,1,1,1,1,1"); }, {"limit", " 8"}));
    // A size of 0 counts as 1.
    CHECK(read(join({"0,", dyn::max_elements})) == dyn::shape{0, dyn::max_elements});
    CHECK(throws<dyn::format_error>([&] { read(join({"0,", dyn::max_elements + 1})); }, {"281474976710656"}));
  }
}

TEST_CASE("file limits: the passes of a recorded failure") {
  const scratch_folder folder;
  const auto replay = [&](std::size_t count) {
    std::string passes;
    for (std::size_t k = 0; k < count; ++k)
      passes += join({k == 0 ? "" : ",", R"({"name":"kernel-mm","bool":true})"});
    const std::string failure = R"({"backend":"fused","threads":1,"inputs":[],"passes":[)" + passes + "]}";
    return dyn::replay(graph_text::write(folder, graph_of(""), failure));
  };
  CHECK(replay(stated("Passes in a recorded")).empty());
  CHECK(throws<dyn::format_error>([&] { replay(stated("Passes in a recorded") + 1); }, {"limit is 1024"}));
}

}  // namespace
