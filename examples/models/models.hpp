// Published models behind plain classes. Each reads a folder as Hugging Face publishes it, with
// config.json and safetensors weights, and throws `std::runtime_error` if that holds some other model.
#pragma once

#include <cstdint>
#include <dyn/plan/options.hpp>
#include <dyn/tensor/tensor.hpp>
#include <dyn/trace/journal.hpp>
#include <filesystem>
#include <memory>
#include <span>

namespace models {

/// GPT-2, and the key-value cache of one text.
class language_model {
 public:
  explicit language_model(const std::filesystem::path& folder, const dyn::options& settings = {});
  ~language_model();

  /// Adds a prompt, or one more token, to the text. Gives the logits of the next token: [vocabulary].
  dyn::tensor<float> next(std::span<const std::int64_t> tokens);
  dyn::tensor<float> next(std::int64_t token) { return next({&token, 1}); }
  /// Adds tokens to the text, and gives the logits after each of them: [tokens, vocabulary].
  dyn::tensor<float> logits(std::span<const std::int64_t> tokens);
  /// Starts a new text.
  void clear() { length_ = 0; }

  /// The tokens in the text so far, and the most that it can have.
  std::int64_t length() const { return length_; }
  std::int64_t max_length() const;
  dyn::statistics stats() const;

 private:
  struct state;
  dyn::tensor<float> read(std::span<const std::int64_t> tokens, bool last_only);

  std::unique_ptr<state> state_;
  std::int64_t length_ = 0;
};

struct llama_options {
  /// The bits of each weight: 32, 16, 8 or 4. At 4, the embeddings and the head keep 8.
  int bits = 16;
  /// Whether a product rounds its input too: to 8 bits if the weight has 8 or 4, as in
  /// `dyn::quantize_options`, and for a prompt to bfloat16 if the weight is that.
  bool round_activations = true;
  /// The most tokens in the text, unless the model's own limit is lower.
  std::int64_t context = 2048;
};

/// Llama, Mistral or Qwen2, and the key-value cache of one text.
class llama_model {
 public:
  explicit llama_model(const std::filesystem::path& folder, const llama_options& options = {},
                       const dyn::options& settings = {});
  ~llama_model();

  /// `next` and `logits` work as in `language_model`.
  dyn::tensor<float> next(std::span<const std::int64_t> tokens) { return read(tokens, true); }
  dyn::tensor<float> next(std::int64_t token) { return next({&token, 1}); }
  dyn::tensor<float> logits(std::span<const std::int64_t> tokens) { return read(tokens, false); }
  /// Adds `tokens`. Gives the summed negative log-likelihood of `followers`, the token after
  /// each.
  double loss(std::span<const std::int64_t> tokens, std::span<const std::int64_t> followers);
  /// Forgets all but the first `count` tokens.
  void truncate(std::int64_t count);

  std::int64_t length() const;
  std::int64_t max_length() const;
  dyn::statistics stats() const;

 private:
  struct state;
  dyn::tensor<float> read(std::span<const std::int64_t> tokens, bool last_only);

  std::unique_ptr<state> state_;
};

/// MiniLM, or another BERT whose sentence embedding is the mean over the tokens.
class sentence_encoder {
 public:
  explicit sentence_encoder(const std::filesystem::path& folder, const dyn::options& settings = {});
  ~sentence_encoder();

  /// `ids` and `mask` are [batch, length], and the mask is 0 at padding. Gives unit vectors: [batch, width].
  dyn::tensor<float> embed(const dyn::tensor<std::int64_t>& ids, const dyn::tensor<std::int64_t>& mask) const;

  std::int64_t max_length() const;
  dyn::statistics stats() const;

 private:
  struct state;
  std::unique_ptr<state> state_;
};

/// timm's ResNet-18 or ResNet-34.
class image_classifier {
 public:
  explicit image_classifier(const std::filesystem::path& folder, const dyn::options& settings = {});
  ~image_classifier();

  /// The images are normalised already: [batch, 3, height, width]. Gives [batch, classes].
  dyn::tensor<float> logits(const dyn::tensor<float>& images) const;

  dyn::statistics stats() const;

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace models
