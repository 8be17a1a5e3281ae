// Views, slices, set, cat and the factories, against results worked out by hand or in Python.
#include "support/expect.hpp"

using namespace expect;
using dyn::slice;

TEST_CASE("slices are Python's") {
  const floats x = counting({6});
  constexpr dyn::end_type open = dyn::end;
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const std::pair<slice, numbers> rows[] = {{slice(), {0, 1, 2, 3, 4, 5}},
                                            {slice(1, -1), {1, 2, 3, 4}},
                                            {slice(2, open), {2, 3, 4, 5}},
                                            {slice(open, -4), {0, 1}},
                                            {slice(1, open, 2), {1, 3, 5}},
                                            {slice(0, 5, 4), {0, 4}},
                                            {slice(-100, 100, 3), {0, 3}},
                                            {slice(4, most), {4, 5}},
                                            {slice(4, 2), {}},
                                            {slice(6, open), {}},
                                            {slice(open, open, -1), {5, 4, 3, 2, 1, 0}},
                                            {slice(4, 0, -2), {4, 2}},
                                            {slice(100, -100, -4), {5, 1}},
                                            {slice(-2, open, -3), {4, 1}},
                                            {slice(open, -1, -1), {}},
                                            {slice(-100, open, -1), {}},
                                            {slice(2, open, most), numbers{2}}};
  for (const auto& row : rows) {
    INFO("row ", &row - rows);
    CHECK(gives(LATER(x[row.first]), row.second));
    CHECK(gives(LATER((x * 1)[row.first] * 1), row.second));
  }
}

TEST_CASE("an integer index drops its dimension") {
  const floats x = counting({2, 3, 2});
  CHECK(gives(LATER(x[1]), {3, 2}, {6, 7, 8, 9, 10, 11}));
  CHECK(gives(LATER(x.index({slice(), -1})), {2, 2}, {4, 5, 10, 11}));
  CHECK(gives(LATER(x.index({-1, slice(1, dyn::end), 0})), {8, 10}));
  CHECK(gives(LATER(x.index({0, 1, 1})), {}, {3}));
}

TEST_CASE("views rearrange the elements") {
  const floats x = counting({2, 3});
  CHECK(gives(LATER(reshape(x, {3, -1})), {3, 2}, {0, 1, 2, 3, 4, 5}));
  CHECK(gives(LATER(transpose(x, 0, -1)), {3, 2}, {0, 3, 1, 4, 2, 5}));
  CHECK(gives(LATER(permute(counting({2, 2, 2}), {2, 0, 1})), {2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7}));
  CHECK(gives(LATER(flip(x, {0})), {2, 3}, {3, 4, 5, 0, 1, 2}));
  CHECK(gives(LATER(flip(x, {0, 1})), {2, 3}, {5, 4, 3, 2, 1, 0}));
  CHECK(gives(LATER(expand(x[1], {2, -1})), {2, 3}, {3, 4, 5, 3, 4, 5}));
  CHECK(gives(LATER(unsqueeze(x, -1)), {2, 3, 1}, {0, 1, 2, 3, 4, 5}));
  CHECK(gives(LATER(unsqueeze(x, 1)), {2, 1, 3}, {0, 1, 2, 3, 4, 5}));
  CHECK(gives(LATER(squeeze(counting({1, 2, 1}))), {0, 1}));
  CHECK(gives(LATER(squeeze(counting({1, 2, 1}), 0)), {2, 1}, {0, 1}));
  CHECK(gives(LATER(squeeze(x, 0)), {2, 3}, {0, 1, 2, 3, 4, 5}));
}

TEST_CASE("reshape reads any layout in row-major order") {
  const floats x = counting({2, 4});
  CHECK(gives(LATER(reshape(transpose(x, 0, 1), {-1})), {0, 4, 1, 5, 2, 6, 3, 7}));
  CHECK(gives(LATER(reshape(transpose(x * 1, 0, 1), {2, 2, 2})), {2, 2, 2}, {0, 4, 1, 5, 2, 6, 3, 7}));
  CHECK(gives(LATER(reshape(flip(x, 1), {4, 2})), {4, 2}, {3, 2, 1, 0, 7, 6, 5, 4}));
  CHECK(gives(LATER(reshape(x.index({slice(), slice(0, 4, 2)}), {4})), {0, 2, 4, 6}));
  CHECK(gives(LATER(reshape(expand(floats{1, 2}, {2, 2}), {4})), {1, 2, 1, 2}));
}

TEST_CASE("views take empty tensors and those of rank 0") {
  const floats empty = counting({0, 3});
  const floats scalar = floats{7}[0];
  CHECK(gives(LATER(reshape(empty, {-1, 1, 3})), {0, 1, 3}, {}));
  CHECK(gives(LATER(flip(transpose(empty, 0, 1), {0, 1}) * 1), {3, 0}, {}));
  CHECK(gives(LATER(reshape(scalar, {1, 1})), {1, 1}, {7}));
  CHECK(gives(LATER(transpose(scalar, 0, -1)), {}, {7}));
  CHECK(gives(LATER(flip(scalar, 0)), {}, {7}));
  CHECK(gives(LATER(unsqueeze(scalar, 0)), {1}, {7}));
  CHECK(gives(LATER(expand(scalar, {2})), {7, 7}));
}

TEST_CASE("set replaces a part with a value that broadcasts to it") {
  const floats x = counting({2, 3});
  floats t;
  CHECK(gives(LATER((t = x).set({0, slice()}, floats{7, 8, 9})), {2, 3}, {7, 8, 9, 3, 4, 5}));
  CHECK(gives(LATER((t = x).set({slice(), -1}, 9)), {2, 3}, {0, 1, 9, 3, 4, 9}));
  CHECK(gives(LATER((t = x).set({slice(), slice(2, dyn::end, -2)}, ints{7, 8})), {2, 3}, {8, 1, 7, 8, 4, 7}));
  CHECK(gives(LATER((t = x).set({0}, sum(x, 0, true))), {2, 3}, {3, 5, 7, 3, 4, 5}));
  CHECK(gives(LATER((t = x).set({0, 0}, floats{9})), {2, 3}, {9, 1, 2, 3, 4, 5}));
  CHECK(refuses<dyn::shape_error>(LATER((t = x).set({0}, x)), {"set", "[2, 3]", "[3]"}));
  CHECK(gives(LATER((t = x).set({slice(1, 1)}, 9)), {2, 3}, {0, 1, 2, 3, 4, 5}));
  CHECK(gives(LATER((t = x * 1).set({}, flip(t, 1))), {2, 3}, {2, 1, 0, 5, 4, 3}));
}

TEST_CASE("cat joins along any axis") {
  const floats x = counting({2, 2});
  CHECK(gives(LATER(dyn::cat({x, x}, 0)), {4, 2}, {0, 1, 2, 3, 0, 1, 2, 3}));
  CHECK(gives(LATER(dyn::cat({x * 2, floats{{8}, {9}}}, -1)), {2, 3}, {0, 2, 8, 4, 6, 9}));
  CHECK(gives(LATER(dyn::cat({x * 2, transpose(x, 0, 1)}, 1)), {2, 4}, {0, 2, 0, 2, 4, 6, 1, 3}));
  CHECK(gives(LATER(dyn::cat({floats{}, x}, 1)), {2, 2}, {0, 1, 2, 3}));
  CHECK(gives(LATER(dyn::cat(std::vector<floats>(40, floats{3}))), numbers(40, 3)));
  const dyn::buffer<float> token(floats{{8, 9}});
  CHECK(gives(LATER(dyn::cat({token, x * 2})), {3, 2}, {8, 9, 0, 2, 4, 6}));
  CHECK(gives(LATER(dyn::cat({token, token}, 1)), {1, 4}, {8, 9, 8, 9}));
}

TEST_CASE("factories fill a shape") {
  CHECK(gives(LATER(dyn::zeros<float>({2, 1})), {2, 1}, {0, 0}));
  CHECK(gives(LATER(dyn::ones<bool>({2})), {1, 1}));
  CHECK(gives(LATER(dyn::ones<float>({})), {}, {1}));
  CHECK(gives(LATER(dyn::full<float>({2}, 1.5F)), {1.5, 1.5}));
  CHECK(gives(LATER(dyn::full<dyn::half>({2}, 2049)), {2048, 2048}));
  CHECK(gives(LATER(dyn::zeros_like(counting({1, 2}))), {1, 2}, {0, 0}));
  CHECK(gives(LATER(dyn::ones_like(counting({0}))), {0}, {}));
  CHECK(gives(LATER(dyn::full_like(counting({2}), 4)), {4, 4}));
}

TEST_CASE("arange stops short of its end") {
  CHECK(gives(LATER(dyn::arange<std::int64_t>(3)), {0, 1, 2}));
  CHECK(gives(LATER(dyn::arange<std::int64_t>(5, -2, -3)), {5, 2, -1}));
  CHECK(gives(LATER(dyn::arange<std::int64_t>(2, 2)), {0}, {}));
  CHECK(gives(LATER(dyn::arange<float>(0.0, 1.0, 0.25)), {0, 0.25, 0.5, 0.75}));
  CHECK(gives(LATER(flip(dyn::arange<std::int64_t>(6), 0)[slice(1, 3)]), {4, 3}));
}
