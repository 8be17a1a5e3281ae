// error: deleted
// Assigning to an index would change only a temporary.
#include <dyn/dyn.hpp>

void use(dyn::tensor<float>& t, const dyn::tensor<float>& row) {
#ifdef DYN_TEST_CONTROL
  t.set({0}, row);
#else
  t[0] = row;
#endif
}
