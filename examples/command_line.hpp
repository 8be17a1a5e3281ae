// Reads a program's options with getopt_long, and reports the errors that the program throws.
#pragma once

#include <getopt.h>

#include <charconv>
#include <cmath>
#include <iostream>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

/// An error that is reported together with the program's usage.
struct usage_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class command_line {
 public:
  /// A name that ends with '=' takes a value.
  command_line(std::span<char*> words, std::vector<std::string> names) {
    std::vector<option> table;
    for (std::string& name : names) {
      const bool takes_value = name.ends_with('=');
      if (takes_value) name.pop_back();
      table.push_back({name.c_str(), takes_value ? required_argument : no_argument, nullptr, 0});
    }
    table.push_back({"help", no_argument, nullptr, 'h'});
    table.emplace_back();
    // The leading '-' keeps the words in order, so that the one at fault can be named.
    for (int at = 1, index = 0;; at = optind) {
      const int found =
          getopt_long(static_cast<int>(words.size()), words.data(), "-:h", table.data(), &index);
      if (found == -1) break;
      const std::string word = words[at];
      if (found == ':') throw usage_error(word + " needs a value");
      if (found == '?')
        throw usage_error("there is no option '" + word + "'; if that is text, put -- before it");
      if (found == 1)
        operands.push_back(word);
      else
        given_[found == 'h' ? "help" : names[index]] = found == 0 && optarg != nullptr ? optarg : "";
    }
    operands.insert(operands.end(), words.begin() + optind, words.end());
  }

  bool has(const std::string& name) const { return given_.contains(name); }

  std::string text(const std::string& name, const std::string& fallback) const {
    return has(name) ? given_.at(name) : fallback;
  }

  /// The option's value, if it was given. It must be finite and above 0, or from 0 up for an unsigned type.
  template <class Number>
  std::optional<Number> number(const std::string& name) const {
    if (!has(name)) return {};
    const std::string& word = given_.at(name);
    Number value{};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    const bool is_in_range = std::is_unsigned_v<Number> || (value > 0 && std::isfinite(value));
    if (error == std::errc() && end == word.data() + word.size() && is_in_range) return value;
    throw usage_error("--" + name + " needs a " + (std::is_integral_v<Number> ? "whole number" : "number") +
                      (std::is_unsigned_v<Number> ? " from 0 up" : " above 0") + ", not '" + word + "'");
  }

  std::vector<std::string> operands;

 private:
  std::map<std::string, std::string> given_;
};

/// Prints the error in one piece, since other processes may be writing too, and gives the exit status.
inline int report_error(const std::exception& error, const char* usage) {
  std::string message = std::string("error: ") + error.what() + '\n';
  if (dynamic_cast<const usage_error*>(&error) != nullptr) message.append(usage) += '\n';
  std::cerr << message;
  return 1;
}

/// Parses the options and runs `program`, or prints the usage or an error. Gives the exit status.
inline int run_program(std::span<char*> words, const char* usage, const std::vector<std::string>& options,
                       void (*program)(const command_line&)) {
  try {
    const command_line given(words, options);
    if (given.has("help"))
      std::cout << usage << '\n';
    else
      program(given);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return 0;
  } catch (const std::exception& error) {
    return report_error(error, usage);
  }
}
