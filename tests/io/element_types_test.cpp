// Element types that files have and dyn lacks: those that widen, and those that cannot be held at all.
#include <dyn/npy.hpp>
#include <dyn/safetensors.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
using namespace std::string_literals;
using dyn::detail::join;
namespace fs = std::filesystem;

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

struct stored_vector {
  std::string name, type;
  std::size_t count;
  std::string data;
};

fs::path write_safetensors(const scratch_folder& folder, const std::vector<stored_vector>& all) {
  std::string header = R"({"__metadata__":{"format":"pt"})", data;
  for (const stored_vector& each : all) {
    header += join({",\"", each.name, R"(":{"dtype":")", each.type, R"(","shape":[)", each.count,
                    R"(],"data_offsets":[)", data.size(), ",", data.size() + each.data.size(), "]}"});
    data += each.data;
  }
  header += '}';
  return folder.write("file", bytes_of<std::uint64_t>({header.size()}) + header + data);
}

dyn::any_tensor from_safetensors(const std::string& type, std::size_t count, const std::string& data) {
  const scratch_folder folder;
  return dyn::load_safetensors(write_safetensors(folder, {{"t", type, count, data}})).at("t");
}

dyn::any_tensor from_npy(const std::string& type, std::size_t count, const std::string& data) {
  const scratch_folder folder;
  const std::string header =
      join({"{'descr': '", type, "', 'fortran_order': False, 'shape': (", count, ",)}"});
  return dyn::load_npy(
      folder.write("file", "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + data));
}

TEST_CASE("files: any byte but 0 is true") {
  const std::string mask = bytes_of<std::uint8_t>({0, 255, 2, 1, 128});
  for (const dyn::any_tensor& read : {from_npy("|b1", 5, mask), from_safetensors("BOOL", 5, mask)}) {
    CHECK(holds(read, {0, 1, 1, 1, 1}));
    CHECK(sum(read.as<bool>()).item() == 4);
  }
}

TEST_CASE("files: uint32 and uint64 become int64, and never wrap") {
  const std::string narrow = bytes_of<std::uint32_t>({7, 0xffffffff});
  for (const dyn::any_tensor& read : {from_npy("<u4", 2, narrow), from_safetensors("U32", 2, narrow)})
    CHECK(holds(read.as<std::int64_t>(), {7, 4'294'967'295}));
  CHECK(holds(from_npy(">u4", 1, "\x80\0\0\x01"s), {2'147'483'649}));

  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const std::string wide = bytes_of<std::int64_t>({765, most});
  for (const dyn::any_tensor& read : {from_npy("<u8", 2, wide), from_safetensors("U64", 2, wide)})
    CHECK(read.as<std::int64_t>().to_vector() == std::vector<std::int64_t>{765, most});
  const std::string past = bytes_of<std::uint64_t>({std::uint64_t{1} << 63});
  CHECK(throws<dyn::format_error>([&] { from_npy("<u8", 1, past); }, {"9223372036854775808", "int64"}));
  CHECK(throws<dyn::format_error>([&] { from_safetensors("U64", 1, past); }, {"9223372036854775808"}));
}

TEST_CASE("files: every 8-bit float has the value that ml_dtypes gives it") {
  const floats recorded = dyn::load_npy(DYN_SOURCE_DIR "/tests/io/fixtures/float8_values.npy").as<float>();
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  for (int row = 0; const char* type : {"F8_E4M3", "F8_E4M3FNUZ", "F8_E5M2", "F8_E5M2FNUZ", "F8_E8M0"}) {
    INFO(std::string(type));
    CHECK(holds(from_safetensors(type, 256, every_byte).as<float>(), values_of(recorded[row++])));
  }
  CHECK(std::signbit(from_safetensors("F8_E4M3", 1, "\x80").as<float>().item()));
}

TEST_CASE("files: a tensor that dyn cannot hold blocks no other, and says why when it is used") {
  const scratch_folder folder;
  const fs::path path = write_safetensors(folder, {{"bias", "F32", 1, bytes_of<float>({3})},
                                                   {"hash", "U64", 1, std::string(8, '\xff')},
                                                   {"nibbles", "F4", 2, "\x12"},
                                                   {"weight", "C32", 1, bytes_of<float>({1})}});
  CHECK(dyn::load_safetensors_metadata(path).at("format") == "pt");
  for (const dyn::file_access access : {dyn::file_access::copy, dyn::file_access::map}) {
    const dyn::tensor_map read = dyn::load_safetensors(path, access);
    CHECK(holds(read.at("bias"), {3}));
    CHECK(read.at("nibbles").shape() == dyn::shape{2});
    CHECK(refuses<dyn::format_error>(LATER(read.at("weight").as<float>() + 1), {"\"weight\"", "C32"}));
    CHECK(throws<dyn::format_error>([&] { values_of(read.at("hash")); }, {"\"hash\"", "too large"}));
    CHECK(throws<dyn::format_error>([&] { dyn::save_safetensors(folder / "again", read); }, {"\"hash\""}));

    const dyn::nn::layer_norm layer(1);
    CHECK(throws<dyn::format_error>([&] { dyn::load_state_dict(layer, read, false); }, {"C32"}));
    CHECK(holds(layer.bias, {0}));
  }
}

}  // namespace
