// Declares the functions of <dyn/safetensors.hpp>.
#pragma once

#include <dyn/core/any_tensor.hpp>
#include <dyn/io/config.hpp>
#include <filesystem>
#include <map>
#include <string>

namespace dyn {

/// The tensors of a safetensors file, of an index of shards, or of a folder that has `model.safetensors` or
/// its index. Throws `format_error` if they cannot be read. A tensor that dyn cannot hold, such as a
/// 4-bit float, throws it when it is used. Writing to a tensor never changes a file.
std::map<std::string, any_tensor> load_safetensors(const std::filesystem::path& path,
                                                   file_access access = file_access::copy);
/// The texts in the header of the file, or of the first shard. No tensor is read.
std::map<std::string, std::string> load_safetensors_metadata(const std::filesystem::path& path);

/// Writes tensors and metadata to a safetensors file. If it throws, the file that was there is still whole.
void save_safetensors(const std::filesystem::path& path, const std::map<std::string, any_tensor>& tensors,
                      const std::map<std::string, std::string>& metadata = {});
/// Replaces the checkpoint in a folder with shards of up to `max_shard_bytes` of elements and their index, or
/// with `model.safetensors` if one is enough. If it throws, the folder still holds a whole checkpoint.
void save_sharded_safetensors(const std::filesystem::path& folder,
                              const std::map<std::string, any_tensor>& tensors, std::int64_t max_shard_bytes,
                              const std::map<std::string, std::string>& metadata = {});

}  // namespace dyn
