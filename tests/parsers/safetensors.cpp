// Any bytes, as a safetensors file or as an index of shards, either give tensors that survive saving, or are
// a format_error.
#include <charconv>
#include <cstring>
#include <dyn/safetensors.hpp>

#include "target.hpp"

namespace {

using tensors = std::map<std::string, dyn::any_tensor>;

std::map<std::string, std::string> contents(const tensors& all) {
  std::map<std::string, std::string> each;
  for (const auto& [name, value] : all) each.emplace(name, parsers::contents(value));
  return each;
}

bool loads(const std::filesystem::path& path) {
  tensors all;
  try {
    all = dyn::load_safetensors(path, dyn::file_access::map);
  } catch (const dyn::format_error&) {
    return false;
  }
  // A tensor that dyn cannot hold has no elements to save.
  std::erase_if(all, [](const auto& each) { return dyn::detail::access::data(each.second).is_lost(); });
  static const auto copy = parsers::scratch() / "copy.safetensors";
  const auto metadata = dyn::load_safetensors_metadata(path);
  dyn::save_safetensors(copy, all, metadata);
  parsers::require(contents(dyn::load_safetensors(copy, dyn::file_access::copy)) == contents(all) &&
                       dyn::load_safetensors_metadata(copy) == metadata,
                   "tensors and metadata are the same after saving");
  return true;
}

std::size_t header_length(std::string_view file) {
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  return std::min<std::size_t>(length, file.size() - sizeof length);
}

/// The largest number that ends an array, which in a good header is the length of the data.
std::uint64_t last_offset(std::string_view header) {
  std::uint64_t largest = 0;
  for (std::size_t at = 0; at < header.size(); ++at) {
    std::uint64_t number = 0;
    at = static_cast<std::size_t>(std::from_chars(&header[at], header.data() + header.size(), number).ptr -
                                  header.data());
    if (header.substr(at).starts_with(']')) largest = std::max(largest, number);
  }
  return largest;
}

bool is_index(std::string_view bytes) { return bytes.size() < 8 || bytes[7] != '\0'; }

/// The scratch folder holds the shards of tests/io/fixtures/sharded.
bool loads_somehow(std::string_view bytes) {
  static const auto file = parsers::scratch() / "in.safetensors", index = parsers::scratch() / "in.json";
  parsers::write_file(file, bytes);
  if (loads(file)) return true;
  if (is_index(bytes)) {
    parsers::write_file(index, bytes);
    return loads(index);
  }
  // With the length that its header asks for, a short input can hold tensors that are large enough to map.
  const std::size_t length = header_length(bytes);
  const std::uint64_t wanted = last_offset(bytes.substr(8, length));
  if (wanted > 140'000 || 8 + length + wanted == bytes.size()) return false;
  std::filesystem::resize_file(file, 8 + length + wanted);
  return loads(file);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return parsers::judge(1, [&] { return loads_somehow(parsers::text_of(data, size)); });
}

/// Mostly it changes only the header, and corrects its length.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  std::string file(parsers::text_of(data, size));
  if (seed % 4 == 0 || is_index(file) || size == most) return LLVMFuzzerMutate(data, size, most);
  const std::size_t old_length = header_length(file);
  const std::string header = parsers::mutated(file.substr(8, old_length), old_length + most - size);
  const std::uint64_t length = header.size();
  file.replace(8, old_length, header);
  std::memcpy(file.data(), &length, sizeof length);
  return file.copy(reinterpret_cast<char*>(data), most);
}
