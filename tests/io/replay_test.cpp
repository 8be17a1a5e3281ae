// A graph that fails is written to a file, from which `replay` gets the same failure.
#include <doctest/doctest.h>

#include <dyn/io.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;

bool is_broken = true;
dyn::options seen_options;
std::int64_t seen_stride = 0;

struct recording : scratch_folder {
  recording() { is_broken = true; }

  dyn::options options(dyn::options chosen = {}) const {
    chosen.record = (path / "new").string();
    return chosen;
  }
  std::filesystem::path file(int number = 1) const {
    return path / "new" / ("failure-" + std::to_string(number) + ".safetensors");
  }

  template <class Error = dyn::error>
  verdict repeats(const body& fn, const dyn::options& chosen, words wanted) const {
    if (verdict first = throws<Error>(dyn::compile(fn, options(chosen)), wanted); !first) return first;
    if (verdict again = throws<Error>([&] { dyn::replay(file()); }, wanted); !again)
      return {"replay: " + again.problem};
    return {std::filesystem::exists(file(2)) ? "there are two files" : ""};
  }
};

TEST_CASE("replay: a back end that fails to compile gets the same options and inputs again") {
  dyn::register_backend("cannot compile", [](const dyn::graph& g, const dyn::backend_args& args) {
    seen_options = args.options;
    seen_stride = dyn::detail::access::data(args.example_inputs[0]).view.strides[0].value();
    if (is_broken) throw dyn::error("no registers left");
    return dyn::lookup_backend("eager")(g, args);
  });
  const recording folder;
  const floats x = dyn::transpose(counting({2, 2}), 0, 1);
  CHECK(folder.repeats(LATER(x * 2 + 1),
                       {.fullgraph = true,
                        .dynamic = true,
                        .backend = "cannot compile",
                        .passes = {{"target", "x"}, {"unroll", -2}, {"fast", false}},
                        .threads = 1},
                       {"no registers left"}));
  CHECK((seen_options.fullgraph && seen_options.dynamic == true && seen_options.threads == 1 &&
         seen_options.record.empty()));
  const dyn::pass_list& passes = seen_options.passes;
  CHECK((passes.at("target") == "x" && passes.at("unroll") == -2 && passes.at("fast") == false));
  CHECK(seen_stride == 1);
  CHECK(mentions(dyn::load_safetensors_metadata(folder.file()).at("dyn.replay"), {"no registers left"}));
  CHECK(dyn::load_graph(folder.file()).ops() == strings{"mul", "add"});
  is_broken = false;
  CHECK(holds(dyn::replay(folder.file()).at(0), {2, 2}, {1, 5, 3, 7}));
}

dyn::executable fails_to_run(const dyn::graph& /*g*/, const dyn::backend_args& /*args*/) {
  return [](auto /*in*/, auto /*out*/) { throw dyn::error("the device is gone"); };
}

TEST_CASE("replay: a back end that fails to run") {
  dyn::register_backend("cannot run", fails_to_run);
  const floats x{1, 2};
  CHECK(recording().repeats(LATER(x + dyn::rand({2})), {.backend = "cannot run"}, {"device is gone"}));

  const recording unnamed;
  CHECK(throws(dyn::compile(body(LATER(x * 2)), unnamed.options({.backend = fails_to_run})),
               {"device is gone"}));
  CHECK(throws([&] { dyn::replay(unnamed.file()); }, {"back end \"custom\"", "register_backend"}));
}

TEST_CASE("replay: a bad index, given or computed") {
  const floats x{1, 2};
  const longs given{0, 9};
  CHECK(recording().repeats<dyn::index_error>(LATER(dyn::index_select(x * 2, 0, given)), {}, {"index 9"}));
  CHECK(recording().repeats<dyn::index_error>(LATER(dyn::index_select(x, 0, given + 1)), {}, {"index 10"}));
  CHECK(recording().repeats(LATER(given % 0), {}, {"division by zero"}));
}

TEST_CASE("replay: a failure in control flow is recorded as the turns that were running") {
  const recording folder;
  const auto pick = [](const longs& i, const floats& t) { return floats(t + dyn::index_select(t, 0, i)); };
  const floats x{1, 2};
  CHECK(throws<dyn::index_error>(dyn::compile(body(LATER(dyn::for_loop(3, pick, x * 2))), folder.options()),
                                 {"index 2"}));
  CHECK(throws<dyn::index_error>([&] { dyn::replay(folder.file()); }, {"index 2"}));
  CHECK(dyn::load_graph(folder.file()).ops() ==
        strings{"index_select", "add", "index_select", "add", "index_select"});
}

TEST_CASE("replay: a custom op that throws") {
  const dyn::custom_op picky =
      dyn::register_op("replay::picky", {.kernel = [](std::span<const dyn::any_tensor> in) {
                         if (is_broken)
                           throw std::domain_error("cannot take " + printed(in[0].as<float>().item()));
                         return in[0];
                       }});
  const recording folder;
  const floats x{3};
  CHECK(folder.repeats<std::domain_error>(LATER(picky(x * 2)), {}, {"cannot take 6"}));
  is_broken = false;
  CHECK(holds(dyn::replay(folder.file()).at(0), {6}));
}

TEST_CASE("recording never hides the failure, and keeps a bounded number of files") {
  const recording folder;
  const floats x{1, 2};
  const longs given{9};
  const body bad = LATER(dyn::index_select(x, 0, given));
  CHECK(throws<dyn::index_error>(dyn::compile(bad, {.record = folder.write("a file", "").string()}),
                                 {"index 9"}));

  const auto opaque =
      dyn::allow_in_graph([](const floats& /*t*/) -> floats { throw dyn::error("opaque"); }, "mine");
  CHECK(throws(dyn::compile(body(LATER(opaque(x))), folder.options()), {"opaque"}));
  CHECK(std::filesystem::create_directory(folder / "new"));

  for (int number = 1; number < dyn::max_recorded_failures; ++number) std::ofstream{folder.file(number)};
  setenv("DYN_RECORD", folder.options().record.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  for (int call = 0; call < 2; ++call) CHECK(throws<dyn::index_error>(dyn::compile(bad), {"index 9"}));
  unsetenv("DYN_RECORD");  // NOLINT(concurrency-mt-unsafe)
  CHECK(throws<dyn::index_error>([&] { dyn::replay(folder.file(dyn::max_recorded_failures)); }, {"index 9"}));
  CHECK(!std::filesystem::exists(folder.file(dyn::max_recorded_failures + 1)));
}

TEST_CASE("replay refuses a graph that did not fail") {
  CHECK(throws<dyn::format_error>([] { dyn::replay(DYN_SOURCE_DIR "/tests/io/version_1.safetensors"); },
                                  {"load_graph"}));
}

}  // namespace
