// error: only a floating tensor can require gradients
// Integers have no gradient.
#include <dyn/dyn.hpp>

#ifdef DYN_TEST_CONTROL
void use(dyn::tensor<float>& t) { t.set_requires_grad(true); }
#else
void use(dyn::tensor<std::int64_t>& t) { t.set_requires_grad(true); }
#endif
