// What `load_onnx` reads, and how it refuses the rest.
#include <dyn/onnx.hpp>
#include <random>

#include "writer.hpp"

using namespace expect;
using namespace onnx_writer;
namespace fs = std::filesystem;

TEST_CASE("onnx: one error lists all that dyn cannot run") {
  const std::string graph = input("x", {2}) + input("words", {1}, text) + node("Frobnicate", {"x"}, {"a"}) +
                            node("Frobnicate", {"a"}, {"b"}) + node("Twirl", {"b"}, {"c"}, domain("local")) +
                            node("Relu", {"c"}, {"y"}, attribute("slope", 2)) + output("y");
  CHECK(is_refused(model_of(graph), {"load_onnx", "model.onnx", "Frobnicate (2 times)", "local.Twirl",
                                     "Relu with the attribute slope", "the type string"}));
}

TEST_CASE("onnx: nodes may be out of order, but not in a cycle") {
  const std::string ends = input("x", {2}) + output("y");
  CHECK(holds(load(node("Neg", {"a"}, {"y"}) + node("Relu", {"x"}, {"a"}) + ends)({floats{-1, 2}})[0],
              {0, -2}));
  CHECK(is_refused(model_of(node("Neg", {"a"}, {"y"}) + node("Relu", {"y"}, {"a"}) + ends), {"cycle"}));
  CHECK(is_refused(model_of(node("Neg", {"a"}, {"y"}) + ends), {"\"a\", which nothing gives"}));
  CHECK(is_refused(model_of(node("Neg", {"x"}, {"y"}) + node("Abs", {"x"}, {"y"}) + ends), {"\"y\" twice"}));
}

TEST_CASE("onnx: a tensor's size is checked before its memory is taken") {
  const auto with_shape = [](const sizes& shape) {
    return model_of(stored<float>("w", shape, {1}) + output("w"));
  };
  CHECK(is_refused(with_shape({1 << 20, 1 << 20}), {"\"w\"", "but it has 4"}));
  CHECK(is_refused(with_shape({std::int64_t{1} << 40, std::int64_t{1} << 40}), {"\"w\""}));
  CHECK(is_refused(with_shape({-1}), {"\"w\""}));
  CHECK(is_refused(with_shape(sizes(99, 1)), {"\"w\"", "99"}));
}

TEST_CASE("onnx: external data is read from the model's folder alone") {
  const scratch_folder outer;
  fs::create_directories(outer / "model/parts");
  const float elements[] = {1, 2, 3};
  const std::string raw(reinterpret_cast<const char*>(elements), sizeof elements);
  outer.write("model/parts/w.bin", raw);
  const fs::path secret = outer.write("secret.bin", raw);
  const auto read = [&](const std::string& location, const std::string& offset = "4") {
    return dyn::load_onnx(
        outer.write("model/m.onnx", model_of(external("w", {2}, location, offset) + output("w"))))({})[0];
  };
  CHECK(holds(read("parts/w.bin"), {2, 3}));
  for (const std::string& outside : strings{"../secret.bin", "parts/../../secret.bin", secret.string(), ""})
    CHECK(throws<dyn::format_error>([&] { read(outside); }, {"not within the model's folder"}));
#ifndef _WIN32  // MinGW cannot make links
  fs::create_symlink(secret, outer / "model/link.bin");
  CHECK(throws<dyn::format_error>([&] { read("link.bin"); }, {"link that leads out"}));
#endif
  CHECK(throws<dyn::format_error>([&] { read("absent.bin"); }, {"absent.bin", "cannot be found"}));
  CHECK(throws<dyn::format_error>([&] { read("parts/w.bin", "8"); }, {"past the end"}));
  CHECK(throws<dyn::format_error>([&] { read("parts/w.bin", "-4"); }, {"not a number"}));
  CHECK(throws<dyn::format_error>([&] { read("parts"); }, {"\"w\""}));
}

#ifndef _WIN32
TEST_CASE("onnx: a model and its data may be links into one folder, as in Hugging Face's cache") {
  const scratch_folder cache;
  for (const char* folder : {"blobs", "snapshot"}) fs::create_directory(cache / folder);
  fs::create_symlink(cache.write("blobs/1", model_of(external("w", {1}, "m.data") + output("w"))),
                     cache / "snapshot/m.onnx");
  fs::create_symlink(cache.write("blobs/2", std::string("\0\0\0\x40", 4)), cache / "snapshot/m.data");
  CHECK(holds(dyn::load_onnx(cache / "snapshot/m.onnx")({})[0], {2}));
}
#endif

TEST_CASE("onnx: a damaged file is a format_error") {
  CHECK(is_refused("", {"empty"}));
  CHECK(is_refused("version https://git-lfs.github.com/spec/v1\n", {"LFS"}));
  CHECK(throws<dyn::format_error>([] { dyn::load_onnx("absent.onnx"); }, {"absent.onnx"}));
  const std::string whole = field(8, field(2, 17)) + field(7, layer());
  for (std::size_t length = 1; length < whole.size(); ++length)
    CHECK(is_refused(whole.substr(0, length), {}));

  // Any other exception fails the test.
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): it must repeat
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    std::string changed = whole;
    changed[random() % whole.size()] = static_cast<char>(random());
    try {
      load_bytes(changed);
    } catch (const dyn::format_error&) {
      ++refused;
    }
  }
  CHECK(refused > 250);
}
