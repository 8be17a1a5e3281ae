// Talks with a model of the Llama family, or measures how well it predicts a text.
#include <unistd.h>

#include <iomanip>
#include <set>

#include "../command_line.hpp"
#include "../gpt2/sampler.hpp"
#include "../hub/hub.hpp"
#include "../models/models.hpp"
#include "../text/byte_pair.hpp"
#include "../text/read_json.hpp"
#include "../timing.hpp"
#include "chat_format.hpp"

namespace {

constexpr const char* usage =
    "usage: examples/run chat [OPTION...] [\"a message\"]\n"
    "With no message, each line of standard input is the next one of a conversation.\n"
    "  --model MODEL       a folder, or a name on huggingface.co; HuggingFaceTB/SmolLM2-135M-Instruct by "
    "default\n"
    "  --bits N            of each weight: 32, 16, 8 or 4; 16 by default\n"
    "  --float-activations do not round the activations too, which is slower and a little more exact\n"
    "  --context N         the most tokens in the conversation; 2048 by default\n"
    "  --system TEXT       the system message, in place of the model's own\n"
    "  --raw               continue the message as plain text, without the model's chat template\n"
    "  --tokens N          the most in each reply; 256 by default\n"
    "  --top-k K           draw each token from the K likeliest; by default the likeliest is taken\n"
    "  --temperature T     with --top-k: below 1 is more careful, above 1 more varied; 1 by default\n"
    "  --seed N            with --top-k: repeats the draws of an earlier run\n"
    "  --perplexity FILE   print the model's perplexity on a text, which is cut into pieces of the context";

/// A long prompt is read in parts of this many tokens, which bounds the memory that one call takes.
constexpr std::size_t part_tokens = 256;

/// The tokens that end a reply. Each file may name one, or a list.
std::set<std::int64_t> end_tokens(const std::filesystem::path& folder) {
  std::set<std::int64_t> all;
  for (const char* const name : {"config.json", "generation_config.json"}) {
    if (!exists(folder / name)) continue;
    const json_file file = read_json(folder / name);
    const std::string key = "eos_token_id";
    for (std::size_t i = 0; file[key].is_array() && i < file[key].size(); ++i)
      all.insert(file.integer(key + "/" + std::to_string(i)));
    if (file.has(key) && !file[key].is_array()) all.insert(file.integer(key));
  }
  return all;
}

/// Continues prompts. What a prompt shares with the text before it is not read again.
struct writer {
  models::llama_model& model;
  const byte_pair_tokenizer& tokenizer;
  std::set<std::int64_t> ends;
  sampler choose;
  std::int64_t most_tokens;
  token_ids text = {};  // what the model's cache holds

  /// Prints the continuation as it comes, and returns it.
  std::string continue_from(const token_ids& prompt, bool trims_start) {
    if (prompt.empty()) throw usage_error("the model needs some text to go on from");
    if (std::ssize(prompt) > model.max_length()) {
      throw std::runtime_error("the conversation has " + std::to_string(prompt.size()) +
                               " tokens, but the context holds " + std::to_string(model.max_length()) +
                               "; raise --context, if the model allows that, or start again");
    }
    // The last token is read in any case, for its logits.
    const auto shared = std::mismatch(prompt.begin(), prompt.end() - 1, text.begin(), text.end()).first;
    model.truncate(shared - prompt.begin());
    text = prompt;
    const auto start = stopwatch::now();
    dyn::tensor<float> logits;
    for (std::span rest(shared, prompt.end()); !rest.empty();
         rest = rest.subspan(std::min(part_tokens, rest.size())))
      logits = model.next(rest.first(std::min(part_tokens, rest.size())));
    const double prompt_seconds = seconds_since(start);

    std::string reply;
    utf8_stream characters;
    const auto print = [&](std::string_view bytes, bool is_last) {
      if (trims_start && reply.empty() && bytes.starts_with(' ')) bytes.remove_prefix(1);
      const std::string whole = characters.add(bytes, is_last);
      std::cout << whole << std::flush;
      reply += whole;
    };
    std::int64_t count = 0;
    const char* ending = "";
    for (std::int64_t token = 0; std::cout && !ends.contains(token = choose(logits.to_vector()));) {
      print(tokenizer.bytes_of(token), false);
      if (++count == most_tokens || model.length() == model.max_length()) {
        ending = count == most_tokens ? ", cut off by --tokens" : ", cut off because the context is full";
        break;
      }
      logits = model.next(token);
      text.push_back(token);
    }
    print("", true);
    std::cout << '\n' << std::flush;

    std::cerr << std::fixed << std::setprecision(0) << "[read " << prompt.end() - shared << " tokens in "
              << 1e3 * prompt_seconds << " ms; wrote " << count << ending;
    if (const auto steps = static_cast<double>(text.size() - prompt.size()); steps > 0)
      std::cerr << "; " << steps / (seconds_since(start) - prompt_seconds) << " tokens per second";
    std::cerr << "]\n";
    return reply;
  }
};

/// The exponential of the mean loss. Each piece of the text starts afresh, so its first token is not scored.
void print_perplexity(models::llama_model& model, const token_ids& ids, const token_ids& start) {
  const auto room =
      static_cast<std::size_t>(std::max<std::int64_t>(model.max_length() - std::ssize(start), 1));
  double loss = 0;
  std::int64_t scored = 0;
  for (std::size_t first = 0; first < ids.size(); first += room) {
    token_ids piece = start;
    const std::span own = std::span(ids).subspan(first, std::min(room, ids.size() - first));
    piece.insert(piece.end(), own.begin(), own.end());
    model.truncate(0);
    for (std::size_t at = 0; at + 1 < piece.size(); at += part_tokens) {
      const std::size_t count = std::min(part_tokens, piece.size() - 1 - at);
      loss += model.loss(std::span(piece).subspan(at, count), std::span(piece).subspan(at + 1, count));
      scored += static_cast<std::int64_t>(count);
    }
  }
  if (scored == 0) throw std::runtime_error("a perplexity needs a text and a context of two tokens or more");
  std::cout << "perplexity " << std::fixed << std::setprecision(4)
            << std::exp(loss / static_cast<double>(scored)) << " over " << scored << " tokens\n";
}

void check_combination(const command_line& given, int bits) {
  if (given.operands.size() > 1) throw usage_error("give one message, in quotes");
  if (bits != 32 && bits != 16 && bits != 8 && bits != 4) throw usage_error("--bits must be 32, 16, 8 or 4");
  if (bits == 32 && given.has("float-activations"))
    throw usage_error("--float-activations needs --bits 16, 8 or 4");
  if (!given.has("top-k") && (given.has("temperature") || given.has("seed")))
    throw usage_error("--temperature and --seed need --top-k");
  if (given.has("raw") && (given.has("system") || given.operands.empty()))
    throw usage_error("--raw needs a text to continue, and takes no --system");
  for (const char* const option : {"system", "raw", "tokens", "top-k"}) {
    if (given.has("perplexity") && (given.has(option) || !given.operands.empty()))
      throw usage_error("--perplexity writes no text, so it takes no message and no option for one");
  }
}

void converse(const command_line& given, const chat_format& format, writer& replies) {
  std::vector<message> messages;
  if (given.has("system") || format.default_system_text())
    messages.push_back({"system", given.text("system", format.default_system_text().value_or(""))});
  const auto answer = [&](const std::string& text) {
    messages.push_back({"user", text});
    messages.push_back(
        {"assistant", replies.continue_from(replies.tokenizer.encode(format.prompt(messages)), true)});
  };
  if (!given.operands.empty()) return answer(given.operands[0]);
  const char* const cue = isatty(STDIN_FILENO) != 0 ? "> " : "";
  for (std::string line; std::cout && std::cerr << cue && std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    require_utf8(line);
    if (!line.empty()) answer(line);
  }
}

void chat(const command_line& given) {
  const models::llama_options options{.bits = given.number<int>("bits").value_or(16),
                                      .round_activations = !given.has("float-activations"),
                                      .context = given.number<std::int64_t>("context").value_or(2048)};
  check_combination(given, options.bits);
  const std::uint64_t seed = given.number<std::uint64_t>("seed").value_or(std::random_device()());
  const sampler choose(given.number<std::int64_t>("top-k").value_or(1),
                       given.number<double>("temperature").value_or(1), seed);
  const std::int64_t most_tokens = given.number<std::int64_t>("tokens").value_or(256);
  for (const std::string& text : given.operands) require_utf8(text);
  const std::string scored = given.has("perplexity") ? read_text(given.text("perplexity", "")) : "";

  const hub::model files(given.text("model", "HuggingFaceTB/SmolLM2-135M-Instruct"));
  files.require_type({"llama", "mistral", "qwen2"});
  for (const char* const file :
       {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"})
    files.fetch_if_present(file);
  if (!exists(files.folder() / "tokenizer.json"))
    throw std::runtime_error(files.folder().string() +
                             " has no tokenizer.json; a tokenizer.model is not read");
  const byte_pair_tokenizer tokenizer(files.folder());
  std::optional<chat_format> format;
  if (!given.has("raw") && !given.has("perplexity")) format.emplace(files.folder());
  files.fetch_weights();
  models::llama_model model(files.folder(), options);
  if (given.has("context") && model.max_length() < options.context)
    std::cerr << "notice: this model holds at most " << model.max_length() << " tokens\n";

  if (given.has("perplexity")) return print_perplexity(model, tokenizer.encode(scored), tokenizer.start());
  if (given.has("top-k") && !given.has("seed")) std::cerr << "[seed: " << seed << "]\n";
  writer replies{model, tokenizer, end_tokens(files.folder()), choose, most_tokens};
  if (format) return converse(given, *format, replies);
  replies.continue_from(tokenizer.encode_whole(given.operands[0]), false);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program({argv, argv + argc}, usage,
                     {"model=", "bits=", "float-activations", "context=", "system=", "raw",
                      "tokens=", "top-k=", "temperature=", "seed=", "perplexity="},
                     chat);
}
