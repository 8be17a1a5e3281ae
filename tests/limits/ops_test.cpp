// The limits of tensors, ops and files, and that the table has no row without a test.
#include <dyn/io/config.hpp>
#include <filesystem>

#include "support/expect.hpp"
#include "table.hpp"

using namespace expect;

namespace {

/// `attempt` is right at the limit. Just past it, it throws with the limit in its message, or else `said`.
template <class Error>
void check_refusal(std::int64_t limit, const std::function<bool(std::int64_t)>& attempt,
                   const std::string& said = "") {
  CHECK(attempt(limit));
  CHECK(throws<Error>([&] { attempt(limit + 1); }, {said.empty() ? std::to_string(limit) : said}));
}

floats repeated(const dyn::shape& sizes) { return dyn::expand(floats{2}, sizes); }

/// The shape of `fn(x)`, found by tracing alone, for an input that is too large to compute on.
dyn::shape traced_shape(const std::function<floats(floats)>& fn, const floats& x) {
  const dyn::graph g = dyn::export_graph(fn, x).graph();
  return g.value(g.outputs()[0]).shape;
}

struct first_of : dyn::pointwise_function<first_of> {
  static constexpr std::string_view name = "first_of";
  static auto forward(auto x, auto... /*others*/) { return x; }
};

template <class... X>
concept first_of_takes = requires(X... x) { first_of::apply(x...); };

struct counts_arguments : dyn::function<counts_arguments> {
  static floats forward(context& /*ctx*/, const floats& x, auto... others) {
    return x * (1 + sizeof...(others));
  }
  static floats backward(context& /*ctx*/, const floats& grad) { return grad; }
};

}  // namespace

TEST_CASE("limits: each row of the table is read by a test") {
  std::string sources = printed(std::ifstream(DYN_SOURCE_DIR "/tests/io/limits_test.cpp").rdbuf());
  for (const auto& file : std::filesystem::directory_iterator(DYN_SOURCE_DIR "/tests/limits"))
    sources += printed(std::ifstream(file.path()).rdbuf());
  const auto rows = table_of_limits();
  CHECK(rows.size() > 20);
  for (const auto& [name, figures] : rows) {
    bool is_read = false;
    for (std::size_t length = 1; length <= name.size(); ++length)
      is_read = is_read || sources.find("stated(\"" + name.substr(0, length) + '"') != std::string::npos;
    CHECK_MESSAGE(is_read, name);
  }
}

TEST_CASE("limits: the dimensions and the elements of a tensor") {
  check_refusal<dyn::shape_error>(stated("Dimensions of a tensor"), [](std::int64_t rank) {
    const floats x = dyn::unsqueeze(dyn::ones(std::vector<std::int64_t>(rank - 1, 2)), 0);
    return dyn::compile(body(LATER(dyn::sum(x + 1))))().as<float>().item() == static_cast<float>(1 << rank);
  });
  check_refusal<dyn::shape_error>(stated("Elements of a tensor"), [](std::int64_t count) {
    return repeated({count})[count - 1].item() == 2;
  });
}

TEST_CASE("limits: the elements that are printed in full") {
  const std::int64_t limit = stated("Elements printed");
  CHECK(!mentions(printed(counting({limit})), {"..."}));
  CHECK(mentions(printed(counting({limit + 1})), {"...", std::to_string(limit)}));
}

TEST_CASE("limits: windows, the sides of images, and classes") {
  const floats pixel = repeated({1, 1, 1, 1});
  const std::function<bool(std::int64_t)> settings[] = {
      [&](std::int64_t stride) { return dyn::conv2d(pixel, pixel, std::nullopt, stride).item() == 4; },
      [&](std::int64_t gap) { return dyn::conv2d(pixel, pixel, std::nullopt, 1, 0, gap).item() == 4; },
      [&](std::int64_t padding) {
        const auto padded = [&](floats x) -> floats {
          return dyn::conv2d(x, pixel, std::nullopt, 1, {0, padding});
        };
        return traced_shape(padded, pixel)[-1] == 2 * padding + 1;
      },
      [&](std::int64_t taps) {
        return traced_shape([](floats x) -> floats { return dyn::conv2d(x, x); },
                            repeated({1, 1, 1, taps}))[-1] == 1;
      },
      [&](std::int64_t taps) {
        const auto pooled = [&](floats x) -> floats { return dyn::avg_pool2d(x, {1, taps}); };
        return traced_shape(pooled, repeated({1, 1, 1, taps}))[-1] == 1;
      }};
  for (const auto& attempt : settings) {
    INFO("setting ", &attempt - settings);
    check_refusal<dyn::shape_error>(stated("Kernel size"), attempt);
  }
  const std::function<floats(floats)> windows[] = {
      [](floats x) -> floats { return dyn::max_pool2d(x, 1); },
      [&](floats x) -> floats { return dyn::conv_transpose2d(x, pixel); }};
  for (const auto& fn : windows) {
    check_refusal<dyn::shape_error>(stated("Side of an image"), [&](std::int64_t side) {
      return traced_shape(fn, repeated({1, 1, 1, side}))[-1] == side;
    });
  }
  const auto loss_over = [](std::int64_t classes) {
    return traced_shape([&](floats x) -> floats { return dyn::nll_loss(x, longs{classes - 1}); },
                        repeated({1, classes}))
        .empty();
  };
  check_refusal<dyn::shape_error>(stated("Classes of a loss"), loss_over, "too many");
}

TEST_CASE("limits: the groups of a quantized weight, and the rotary embedding") {
  const auto one_group_of = [](std::int64_t columns) {
    const auto fn = [](floats w) { return dyn::dequantize(dyn::quantize(w, {.group_size = 0})); };
    return traced_shape(fn, repeated({1, columns}))[1] == columns;
  };
  check_refusal<dyn::error>(stated("Columns that share a scale"), one_group_of, "up to 2^30");
  check_refusal<dyn::shape_error>(
      stated("Features of a rotary") / 2,
      [](std::int64_t pairs) {
        return dyn::nn::rotary_embedding(2 * pairs).at(repeated({0})).cosines.size(2) == pairs;
      },
      std::to_string(stated("Features of a rotary")));
}

TEST_CASE("limits: the operands of einsum and of the user's own ops") {
  check_refusal<dyn::error>(stated("Operands of `einsum`"), [](std::int64_t count) {
    std::string equation = "i";
    for (std::int64_t k = 1; k < count; ++k) equation += ",i";
    return dyn::einsum(equation, std::vector(count, floats{2})).item() == std::ldexp(1.0F, count);
  });
  const dyn::custom_op last = dyn::register_op("limits::last", {.kernel = [](auto in) { return in.back(); }});
  check_refusal<dyn::error>(stated("Inputs of a registered op"), [&](std::int64_t count) {
    std::vector<dyn::any_tensor> inputs(count, floats{1});
    inputs.back() = floats{5};
    return static_cast<bool>(holds(last.call(inputs), {5}));
  });

  CHECK(stated("Operands of a `pointwise_function`") == 3);
  CHECK(holds(first_of::apply(floats{1}, floats{2}, floats{3}), {1}));
  static_assert(!first_of_takes<floats, floats, floats, floats>);

  // must_not_compile/too_many_function_arguments.cpp has one more.
  const auto with_others = []<int... K>(std::integer_sequence<int, K...>) {
    return counts_arguments::apply(floats{1}, K...);
  };
  CHECK(with_others(std::make_integer_sequence<int, 63>{}).item() ==
        stated("Arguments of a `dyn::function`"));
}

TEST_CASE("limits: the threads that are asked for") {
  const std::int64_t limit = stated("Threads asked for");
  check_refusal<dyn::error>(limit, [](std::int64_t count) {
    const dyn::num_threads team(static_cast<int>(count));
    return static_cast<bool>(holds(floats{1} + 1, {2}));
  });
  check_refusal<dyn::error>(limit, [](std::int64_t count) {
    return static_cast<bool>(
        holds(dyn::compile(body(LATER(floats{1} + 1)), {.threads = static_cast<int>(count)})(), {2}));
  });
}

TEST_CASE("limits: the constants that tests/io and tests/frozen try at and past") {
  CHECK(stated("Depth of control flow") == dyn::max_graph_depth);
  CHECK(stated("Failures recorded") == dyn::max_recorded_failures);
  CHECK(stated("Bytes of a header") == dyn::max_header_bytes);
  CHECK(stated("Depth of the JSON") == dyn::max_json_depth);
}
