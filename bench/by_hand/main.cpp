// Prints dyn's speed as a share of hand-written loops'. Its arguments name the programs, by default all.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "../timing.hpp"
#include "race.hpp"

namespace bench::by_hand {
namespace {

void check_agreement(const std::string& name, const race& contest) {
  contest.generated();
  const std::vector<double> generated = contest.result();
  contest.by_hand();
  const std::vector<double> expected = contest.result();
  contest.instantiated();
  if (contest.result() != generated) throw std::runtime_error(name + ": the pass codegen changes the result");
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(generated[i] - expected[i]) <= contest.tolerance * largest))
      throw std::runtime_error(name + ": dyn and the loop differ at element " + std::to_string(i));
  }
}

/// The median times of generated code, instantiated code and the hand-written loop, which take turns.
std::array<double, 3> time_each(const race& contest) {
  constexpr int rounds = 15;
  constexpr double round_seconds = 0.01;
  const std::function<void()>* const ways[] = {&contest.generated, &contest.instantiated, &contest.by_hand};
  int times[3];
  double seconds[3][rounds];
  for (int way = 0; way < 3; ++way) {
    mean_seconds(*ways[way], 3);
    times[way] = 1 + static_cast<int>(round_seconds / mean_seconds(*ways[way], 2));
  }
  for (int round = 0; round < rounds; ++round) {
    for (int way = 0; way < 3; ++way) {
      (*ways[way])();  // it brings its own data back to the cache
      seconds[way][round] = mean_seconds(*ways[way], times[way]);
    }
  }
  std::array<double, 3> medians{};
  for (int way = 0; way < 3; ++way) {
    std::ranges::sort(seconds[way]);
    medians.at(way) = seconds[way][rounds / 2];
  }
  return medians;
}

void print_table(std::vector<program> chosen, const std::vector<std::string>& names) {
  std::erase_if(chosen, [&](const program& each) {
    return !names.empty() && std::ranges::count(names, each.name) == 0;
  });
  if (chosen.empty()) return;
  std::puts(
      "| Program | By hand, us | dyn, us | dyn's speed | Without generated code |\n|---|---|---|---|---|");
  double logs[2] = {};
  for (const program& each : chosen) {
    const race contest = each.make();
    check_agreement(each.name, contest);
    const auto [generated, instantiated, by_hand] = time_each(contest);
    std::printf("| `%s` | %.4g | %.4g | %.2f | %.2g |\n", each.name.c_str(), by_hand * 1e6, generated * 1e6,
                by_hand / generated, by_hand / instantiated);
    logs[0] += std::log(by_hand / generated) / static_cast<double>(chosen.size());
    logs[1] += std::log(by_hand / instantiated) / static_cast<double>(chosen.size());
  }
  std::printf("| Geometric mean | | | %.2f | %.2g |\n\n", std::exp(logs[0]), std::exp(logs[1]));
}

void run(const std::vector<std::string>& names) {
  const std::vector<program> tables[] = {programs(), small_programs(), sparse_programs()};
  for (const std::string& name : names) {
    const auto has_it = [&](const auto& table) {
      return std::ranges::count(table, name, &program::name) != 0;
    };
    if (std::ranges::none_of(tables, has_it)) throw std::runtime_error("there is no program " + name);
  }
  for (const std::vector<program>& table : tables) print_table(table, names);
}

}  // namespace
}  // namespace bench::by_hand

int main(int argc, char** argv) try {
  bench::by_hand::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
