// A tensor is a value: how one is made, asked about, copied, changed and printed.
#include <iomanip>

#include "support/expect.hpp"

using namespace expect;

TEST_CASE_TEMPLATE("a tensor holds its element type", T, bool, std::uint8_t, std::int32_t, std::int64_t,
                   dyn::half, dyn::bfloat16, float, double) {
  dyn::tensor<T> t{{1, 0, 0}, {1, 1, 0}};
  CHECK(holds(t, {2, 3}, {1, 0, 0, 1, 1, 0}));
  CHECK(t.is_floating_point() == !std::is_integral_v<T>);
  CHECK(dyn::element_size(t.dtype()) == sizeof(T));
  CHECK(gives(LATER(t * t[1]), {2, 3}, {1, 0, 0, 1, 1, 0}));
  t.set({0, 2}, 1);
  CHECK(gives(LATER(dyn::transpose(t, 0, 1)), {3, 2}, {1, 1, 0, 1, 1, 0}));
}

TEST_CASE("braces give the shape") {
  CHECK(holds(floats{1, 2, 3}, {1, 2, 3}));
  CHECK(holds(floats{5}, {1}, {5}));
  CHECK(holds(floats{{1}, {2}}, {2, 1}, {1, 2}));
  CHECK(holds(floats{{1, 2}}, {1, 2}, {1, 2}));
  CHECK(holds(floats{{{1, 2}}, {{3, 4}}}, {2, 1, 2}, {1, 2, 3, 4}));
  CHECK(holds(floats{}, {0}, {}));
  CHECK(throws<dyn::shape_error>(LATER(floats{{1, 2}, {3}}), {"ragged", "[2, 2]"}));
  CHECK(throws(LATER(bytes{1, 256}), {"256", "uint8"}));
}

TEST_CASE("a tensor knows its sizes") {
  const floats t = counting({2, 3});
  CHECK(t.shape() == dyn::shape{2, 3});
  CHECK(t.shape() != dyn::shape{3, 2});
  CHECK(t.size(0) == 2);
  CHECK(t.size(-1) == 3);
  CHECK(t.rank() == 2);
  CHECK(t.numel() == 6);
  CHECK(dyn::size_of(t, 0) * 2 == 4);
  CHECK(throws<dyn::index_error>([&] { t.size(2); }, {"size", "axis 2", "rank 2"}));

  const floats scalar = t[1][2];
  CHECK(scalar.rank() == 0);
  CHECK(scalar.numel() == 1);
  CHECK(scalar.item() == 5);
  CHECK(throws<dyn::index_error>([&] { scalar.size(0); }, {"rank 0"}));
}

TEST_CASE("sizes and indices take any integer type") {
  const floats t = counting({std::size_t{2}, short{3}});
  CHECK(holds(t.index({1U, dyn::slice(std::int8_t{1}, std::uint64_t{3})}), {4, 5}));
  CHECK(dyn::zeros<float>(std::vector<std::size_t>{4, 1}).shape() == dyn::shape{4, 1});
  CHECK(holds(dyn::reshape(t, {dyn::size_of(t, 0) * 3}), {0, 1, 2, 3, 4, 5}));
  CHECK(holds(t[0] * dyn::size_of(t, 1), {0, 3, 6}));
}

TEST_CASE("only a tensor of one element is a number or a condition") {
  const floats t{1, 2};
  CHECK(static_cast<bool>(dyn::all(t > 0)));
  CHECK_FALSE(static_cast<bool>(dyn::all(t > 1)));
  CHECK(throws<dyn::shape_error>([&] { t.item(); }, {"item", "[2]"}));
  CHECK(throws<dyn::shape_error>([&] { static_cast<void>(static_cast<bool>(t)); }, {"branch", "[2]"}));
}

TEST_CASE("changing a tensor changes no copy or view of it") {
  floats t = counting({2, 2});
  const floats copy = t;
  floats row = t[1];
  t += 10;
  CHECK(holds(copy, {2, 2}, {0, 1, 2, 3}));
  row.set({0}, -1);
  CHECK(holds(row, {-1, 3}));
  CHECK(holds(copy, {2, 2}, {0, 1, 2, 3}));
  const floats turned = dyn::transpose(t, 0, 1);
  t.set({0, dyn::slice()}, row);
  CHECK(holds(t, {2, 2}, {-1, 3, 12, 13}));
  CHECK(holds(turned, {2, 2}, {10, 12, 11, 13}));
}

TEST_CASE("an update that reads its own tensor sees the old values") {
  const auto updated = [] {
    floats t = counting({2, 2});
    t += dyn::transpose(t, 0, 1);
    t *= t;
    t -= t[1];
    t /= 2;
    return t;
  };
  CHECK(gives(updated, {2, 2}, {-4.5, -13.5, 0, 0}));
}

TEST_CASE("updating one element of a broadcast changes only that one") {
  const floats one{1};
  const auto updated = [&] {
    floats t = dyn::expand(one, {3});
    return t.set({1}, 5);
  };
  CHECK(gives(updated, {1, 5, 1}));
}

TEST_CASE("an update keeps the shape and the element type") {
  floats t{1, 2};
  t += doubles{0.5, 0.25};
  CHECK(holds(t, {1.5, 2.25}));
  CHECK(refuses<dyn::shape_error>(LATER(t += counting({2, 2})), {"add", "[2, 2]", "[2]"}));
  CHECK(holds(t, {1.5, 2.25}));
}

TEST_CASE("a tensor that was moved from is empty") {
  floats t{1, 2};
  const floats taken = std::move(t);
  CHECK(holds(t, {0}, {}));  // NOLINT(bugprone-use-after-move)
  CHECK(holds(taken, {1, 2}));
}

TEST_CASE("an auto variable takes any expression, and swaps with any other") {
  const floats x{1, 2};
  const auto mixed = [&] {
    auto a = x + x;
    auto b = -x;
    a = x * x * x;
    dyn::swap(a, b);
    return dyn::cat<float>({std::move(a) + x, b});
  };
  CHECK(gives(mixed, {0, 0, 1, 8}));
}

TEST_CASE("a statement's type is its graph") {
  const floats x{1, 2};
  using statement = dyn::static_graph<decltype(sin(x) + cos(x))>;
  CHECK(statement::size == 3);
  CHECK(statement::contains<dyn::op::sin>);
  CHECK(statement::contains<dyn::op::add>);
  CHECK_FALSE(statement::contains<dyn::op::sub>);
  CHECK(dyn::static_graph<floats>::size == 0);
  CHECK(dyn::static_graph<decltype(dyn::sum(softmax(x * 2, 0)))>::size == 3);
  const auto named = x + x;
  CHECK(dyn::static_graph<decltype(named * named)>::size == 1);
}

TEST_CASE("any_tensor gives back only the type that it holds") {
  const dyn::any_tensor any = ints{{1, 2}};
  CHECK(any.dtype() == dyn::dtype::int32);
  CHECK(any.shape() == dyn::shape{1, 2});
  CHECK(any.as<std::int32_t>().to_vector() == std::vector<std::int32_t>{1, 2});
  CHECK(throws(LATER(any.as<float>()), {"int32", "float32"}));
}

TEST_CASE("printing lines up the columns and names any type but float") {
  CHECK(printed(floats{1, 2.5}) == "tensor([1, 2.5])");
  CHECK(printed(floats{{1, -20}, {300, 4}}) == "tensor([[  1, -20],\n        [300,   4]])");
  CHECK(printed(counting({2, 1, 2})) == "tensor([[[0, 1]],\n\n        [[2, 3]]])");
  CHECK(printed(floats{7}[0]) == "tensor(7)");
  CHECK(printed(floats{-not_a_number, -inf}) == "tensor([nan, -inf])");
  CHECK(printed(counting({0, 3})) == "tensor([], shape=[0, 3])");
  CHECK(printed(bools{true, false}) == "tensor([true, false], bool)");
  CHECK(printed(bytes{65}) == "tensor([65], uint8)");
  CHECK(printed(dyn::any_tensor(dyn::tensor<dyn::half>{0.5})) == "tensor([0.5], half)");
  CHECK(printed(dyn::shape{2, 3}) == "[2, 3]");
}

TEST_CASE("printing leaves out the middle of a large tensor, and follows the stream's precision") {
  CHECK(printed(counting({2000})) == "tensor([0, 1, 2, ..., 1997, 1998, 1999])");
  std::ostringstream out;
  out << std::setprecision(3) << floats{3.14159};
  CHECK(out.str() == "tensor([3.14])");
}
