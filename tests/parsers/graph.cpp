// Any graph with a good checksum is either a format_error, or survives saving and runs: on its example sizes
// and on others, a run gives outputs of the stated types or throws a dyn::error.
//
// A constant may have a "dtype". With a member "replay", which holds options, the file is a recorded failure.
#include <dyn/dyn.hpp>
#include <dyn/io/files_impl.hpp>
#include <dyn/io/replay_impl.hpp>
#include <unordered_map>

#include "graph_input.hpp"
#include "target.hpp"

namespace parsers {
namespace {

using namespace dyn::detail;

/// A graph may ask for any amount of work, so only small ones are run.
constexpr double most_elements = 3000, most_work = 10'000;
constexpr int most_turns = 8, most_recorded_turns = 100;
int turns = 0, recorded_turns = 0;

/// Runs `work` with a fresh limit on loop iterations.
template <class Work>
auto with_few_turns(Work work) {
  turns = recorded_turns = 0;
  return work();
}

const std::filesystem::path& graph_path() {
  static const std::filesystem::path path = scratch() / "graph.safetensors";
  return path;
}

/// The number of elements, with each size of 0 counted as 1: a kernel may still loop over an empty tensor's
/// other dimensions.
double bulk(const extents& sizes, span<const dyn::sym_int> symbols = {}) {
  double all = 1;
  for (const dyn::sym_int size : sizes)
    all *= std::max(std::abs(static_cast<double>(hint(bound(size, symbols)))), 1.0);
  return all;
}

double work(const dyn::graph& g, span<const dyn::sym_int> symbols) {
  double all = 0;
  for (const dyn::graph::node& value : data_of(g).values) {
    const double elements = bulk(extents_of(value.shape), symbols);
    all += elements > most_elements ? most_work : elements + 50;
    const flow* const control = data_of(g).details[value.id].control;
    for (const dyn::graph& body : value.subgraphs)
      all += work(body, symbols) * std::max(2.0, static_cast<double>(hint(bound(control->count, symbols))));
  }
  return all;
}

/// An input whose elements are mostly valid as indices and as probabilities, and whose matrices are seldom
/// singular.
dyn::any_tensor made_up(dyn::dtype type, const extents& sizes, std::size_t way) {
  return filled(type, sizes, [&](std::int64_t k) {
    const auto step = static_cast<float>(k * k % 7);
    const float wide_step = step * (type == dyn::dtype::int8 ? 30.0F : 40.0F);
    return is_floating(type) ? 0.9F - step / 8 : way % 7 == 0 ? wide_step : step > 1 ? 0.0F : 1.0F;
  });
}

/// Stores a tensor for each layout that is well formed and small.
void make_up_tensors(const json& layouts, io::named_tensors& stored) {
  for (const json& each : layouts) {
    try {
      const io::json layout = io::parse_json("a layout", each.dump());
      const io::field about(layout, "");
      io::saved_tensor wanted = io::read_layout(about);
      if (about.flag("repeats") && !wanted.sizes.empty()) wanted.sizes[0] = 1;
      const auto type = static_cast<dyn::dtype>(about["dtype"].choice(io::type_words));
      if (bulk(wanted.sizes) <= most_elements) stored[wanted.name] = made_up(type, wanted.sizes, 1);
    } catch (const dyn::error&) {  // NOLINT(bugprone-empty-catch): the loader will refuse it too
    }
  }
}

/// Ends each body of a loop with an op that throws after some turns.
void limit_loops(json& scope) {
  if (!scope.contains("nodes") || !scope["nodes"].is_array()) return;
  for (json& node : scope["nodes"]) {
    if (!node.contains("bodies") || !node.contains("op")) continue;
    for (json& body : node["bodies"]) {
      if (!body.contains("nodes") || !body["nodes"].is_array()) continue;
      limit_loops(body);
      if (node["op"] == "while_loop" || (node["op"] == "for_loop" && node.contains("head")))
        body["nodes"].push_back(json::parse(
            R"({"op":"turn","custom":true,"inputs":[0],"results":[{"dtype":"bool","shape":[]}]})"));
    }
  }
}

void write_graph(std::string text, json document) {
  io::named_tensors stored;
  io::named_texts metadata;
  if (document.contains("constants")) make_up_tensors(document["constants"], stored);
  if (document.contains("replay")) {
    json& about = document["replay"];
    if (about.contains("inputs")) make_up_tensors(about["inputs"], stored);
    metadata[io::replay_key] = about.dump();
  }
  limit_loops(document);
  metadata[io::graph_key] = document.is_discarded() ? std::move(text) : document.dump();
  std::ranges::replace_if(metadata[io::graph_key], [](char c) { return c < 0; }, '?');
  std::string sum = io::checksum_of(metadata, stored);
  metadata[io::checksum_key] = std::move(sum);
  stored.erase(std::string(io::metadata_key));
  io::write_safetensors(graph_path(), stored, metadata);
}

/// Takes a result's type from the loader's complaint about it. Few changes would get past that otherwise.
bool correct_result(json& document, const std::string& complaint) {
  const std::size_t gives = complaint.find("): it gives "), open = complaint.find('[', gives);
  if (open == std::string::npos) return false;
  std::vector<json*> scopes{&document}, nodes;
  for (std::size_t at = 0; (at = complaint.find(": node ", at + 1)) < gives;) {
    const std::size_t number = std::strtoul(&complaint[at + 7], nullptr, 10);
    nodes.clear();
    for (json* scope : std::exchange(scopes, {})) {
      if (!scope->contains("nodes") || !(*scope)["nodes"].is_array() || number >= (*scope)["nodes"].size())
        continue;
      json& node = *nodes.emplace_back(&(*scope)["nodes"][number]);
      if (!node.contains("bodies")) continue;
      for (json& body : node["bodies"]) {
        if (body.contains("nodes") && body["nodes"].is_array()) scopes.push_back(&body);
      }
    }
  }
  const json shape =
      json::parse(complaint.substr(open, complaint.find(']', open) + 1 - open), nullptr, false);
  std::string type = complaint.substr(gives + 12, open - gives - 12);
  if (type == "half") type = "float16";
  for (json* node : nodes) {
    if (node->is_object() && (*node)["results"].is_array() && shape.is_array())
      (*node)["results"][0] = {{"dtype", type}, {"shape", shape}};
  }
  return !nodes.empty();
}

std::optional<dyn::graph> load_correcting(std::string_view input, json& document) {
  document = json::parse(input, nullptr, false);
  for (int attempt = 0; attempt < 4; ++attempt) {
    write_graph(std::string(input), document);
    try {
      return with_few_turns([] { return load(graph_path()); });
    } catch (const dyn::format_error& problem) {
      if (!correct_result(document, problem.what())) break;
    }
  }
  return std::nullopt;
}

/// Runs the graph on its example sizes. With `changes_sizes`, all the dynamic sizes that equal one chosen
/// example get another value.
void run_if_small(const dyn::graph& g, std::size_t way, bool changes_sizes) {
  const span<symbol* const> symbols = data_of(g).frozen->symbols->symbols();
  const std::int64_t changed = changes_sizes ? symbols[way / 210 % symbols.size()]->hint : -1;
  const std::int64_t choices[] = {changed - 1, changed / 2, changed % 64 + 1, changed % 64 + 9, 1, 0};
  tensors inputs;
  for (const dyn::graph::node& input : g.inputs()) {
    extents sizes = extents_of(input.shape);
    for (dyn::sym_int& size : sizes) {
      const bool changes = size.is_symbolic() && hint(size) == changed;
      size = changes ? std::max<std::int64_t>(choices[way / 4096 % std::size(choices)], 0) : hint(size);
    }
    if (bulk(sizes) > most_elements) return;
    inputs.push_back(made_up(input.dtype, sizes, way));
  }
  try {
    if (work(g, bind_frozen(g, inputs)) < most_work) with_few_turns([&] { run(g, std::move(inputs), way); });
  } catch (const dyn::error&) {  // NOLINT(bugprone-empty-catch): a run may be refused
  }
}

void replay_if_small(const dyn::graph& g, json document) {
  if (!document["replay"].is_object() || work(g, {}) >= most_work) return;
  if (!document["replay"].contains("inputs")) {
    json& inputs = document["replay"]["inputs"] = json::array();
    for (const dyn::graph::node& input : g.inputs()) {
      json& about = inputs.emplace_back(json::object());
      about["tensor"] = join({"input.", input.id});
      about["dtype"] = io::type_words[static_cast<std::size_t>(input.dtype)];
      about["shape"] = about["order"] = json::array();
      for (const dyn::sym_int size : extents_of(input.shape)) about["shape"].push_back(hint(size));
      for (std::size_t d = input.shape.size(); d-- > 0;) about["order"].push_back(d);
    }
  } else if (!data_of(g).frozen->symbols->empty()) {
    return;  // there is no telling how much work those inputs ask for
  }
  write_graph({}, std::move(document));
  try {
    with_few_turns([] { replay(graph_path()); });
  } catch (const dyn::error&) {  // NOLINT(bugprone-empty-catch): a run may be refused
  }
}

bool loads(std::string_view input) {
  json document;
  const std::optional<dyn::graph> g = load_correcting(input, document);
  if (!g) return false;
  const std::size_t way = std::hash<std::string_view>()(input);
  dyn::default_generator().manual_seed(1);
  run_if_small(*g, way, false);
  if (!data_of(*g).frozen->symbols->empty()) run_if_small(*g, way / 7, true);
  if (document.contains("replay")) replay_if_small(*g, std::move(document));
  if (way / 11 % 4 == 0) {
    dyn::save_graph(graph_path(), *g);
    const dyn::graph again = with_few_turns([] { return load(graph_path()); });
    require(again.ops() == g->ops(), "a graph has the same ops after saving");
  }
  return true;
}

}  // namespace

const json& corrected(std::string_view input) {
  static std::unordered_map<std::string, json> known;
  if (known.size() > 20'000) known.clear();
  const auto [place, is_new] = known.try_emplace(std::string(input));
  if (is_new && !load_correcting(input, place->second)) place->second = json::value_t::discarded;
  return place->second;
}

}  // namespace parsers

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const auto count_turn = [](std::span<const dyn::any_tensor> /*inputs*/) {
    if (++parsers::turns > parsers::most_turns) throw dyn::error("the loop goes on too long");
    return parsers::made_up(dyn::dtype::boolean, {}, 1);
  };
  // A loop whose predicate exists already is recorded for thousands of turns before any of them runs.
  const auto count_recorded = [](std::span<const dyn::shape> /*inputs*/) {
    if (++parsers::recorded_turns > parsers::most_recorded_turns)
      throw dyn::error("the loop goes on too long");
    return dyn::shape();
  };
  dyn::register_op("turn", {.shape = count_recorded, .kernel = count_turn, .dtype = dyn::dtype::boolean});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return parsers::judge(10, [&] { return parsers::loads(parsers::text_of(data, size)); });
}
