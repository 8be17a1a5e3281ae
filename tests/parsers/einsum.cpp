// Any equation, with any small operands, gives what its definition says, or is refused if it has no meaning.
//
// An input is the equation, and then for each operand a semicolon and a digit for each size: `ij,j->i;23;3`.
#include <algorithm>
#include <dyn/dyn.hpp>
#include <map>
#include <optional>
#include <vector>

#include "target.hpp"

namespace {

using sizes = std::vector<std::int64_t>;
/// Letters, and for the dimensions under an ellipsis the numbers from 0, which is the last.
using labels = std::string;

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

std::int64_t element(std::size_t operand, std::int64_t index) {
  return (index * 5 + static_cast<std::int64_t>(operand)) % 7 - 3;
}

/// A second reading of the equation, which shares no code with dyn's, and a sum with one loop for each label.
class definition {
 public:
  bool read(std::string_view equation, const std::vector<sizes>& shapes) {
    const auto sides = split(equation, "->");
    const auto terms = split(sides[0], ",");
    if (sides.size() > 2 || terms.size() != shapes.size()) return false;
    for (std::size_t k = 0; k < terms.size(); ++k) {
      const std::optional<labels> letters = spell(terms[k], 0);
      if (!letters || letters->size() > shapes[k].size()) return false;
      operands_.push_back(*spell(terms[k], shapes[k].size() - letters->size()));
      if (operands_[k].size() != shapes[k].size() || !measure(operands_[k], shapes[k])) return false;
    }
    const auto hidden = static_cast<std::size_t>(std::distance(size_.begin(), size_.lower_bound('A')));
    const std::optional<labels> result = spell(sides.size() == 2 ? sides[1] : implicit_result(), hidden);
    if (!result || result->size() > dyn::max_rank) return false;
    result_ = *result;
    return std::ranges::all_of(result_, [&](char label) {
      return size_.contains(label) && std::ranges::count(result_, label) == 1;
    });
  }

  std::size_t label_count() const { return size_.size(); }
  double work() const {
    double steps = 1;
    for (const auto& [label, size] : size_) steps *= static_cast<double>(std::max<std::int64_t>(size, 1));
    return steps;
  }

  dyn::any_tensor evaluate(const std::vector<sizes>& shapes) const {
    sizes shape;
    for (const char label : result_) shape.push_back(size_.at(label));
    const dyn::any_tensor sums = parsers::filled(dyn::dtype::int64, shape, [](std::int64_t) { return 0; });
    auto* const first = reinterpret_cast<std::int64_t*>(dyn::detail::access::data(sums).first_element());
    std::int64_t steps = 1, at[128] = {};
    for (const auto& [label, size] : size_) steps *= size;
    const auto position = [&](const labels& term, const sizes& own) {
      std::int64_t flat = 0;
      for (std::size_t d = 0; d < term.size(); ++d) flat = flat * own[d] + at[int{term[d]}] % own[d];
      return flat;
    };
    for (std::int64_t step = 0; step < steps; ++step) {
      std::int64_t rest = step, product = 1;
      for (const auto& [label, size] : size_) at[int{label}] = std::exchange(rest, rest / size) % size;
      for (std::size_t k = 0; k < shapes.size(); ++k)
        product *= element(k, position(operands_[k], shapes[k]));
      first[position(result_, shape)] += product;
    }
    return sums;
  }

 private:
  static std::optional<labels> spell(std::string_view term, std::size_t hidden) {
    const auto parts = split(term, "...");
    labels all;
    for (std::size_t k = 0; k < parts.size(); ++k) {
      while (k == 1 && hidden-- > 0) all += static_cast<char>(hidden);
      for (const char c : parts[k]) {
        if (c != ' ' && ((c | 32) < 'a' || (c | 32) > 'z')) return std::nullopt;
        if (c != ' ') all += c;
      }
    }
    return parts.size() <= 2 ? std::optional(all) : std::nullopt;
  }

  bool measure(const labels& term, const sizes& shape) {
    for (std::size_t d = 0; d < term.size(); ++d) {
      std::int64_t& known = size_.try_emplace(term[d], 1).first->second;
      if (known == 1) known = shape[d];
      if (shape[d] != shape[term.find(term[d])] || (shape[d] != known && shape[d] != 1)) return false;
      ++uses_[term[d]];
    }
    return true;
  }

  std::string implicit_result() const {
    std::string term = "...";
    for (const auto& [label, count] : uses_) term.append(label >= 'A' && count == 1 ? 1 : 0, label);
    return term;
  }

  std::vector<labels> operands_;
  labels result_;
  std::map<char, std::int64_t> size_, uses_;
};

bool computes(std::string_view input) {
  const auto parts = split(input, ";");
  std::vector<sizes> shapes;
  std::vector<dyn::tensor<std::int64_t>> operands;
  for (std::size_t k = 1; k < parts.size(); ++k) {
    sizes& shape = shapes.emplace_back();
    for (const char digit : parts[k].substr(0, dyn::max_rank)) shape.push_back(digit & 3);
    if (dyn::detail::volume(extents_of(dyn::shape(shape))) > 256) return false;
  }
  definition expected;
  const bool has_meaning = expected.read(parts[0], shapes) && shapes.size() <= dyn::op::einsum::most_operands;
  if (expected.work() > 2000 || shapes.size() > 40) return false;
  for (const sizes& shape : shapes) {
    const auto value = [&](std::int64_t index) { return element(operands.size(), index); };
    operands.push_back(parsers::filled(dyn::dtype::int64, shape, value).as<std::int64_t>());
  }
  dyn::tensor<std::int64_t> found;
  try {
    found = dyn::einsum(parts[0], operands);
  } catch (const dyn::error& problem) {
    // A product on the way may have too many dimensions.
    parsers::require(!has_meaning || expected.label_count() > dyn::max_rank, problem.what());
    return false;
  }
  parsers::require(has_meaning, "an equation that has no meaning is refused");
  parsers::require(parsers::contents(found) == parsers::contents(expected.evaluate(shapes)),
                   "the result is the sum that the equation states");
  return true;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return parsers::judge(1, [&] { return computes(parsers::text_of(data, size)); });
}
