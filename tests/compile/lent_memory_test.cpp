// Bodies that write to, or free, the user's memory while an op has yet to read it.
#include <memory>

#include "support/expect.hpp"

namespace lent_memory_test {
namespace {

using namespace expect;
using vector = std::vector<float>;
using function = std::function<floats(const floats&)>;

/// A function reads its arguments from copies at first. This many calls with no write are enough for it to
/// read them in place.
constexpr int calls = 4;

TEST_CASE("a body sees an argument as it was when the call began") {
  vector values;
  const auto f = dyn::compile(function([&](const floats& x) -> floats {
    const floats twice = x * 2;
    values[0] = 100;
    return twice + x;
  }));
  for (int call = 0; call < calls; ++call) {
    values = {1, 2, 3};
    CHECK(holds(f(values), {3, 6, 9}));
    CHECK(values[0] == 100);
  }
  CHECK(f.stats().compiles == 1);
  CHECK(f.stats().bytes_copied == 12 * (calls - 1));
}

TEST_CASE("a write is seen though the body puts the old elements back") {
  vector values{1, 2};
  const auto f = dyn::compile(function([&](const floats& x) -> floats {
    values[0] += 10;
    const float total = dyn::sum(x).item();
    values[0] -= 10;
    return x * total;
  }));
  for (int call = 0; call < calls; ++call) CHECK(holds(f(values), {3, 6}));
}

TEST_CASE("a body may free an argument, or the container that holds it") {
  // The largest leaves the process's memory when it is freed.
  for (const std::size_t length : {3, 20'000, 10'000'000}) {
    for (const bool frees_container : {false, true}) {
      CAPTURE(length);
      std::unique_ptr<vector> values;
      const auto f = dyn::compile(function([&](const floats& x) -> floats {
        const floats total = dyn::amax(x * 2);
        if (frees_container)
          values.reset();
        else
          vector().swap(*values);
        const vector reuse(std::min<std::size_t>(length, 20'000), 50);
        return total + reuse[0];
      }));
      for (int call = 0; call < calls; ++call) {
        values = std::make_unique<vector>(length, 1);
        CHECK(f(*values).item() == 52);
      }
    }
  }
}

TEST_CASE("a write that the body undoes is seen at any break, even one with no ops to run") {
  std::vector<float> values{1, 2};
  const auto f = dyn::compile([&](floats x) {
    for (int turn = 0; turn < 10; ++turn) dyn::eval(x + 1);
    values[0] = 100;
    const float first = x.to_vector()[0];
    values[0] = 1;
    return x * first;
  });
  for (int call = 0; call < 4; ++call) CHECK(holds(f(values), {1, 2}));
}

TEST_CASE("a body may free the matrix whose column it was given") {
  Eigen::ArrayXXf matrix;
  const auto f = dyn::compile(
      [&](const floats& x) {
        floats doubled = x * 2;
        matrix.resize(0, 0);
        return doubled;
      },
      {.dynamic = true});
  for (const int rows : {20, 20, 20, 1'000'000}) {
    matrix.setOnes(rows, 3);
    CHECK(f(matrix.col(1))[rows - 1].item() == 2);
  }
}

TEST_CASE("a write to a strided argument is seen, and one to its gaps is not") {
  Eigen::MatrixXf whole;
  int row = 0;
  const function fn = [&](const floats& x) -> floats {
    const floats twice = x * 2;
    whole(row, 2) = 100;
    return twice;
  };
  for (row = 0; row < 2; ++row) {
    const auto f = dyn::compile(fn);
    for (int call = 0; call < calls; ++call) {
      whole = Eigen::MatrixXf::Ones(3, 3);
      CHECK(holds(f(whole.row(0)), {2, 2, 2}));
    }
    CHECK((f.stats().bytes_copied != 0) == (row == 0));
    CHECK(f.stats().compiles == 1);
  }
}

TEST_CASE("an inner into may write an argument in any call") {
  const auto advance = dyn::compile(function([](const floats& x) -> floats { return x + 1; }));
  for (const bool is_skipped : {false, true}) {
    vector state;
    bool writes = false;
    const std::function<void()> write = [&] { advance.into(state, state); };
    const auto f = dyn::compile(function([&](const floats& x) -> floats {
      const floats twice = x * 2;
      if (writes) is_skipped ? dyn::skip(write)() : write();
      return twice + x;
    }));
    for (int call = 0; call <= calls; ++call) {
      state = {1, 2, 3};
      writes = call == calls;
      CHECK(holds(f(state), {3, 6, 9}));
    }
    CHECK(state == vector{2, 3, 4});
  }
}

TEST_CASE("each op reads borrowed memory as it is when the op is called, through a view too") {
  vector frame(8, 1);
  const floats whole = dyn::borrow(frame);
  const body fn = [&]() -> dyn::any_tensor {
    const floats first = whole[0], most = whole[dyn::slice(0, 7)];
    floats total = dyn::zeros<float>({});
    for (int turn = 1; turn <= 3; ++turn) {
      frame[0] = static_cast<float>(turn);
      total = total + first * 100 + dyn::sum(most) * 10 + dyn::sum(whole);
    }
    frame[0] = -1;
    return total;
  };
  const auto f = dyn::compile(fn);
  for (int call = 0; call < calls; ++call) CHECK(holds(f(), {}, {600 + 240 + 27}));
  CHECK(holds(fn(), {}, {867}));

  const function twice = [&](const floats& x) -> floats {
    const floats before = x + whole;
    frame[0] = 5;
    return (before + whole)[0];
  };
  CHECK(dyn::export_graph(twice, floats{0})(floats{0}).item() == 4);
}

TEST_CASE("a write after the last read of borrowed memory is seen, and so is freeing it") {
  vector frame;
  floats view;
  for (const bool frees : {false, true}) {
    const auto f = dyn::compile(body([&]() -> dyn::any_tensor {
      const floats total = dyn::sum(view);
      if (frees) frame = vector();
      frame.assign(20'000, 7);
      return total;
    }));
    for (int call = 0; call < calls; ++call) {
      frame.assign(20'000, 1);
      view = dyn::borrow(frame);
      CHECK(holds(f(), {}, {20'000}));
    }
  }
}

TEST_CASE("a function that writes nothing comes to read in place, with the plan of its first call") {
  vector values{1, 2}, captured{3, 4};
  const floats borrowed = dyn::borrow(captured);
  std::vector<const void*> addresses;
  bool takes_new_path = false;
  const auto f = dyn::compile(function([&](const floats& x) -> floats {
    addresses.push_back(dyn::detail::access::data(x).host_address());
    return takes_new_path ? floats(x - borrowed) : floats(x * borrowed + borrowed[0]);
  }));
  for (int call = 0; call < 6; ++call) {
    takes_new_path = call >= 3;
    CHECK(holds(f(values), takes_new_path ? numbers{-2, -2} : numbers{6, 11}));
  }
  std::vector<bool> in_place;
  in_place.reserve(addresses.size());
  for (const void* address : addresses) in_place.push_back(address == values.data());
  CHECK(in_place == std::vector{false, false, true, true, false, true});
  CHECK(f.stats().compiles == 2);
  CHECK(f.stats().bytes_copied == 0);
}

TEST_CASE("calls that throw early, or that take no array, are no evidence that the body writes nothing") {
  vector values{1};
  bool throws_early = true;
  const auto f = dyn::compile(function([&](const floats& x) -> floats {
    if (throws_early) throw dyn::error("early");
    floats twice = x * 2;
    values[0] += 1;
    return twice;
  }));
  for (int call = 0; call < calls; ++call) CHECK(throws([&] { f(values); }, {"early"}));
  throws_early = false;
  for (int call = 0; call < calls; ++call) f(floats{0});
  CHECK(holds(f(values), {2 * (1 + calls)}));
}

TEST_CASE("an argument that the body keeps or returns is copied when the call ends") {
  floats kept;
  const auto keep = dyn::compile([&](const floats& x) { kept = x; });
  const auto identity = dyn::compile(function([](const floats& x) { return x; }));
  for (int call = 1; call <= calls; ++call) {
    vector values{1, 2, 3};
    keep(values);
    const floats returned = identity(values);
    values[0] = 0;
    CHECK(holds(kept, {1, 2, 3}));
    CHECK(holds(returned, {1, 2, 3}));
    CHECK(keep.stats().bytes_copied == 12 * call);
    CHECK(identity.stats().bytes_copied == 12 * call);
  }
}

TEST_CASE("a view of an argument that was kept before a break is copied too") {
  floats kept;
  const auto f = dyn::compile([&](const floats& x) {
    kept = flip(x, 0);
    dyn::graph_break();
  });
  for (int call = 0; call < calls; ++call) {
    vector values{1, 2, 3};
    f(values);
    values[0] = 0;
    CHECK(holds(kept, {3, 2, 1}));
  }
}

TEST_CASE("returned views share one copy, unless their own would be smaller") {
  for (const std::int64_t width : {2, 90}) {
    const auto f = dyn::compile([&](const floats& x) {
      std::vector<floats> windows;
      windows.reserve(10);
      for (std::int64_t start = 0; start < 10; ++start)
        windows.push_back(x[dyn::slice(start, start + width)]);
      return windows;
    });
    for (int call = 1; call <= calls; ++call) {
      vector signal = counting({100}).to_vector();
      const std::vector<floats> windows = f(signal);
      std::ranges::fill(signal, 0.0F);
      CHECK(windows[9][1].item() == 10);
      CHECK(f.stats().bytes_copied == call * std::min<std::int64_t>(10 * width, 100) * 4);
    }
  }
}

TEST_CASE("an array that a body borrows is read as it is when each op is called") {
  std::array<float, 2> buffer{};
  const auto f = dyn::compile([&](const floats& x) {
    const floats seen = dyn::borrow(buffer);
    floats total = x;
    for (const float fill : {1.0F, 10.0F, 100.0F}) {
      buffer = {fill, 2 * fill};
      total = total + seen;
    }
    return total;
  });
  for (int call = 0; call < 4; ++call) CHECK(holds(f(vector{1, 2}), {112, 224}));
  CHECK(holds(dyn::export_graph(f, floats{0, 0})(floats{1, 2}), {112, 224}));

  const auto g = dyn::compile([&](const floats& x) -> floats { return x + dyn::borrow(buffer); });
  for (int call = 0; call < 3; ++call) g(vector{1, 2});
  const std::int64_t before = g.stats().bytes_copied;
  CHECK(holds(g(vector{1, 2}), {101, 202}));
  CHECK(g.stats().bytes_copied - before == 8);
}

TEST_CASE("a body may borrow its local variable") {
  const auto f = dyn::compile([] {
    vector local{1, 2};
    floats y = dyn::borrow(local) * 2;
    local[0] = 0;
    return y;
  });
  const auto unchanged = dyn::compile([](const floats& x) -> floats {
    const vector local(1000, 3);
    return x + sum(dyn::borrow(local));
  });
  for (int call = 0; call < 5; ++call) {
    CHECK(holds(f(), {2, 4}));
    CHECK(holds(unchanged(floats{1}), {3001}));
  }
}

}  // namespace
}  // namespace lent_memory_test
