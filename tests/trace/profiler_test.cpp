// The profiler's kernels, regions and outputs. These check counts and bytes, never how long anything took.
#include <doctest/doctest.h>

#include <dyn/chrome_trace.hpp>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>

#include "support/controls.hpp"

namespace controls {
namespace {

dyn::profile_row row_of(const dyn::profiler& profile, const std::string& name) {
  for (const dyn::profile_row& row : profile.rows()) {
    if (row.name == name) return row;
  }
  return {};
}

TEST_CASE("a profiler counts the calls and bytes of each fused kernel") {
  auto f = dyn::compile([](auto x) { return exp(x * 2); });
  const tensor x = dyn::ones({100});
  f(x);
  const dyn::profiler outer;
  {
    const dyn::profiler inner;
    f(x);
    CHECK(inner.rows().size() == 1);
  }
  f(x);
  softmax(x, 0);
  CHECK(row_of(outer, "mul+exp").calls == 2);
  CHECK(row_of(outer, "mul+exp").bytes == 1600);
  CHECK(row_of(outer, "softmax").bytes == 800);
  CHECK(outer.events().size() == 3);
  CHECK(f.stats().compiles == 1);

  dyn::compile(f.original(), {.backend = "eager"})(x);
  CHECK(row_of(outer, "graph of 2 ops on \"eager\"").bytes == 800);
}

TEST_CASE("regions do not change what fuses, and are charged for the kernels of their ops") {
  const auto body = [](auto x) {
    tensor y;
    {
      const dyn::record_function first("first");
      y = x * 2;
    }
    y = dyn::with<dyn::record_function>([](const tensor& t) { return t + 1; }, "second")(y);
    const dyn::record_function third("product");
    return matmul(y, y);
  };
  const tensor x = dyn::ones({10});
  auto f = dyn::compile(body, {.fullgraph = true});
  CHECK(f(x).item() == 90);
  const dyn::profiler profile;
  {
    const dyn::record_function whole("call");
    CHECK(f(x).item() == 90);
  }
  CHECK(f.stats().compiles == 1);
  CHECK(row_of(profile, "mul+add").calls == 1);
  CHECK(row_of(profile, "first").bytes == 80);
  CHECK(row_of(profile, "second").bytes == 80);
  CHECK(row_of(profile, "product").bytes == 84);
  CHECK(row_of(profile, "call").bytes == 164);
  CHECK(row_of(profile, "call").is_region);
}

TEST_CASE("a profiler inside a body sees its ops, across a break") {
  dyn::compile([](auto x) {
    const dyn::profiler profile;
    const dyn::record_function region("both");
    tensor y = x + 1;
    dyn::graph_break();
    y = y * 2;
    CHECK(row_of(profile, "add").calls == 1);
    CHECK(row_of(profile, "mul").calls == 1);
    CHECK(row_of(profile, "both").bytes == 16);
  })(tensor{1});
}

TEST_CASE("labels stay text in the table and the Chrome trace") {
  const dyn::profiler profile;
  {
    const dyn::record_function odd("a \"b\"\n\\ \t \xff \xc3\xa9");
  }
  const std::string table = profile.table();
  CHECK(has(table, "a \"b\"\\n\\   \xff \xc3\xa9"));
  CHECK(std::count(table.begin(), table.end(), '\n') == 2);
  const std::string json = profile.chrome_trace();
  const nlohmann::json events = nlohmann::json::parse(json).at("traceEvents");
  REQUIRE(events.size() == 1);
  CHECK(events[0].at("name").get<std::string>() == "a \"b\"\n\\ \t \xef\xbf\xbd \xc3\xa9");
  CHECK(events[0].at("cat").get<std::string>() == "region");
  CHECK(events[0].at("ph").get<std::string>() == "X");
  CHECK(events[0].at("dur").is_number());

  const auto path =
      std::filesystem::temp_directory_path() / ("dyn-trace-" + std::to_string(std::random_device{}()));
  profile.save_chrome_trace(path.string());
  std::ifstream file(path);
  std::ostringstream saved;
  saved << file.rdbuf();
  CHECK(saved.str() == json);
  CHECK(has(error_of([&] { profile.save_chrome_trace((path / "below-a-file").string()); }), "below-a-file"));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace controls
