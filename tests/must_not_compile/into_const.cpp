// error: into writes to a non-const
// A target must be writable.
#include <dyn/dyn.hpp>

void use(std::vector<float>& out, const dyn::tensor<float>& t) {
#ifdef DYN_TEST_CONTROL
  dyn::compile([](auto x) { return x; }).into(out, t);
#else
  dyn::compile([](auto x) { return x; }).into(std::as_const(out), t);
#endif
}
