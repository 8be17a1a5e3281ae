// Any bytes either load as an array that survives saving, or are a format_error.
#include <dyn/npy.hpp>

#include "target.hpp"

namespace {

bool loads(std::string_view bytes) {
  static const auto path = parsers::scratch() / "in.npy", copy = parsers::scratch() / "copy.npy";
  parsers::write_file(path, bytes);
  dyn::any_tensor array;
  try {
    array = dyn::load_npy(path);
  } catch (const dyn::format_error&) {
    return false;
  }
  dyn::save_npy(copy, array);
  parsers::require(parsers::contents(dyn::load_npy(copy)) == parsers::contents(array),
                   "an array is the same after saving");
  return true;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return parsers::judge(1, [&] { return loads(parsers::text_of(data, size)); });
}

/// Half of the time it changes only the header, and corrects its length.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  if (seed % 2 == 0 || size < 12 || size == most) return LLVMFuzzerMutate(data, size, most);
  const std::size_t begin = data[6] > 1 ? 12 : 10;
  const std::size_t length = std::min<std::size_t>(data[8] + 256 * data[9], size - begin);
  std::string file(parsers::text_of(data, size));
  const std::string header = parsers::mutated(file.substr(begin, length), length + most - size);
  file.replace(begin, length, header);
  file[8] = static_cast<char>(header.size());
  file[9] = static_cast<char>(header.size() >> 8);
  return file.copy(reinterpret_cast<char*>(data), most);
}
