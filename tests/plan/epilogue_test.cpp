// Epilogues, the pointwise ops that run on each block of a product: how many kernels they make, and that no
// bit changes.
#include "support/expect.hpp"

namespace {

using namespace expect;

floats wavy(const dyn::shape& sizes) { return sin(counting(sizes)); }

/// `fn` is this many kernels and gives the plain function's bits, with fixed and with symbolic sizes.
verdict fuses_into(std::int64_t kernels, const body& fn) {
  const dyn::any_tensor plain = fn();
  for (const bool dynamic : {false, true}) {
    const auto f = dyn::compile(fn, {.fullgraph = true, .dynamic = dynamic, .threads = dynamic ? 3 : 1});
    if (const std::int64_t found = dyn::explain(f).kernels; found != kernels)
      return {dyn::detail::join({found, " kernels with ", dynamic ? "symbolic" : "fixed", " sizes"})};
    if (verdict same = holds(f(), plain.shape(), values_of(plain)); !same) return same;
  }
  return {};
}

TEST_CASE("an epilogue is part of the product's kernel, on every path") {
  struct product_sizes {
    int m, k, n;
  };
  for (const product_sizes s :
       {product_sizes{54, 20, 600}, {110, 40, 10}, {2, 90, 70}, {600, 3, 4}, {64, 300, 1000}}) {
    INFO(s.m, " by ", s.k, " by ", s.n);
    const floats x = wavy({s.m, s.k}), w = wavy({s.k, s.n}), rows = wavy({s.n, s.k});
    const floats bias = wavy({s.n}), scale = wavy({s.m, 1}), residual = wavy({s.m, s.n});
    const floats turned = transpose(wavy({s.n, s.m}), 0, 1);
    CHECK(fuses_into(1, LATER(relu(matmul(x, w)))));
    CHECK(fuses_into(1, LATER(tanh(linear(x, rows, bias)) * exp(scale) + residual)));
    CHECK(fuses_into(1, LATER(matmul(x, w) * exp(bias) + turned)));
    CHECK(fuses_into(1, LATER(matmul(x, w) > residual)));
    CHECK(fuses_into(1, LATER(reshape(linear(reshape(x, {2, -1, s.k}), rows), {s.m, s.n}) * scale)));
    CHECK(fuses_into(1, LATER(reshape(transpose(matmul(x, w), 0, 1), {-1}))));
    CHECK(fuses_into(1, LATER(matmul(x[0], w) + bias)));
    if (s.k < 8) continue;  // a small product is a reduction, which is stored before it is reshaped
    CHECK(fuses_into(1, LATER(reshape(matmul(x, w), {2, -1, s.n}) + reshape(residual, {2, -1, s.n})[0])));
    CHECK(fuses_into(
        1, LATER(reshape(matmul(x, w), {s.m, 2, -1}) * unsqueeze(scale, 2) + bias[dyn::slice(0, s.n / 2)])));
  }
}

TEST_CASE("batches, single elements and empty results take an epilogue too") {
  const floats many = wavy({700, 3, 3}), heads = wavy({4, 20, 24}), v = wavy({40}), none = wavy({0, 40});
  const floats fewer = wavy({400, 3, 3});
  CHECK(fuses_into(1, LATER(matmul(many, many) * 2 + many)));
  CHECK(fuses_into(1, LATER(matmul(fewer, fewer) + fewer[0])));
  const floats wide = wavy({700, 3, 8}), tall = wavy({700, 8, 3});
  CHECK(fuses_into(2, LATER(matmul(wide, tall) + many[0])));  // a tile of the epilogue would be one matrix
  CHECK(fuses_into(1, LATER(reshape(transpose(matmul(heads, transpose(heads, 1, 2)), 0, 1), {20, 80}))));
  CHECK(fuses_into(1, LATER(exp(matmul(v, v)))));
  CHECK(gives(LATER(relu(matmul(none, v))), {0}, {}));
}

TEST_CASE("an epilogue may have several results, the raw product among them") {
  const floats x = wavy({30, 20}), w = wavy({20, 50}), raw = matmul(x, w);
  floats kept, doubled;
  for (const bool keeps_raw : {false, true}) {
    CHECK(fuses_into(1, [&]() -> dyn::any_tensor {
      const floats y = matmul(x, w);
      kept = keeps_raw ? y : floats(relu(y));
      doubled = y * 2;
      return y + 1;
    }));
    CHECK(holds(kept, {30, 50}, values_of(keeps_raw ? raw : floats(relu(raw)))));
    CHECK(holds(doubled, {30, 50}, values_of(raw * 2)));
  }
}

TEST_CASE("what needs more than one element of the product is a kernel of its own") {
  const floats x = wavy({30, 20}), w = wavy({20, 30});
  const auto with_itself = [](const floats& y) -> floats { return y + transpose(y, 0, 1); };
  CHECK(fuses_into(2, LATER(with_itself(matmul(x, w)))));
  CHECK(fuses_into(2, LATER(amax(relu(matmul(x, w)), 1))));
  CHECK(fuses_into(2, LATER(matmul(x, w)[dyn::slice(1, dyn::end)] * 2)));
  CHECK(fuses_into(2, LATER(matmul(w[0], x) + x)));
}

TEST_CASE("an epilogue updates a variable in place, unless the product is still reading it") {
  const auto address = [](const floats& t) { return dyn::detail::access::data(t).first_element(); };
  const floats x = wavy({100, 100});
  for (const bool reads_itself : {false, true}) {
    floats w = wavy({100, 100});
    const numbers wanted = values_of(w - matmul(x, reads_itself ? w : x) * 0.5);
    const std::byte* before = address(w);
    CHECK(dyn::explain([&] { w -= matmul(x, reads_itself ? w : x) * 0.5; }).kernels == 1);
    CHECK(holds(w, {100, 100}, wanted));
    CHECK((address(w) == before) == !reads_itself);
  }
}

TEST_CASE("into may write a fused product over its own operand") {
  const floats w = wavy({500, 500});
  const std::function fn = [&](const floats& x) -> floats { return relu(matmul(reshape(x, {-1, 500}), w)); };
  std::vector<float> samples = wavy({20 * 500}).to_vector();
  const std::vector<float> wanted = fn(dyn::from(samples)).to_vector();
  dyn::compile(fn).into(samples, samples);
  CHECK((samples == wanted));
}

TEST_CASE("explain shows a product and its epilogue as one kernel") {
  const floats x = wavy({8, 8});
  CHECK(mentions(printed(dyn::explain(body(LATER(relu(matmul(x, x) + x))))),
                 {"kernel 0 over [8, 8]: matmul add relu"}));
}

}  // namespace
