// dyn's side of race.py. It reads one command from each line, and answers with a line:
//
//     files             the model's folder, which it downloads if need be
//     tokens FILE       the ids of the first 256 tokens of a text, which the other commands then use
//     load BITS ROUNDS  loads the model. ROUNDS is 1 to round the activations of the products, or 0
//     logits FILE       writes the logits after the prompt and after each further token, as floats
//     time              the seconds for the prompt, and then for the further tokens one by one
#include <chrono>
#include <fstream>
#include <iostream>
#include <optional>

#include "../../examples/hub/hub.hpp"
#include "../../examples/models/models.hpp"
#include "../../examples/text/byte_pair.hpp"
#include "../../examples/text/text_file.hpp"

namespace {

constexpr std::size_t prompt_tokens = 128, all_tokens = 256;

/// Gives `use` the logits after the prompt, and after each further token.
template <class Use>
void read_tokens(models::llama_model& model, std::span<const std::int64_t> tokens, const Use& use) {
  model.truncate(0);
  use(model.next(tokens.first(prompt_tokens)));
  for (const std::int64_t token : tokens.subspan(prompt_tokens)) use(model.next(token));
}

void time_once(models::llama_model& model, const token_ids& tokens) {
  using stopwatch = std::chrono::steady_clock;
  const stopwatch::time_point start = stopwatch::now();
  std::optional<stopwatch::time_point> prompt_end;
  read_tokens(model, tokens, [&](const dyn::tensor<float>& /*logits*/) {
    if (!prompt_end) prompt_end = stopwatch::now();
  });
  const std::chrono::duration<double> prompt = prompt_end.value_or(start) - start,
                                      all = stopwatch::now() - start;
  std::cout << prompt.count() << ' ' << (all - prompt).count();
}

void write_logits(models::llama_model& model, const token_ids& tokens, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  read_tokens(model, tokens, [&](const dyn::tensor<float>& logits) {
    const std::vector<float> values = logits.to_vector();
    file.write(reinterpret_cast<const char*>(values.data()),
               std::ssize(values) * std::streamsize{sizeof(float)});
  });
}

void serve() {
  const hub::model files("HuggingFaceTB/SmolLM2-135M-Instruct");
  files.fetch_tokenizer();
  files.fetch_weights();
  token_ids tokens;
  std::optional<models::llama_model> model;
  for (std::string command, path; std::cin >> command; std::cout << '\n' << std::flush) {
    if (command == "tokens" || command == "logits") std::getline(std::cin >> std::ws, path);
    if (command == "files") {
      std::cout << files.folder().string();
    } else if (command == "tokens") {
      tokens = byte_pair_tokenizer(files.folder()).encode(read_text(path));
      if (tokens.size() < all_tokens) throw std::runtime_error(path + " is too short");
      tokens.resize(all_tokens);
      for (const std::int64_t token : tokens) std::cout << token << ' ';
    } else if (command == "load") {
      models::llama_options options{.context = all_tokens};
      std::cin >> options.bits >> options.round_activations;
      model.emplace(files.folder(), options);
    } else if (!model || tokens.empty() || (command != "logits" && command != "time")) {
      throw std::runtime_error("cannot do '" + command + "' now");
    } else if (command == "logits") {
      write_logits(*model, tokens, path);
    } else {
      time_once(*model, tokens);
    }
  }
}

}  // namespace

int main() try { serve(); } catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
