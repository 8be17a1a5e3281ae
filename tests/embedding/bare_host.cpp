// A program that does not use dyn opens libraries that do, as Python opens its modules.
#include <dlfcn.h>
#include <doctest/doctest.h>

#include <cstdlib>
#include <string>

namespace {

struct probe {
  explicit probe(const std::string& role) {
#ifdef __clang__
    constexpr int scope = RTLD_GLOBAL;
#else
    constexpr int scope = RTLD_LOCAL;
#endif
    const char* const prefix = std::getenv("DYN_TEST_LIBRARIES");
    REQUIRE_MESSAGE(prefix != nullptr, "start this program with tests/embedding/run");
    void* const library = dlopen((prefix + ("_" + role) + ".so").c_str(), RTLD_NOW | scope);
    REQUIRE_MESSAGE(library != nullptr, std::string(dlerror()));
    is_tracking = reinterpret_cast<decltype(is_tracking)>(dlsym(library, "dyn_test_is_tracking"));
    under_no_grad = reinterpret_cast<decltype(under_no_grad)>(dlsym(library, "dyn_test_under_no_grad"));
  }

  bool (*is_tracking)();
  bool (*under_no_grad)(bool (*ask)());
};

}  // namespace

TEST_CASE("libraries act as one in a program without dyn") {
  const probe a("first"), b("second");
  REQUIRE((a.is_tracking != b.is_tracking));
  CHECK(b.is_tracking());
  CHECK_FALSE(a.under_no_grad(b.is_tracking));
  CHECK_FALSE(b.under_no_grad(a.is_tracking));
}

TEST_CASE("a library built for another ABI of the standard library keeps its own state") {
  const probe a("first"), other("old_abi");
  CHECK(a.under_no_grad(other.is_tracking));
  CHECK(other.under_no_grad(a.is_tracking));
  CHECK_FALSE(other.under_no_grad(other.is_tracking));
}
