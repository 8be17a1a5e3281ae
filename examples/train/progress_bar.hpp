// A progress bar on standard error. It draws nothing unless that is a terminal, so logs stay clean.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <utility>

class progress_bar {
 public:
  progress_bar(std::string title, std::int64_t total) : title_(std::move(title)), total_(total) {}
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  ~progress_bar() {
    if (percent_ >= 0) std::cerr << clear_line;
  }

  void show(std::int64_t done, double loss) {
    const auto percent = static_cast<int>(100 * done / total_);
    if (!on_terminal_ || std::exchange(percent_, percent) == percent) return;
    const std::string bar = std::string(percent / 4, '#') + std::string(25 - percent / 4, '.');
    std::cerr << clear_line + title_ + "  [" + bar + "] " + std::to_string(percent) + "%  loss " +
                     std::to_string(loss).substr(0, 5);
  }

 private:
  static constexpr const char* clear_line = "\r\x1b[K";

  std::string title_;
  std::int64_t total_;
  int percent_ = -1;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
};
