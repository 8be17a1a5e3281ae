// Bad input throws an error that names the op and the values, and leaves a compiled function working.
#include "support/expect.hpp"

using namespace expect;
using dyn::index_error, dyn::shape_error, dyn::slice;

TEST_CASE("every error is a dyn::error, which is a runtime_error") {
  CHECK(std::derived_from<dyn::error, std::runtime_error>);
  CHECK(std::derived_from<shape_error, dyn::error>);
  CHECK(std::derived_from<index_error, dyn::error>);
  CHECK(std::derived_from<dyn::graph_break_error, dyn::error>);
  CHECK(std::derived_from<dyn::guard_error, dyn::error>);
  CHECK(std::derived_from<dyn::format_error, dyn::error>);
}

TEST_CASE("mismatched shapes") {
  const floats x = counting({2, 3});
  const floats y = counting({4});
  floats t = x;
  CHECK(refuses<shape_error>(LATER(x * x + y), {"add", "[2, 3]", "[4]"}));
  CHECK(refuses<shape_error>(LATER(where(x > 0, x, y)), {"where", "[2, 3]", "[4]"}));
  CHECK(refuses<shape_error>(LATER(y + floats{}), {"add", "[4]", "[0]"}));
  CHECK(refuses<shape_error>(LATER(dot(x, x)), {"dot", "[2, 3]", "matmul"}));
  CHECK(refuses<shape_error>(LATER(dot(y, floats{1})), {"dot", "[4]", "[1]"}));
  CHECK(refuses<shape_error>(LATER(reshape(x, {5})), {"reshape", "[2, 3]", "[5]"}));
  CHECK(refuses<shape_error>(LATER(reshape(x, {4, -1})), {"reshape", "[2, 3]", "[4, -1]"}));
  CHECK(refuses<shape_error>(LATER(reshape(x, {-1, -1})), {"reshape", "[-1, -1]"}));
  CHECK(refuses<shape_error>(LATER(expand(x, {4, 3})), {"expand", "[2, 3]", "[4, 3]"}));
  CHECK(refuses<shape_error>(LATER(permute(x, {0})), {"permute", "rank 2"}));
  CHECK(refuses<shape_error>(LATER(t.set({0}, y)), {"set", "[4]", "[3]"}));
  CHECK(refuses<shape_error>(LATER(dyn::cat({x, y})), {"cat", "[2, 3]", "[4]"}));
  CHECK(refuses<shape_error>(LATER(dyn::cat({y[0], y[1]})), {"cat", "rank 0"}));
  CHECK(refuses<shape_error>(LATER(dyn::cat(std::vector<floats>())), {"cat", "no tensors"}));
  CHECK(refuses<shape_error>(LATER(layer_norm(x, {2})), {"layer_norm", "[2]", "[2, 3]"}));
  CHECK(refuses<shape_error>(LATER(layer_norm(x, {3}, y)), {"layer_norm", "[3]", "[4]"}));
  CHECK(holds(t, {2, 3}, {0, 1, 2, 3, 4, 5}));
}

TEST_CASE("a bad axis") {
  const floats x = counting({2, 3});
  CHECK(refuses<index_error>(LATER(sum(x, 2)), {"sum", "axis 2", "rank 2"}));
  CHECK(refuses<index_error>(LATER(sum(x, {1, -1})), {"sum", "axis -1", "twice"}));
  CHECK(refuses<index_error>(LATER(softmax(x, -3)), {"softmax", "axis -3"}));
  CHECK(refuses<index_error>(LATER(transpose(x, 0, 5)), {"transpose", "axis 5"}));
  CHECK(refuses<index_error>(LATER(permute(x, {0, 0})), {"permute", "twice"}));
  CHECK(refuses<index_error>(LATER(flip(x, 2)), {"flip", "axis 2"}));
  CHECK(refuses<index_error>(LATER(squeeze(x, 2)), {"squeeze", "axis 2"}));
  CHECK(refuses<index_error>(LATER(unsqueeze(x, 3)), {"unsqueeze", "axis 3"}));
  CHECK(refuses<index_error>(LATER(dyn::cat({x, x}, 2)), {"cat", "axis 2"}));
}

TEST_CASE("a bad index") {
  floats x = counting({2, 3});
  CHECK(refuses<index_error>(LATER(x[2]), {"index 2", "axis 0", "[2, 3]"}));
  CHECK(refuses<index_error>(LATER(x.index({0, -4})), {"index -4", "axis 1"}));
  CHECK(refuses<index_error>(LATER(x.index({0, 0, 0})), {"3 indices", "[2, 3]"}));
  CHECK(refuses<index_error>(LATER(x[slice(0, 2, 0)]), {"index", "step is 0"}));
  CHECK(refuses<index_error>(LATER(x.set({5}, 1)), {"set", "index 5"}));
  CHECK(refuses(LATER(x[std::size_t{0} - 1]), {"18446744073709551615"}));
}

TEST_CASE("a size that is negative or overflows") {
  constexpr std::int64_t huge = std::int64_t{1} << 32;
  const floats one{1};
  CHECK(refuses<shape_error>(LATER(dyn::zeros<float>({2, -3})), {"zeros", "[2, -3]"}));
  CHECK(refuses<shape_error>(LATER(dyn::zeros<float>({huge, huge})), {"zeros", "4294967296", "overflows"}));
  CHECK(refuses<shape_error>(LATER(dyn::zeros<float>({0, huge, huge})), {"zeros", "overflows"}));
  CHECK(refuses<shape_error>(LATER(expand(one, {huge, huge})), {"expand", "overflows"}));
  CHECK(refuses<shape_error>(LATER(reshape(one, {huge, huge})), {"reshape", "overflows"}));
  CHECK(refuses<shape_error>(LATER(expand(one, {huge, 1}) + expand(one, {huge})), {"add", "overflows"}));
  CHECK(refuses<shape_error>(LATER(dyn::arange<std::int64_t>(huge << 30)), {"arange", "overflows"}));
  CHECK(refuses<shape_error>(LATER(dyn::arange<std::int64_t>(0, 5, 0)), {"arange", "by 0"}));
  CHECK(refuses<shape_error>(LATER(dyn::zeros<float>(std::vector<int>(65, 1))), {"65 dimensions"}));
}

TEST_CASE("an unknown option or a scalar out of range") {
  const floats x{1, 2};
  const ints n{1, 2};
  CHECK(refuses(LATER(gelu(x, "fast")), {"gelu", "fast", "tanh"}));
  CHECK(refuses(LATER(dyn::div(n, n, "ceil")), {"div", "ceil", "floor"}));
  CHECK(refuses(LATER(n + std::int64_t{5000000000}), {"add", "5000000000", "int32"}));
  CHECK(refuses(LATER(dyn::full<std::uint8_t>({1}, -1)), {"full", "-1", "uint8"}));
  CHECK(refuses(LATER(pow(n, -1)), {"pow", "-1"}));
  const body fn = LATER(x);
  CHECK(throws([&] { dyn::compile(fn, {.backend = "fussed"}); }, {"fussed", "fused", "eager"}));
  CHECK(throws([&] { dyn::compile(fn, {.threads = -2}); }, {"compile", "-2"}));
  CHECK(throws([] { const dyn::num_threads limit(-1); }, {"num_threads", "-1"}));
}

TEST_CASE("a warm function with dynamic sizes still checks them") {
  const auto f = dyn::compile([](const floats& x, const floats& y) { return (x + y)[2]; }, {.dynamic = true});
  CHECK(f(counting({4}), counting({4})).item() == 4);
  CHECK(throws<shape_error>(LATER(f(counting({4}), counting({5}))), {"add", "[4]", "[5]"}));
  CHECK(throws<index_error>(LATER(f(counting({2}), counting({2}))), {"index 2", "[2]"}));
  CHECK(f(counting({3}), counting({1})).item() == 2);
}
