// Lays out a conversation in the format that a chat model was trained on.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

struct message {
  std::string role;  // "system", "user" or "assistant"
  std::string text;
};

/// A model describes its layout with a Jinja program. This class does not run the program, but recognises the
/// common layouts by their markers.
class chat_format {
 public:
  /// From chat_template.jinja, or else tokenizer_config.json. Throws if the layout is not one that it knows.
  explicit chat_format(const std::filesystem::path& folder);

  /// The system message that the model's template adds to a conversation that has none.
  const std::optional<std::string>& default_system_text() const { return default_system_text_; }
  /// The messages, and then the start of the assistant's reply.
  std::string prompt(std::span<const message> messages) const;

 private:
  struct layout {
    const char *marker, *before_role, *after_role, *after_text;
    bool trims_text;
  };

  layout layout_{};
  std::string start_, before_system_text_;
  std::optional<std::string> default_system_text_;
};
