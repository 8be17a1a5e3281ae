// What a call allocates, counted by replacing operator new.
#include <doctest/doctest.h>
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <dyn/dyn.hpp>
#include <thread>

namespace {

using floats = dyn::tensor<float>;

constexpr std::int64_t side = 1024;
constexpr std::size_t large = side * side * sizeof(float) / 8;
std::atomic<long> allocations, large_allocations, blocks_alive, bytes_allocated, bytes_alive,
    most_bytes_alive;

void* counted(void* block, std::size_t bytes) {
  if (block == nullptr) throw std::bad_alloc();
  ++allocations;
  ++blocks_alive;
  bytes_allocated += static_cast<long>(bytes);
  bytes_alive += static_cast<long>(malloc_usable_size(block));
  most_bytes_alive = std::max(most_bytes_alive.load(), bytes_alive.load());
  if (bytes >= large) ++large_allocations;
  return block;
}

[[gnu::noinline]] void release(void* block) {
  if (block != nullptr) --blocks_alive;
  bytes_alive -= static_cast<long>(malloc_usable_size(block));
  std::free(block);
}

long growth(const std::atomic<long>& counter, const std::function<void()>& action) {
  const long before = counter;
  action();
  return counter - before;
}

/// In MiB, above what was alive before.
long peak_of(const std::function<void()>& action) {
  const long before = most_bytes_alive = bytes_alive.load();
  action();
  return (most_bytes_alive - before) >> 20;
}

floats chain(const floats& x) {
  const floats a = x * 2 + 1;
  const floats b = a * a;
  return b - x;
}

}  // namespace

// ThreadSanitizer's runtime defines these itself. None of this file's cases runs under it.
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if !__has_feature(thread_sanitizer)
void* operator new(std::size_t bytes) { return counted(std::malloc(bytes + 1), bytes); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  const auto step = static_cast<std::size_t>(alignment);
  return counted(std::aligned_alloc(step, (bytes / step + 1) * step), bytes);
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return operator new(bytes); }
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  release(block);
}
#endif

TEST_CASE("a warm into allocates nothing") {
  const std::function<floats(const floats&)> bodies[] = {
      chain,
      [](const floats& x) { return x; },
      [](const floats& x) { return flip(x, 0) * 2; },
      [](const floats& x) { return softmax(reshape(x, {8, -1}), 0); },
      [](const floats& x) { return x - sum(x) * 0; },
      [](const floats& x) { return matmul(reshape(x, {-1, 8}), reshape(x, {-1, 8})[dyn::slice(0, 8)]); },
      [](const floats& x) { return dyn::cat({x[dyn::slice(1, dyn::end)] * 2, x[dyn::slice(0, 1)]}); },
      [](floats x) { return x.set({0}, 1); }};
  for (const auto& fn : bodies) {
    for (const std::size_t length : {64, 1 << 16}) {
      INFO("body ", &fn - bodies, " on ", length, " elements");
      const auto f = dyn::compile(fn, {.threads = 1});
      std::vector<float> in(length, 0.5F);
      std::vector<float> out(length);
      const std::function<void()> apart = [&] { f.into(out, in); };
      const std::function<void()> in_place = [&] { f.into(in, in); };
      CHECK(growth(allocations, apart) > 0);
      CHECK(growth(allocations, apart) == 0);
      in_place();
      CHECK(growth(allocations, in_place) == 0);
    }
  }
}

TEST_CASE("a warm into allocates nothing for the state that its body updates") {
  floats state;
  const std::function<void(const floats&)> updates[] = {
      [&](const floats& x) { state += x; }, [&](const floats& x) { state = flip(state, 0) + x; },
      [&](const floats& x) { state = x * 2; }, [&](const floats& x) { (state = state + x) *= 0.5; },
      [&](const floats& x) { state.set({0}, x[1]); }};
  for (const auto& update : updates) {
    INFO("update ", &update - updates);
    state = {1, 2, 3};
    const auto f = dyn::compile(std::function([&](const floats& x) -> floats {
      update(x[dyn::slice(0, 3)]);
      return x + state[0];
    }));
    std::vector<float> samples(64, 0.5F);
    const std::function<void()> call = [&] { f.into(samples, samples); };
    call();
    CHECK(growth(allocations, call) == 0);
    CHECK(growth(allocations, call) == 0);
  }
}

TEST_CASE("a product allocates nothing once its weight is packed, and no temporary for its epilogue") {
  const floats weight = dyn::from(std::vector<float>(std::size_t{40} * side, 1), {40, side});
  std::vector<float> in(std::size_t{side} * 40, 1), out(side * side);
  const auto f = dyn::compile(
      std::function([&](const floats& x) -> floats { return matmul(reshape(x, {-1, 40}), weight) * 2 + 1; }),
      {.threads = 1});
  const std::function<void()> call = [&] { f.into(out, in); };
  CHECK(growth(large_allocations, call) == 0);
  CHECK(growth(allocations, call) > 0);
  CHECK(growth(allocations, call) == 0);
  CHECK(out.back() == 81);
}

TEST_CASE("a fused chain allocates nothing of full size but its output") {
  const std::vector<float> in(side * side, 1);
  std::vector<float> out(in.size());
  CHECK(growth(large_allocations, [&] { chain(dyn::borrow(in)); }) > 1);
  const auto f = dyn::compile(chain);
  f(in);  // it keeps a snapshot of its argument for the next call
  CHECK(growth(large_allocations, [&] { CHECK(f(in)[-1].item() == 8); }) == 1);
  CHECK(growth(large_allocations, [&] { f.into(out, in); }) == 0);
  CHECK(out.back() == 8);
  const auto total = dyn::compile([](const floats& x) { return sum(chain(x)); });
  total(in);
  CHECK(growth(large_allocations, [&] { CHECK(total(in).item() == 8 * side * side); }) == 0);
}

TEST_CASE("copies and views move no elements, and a sole owner is updated in place") {
  floats x = dyn::from(std::vector<float>(side * side, 1), {side, side});
  const auto views = [&] {
    const floats copy = x;  // NOLINT(performance-unnecessary-copy-initialization): the copy is the point
    CHECK(flip(transpose(reshape(copy, {side / 2, -1}), 0, 1), 0)[dyn::slice(1, -1)].size(1) == side / 2);
    CHECK(expand(unsqueeze(copy, 0), {3, -1, -1}).size(0) == 3);
  };
  CHECK(growth(large_allocations, views) == 0);
  CHECK(growth(large_allocations, [&] { (x += 1).set({0}, 5); }) == 0);
  CHECK(growth(large_allocations, [&] { dyn::compile([&] { x = x * 2 + 1; })(); }) == 0);
  CHECK(x[0][0].item() == 11);
  CHECK(x[1][0].item() == 5);
}

TEST_CASE("memory stays flat over calls that each have a new scalar, index and length") {
  const std::vector<float> in(10002, 1);
  const auto f = dyn::compile([](const floats& x, int i) { return x * i + x[i]; }, {.threads = 1});
  const auto call = [&](int first, int last) {
    for (int i = first; i < last; ++i) f(std::span(in).first(i + 2), i);
  };
  call(0, 100);
  CHECK(growth(blocks_alive, [&] { call(100, 10000); }) < 20);
}

TEST_CASE("attention and its gradients take memory linear in the length") {
  const auto bytes_for = [](std::int64_t length) {
    floats x = dyn::ones({length, 8});
    x.set_requires_grad(true);
    return growth(bytes_allocated, [&] { dyn::sum(dyn::scaled_dot_product_attention(x, x, x)).backward(); });
  };
  const long shorter = bytes_for(1000), longer = bytes_for(4000);
  CHECK(longer > shorter);
  CHECK(longer <= 4 * shorter);
  CHECK(longer < 4000 * 4000 * long{sizeof(float)} / 10);
}

TEST_CASE("a warm into allocates nothing for a tracked module or a training step, and memory stays flat") {
  const dyn::nn::linear model(8, 3);
  const dyn::optim::adam opt(dyn::parameters(model));
  const auto loss_of = [&](const floats& x) -> floats { return sum(relu(model(reshape(x, {-1, 8})))); };
  const auto update = [&](const floats& loss) {
    loss.backward();
    opt.set_lr(opt.lr() * 0.9999);
    opt.step();
    return loss;
  };
  const std::function<floats(const floats&)> bodies[] = {loss_of,
                                                         [&](const floats& x) {
                                                           const floats loss = update(loss_of(x));
                                                           opt.zero_grad();
                                                           return loss;
                                                         },
                                                         [&](const floats& x) {
                                                           opt.zero_grad();
                                                           return update(loss_of(x));
                                                         }};
  const std::vector<float> in(32, 0.5F);
  std::vector<float> out(1);
  for (const auto& fn : bodies) {
    INFO("body ", &fn - bodies);
    const auto f = dyn::compile(fn, {.fullgraph = true, .threads = 1});
    const std::function<void()> thrice = [&] {
      for (int k = 0; k < 3; ++k) f.into(out, in);
    };
    thrice();
    CHECK(growth(allocations, thrice) == 0);
    for (int k = 0; k < 3; ++k) f(in);
    const auto many = [&] {
      for (int k = 0; k < 10000; ++k) dyn::detach(f(in));
    };
    // Blocks of one size can differ a little in what they hold. A leak would be many bytes a step.
    CHECK(growth(bytes_alive, many) < 1000);
  }
}

TEST_CASE("a warm into allocates nothing under any mode or pass") {
  const floats weight = dyn::ones({70, 70});
  const std::vector<float> in(70 * 70, 1);
  std::vector<float> out(in.size());
  const std::function fn = [&](const floats& x) -> floats {
    return matmul(reshape(x * 2, {70, 70}), weight) + 1;
  };
  for (dyn::options settings :
       {dyn::options{.mode = dyn::mode::reduce_overhead}, dyn::options{.mode = dyn::mode::max_autotune},
        dyn::options{.passes = {{"kernel-mm", false}}}, dyn::options{.passes = {{"matmul-padding", true}}}}) {
    settings.threads = 1;
    const auto f = dyn::compile(fn, settings);
    for (int call = 0; call < 2; ++call) f.into(out, in);
    CHECK(growth(allocations, [&] { f.into(out, in); }) == 0);
    CHECK(out.back() == 141);
  }
}

TEST_CASE(
    "a result that was dropped is recycled: a large one under reduce_overhead, and a small one always") {
  const floats big = dyn::ones({side, side}), small = dyn::ones({16});
  const auto standard = dyn::compile(chain),
             reduced = dyn::compile(chain, {.mode = dyn::mode::reduce_overhead});
  const auto allocated = [](const std::atomic<long>& counter, const auto& f, const floats& x) {
    for (int call = 0; call < 3; ++call) f(x);
    return growth(counter, [&] { f(x); });
  };
  CHECK(allocated(large_allocations, standard, big) == 1);
  CHECK(allocated(large_allocations, reduced, big) == 0);
  if (dyn::detail::block_pool::most_kept == 0) return;
  CHECK(allocated(allocations, reduced, big) == 0);
  CHECK(allocated(allocations, standard, small) == 0);
}

TEST_CASE("a thread frees the small blocks that it kept, and tensors that outlast its pool") {
  const std::function<void()> on_a_thread = [] {
    std::thread([from_elsewhere = floats{1, 2}]() mutable {
      thread_local floats last;  // it is made before the pool opens, and so destroyed after that closes
      last = from_elsewhere * 2;
      from_elsewhere = floats();
      for (int k = 0; k < 100; ++k) last = last + dyn::ones({k + 1, 2})[k];
    }).join();
  };
  // The starting thread is new too, because blocks would otherwise move out of the main thread's pool.
  CHECK(growth(blocks_alive, [&] { std::thread(on_a_thread).join(); }) == 0);
}

TEST_CASE("a compiled call's peak is the plain function's, and at most a constant more") {
  constexpr long constant = 48;
  const dyn::nn::linear up(64, 256), down(256, 1);
  const floats batch = dyn::ones({side, 64});
  std::vector<float> frame(side * side / 4, 1);
  const auto for_each_turn = [](const std::function<void(int)>& turn) -> std::function<void()> {
    return [=] {
      for (int k = 0; k < 120; ++k) turn(k);
    };
  };
  floats total = dyn::zeros({});
  const floats borrowed = dyn::borrow(frame), table = dyn::ones({4});
  const std::function<void()> bodies[] = {
      for_each_turn([&](int k) { sum(down(relu(up(batch * k)))).backward(); }),
      for_each_turn([&](int k) { total = total + dyn::detach(sum(up(batch * k))); }),
      for_each_turn([&](int /*k*/) { total = total + sum(dyn::from(frame)); }),
      for_each_turn([&](int /*k*/) { total = dyn::detach(total + sum(dyn::from(frame) * down.bias)); }),
      for_each_turn([&](int k) {
        frame[0] = static_cast<float>(k);
        total = total + sum(borrowed);
      }),
      for_each_turn([&](int /*k*/) {
        floats fresh = dyn::from(frame);
        fresh = fresh * index_select(table, 0, dyn::tensor<std::int64_t>{1} * 2);
        total = total + sum(fresh);
      })};
  for (const auto& fn : bodies) {
    INFO("body ", &fn - bodies);
    CHECK(peak_of(dyn::compile(fn)) <= peak_of(fn) + constant);
  }
}

TEST_CASE("the gradient of a long loop takes the memory of one carry a turn") {
  constexpr int turns = 512;
  const floats start = dyn::ones({4096});  // 8 MiB for all the turns
  const auto turn = [](floats x) {
    for (int k = 0; k < 6; ++k) x = x * x / (x + 1) + 0.5;
    return x;
  };
  const auto slope =
      dyn::compile(dyn::grad([&](const floats& x) { return sum(dyn::for_loop(turns, turn, x)); }));
  CHECK(peak_of([&] { slope(start); }) <= 2 * 8 + 2);
}

TEST_CASE("a reduction outside a compiled call stores nothing as long as its input") {
  constexpr std::int64_t length = 8 << 20;
  dyn::tensor<std::uint8_t> small = dyn::ones<std::uint8_t>({length});
  small.set({77}, 7);
  const dyn::tensor<dyn::half> narrow = dyn::cast<dyn::half>(small);
  CHECK(peak_of([&] { CHECK(sum(small).item() == length + 6); }) == 0);
  CHECK(peak_of([&] { CHECK(argmax(small).item() == 77); }) == 0);
  CHECK(peak_of([&] { CHECK(dyn::any(narrow).item()); }) == 0);
  CHECK(peak_of([&] { CHECK(static_cast<float>(mean(narrow).item()) == 1); }) == 0);
  CHECK(peak_of([&] { CHECK(static_cast<float>(norm(narrow).item()) == 2896); }) == 0);
  CHECK(peak_of([&] { CHECK(static_cast<float>(var(narrow).item()) > 0); }) == 0);
  CHECK(peak_of([&] { CHECK(static_cast<float>(mse_loss(narrow, narrow).item()) == 0); }) == 0);
}

TEST_CASE("temporaries take each other's memory, and that of results which are written later") {
  const floats x = dyn::ones({side, side}), weight = dyn::ones({side, 1});
  const auto in_place = dyn::compile([&] {
    const floats sums = cumsum(x, 1);
    return matmul(sums * 2, weight);
  });
  CHECK(peak_of([&] { CHECK(in_place()[0].item() == side * (side + 1)); }) == 4);
  const floats row = dyn::ones({side + 16});
  const auto hosted = dyn::compile([&] { return row * cumsum(matmul(cumsum(x, 1), weight), 0); });
  CHECK(peak_of([&] { CHECK(hosted()[0][5].item() == side * (side + 1) / 2); }) == 4);
}

TEST_CASE("old values that cannot be overwritten, and values that are computed twice, do not pile up") {
  std::vector<floats> variables(30);
  for (floats& each : variables) each = dyn::ones({side, side});
  const auto turn_each = dyn::compile([&] {
    for (floats& each : variables) each = flip(each, 0) + 1;
  });
  CHECK(peak_of(turn_each) <= 4 + 56);
  CHECK(variables[29][0][0].item() == 2);

  const auto twice = dyn::compile([&] {
    floats total = dyn::zeros({});
    for (int k = 0; k < 60; ++k) total = total + cumsum(variables[k % 30], 1)[1][1];
    return total;
  });
  CHECK(peak_of([&] { CHECK(twice().item() == 240); }) <= 4 + 56);
}

TEST_CASE("a function gives back its snapshots of many arrays, which are large only together") {
  std::vector<std::vector<float>> arrays(20, std::vector<float>(side * side / 2, 1));
  std::vector<floats> borrowed(arrays.size());
  for (std::size_t k = 0; k < arrays.size(); ++k) borrowed[k] = dyn::borrow(arrays[k]);
  const auto f = dyn::compile([&] {
    floats total = dyn::zeros({});
    for (const floats& each : borrowed) total = total + sum(each);
    arrays[0][0] += 1;
    return total;
  });
  const long before = bytes_alive;
  f();
  CHECK((bytes_alive - before >= 40 << 20));
  borrowed.resize(1);
  for (int call = 0; call < 40; ++call) f();
  CHECK((bytes_alive - before < 4 << 20));
}

TEST_CASE("a function gives back the large buffers that its recent calls have not needed") {
  const std::function fn = [](const floats& x) -> floats { return flip(cumsum(x, 0), 0) + flip(x, 0); };
  for (const dyn::mode_choice mode : {dyn::mode_choice(), dyn::mode_choice(dyn::mode::reduce_overhead)}) {
    std::vector<float> many(4 * side * side, 1), few(100, 1);
    const auto f = dyn::compile(fn, {.mode = mode, .threads = 1});
    const auto repeat = [&](std::vector<float>& values) {
      for (int call = 0; call < 17; ++call) f.into(values, values);
    };
    const long before = bytes_alive;
    repeat(many);
    CHECK(growth(allocations, [&] { repeat(many); }) == 0);
    CHECK((bytes_alive - before >= 16 << 20));
    repeat(few);
    CHECK((bytes_alive - before < 1 << 20));
    CHECK(growth(allocations, [&] { repeat(few); }) == 0);
  }
}

TEST_CASE("a function gives back the buffers of calls that once overlapped") {
  const floats many = dyn::ones({4 * side * side});
  dyn::compiled<floats(int)> f;
  f = dyn::compile([&](int depth) -> floats {
    if (depth > 1) dyn::skip(std::ref(f))(depth - 1);
    return sum(cumsum(many, 0));
  });
  const long before = bytes_alive;
  f(3);
  CHECK((bytes_alive - before) / (1 << 20) == 48);
  for (int call = 0; call < 32; ++call) f(1);
  CHECK((bytes_alive - before) / (1 << 20) == 16);
}
