// Converts between npy, safetensors and sharded checkpoints: convert IN OUT [SHARD_BYTES].
#include <charconv>
#include <dyn/npy.hpp>
#include <dyn/safetensors.hpp>
#include <iostream>

namespace {

namespace fs = std::filesystem;

std::int64_t byte_count(const std::string& text) {
  std::int64_t count = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1)
    throw std::runtime_error("the size of a shard must be a number of bytes, not '" + text + "'");
  return count;
}

void convert(const fs::path& in, const fs::path& out, std::optional<std::int64_t> shard_bytes) {
  dyn::tensor_map tensors;
  std::map<std::string, std::string> metadata;
  if (in.extension() == ".npy") {
    tensors[in.stem()] = dyn::load_npy(in);
  } else {
    tensors = dyn::load_safetensors(in);
    metadata = dyn::load_safetensors_metadata(in);
  }

  if (shard_bytes)
    dyn::save_sharded_safetensors(out, tensors, *shard_bytes, metadata);
  else if (out.extension() == ".safetensors")
    dyn::save_safetensors(out, tensors, metadata);
  else if (out.extension() != ".npy")
    throw std::runtime_error(out.string() +
                             " must end in .npy or .safetensors, or be followed by a shard's size");
  else if (tensors.size() != 1)
    throw std::runtime_error("an npy file holds one array, but there are " + std::to_string(tensors.size()));
  else
    dyn::save_npy(out, tensors.begin()->second);
  std::cout << "wrote " << tensors.size() << (tensors.size() == 1 ? " tensor" : " tensors") << " to " << out
            << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3 && argc != 4) throw std::runtime_error("usage: convert IN OUT [SHARD_BYTES]");
    convert(argv[1], argv[2], argc == 4 ? std::optional(byte_count(argv[3])) : std::nullopt);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
