// dyn's tree of JSON values reads and writes each text as nlohmann's own tree does.
#include <doctest/doctest.h>

#include <dyn/io.hpp>
#include <dyn/io/json_text.hpp>
#include <random>

namespace {

namespace io = dyn::detail::io;

std::string random_json(std::mt19937& random, int depth) {
  static const std::vector<std::string> texts = {R"("")", R"("a")", R"("b\u0000\n\"\\")",
                                                 R"("\ud83d\ude00é")"};
  static const std::vector<std::string> others = {"null",
                                                  "true",
                                                  "false",
                                                  "-0",
                                                  "1.5e3",
                                                  "-9223372036854775808",
                                                  "9223372036854775807",
                                                  "9223372036854775808",
                                                  "18446744073709551616"};
  const auto kind = random() % (depth == 0 ? 2 : 6);
  if (kind < 2) return kind == 0 ? texts[random() % texts.size()] : others[random() % others.size()];
  const bool is_object = kind % 2 == 0;
  std::string text = is_object ? "{" : "[";
  for (auto left = random() % 4; left > 0; --left) {
    if (is_object) text += texts[random() % texts.size()] + " : ";  // so some keys come twice
    text += random_json(random, depth - 1);
    if (left > 1) text += ", ";
  }
  return text + (is_object ? "}" : "]");
}

TEST_CASE("json: random documents come back as from nlohmann's tree") {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const std::string text = random_json(random, 4);
    INFO(text);
    const io::json ours = io::parse_json("it", text);
    const nlohmann::json theirs = nlohmann::json::parse(text);
    REQUIRE(io::json_text(ours) == theirs.dump());
    REQUIRE(io::json_text(ours, {.indent = 2}) == theirs.dump(2));
  }
}

TEST_CASE("json: bytes that are not UTF-8 are refused, or mended on request") {
  CHECK_THROWS_AS(io::json_text("a\xff"), dyn::error);
  CHECK(io::json_text("a\xff", {.mends_text = true}) == "\"a\xef\xbf\xbd\"");
}

}  // namespace
