// A folder for one test's files, and those files as bytes.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>

namespace expect {

class scratch_folder {
 public:
  scratch_folder() {
    std::string name = (std::filesystem::temp_directory_path() / "dyn-test-XXXXXX").string();
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path = name;
  }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path / name; }
  std::ptrdiff_t file_count() const { return std::distance(std::filesystem::directory_iterator(path), {}); }

  /// Some file systems wait for the disk when a file is emptied and written again, so it is made anew.
  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::filesystem::remove(path / name);
    std::ofstream(path / name, std::ios::binary) << bytes;
    return path / name;
  }
  std::string read(const std::string& name) const {
    std::string bytes(std::filesystem::file_size(path / name), '\0');
    std::ifstream(path / name, std::ios::binary).read(bytes.data(), std::ssize(bytes));
    return bytes;
  }

  std::filesystem::path path;
};

}  // namespace expect
