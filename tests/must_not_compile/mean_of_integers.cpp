// error: dyn::mean needs a floating tensor
// As in PyTorch, integers have no mean.
#include <dyn/dyn.hpp>

void use(const dyn::tensor<std::int32_t>& t) {
#ifdef DYN_TEST_CONTROL
  mean(dyn::cast<float>(t));
#else
  mean(t);
#endif
}
