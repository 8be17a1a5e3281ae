// error: a target of the result's element type
// into converts nothing.
#include <dyn/dyn.hpp>

void use(std::vector<double>& out, const dyn::tensor<float>& t) {
#ifdef DYN_TEST_CONTROL
  dyn::compile([](auto x) { return dyn::cast<double>(x); }).into(out, t);
#else
  dyn::compile([](auto x) { return x; }).into(out, t);
#endif
}
