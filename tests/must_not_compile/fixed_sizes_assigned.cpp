// error: shape is fixed by its type
// A proxy of fixed sizes cannot be assigned others.
#include <dyn/dyn.hpp>

void use(const Eigen::Vector3f& a, const Eigen::Vector4f& b) {
#ifdef DYN_TEST_CONTROL
  dyn::compile([](auto x, auto y) { x = y * 2; })(a, a);
#else
  dyn::compile([](auto x, auto y) { x = y * 2; })(a, b);
#endif
}
