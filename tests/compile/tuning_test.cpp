// Tuning and its cache file. Which candidate wins is up to the machine, so no test depends on it.
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/passes.hpp"
#include "support/scratch_folder.hpp"

namespace expect {
namespace {

/// A process remembers each kernel that it has timed, so each test has lengths of its own.
body doubling(std::int64_t length) {
  return [x = scattered({length})] { return x * 2; };
}

dyn::options cached_in(const std::filesystem::path& file) {
  return {.mode = dyn::mode::max_autotune, .threads = 1, .tuning_cache = file.string()};
}

std::string tuning_of(const body& fn, const dyn::options& settings) { return effects(fn, settings).at(0); }

TEST_CASE("tuning: each pass times its own kind of kernel, once, and leaves the rest") {
  const floats a = scattered({65, 66}), b = scattered({66, 67});
  const body fn = LATER(sum(matmul(a * 2, b), 0));
  const strings first = effects(fn, {.mode = dyn::mode::max_autotune});
  REQUIRE(first.size() == 3);
  CHECK(mentions(first[0], {"kernel-autotune: ", "tiles", "the fastest of 7"}));
  CHECK(mentions(first[1], {"matmul-tune: ", "blocks", "the fastest of 8"}));
  CHECK(mentions(first[2], {"not timed", "reduction"}));
  CHECK(effects(fn, {.passes = {{"triton-autotune", true}}}).size() == 2);
  const strings products = effects(fn, {.passes = {{"matmul-tune", true}}});
  REQUIRE(products.size() == 1);
  CHECK(mentions(products[0], {"matmul-tune: ", "as timed before"}));
  CHECK(mentions(tuning_of(doubling(16), {.mode = dyn::mode::max_autotune}), {"not timed", "small"}));
  CHECK(mentions(printed(explained(fn, {.mode = dyn::mode::max_autotune})), {"matmul-tune: "}));
}

TEST_CASE("tuning: an update and a side effect happen once") {
  floats state = dyn::zeros({5001});
  int runs = 0, calls = 0;
  const auto counted = dyn::allow_in_graph([&](const floats& t) { return ++calls, t; }, "counted");
  const floats step = dyn::ones({5001});
  const body update = [&] {
    ++runs;
    state += counted(step) * 2;
    return floats();
  };
  CHECK(mentions(effects(update, {.mode = dyn::mode::max_autotune}).back(), {"the fastest of"}));
  CHECK((runs == 1 && calls == 1));
  CHECK(holds(state, numbers(5001, 2)));
}

TEST_CASE("tuning: every candidate gives the same bits") {
  const scratch_folder folder;
  const floats x = dyn::randn({90, 70}), y = dyn::randn({70, 90}), row = dyn::randn({70});
  const floats a = dyn::randn({7, 1100}), b = dyn::randn({1100, 150});
  const auto with_each = [&](const body& fn, const strings& choices, const strings& said) {
    std::filesystem::remove(folder / "cache");
    const numbers wanted = values_of(dyn::compile(fn)());
    explained(fn, cached_in(folder / "cache"));
    const std::string text = folder.read("cache");
    for (std::size_t k = 0; k < choices.size(); ++k) {
      const dyn::options forced =
          cached_in(folder.write("cache", text.substr(0, text.rfind(' ') + 1) + choices[k] + "\n"));
      if (k < said.size()) CHECK(mentions(tuning_of(fn, forced), {said[k], "from the tuning cache"}));
      const auto f = dyn::compile(fn, forced);
      for (int call = 0; call < 3; ++call) CHECK(values_of(f()) == wanted);
    }
  };
  with_each(LATER((x - transpose(y, 0, 1)) * row + x), {"256", "512", "2048", "4096", "16384", "65536"},
            {"tiles of 256"});
  with_each(LATER(matmul(a, b)), {"50100", "200100", "100050", "100200", "100400", "50050", "200200"},
            {"50% of the usual depth and 100% of the bytes"});
}

TEST_CASE("tuning: a choice is for one processor, and the others' choices are kept") {
  const scratch_folder folder;
  const dyn::options settings = cached_in(folder.write("cache", ""));
  CHECK(mentions(tuning_of(doubling(5002), settings), {"the fastest of"}));
  CHECK(mentions(tuning_of(doubling(5002), settings), {"from the tuning cache"}));
  std::string text = folder.read("cache");
  char& digit = text[text.find('\n') + 1];
  digit = digit == '0' ? '1' : '0';
  folder.write("cache", text);
  CHECK(mentions(tuning_of(doubling(5002), settings), {"as timed before"}));
  CHECK(folder.read("cache").starts_with(text));
  CHECK(std::ranges::count(folder.read("cache"), '\n') == 3);
}

TEST_CASE("tuning: a cache that cannot be used gets a warning, and another kind of file is left alone") {
  const scratch_folder folder;
  const auto warns = [](const std::filesystem::path& file, words wanted) {
    const controls::captured_errors errors;
    if (verdict v = agrees(doubling(5003), cached_in(file)); !v) return v;
    if (std::ranges::count(errors.text(), '\n') != 1) return verdict{"not one warning: " + errors.text()};
    return mentions(errors.text(), wanted);
  };
  CHECK(warns(folder.write("notes", "my notes\n"), {"warning", "notes", "corrupt"}));
  CHECK(folder.read("notes") == "my notes\n");
  CHECK(warns(folder.write("cut", "dyn tuning cache 1\n0123 45"), {"corrupt"}));
  CHECK(mentions(tuning_of(doubling(5003), cached_in(folder / "cut")), {"from the tuning cache"}));
  const std::string text = folder.read("cut");
  CHECK(warns(folder.write("odd", text.substr(0, text.rfind(' ')) + " -7\n"), {"corrupt choice"}));
  CHECK(warns(folder.path, {"not a file"}));
  CHECK(warns(folder / "missing/cache", {"folder must exist"}));
}

TEST_CASE("tuning: processes that write one cache together lose no choice") {
  const scratch_folder folder;
  constexpr int processes = 3, each = 4;
  std::vector<pid_t> children;
  for (int child = 0; child < processes; ++child) {
    if (children.emplace_back(fork()) != 0) continue;
    [&]() noexcept {  // or an exception would take the child on to the other tests
      for (int k = 0; k < each; ++k)
        dyn::compile(doubling(5100 + child * each + k), cached_in(folder / "cache"))();
    }();
    _exit(0);
  }
  for (const pid_t child : children) {
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
  }
  for (int k = 0; k < processes * each; ++k)
    CHECK(mentions(tuning_of(doubling(5100 + k), cached_in(folder / "cache")), {"from the tuning cache"}));
}

}  // namespace
}  // namespace expect
