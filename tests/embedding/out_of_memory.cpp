// Whichever allocation fails, std::bad_alloc reaches the caller, nothing leaks, and the next call is right.
#include <future>

#include "failing.hpp"

using namespace expect;

namespace {

using function = std::function<floats(floats)>;

floats wave(const dyn::shape& sizes) { return dyn::sin(counting(sizes)); }

floats normalised(floats x) {
  const floats y = x * 2 + 1;
  return dyn::softmax(y - dyn::sum(y, -1, true), -1) + dyn::flip(y, 0);
}

subject after_calls(int count, subject s) {
  for (int call = 0; call < count; ++call) s.call();
  return s;
}

/// Run plainly, on its first call, and on its second, which packs weights and makes no plan.
void check_function(const function& fn, const dyn::shape& sizes, const dyn::options& settings = {}) {
  const floats x = wave(sizes);
  CHECK(survives([&] { return subject{LATER(fn(x))}; }));
  for (const int calls : {0, 1}) {
    INFO("after ", calls, " calls");
    CHECK(survives([&] {
      return after_calls(calls, {[&x, f = dyn::compile(fn, settings)]() -> dyn::any_tensor { return f(x); }});
    }));
  }
}

/// `update` changes a tensor that nothing else holds.
subject updating(const std::function<floats(floats&)>& update, dyn::tensor_map passing = {}) {
  const auto variable = std::make_shared<floats>(wave({4, 4}));
  return {[=]() -> dyn::any_tensor { return update(*variable); },
          [=] { return dyn::tensor_map{{"x", *variable}}; },
          [=](const dyn::tensor_map& given) { *variable = given.at("x").as<float>(); }, std::move(passing)};
}

struct network {
  dyn::nn::linear up{3, 4}, down{4, 3};
  DYN_MODULE(network, up, down);
};

subject training(const std::function<body(body)>& wrap) {
  dyn::manual_seed(1);
  const network model;
  const dyn::optim::adam opt(dyn::parameters(model), {.lr = 0.1});
  const floats x = wave({2, 3});
  const longs labels{2, 0};
  const body step = [=]() -> dyn::any_tensor {
    opt.zero_grad();
    const floats loss = dyn::cross_entropy(model.down(dyn::sin(model.up(x))), labels);
    loss.backward();
    opt.step();
    return dyn::detach(loss);
  };
  const auto state = [=] {
    dyn::tensor_map all = dyn::state_dict(model);
    all.merge(dyn::state_dict(opt));
    return all;
  };
  return {wrap(step), state, [=](const dyn::tensor_map& given) {
            dyn::load_state_dict(model, given, false);
            dyn::load_state_dict(opt, given, false);
          }};
}

}  // namespace

TEST_CASE("out of memory: eager ops, a first call and a warm one") { check_function(normalised, {3, 5}); }

TEST_CASE("out of memory: compile itself, a recompile, and reset") {
  const floats x = wave({3, 5}), y = wave({4, 6});
  CHECK(survives([&] { return subject{LATER(dyn::compile(function(normalised), {.dynamic = true})(x))}; }));
  CHECK(survives([&] {
    const auto f = dyn::compile(function(normalised));
    f(x);
    return subject{[&y, f]() -> dyn::any_tensor {
      const floats result = f(y);
      dyn::reset();
      return result;
    }};
  }));
}

TEST_CASE("out of memory: breaks, and an opaque callable") {
  const auto opaque = dyn::allow_in_graph([](const floats& x) -> floats { return x * 2; }, "doubled");
  check_function(
      [&](floats x) -> floats {
        floats y = x * 2;
        if (dyn::sum(y).item() > 100) return y;
        dyn::graph_break();
        return opaque(y + x) + y;
      },
      {3, 5});
}

TEST_CASE("out of memory: each mode and back end") {
  const floats weight = wave({20, 20});
  const function fn = [&](floats x) -> floats { return dyn::matmul(x * 2, weight) + 1; };
  const dyn::backend forwarding = dyn::lookup_backend("fused");
  const dyn::options all[] = {{.mode = dyn::mode::reduce_overhead},
                              {.mode = dyn::mode::max_autotune},
                              {.passes = {{"kernel-mm", false}}},
                              {.backend = "eager"},
                              {.backend = "accuracy"},
                              {.backend = forwarding}};
  for (const dyn::options& settings : all) {
    INFO("options ", &settings - all);
    check_function(fn, {20, 20}, settings);
  }
}

TEST_CASE("out of memory: a kernel that is being tuned") {
  std::int64_t length = 4096;  // a new one each time, since a process times equal kernels once
  CHECK(survives([&] {
    const floats x = dyn::ones({++length});
    const auto f = dyn::compile(function([](floats y) -> floats { return y * 2 + 1; }),
                                {.mode = dyn::mode::max_autotune});
    return subject{[=]() -> dyn::any_tensor { return f(x)[7]; }};
  }));
}

TEST_CASE("out of memory: a product and a convolution, as their weights are packed") {
  const floats x = wave({16, 64}), image = wave({1, 4, 6, 6});
  for (const int calls : {0, 1}) {
    CHECK(survives([&] {
      const body product = [&x, w = wave({64, 48})]() -> dyn::any_tensor { return dyn::matmul(x, w) + 1; };
      return after_calls(calls, {dyn::compile(product)});
    }));
    CHECK(survives([&] {
      const body layer = [&image, w = wave({8, 4, 3, 3})]() -> dyn::any_tensor {
        return dyn::conv2d(image, w) + 1;
      };
      return after_calls(calls, {dyn::compile(layer)});
    }));
  }
}

TEST_CASE("out of memory: updates in place") {
  const std::function<floats(floats&)> updates[] = {
      [](floats& x) -> floats { return dyn::sum(x += 1); },
      [](floats& x) -> floats { return dyn::sum(x.set({0}, x[1] * 2)); },
      [](floats& x) -> floats { return dyn::sum(x = dyn::matmul(x, x) + x); }};
  for (const auto& update : updates) {
    INFO("update ", &update - updates);
    CHECK(survives([&] { return updating(update); }));
    for (const int calls : {0, 1})
      CHECK(survives([&] { return after_calls(calls, updating(dyn::compile(update))); }));
  }
}

TEST_CASE("out of memory: a variable that is assigned twice keeps the last value that was computed") {
  const std::function<floats(floats&)> twice = [](floats& x) -> floats {
    x = x + 1;
    x = dyn::matmul(x * 2, wave({4, 4}));
    return dyn::sum(x);
  };
  CHECK(survives([&] { return updating(dyn::compile(twice), {{"x", wave({4, 4}) + 1}}); }));
}

TEST_CASE(
    "out of memory: a variable that shares its new value with another is right, or refuses to be read") {
  floats state;
  const auto f = dyn::compile(body([&]() -> dyn::any_tensor {
    const floats next = state + 1;
    state = next;
    return next;
  }));
  int refusals = 0;
  as_a_thread_ends([&] {
    bool goes_on = true;
    for (long which = 0; goes_on; ++which) {
      state = {1, 2};
      f.reset();
      heap::fail_at(which, true);
      try {
        f();
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): what is left is the point
      }
      goes_on = heap::stop_failing() > which;
      if (throws([&] { state.to_vector(); }, {"never computed"}))
        ++refusals;
      else
        CHECK((holds(state, {1, 2}) || holds(state, {2, 3})));
    }
  });
  CHECK(refusals > 0);
}

TEST_CASE("out of memory: into, with a target that is an argument and one that is empty") {
  for (const int calls : {0, 1}) {
    CHECK(survives([&] {
      const auto f = dyn::compile([](const floats& p) { return std::tuple(p * 2 + 1, dyn::flip(p, 0)); });
      const auto arrays = std::make_shared<std::array<std::vector<float>, 2>>();
      auto& [p, q] = *arrays;
      p = {1, 2, 3};
      for (int call = 0; call < calls; ++call) f.into(std::tie(p, q), p);
      q = std::vector<float>();
      const auto call = [=]() -> dyn::any_tensor {
        f.into(std::tie(arrays->front(), arrays->back()), arrays->front());
        return {};
      };
      const auto state = [=] {
        return dyn::tensor_map{{"p", dyn::from(arrays->front())}, {"q", dyn::from(arrays->back())}};
      };
      return subject{call, state, [=](const dyn::tensor_map& given) {
                       *arrays = {given.at("p").as<float>().to_vector(), {}};
                     }};
    }));
  }
}

TEST_CASE("out of memory: an array that the body returns, and so is copied") {
  const std::vector<float> array{1, 2, 3, 4};
  CHECK(survives([&] {
    const auto f = dyn::compile(function([](floats x) { return dyn::flip(x, 0); }));
    return subject{[&array, f]() -> dyn::any_tensor { return f(array); }};
  }));
}

TEST_CASE("out of memory: a training step") {
  CHECK(survives([] { return training([](body step) { return step; }); }));
  for (const int calls : {0, 2})
    CHECK(
        survives([&] { return after_calls(calls, training([](body step) { return dyn::compile(step); })); }));
}

TEST_CASE("out of memory: a backward pass after its compiled call, and dyn::grad") {
  const floats x = wave({3, 5});
  const function loss = [](floats y) -> floats { return dyn::sum(dyn::sin(y * 2) * y); };
  CHECK(survives([&] {
    return subject{[&x, f = dyn::compile(loss)]() -> dyn::any_tensor {
      floats leaf = x;
      f(leaf.set_requires_grad(true)).backward();
      return leaf.grad();
    }};
  }));
  check_function(dyn::grad(loss), {3, 5});
}

TEST_CASE("out of memory: a variable that keeps its old value is not differentiated as the new one") {
  int refused = 0;
  for (long which = 0, failed = 1; failed != 0; ++which) {
    floats w{2};
    floats h = w.set_requires_grad(true) * 3;
    const auto step = dyn::compile(std::function<void()>([&] { h = h * w; }));
    try {
      heap::fail_at(which, true);
      step();
      failed = 0;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): what is left is checked below
    }
    heap::stop_failing();
    if (throws([&] { h.backward(); }, {"call that failed", "detach"}))
      ++refused;
    else
      CHECK(w.grad().item() == (h.item() == 6 ? 3 : 12));
  }
  CHECK(refused > 0);
}

TEST_CASE("out of memory: export, and the executor") {
  const function looped = [](floats x) -> floats {
    return dyn::for_loop(2, [](const longs& /*turn*/, const floats& y) -> floats { return y * 2; }, x + 1);
  };
  const floats x = wave({3, 5});
  CHECK(survives([&] { return subject{LATER(dyn::export_graph(looped, dyn::dynamic_dims(x, {0}))(x))}; }));
  const dyn::graph g = dyn::export_graph(function(normalised), dyn::dynamic_dims(x, {0})).graph();
  for (const int calls : {0, 1}) {
    CHECK(survives([&] {
      return after_calls(calls, {[&x, runner = dyn::executor(g)] { return runner.run_async({x}).get()[0]; }});
    }));
  }
}

TEST_CASE("out of memory: explain and the profiler") {
  const floats x = wave({3, 5});
  CHECK(survives([&] {
    return subject{[&]() -> dyn::any_tensor {
      const dyn::profiler profile;
      const dyn::record_function region("a label too long to be held in place");
      return dyn::full<float>({}, dyn::explain(function(normalised), x).kernels);
    }};
  }));
}

TEST_CASE("out of memory: in one of four callers of a function") {
  const floats x = wave({3, 5});
  CHECK(survives([&] {
    return subject{[&x, f = dyn::compile(function(normalised))]() -> dyn::any_tensor {
      std::future<floats> results[4];
      for (auto& each : results) each = std::async(std::launch::async, [&] { return f(x); });
      floats total = results[0].get();
      for (auto& each : std::span(results).subspan(1)) total += each.get();
      return total;
    }};
  }));
}

TEST_CASE("out of memory: inside Eigen's decompositions") {
  const floats tall = invertible({2, 13, 13}).index({dyn::slice(), dyn::slice(), dyn::slice(1, dyn::end)});
  CHECK(survives([&] { return subject{LATER(dyn::linalg::svd(tall).S)}; }));
}

TEST_CASE("out of memory: in and around an OpenMP team") {
  const floats batch = invertible({8, 24, 24}), large = wave({1 << 17});
  const body work = [&]() -> dyn::any_tensor {
    const dyn::num_threads team(2);
    dyn::detail::shareable_cycles = dyn::detail::first_team_cycles;
    return dyn::sum(dyn::linalg::inv(batch)) + dyn::sum(dyn::sin(large));
  };
  CHECK(survives([&] { return subject{work}; }));
  CHECK(survives([&] { return after_calls(1, {dyn::compile(work)}); }));
}
