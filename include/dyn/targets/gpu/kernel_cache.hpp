// Compiled kernels by their source: in memory, and in a folder if the user names one.
#pragma once

#include <cstdlib>
#include <dyn/core/locks.hpp>
#include <dyn/targets/gpu/driver.hpp>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <mutex>
#include <random>
#include <unordered_map>

namespace dyn {

namespace detail::gpu {

struct cache_setting {
  fork_safe_mutex mutex;
  std::optional<std::filesystem::path> folder;  // unset until the user or the environment names it
};
DYN_SHARED inline constinit immortal<cache_setting> kernel_folder;

/// Empty if kernels are not kept on disk.
inline std::filesystem::path folder_for_kernels() {
  const std::lock_guard lock(kernel_folder->mutex);
  if (kernel_folder->folder) return *kernel_folder->folder;
  const char* const variable = std::getenv("DYN_KERNEL_CACHE");  // NOLINT(concurrency-mt-unsafe)
  return variable != nullptr ? variable : "";
}

/// One kernel in the cache folder. The file holds its key, a checksum of the binary and then the binary, so a
/// damaged file or another kernel's is never loaded. A cache that cannot be read or written only costs time.
class kernel_file {
 public:
  kernel_file(const std::filesystem::path& folder, std::string key)
      : key_(std::move(key)), path_(folder / join({checksum(key_), ".kernel"})) {}

  std::optional<std::string> read() const {
    std::ifstream file(path_, std::ios::binary);
    const std::string whole(std::istreambuf_iterator<char>(file), {});
    const std::size_t end = whole.find('\n', key_.size());
    if (!whole.starts_with(key_) || end == std::string::npos) return std::nullopt;
    std::string binary = whole.substr(end + 1);
    if (whole.substr(key_.size(), end - key_.size()) != join({checksum(binary)})) return std::nullopt;
    return binary;
  }

  /// Other processes see the whole file or none of it.
  void write(const std::string& binary) const {
    std::error_code problem;
    std::filesystem::create_directories(path_.parent_path(), problem);
    std::filesystem::path draft = path_;
    draft += join({".", std::random_device()()});
    std::ofstream file(draft, std::ios::binary);
    file << key_ << checksum(binary) << '\n' << binary;
    file.close();
    if (file) std::filesystem::rename(draft, path_, problem);
    std::filesystem::remove(draft, problem);
  }

 private:
  static std::uint64_t checksum(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

  std::string key_;
  std::filesystem::path path_;
};

class kernel_cache {
 public:
  /// Past this many, the kernels that no plan holds are dropped.
  static constexpr std::size_t most_kernels = 4096;

  explicit kernel_cache(driver& device) : driver_(device) {}

  /// Compiles a kernel, unless it is known. The dialect is put before `source` here.
  std::shared_ptr<const kernel> get(const std::string& source) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto known = kernels_.find(source); known != kernels_.end()) return known->second;
    }
    std::shared_ptr<const kernel> fresh = build(driver_.facts.dialect + source);
    const std::lock_guard lock(mutex_);
    if (kernels_.size() >= most_kernels)
      std::erase_if(kernels_, [](const auto& each) { return each.second.use_count() == 1; });
    return kernels_.emplace(source, std::move(fresh)).first->second;
  }

  /// How many kernels the device's compiler has been given.
  std::int64_t compiles() const { return compiles_; }

 private:
  std::shared_ptr<const kernel> build(const std::string& source) {
    const std::filesystem::path folder = folder_for_kernels();
    if (folder.empty()) return compile(source, nullptr);
    const kernel_file file(folder, driver_.facts.compiler + '\n' + source);
    if (const std::optional<std::string> stored = file.read()) {
      if (std::shared_ptr<const kernel> loaded = driver_.load(*stored)) return loaded;
    }
    std::string binary;
    std::shared_ptr<const kernel> fresh = compile(source, &binary);
    file.write(binary);
    return fresh;
  }

  std::shared_ptr<const kernel> compile(const std::string& source, std::string* binary) {
    ++compiles_;
    return driver_.compile(source, binary);
  }

  driver& driver_;
  fork_safe_mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const kernel>> kernels_;
  std::atomic<std::int64_t> compiles_{0};
};

}  // namespace detail::gpu

/// Keeps compiled kernels in this folder, so that later runs start sooner. It takes the place of the variable
/// DYN_KERNEL_CACHE, and an empty path keeps none.
inline void set_kernel_cache(std::filesystem::path folder) {
  const std::lock_guard lock(detail::gpu::kernel_folder->mutex);
  detail::gpu::kernel_folder->folder = std::move(folder);
}

}  // namespace dyn
