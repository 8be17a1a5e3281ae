// error: into would write to a temporary
// A result written to an owning temporary would be lost.
#include <dyn/dyn.hpp>

void use(std::vector<float>& out, const dyn::tensor<float>& t) {
#ifdef DYN_TEST_CONTROL
  dyn::compile([](auto x) { return x; }).into(std::span(out), t);
#else
  dyn::compile([](auto x) { return x; }).into(std::vector<float>(2), t);
#endif
}
