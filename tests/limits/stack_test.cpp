// Long graphs, deep nests and large kernels on a thread whose stack is as small as musl's.
#include <pthread.h>

#include "support/expect.hpp"
#include "table.hpp"

using namespace expect;

namespace {

void on_small_stack(std::function<void()> work) {
  // Sanitizers and -O0 make each frame several times as large.
#ifdef __OPTIMIZE__
  const std::size_t bytes = static_cast<std::size_t>(stated("Stack")) << 10;
#else
  const std::size_t bytes = std::size_t{8} << 20;
#endif
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, bytes);
  pthread_t thread{};
  const auto start = [](void* given) -> void* {
    const dyn::num_threads one(1);
    (*static_cast<std::function<void()>*>(given))();
    return nullptr;
  };
  REQUIRE(pthread_create(&thread, &small, start, &work) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
}

floats repeated(floats x, int times, const std::function<floats(const floats&)>& step) {
  for (int k = 0; k < times; ++k) x = step(x);
  return x;
}

}  // namespace

TEST_CASE("limits: a small stack is enough for long chains, their gradients and their exports") {
  const std::function<floats(const floats&)> steps[] = {
      [](const floats& x) -> floats { return flip(flip(x, 0) + 1, 0); },
      [](const floats& x) -> floats { return reshape(transpose(reshape(x + 1, {1, -1}), 0, 1), {-1}); },
      [](const floats& x) -> floats {
        return dyn::cat({x[dyn::slice(0, 1)], x[dyn::slice(1, dyn::end)]}) + 1;
      },
      [](floats x) -> floats { return x.set({0}, x[0]) + 1; },
      dyn::checkpoint([](const floats& x) -> floats { return x + amax(x) * 0 + 1; })};
  on_small_stack([&] {
    for (const auto& step : steps) {
      INFO("step ", &step - steps);
      const std::function<floats(const floats&)> chain = [&](const floats& x) {
        return repeated(x, 1000, step);
      };
      const floats x{1, 2, 3};
      CHECK(gives(LATER(chain(x)), {1001, 1002, 1003}));
      CHECK(gives(LATER(dyn::grad([&](const floats& t) -> floats { return sum(chain(t)); })(x)), {1, 1, 1}));
      const auto exported = dyn::export_graph(chain, dyn::dynamic_dims(x, {0}));
      CHECK(holds(exported(floats{0, 0, 0, 0}), {1000, 1000, 1000, 1000}));
      CHECK(!printed(exported.graph()).empty());
    }
  });
}

TEST_CASE("limits: a small stack is enough for the deepest control flow") {
  const std::function<floats(const floats&, std::size_t)> nest = [&](const floats& x,
                                                                     std::size_t left) -> floats {
    return left == 0 ? floats(x * 2)
                     : dyn::for_loop(1, [&](const floats& t) { return nest(t, left - 1); }, x);
  };
  on_small_stack([&] {
    const std::function<floats(const floats&)> deepest = [&](const floats& x) {
      return nest(x, dyn::max_graph_depth);
    };
    CHECK(gives(LATER(deepest(floats{1})), {2}));
    CHECK(holds(dyn::export_graph(deepest, floats{1})(floats{3}), {6}));
  });
}

TEST_CASE("limits: a small stack is enough for large kernels") {
  on_small_stack([] {
    for (const std::int64_t n : {30, 100, 250}) {
      const doubles a = dyn::eye<double>(n) * 4;
      CHECK(holds(dyn::linalg::inv(a)[0][0], {}, {0.25}));
      CHECK(holds(dyn::linalg::cholesky(a)[0][0], {}, {2}));
      CHECK(holds(abs(dyn::linalg::qr(a).R[0][0]), {}, {4}));
      CHECK(holds(dyn::linalg::eigh(a).eigenvalues[0], {}, {4}));
      CHECK(holds(dyn::linalg::svd(a).S[0], {}, {4}));
    }
    const floats ones = dyn::ones<float>({200, 200});
    CHECK(gives(LATER(matmul(ones, ones)[0][0]), {}, {200}));
    CHECK(dyn::compile(body(LATER(matmul(ones, ones)[0][0])), {.passes = {{"kernel-mm", false}}})()
              .as<float>()
              .item() == 200);
    CHECK(gives(LATER(scaled_dot_product_attention(ones, ones, ones)[0][0]), {}, {1}, 1e-6));
    const floats image = dyn::ones<float>({1, 32, 16, 16});
    CHECK(gives(LATER(conv2d(image, dyn::ones<float>({32, 32, 3, 3}))[0][0][0][0]), {}, {288}, 1e-6));
  });
}
