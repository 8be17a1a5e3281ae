// Reads the equation of an einsum. It knows nothing of tensors, and allocates only to throw.
#pragma once

#include <dyn/core/containers.hpp>
#include <dyn/core/errors.hpp>
#include <string_view>

namespace dyn::detail {

/// A label for each dimension of a tensor: a letter, or a digit for one under the ellipsis, which counts from
/// the last of those.
using subscripts = per_dim<char>;

inline constexpr std::size_t label_count = 128;

inline std::size_t label_index(char label) { return static_cast<std::size_t>(label); }

/// The position of a label, or the number of labels if it is absent.
inline std::size_t find_label(const subscripts& labels, char label) {
  std::size_t d = 0;
  while (d < labels.size() && labels[d] != label) ++d;
  return d;
}
inline bool has_label(const subscripts& labels, char label) {
  return find_label(labels, label) < labels.size();
}

class equation_parser {
 public:
  explicit equation_parser(std::string_view equation) : text_(equation) {}

  /// Labels each operand, whose `size()` is its rank on entry, and returns the labels of the result.
  subscripts parse(span<subscripts> operands) && {
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (k > 0 && !take(","))
        refuse(at_, {"there are subscripts for ", k, " of the ", operands.size(), " operands"});
      read_operand(k, operands[k]);
    }
    if (sees(",")) refuse(at_, {"there are subscripts for more than the ", operands.size(), " operands"});
    return take("->") ? read_result() : implicit_result();
  }

 private:
  /// Letters, and perhaps an ellipsis among them.
  struct term {
    std::size_t start;
    subscripts letters = {};
    std::size_t places[max_rank] = {};  // of the letters, in the text
    bool has_ellipsis = false;
    std::size_t before_ellipsis = 0;
  };

  [[noreturn]] void refuse(std::size_t place, text problem) const {
    fail<error>({"einsum: at position ", place, " of \"", text_, "\": ", join(problem)});
  }

  bool sees(std::string_view symbol) {
    while (at_ < text_.size() && text_[at_] == ' ') ++at_;
    return text_.substr(at_).starts_with(symbol);
  }
  bool take(std::string_view symbol) {
    const bool found = sees(symbol);
    at_ += found ? symbol.size() : 0;
    return found;
  }

  /// Reads up to a comma, an arrow or the end.
  term read_term() {
    term read{at_};
    while (!sees(",") && !sees("->") && at_ < text_.size()) {
      const std::size_t place = at_;
      const char c = text_[place];
      if (take("...")) {
        if (std::exchange(read.has_ellipsis, true)) refuse(place, {"a term can have only one ellipsis"});
        read.before_ellipsis = read.letters.size();
      } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
        if (read.letters.size() == max_rank)
          refuse(place, {"a tensor has at most ", max_rank, " dimensions"});
        read.places[read.letters.size()] = at_++;
        read.letters.push_back(c);
      } else {
        refuse(place, {R"(expected a letter, "...", "," or "->")"});
      }
    }
    return read;
  }

  /// The term's labels, with `hidden` dimensions in place of its ellipsis.
  subscripts spelled_out(const term& read, std::size_t hidden) const {
    const std::size_t rank = read.letters.size() + hidden;
    if (rank > max_rank)
      refuse(read.start, {"the result has ", rank, " dimensions, but the limit is ", max_rank});
    subscripts labels;
    for (std::size_t d = 0; d < read.before_ellipsis; ++d) labels.push_back(read.letters[d]);
    while (hidden-- > 0) labels.push_back(static_cast<char>('0' + hidden));
    for (std::size_t d = read.before_ellipsis; d < read.letters.size(); ++d)
      labels.push_back(read.letters[d]);
    return labels;
  }

  void read_operand(std::size_t k, subscripts& labels) {
    const term read = read_term();
    const std::size_t count = read.letters.size();
    if (read.has_ellipsis ? count > labels.size() : count != labels.size())
      refuse(read.start, {"operand ", k, " has the rank ", labels.size(), ", but there are ", count,
                          " subscripts for it"});
    const std::size_t hidden = labels.size() - count;
    hidden_ = hidden > hidden_ ? hidden : hidden_;
    for (const char letter : read.letters) ++uses_[label_index(letter)];
    labels = spelled_out(read, hidden);
  }

  subscripts read_result() {
    const term read = read_term();
    if (at_ < text_.size()) refuse(at_, {"there can be only one result"});
    for (std::size_t d = 0; d < read.letters.size(); ++d) {
      const std::string_view letter = text_.substr(read.places[d], 1);
      if (uses_[label_index(letter[0])] == 0)
        refuse(read.places[d], {"the result's subscript ", letter, " is in no operand"});
      if (find_label(read.letters, letter[0]) != d)
        refuse(read.places[d], {"the result's subscript ", letter, " is repeated"});
    }
    return spelled_out(read, read.has_ellipsis ? hidden_ : 0);
  }

  /// The dimensions under the ellipsis, and then the letters that occur once, capitals first.
  subscripts implicit_result() const {
    term result{at_};
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (uses_[label_index(letter)] != 1) continue;
      if (result.letters.size() == max_rank)
        refuse(at_, {"the result has more than ", max_rank, " dimensions"});
      result.letters.push_back(letter);
    }
    return spelled_out(result, hidden_);
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t hidden_ = 0;  // the most dimensions under an ellipsis
  std::uint32_t uses_[label_count] = {};
};

/// Labels each operand, whose `size()` is its rank on entry, and returns the labels of the result. It throws
/// `dyn::error`, with the position of the fault, on any text that does not fit them.
inline subscripts parse_equation(std::string_view equation, span<subscripts> operands) {
  return equation_parser(equation).parse(operands);
}

}  // namespace dyn::detail
