// Eigen's core, without the warnings that it gives when it is not on a system include path.
#pragma once

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-variable"
#ifndef __clang__
// g++ 12 takes the undefined registers of the AVX-512 intrinsics for mistakes.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#elif __has_warning("-Wnan-infinity-disabled")
#pragma GCC diagnostic ignored "-Wnan-infinity-disabled"
#endif
#include <Eigen/Core>
#pragma GCC diagnostic pop
