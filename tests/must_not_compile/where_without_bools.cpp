// error: the condition must be a tensor of bool
// A condition is never converted silently.
#include <dyn/dyn.hpp>

void use(const dyn::tensor<float>& t) {
#ifdef DYN_TEST_CONTROL
  where(t > 0, t, 0);
#else
  where(t, t, 0);
#endif
}
