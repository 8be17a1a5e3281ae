// Repeated commands are launched as a CUDA graph, which always does what plain launches would.
#include "support.hpp"

namespace {

using namespace expect;

struct replaying : leaving_nothing {
  /// Submits a launch for each number, and checks that just those run. Gives whether they went as a graph.
  bool goes_as_graph(const std::vector<std::uint64_t>& numbers, unsigned groups_of_last = 1) {
    commands work;
    std::vector<fake::launch> wanted;
    for (const std::uint64_t& number : numbers) {
      const unsigned groups = &number == &numbers.back() ? groups_of_last : 1;
      work.add({code, nullptr, groups}, {x.handle, 0, number});
      wanted.push_back({groups, {x.handle, 0, number}});
    }
    const int before = calls("cuGraphLaunch");
    work.submit(*device, &replay);
    device->synchronize();
    CHECK((std::exchange(fake::seen.launches, {}) == wanted));
    return calls("cuGraphLaunch") > before;
  }

  std::unique_ptr<gpu::driver> device = cuda::open_driver(fake::sm_90);
  std::shared_ptr<const gpu::kernel> code = device->compile(kernel_source(*device), nullptr);
  device_block x{*device, 64};
  std::unique_ptr<gpu::replay_state> replay;
};

TEST_CASE_FIXTURE(replaying, "graphs: one is built for the second call, and only changed nodes are updated") {
  CHECK_FALSE(goes_as_graph({1, 2, 3, 4}));
  CHECK(goes_as_graph({1, 2, 3, 4}));
  CHECK(goes_as_graph({1, 2, 3, 4}));
  CHECK(calls("cuGraphExecKernelNodeSetParams") == 0);
  CHECK(goes_as_graph({1, 9, 3, 4}));
  CHECK(goes_as_graph({1, 2, 3, 4}, 5));
  CHECK(calls("cuGraphExecKernelNodeSetParams") == 3);
  CHECK(calls("cuGraphInstantiateWithFlags") == 1);
  CHECK(calls("cuLaunchKernel") == 4);
}

TEST_CASE_FIXTURE(replaying, "graphs: none is used while the kernels' arguments keep changing") {
  for (std::uint64_t k = 0; k < 4; ++k) CHECK_FALSE(goes_as_graph({k, k, k}));
  CHECK(calls("cuGraphCreate") == 0);
  CHECK(goes_as_graph({3, 3, 3}));
  CHECK_FALSE(goes_as_graph({4, 4, 4}));
  CHECK(goes_as_graph({4, 4, 4}));
  CHECK(calls("cuGraphCreate") == 1);
  for (int round = 0; round < 3; ++round) CHECK_FALSE(goes_as_graph({1}));
}

TEST_CASE_FIXTURE(replaying, "graphs: rebuilds become rarer while the list of commands keeps changing") {
  for (int round = 0; round < 60; ++round) goes_as_graph(std::vector<std::uint64_t>(2 + round / 3 % 2, 7));
  CHECK(calls("cuGraphCreate") == 2);
  for (int round = 0; round < 4; ++round) goes_as_graph({1, 2, 3, 4});
  CHECK(goes_as_graph({1, 2, 3, 4}));
}

TEST_CASE_FIXTURE(replaying, "graphs: if CUDA refuses to build or update one, the work still runs once") {
  goes_as_graph({1, 2});
  fake::wanted.failure = {"cuGraphInstantiateWithFlags", CUDA_ERROR_OUT_OF_MEMORY};
  CHECK_FALSE(goes_as_graph({1, 2}));
  CHECK_FALSE(goes_as_graph({1, 2}));
  CHECK(goes_as_graph({1, 2}));
  fake::wanted.failure = {"cuGraphExecKernelNodeSetParams", CUDA_ERROR_INVALID_VALUE};
  CHECK_FALSE(goes_as_graph({1, 3}));
  CHECK(calls("cuGraphExecDestroy") == 1);
}

TEST_CASE_FIXTURE(replaying, "graphs: a queued one survives its state and its kernels") {
  commands work;
  work.add({code, nullptr, 1}, {x.handle, 0, 1}).add({std::move(code), nullptr, 1}, {x.handle, 0, 2});
  for (int round = 0; round < 2; ++round) work.submit(*device, &replay);
  work = {};
  CHECK(calls("cuModuleUnload") == 0);
  replay.reset();
  CHECK(calls("cuModuleUnload") == 1);
  CHECK(fake::seen.launches.size() == 4);
}

TEST_CASE_FIXTURE(on_double, "graphs: reduce_overhead replays library calls on new arguments") {
  const floats w = small_numbers({128, 128}, 1), on_device = dyn::to(w, "cuda");
  const auto f =
      dyn::compile([&](const floats& x) -> floats { return matmul(matmul(x, on_device), on_device); },
                   {.mode = dyn::mode::reduce_overhead});
  std::vector<floats> arguments(4);  // each has an address of its own
  for (int k = 0; k < 4; ++k) arguments[k] = dyn::to(small_numbers({128, 128}, k), "cuda");
  for (const int k : {0, 0, 1, 2, 3})
    CHECK(holds(f(arguments[k]), {128, 128}, values_of(matmul(matmul(small_numbers({128, 128}, k), w), w))));
  CHECK(calls("cuGraphInstantiateWithFlags") == 1);
  CHECK(calls("cuGraphLaunch") == 4);
  CHECK(calls("cuGraphExecChildGraphNodeSetParams") == 3);
}

TEST_CASE_FIXTURE(on_double, "graphs: a warm training step is one launch of a graph") {
  dyn::nn::linear layer(16, 16);
  dyn::to(layer, "cuda");
  dyn::optim::adam optimizer(dyn::parameters(layer));
  const auto step = dyn::compile(
      [&](const floats& x) -> floats {
        optimizer.zero_grad();
        const floats loss = sum(layer(layer(layer(x))));
        loss.backward();
        optimizer.step();
        return loss;
      },
      {.mode = dyn::mode::reduce_overhead});
  floats loss;
  for (int round = 0; round < 12; ++round) {
    if (round == 6) fake::seen.calls.clear();
    loss = step(dyn::to(small_numbers({8, 16}, round), "cuda"));
  }
  CHECK(calls("cuGraphLaunch") == 6);
  CHECK(calls("cuLaunchKernel") + calls("cuGraphCreate") + calls("cuMemAlloc") +
            calls("cuStreamSynchronize") ==
        0);
}

}  // namespace
