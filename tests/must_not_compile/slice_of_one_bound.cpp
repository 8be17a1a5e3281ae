// error: deleted
// A lone bound could be a start or a stop.
#include <dyn/dyn.hpp>

void use(const dyn::tensor<float>& t) {
#ifdef DYN_TEST_CONTROL
  t[dyn::slice(0, 2)];
#else
  t[dyn::slice(2)];
#endif
}
