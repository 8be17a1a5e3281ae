// The limits of graphs, caches and records.
#include <thread>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"
#include "table.hpp"

using namespace expect;

namespace {

using function = std::function<floats(floats)>;

floats plus_one(floats x) { return x + 1; }

floats incremented(floats x, std::int64_t times) {
  for (std::int64_t k = 0; k < times; ++k) x = x + 1;
  return x;
}

/// The passes over each tile that one statement with these operands takes.
template <std::size_t... K>
std::size_t steps_of_sum(std::index_sequence<K...> /*operands*/) {
  const floats x[] = {floats{K}...};
  const body fn = [&]() -> dyn::any_tensor { return floats((... + x[K])); };
  CHECK(holds(dyn::compile(fn)(), {(0 + ... + K)}));
  const auto report = dyn::explain(fn);
  CHECK(report.kernels == 1);
  return report.plans[0][0].steps;
}

}  // namespace

TEST_CASE("limits: the operands of an expression") {
  CHECK(stated("Operands of an expression") == 32);
  CHECK(steps_of_sum(std::make_index_sequence<32>{}) == 1);
  CHECK(steps_of_sum(std::make_index_sequence<33>{}) > 1);
}

TEST_CASE("limits: the ops in a graph") {
  const std::int64_t usual = stated("Ops in a graph"), most = stated("Ops in a graph", 1);
  const auto graphs_of = [](std::int64_t additions, std::int64_t products) {
    const body fn = [&]() -> dyn::any_tensor {
      floats x = incremented({0}, additions);
      for (std::int64_t k = 0; k < products; ++k) x = x * 1;
      return x;
    };
    const auto report = dyn::explain(dyn::compile(fn, {.backend = "eager"}));
    CHECK(report.breaks.empty());
    std::vector<std::int64_t> sizes;
    sizes.reserve(report.graphs.size());
    for (const dyn::graph& g : report.graphs) sizes.push_back(std::ssize(g.nodes()));
    return sizes;
  };
  CHECK(graphs_of(usual, 0) == std::vector{usual});
  CHECK(graphs_of(usual, most + 1) == std::vector{usual, most, std::int64_t{1}});
}

TEST_CASE("limits: the ops whose rule is changed at run time") {
  const std::int64_t limit = stated("Ops whose rule");
  strings names;
  for (std::int64_t k = 0; k <= limit; ++k) names.push_back(std::to_string(k));
  dyn::detail::op_overrides rules;  // the program's own would stay full
  for (std::int64_t k = 0; k < limit; ++k) rules.set(names[k], false);
  rules.set(names[0], true);
  CHECK(throws([&] { rules.set(names[limit], false); }, {"at most", std::to_string(limit)}));
  CHECK((rules.find(names[0]) == true && rules.find(names[limit - 1]) == false));
}

TEST_CASE("limits: the plans of a function, and its guard failures") {
  const std::int64_t plans = stated("Plans of a function"), failures = stated("Guard failures kept");
  const std::int64_t runs = stated("Compiles in a row", 1);  // cache hits that allow one more compile
  dyn::reset();
  const auto f = dyn::compile(function(plus_one), {.dynamic = false});
  for (std::int64_t length = 1; length <= plans + 1; ++length) {
    CHECK(f.stats().evictions == 0);
    for (std::int64_t run = 0; run <= runs; ++run) f(counting({length}));
    CHECK(std::ssize(f.guard_failures()) == std::min(length - 1, failures));
  }
  CHECK(f.stats().compiles == plans + 1);
  CHECK(f.stats().evictions == 1);
  CHECK(std::ssize(dyn::guard_failures()) == failures);
  CHECK(mentions(dyn::guard_failures().back().reason, {"now " + std::to_string(plans + 1)}));
}

TEST_CASE("limits: the ops in the plans of a function") {
  const std::int64_t ops = stated("Ops in a graph"), graphs = stated("Ops in the plans") / ops;
  CHECK(graphs * ops == stated("Ops in the plans"));
  const auto f = dyn::compile(incremented, {.dynamic = false, .backend = "eager"});
  for (std::int64_t length = 1; length <= graphs; ++length) f(counting({length}), ops);
  CHECK(f.stats().evictions == 0);
  CHECK(holds(f(floats{1}, 1), {2}));
  CHECK(f.stats().evictions == 1);
}

TEST_CASE("limits: the ops in the different graphs of one call") {
  const std::int64_t least = stated("Ops in the different", 1),
                     graphs = stated("Ops in the different") / least;
  // Each turn is a graph of its own.
  const auto f = dyn::compile(
      [](std::int64_t first, std::int64_t count) {
        for (std::int64_t turn = first; turn < first + count; ++turn) {
          const floats x = dyn::ones({1}), widened = expand(x, {turn + 2});
          dyn::graph_break();
        }
      },
      {.dynamic = false, .backend = "eager"});
  for (int call = 1; call <= 2; ++call) {
    f(0, graphs + 3);
    CHECK(f.stats().compiles == graphs);
    CHECK(f.stats().eager_graphs == 3 * call);
    CHECK(f.stats().evictions == 0);
  }
  f(graphs, 1);
  CHECK(f.stats().evictions == 1);
}

TEST_CASE("an identical call plans nothing again, however many different graphs it has") {
  const auto f = dyn::compile(dyn::grad([](const floats& rate) {
                                floats x = dyn::ones({}), speed = dyn::zeros({});
                                for (int turn = 0; turn < 16000; ++turn) {
                                  speed = speed - rate * sin(x) * 1e-3;
                                  x = x + speed * 1e-3;
                                }
                                return x;
                              }),
                              {.backend = "eager"});
  f(floats{2}[0]);
  const std::int64_t compiles = f.stats().compiles;
  f(floats{2}[0]);
  CHECK(f.stats().compiles == compiles);
  CHECK(f.stats().eager_graphs == 0);
}

TEST_CASE("limits: compiles in a row") {
  const std::int64_t limit = stated("Compiles in a row"), runs = stated("Compiles in a row", 1);
  const auto f = dyn::compile(function(plus_one), {.dynamic = false});
  for (std::int64_t length = 1; length <= limit; ++length) f(counting({length}));
  CHECK(f.stats().compiles == limit);
  for (std::int64_t run = 1; run < runs; ++run) f(floats{0});
  CHECK(f(counting({limit + 1}))[-1].item() == limit + 1);
  CHECK(f.stats().eager_graphs == 1);
  f(floats{0});
  f(counting({limit + 2}));
  CHECK(f.stats().compiles == limit + 1);
}

TEST_CASE("limits: the specialised plans of an executor") {
  const std::int64_t limit = stated("Specialised plans");
  const dyn::executor runner(
      dyn::export_graph(function(plus_one), dyn::dynamic_dims(floats{1, 2}, {0})).graph());
  for (std::int64_t length = 1; length <= limit; ++length) runner.run({counting({length})});
  CHECK(!runner.debug_state().fallback);
  CHECK(runner.run({counting({limit + 1})})[0].as<float>()[-1].item() == limit + 1);
  CHECK(runner.debug_state().fallback);
  CHECK(std::ssize(runner.debug_state().plans) == limit);
}

TEST_CASE("limits: the overlapping calls whose memory a function keeps") {
  const std::int64_t limit = stated("Overlapping calls");
  std::int64_t calls = 0, kept = 0;
  dyn::compiled<floats(floats)> f;
  f = dyn::compile(function([&](floats x) -> floats {
    kept += dyn::detail::this_thread.recording->context->slot != nullptr ? 1 : 0;
    return ++calls <= limit ? dyn::skip(std::ref(f))(x + 1) : floats(x + 1);
  }));
  CHECK(f(floats{0}).item() == limit + 1);
  CHECK(kept == limit);
}

TEST_CASE("limits: the buffers kept for a result") {
  const auto f = dyn::compile(function(plus_one), {.mode = dyn::mode::reduce_overhead});
  const floats x = counting({1000}), first = f(x);
  const auto plan_keeps_first = [&] {
    return holders(*dyn::detail::access::data(first).buffer->keeper) == 2;
  };
  std::vector<floats> others;
  while (std::ssize(others) + 1 < stated("Buffers kept")) others.push_back(f(x));
  CHECK(plan_keeps_first());
  f(x);
  CHECK(!plan_keeps_first());
  CHECK(first[-1].item() == 1000);
}

TEST_CASE("limits: the packed copies of a buffer") {
  const std::int64_t limit = stated("Packed copies");
  const floats x = dyn::ones({16, 64}), weight = dyn::ones({64, 96});
  const auto& copies = dyn::detail::access::data(weight).buffer->packed;
  for (std::int64_t view = 1; view <= limit + 1; ++view) {
    for (int use = 0; use < 3; ++use)
      CHECK(dyn::matmul(x, weight.index({dyn::slice(), dyn::slice(view, dyn::end)}))[0][0].item() == 64);
    std::int64_t count = 0;
    for (const auto* copy = copies.load(); copy != nullptr; copy = copy->next) ++count;
    CHECK(count == std::min(view, limit));
  }
}

TEST_CASE("limits: the small blocks that a thread keeps") {
  using dyn::detail::block_pool;
  const std::int64_t limit = stated("Small blocks"), bytes = stated("Small blocks", 1);
  CHECK(bytes == block_pool::largest);
  if (block_pool::most_kept == 0) return;  // under AddressSanitizer
  std::thread([&] {
    block_pool& pool = dyn::detail::small_blocks;
    pool.give(pool.take(bytes), bytes);  // the first use opens the pool
    std::vector<void*> blocks(limit + 1);
    for (void*& block : blocks) block = pool.take(bytes);
    for (void* block : blocks) pool.give(block, bytes);
    void* const latest_kept = pool.take(bytes);
    CHECK(latest_kept == blocks[limit - 1]);
    pool.give(latest_kept, bytes);
  }).join();
}

TEST_CASE("limits: the choices in a tuning cache") {
  const std::int64_t limit = stated("Choices in a tuning");
  const scratch_folder folder;
  std::string text = "dyn tuning cache 1\n";
  for (std::int64_t k = 1; k < limit; ++k) text += "0 " + std::to_string(k) + " 0\n";
  const std::string path = folder.write("cache", text).string();
  const auto f = dyn::compile(function(plus_one),
                              {.dynamic = false, .mode = dyn::mode::max_autotune, .tuning_cache = path});
  for (const bool is_past : {false, true}) {
    f(counting({is_past ? 7002 : 7001}));
    text = folder.read("cache");
    CHECK(std::count(text.begin(), text.end(), '\n') == 1 + limit);
    CHECK(!mentions(text, {" 0000000000000001 "}) == is_past);
  }
}

TEST_CASE("limits: the metrics of functions that were destroyed") {
  const std::int64_t limit = stated("Metrics of functions");
  dyn::reset();
  std::int64_t fewest = 2 * limit, most = 0;
  for (std::int64_t count = 1; count <= 4 * limit; ++count) {
    dyn::compile(body([] { return floats(); }))();
    const std::int64_t kept = std::ssize(dyn::compilation_metrics());
    fewest = count >= limit ? std::min(fewest, kept) : fewest;
    most = std::max(most, kept);
  }
  CHECK(fewest == limit);
  CHECK(most < 3 * limit);
}

TEST_CASE("limits: the events of a profiler") {
  const std::int64_t limit = stated("Events of a profiler");
  const dyn::profiler profile;
  for (std::int64_t k = 0; k <= limit; ++k) const dyn::record_function region("region");
  CHECK(std::ssize(profile.events()) == limit);
  CHECK(profile.rows().at(0).calls == limit + 1);
}
