// When a weight's packed copy is kept, and that no write leaves a stale one.
#include <thread>

#include "support/expect.hpp"

namespace {

using namespace expect;

constexpr int side = 48;

const dyn::detail::storage& buffer_of(const floats& t) { return *dyn::detail::access::data(t).buffer; }

int copies(const floats& t) {
  int count = 0;
  for (const auto* copy = buffer_of(t).packed.load(); copy != nullptr; copy = copy->next) ++count;
  return count;
}

floats filled(float value) { return dyn::from(std::vector<float>(side * side, value), {side, side}); }

/// Whether the product of ones and `w` is that of a weight full of `value`.
verdict multiplies_as(const floats& w, float value) {
  return holds(matmul(filled(1), w), {side, side}, numbers(side * side, side * value));
}

void use_until_packed(const floats& w) {
  for (int use = 0; use < 200 && copies(w) == 0; ++use) matmul(filled(1), w);
  REQUIRE(copies(w) == 1);
}

TEST_CASE("a weight is packed on its second use, once for each view, compiled or not") {
  const floats x = counting({side, side});
  for (const bool compiled : {false, true}) {
    const floats w = counting({side, side});
    for (const body& plain : {body(LATER(matmul(x, w))), body(LATER(linear(x, w)))}) {
      const body f = compiled ? body(dyn::compile(plain)) : plain;
      const int before = copies(w);
      const numbers unpacked = values_of(f());
      CHECK(copies(w) == before);
      for (int call = 0; call < 3; ++call) {
        CHECK(holds(f(), {side, side}, unpacked));
        CHECK(copies(w) == before + 1);
      }
    }
  }
  CHECK(copies(x) == 0);
}

TEST_CASE("each kind of write drops the packed copy") {
  floats w;
  const floats x = filled(1);
  const auto compiled = [](const body& fn) { return body(dyn::compile(fn)); };
  const auto after = [&](const std::function<void()>& write) {
    return body([=] {
      write();
      return dyn::any_tensor();
    });
  };
  const body writes[] = {after([&] { w += 1; }), after([&] { w = std::move(w) * 2; }),
                         after([&] { w.set({dyn::slice()}, 2); })};
  std::vector<body> all{compiled(after([&] { w = matmul(x, w) / (side / 2); }))};
  for (const body& write : writes) all.insert(all.end(), {write, compiled(write)});
  for (const body& write : all) {
    INFO("write ", &write - all.data());
    w = filled(1);
    use_until_packed(w);
    write();
    CHECK(copies(w) == 0);
    for (int use = 0; use < 20; ++use) CHECK(multiplies_as(w, 2));
  }
}

TEST_CASE("a buffer that into recycles for a variable loses its packed copy") {
  floats w = filled(0);
  const auto step = dyn::compile(std::function([&](const floats& in) -> floats {
    w = flip(w, 0) + 1;
    return in;
  }));
  std::vector<float> unused(1);
  for (int call = 1; call <= 5; ++call) {
    step.into(unused, unused);
    CHECK(multiplies_as(w, static_cast<float>(call)));
    use_until_packed(w);
  }
}

TEST_CASE("a weight that changes every step is not packed again") {
  floats w = filled(0);
  const floats x = filled(1);
  for (int step = 0; step < 5; ++step) {
    matmul(x, w);
    linear(x, w);
    CHECK(copies(w) == 0);
    w += 1;
  }
  use_until_packed(w);
  for (int step = 0; step < 5; ++step) {
    w += 1;
    for (int use = 0; use < 3; ++use) matmul(x, w);
    CHECK(copies(w) == 0);
  }
}

TEST_CASE("borrowed memory and array arguments are read afresh in every call") {
  Eigen::MatrixXf memory(side, side);
  const floats borrowed = dyn::borrow(memory);
  const auto f = dyn::compile(std::function([](const floats& w) -> floats { return matmul(filled(1), w); }));
  for (int call = 1; call <= 4; ++call) {
    memory.setConstant(static_cast<float>(call));
    CHECK(multiplies_as(borrowed, static_cast<float>(call)));
    CHECK(f(memory)[0][0].item() == side * call);
  }
}

TEST_CASE("nothing is packed of a small part of a buffer, or while packing is off") {
  const floats data = counting({8 * side, side}), w = filled(1);
  for (int use = 0; use < 3; ++use) matmul(w, data[dyn::slice(0, side)]);
  CHECK(copies(data) == 0);
  dyn::set_weight_packing(false);
  for (int use = 0; use < 3; ++use) matmul(data, w);
  dyn::set_weight_packing(true);
  CHECK(copies(w) == 0);
}

TEST_CASE("threads that share a weight pack it once") {
  const floats w = filled(3);
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int use = 0; use < 20; ++use) wrong += multiplies_as(w, 3) ? 0 : 1;
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(copies(w) == 1);
}

}  // namespace
