// error: dyn::scan: the body must return a pair of the next carry
// A body that gives only the carry belongs in a for_loop.
#include <dyn/dyn.hpp>

void use(const dyn::tensor<float>& t) {
#ifdef DYN_TEST_CONTROL
  dyn::scan([](auto carry, auto x) { return std::pair{carry + x, carry}; }, t, t);
#else
  dyn::scan([](auto carry, auto x) { return carry + x; }, t, t);
#endif
}
