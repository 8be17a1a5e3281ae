// Tries a range of seeds, and prints each failure as a few lines. tests/fuzz/run builds and starts it.
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <iostream>

#include "fuzzer.hpp"
#include "loops.hpp"
#include "small_graphs.hpp"

namespace {

constexpr int most_failures = 60;
volatile std::uint64_t current_seed = 0;

void name_the_seed(int signal) {
  char text[64] = "Crashed on the seed ";
  char* const end = std::to_chars(text + 20, text + 60, std::uint64_t{current_seed}).ptr;
  *end = '\n';
  [[maybe_unused]] const auto written = write(STDOUT_FILENO, text, end + 1 - text);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

bool parse(std::string_view text, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

/// Prints the failures, then the summary, and then the counts. Returns the exit status.
int try_seeds(std::uint64_t first, std::uint64_t count, auto attempt, auto summarise) {
  std::uint64_t passed = 0, failed = 0;
  while (passed + failed < count && failed < most_failures) {
    current_seed = first + passed + failed;
    const std::optional<std::string> failure = attempt(current_seed);
    ++(failure ? failed : passed);
    if (failure) std::cout << *failure << '\n' << std::flush;
  }
  summarise();
  std::cout << passed << " passed, " << failed << " failed\n";
  return failed == 0 ? 0 : 1;
}

int try_loops(std::uint64_t first, std::uint64_t count) {
  if (!fuzz::can_try_loops()) {
    std::cerr << "error: this build has no code generator; it needs Xbyak, AVX2 and FMA\n";
    return 2;
  }
  fuzz::loop_tally counts;
  return try_seeds(
      first, count, [&](std::uint64_t seed) { return fuzz::try_loop(seed, counts); },
      [&] {
        std::cout << counts.generated_loops << " loops had generated kernels, which took "
                  << counts.generated_ops << " of the " << counts.ops << " ops.\n";
      });
}

int try_small_graphs(std::uint64_t first, std::uint64_t count) {
  fuzz::small_tally counts;
  return try_seeds(
      first, count, [&](std::uint64_t seed) { return fuzz::try_small_graph(seed, counts); },
      [&] {
        std::cout << counts.generated << " of " << counts.programs << " programs had generated code.\n";
      });
}

}  // namespace

int main(int argc, char** argv) {
  const bool tries_loops = argc > 1 && argv[1] == std::string_view("--loops");
  const bool tries_small = argc > 1 && argv[1] == std::string_view("--small");
  if (tries_loops || tries_small) --argc, ++argv;
  std::uint64_t count = tries_loops ? 1'000'000 : 100'000, first = 0;
  if (argc > 3 || (argc > 1 && !parse(argv[1], count)) || (argc > 2 && !parse(argv[2], first))) {
    std::cerr << "usage: tests/fuzz/run [--loops | --small] [COUNT] [FIRST_SEED]\n";
    return 2;
  }
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(signal, name_the_seed);
  current_seed = first;
  if (tries_loops) return try_loops(first, count);
  if (tries_small) return try_small_graphs(first, count);
  if (count == 1) {  // in case it crashes
    const fuzz::recipe r = fuzz::recipe_of(first);
    for (const fuzz::call& c : r.calls) std::cout << text_of(fuzz::write(r, c)) << '\n' << std::flush;
  }
  fuzz::tally counts;
  return try_seeds(
      first, count, [&](std::uint64_t seed) { return fuzz::try_seed(seed, counts); },
      [&] {
        std::cout << counts.calls << " calls; " << counts.errors << " threw, and " << counts.other_sizes
                  << " gave a frozen graph new sizes.\n"
                  << counts.steps << " steps, " << counts.unjudged_steps << " of them beyond the reference; "
                  << counts.gradients << " gradients confirmed.\n"
                  << counts.values << " values compared with eager ones, " << counts.unjudged_values
                  << " of them swamped by rounding.\n";
      });
}
