// Runs on two ranks: averaged half batches against one rank's whole batches, and ranks that disagree.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <dyn/mpi.hpp>
#include <iostream>

#include "nn/recorded.hpp"

namespace {

using namespace recorded;
using dyn::mpi::data_parallel;

int rank = 0;

struct net {
  dyn::nn::linear up{6, 16}, down{16, 3};
  dyn::buffer<std::int64_t> mark = longs{rank};
  DYN_MODULE(net, up, down, mark);
};

/// With `sync`, this rank takes its half of each batch.
struct trainer {
  net model;
  std::optional<data_parallel> sync;
  dyn::optim::sgd opt{dyn::parameters(model), {.lr = 0.2, .momentum = 0.9}};
  int batch = 0;
  body step = [this]() -> dyn::any_tensor {
    const dyn::slice rows = sync ? dyn::slice(2 * rank, 2 * rank + 2) : dyn::slice();
    opt.zero_grad();
    const floats scores = model.down(dyn::tanh(model.up(wave(batch++, {4, 6})[rows])));
    const floats loss = dyn::cross_entropy(scores, longs{0, 2, 1, 2}[rows]);
    loss.backward();
    if (sync) sync->average_gradients();
    opt.step();
    return sync ? sync->average(loss) : loss;
  };
};

TEST_CASE("two ranks on half batches match one rank on whole batches") {
  // The parameters take 384, 64, 192 and 12 bytes.
  for (const auto& [bucket_bytes, buckets] : {std::pair{1U, 4}, {300U, 2}, {1000U, 1}}) {
    for (const bool compiles : {false, true}) {
      CAPTURE(compiles);
      dyn::manual_seed(0);
      trainer whole;
      whole.model.mark.assign({0});
      dyn::manual_seed(rank);
      trainer half;
      half.sync.emplace(half.model, dyn::mpi::data_parallel_options{.bucket_bytes = bucket_bytes});
      CHECK(agree(dyn::state_dict(half.model), dyn::state_dict(whole.model), 0));

      const auto compiled = dyn::compile(half.step, {.fullgraph = true});
      std::size_t early_compiles = 0;
      for (int k = 0; k < 20; ++k) {
        CHECK(holds(compiles ? compiled() : half.step(), {}, values_of(whole.step()), 1e-4));
        if (k == 1) early_compiles = compiled.stats().compiles;
      }
      CHECK(agree(dyn::state_dict(half.model), dyn::state_dict(whole.model), 1e-5));
      CHECK(compiled.stats().compiles == early_compiles);
      const auto reduces = [](const dyn::graph& g) { return g.ops() == strings{"all_reduce"}; };
      CHECK(std::ranges::count_if(dyn::explain(half.step).graphs, reduces) == buckets + 1);
    }
  }
}

TEST_CASE("a missing gradient counts as zeros, and a frozen parameter gets none") {
  struct mixed {
    dyn::parameter<float> wide{0, 0}, frozen{0};
    dyn::parameter<dyn::bfloat16> narrow = dyn::cast<dyn::bfloat16>(floats{0});
    DYN_MODULE(mixed, wide, frozen, narrow);
  } const model;
  model.frozen.set_requires_grad(false);
  const data_parallel sync(model);
  if (rank == 0) model.wide.set_grad({2, 6});
  if (rank == 1) model.narrow.set_grad(dyn::cast<dyn::bfloat16>(floats{8}));
  dyn::compile(body([&] { return sync.average_gradients(), floats(); }), {.fullgraph = true})();
  CHECK(holds(model.wide.grad(), {1, 3}));
  CHECK(holds(model.narrow.grad(), {4}));
  CHECK_FALSE(model.frozen.has_grad());
  model.frozen.set_requires_grad(true);
  CHECK(throws([&] { sync.average_gradients(); }, {"frozen was frozen"}));
}

/// Like an ONNX model, it does not say at compile time that it holds doubles.
struct from_file {
  dyn::parameter<double> weight{dyn::tensor<double>{1}};
  using dyn_parameter_type = dyn::parameter<float>;
  void dyn_visit(const std::string& key, dyn::detail::module_visitor& visitor) const {
    dyn::detail::visit_state(weight, key + "weight", visitor);
  }
  floats operator()(const floats& x) const { return x; }
};

TEST_CASE("parameters whose type only a file knows are averaged, in a sequential too") {
  const from_file alone, layer;
  for (const auto& [sync, model] : {std::pair{data_parallel(alone), alone},
                                    {data_parallel(dyn::nn::sequential(std::cref(layer))), layer}}) {
    model.weight.set_grad(dyn::tensor<double>{2.0 * rank});
    sync.average_gradients();
    CHECK(model.weight.grad().item() == 1);
  }
}

TEST_CASE("each collective runs once, whatever one rank's graph does with it") {
  const data_parallel sync((net()));
  const floats x{2.0F * rank};
  const body unused = [&] {
    sync.average(x);
    return sync.average(x);
  };
  const body fails = [&] {
    const floats mean = sync.average(x);
    return floats(dyn::index_select(x, 0, dyn::cast<std::int64_t>(mean)));
  };
  CHECK(holds(rank == 0 ? dyn::compile(unused)() : unused(), {1}));
  CHECK(throws<dyn::index_error>(rank == 0 ? body(dyn::compile(fails)) : fails, {"out of range"}));
  CHECK(holds(sync.average(x * 5), {5}));
}

TEST_CASE("a communicator picks the ranks") {
  const data_parallel alone(net(), {.communicator = MPI_COMM_SELF});
  CHECK(alone.size() == 1);
  CHECK(holds(alone.average(floats{1.0F * rank}), {1.0F * rank}));
  CHECK(throws([] { data_parallel(net(), {.communicator = MPI_COMM_NULL}); }, {"MPI_COMM_NULL"}));
}

TEST_CASE("every rank throws if the models differ") {
  const auto refuses = [](const std::function<void(net&)>& change, words wanted) {
    net model;
    if (rank == 1) change(model);
    return throws([&] { const data_parallel sync(model); }, wanted);
  };
  CHECK(refuses([](net& m) { m.down = {16, 4}; },
                {"rank 0 has the parameter down.weight of float32[3, 16]", "[4, 16]"}));
  CHECK(refuses([](net& m) { m.up.bias = {}; }, {"up.bias", "rank 1 has the parameter down.weight"}));
  CHECK(refuses([](net& m) { m.mark = {}; }, {"the buffer mark", "rank 1 has no more state"}));
  CHECK(refuses([](net& m) { m.up.bias.set_requires_grad(false); }, {"frozen parameter up.bias"}));
  CHECK(refuses([](net& m) { m.down.bias = m.up.bias; }, {"up.bias = down.bias"}));
  CHECK(throws([] { data_parallel(net(), {.bucket_bytes = 100U + rank}); }, {"bucket_bytes = 101"}));
  const auto of_two_types = [] {
    rank == 0 ? data_parallel(dyn::buffer<float>{1}) : data_parallel(dyn::buffer<std::int32_t>{1});
  };
  CHECK(throws(of_two_types, {"float32[1]", "int32[1]"}));
}

TEST_CASE("an environment leaves MPI running if it did not start it") {
  CHECK(dyn::mpi::environment().size() == 2);
  CHECK(data_parallel(net()).rank() == rank);
}

TEST_CASE("a rank gets its part of each core that it may use") {
  using dyn::detail::part_of_cores;
  CHECK(part_of_cores({1, 1, 1, 1}, {4, 4, 4, 4}) == 0.25);
  CHECK(part_of_cores({1, 1, 0, 0}, {1, 1, 1, 1}) == 1);  // each rank is bound to its own
  CHECK(part_of_cores({1, 1, 0, 0}, {2, 2, 1, 0}) == 0.5);
  CHECK(part_of_cores({1, 1}, {2, 1}) == 0.75);
}

#ifdef _OPENMP
TEST_CASE("two ranks that may both use every core take half of them each") {
  const int cores = std::min(omp_get_num_procs(), dyn::detail::system::cpu_quota());
  CHECK(dyn::detail::available_threads() == std::max(1, cores / 2));
  const dyn::num_threads chosen(3);
  CHECK(dyn::detail::available_threads() == 3);
}
#endif

}  // namespace

/// With the argument "fail", rank 1 throws while rank 0 waits for it.
int main(int argc, char** argv) {
  if (!throws([] { const data_parallel early((net())); }, {"MPI is not running"})) return 2;
  try {
    const dyn::mpi::environment mpi;
    rank = mpi.rank();
    if (argc != 2 || argv[1] != std::string_view("fail")) return doctest::Context(argc, argv).run();
    if (rank == 1) throw std::runtime_error("rank 1 has failed");
    const data_parallel waits((net()));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
