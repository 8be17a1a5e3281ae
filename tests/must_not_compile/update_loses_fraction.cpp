// error: would lose its result's fraction
// An update cannot change the kind of its elements.
#include <dyn/dyn.hpp>

void use(dyn::tensor<std::int32_t>& t) {
#ifdef DYN_TEST_CONTROL
  t *= 2;
#else
  t *= 0.5;
#endif
}
