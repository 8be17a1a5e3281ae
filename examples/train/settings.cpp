// Reads options given as `--name value` or `--name=value`.
#include "settings.hpp"

#include <charconv>
#include <stdexcept>

namespace {

[[noreturn]] void refuse(const std::string& problem) { throw std::runtime_error(problem + "\n" + usage); }

int positive(const std::string& name, const std::string& text) {
  int number = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 1)
    refuse(name + " needs a whole number of at least 1, not '" + text + "'");
  return number;
}

std::filesystem::path file_name(const std::string& name, const std::string& text) {
  if (text.empty() || std::filesystem::is_directory(text))
    refuse(name + " needs the name of a file, not '" + text + "'");
  return text;
}

}  // namespace

settings parse_settings(std::span<char* const> arguments) {
  settings chosen;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const std::string word = arguments[k], name = word.substr(0, word.find('='));
    const auto value = [&]() -> std::string {
      if (name != word) return word.substr(name.size() + 1);
      if (++k == arguments.size()) refuse(name + " needs a value");
      return arguments[k];
    };
    if (name == "--model")
      chosen.model = value();
    else if (name == "--data")
      chosen.data = value();
    else if (name == "--epochs")
      chosen.epochs = positive(name, value());
    else if (name == "--batch-size")
      chosen.batch_size = positive(name, value());
    else if (name == "--checkpoint")
      chosen.checkpoint = file_name(name, value());
    else if (name == "--stop-after")
      chosen.stop_after = positive(name, value());
    else if (name == "--help" || name == "-h")
      chosen.wants_help = true;
    else
      refuse("there is no option '" + word + "'");
  }
  if (chosen.model != "mlp" && chosen.model != "cnn") refuse("there is no model '" + chosen.model + "'");
  if (chosen.stop_after && chosen.checkpoint.empty()) refuse("--stop-after needs --checkpoint");
  return chosen;
}
