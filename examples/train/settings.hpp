// The trainer's command line.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "../command_line.hpp"

inline constexpr const char* usage =
    "usage: [mpirun -n RANKS] examples/run train [OPTION...]\n"
    "  --model mlp|cnn   mlp by default\n"
    "  --data FOLDER     the four IDX files of Fashion-MNIST or MNIST, gzipped or plain;\n"
    "                    by default, those of Debian's dataset-fashion-mnist\n"
    "  --device NAME     cpu, opencl or cuda; cpu by default\n"
    "  --epochs N        3 by default\n"
    "  --batch-size N    for all ranks together; 64 by default\n"
    "  --checkpoint FILE resume from it if it exists, and save to it after each epoch and on Ctrl-C\n"
    "  --stop-after N    save and stop once N steps are done, counting those of earlier runs";

struct settings {
  std::string model, device;
  std::filesystem::path data;
  int epochs, batch_size;
  std::filesystem::path checkpoint;
  std::optional<int> stop_after;
  bool wants_help;
};

/// `words` start with the program's name. Throws `usage_error`.
settings parse_settings(std::span<char*> words);
