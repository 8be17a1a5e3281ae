// A function that the consumer compiles in another file than its caller.
#pragma once

#include <dyn/dyn.hpp>

dyn::tensor<float> twice(const dyn::tensor<float>& x);
