// Parses an IDX file: the bytes 0, 0, 8 and the rank, each size in four big-endian bytes, and the elements.
#include "idx_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace {

namespace fs = std::filesystem;
using bytes = std::vector<std::uint8_t>;

[[noreturn]] void refuse(const fs::path& path, const std::string& problem) {
  throw std::runtime_error(path.string() + " " + problem);
}

fs::path find_file(const fs::path& folder, const std::string& name) {
  if (!fs::is_directory(folder)) refuse(folder, "is not a folder; give --data one that holds the IDX files");
  // Some archives unpack to "images.idx3", and some to a folder with the file's name.
  std::string dotted = name;
  dotted[dotted.rfind("-idx")] = '.';
  for (const std::string& candidate : {name, name + ".gz", dotted, dotted + ".gz"}) {
    if (fs::is_regular_file(folder / candidate)) return folder / candidate;
  }
  refuse(folder, "has no file " + name + " or " + name + ".gz");
}

class reader {
 public:
  explicit reader(const fs::path& path) : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) refuse(path, std::string("cannot be read: ") + std::strerror(errno));
  }

  /// Memory grows with what is really there, whatever the header claims.
  bytes read_up_to(std::size_t count) {
    bytes data;
    while (data.size() < count) {
      const std::size_t have = data.size();
      data.resize(std::min(count, have + (1 << 20)));
      const int got = gzread(file_.get(), &data[have], static_cast<unsigned>(data.size() - have));
      int status = Z_OK;
      gzerror(file_.get(), &status);
      if (status != Z_OK) refuse(path_, "is damaged or cut short; get it again");
      data.resize(have + got);
      if (got == 0) break;
    }
    return data;
  }
  bytes read(std::size_t count, const std::string& what) {
    bytes data = read_up_to(count);
    if (data.size() < count) {
      refuse(path_, "is cut short: it has " + std::to_string(data.size()) + " of the " +
                        std::to_string(count) + " bytes of its " + what + "; get it again");
    }
    return data;
  }
  std::size_t read_size() {
    std::size_t size = 0;
    for (const std::uint8_t byte : read(4, "sizes")) size = size << 8 | byte;
    return size;
  }

 private:
  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

/// Labels have rank 1, and images rank 3.
bytes read_idx(const fs::path& path, std::uint8_t rank, const std::string& what) {
  reader file(path);
  if (file.read(4, "header") != bytes{0, 0, 8, rank}) refuse(path, "is not an IDX file of 8-bit " + what);
  std::size_t count = file.read_size();
  if (count == 0) refuse(path, "has no " + what);
  if (rank == 3) {
    const std::size_t height = file.read_size(), width = file.read_size();
    if (height != image_side || width != image_side)
      refuse(path,
             "has images of " + std::to_string(height) + " x " + std::to_string(width) + ", not 28 x 28");
    count *= height * width;
  }
  bytes elements = file.read(count, what);
  if (!file.read_up_to(1).empty()) refuse(path, "has more " + what + " than its header says");
  return elements;
}

}  // namespace

labelled_images read_images(const fs::path& folder, const std::string& part) {
  const fs::path images = find_file(folder, part + "-images-idx3-ubyte");
  const fs::path labels = find_file(folder, part + "-labels-idx1-ubyte");
  labelled_images data{read_idx(images, 3, "images"), read_idx(labels, 1, "labels")};
  if (const std::size_t count = data.pixels.size() / image_side / image_side; count != data.labels.size()) {
    refuse(labels, "has " + std::to_string(data.labels.size()) + " labels for the " + std::to_string(count) +
                       " images of " + images.string());
  }
  if (const int highest = *std::ranges::max_element(data.labels); highest >= class_count)
    refuse(labels, "has the label " + std::to_string(highest) + ", but the classes are 0 to 9");
  return data;
}
