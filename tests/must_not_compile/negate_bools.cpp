// error: does not take tensors of this element type
// Bools have logic, not signs.
#include <dyn/dyn.hpp>

void use(const dyn::tensor<bool>& t) {
#ifdef DYN_TEST_CONTROL
  logical_not(t);
#else
  neg(t);
#endif
}
