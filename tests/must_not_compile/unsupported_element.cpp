// error: dyn::tensor holds bool
// A tensor holds one of eight element types.
#include <dyn/dyn.hpp>

void use() {
#ifdef DYN_TEST_CONTROL
  const dyn::tensor<std::int32_t> t;
#else
  const dyn::tensor<short> t;
#endif
}
