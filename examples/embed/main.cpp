// Ranks the lines of a file by how close each is in meaning to a query.
#include <unistd.h>

#include <algorithm>
#include <dyn/ops/shape/views.hpp>
#include <dyn/tensor/foreign.hpp>
#include <iomanip>
#include <numeric>

#include "../command_line.hpp"
#include "../hub/hub.hpp"
#include "../models/models.hpp"
#include "../text/read_json.hpp"
#include "../text/word_piece.hpp"

namespace {

constexpr const char* usage =
    "usage: examples/run embed [OPTION...] \"a query\" FILE\n"
    "Prints the lines of FILE with their cosine to the query, the closest first. - is standard input.\n"
    "  --model MODEL     a folder, or a name on huggingface.co;\n"
    "                    sentence-transformers/all-MiniLM-L6-v2 by default\n"
    "  --top N           print only the first N\n"
    "  --batch-size N    32 by default\n"
    "  --encoding NAME   of a file with no byte-order mark, such as windows-1252; UTF-8 by default";

struct sentence {
  std::string_view text;
  std::size_t line = 0;
  token_ids ids;
  double score = 0;

  /// Whether its only tokens are [CLS] and [SEP].
  bool is_blank() const { return ids.size() == 2; }
};

std::string read_input(const std::string& file, const std::string& encoding) {
  try {
    return read_text(file == "-" ? "/dev/stdin" : file, encoding);
  } catch (const encoding_error& error) {
    throw std::runtime_error(std::string(error.what()) +
                             ". Save it as UTF-8, or name its encoding, as in --encoding windows-1252 or "
                             "--encoding UTF-16LE");
  }
}

std::vector<sentence> sentences_in(std::string_view text, const word_piece_tokenizer& tokenizer) {
  std::vector<sentence> sentences;
  std::size_t number = 0;
  for (std::string_view line : lines_of(text)) {
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    sentence next{line, ++number, tokenizer.encode(line)};
    if (!next.is_blank()) sentences.push_back(std::move(next));
  }
  return sentences;
}

/// Refuses a model with another kind of pooling, for which this program would silently give wrong vectors.
void require_mean_pooling(const hub::model& files) {
  constexpr const char* file = "1_Pooling/config.json";
  if (!files.fetch_if_present(file)) return;
  const json_file pooling = read_json(files.folder() / file);
  for (const auto& [key, value] : pooling.object("").items()) {
    if (!key.starts_with("pooling_mode")) continue;
    const bool is_mean_key = key == "pooling_mode_mean_tokens";
    if (value.is_null() ? is_mean_key : value != "mean" && value != is_mean_key) {
      pooling.refuse(
          key, "asks for more or other than the mean of the tokens, which is all that this program takes");
    }
  }
}

/// Refuses a model with steps that this program lacks: a further layer, or putting the text in lower case.
void require_no_other_steps(const hub::model& files, const word_piece_tokenizer& tokenizer) {
  if (constexpr const char* file = "modules.json"; files.fetch_if_present(file)) {
    const json_file steps = read_json(files.folder() / file);
    for (std::size_t i = 0; i < steps.list("").size(); ++i) {
      const std::string key = std::to_string(i) + "/type", type = steps.get<std::string>(key);
      const std::string name = type.substr(type.rfind('.') + 1);
      if (name != "Transformer" && name != "Pooling" && name != "Normalize")
        steps.refuse(key, "is " + name + ", a step that this program does not have");
    }
  }
  if (constexpr const char* file = "sentence_bert_config.json"; files.fetch_if_present(file)) {
    const json_file settings = read_json(files.folder() / file);
    if (settings.get("do_lower_case", false) && tokenizer.encode("A") != tokenizer.encode("a"))
      settings.refuse("do_lower_case", "is not supported with a tokenizer that keeps capitals");
  }
}

/// The most tokens in a text. The model may have been trained on fewer than its network holds.
std::int64_t token_limit(const hub::model& files, const models::sentence_encoder& model) {
  constexpr const char* file = "sentence_bert_config.json";
  if (!files.fetch_if_present(file)) return model.max_length();
  constexpr std::int64_t least = 3;  // [CLS], one token and [SEP]
  const std::int64_t stated =
      read_json(files.folder() / file).integer("max_seq_length", model.max_length(), least);
  return std::min(stated, model.max_length());
}

/// Shortens `ids` to `limit` tokens, and keeps the closing [SEP]. Returns whether it cut any.
bool cut(token_ids& ids, std::int64_t limit) {
  if (std::ssize(ids) <= limit) return false;
  ids.erase(ids.begin() + limit - 1, ids.end() - 1);
  return true;
}

void cut_with_notice(std::vector<sentence>& sentences, std::int64_t limit) {
  constexpr int most_named = 5;
  int count = 0;
  for (sentence& each : sentences) {
    const std::size_t size = each.ids.size();
    if (cut(each.ids, limit) && ++count <= most_named) {
      std::cerr << "notice: line " << each.line << " has " << size << " tokens, and is cut to " << limit
                << '\n';
    }
  }
  if (count > most_named) std::cerr << "notice: " << count << " lines are cut in all\n";
}

/// The sentences' embeddings, one unit vector after another. The longest sentence comes first, and the others
/// are padded to it.
std::vector<float> embed(const models::sentence_encoder& model, std::span<const sentence> batch) {
  const std::int64_t count = std::ssize(batch), length = std::ssize(batch[0].ids);
  token_ids ids(count * length), mask(count * length);
  for (std::int64_t i = 0; i < count; ++i) {
    std::ranges::copy(batch[i].ids, ids.begin() + i * length);
    std::fill_n(mask.begin() + i * length, batch[i].ids.size(), 1);
  }
  return model.embed(reshape(dyn::from(ids), {count, length}), reshape(dyn::from(mask), {count, length}))
      .to_vector();
}

void score(std::span<sentence> sentences, const sentence& query, const models::sentence_encoder& model,
           std::size_t batch_size) {
  const std::vector<float> target = embed(model, {&query, 1});
  // Sentences of like length need little padding.
  std::ranges::stable_sort(sentences, std::greater(), [](const sentence& each) { return each.ids.size(); });
  const bool shows_progress = isatty(STDERR_FILENO) != 0;
  for (std::size_t done = 0; done < sentences.size();) {
    if (shows_progress) std::cerr << '\r' << done << " of " << sentences.size() << " lines";
    const auto batch = sentences.subspan(done, std::min(batch_size, sentences.size() - done));
    const std::vector<float> vectors = embed(model, batch);
    for (std::size_t i = 0; i < batch.size(); ++i, ++done) {
      batch[i].score = std::inner_product(target.begin(), target.end(), &vectors[i * target.size()], 0.0);
      if (std::isnan(batch[i].score)) throw std::runtime_error("the model gave NaN; its weights are damaged");
    }
  }
  if (shows_progress) std::cerr << "\r\x1b[K";
}

void rank_lines(const command_line& given) {
  if (given.operands.size() != 2) throw usage_error("give one query, in quotes, and one file");
  const auto top = given.number<std::int64_t>("top"), batch_size = given.number<std::int64_t>("batch-size");
  require_utf8(given.operands[0]);
  const std::string text = read_input(given.operands[1], given.text("encoding", "UTF-8"));

  const hub::model files(given.text("model", "sentence-transformers/all-MiniLM-L6-v2"));
  files.require_type({"bert"});
  require_mean_pooling(files);
  files.fetch_tokenizer();
  const word_piece_tokenizer tokenizer(files.folder());
  require_no_other_steps(files, tokenizer);
  sentence query{given.operands[0], 0, tokenizer.encode(given.operands[0])};
  if (query.is_blank()) throw std::runtime_error("the query is blank");
  std::vector<sentence> sentences = sentences_in(text, tokenizer);
  if (sentences.empty())
    throw std::runtime_error(given.operands[1] + " has no lines to rank: it is empty or blank");

  files.fetch_weights();
  const models::sentence_encoder model(files.folder());
  const std::int64_t limit = token_limit(files, model);
  if (cut(query.ids, limit)) std::cerr << "notice: the query is cut to " << limit << " tokens\n";
  cut_with_notice(sentences, limit);
  score(sentences, query, model, batch_size.value_or(32));

  std::ranges::sort(sentences, {}, [](const sentence& each) { return std::pair(-each.score, each.line); });
  if (top && *top < std::ssize(sentences)) sentences.resize(*top);
  std::cout << std::fixed << std::setprecision(4);
  for (const sentence& each : sentences) std::cout << std::setw(7) << each.score << "  " << each.text << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return run_program({argv, argv + argc}, usage, {"model=", "top=", "batch-size=", "encoding="}, rank_lines);
}
