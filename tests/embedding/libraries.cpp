// One program and several shared libraries, each with its own copy of dyn's code, act as one.
#include <dlfcn.h>

#include "plugin.hpp"
#include "support.hpp"

using namespace expect;

namespace {

/// Opens one of the libraries, and closes it again.
class opened {
 public:
  explicit opened(const std::string& role) {
    const char* const prefix = std::getenv("DYN_TEST_LIBRARIES");
    REQUIRE_MESSAGE(prefix != nullptr, "start this program with tests/run or tests/embedding/run");
    handle_ = dlopen((prefix + ("_" + role) + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
    REQUIRE_MESSAGE(handle_ != nullptr, std::string(dlerror()));
  }
  opened(const opened&) = delete;
  opened& operator=(const opened&) = delete;
  ~opened() { dlclose(handle_); }

  const plugin& operator*() const {
    return *reinterpret_cast<decltype(&dyn_test_plugin)>(dlsym(handle_, "dyn_test_plugin"))();
  }

 private:
  void* handle_;
};

void with_two_libraries(const std::function<void(const plugin&, const plugin&)>& check) {
  const opened first("linked"), second("opened");
  const plugin& linked = dyn_test_plugin != nullptr ? *dyn_test_plugin() : *first;
  REQUIRE(&linked != &*second);
  check(linked, *second);
  check(*second, linked);
}

}  // namespace

TEST_CASE("libraries: one compiled function has one plan, whoever calls it") {
  with_two_libraries([](const plugin& a, const plugin& b) {
    const plugin::function f = a.compile_affine();
    CHECK(holds(a.call(f, {1, 2}), {3, 5}));
    CHECK(holds(b.call(f, {2, 3}), {5, 7}));
    CHECK(holds(f(floats{3, 4}), {7, 9}));
    CHECK(f.stats().calls == 3);
    CHECK(f.stats().compiles == 1);
    dyn::reset();
    CHECK(f.stats().calls == 0);
  });
}

TEST_CASE("libraries: their ops fuse in one graph, and are differentiated") {
  with_two_libraries([](const plugin& a, const plugin& b) {
    const std::function<floats(floats)> fn = [&](floats x) -> floats { return a.affine(b.affine(x)) + 1; };
    const auto report = dyn::explain(fn, floats{1, 2});
    CHECK(report.breaks.empty());
    CHECK(report.kernels == 1);
    floats x{1, 2};
    const floats y = dyn::compile(fn)(x.set_requires_grad(true));
    CHECK(holds(y, {8, 12}));
    dyn::sum(y).backward();
    CHECK(holds(x.grad(), {4, 4}));
  });
}

TEST_CASE("libraries: contexts, the generator and run-time rules are the program's") {
  with_two_libraries([](const plugin& a, const plugin& /*b*/) {
    floats x{1, 2};
    CHECK(!dyn::with<dyn::no_grad>(a.affine)(x.set_requires_grad(true)).requires_grad());
    dyn::manual_seed(3);
    const numbers wanted = values_of(dyn::rand<float>({3}));
    dyn::manual_seed(3);
    CHECK(holds(a.draw(), wanted));
    const plugin::function f = a.compile_affine();
    dyn::disallow_in_graph<dyn::op::mul>();
    a.call(f, {1, 2});
    dyn::allow_in_graph<dyn::op::mul>();
    CHECK(f.stats().graph_breaks == 1);
  });
}

TEST_CASE("libraries: registries, graphs, kept values and errors cross between them") {
  int count = 0;
  with_two_libraries([&](const plugin& a, const plugin& b) {
    const std::string name = "library " + std::to_string(count++);
    a.register_as(name);
    CHECK(throws([&] { b.register_as(name); }, {"already"}));
    const dyn::custom_op op = dyn::lookup_op(name);
    const body fn = LATER(op(floats{1, 2}));
    CHECK(holds(dyn::compile(fn, {.backend = name})(), {3, 5}));
    CHECK(dyn::detail::is_custom_op(*data_of(dyn::explain(fn).graphs[0]).details.back().op));
    const dyn::executor drawing(a.export_draw());
    CHECK(values_of(drawing.run({})[0]) != values_of(drawing.run({})[0]));
    dyn::function_context context;
    a.keep_seven(context);
    CHECK(context.kept<int>() == 7);
  });
}

TEST_CASE("libraries: a library's compiled function and gradients still work after dlclose") {
  floats x{1, 2}, y;
  plugin::function f;
  {
    const opened library("closed");
    f = (*library).compile_affine();
    y = f(x.set_requires_grad(true));
  }
  CHECK(holds(f(floats{3, 4}), {7, 9}));
  dyn::sum(y).backward();
  CHECK(holds(x.grad(), {2, 2}));
  CHECK(mentions(printed(dyn::compilation_metrics()), {"plugin.cpp"}));
}

TEST_CASE("libraries: one that shares no symbol works alone, and is refused in another's graph") {
  const opened library("isolated");
  const plugin& alone = *library;
  const plugin::function f = alone.compile_affine();
  CHECK(holds(alone.call(f, {1, 2}), {3, 5}));
  CHECK(throws([&] { f(floats{1, 2}); }, {"own copy", "-rdynamic"}));
  CHECK(throws(dyn::compile(body(LATER(alone.affine(floats{1, 2} * 2)))), {"own copy"}));
}
