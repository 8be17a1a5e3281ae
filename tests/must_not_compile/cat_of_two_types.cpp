// error: dyn: cat and stack need tensors of one element type
// The types between braces cannot reach the type of the result, so they are not promoted.
#include <dyn/dyn.hpp>

void use(const dyn::tensor<float>& a, const dyn::tensor<std::int32_t>& b) {
#ifdef DYN_TEST_CONTROL
  dyn::cat({a, dyn::cast<float>(b)});
#else
  dyn::cat({a, b});
#endif
}
