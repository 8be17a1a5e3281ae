// Reads and checks the trainer's options.
#include "settings.hpp"

settings parse_settings(std::span<char*> words) {
  const command_line given(
      words, {"model=", "device=", "data=", "epochs=", "batch-size=", "checkpoint=", "stop-after="});
  if (!given.operands.empty()) throw usage_error("there is no option '" + given.operands[0] + "'");
  settings chosen{.model = given.text("model", "mlp"),
                  .device = given.text("device", "cpu"),
                  .data = given.text("data", "/usr/share/datasets/fashion-mnist"),
                  .epochs = given.number<int>("epochs").value_or(3),
                  .batch_size = given.number<int>("batch-size").value_or(64),
                  .checkpoint = given.text("checkpoint", ""),
                  .stop_after = given.number<int>("stop-after"),
                  .wants_help = given.has("help")};
  if (given.has("checkpoint") && (chosen.checkpoint.empty() || is_directory(chosen.checkpoint)))
    throw usage_error("--checkpoint needs the name of a file, not '" + chosen.checkpoint.string() + "'");
  if (chosen.model != "mlp" && chosen.model != "cnn")
    throw usage_error("there is no model '" + chosen.model + "'");
  if (chosen.stop_after && chosen.checkpoint.empty()) throw usage_error("--stop-after needs --checkpoint");
  return chosen;
}
