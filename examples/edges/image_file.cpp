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

template <class T>
pixels<T> upright(pixels<T> stored, orientation turn) {
  if (turn.transpose) stored.transposeInPlace();
  if (turn.flip_top_bottom) stored.colwise().reverseInPlace();
  if (turn.flip_left_right) stored.rowwise().reverseInPlace();
  return stored;
}

/// A file's pixels as it stores them, with `Channels` samples each.
template <class Sample, int Channels>
class decoded_image {
 public:
  orientation turn;

  /// `load` is stb's function for this type of sample.
  decoded_image(const std::filesystem::path& path,
                Sample* (*load)(const stbi_uc*, int, int*, int*, int*, int)) {
    const std::string bytes = read_bytes(path);
    if (!bytes.starts_with(jpeg_signature) && !bytes.starts_with(png_signature)) {
      cannot("read", path, "it is not a JPEG or PNG file");
    }
    const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
    const int size = static_cast<int>(bytes.size());
    const std::string limit = "the limit of " + std::to_string(max_megapixels) + " megapixels";

    if (stbi_info_from_memory(data, size, &width_, &height_, nullptr) == 0) {
      cannot("read", path,
             "its header is damaged, names a rare coding, or declares a size far over " + limit);
    }
    if (std::int64_t{width_} * height_ > max_megapixels * 1'000'000) {
      cannot("read", path, std::to_string(width_) + " x " + std::to_string(height_) + " is over " + limit);
    }

    samples_.reset(load(data, size, &width_, &height_, nullptr, Channels));
    if (!samples_) {
      const char* reason = stbi_failure_reason();
      cannot("read", path,
             std::string("it is damaged or cut short (") + (reason ? reason : "no detail") + ")");
    }
    turn = read_orientation(bytes);
  }

  /// One channel, as values from 0 to 1.
  auto channel(int index) const {
    const Eigen::Stride<Eigen::Dynamic, Channels> interleaved(Eigen::Index{Channels} * width_, Channels);
    return pixels<Sample>::Map(samples_.get() + index, height_, width_, interleaved).template cast<float>() /
           std::numeric_limits<Sample>::max();
  }

 private:
  int width_ = 0, height_ = 0;
  std::unique_ptr<Sample, decltype(&stbi_image_free)> samples_{nullptr, stbi_image_free};
};

}  // namespace

pixels<float> read_grey(const std::filesystem::path& path) {
  const decoded_image<stbi_us, STBI_grey_alpha> image(path, stbi_load_16_from_memory);
  return upright<float>(0.5f + (image.channel(0) - 0.5f) * image.channel(1), image.turn);
}

colour_planes read_colour(const std::filesystem::path& path) {
  const decoded_image<stbi_uc, STBI_rgb_alpha> image(path, stbi_load_from_memory);
  colour_planes planes;
  for (int i = 0; i < 3; ++i) {
    const auto on_white = 1 + (image.channel(i) - 1) * image.channel(3);
    planes[i] = upright<std::uint8_t>((255 * on_white + 0.5f).cast<std::uint8_t>(), image.turn);
  }
  return planes;
}

void require_png_name(const std::filesystem::path& path) {
  if (path.extension() != ".png" && path.extension() != ".PNG")
    throw std::runtime_error("the output is a PNG, so its name must end in .png: " + path.string());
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
