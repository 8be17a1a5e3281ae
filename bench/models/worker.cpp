// Runs dyn on one model: `worker FOLDER dyn` answers ../worker.py's commands, `worker NAME fetch` prints a
// model's folder, downloading it first.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <dyn/npy.hpp>
#include <functional>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "../../examples/hub/hub.hpp"
#include "../../examples/models/models.hpp"

namespace {

namespace fs = std::filesystem;
using floats = dyn::tensor<float>;

constexpr int decoded_tokens = 128, compared_tokens = 64;

std::int64_t likeliest(const floats& logits) {
  const std::vector<float> values = logits.to_vector();
  return std::ranges::max_element(values) - values.begin();
}

class subject {
 public:
  explicit subject(fs::path folder) : folder_(std::move(folder)) {}

  void load(const std::string& name, const fs::path& inputs) {
    prepare_ = [] {};
    if (name.starts_with("gpt2")) {
      load_gpt2(name, dyn::load_npy(inputs / "00.npy").as<std::int64_t>().to_vector());
    } else if (name.starts_with("minilm")) {
      if (!encoder_) encoder_.emplace(folder_);
      call_ = [this, ids = dyn::load_npy(inputs / "00.npy").as<std::int64_t>(),
               mask = dyn::load_npy(inputs / "01.npy").as<std::int64_t>()] {
        return encoder_->embed(ids, mask);
      };
    } else {
      if (!classifier_) classifier_.emplace(folder_);
      call_ = [this, images = dyn::load_npy(inputs / "00.npy").as<float>()] {
        return classifier_->logits(images);
      };
    }
  }

  double seconds_per_call(int calls) {
    std::chrono::duration<double> total{};
    for (int i = 0; i < calls; ++i) {
      prepare_();
      const auto start = std::chrono::steady_clock::now();
      result_ = call_();
      total += std::chrono::steady_clock::now() - start;
    }
    return total.count() / calls;
  }

  const floats& result() const { return result_; }

 private:
  void load_gpt2(const std::string& name, const std::vector<std::int64_t>& prompt) {
    if (!gpt2_) gpt2_.emplace(folder_);
    prepare_ = [this] { gpt2_->clear(); };
    if (name == "gpt2_prefill") {
      call_ = [this, prompt] { return gpt2_->next(prompt); };
    } else if (name == "gpt2_logits") {
      call_ = [this, prompt] { return gpt2_->logits(prompt); };
    } else {
      prepare_ = [this, prompt] {
        gpt2_->clear();
        result_ = gpt2_->next(prompt);
      };
      call_ = [this, keeps_all = name == "gpt2_greedy"] { return keeps_all ? greedy_logits() : decode(); };
    }
  }

  floats decode() {
    for (int i = 0; i < decoded_tokens; ++i) result_ = gpt2_->next(likeliest(result_));
    return result_;
  }

  /// The logits from which each token was chosen.
  floats greedy_logits() {
    std::vector<float> all = result_.to_vector();
    for (int i = 1; i < compared_tokens; ++i) {
      result_ = gpt2_->next(likeliest(result_));
      std::ranges::copy(result_.to_vector(), std::back_inserter(all));
    }
    return dyn::from(all);
  }

  fs::path folder_;
  std::optional<models::language_model> gpt2_;
  std::optional<models::sentence_encoder> encoder_;
  std::optional<models::image_classifier> classifier_;
  std::function<void()> prepare_;  // runs before each call, and is not timed
  std::function<floats()> call_;
  floats result_;
};

void serve(subject model) {
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    std::istringstream stream(line);
    std::vector<std::string> words;
    for (std::string word; std::getline(stream, word, '\t');) words.push_back(word);

    if (words.at(0) == "load") {
      model.load(words.at(1), words.at(2));
      std::cout << "ok";
    } else if (words[0] == "first") {
      std::cout << model.seconds_per_call(1);
      dyn::save_npy(fs::path(words.at(1)) / "00.npy", model.result());
    } else if (words[0] == "time") {
      std::cout << model.seconds_per_call(std::stoi(words.at(1)));
    } else {
      throw std::runtime_error("unknown command: " + line);
    }
  }
}

void fetch(const hub::model& model) {
  if (model.type() != "timm") model.fetch_tokenizer();
  model.fetch_weights();
  std::cout << model.folder().string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error("usage: worker FOLDER dyn | NAME fetch");
    if (std::strcmp(argv[2], "fetch") == 0)
      fetch(hub::model(argv[1]));
    else
      serve(subject(argv[1]));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
