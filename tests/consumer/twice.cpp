// The consumer's compiled function.
#include "twice.hpp"

dyn::tensor<float> twice(const dyn::tensor<float>& x) {
  return dyn::compile([](auto y) { return y + y; })(x);
}
