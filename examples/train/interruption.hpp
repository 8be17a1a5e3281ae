// Turns the first Ctrl-C, or a request to terminate, into a flag. The second ends the program as usual.
#pragma once

#include <atomic>
#include <csignal>

/// The signal that has come, or 0.
inline std::atomic<int> interruption{0};

inline void catch_interruptions() {
  struct sigaction action = {};
  action.sa_handler = [](int number) { interruption = number; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}
