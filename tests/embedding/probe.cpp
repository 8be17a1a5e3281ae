// A shared library that lets a program without dyn see whether two of them share their state.
#include <dyn/dyn.hpp>

extern "C" [[gnu::visibility("default")]] bool dyn_test_is_tracking() {
  dyn::tensor<float> x{1, 2};
  return dyn::compile([](const dyn::tensor<float>& y) { return y * 2; })(x.set_requires_grad(true))
      .requires_grad();
}

extern "C" [[gnu::visibility("default")]] bool dyn_test_under_no_grad(bool (*ask)()) {
  const dyn::no_grad untracked;
  return ask();
}
