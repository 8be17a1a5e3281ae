// Many callers of one compiled function at once.
#include <atomic>
#include <latch>
#include <thread>

#include "support/expect.hpp"

using namespace expect;

namespace {

/// Starts eight threads together, and counts the calls of `is_right(thread, turn)` that say no.
int failures_on_eight_threads(int turns, const std::function<bool(int, int)>& is_right) {
  constexpr int count = 8;
  std::atomic<int> failures = 0;
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int id = 0; id < count; ++id) {
    threads.emplace_back([&, id] {
      start.arrive_and_wait();
      for (int turn = 0; turn < turns; ++turn) failures += is_right(id, turn) ? 0 : 1;
    });
  }
  threads.clear();
  return failures;
}

}  // namespace

TEST_CASE("threads that share a batch norm lose none of its updates") {
  const dyn::nn::batch_norm2d layer(1, 1e-5, 1.0 / 1024);
  const floats x = reshape(floats{1, 3}, {2, 1, 1, 1});
  CHECK(failures_on_eight_threads(100, [&](int, int) {
          return holds(layer(x), {2, 1, 1, 1}, {-1, 1}, 1e-4).problem.empty();
        }) == 0);
  const long double left = std::pow(1 - 1.0L / 1024, 800);
  CHECK(holds(layer.num_batches_tracked.value(), {}, {800}));
  CHECK(holds(layer.running_mean.value(), {1}, {2 * (1 - left)}, 1e-4));
  CHECK(holds(layer.running_var.value(), {1}, {2 - left}, 1e-4));
}

TEST_CASE("a batch norm refuses to train while another thread's compiled call has its statistics") {
  const dyn::nn::batch_norm2d layer(1);
  const floats x = reshape(floats{1, 3}, {2, 1, 1, 1});
  dyn::compile(body([&]() -> dyn::any_tensor {
    floats y = layer(x);
    std::thread([&] {
      CHECK(throws([&] { layer(x); }, {"batch_norm", "another thread", "dyn::clone"}));
    }).join();
    return y;
  }))();
  CHECK(holds(layer.running_mean.value(), {1}, {0.2}, 1e-6));
}

TEST_CASE("worker threads first start for a large job, and then share smaller ones too") {
  std::thread([] {
    const auto members = [](double cycles) {
      std::atomic<int> count = 0;
      dyn::detail::parallel_for(dyn::detail::team_size(cycles, 2), 2,
                                [&](int, std::int64_t, std::int64_t) { ++count; });
      return count.load();
    };
    const int available = std::min(dyn::detail::available_threads(), 2);
    CHECK(members(1e5) == 1);
    CHECK(members(1e7) == available);
    CHECK(members(1e5) == available);
  }).join();
}

TEST_CASE("eight threads that miss the cache together share one compile") {
  const floats shared{1, 2};
  const auto f = dyn::compile([&](const floats& x, int k) { return x * k + shared; });
  const auto is_right = [&](int id, int turn) {
    return static_cast<bool>(holds(f(floats{turn, 1}, id), {1.0L * turn * id + 1, id + 2.0L}));
  };
  CHECK(failures_on_eight_threads(200, is_right) == 0);
  CHECK(f.stats().calls == 1600);
  CHECK(f.stats().compiles == 1);
}

TEST_CASE("eight threads call into with their own sizes, branches and errors") {
  const auto f = dyn::compile([](floats x, int turn) -> floats {
    x = x + sum(x);
    if (turn % 7 == 0) throw std::logic_error("a turn off");
    if (x[0] > 0) return x * 2;
    return -x;
  });
  const auto is_right = [&](int id, int turn) {
    const std::size_t length = 1 + (id * 31 + turn) % 50;
    std::vector<float> values(length, turn % 2 == 0 ? 1 : -1);
    try {
      f.into(values, values, turn);
    } catch (const std::logic_error&) {
      return turn % 7 == 0;
    }
    return values == std::vector<float>(length, static_cast<float>((length + 1) * (turn % 2 == 0 ? 2 : 1)));
  };
  CHECK(failures_on_eight_threads(200, is_right) == 0);
}

TEST_CASE("eight threads go on while each other's plans are evicted") {
  const auto f = dyn::compile([](const floats& x) { return sum(x + 1); }, {.dynamic = false});
  const auto is_right = [&](int id, int turn) {
    const int length = id * 50 + turn / 20;  // 400 in all, each called often enough to be compiled
    return f(counting({length})).item() * 2 == static_cast<float>(length * (length + 1));
  };
  CHECK(failures_on_eight_threads(1000, is_right) == 0);
  CHECK(f.stats().compiles > dyn::detail::budget::plans);
}
