// Decodes and encodes images with stb, and says what is wrong with a file that it cannot take.
#include "image_file.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_FAILURE_USERMSG
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>

#include "orientation.hpp"

namespace {

[[noreturn]] void cannot(const std::string& verb, const std::filesystem::path& path, const std::string& why) {
  throw std::runtime_error("cannot " + verb + " " + path.string() + ": " + why);
}

std::string read_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) cannot("read", path, error.message());
  if (size > std::numeric_limits<int>::max()) cannot("read", path, "the limit on a file's size is 2 GiB");
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), std::ssize(bytes))) cannot("read", path, std::strerror(errno));
  return bytes;
}

pixels<float> upright(pixels<float> stored, orientation turn) {
  if (turn.transpose) stored.transposeInPlace();
  if (turn.flip_top_bottom) stored.colwise().reverseInPlace();
  if (turn.flip_left_right) stored.rowwise().reverseInPlace();
  return stored;
}

}  // namespace

pixels<float> read_grey(const std::filesystem::path& path) {
  const std::string bytes = read_bytes(path);
  if (!bytes.starts_with(jpeg_signature) && !bytes.starts_with(png_signature)) {
    cannot("read", path, "it is not a JPEG or PNG file");
  }
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const int size = static_cast<int>(bytes.size());
  const std::string limit = "the limit of " + std::to_string(max_megapixels) + " megapixels";

  int width = 0, height = 0;
  if (stbi_info_from_memory(data, size, &width, &height, nullptr) == 0) {
    cannot("read", path, "its header is damaged, names a rare coding, or declares a size far over " + limit);
  }
  if (std::int64_t{width} * height > max_megapixels * 1'000'000) {
    cannot("read", path, std::to_string(width) + " x " + std::to_string(height) + " is over " + limit);
  }

  const std::unique_ptr<stbi_us, decltype(&stbi_image_free)> decoded(
      stbi_load_16_from_memory(data, size, &width, &height, nullptr, STBI_grey_alpha), stbi_image_free);
  if (!decoded) {
    const char* reason = stbi_failure_reason();
    cannot("read", path, std::string("it is damaged or cut short (") + (reason ? reason : "no detail") + ")");
  }

  const Eigen::Stride<Eigen::Dynamic, 2> interleaved(Eigen::Index{2} * width, 2);
  const auto channel = [&](int index) {
    return pixels<stbi_us>::Map(decoded.get() + index, height, width, interleaved).cast<float>() / 65535;
  };
  return upright(0.5f + (channel(0) - 0.5f) * channel(1), read_orientation(bytes));
}

void write_png(const std::filesystem::path& path, const pixels<std::uint8_t>& grey) {
  std::ofstream file(path, std::ios::binary);
  if (!file) cannot("write", path, std::strerror(errno));
  const auto append = [](void* stream, void* data, int size) {
    static_cast<std::ofstream*>(stream)->write(static_cast<const char*>(data), size);
  };
  const int width = static_cast<int>(grey.cols()), height = static_cast<int>(grey.rows());
  const bool encoded = stbi_write_png_to_func(append, &file, width, height, 1, grey.data(), width) != 0;
  if (!encoded || !file.flush()) cannot("write", path, std::strerror(errno));
}
