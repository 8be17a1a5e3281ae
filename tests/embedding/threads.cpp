// Many callers over a long time, callers in the user's own OpenMP team, and callers that share leaves.
#include <barrier>

#include "heap.hpp"
#include "limits/table.hpp"
#include "support.hpp"

using namespace expect;

namespace {

constexpr int callers = 8;

void on_eight_threads(const std::function<void(int)>& work) {
  std::jthread threads[callers];
  for (int id = 0; id < callers; ++id) threads[id] = std::jthread(work, id);
}

}  // namespace

TEST_CASE("a thread keeps a freed block only up to the stated size" *
          doctest::skip(dyn::detail::block_pool::most_kept == 0)) {  // under AddressSanitizer
  const std::int64_t limit = stated("Small blocks", 1);
  std::thread([&] {
    const auto kept_of = [](std::size_t bytes) {
      const long before = heap::blocks_alive();
      dyn::detail::small_blocks.give(dyn::detail::small_blocks.take(bytes), bytes);
      return heap::blocks_alive() - before;
    };
    kept_of(1);  // opens the pool
    CHECK(kept_of(limit) == 1);
    CHECK(kept_of(limit + 1) == 0);
  }).join();
}

TEST_CASE("a million calls with changing shapes from eight threads, and resets, hold memory flat") {
  const no_warnings quiet;  // `specialised` warns that it keeps needing new plans
  floats weight{2};
  weight.set_requires_grad(true);
  const std::function<floats(floats)> fn = [](floats x) -> floats { return dyn::sum(x * 2 + 1); };
  const auto usual = dyn::compile(fn), specialised = dyn::compile(fn, {.dynamic = false}),
             reduced = dyn::compile(fn, {.mode = dyn::mode::reduce_overhead});
  const auto step = dyn::compile(std::function<floats(floats)>([&](floats x) -> floats {
    const floats loss = dyn::sum(x * weight + 1);
    loss.backward();
    return dyn::detach(loss);
  }));
  const auto frozen = dyn::export_graph(fn, dyn::dynamic_dims(floats{1, 1}, {0}));

  constexpr int rounds = 10, longest = 2000;
  const int turns = (runs_in_full() ? 1'000'000 : 20'000) / rounds / callers;
  const std::vector<float> ones(longest, 1);
  std::atomic<int> wrong = 0;
  const auto total_of = [&](int turn, std::span<const float> x) {
    float total = 0;
    switch (turn % 5) {
      case 0: return usual(x).item();
      case 1: return specialised(x).item();
      case 2: return step(x).item();
      case 3: return frozen(x).item() / 2 + frozen(x).item() / 2;  // the second run at a size generates code
      default: reduced.into(std::span(&total, 1), x); return total;
    }
  };
  long blocks = 0, bytes = 0;
  for (int round = 0; round < rounds; ++round) {
    on_eight_threads([&](int id) {
      for (int turn = 0; turn < turns; ++turn) {
        const std::size_t length = 1 + (round * 7919 + id * 104729 + turn * 31) % longest;
        if (total_of(turn, std::span(ones).first(length)) != static_cast<float>(3 * length)) ++wrong;
        if (id == round % callers && turn % 1000 == 100) dyn::reset();  // while the others are in their calls
      }
    });
    const long held = heap::bytes_alive() - bytes;
    // On a thread that then ends, so that no pool keeps what is freed.
    std::thread([&] {
      weight.zero_grad();
      dyn::reset();
    }).join();
    const long blocks_now = heap::blocks_alive(), bytes_now = heap::bytes_alive();
    // The first round fills the executor's plans.
    blocks = round == 0 ? blocks_now : blocks;
    bytes = round == 0 ? bytes_now : bytes;
    INFO("round ", round);
    // Some growth is allowed: the lists of guard failures keep their capacity, and may reach it late.
    CHECK(blocks_now - blocks < 32);
    CHECK(bytes_now - bytes < 32 << 10);
    if (round != 0) CHECK(held < 16 << 20);
  }
  CHECK(wrong == 0);
}

TEST_CASE("threads add to a shared leaf from compiled bodies, whose graphs all wait at once") {
  floats weight{1, 2};
  weight.set_requires_grad(true);
  std::barrier together(callers);
  const std::function<void(int)> accumulate = [&](int id) {
    dyn::sum(weight * weight * id).backward();
    together.arrive_and_wait();
  };
  const auto compiled = dyn::compile(accumulate);
  dyn::sum(weight).backward();
  on_eight_threads([&](int id) {
    for (int turn = 0; turn < 50; ++turn) id % 4 == 0 ? accumulate(id) : compiled(id);
  });
  // 1, and 2 w times 50 times the sum of the ids, which is 28.
  CHECK(holds(weight.grad(), {2801, 5601}));
  weight.set_grad(floats{7, 8});
  CHECK(holds(weight.grad(), {7, 8}));
  on_eight_threads(compiled);
  CHECK(holds(weight.grad(), {63, 120}));
  weight.zero_grad();
  CHECK(!weight.has_grad());
}

#ifdef _OPENMP
TEST_CASE("the threads of the user's own OpenMP team get the same bits as one caller, nested or not") {
  const floats x = dyn::sin(counting({1 << 18})), a = invertible({160, 160});
  const body fn = LATER(dyn::matmul(dyn::linalg::inv(a), a) + dyn::sum(x * 2 + 1));
  const numbers wanted = values_of(dyn::compile(fn)());
  const int outer_levels = omp_get_max_active_levels();
  for (const auto& [levels, eigen_threads] : {std::pair{1, 0}, {2, 0}, {1, 2}}) {
    omp_set_max_active_levels(levels);
    Eigen::setNbThreads(eigen_threads);
    const auto f = dyn::compile(fn, {.threads = 2});
    std::atomic<int> right = 0;
#pragma omp parallel num_threads(3)
    {
#pragma omp for
      for (int turn = 0; turn < 6; ++turn) right += values_of(f()) == wanted ? 1 : 0;
#pragma omp single
      for (int turn = 0; turn < 3; ++turn) {
#pragma omp task
        right += values_of(f()) == wanted ? 1 : 0;
      }
    }
    CHECK(right == 9);
    CHECK(f.stats().compiles == 2);  // up to the inverse, and after it
  }
  Eigen::setNbThreads(0);
  omp_set_max_active_levels(outer_levels);
}
#endif
