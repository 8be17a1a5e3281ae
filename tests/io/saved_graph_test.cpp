// What a graph keeps through a file. The op table checks each op, and bad_graph_test.cpp the wrong files.
#include <doctest/doctest.h>

#include <bit>
#include <dyn/io.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
using tensors = std::vector<dyn::any_tensor>;

dyn::graph reloaded(const dyn::graph& g) {
  const scratch_folder folder;
  dyn::save_graph(folder / "graph", g);
  return dyn::load_graph(folder / "graph");
}

/// Whether `g` gives the same results from one seed before and after it is saved and loaded.
verdict runs_alike(const dyn::graph& g, const tensors& inputs) {
  dyn::manual_seed(3);
  const tensors wanted = dyn::executor(g).run(inputs);
  // A loaded graph must itself survive a file.
  for (const dyn::graph& loaded : {reloaded(g), reloaded(reloaded(g))}) {
    for (const bool optimize : {true, false}) {
      dyn::manual_seed(3);
      const tensors found = dyn::executor(loaded, {.optimize = optimize}).run(inputs);
      for (std::size_t k = 0; k < wanted.size(); ++k) {
        if (found.at(k).dtype() != wanted[k].dtype()) return {"another type"};
        if (verdict same = holds(found[k], wanted[k].shape(), values_of(wanted[k])); !same) return same;
      }
    }
  }
  return {};
}

TEST_CASE("a saved graph keeps its name, ops, dynamic sizes and guards, and runs fused") {
  floats x = counting({4, 2});
  const auto e =
      dyn::export_graph([](auto a, auto b) { return (a + b) * 2 + dyn::size_of(a, 0); },
                        dyn::dynamic_dims(x.set_requires_grad(true), {0}), dyn::dynamic_dims(x, {0}));
  const dyn::graph g = reloaded(e.graph());
  CHECK(g.name() == e.graph().name());
  CHECK(g.ops() == e.graph().ops());
  CHECK(g.guards() == e.graph().guards());
  CHECK(dyn::needs_gradient(g));
  const dyn::executor ex(g);
  CHECK(holds(ex.run({counting({3, 2}), counting({3, 2})})[0], {3, 2}, {3, 7, 11, 15, 19, 23}));
  CHECK(ex.plan_for({counting({3, 2}), counting({3, 2})}).kernels.at(0).size() == 1);
  CHECK(throws<dyn::guard_error>([&] { ex.run({counting({3, 2}), counting({5, 2})}); }, {"input 1"}));
  CHECK(runs_alike(dyn::gradient_graph(g), {counting({3, 2}), counting({3, 2}), counting({3, 2})}));
}

TEST_CASE("a saved graph keeps each bit of its constants and scalars, and their layouts") {
  const auto odd_nan = std::bit_cast<float>(0xffc01234U);
  const floats odd{odd_nan, -0.0F, 1e-45F};
  const floats turned = dyn::transpose(counting({2, 3}), 0, 1),
               vast = dyn::expand(floats{5}, {1 << 20, 1 << 20});
  const auto e = dyn::export_graph([&] {
    return std::tuple(odd, dyn::full<float>({1}, odd_nan),
                      dyn::full<std::int64_t>({1}, (std::int64_t{1} << 62) + 1), turned, vast);
  });
  const tensors out = dyn::executor(reloaded(e.graph())).run({});
  const auto bits = [&](std::size_t k, std::size_t i) {
    return std::bit_cast<std::uint32_t>(out[k].as<float>().to_vector()[i]);
  };
  CHECK(std::array{bits(0, 0), bits(0, 1), bits(0, 2), bits(1, 0)} ==
        std::array{0xffc01234U, 0x80000000U, 1U, 0xffc01234U});
  CHECK(out[2].as<std::int64_t>().item() == (std::int64_t{1} << 62) + 1);
  CHECK(holds(out[3], {3, 2}, {0, 3, 1, 4, 2, 5}));
  CHECK(dyn::detail::access::data(out[3]).view.strides[0] == 1);
  CHECK(out[4].shape() == vast.shape());
}

TEST_CASE("a saved graph keeps control flow, random draws and their gradients") {
  const floats w{2, 3};
  const auto e = dyn::export_graph(
      [&](floats x) {
        const auto step = [&](const floats& t, const floats& total) {
          const floats next = dyn::cond(
              sum(t) > 9, [&](const floats& u) { return floats(u - w); },
              [&](const floats& u) { return floats(dyn::dropout(u, 0.25) + x); }, t);
          return std::tuple(next, floats(total + next));
        };
        const auto [last, total] = dyn::for_loop(dyn::size_of(x, 0), step, x, x);
        const floats counted =
            dyn::for_loop(sum(x > 2), [](const longs& i, const floats& t) { return floats(t + i); }, last);
        return dyn::while_loop([](const floats& t) { return sum(t) < 500; },
                               [](const floats& t) { return floats(t * 2); }, total + counted);
      },
      dyn::dynamic_dims(counting({3, 2}), {0}));
  CHECK(runs_alike(e.graph(), {counting({5, 2})}));
  CHECK(runs_alike(dyn::gradient_graph(e.graph()), {counting({4, 2}), counting({4, 2})}));
  const auto scanned = dyn::export_graph(
      [](const floats& xs) {
        const auto step = [](const floats& carry, const floats& x) {
          return std::pair{floats(carry * 0.5 + x), sum(carry)};
        };
        return dyn::scan(step, xs[0], xs).second;
      },
      dyn::dynamic_dims(counting({3, 2}), {0}));
  CHECK(runs_alike(scanned.graph(), {counting({50, 2})}));
  CHECK(runs_alike(dyn::gradient_graph(scanned.graph()), {counting({50, 2}), counting({50})}));
  const auto dropped =
      dyn::export_graph([](const floats& x) { return square(dyn::dropout(x)); }, counting({64}));
  CHECK(runs_alike(dyn::gradient_graph(dropped.graph()), {counting({64}), counting({64})}));
  const dyn::executor noise(reloaded(dyn::export_graph([] { return dyn::rand({4}); }).graph()));
  CHECK(values_of(noise.run({})[0]) != values_of(noise.run({})[0]));
}

struct straight_through : dyn::function<straight_through> {
  static floats forward(auto& /*ctx*/, const floats& x) { return floor(x); }
  static floats backward(auto& /*ctx*/, const floats& grad) { return grad * 7; }
};

TEST_CASE("a loaded graph is differentiated as the function was") {
  const auto e = dyn::export_graph(
      [](const floats& x) {
        const floats held = dyn::with<dyn::no_grad>([&] { return floats(x * 100); })();
        return sum(x * 3 + held + straight_through::apply(x) + detach(x));
      },
      floats{0, 0});
  const dyn::executor ex(reloaded(e.graph()));
  CHECK(
      holds(dyn::grad([&](const floats& x) { return ex.run({x})[0].as<float>(); })(floats{1, 2}), {10, 10}));
}

TEST_CASE("a loaded graph rounds where the function did") {
  using halves = dyn::tensor<dyn::half>;
  const halves h{dyn::half(2048), dyn::half(0.1F)};
  const longs odd{2049, 3};  // half has no 2049
  const auto mixed = dyn::export_graph(
      [](const halves& a, const longs& b) {
        return std::tuple(a == b, b - a, a * 0.3, b < dyn::half(2050), dyn::mse_loss(a, b));
      },
      h, odd);
  CHECK(runs_alike(mixed.graph(), {h, odd}));
  CHECK(runs_alike(mixed.graph(), {h, longs{2049, 70000}}));
  CHECK(runs_alike(dyn::gradient_graph(
                       dyn::export_graph([](const halves& a) { return dyn::tile(a * a, {2}); }, h).graph()),
                   {halves{dyn::half(1), dyn::half(3)}, dyn::tile(h, {2})}));

  // At 9, sigmoid and softmax round to 1 in half, and their slopes must not come from that.
  const halves steep{dyn::half(9), dyn::half(0)};
  const auto saturated =
      dyn::export_graph([](const halves& a) { return dyn::sigmoid(a) + dyn::softmax(a, 0); }, steep);
  const expect::scratch_folder folder;
  dyn::save_graph(folder / "saturated", saturated.graph());
  const dyn::executor slope(dyn::gradient_graph(dyn::load_graph(folder / "saturated")));
  const long double each = std::exp(-9.0L) / std::pow(1 + std::exp(-9.0L), 2);
  const std::vector<dyn::any_tensor> in{steep, halves{dyn::half(1), dyn::half(0)}};
  CHECK(holds(slope.run(in).back(), {2}, {2 * each, -each}, 0x1p-9));

  const floats w{{1.001F}, {3}}, x{{257, 1}};
  const auto narrowed = dyn::export_graph(
      [&](const floats& a) {
        const dyn::autocast narrow{{.dtype = dyn::dtype::bfloat16}};
        return matmul(a, w);
      },
      x);
  CHECK(holds(dyn::executor(reloaded(narrowed.graph())).run({x})[0], {1, 1}, {259}));
  CHECK(runs_alike(narrowed.graph(), {x}));
}

struct saved_blend : dyn::pointwise_function<saved_blend> {
  static constexpr std::string_view name = "saved_blend";
  static auto forward(auto x, auto y) { return x * 10 + y; }
};

TEST_CASE("a saved graph names custom ops, which the loader must have registered") {
  const dyn::custom_op twice = dyn::register_op(
      "saved::twice", {.kernel = [](auto in) -> dyn::any_tensor { return in[0].template as<float>() * 2; }});
  const auto e =
      dyn::export_graph([&](const floats& x) { return saved_blend::apply(twice(x), 1); }, floats{0, 0});
  CHECK(throws<dyn::format_error>([&] { reloaded(e.graph()); },
                                  {"unknown op \"saved_blend\"", "register_op<F>"}));
  dyn::register_op<saved_blend>();
  CHECK(holds(dyn::executor(reloaded(e.graph())).run({floats{1, 2}})[0], {21, 41}));
}

TEST_CASE("a loaded graph gets kernels for runs of arithmetic, unless they would repeat work") {
  const auto offers = [](const dyn::graph& g) {
    const dyn::graph loaded = reloaded(g);
    return std::ranges::count_if(data_of(loaded).details,
                                 [](const auto& value) { return value.offer != nullptr; });
  };
  const floats x = counting({40}) * 0.1;
  const auto chain = dyn::export_graph([](const floats& a) { return a - a * 0.3; }, x);
  CHECK(offers(chain.graph()) == 1);
  CHECK(runs_alike(chain.graph(), {x}));
  const auto shared = [](const floats& a) {
    const floats part = a * 0.3;
    return std::tuple(a - part, part);
  };
  CHECK(offers(dyn::export_graph(shared, x).graph()) == 0);
}

TEST_CASE("a saved graph leaves out an optional attribute that is 0") {
  const auto attend = [](const floats& x) { return floats(dyn::scaled_dot_product_attention(x, x, x)); };
  const floats x = counting({2, 3});
  const dyn::graph g = dyn::export_graph(attend, x).graph();
  const scratch_folder folder;
  dyn::save_graph(folder / "graph", g);
  const std::string text = dyn::load_safetensors_metadata(folder / "graph").at("dyn.graph");
  CHECK(mentions(text, {"is_causal"}));
  CHECK_FALSE(mentions(text, {"nans"}));
  CHECK(runs_alike(g, {x}));
}

TEST_CASE("only a whole frozen graph can be saved") {
  const dyn::graph part = dyn::explain([](const floats& x) { return floats(x * 2); }, floats{1}).graphs.at(0);
  CHECK(throws([&] { reloaded(part); }, {"save_graph", "export_graph"}));
}

// Never write this file again: it stands for those that users hold.
TEST_CASE("a file of version 1 still opens") {
  const dyn::executor ex(dyn::load_graph(DYN_SOURCE_DIR "/tests/io/version_1.safetensors"));
  const tensors out = ex.run({floats{{1, 2}, {3, 4}, {-9, 0}}, longs{1, 0, 1}});
  REQUIRE(out.size() == 7);
  CHECK(holds(out[0], {3, 2}, {1.5, 5, 3.5, 9, 0, 1}));      // relu(linear(x, diag(1, 2), {0.5, 1}))
  CHECK(holds(out[1], {2, 4}, {4, 3, 4, 3, 0, -9, 0, -9}));  // pad(x[1:], {1, 1}, "reflect")
  CHECK(holds(out[2], {2, 2}, {91, 14, 14, 20}));            // einsum("ni,nj->ij", x, x)
  CHECK(holds(out[3], {3}, {3, 7, 9}));                      // norm(x, 1, 1)
  CHECK(holds(out[4], {}, {-5}));                            // nll_loss(x, labels, "sum")
  CHECK(holds(out[5], {1, 1, 4}, {1, 1.25, 1.75, 2}));       // x[0], interpolated linearly
  CHECK(holds(out[6], {2}, {8, 16}));                        // x[0], doubled once for each row
}

}  // namespace
