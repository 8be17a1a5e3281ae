// Ops on tensors whose element type is a run-time value. `tests/slow any_tensor` gives them the whole op
// table.
#include "support/expect.hpp"

using namespace expect;

namespace {

using dyn::any_tensor, dyn::dtype;

any_tensor one_of_type(dtype type) { return any_tensor(bytes{1}).to(type); }

TEST_CASE("any_tensor operands promote as PyTorch's do") {
  constexpr dtype b = dtype::boolean, u = dtype::uint8, i = dtype::int32, l = dtype::int64, h = dtype::half,
                  g = dtype::bfloat16, f = dtype::float32, d = dtype::float64;
  // torch.promote_types
  constexpr dtype wanted[8][8] = {
      {b, u, i, l, h, g, f, d}, {u, u, i, l, h, g, f, d}, {i, i, i, l, h, g, f, d}, {l, l, l, l, h, g, f, d},
      {h, h, h, h, h, f, f, d}, {g, g, g, g, f, g, f, d}, {f, f, f, f, f, f, f, d}, {d, d, d, d, d, d, d, d}};
  for (std::size_t left = 0; left < std::size(wanted); ++left) {
    for (std::size_t right = 0; right < std::size(wanted); ++right) {
      const any_tensor product = one_of_type(wanted[0][left]) * one_of_type(wanted[0][right]);
      CHECK(product.dtype() == wanted[left][right]);
      CHECK(holds(product, {1}));
    }
  }
  CHECK((one_of_type(dtype::int8) * one_of_type(u)).dtype() == dtype::int16);
  CHECK((one_of_type(dtype::int16) * one_of_type(dtype::uint16)).dtype() == i);
  CHECK((one_of_type(h) * 2.0).dtype() == h);
  CHECK((one_of_type(u) * 2).dtype() == u);
  CHECK((one_of_type(i) * 0.5).dtype() == d);
  CHECK((one_of_type(i) * floats{2}).dtype() == f);
}

TEST_CASE("an integer any_tensor that meets a half keeps its range") {
  const any_tensor count = ints{100000}, small = dyn::cast<dyn::half>(floats{0.5F});
  CHECK((count * small).dtype() == dtype::half);
  CHECK(gives(LATER(count * small), {49984}));  // the half nearest to 50000
}

TEST_CASE("to<T> converts an any_tensor of another type, and as<T> refuses it") {
  const any_tensor x = doubles{1.5, -2.5};
  CHECK(x.to<std::int32_t>().to_vector() == std::vector<std::int32_t>{1, -2});
  CHECK(x.to<double>().to_vector() == std::vector<double>{1.5, -2.5});
  CHECK(dyn::cast<float>(x).as<float>().to_vector() == std::vector<float>{1.5, -2.5});
  CHECK(throws([&] { x.as<float>(); }, {"holds float64", "to<T>()"}));
}

TEST_CASE("ops on any_tensor fuse, and have gradients") {
  floats leaf{1, 2, 3};
  leaf.set_requires_grad(true);
  const auto body = [](const any_tensor& x) { return sum(x * x * 2, {0}); };
  const auto f = dyn::compile(body, {.fullgraph = true});
  const any_tensor total = f(any_tensor(leaf));
  total.as<float>().backward();
  CHECK(total.as<float>().item() == 28);
  CHECK(holds(leaf.grad(), {4, 8, 12}));
  CHECK(holds(f(any_tensor(ints{1, 2})), {}, {10}));
  CHECK(dyn::explain(f, dyn::detach(any_tensor(leaf))).kernels == 1);
}

TEST_CASE("indices and masks beside an any_tensor keep their own types") {
  const any_tensor x = doubles{10, 20, 30}, at = ints{2, 0}, mask = bools{true, false, true};
  CHECK(gives(LATER(index_select(x, 0, at)), {30, 10}));
  CHECK(gives(LATER(index_select(x, 0, longs{1})), {20}));
  CHECK(gives(LATER(where(mask, x, -1)), {10, -1, 30}));
  CHECK(refuses(LATER(index_select(x, 0, x)), {"index_select: argument 2 holds float64", "int32, int64"}));
  CHECK(refuses(LATER(where(at, x, -1)), {"where: argument 0 holds int32", "bool"}));
}

TEST_CASE("what would not compile on typed tensors throws on any_tensor") {
  const any_tensor whole = ints{1, 2}, real = floats{1, 2}, flags = bools{true};
  CHECK(refuses(LATER(mean(whole)), {"mean: the tensor holds int32", "half, bfloat16, float32, float64"}));
  CHECK(refuses(LATER(-flags), {"neg: the tensor holds bool"}));
  CHECK(refuses(LATER(dot(whole, real)), {"dot: the tensors hold int32 and float32"}));
  CHECK(refuses(LATER(rand_like(whole)), {"rand_like: the tensor holds int32"}));
}

TEST_CASE("several any_tensors go in and come out as vectors and structs") {
  const any_tensor whole = ints{3, 1}, real = floats{0.5};
  CHECK(gives(LATER(dyn::cat({whole, real})), {3, 1, 0.5}));
  const std::vector<any_tensor> parts = unbind(whole);
  CHECK(holds(dyn::stack(parts), {3, 1}));
  const dyn::sort_result<any_tensor> sorted = sort(whole);
  CHECK(sorted.values.as<std::int32_t>().to_vector() == std::vector<std::int32_t>{1, 3});
  CHECK(sorted.indices.as<std::int64_t>().to_vector() == std::vector<std::int64_t>{1, 0});
}

TEST_CASE("an any_tensor variable is updated in its own type and shape") {
  any_tensor x = floats{1, 2, 3};
  const any_tensor before = x;
  x *= doubles{2};
  x.set({dyn::slice(0, 2)}, x[2]);
  CHECK(x.as<float>().to_vector() == std::vector<float>{6, 6, 6});
  CHECK(holds(before, {1, 2, 3}));
  CHECK(throws<dyn::shape_error>([&] { x *= counting({2, 3}); }, {"mul: the result has the shape [2, 3]"}));
  any_tensor whole = ints{1};
  CHECK(throws([&] { whole *= 0.5; }, {"holds float64", "int32 cannot keep"}));
  CHECK(holds(whole, {1}));
}

TEST_CASE("batch_norm updates running statistics that are any_tensor variables") {
  const any_tensor x = floats{{1}, {3}};
  any_tensor running_mean = floats{0}, running_var = floats{1};
  batch_norm(x, running_mean, running_var, {}, {}, true, 0.5);
  CHECK(holds(running_mean, {1}));
  CHECK(holds(running_var, {1.5}));
  CHECK(throws([&] { batch_norm(x, std::as_const(running_mean), running_var, {}, {}, true); },
               {"const or temporary"}));
}

struct twice_plus : dyn::pointwise_function<twice_plus> {
  static constexpr std::string_view name = "twice_plus";
  static auto forward(auto a, auto b) { return a + a + b; }
};

TEST_CASE("a user's pointwise op takes any_tensor") {
  const any_tensor x = ints{1, 2};
  CHECK(gives(LATER(twice_plus::apply(x, doubles{0.5})), {2.5, 4.5}));
}

TEST_CASE("a loop carries an any_tensor, and its body must keep the type") {
  const any_tensor x = ints{1, 2}, three = longs{3};
  CHECK(holds(dyn::for_loop(three, [](const any_tensor& t) { return t * 2; }, x), {8, 16}));
  CHECK(throws([&] { dyn::for_loop(2, [](const any_tensor& t) { return t * 0.5; }, x); },
               {"for_loop", "float64"}));
  CHECK(throws([&] { dyn::for_loop(x * 0.5, [](const any_tensor& t) { return t; }, x); },
               {"must be an integer"}));
}

}  // namespace
