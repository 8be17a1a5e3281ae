// Recognises ChatML, Llama 3's layout and Zephyr's.
#include "chat_format.hpp"

#include <ctime>

#include "../text/read_json.hpp"
#include "../text/vocabulary.hpp"

namespace {

/// The text of the chat template. The tokenizer's settings may hold one template, or a list of named ones.
std::string template_source(const std::filesystem::path& folder, const json_file& settings) {
  if (exists(folder / "chat_template.jinja")) return read_text(folder / "chat_template.jinja");
  if (!settings["chat_template"].is_array()) return settings.get<std::string>("chat_template", "");
  for (std::size_t i = 0; i < settings["chat_template"].size(); ++i) {
    const std::string key = "chat_template/" + std::to_string(i);
    if (settings[key + "/name"] == "default") return settings.get<std::string>(key + "/template");
  }
  return "";
}

/// The token with which a conversation starts, if the template has one.
std::string first_token(const std::string& source, const json_file& settings) {
  if (source.find("bos_token") == std::string::npos) return "";
  return settings.get<std::string>(settings["bos_token"].is_object() ? "bos_token/content" : "bos_token", "");
}

/// From Llama 3.1 on, the system message starts with two dates. Llama 3.2 takes the second from the clock.
std::string dates_for_system_text(const std::string& source) {
  const std::string first_line = "Cutting Knowledge Date: December 2023";
  if (source.find(first_line) == std::string::npos) return "";
  char today[32] = "26 Jul 2024";
  if (source.find("strftime_now") != std::string::npos) {
    const std::time_t now = std::time(nullptr);
    if (std::tm parts{}; localtime_r(&now, &parts) != nullptr)
      std::strftime(today, sizeof today, "%d %b %Y", &parts);
  }
  return first_line + "\nToday Date: " + today + "\n\n";
}

std::string trimmed(const std::string& text) {
  constexpr const char* spaces = " \t\n\v\f\r";
  const std::size_t first = text.find_first_not_of(spaces);
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

/// A system message that the template spells out in full.
std::optional<std::string> chatml_system_text(const std::string& source) {
  for (const std::string opening : {"<|im_start|>system\n", "<|im_start|>system\\n"}) {
    for (std::size_t at = source.find(opening); at != std::string::npos; at = source.find(opening, at + 1)) {
      const std::size_t first = at + opening.size(), last = source.find_first_of("<'\"{\\", first);
      if (last != std::string::npos && last > first && source.compare(last, 10, "<|im_end|>") == 0)
        return source.substr(first, last - first);
    }
  }
  return {};
}

}  // namespace

chat_format::chat_format(const std::filesystem::path& folder) {
  static constexpr layout known[] = {
      {"<|im_start|>", "<|im_start|>", "\n", "<|im_end|>\n", false},
      {"<|start_header_id|>", "<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>", true},
      {"'<|user|>\n' + message['content'] + eos_token", "<|", "|>\n", "</s>\n", false}};
  const json_file settings = tokenizer_settings(folder);
  const std::string source = template_source(folder, settings);
  for (const layout& each : known) {
    if (source.find(each.marker) == std::string::npos) continue;
    layout_ = each;
    start_ = first_token(source, settings);
    before_system_text_ = dates_for_system_text(source);
    default_system_text_ = before_system_text_.empty() ? chatml_system_text(source) : "";
    return;
  }
  throw std::runtime_error(folder.string() +
                           (source.empty()
                                ? " has no chat template"
                                : " has a chat template that is not ChatML, Llama 3's or Zephyr's") +
                           "; with --raw, the model continues a text as you write it");
}

std::string chat_format::prompt(std::span<const message> messages) const {
  std::string all = start_;
  for (const message& each : messages)
    all.append(layout_.before_role)
        .append(each.role)
        .append(layout_.after_role)
        .append(each.role == "system" ? before_system_text_ : "")
        .append(layout_.trims_text ? trimmed(each.text) : each.text)
        .append(layout_.after_text);
  return all + layout_.before_role + "assistant" + layout_.after_role;
}
