// Graph breaks: what causes one, what `explain` says of it, and how `fullgraph` forbids it.
#include "support/expect.hpp"

using namespace expect;

namespace {

floats add_sub_add(const floats& x) { return x + 10 - 3 + x; }

using reader = std::function<void(const floats&)>;

/// `read` comes between an add and a mul.
auto around(const reader& read, const dyn::options& settings = {}) {
  return dyn::compile(
      [read](const floats& x) -> floats {
        const floats y = x + 1;
        read(y);
        return y * 2;
      },
      settings);
}

}  // namespace

TEST_CASE("a disallowed op splits the graph and still runs") {
  const floats x{1, 2};
  const auto f = dyn::compile(add_sub_add, {.disallow = dyn::ops<dyn::op::sub>});
  CHECK(holds(f(x), {9, 11}));
  CHECK(f.stats().graph_breaks == 1);
  const dyn::report report = dyn::explain(f, x);
  REQUIRE(report.graphs.size() == 2);
  CHECK(report.graphs[0].ops() == strings{"add"});
  CHECK(report.graphs[1].ops() == strings{"add"});
  REQUIRE(report.breaks.size() == 1);
  CHECK(mentions(report.breaks[0].reason, {"sub", "disallowed"}));
}

TEST_CASE("without the option it is one graph and one kernel") {
  const dyn::report report = dyn::explain(add_sub_add, floats{1, 2});
  REQUIRE(report.graphs.size() == 1);
  CHECK(report.graphs[0].ops() == strings{"add", "sub", "add"});
  CHECK(report.breaks.empty());
  CHECK(report.kernels == 1);
}

TEST_CASE("a composite is one op, under its own name") {
  const floats x{1, 2};
  const body fn = LATER(softmax(x + 1, 0));
  const dyn::report whole = dyn::explain(dyn::compile(fn, {.disallow = dyn::ops<dyn::op::exp>}));
  CHECK(whole.graphs.at(0).ops() == strings{"add", "softmax"});
  CHECK(whole.breaks.empty());
  const dyn::report split = dyn::explain(dyn::compile(fn, {.disallow = dyn::ops<dyn::op::softmax>}));
  CHECK(split.graphs.at(0).ops() == strings{"add"});
  CHECK(mentions(split.breaks.at(0).reason, {"softmax"}));
}

TEST_CASE("reading data breaks the graph with a reason, and the call resumes") {
  const std::pair<const char*, reader> causes[] = {
      {"item", [](const floats& y) { y.item(); }},
      {"to_vector", [](const floats& y) { y.to_vector(); }},
      {"printing", [](const floats& y) { printed(y); }},
      {"branch", [](const floats& y) { static_cast<void>(static_cast<bool>(y)); }},
      {"eval", [](const floats& y) { dyn::eval(y, y); }},
      {"to_eigen", [](const floats& y) { dyn::to_eigen(y); }},
      {"graph_break", [](const floats&) { dyn::graph_break(); }}};
  const floats x{3};
  for (const auto& cause : causes) {
    INFO(std::string(cause.first));
    const auto f = around(cause.second);
    CHECK(f(x).item() == 8);
    CHECK(f(floats{4}).item() == 10);
    CHECK(f.stats().graph_breaks == 2);
    CHECK(f.stats().compiles == 2);

    const dyn::report report = dyn::explain(f, x);
    CHECK(report.graphs.at(0).ops() == strings{"add"});
    CHECK(report.graphs.at(1).ops() == strings{"mul"});
    CHECK(mentions(report.breaks.at(0).reason, {cause.first}));
    CHECK(mentions(report.breaks.at(0).where.file_name(), {"breaks_test.cpp"}));

    const auto whole = around(cause.second, {.fullgraph = true});
    CHECK(throws<dyn::graph_break_error>(LATER(whole(x)), {cause.first, "breaks_test.cpp", "fullgraph"}));
  }
}

TEST_CASE("asking about sizes and types breaks nothing") {
  const reader ask = [](const floats& y) {
    CHECK(y.shape() == dyn::shape{2, 3});
    CHECK(y.size(-1) + y.rank() + y.numel() == 11);
    CHECK(dyn::size_of(y, 0) == 2);
    CHECK(y.is_floating_point());
  };
  CHECK(holds(around(ask, {.fullgraph = true, .dynamic = true})(counting({2, 3})), {2, 3},
              {2, 4, 6, 8, 10, 12}));
}

TEST_CASE("fullgraph covers disallowed ops and inner functions, and the function works afterwards") {
  const floats x{1};
  const auto strict = dyn::compile(add_sub_add, {.fullgraph = true, .disallow = dyn::ops<dyn::op::sub>});
  CHECK(throws<dyn::graph_break_error>(LATER(strict(x)), {"sub"}));

  bool breaks = true;
  const auto inner = around([&](const floats&) {
    if (breaks) dyn::graph_break();
  });
  const auto outer = around([&](const floats& y) { inner(y); }, {.fullgraph = true});
  CHECK(throws<dyn::graph_break_error>(LATER(outer(x)), {"graph_break"}));
  breaks = false;
  CHECK(outer(x).item() == 4);
}

TEST_CASE("a break is placed at its own line, else at the last op with one, else at the compile call") {
  const floats x{1};
  unsigned line = 0;
  const auto line_of_break = [](const auto& f) { return dyn::explain(f).breaks.at(0).where.line(); };
  const body own = [&] {
    line = __LINE__ + 1;
    dyn::graph_break();
    return x;  // NOLINT(performance-no-automatic-move): it is a capture
  };
  const unsigned found_own = line_of_break(dyn::compile(own));
  CHECK(found_own == line);

  const body after_op = [&] {
    line = __LINE__ + 1;
    const floats y = abs(x);
    return y > 0 ? x : y;
  };
  const unsigned found_op = line_of_break(dyn::compile(after_op));
  CHECK(found_op == line);

  const body operators_only = LATER(x > 0 ? x : floats{});
  CHECK(line_of_break(dyn::compile(operators_only)) == __LINE__);
}

TEST_CASE("explain prints graphs, kernels and breaks, and leaves the function's counts alone") {
  const auto f = around([](const floats&) { dyn::graph_break(); }, {.fullgraph = true});
  const dyn::report report = dyn::explain(f, counting({2, 3}));
  CHECK(
      mentions(printed(report), {"2 graphs, 1 break, 2 kernels", "float32[2, 3] = argument 0", "add(%0, %1)",
                                 "kernel 0 over", "breaks_test.cpp:", "graph_break() was called"}));
  CHECK(f.stats().calls == 0);
  CHECK(f.stats().compiles == 0);
}

TEST_CASE("to_dot draws each value and each edge") {
  const dyn::report report = dyn::explain([](const floats& x) { return sum(x * x, 1); }, counting({2, 3}));
  const std::string dot = report.graphs.at(0).to_dot();
  CHECK(dot.starts_with("digraph"));
  CHECK(dot.ends_with("}\n"));
  CHECK(mentions(dot, {"v1 [label=\"mul\\nfloat32[2, 3]\"]", "v2 [label=\"sum(", "v0 -> v1;", "v1 -> v2;"}));
}

TEST_CASE("a callable is a back end") {
  std::vector<strings> seen;
  int runs = 0;
  const auto counting_backend = [&](const dyn::graph& g, const dyn::backend_args& args) -> dyn::executable {
    seen.push_back(g.ops());
    CHECK(args.options.threads == 1);
    CHECK(args.example_inputs[0].shape() == dyn::shape{2});
    return [&runs, run = dyn::lookup_backend("eager")(g, args)](std::span<const dyn::any_tensor> in,
                                                                std::span<dyn::any_tensor> out) {
      ++runs;
      run(in, out);
    };
  };
  const auto f = dyn::compile(add_sub_add, {.backend = counting_backend, .threads = 1});
  CHECK(holds(f(floats{1, 2}), {9, 11}));
  CHECK(holds(f(floats{3, 4}), {13, 15}));
  CHECK(seen == std::vector<strings>{{"add", "sub", "add"}});
  CHECK(runs == 2);
}

TEST_CASE("a back end that fails or gives a wrong shape leaves the function usable") {
  int attempt = 0;
  const auto flaky = [&](const dyn::graph& g, const dyn::backend_args& args) -> dyn::executable {
    if (++attempt == 1) throw std::logic_error("not today");
    return dyn::lookup_backend("fused")(g, args);
  };
  const floats x{1, 2};
  const auto f = dyn::compile(add_sub_add, {.backend = flaky});
  CHECK(throws(LATER(f(x)), {"back end", "not today"}));
  CHECK(holds(f(x), {9, 11}));

  const auto wrong = [](const dyn::graph&, const dyn::backend_args&) -> dyn::executable {
    return [](std::span<const dyn::any_tensor>, std::span<dyn::any_tensor> out) { out[0] = counting({7}); };
  };
  CHECK(throws(LATER(dyn::compile(add_sub_add, {.backend = wrong})(x)), {"[7]", "[2]"}));
}

TEST_CASE("the eager back end launches a kernel for each op") {
  const auto f = dyn::compile(add_sub_add, {.backend = "eager"});
  CHECK(holds(f(floats{1, 2}), {9, 11}));
  CHECK(dyn::explain(f, floats{1, 2}).kernels == 3);
}
