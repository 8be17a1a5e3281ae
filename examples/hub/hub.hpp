// Finds a model's files: in a folder, or by name on huggingface.co, through a cache.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hub {

/// Each `fetch` downloads what the cache lacks, and does nothing for a model that is a folder.
class model {
 public:
  /// Takes a folder, or else a name such as "openai-community/gpt2". Fetches config.json.
  explicit model(const std::string& folder_or_name);

  const std::filesystem::path& folder() const { return folder_; }
  /// transformers' `model_type`, or "timm".
  const std::string& type() const { return type_; }
  /// Throws unless the model has one of these types. Call it before downloading the weights.
  void require_type(const std::vector<std::string>& types) const;

  void fetch_tokenizer() const;
  /// Fetches one safetensors file, or an index and its shards.
  void fetch_weights() const;
  /// Fetches the file, and returns whether the model has it. A file's absence is cached too.
  bool fetch_if_present(const std::string& file) const;

 private:
  friend std::filesystem::path onnx_file(const std::string& path_or_name);
  model() = default;

  void fetch(const std::string& file) const;
  bool download_file(const std::string& file) const;
  [[noreturn]] void lacks(const std::string& what) const;

  std::string name_;  // empty for a folder
  std::filesystem::path folder_;
  std::string type_;
};

/// Takes a path, or else a file of a model, such as "Xenova/all-MiniLM-L6-v2/onnx/model.onnx". It fetches
/// that, and the external data beside it under either usual name.
std::filesystem::path onnx_file(const std::string& path_or_name);

}  // namespace hub
