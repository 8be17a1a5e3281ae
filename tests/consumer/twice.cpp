// The consumer's other caller of its compiled function.
#include "twice.hpp"

dyn::tensor<float> twice(const dyn::tensor<float>& x) { return doubling(x); }
