// A checkpoint in shards is read through its index, and is replaced whole or not at all.
#include <dyn/safetensors.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
namespace fs = std::filesystem;

const std::string index_name = "model.safetensors.index.json";

/// Of 8, 8, 40 and 4 bytes.
dyn::tensor_map weights(float last) {
  return {{"a", counting({2})}, {"b", longs{5}}, {"c", counting({10})}, {"d", floats{last}}};
}

strings files_in(const scratch_folder& folder) {
  strings names;
  for (const auto& entry : fs::directory_iterator(folder.path)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

TEST_CASE("shards: what Python's packages wrote is read, as a file, an index or a folder") {
  const fs::path fixtures = fs::path(DYN_SOURCE_DIR) / "tests/io/fixtures";
  for (const fs::path& path :
       {fixtures / "types.safetensors", fixtures / "sharded", fixtures / "sharded" / index_name}) {
    const auto read = dyn::load_safetensors(path);
    CHECK(read.size() == 8);
    for (const auto& [name, value] : read) {
      CHECK(dyn::dtype_name(value.dtype()) == name);
      CHECK(holds(value, {1, 3}, {1, 0, name == "bool" ? 1.0 : 3.0}));
    }
  }
  CHECK(dyn::load_safetensors_metadata(fixtures / "types.safetensors").at("by") == "PyTorch");
  CHECK(dyn::load_safetensors_metadata(fixtures / "sharded").at("format") == "pt");
}

TEST_CASE("shards: a save fills each up to the size, and leaves nothing of the checkpoint that it replaces") {
  const scratch_folder folder;
  folder.write("config.json", "{}");
  dyn::save_sharded_safetensors(folder.path, weights(1), 16, {{"step", "3"}});
  CHECK(files_in(folder) == strings{"config.json", "model-00001-of-00003.safetensors",
                                    "model-00002-of-00003.safetensors", "model-00003-of-00003.safetensors",
                                    index_name});
  CHECK(mentions(folder.read(index_name),
                 {R"("total_size": 60)", R"("b": "model-00001-of-00003.safetensors")"}));
  CHECK(dyn::load_safetensors_metadata(folder.path) ==
        std::map<std::string, std::string>{{"format", "pt"}, {"step", "3"}});
  for (const auto& [shard_bytes, files] : {std::pair(16, 5), {16, 5}, {60, 2}, {59, 4}}) {
    const float last = dyn::load_safetensors(folder.path).at("d").as<float>().item() + 1;
    dyn::save_sharded_safetensors(folder.path, weights(last), shard_bytes);
    const auto read = dyn::load_safetensors(folder.path);
    CHECK(read.size() == 4);
    CHECK(holds(read.at("d"), {last}));
    CHECK(folder.file_count() == files);
  }
}

TEST_CASE("shards: a save that fails at its last shard leaves the folder as it was") {
  const scratch_folder folder;
  dyn::save_sharded_safetensors(folder.path, weights(1), 16);
  const strings before = files_in(folder);
  dyn::tensor_map spoiled = weights(2);
  spoiled["a"] = floats{7, 7};
  spoiled["\xff"] = floats{1};
  CHECK(throws([&] { dyn::save_sharded_safetensors(folder.path, spoiled, 16); }, {"UTF-8"}));
  CHECK(throws([&] { dyn::save_sharded_safetensors(folder.path, weights(2), 0); }, {"positive"}));
  CHECK(
      throws([&] { dyn::save_safetensors(folder / index_name, weights(2)); }, {"save_sharded_safetensors"}));
  CHECK(files_in(folder) == before);
  CHECK(holds(dyn::load_safetensors(folder.path).at("a"), {0, 1}));
}

TEST_CASE("shards: a bad index or shard is refused, with its fault") {
  const scratch_folder folder;
  dyn::save_safetensors(folder / "one", {{"a", floats{1}}, {"b", floats{2}}});
  dyn::save_safetensors(folder / "two", {{"b", floats{3}}, {"c", floats{4}}});
  folder.write("short", folder.read("one").substr(0, 20));
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\n";
  folder.write("pointer", pointer);
  const auto refused = [&](const std::string& index, words wanted) {
    return throws<dyn::format_error>([&] { dyn::load_safetensors(folder.write("index.json", index)); },
                                     wanted);
  };
  const auto listing = [](const std::string& entries) { return R"({"weight_map":{)" + entries + "}}"; };
  for (const std::string& outside : strings{"../one", "x/../../one", folder / "one", "", "one\\u0000"})
    CHECK(refused(listing(R"("a":")" + outside + "\""), {"\"a\"", "in the index's folder"}));
  CHECK(refused(listing(R"("a":"lost")"), {"index.json", "shard \"lost\"", "No such file"}));
  CHECK(refused(listing(R"("a":"short")"), {"shard \"short\"", "cut off"}));
  CHECK(refused(listing(R"("a":"pointer")"), {"shard \"pointer\"", "Git LFS"}));
  CHECK(refused(listing(R"("a":"two","c":"one","b":"one")"), {"\"a\" is not in its shard, \"two\""}));
  CHECK(refused(listing(R"("a":"one","c":"two")"), {"\"b\" is in another shard too"}));
  CHECK(refused(listing(R"("a":1)"), {"\"a\" must be a string"}));
  CHECK(refused(R"({"weight_map":{"a":"on)", {"cut off"}));
  CHECK(refused(R"({"n_layer":12})", {"not an index", "weight_map"}));
  CHECK(refused(pointer, {"Git LFS"}));
  fs::resize_file(folder.write("index.json", "{"), dyn::max_header_bytes + 1);
  CHECK(throws<dyn::format_error>([&] { dyn::load_safetensors(folder / "index.json"); },
                                  {"limit is 100000000"}));
  folder.write("pytorch_model.bin", "");
  CHECK(throws<dyn::format_error>([&] { dyn::load_safetensors(folder.path); },
                                  {"no model.safetensors", "pickle"}));

  // The index decides between two shards, an editor's BOM does no harm, and a tensor that it omits is kept.
  const auto read = dyn::load_safetensors(
      folder.write("index.json", "\xef\xbb\xbf" + listing(R"("a":"one","b":"two")") + "\r\n"));
  CHECK(holds(read.at("b"), {3}));
  CHECK(holds(read.at("c"), {4}));
}

}  // namespace
