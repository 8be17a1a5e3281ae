// Each way that work on a device can fail gives a clear error, and loses nothing.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "agree.hpp"
#include "support/scratch_folder.hpp"

namespace {
using namespace expect;

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const dyn::index_error& error) {
    return error.what();
  }
  return {};
}

TEST_CASE("a bad index throws the CPU's error, and leaves what the call would have updated") {
  const auto pick = [](floats& total, const longs& at) { total += dyn::index_select(total * 2, 0, at); };
  floats on_cpu{1, 2, 3}, total = dyn::to(on_cpu, test_device());
  const longs bad{0, 1'000'000'000'000, -1}, moved = dyn::to(bad, test_device());
  const std::string wanted = error_of([&] { pick(on_cpu, bad); });
  REQUIRE(mentions(wanted, {"1000000000000"}));
  CHECK(error_of([&] { pick(total, moved); }) == wanted);
  const auto f = dyn::compile([&](const longs& at) { pick(total, at); });
  CHECK(mentions(error_of([&] { f(moved); }), {wanted}));
  CHECK(holds(total, {1, 2, 3}));
  f(dyn::to(longs{2, 1, 0}, test_device()));
  CHECK(holds(total, {7, 6, 5}));
}

TEST_CASE("running out of device memory throws, and loses nothing") {
  floats x = dyn::to(floats{1, 2}, test_device());
  const auto huge = [&](std::int64_t rows) {
    return floats(dyn::expand(x, {rows, 2}) + dyn::rand<float>({rows, 2}));
  };
  const dyn::default_device there(test_device());
  const std::int64_t held = dyn::device_stats(test_device()).bytes_in_use;
  CHECK(throws<dyn::device_error>([&] { huge(std::int64_t{1} << 37); }, {"out of memory", "bytes"}));
  CHECK(throws<dyn::device_error>([&] { dyn::compile(huge)(std::int64_t{1} << 37); }, {"out of memory"}));
  CHECK(dyn::device_stats(test_device()).bytes_in_use == held);
  CHECK(holds(x, {1, 2}));
}

TEST_CASE("freed memory is kept for the next tensor, until the cache is emptied") {
  const auto cached = [] { return dyn::device_stats(test_device()).bytes_cached; };
  dyn::empty_cache(test_device());
  dyn::to(counting({1000}), test_device());
  CHECK(cached() == 4096);
  {
    const floats again = dyn::to(counting({1010}), test_device());
    CHECK(cached() == 0);
  }
  dyn::empty_cache(test_device());
  CHECK(cached() == 0);
}

TEST_CASE("a kernel that does not compile gives the compiler's words") {
  dyn::detail::gpu::device_context& context = dyn::detail::gpu::context_of("the test", test_device());
  CHECK(throws<dyn::device_error>([&] { context.kernels.get("KERNEL dyn_kernel() { no_such_name = 1; }"); },
                                  {"compile", "no_such_name"}));
}

TEST_CASE("kernels are kept on disk if a folder is named, and a damaged file is compiled again") {
  const scratch_folder folder;
  dyn::set_kernel_cache(folder / "kernels");
  const auto compiles = [] {
    dyn::detail::gpu::kernel_cache fresh(*dyn::detail::gpu::context_of("the test", test_device()).hardware);
    CHECK(fresh.get("KERNEL dyn_kernel(GLOBAL i32* x) { x[THREAD] = 1; }") != nullptr);
    return fresh.compiles();
  };
  CHECK(compiles() == 1);
  CHECK(compiles() == 0);
  for (const auto& file : std::filesystem::directory_iterator(folder / "kernels"))
    std::filesystem::resize_file(file, file.file_size() - 1);
  CHECK(compiles() == 1);
  CHECK(compiles() == 0);
  dyn::set_kernel_cache({});
  CHECK(compiles() == 1);
}

TEST_CASE("a forked child is told that it cannot use its parent's device") {
  const floats x = dyn::to(floats{1, 2}, test_device());
  dyn::synchronize(test_device());
  const pid_t child = fork();
  if (child == 0) _exit(throws<dyn::device_error>([&] { x.to_vector(); }, {"fork"}) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("several threads call one function on one device") {
  const auto f = dyn::compile([](const floats& x, float step) { return dyn::cumsum(x * step, 0) + 1; });
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads;
    for (int step = 1; step <= 4; ++step) {
      threads.emplace_back([&, step] {
        for (int call = 0; call < 20; ++call) {
          const floats y = f(dyn::to(floats{1, 2}, test_device()), static_cast<float>(step));
          wrong += holds(y, {1.0 + step, 1.0 + 3 * step}) ? 0 : 1;
        }
      });
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
