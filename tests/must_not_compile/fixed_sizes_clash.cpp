// error: do not broadcast
// Sizes that the types fix are checked when compiling.
#include <dyn/dyn.hpp>

void use(const Eigen::Vector3f& a, const Eigen::Vector4f& b) {
#ifdef DYN_TEST_CONTROL
  dyn::compile([](auto x, auto y) { return x + y; })(a, a);
#else
  dyn::compile([](auto x, auto y) { return x + y; })(a, b);
#endif
}
