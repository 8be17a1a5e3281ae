// Times one program in dyn beside its hand-written loop, after checking that they agree.
#pragma once

#include <dyn/dyn.hpp>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace bench::by_hand {

/// One program in dyn, with and without generated code, and as a hand-written loop. Each writes the same
/// result array, which `result` reads.
struct race {
  std::function<void()> generated, instantiated, by_hand;
  std::function<std::vector<double>()> result;
  double tolerance = 1e-4;  // as a share of the largest element
};

/// Makes a race, with its inputs, when its turn comes.
struct program {
  std::string name;
  race (*make)();
};

std::vector<program> programs();
/// The programs that are sequential, or work on a few numbers.
std::vector<program> small_programs();
/// The programs that multiply by a sparse matrix.
std::vector<program> sparse_programs();

/// Seeded numbers between `low` and `high`.
template <class T>
std::vector<T> uniform(std::int64_t count, double low, double high) {
  static std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run has the same inputs
  std::uniform_real_distribution<double> draw(low, high);
  std::vector<T> values(static_cast<std::size_t>(count));
  for (T& value : values) value = static_cast<T>(draw(random));
  return values;
}

/// `call(f, data)` runs the compiled function `f` on the inputs, and `loop(data)` runs the loop. Both write
/// `data.out`.
template <class Data>
race make_race(Data inputs, auto body, auto call, auto loop) {
  const auto data = std::make_shared<Data>(std::move(inputs));
  const auto compiled = [&](const dyn::options& settings) {
    return [=, f = dyn::compile(body, settings)] { call(f, *data); };
  };
  return {compiled({}), compiled({.passes = {{"codegen", false}}}), [=] { loop(*data); },
          [=] { return std::vector<double>(data->out.begin(), data->out.end()); }};
}

}  // namespace bench::by_hand
