// Times one program in dyn beside its hand-written loop, after checking that they agree.
#pragma once

#include <dyn/dyn.hpp>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace bench::by_hand {

/// One program in dyn, with and without generated code, and as a hand-written loop. Each writes the same
/// result arrays. `result` reads those and clears them, so that none passes on what another wrote.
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

/// The elements of `data.out`, and then of `data.second_out` if there is one. It clears both.
template <class Data>
std::vector<double> take_result(Data& data) {
  std::vector<double> all;
  const auto take = [&](auto& out) {
    all.insert(all.end(), out.data(), out.data() + out.size());
    std::fill_n(out.data(), out.size(), 0);
  };
  take(data.out);
  if constexpr (requires { data.second_out; }) take(data.second_out);
  return all;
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
          [=] { return take_result(*data); }};
}

}  // namespace bench::by_hand
