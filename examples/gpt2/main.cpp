// Continues a prompt with GPT-2, and prints each token as it comes.
#include <iomanip>

#include "../command_line.hpp"
#include "../hub/hub.hpp"
#include "../models/models.hpp"
#include "../text/byte_pair.hpp"
#include "../text/read_json.hpp"
#include "../timing.hpp"
#include "sampler.hpp"

namespace {

constexpr const char* usage =
    "usage: examples/run gpt2 [OPTION...] \"a prompt\"\n"
    "  --model MODEL     a folder, or a name on huggingface.co such as distilbert/distilgpt2;\n"
    "                    openai-community/gpt2 by default\n"
    "  --device NAME     cpu, opencl or cuda; cpu by default\n"
    "  --tokens N        how many to add, unless the model ends the text first; 64 by default\n"
    "  --top-k K         draw each token from the K likeliest; by default the likeliest is taken\n"
    "  --temperature T   with --top-k: below 1 is more careful, above 1 more varied; 1 by default\n"
    "  --seed N          with --top-k: repeats the draws of an earlier run";

/// Makes the prompt and the `wanted` new tokens fit the context. It first cuts the start off the prompt, down
/// to half of the context, and then lowers `wanted`. The last new token is never read, so it takes no room.
void fit_context(token_ids& prompt, std::int64_t& wanted, std::int64_t context) {
  const std::int64_t room = std::max(context - (wanted - 1), (context + 1) / 2);
  if (std::ssize(prompt) > room) {
    std::cerr << "notice: the prompt has " << prompt.size() << " tokens, and is cut to its last " << room
              << ": the model holds " << context << " in all\n";
    prompt.erase(prompt.begin(), prompt.end() - room);
  }
  if (const std::int64_t most = context - std::ssize(prompt) + 1; wanted > most) {
    std::cerr << "notice: only " << most << " tokens fit after the prompt: the model holds " << context
              << " in all\n";
    wanted = most;
  }
}

void generate(const command_line& given) {
  if (given.operands.size() != 1) throw usage_error("give one prompt, in quotes");
  if (!given.has("top-k") && (given.has("temperature") || given.has("seed"))) {
    throw usage_error("--temperature and --seed need --top-k");
  }
  std::int64_t wanted = given.number<std::int64_t>("tokens").value_or(64);
  const std::uint64_t seed = given.number<std::uint64_t>("seed").value_or(std::random_device()());
  sampler choose(given.number<std::int64_t>("top-k").value_or(1),
                 given.number<double>("temperature").value_or(1), seed);
  require_utf8(given.operands[0]);
  dyn::options settings;
  if (given.has("device")) settings.device = given.text("device", "");

  const hub::model files(given.text("model", "openai-community/gpt2"));
  files.require_type({"gpt2"});
  files.fetch_tokenizer();
  const byte_pair_tokenizer tokenizer(files.folder());
  files.fetch_weights();
  models::language_model model(files.folder(), settings);
  const json_file config = read_json(files.folder() / "config.json");
  const std::int64_t end_of_text = config.integer("eos_token_id", 50256);

  token_ids prompt = tokenizer.encode_whole(given.operands[0]);
  const bool starts_afresh = prompt.empty();
  if (starts_afresh) prompt.push_back(config.integer("bos_token_id", end_of_text));
  fit_context(prompt, wanted, model.max_length());
  utf8_stream characters;
  const auto print = [&](std::int64_t id) {
    std::cout << characters.add(tokenizer.bytes_of(id)) << std::flush;
  };
  if (!starts_afresh) std::ranges::for_each(prompt, print);

  const auto start = stopwatch::now();
  std::int64_t token = choose(model.next(prompt).to_vector()), steps = 0;
  const double prompt_seconds = seconds_since(start);
  for (; token != end_of_text && std::cout; ++steps) {
    print(token);
    if (steps + 1 == wanted) break;
    token = choose(model.next(token).to_vector());
  }
  const double step_seconds = seconds_since(start) - prompt_seconds;
  std::cout << characters.add("", true) << '\n' << std::flush;

  std::cerr << std::fixed << std::setprecision(0) << "\nprompt: " << prompt.size() << " tokens in "
            << 1e3 * prompt_seconds << " ms; new: " << steps + (token == end_of_text ? 0 : 1) << " tokens";
  if (token == end_of_text) std::cerr << ", to the end of the text";
  if (steps > 0)
    std::cerr << ", " << std::setprecision(1) << static_cast<double>(steps) / step_seconds
              << " tokens per second";
  std::cerr << "; compiles: " << model.stats().compiles;
  if (given.has("top-k")) std::cerr << "; seed: " << seed;
  std::cerr << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return run_program({argv, argv + argc}, usage,
                     {"model=", "device=", "tokens=", "top-k=", "temperature=", "seed="}, generate);
}
