// error: cannot take these arguments
// A body cannot write to the caller's array through a reference.
#include <dyn/dyn.hpp>

void use(Eigen::ArrayXf& a) {
#ifdef DYN_TEST_CONTROL
  dyn::compile([](auto x) { x += 1; })(a);
#else
  dyn::compile([](auto& x) { x += 1; })(a);
#endif
}
