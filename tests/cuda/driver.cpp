// The driver opens devices, keeps the user's context, honours lifetimes, and loses nothing when a call fails.
#include <sys/wait.h>

#include <numeric>
#include <thread>

#include "support.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
using dyn::device_error;

TEST_CASE_FIXTURE(on_double, "double: it notices each kind of mistake") {
  const auto device = cuda::open_driver(fake::sm_80), other = cuda::open_driver(fake::sm_90);
  const auto code = device->compile(kernel_source(*device), nullptr);
  const auto notices = [](const std::function<void()>& mistake, std::string_view rule) {
    throws(mistake, {});
    const strings broken = std::exchange(fake::seen.broken_rules, {});
    return mentions(broken.empty() ? "" : broken[0], {rule});
  };
  const auto launch = [&](std::initializer_list<std::uint64_t> words) {
    commands().add({code, nullptr, 1}, words).submit(*device);
  };
  const device_block x(*device, 64), foreign(*other, 64);
  const gpu::memory_handle freed = device_block(*device, 64).handle;
  CUdeviceptr address = 0;
  CHECK(notices([&] { cuMemAlloc(&address, 8); }, "no context"));
  CHECK(notices([&] { launch({x.handle, 0}); }, "size of the kernel's parameters"));
  CHECK(notices([&] { launch({x.handle, 17, 0}); }, "not in live device memory"));
  CHECK(notices([&] { launch({freed, 0, 0}); }, "not in live device memory"));
  CHECK(notices([&] { launch({foreign.handle, 0, 0}); }, "another context's"));
  CHECK(notices([&] { device->upload(x.handle, 60, &address, 8); }, "not in live device memory"));
  launch({x.handle, 0, 0});
  const cuda::context users(fake::sm_80);
  const cuda::context::scope current(users);
  CHECK(notices([&] { cuMemFree(x.handle); }, "queued work still uses it"));
}

TEST_CASE_FIXTURE(on_double, "driver: devices are listed, and an absent one says why") {
  CHECK(dyn::devices() == std::vector<dyn::device>{"cpu", "cuda", "cuda:1", "cuda:2"});
  CHECK(dyn::best_device() == dyn::device("cuda:0"));
  CHECK(dyn::device("cuda:1").description() == "Double of sm_90");
  const std::size_t objects = fake::live_objects();
  CHECK(throws<device_error>([] { dyn::device("cuda:3"); }, {"capability 2.0", "too old"}));
  CHECK(throws<device_error>([] { dyn::device("cuda:4"); }, {"no device \"cuda:4\"", "CUDA has 4"}));
  fake::wanted.driver_version = 11080;
  CHECK(throws<device_error>([] { cuda::open_driver(0); }, {"driver is for CUDA 11", "update the driver"}));
  fake::wanted.devices = 0;
  CHECK(throws<device_error>([] { cuda::open_driver(0); }, {"no device", "CUDA_VISIBLE_DEVICES"}));
  CHECK(cuda::count_devices() == 0);
  CHECK(fake::live_objects() == objects);
}

TEST_CASE_FIXTURE(on_double, "driver: any thread may call, and keeps its own context") {
  const cuda::context users(fake::sm_90);
  const auto f = dyn::compile([](const floats& x) -> floats { return softmax(x, 0) + sum(x); },
                              {.mode = dyn::mode::reduce_overhead});
  const auto use_device = [&] {
    const CUcontext before = current_context();
    for (int round = 0; round < 20; ++round) {
      const floats x = dyn::to(counting({3}) + round, "cuda");
      f(x);
      CHECK(holds(x, {round + 0.0L, round + 1.0L, round + 2.0L}));
    }
    CHECK(current_context() == before);
  };
  const std::jthread with_none(use_device), with_another([&] {
    const cuda::context::scope current(users);
    use_device();
  });
  use_device();
}

TEST_CASE_FIXTURE(leaving_nothing,
                  "driver: an upload's source can be reused at once, and a small upload does not wait") {
  const auto device = cuda::open_driver(fake::sm_80);
  constexpr std::size_t most = cuda::uploader::most_staged / sizeof(int);
  const auto arrives = [&](std::size_t count, std::size_t parts) {
    std::vector<int> wanted(count * parts), part(count), found(wanted.size());
    std::iota(wanted.begin(), wanted.end(), 1);
    const device_block memory(*device, wanted.size() * sizeof(int));
    fake::seen.calls.clear();
    for (std::size_t k = 0; k < parts; ++k) {
      std::copy_n(&wanted[k * count], count, part.begin());
      device->upload(memory.handle, k * count * sizeof(int), part.data(), count * sizeof(int));
      std::ranges::fill(part, 0);
    }
    const int waits = calls("cuStreamSynchronize");
    device->download(found.data(), memory.handle, 0, memory.bytes);
    CHECK((found == wanted));
    return waits;
  };
  fake::wanted.failure = {"cuMemAllocHost", CUDA_ERROR_OUT_OF_MEMORY};
  CHECK(arrives(5, 1) == 1);
  CHECK(arrives(5, 100) == 0);
  CHECK(arrives(most, 5) == 1);  // the buffer fills up once
  CHECK(arrives(most + 1, 2) == 2);
}

TEST_CASE_FIXTURE(leaving_nothing, "driver: queued work survives the release of its memory and its kernel") {
  const auto device = cuda::open_driver(fake::sm_80);
  const device_block lasting(*device, 64);
  commands()
      .add({device->compile(kernel_source(*device), nullptr), nullptr, 3}, {lasting.handle, 2, 7})
      .submit(*device);
  CHECK(calls("cuModuleUnload") == 1);
  CHECK((fake::seen.launches == std::vector<fake::launch>{{3, {lasting.handle, 2, 7}}}));

  const auto code = device->compile(kernel_source(*device), nullptr);
  commands().add({code, nullptr, 1}, {device_block(*device, 64).handle, 0, 0}).submit(*device);
  CHECK(calls("cuMemFree") == 1);
  CHECK(fake::seen.launches.size() == 2);
  CHECK(throws<device_error>(
      [&] { commands().add({code, nullptr, std::int64_t{1} << 32}, {lasting.handle, 0, 0}).submit(*device); },
      {"4294967296 blocks"}));
}

TEST_CASE_FIXTURE(leaving_nothing, "driver: a known architecture gets a cubin, and a newer one IEEE PTX") {
  const auto ampere = cuda::open_driver(fake::sm_80), hopper = cuda::open_driver(fake::sm_90),
             newer = cuda::open_driver(fake::newer_than_nvrtc);
  const std::string source =
      kernel_source(*ampere, "f32* x = x_memory; x[0] = x[1] * x[2] + x[3]; x[4] = sqrt(x[5]) / x[6];");
  std::string cubin, ptx;
  ampere->compile(source, &cubin);
  newer->compile(source, &ptx);
  CHECK(cubin.substr(1, 3) == "ELF");
  CHECK(ampere->load(cubin) != nullptr);
  CHECK(hopper->load(cubin) == nullptr);
  CHECK(ampere->facts.compiler != hopper->facts.compiler);
  CHECK(mentions(ptx, {"mul.rn.f32", "add.rn.f32", "sqrt.rn.f32", "div.rn.f32"}));
  CHECK_FALSE(mentions(ptx, {"fma."}));
  CHECK_FALSE(mentions(ptx, {".ftz"}));
  CHECK(throws<device_error>([&] { ampere->compile(kernel_source(*ampere, "no_such_name = 1;"), nullptr); },
                             {"failed to compile", "Double of sm_80", "no_such_name"}));
}

TEST_CASE_FIXTURE(leaving_nothing, "driver: a kernel on disk is loaded without NVRTC") {
  const scratch_folder folder;
  dyn::set_kernel_cache(folder.path);
  const auto device = cuda::open_driver(fake::sm_90);
  const std::string source = kernel_source(*device).substr(device->facts.dialect.size());
  for (int run = 0; run < 2; ++run) gpu::kernel_cache(*device).get(source);
  dyn::set_kernel_cache({});
  CHECK(calls("nvrtcCompileProgram") == 1);
  CHECK(calls("cuModuleLoadData") == 2);
}

TEST_CASE_FIXTURE(on_double, "driver: a program goes on after a failed compile, allocation or launch") {
  const floats x = dyn::to(floats{1, 2, 3}, "cuda");
  const auto f = dyn::compile([](const floats& in) -> floats { return in * in - in / 7; });
  const std::int64_t in_use = dyn::device_stats("cuda").bytes_in_use;
  fake::wanted.failure = {"nvrtcCompileProgram", NVRTC_ERROR_COMPILATION};
  CHECK(throws<device_error>([&] { f(x); }, {"NVRTC failed to compile"}));
  fake::wanted.failure = {"cuLaunchKernel", CUDA_ERROR_ILLEGAL_ADDRESS};
  CHECK(throws<device_error>([&] { f(x); }, {"launch a kernel", "CUDA_ERROR_ILLEGAL_ADDRESS"}));
  fake::wanted.failure = {"cuStreamSynchronize", CUDA_ERROR_ILLEGAL_ADDRESS};
  CHECK(throws<device_error>([&] { x.to_vector(); }, {"finish its work", "CUDA_ERROR_ILLEGAL_ADDRESS"}));
  dyn::empty_cache("cuda");
  fake::wanted.largest_allocation = 0;
  CHECK(throws<device_error>([&] { f(x); }, {"out of memory on Double of sm_80"}));
  fake::wanted = {};

  CHECK(dyn::device_stats("cuda").bytes_in_use == in_use);
  CHECK(holds(x, {1, 2, 3}));
  fake::seen.calls.clear();
  CHECK(f(x).device() == dyn::device("cuda"));
  CHECK(calls("cuLaunchKernel") == 1);
}

TEST_CASE_FIXTURE(on_double, "driver: a warm call only launches") {
  const floats x = dyn::to(counting({64, 64}), "cuda");
  const auto f = dyn::compile([](const floats& in) -> floats { return softmax(in * 2, 1); });
  f(x);
  fake::seen.calls.clear();
  f(x);
  CHECK((fake::seen.calls ==
         std::map<std::string, int>{{"cuCtxPushCurrent", 1}, {"cuLaunchKernel", 1}, {"cuCtxPopCurrent", 1}}));
}

/// Opens a driver and uses each part of it.
void use_everything(const std::string& binary) {
  const auto device = cuda::open_driver(fake::sm_80);
  const auto code = device->load(binary);
  const auto product = device->plan_product(small_product());
  const gpu::library_array images{dyn::dtype::float32, {1, 2, 1, 2}, {4, 2, 2, 1}, 16};
  const gpu::library_array pixel{dyn::dtype::float32, {1, 1, 1, 1}, {}, 16};
  const auto convolution =
      device->plan_convolution({.input = images, .weight = images, .output = pixel, .rounded_to = {}});
  const device_block x(*device, 64), workspace(*device, 8192);
  float number = 1;
  device->upload(x.handle, 0, &number, sizeof number);
  std::unique_ptr<gpu::replay_state> replay;
  for (const std::uint64_t offset : {8, 8, 12}) {
    commands work;
    if (code) work.add({code, nullptr, 1}, {x.handle, offset, 0}).add({code, nullptr, 1}, {x.handle, 0, 0});
    if (product) work.add({nullptr, product}, {x.handle, 0, x.handle, 4, x.handle, offset, workspace.handle});
    if (convolution)
      work.add({nullptr, convolution}, {x.handle, 0, x.handle, 4, x.handle, 8, workspace.handle});
    if (code) work.add({code, nullptr, 1}, {x.handle, 1, 0});
    work.submit(*device, &replay);
  }
  device->download(&number, x.handle, 0, sizeof number);
  device->synchronize_all();
}

/// Runs `program` once for each call that it makes, with that call failing. Gives the number of those runs.
int fail_each_call(const std::function<void()>& program) {
  fake::seen.calls.clear();
  program();
  const std::size_t objects = fake::live_objects();
  int tried = 0;
  for (const auto& counted : std::exchange(fake::seen.calls, {})) {
    const std::string& function = counted.first;
    // If a call that releases something fails, dyn cannot avoid the leak.
    const auto named = [&](std::string_view part) { return function.find(part) != std::string::npos; };
    if (named("Destroy") || named("Free") || named("Unload") || named("Release") || named("Current"))
      continue;
    for (int successes = 0; successes < counted.second; ++successes, ++tried) {
      CAPTURE(function);
      CAPTURE(successes);
      fake::wanted.failure = {function, 1, successes};
      try {
        program();
      } catch (const device_error& error) {
        CHECK(mentions(error.what(), {"failed to"}));
      }
      CHECK(fake::wanted.failure.function.empty());
      CHECK(fake::live_objects() == objects);
      CHECK(current_context() == nullptr);
    }
  }
  return tried;
}

TEST_CASE_FIXTURE(leaving_nothing,
                  "driver: whichever call fails, the error is dyn's and nothing is left behind") {
  std::string binary;
  const auto device = cuda::open_driver(fake::sm_80);
  CHECK(fail_each_call([&] { device->compile(kernel_source(*device), &binary); }) > 5);
  CHECK(fail_each_call([&] { use_everything(binary); }) > 100);
}

TEST_CASE_FIXTURE(on_double, "driver: objects that outlive the driver at exit make no call to it") {
  auto device = cuda::open_driver(fake::sm_80);
  {
    const device_block x(*device, 64), workspace(*device, 4096);
    std::unique_ptr<gpu::replay_state> replay;
    commands work;
    work.add({device->compile(kernel_source(*device), nullptr), nullptr, 1}, {x.handle, 0, 0});
    work.add({nullptr, device->plan_product(small_product())},
             {x.handle, 0, x.handle, 4, x.handle, 8, workspace.handle});
    for (int round = 0; round < 2; ++round) work.submit(*device, &replay);
    device->synchronize();
    REQUIRE(calls("cuGraphLaunch") == 1);
    fake::wanted.has_shut_down = true;
    fake::seen.calls.clear();
    CHECK(throws<device_error>([&] { work.submit(*device); }, {"enter its context"}));
  }
  device.reset();
  CHECK(fake::seen.calls.empty());
}

TEST_CASE_FIXTURE(on_double, "driver: a forked child gets an error, and never calls CUDA") {
  floats x = dyn::to(floats{1, 2, 3}, "cuda");
  dyn::synchronize("cuda");
  fake::seen.calls.clear();
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = throws<device_error>([&] { x.to_vector(); }, {"forked"}) &&
                            throws<device_error>([&] { floats(x / x - x); }, {"forked"});
    x = {};
    dyn::empty_cache("cuda");
    _exit(is_refused && cuda::count_devices() == 0 && fake::seen.calls.empty() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(holds(x, {1, 2, 3}));
}

}  // namespace
