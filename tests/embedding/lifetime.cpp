// dyn before main, after it, as a thread ends, and in a forked child.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "support.hpp"

using namespace expect;

namespace {

using function = std::function<floats(floats)>;

floats total(floats x) { return dyn::sum(x * 2 + 1); }

/// Takes each of the library's locks, and starts a team if it can.
bool everything_works(const dyn::compiled<floats(floats)>& f) {
  static constinit std::atomic<int> count = 0;
  const std::string name = "number " + std::to_string(count++);
  dyn::register_backend(name, dyn::lookup_backend("fused"));
  const dyn::custom_op same = dyn::register_op(name, {.kernel = [](auto in) { return in[0]; }});
  const auto opaque = dyn::allow_in_graph([](const floats& x) { return x; }, "same");
  const function through = [&](floats x) -> floats { return total(opaque(same(x))); };
  floats leaf{1, 2};
  f(leaf.set_requires_grad(true)).backward();
  const dyn::num_threads team(2);
  dyn::detail::shareable_cycles = dyn::detail::first_team_cycles;
  const bool right = holds(leaf.grad(), {2, 2}) && holds(f(dyn::ones({1 << 18})), {}, {3 << 18}) &&
                     holds(dyn::compile(through, {.backend = name})(floats{1, 2}), {}, {8}) &&
                     holds(dyn::export_graph(total, floats{0, 0})(floats{1, 2}), {}, {8}) &&
                     floats().numel() == 0;
  dyn::reset();
  return right;
}

/// Made before every other static of the program, std::cerr among them, and destroyed after them.
struct outside_main {
  dyn::compiled<floats(floats)> f = dyn::compile(function(total));
  floats kept = f(floats{1, 2});
  bool worked = everything_works(f);

  // These options print a warning, which must work before std::cerr is constructed.
  outside_main() { dyn::compile(function(total), {.backend = "eager", .mode = dyn::mode::reduce_overhead}); }
  ~outside_main() {
    if (everything_works(f) && holds(kept, {}, {8})) return;
    std::puts("dyn gave a wrong result in a static destructor");
    static_cast<void>(std::fflush(stdout));
    std::_Exit(1);
  }
};
[[gnu::init_priority(101)]] const outside_main first_and_last;

bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // ends a child that waits for a lock which nobody will release
    try {
      std::_Exit(check() ? 0 : 1);
    } catch (...) {
      std::_Exit(2);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST_CASE("dyn works before main, and a static destructor checks it again after main") {
  CHECK(first_and_last.worked);
}

TEST_CASE("dyn works in the destructor of a thread_local") {
  bool worked = false;
  as_a_thread_ends([&] { worked = everything_works(first_and_last.f); });
  CHECK(worked);
}

TEST_CASE("dyn works in a child that was forked after an OpenMP team had run, and in that child's child") {
  const auto works = [] { return everything_works(first_and_last.f); };
  REQUIRE(works());
  CHECK(holds_in_child([&] { return works() && holds_in_child(works); }));
  CHECK(works());
}

TEST_CASE("linalg works in a forked child though Eigen was told to start teams") {
  const floats a = invertible({160, 160});
  Eigen::setNbThreads(2);
  const numbers wanted = values_of(dyn::linalg::inv(a));
  CHECK(holds_in_child([&] { return values_of(dyn::linalg::inv(a)) == wanted; }));
  Eigen::setNbThreads(0);
}

TEST_CASE("a body may fork, and both processes finish its graph") {
  const auto f = dyn::compile(function([](floats x) -> floats {
    const floats y = x * 2;
    CHECK(holds_in_child([&] { return static_cast<bool>(holds(y, {2, 4})); }));
    return y + 1;
  }));
  CHECK(holds(f(floats{1, 2}), {3, 5}));
}

TEST_CASE("a child finds no lock held, whatever another thread was doing at the fork") {
  const auto tuned = dyn::compile(function([](floats x) -> floats { return x * 2 + 1; }),
                                  {.dynamic = false, .mode = dyn::mode::max_autotune, .threads = 2});
  std::atomic<int> wrong = 0;
  const auto keep_doing = [](const std::function<void()>& work) {
    return std::jthread([work](const std::stop_token& stop) {
      while (!stop.stop_requested()) work();
    });
  };
  const std::jthread using_tables = keep_doing([&] { wrong += everything_works(first_and_last.f) ? 0 : 1; });
  // It holds its function's lock for nearly all its time, and starts teams meanwhile.
  const std::jthread tuning = keep_doing([&, length = 1 << 17]() mutable { tuned(dyn::ones({++length})); });
  for (int turn = 0; turn < (runs_in_full() ? 100 : 10); ++turn) {
    REQUIRE(holds_in_child(
        [&] { return holds(tuned(floats{1, 2}), {3, 5}) && everything_works(first_and_last.f); }));
  }
  CHECK(wrong == 0);
}
