// What the cases in this folder share.
#pragma once

#include <cstdlib>
#include <iostream>
#include <streambuf>
#include <thread>

#include "support/expect.hpp"

namespace expect {

/// Whether to run the long form of each test, as tests/embedding/run asks. tests/run takes a sample.
inline bool runs_in_full() { return std::getenv("DYN_TEST_IN_FULL") != nullptr; }

/// Runs `work` in the destructor of a thread_local, after the thread's pool of small blocks has closed.
inline void as_a_thread_ends(const std::function<void()>& work) {
  struct at_exit {
    const std::function<void()>& work;
    ~at_exit() { work(); }
  };
  std::thread([&] {
    thread_local const at_exit last{work};
    static_cast<void>(floats{1});  // the pool opens later, and so closes sooner
  }).join();
}

/// Drops what any thread writes to std::cerr while it lives.
class no_warnings : std::streambuf {
 public:
  no_warnings() : outer_(std::cerr.rdbuf(this)) {}
  no_warnings(const no_warnings&) = delete;
  no_warnings& operator=(const no_warnings&) = delete;
  ~no_warnings() override { std::cerr.rdbuf(outer_); }

 private:
  int_type overflow(int_type letter) override { return letter; }

  std::streambuf* outer_;
};

/// Has four on its diagonal and small numbers elsewhere, so it is far from singular.
inline floats invertible(const dyn::shape& sizes) {
  std::vector<float> values = counting(sizes).to_vector();
  const auto side = static_cast<std::size_t>(sizes[-1]);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = i / side % side == i % side ? 4 : std::sin(values[i]) / static_cast<float>(side);
  return dyn::from(values, sizes);
}

}  // namespace expect
