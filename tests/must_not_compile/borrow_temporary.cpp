// error: this temporary owns its elements
// A borrowed temporary would dangle.
#include <dyn/dyn.hpp>

void use(std::vector<float>& values) {
#ifdef DYN_TEST_CONTROL
  dyn::borrow(std::span(values));
#else
  dyn::borrow(std::vector<float>(3));
#endif
}
