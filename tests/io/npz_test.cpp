// Archives that NumPy wrote are read, and a damaged one is refused with its reason.
#include <dyn/npz.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
using namespace std::string_literals;
namespace fs = std::filesystem;

fs::path fixture(const std::string& name) { return fs::path(DYN_SOURCE_DIR) / "tests/io/fixtures" / name; }

verdict refused(const std::string& bytes, words wanted) {
  const scratch_folder folder;
  return throws<dyn::format_error>([&] { dyn::load_npz(folder.write("bad", bytes)); }, wanted);
}

/// Where the archive's list of files describes `weight.npy`.
std::size_t listing_of_weight(const std::string& archive) {
  return archive.rfind("PK\x01\x02", archive.rfind("weight.npy"));
}

TEST_CASE("npz: stored and deflated arrays come back by name") {
  numbers counted;
  for (int value = -3; value < 21; ++value) counted.push_back(value);
  for (const char* name : {"stored.npz", "deflated.npz"}) {
    INFO(std::string(name));
    const dyn::tensor_map read = dyn::load_npz(fixture(name));
    CHECK(read.size() == 6);
    CHECK(holds(read.at("arr_0").as<double>(), {}, {2.5}));
    CHECK(holds(read.at("weight").as<float>(), {2, 3, 4}, counted));
    CHECK(holds(read.at("turned").as<std::int16_t>(), {2, 3, 4}, counted));
    CHECK(holds(read.at("größe").as<std::int64_t>(), {7, 4'000'000'000}));
    CHECK(holds(read.at("empty").as<double>(), {0, 3}, {}));
    CHECK(throws<dyn::format_error>([&] { values_of(read.at("labels")); }, {"\"labels\"", "<U3"}));
  }
  const scratch_folder folder;
  CHECK(dyn::load_npz(folder.write("nothing", "PK\x05\x06"s + std::string(18, '\0'))).empty());
}

TEST_CASE("npz: a damaged archive is refused") {
  const scratch_folder folder;
  for (const char* name : {"stored.npz", "deflated.npz"}) {
    INFO(std::string(name));
    const std::string whole = folder.read(fixture(name));
    CHECK(refused(whole.substr(0, whole.size() / 2), {"cut off"}));
    constexpr std::size_t checksum_at = 16, size_at = 24;
    std::string changed = whole;
    changed[listing_of_weight(whole) + checksum_at] ^= 1;
    CHECK(refused(changed, {"\"weight\"", "corrupt"}));
    changed = whole;
    changed[listing_of_weight(whole) + size_at + 3] = 0x70;
    CHECK(refused(changed, {"\"weight\"", "more than the archive can hold"}));
  }
}

TEST_CASE("npz: other kinds of file are named") {
  const scratch_folder folder;
  CHECK(refused(folder.read(fixture("bool.npy")), {"dyn::load_npy"}));
  CHECK(refused("version https://git-lfs.github.com/spec/v1\n", {"Git LFS"}));
  CHECK(refused("", {"not an .npz"}));
  CHECK(throws<dyn::format_error>([&] { dyn::load_npz(folder / "lost"); }, {"lost", "No such file"}));
  CHECK(throws<dyn::format_error>([&] { dyn::load_npy(fixture("stored.npz")); }, {"dyn::load_npz"}));
}

}  // namespace
