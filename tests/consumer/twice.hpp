// A compiled function that both of the consumer's files call.
#pragma once

#include <dyn/dyn.hpp>

inline const auto doubling = dyn::compile([](auto y) { return y + y; });

dyn::tensor<float> twice(const dyn::tensor<float>& x);
