// Changes the JSON of a graph as a careless editor would, so that most changes get past its structure.
#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "graph_input.hpp"
#include "target.hpp"

namespace parsers {
namespace {

constexpr const char* types[] = {"bool",  "uint8",   "int8",     "int16",   "uint16", "int32",
                                 "int64", "float16", "bfloat16", "float32", "float64"};
static_assert(std::size(types) == dyn::detail::dtype_count);

class editor {
 public:
  editor(json graph, unsigned seed) : graph_(std::move(graph)), random_(seed) {}

  std::string changed() && {
    for (std::size_t left = 1 + below(3) / 2 + below(8) / 7; left-- > 0;) change_once();
    return graph_.dump();
  }

  /// Appends the other graph's nodes. Its inputs become this one's last output where that might fit.
  std::string followed_by(const json& other) && {
    if (!other["sizes"].empty() || !other["constants"].empty() || graph_["nodes"].empty()) return {};
    const std::size_t old_inputs = graph_["inputs"].size();
    const json last = graph_["nodes"].back()["results"].back();
    std::vector<bool> is_fed;
    for (const json& input : other["inputs"]) {
      is_fed.push_back(input["dtype"].get<std::string>()[0] == last["dtype"].get<std::string>()[0] &&
                       (input == other["inputs"][0] || below(4) == 0));
      if (!is_fed.back()) graph_["inputs"].push_back(input);
    }
    const std::size_t added = graph_["inputs"].size() - old_inputs;
    renumber(graph_, [&](std::size_t value) { return value < old_inputs ? value : value + added; });
    const std::size_t first_new = value_count();
    json rest = other;
    renumber(rest, [&](std::size_t value) {
      if (value >= is_fed.size()) return first_new + value - is_fed.size();
      return is_fed[value] ? first_new - 1
                           : old_inputs + std::count(is_fed.begin(), is_fed.begin() + value, false);
    });
    for (const json& node : rest["nodes"]) graph_["nodes"].push_back(node);
    if (below(4) != 0) graph_["outputs"].clear();
    for (const json& output : rest["outputs"]) graph_["outputs"].push_back(output);
    return graph_.dump();
  }

 private:
  std::size_t below(std::size_t count) { return count == 0 ? 0 : random_() % count; }
  template <class Items>
  auto& one_of(Items& items) {
    return items[below(std::size(items))];
  }

  /// Every value in the graph that is under this key, or in the array there.
  static void collect(json& in, std::string_view key, std::vector<json*>& found, bool is_under = false) {
    if (is_under && !in.is_array()) found.push_back(&in);
    for (auto each = in.begin(); in.is_structured() && each != in.end(); ++each)
      collect(*each, key, found, in.is_array() ? is_under : key.empty() || each.key() == key);
  }
  std::vector<json*> all(std::string_view key) {
    std::vector<json*> found;
    collect(graph_, key, found);
    return found;
  }
  /// One of the places at random, or a scratch value if there are none.
  json& any(const std::vector<json*>& places) { return places.empty() ? nowhere_ = {} : *one_of(places); }

  std::size_t value_count() const {
    std::size_t count = graph_.at("inputs").size() + graph_.at("constants").size();
    for (const json& node : graph_.at("nodes")) count += node.at("results").size();
    return count;
  }

  template <class Number>
  static void renumber(json& graph, Number number) {
    const auto each_of = [&](json& owner, const char* key) {
      if (!owner.contains(key)) return;
      for (json& value : owner[key]) {
        if (value.is_number()) value = number(value.get<std::size_t>());
      }
    };
    each_of(graph, "outputs");
    for (json& node : graph["nodes"]) {
      for (const char* key : {"inputs", "head", "key", "draws_as"}) each_of(node, key);
      for (std::size_t k = 0; node.contains("bodies") && k < node["bodies"].size(); ++k)
        each_of(node["bodies"][k], "captures");
    }
  }

  json near(const json& number) {
    const std::int64_t old = number.is_number_integer() ? number.get<std::int64_t>() : 1;
    const std::int64_t power = std::int64_t{1} << std::array{4, 30, 31, 32, 47, 48, 61, 62}[below(8)];
    switch (below(10)) {
      case 0: return one_of(std::array{power, power - 1, -power});
      case 1: return below(34);
      case 2: return -1 - static_cast<int>(below(3));
      case 3:
      case 4:
      case 5: return below(4);
      default: return old % (std::int64_t{1} << 62) + (below(2) == 0 ? 1 : -1);
    }
  }
  template <class T, std::size_t N>
  T one_of(std::array<T, N>&& items) {
    return items[below(N)];
  }
  json size() { return dyn::detail::join({"s", below(graph_["sizes"].size())}); }
  json scalar() {
    static constexpr std::string_view starts[] = {"00",  "01",  "3f", "3ff", "40",
                                                  "7f8", "7ff", "80", "bf",  "f"};
    const std::size_t type =
        below(2) == 0 ? static_cast<std::size_t>(dyn::dtype::float32) + below(2) : below(std::size(types));
    std::string bits(2 * dyn::element_size(static_cast<dyn::dtype>(type)), below(4) == 0 ? 'f' : '0');
    one_of(starts).copy(bits.data(), bits.size());
    if (below(2) == 0) bits.back() = '1';
    return {{"dtype", types[type]}, {"bits", bits}};
  }

  void resize(json& array, json fresh) {
    const auto place = array.begin() + static_cast<std::ptrdiff_t>(below(array.size()));
    if (!array.empty() && below(2) == 0)
      array.erase(place);
    else
      array.insert(below(2) == 0 ? array.end() : place, std::move(fresh));
  }

  void change_size() {
    std::vector<json*> sizes = all("example");
    collect(graph_["inputs"], "shape", sizes);
    collect(graph_["constants"], "shape", sizes);
    const json old = any(sizes), fresh = near(old);
    if (below(2) == 0) return void(any(sizes) = fresh);
    for (const char* key : {"size", "classes"}) collect(graph_["nodes"], key, sizes);
    for (json* each : sizes) {
      if (each->is_primitive() && *each == old) *each = fresh;  // an object may hold others of them
    }
  }

  /// Makes some sizes of one input dynamic, without adding a guard.
  void make_dynamic() {
    const std::size_t input = below(graph_["inputs"].size());
    json& shape = graph_["inputs"].at(input)["shape"];
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (!shape[d].is_number() || below(3) == 0) continue;
      graph_["sizes"].push_back({{"op", "size"}, {"input", input}, {"dim", d}, {"example", shape[d]}});
      shape[d] = dyn::detail::join({"s", graph_["sizes"].size() - 1});
    }
  }

  void make_constant() {
    json about = graph_["inputs"].at(graph_["inputs"].size() - 1);
    std::vector<std::size_t> order(about["shape"].size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    about.update({{"tensor", std::to_string(random_())}, {"order", order}, {"repeats", below(2) == 0}});
    graph_["constants"].insert(graph_["constants"].begin(), about);
    graph_["inputs"].erase(graph_["inputs"].size() - 1);
  }

  void change_attribute(json& attributes) {
    json& values = *std::next(attributes.begin(), static_cast<std::ptrdiff_t>(below(attributes.size())));
    json& value = values[below(values.size())];
    const std::size_t how = below(8);
    if (how == 0) {
      const bool grows = below(2) == 0;
      for (json& each : attributes) grows ? each.push_back(json(each.at(0))) : each.erase(each.size() - 1);
    } else if (how == 1) {
      resize(values, below(4));
    } else if (how > 3 || graph_["sizes"].empty()) {
      value = near(value);
    } else if (how == 2) {
      value = size();
    } else {
      const json of = below(2) == 0 ? json{size(), near(1)} : json{near(value), size()};
      graph_["sizes"].push_back(
          {{"op", one_of(std::array{"add", "sub", "sub", "mul", "div", "rem", "min", "max"})}, {"of", of}});
      value = dyn::detail::join({"s", graph_["sizes"].size() - 1});
    }
  }

  void change_node(json& node) {
    const json operand = below(3) == 0 ? scalar() : json(below(value_count()));
    switch (below(8)) {
      case 0: return resize(node["inputs"], operand);
      case 1:
        node[one_of(std::array{"no_grad", "recomputed", "draws", "takes_index"})] = below(4) != 0;
        return;
      case 2: node[one_of(std::array{"draws_as", "key", "head", "count", "tracked"})] = below(5); return;
      case 3: node[one_of(std::array{"autocast", "operands_as"})] = one_of(types); return;
      case 4: node["results"][0]["dtype"] = one_of(types); return;
      default: node["inputs"][below(node["inputs"].size())] = operand;
    }
  }

  void change_once() {
    json& node = any(all("nodes"));
    switch (below(20)) {
      case 0:
      case 1:
      case 2: return change_size();
      case 3: return resize(graph_["inputs"].at(below(graph_["inputs"].size()))["shape"], 1 + below(2));
      case 4:
      case 5: return make_dynamic();
      case 6: return make_constant();
      case 7: {
        const std::vector<json*> words = all("dtype");
        const json old = any(words), fresh = one_of(types);
        if (below(3) == 0 || old.is_structured()) return void(any(words) = fresh);
        for (json* owner : all("inputs")) {
          if (owner->contains("shape") && (*owner)["dtype"] == old) (*owner)["dtype"] = fresh;
        }
        for (json* result : all("results")) {
          if ((*result)["dtype"] == old) (*result)["dtype"] = fresh;
        }
        return;
      }
      case 8: return resize(graph_["guards"], {size(), one_of(std::array{"==", "!=", "<", ">="}), near(2)});
      case 9: {
        const json copied = any(all(""));
        json& place = any(all(""));
        return void(place = place.is_number() ? near(place) : copied);
      }
      case 10: {
        json& body = any(all("bodies"));
        json& values = body.is_null() ? graph_["outputs"] : body[below(2) == 0 ? "outputs" : "captures"];
        return resize(values, below(value_count()));
      }
      case 11:
      case 12:
      case 13: return change_node(node);
      default:
        if (node.contains("attributes") && !node["attributes"].empty())
          return change_attribute(node["attributes"]);
        return below(2) == 0 ? change_size() : change_node(node);
    }
  }

  json graph_, nowhere_;
  std::mt19937 random_;
};

/// The length of what `edit` gives, which is copied to `out`, or 0 if it does not fit or the edit made no
/// sense.
template <class Edit>
std::size_t put(std::uint8_t* out, std::size_t most, Edit edit) {
  try {
    const std::string text = edit();
    return text.size() <= most ? text.copy(reinterpret_cast<char*>(out), most) : 0;
  } catch (const json::exception&) {
    return 0;
  }
}

}  // namespace
}  // namespace parsers

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  using namespace parsers;
  const json& graph = corrected(text_of(data, size));
  if (graph.is_discarded() || seed % 32 == 0) return LLVMFuzzerMutate(data, size, most);
  return put(data, most, [&] { return editor(graph, seed).changed(); });
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size,
                                                 std::uint8_t* out, std::size_t most, unsigned seed) {
  using namespace parsers;
  if (seed % 3 != 0) return 0;
  const json graph = corrected(text_of(first, first_size));
  const json& other = corrected(text_of(second, second_size));
  if (graph.is_discarded() || other.is_discarded()) return 0;
  return put(out, most, [&] { return editor(graph, seed).followed_by(other); });
}
