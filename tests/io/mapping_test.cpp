// Weights that are mapped from a file: what is not copied, what is given back, and that the file never
// changes.
#include <doctest/doctest.h>

#include <dyn/io/mapping.hpp>
#include <dyn/safetensors.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
namespace fs = std::filesystem;

constexpr std::int64_t side = 256, weight_kib = side * side * 4 / 1024;

const dyn::detail::storage& buffer_of(const dyn::any_tensor& t) {
  return *dyn::detail::access::data(t).buffer;
}
bool is_mapped(const dyn::any_tensor& t) {
  return buffer_of(t).kind == dyn::detail::storage::ownership::mapped;
}

dyn::tensor_map mapped(const fs::path& path) { return dyn::load_safetensors(path, dyn::file_access::map); }

/// Whole numbers so small that every sum of them is exact.
floats weight() {
  std::vector<float> values(side * side);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 13);
  return dyn::from(values, {side, side});
}

/// A file whose data starts `shift` bytes after a multiple of 8.
fs::path saved(const scratch_folder& folder, int shift = 0) {
  dyn::save_safetensors(folder / "model", {{"weight", weight()}, {"bias", counting({side})}});
  std::string bytes = folder.read("model");
  bytes.insert(8 + static_cast<unsigned char>(bytes[0]), shift, ' ');
  bytes[0] = static_cast<char>(bytes[0] + shift);
  return folder.write("model", bytes);
}

/// What the system says that this process holds of the file, or -1 if it is not mapped.
std::int64_t resident_kib(const fs::path& path) {
  std::ifstream maps("/proc/self/smaps");
  bool found = false;
  for (std::string line; std::getline(maps, line);) {
    found = found || line.ends_with(fs::canonical(path).string());
    if (found && line.starts_with("Rss:")) return std::stoll(line.substr(4));
  }
  return -1;
}

TEST_CASE("mapping: a module adopts a large tensor, and keeps it when the file is replaced or removed") {
  const scratch_folder folder;
  const dyn::nn::linear layer(side, side);
  {
    const auto read = mapped(saved(folder));
    CHECK(is_mapped(read.at("weight")));
    CHECK(!is_mapped(read.at("bias")));
    dyn::load_state_dict(layer, read);
    CHECK(&buffer_of(layer.weight) == &buffer_of(read.at("weight")));
  }
  dyn::save_safetensors(folder / "model", dyn::state_dict(layer));
  CHECK(holds(dyn::load_safetensors(folder / "model").at("weight"), {side, side}, values_of(weight())));
  dyn::save_safetensors(folder / "model", {});
  fs::remove(folder / "model");
  CHECK(holds(layer.weight, {side, side}, values_of(weight())));
}

TEST_CASE("by default a loaded tensor keeps its values, whatever happens to its file") {
  const scratch_folder folder;
  const auto read = dyn::load_safetensors(saved(folder));
  std::ofstream(folder / "model", std::ios::binary) << std::string(side * side * 8, '\0');
  CHECK(holds(read.at("weight"), {side, side}, values_of(weight())));
  fs::resize_file(folder / "model", 0);
  CHECK(holds(read.at("weight"), {side, side}, values_of(weight())));
}

TEST_CASE("a large model that is read, or converted, is not held again in packed form") {
  const scratch_folder folder;
  const auto gets_packed = [](const floats& w) {
    const floats x = dyn::ones<float>({64, side});
    for (int use = 0; use < 3; ++use) CHECK(holds(matmul(x, w), {64, side}, values_of(matmul(x, weight()))));
    return buffer_of(w).packed.load() != nullptr;
  };
  constexpr std::int64_t room = dyn::max_packed_model_bytes - side * side * 4;
  const auto loaded_beside = [&](std::int64_t other_bytes, dyn::file_access access) {
    const auto rest = dyn::expand(bytes{0}, {other_bytes});
    dyn::save_sharded_safetensors(folder.path, {{"rest", rest}, {"weight", weight()}}, room);
    return dyn::load_safetensors(folder.path, access).at("weight").as<float>();
  };
  CHECK(gets_packed(loaded_beside(room, dyn::file_access::copy)));
  CHECK(gets_packed(loaded_beside(room + 1, dyn::file_access::map)));
  floats large = loaded_beside(room + 1, dyn::file_access::copy);
  CHECK(!gets_packed(large));
  large += 0;
  CHECK(gets_packed(large));

  const dyn::skip_init unset;
  const std::array layers{dyn::nn::linear(side, side, false), dyn::nn::linear(room / 4 + 1, 1, false)};
  dyn::load_state_dict(
      layers, {{"0.weight", dyn::cast<dyn::half>(weight())},
               {"1.weight", dyn::expand(dyn::tensor<dyn::half>{dyn::half(0)}, {1, room / 4 + 1}) + 0}});
  CHECK(!gets_packed(layers[0].weight));
}

TEST_CASE("mapping: no write reaches the file") {
  const scratch_folder folder;
  const fs::path path = saved(folder);
  const std::string before = folder.read("model");
  floats w;
  const auto writing = [&](const std::function<void()>& write) {
    return body([=] {
      write();
      return dyn::any_tensor();
    });
  };
  for (const body& plain : {writing([&] { w += 1; }), writing([&] { w = std::move(w) + 1; }),
                            writing([&] { w.set({0, 1}, 2); })}) {
    for (const body& write : {plain, body(dyn::compile(plain))}) {
      w = mapped(path).at("weight").as<float>();
      write();
      CHECK(values_of(w)[1] == 2);
      CHECK(values_of(w)[13] == values_of(w)[0]);
    }
  }
  CHECK(folder.read("model") == before);
}

TEST_CASE("mapping: data at any offset gives the same results") {
  const scratch_folder folder;
  const floats x = dyn::ones<float>({16, side});
  const auto results = [&](const floats& w) {
    const floats first_row = x[0];
    return std::vector{values_of(w),
                       values_of(matmul(x, w)),
                       values_of(linear(x, w)),
                       values_of(matmul(first_row, w)),
                       values_of(linear(first_row, w)),
                       values_of(w + transpose(w, 0, 1)),
                       values_of(sum(w, 0)),
                       values_of(embedding(longs{255, 3}, w))};
  };
  const auto wanted = results(weight());
  for (const int shift : {0, 1, 2, 3, 4}) {
    const floats w = mapped(saved(folder, shift)).at("weight").as<float>();
    CHECK(is_mapped(w) == (shift % 4 == 0 || dyn::detail::io::maps_unaligned));
    for (int use = 0; use < 3; ++use) CHECK((results(w) == wanted));
    // Code that is not the library's gets only aligned elements.
    CHECK(reinterpret_cast<std::uintptr_t>(dyn::to_eigen(w).data()) % alignof(float) == 0);
  }
}

#ifdef __linux__
TEST_CASE("mapping: a weight's pages are read on first use, and released once it is packed or dropped") {
  const scratch_folder folder;
  dyn::save_safetensors(folder / "model", {{"a", weight()}, {"b", weight()}});
  auto read = mapped(folder / "model");
  CHECK(resident_kib(folder / "model") == 0);
  const floats x = dyn::ones<float>({64, side});
  const numbers wanted = values_of(matmul(x, weight()));
  CHECK(holds(matmul(x, read.at("a").as<float>()), {64, side}, wanted));
  const std::int64_t used = resident_kib(folder / "model");  // the system may bring in the neighbour too
  CHECK(used >= weight_kib);
  for (int use = 0; use < 2; ++use) CHECK(holds(matmul(x, read.at("a").as<float>()), {64, side}, wanted));
  CHECK(buffer_of(read.at("a")).packed.load() != nullptr);
  CHECK(resident_kib(folder / "model") <= used - weight_kib / 2);

  CHECK(holds(read.at("a"), {side, side}, values_of(weight())));
  const std::int64_t read_again = resident_kib(folder / "model");
  read.erase("a");
  CHECK(resident_kib(folder / "model") <= read_again - weight_kib / 2);
  read.clear();
  CHECK(resident_kib(folder / "model") == -1);
}
#endif

TEST_CASE("mapping: a large weight is released piece by piece as it is packed") {
  struct counter final : dyn::detail::memory_owner {
    void release_pages(const std::byte* first, const std::byte* last) const override {
      bytes += last - first;
      ++pieces;
    }
    mutable std::atomic<std::int64_t> bytes{0}, pieces{0};
  };
  const floats table = dyn::ones<float>({8192, 64});
  auto* const released = new counter;
  dyn::detail::access::data(table).buffer->owner = released;
  for (int use = 0; use < 2; ++use) CHECK(values_of(linear(dyn::ones<float>({64, 64}), table)).back() == 64);
  CHECK(released->pieces > 2);
  CHECK(released->bytes ==
        2 * table.numel() * 4);  // once in pieces, and once more for the pages between them
}

TEST_CASE("skip_init: layers draw nothing, take no memory, and are NaN until they are loaded") {
  const scratch_folder folder;
  const std::uint64_t drawn = dyn::default_generator().offset();
  std::optional<dyn::nn::linear> layer;
  {
    const dyn::skip_init unset;
    layer.emplace(side, side);
    const dyn::nn::embedding terabytes(1 << 20, 1 << 20, /*padding=*/0);
    CHECK(terabytes.weight.shape() == dyn::shape{1 << 20, 1 << 20});
    CHECK(buffer_of(terabytes.weight).capacity == sizeof(float));
  }
  CHECK(dyn::default_generator().offset() == drawn);
  const auto compiled = dyn::compile(*layer);
  const floats x = dyn::zeros<float>({side});
  CHECK(holds(compiled(x), numbers(side, not_a_number)));
  dyn::load_state_dict(*layer, dyn::load_safetensors(saved(folder)));
  CHECK(holds(compiled(x), values_of(counting({side}))));
  CHECK(layer->weight.requires_grad());
  CHECK(std::isfinite(dyn::nn::linear(1, 1).weight.item()));
}

}  // namespace
