// Fourier transforms, through Eigen's FFT module. It includes <dyn/dyn.hpp>. For FFTW, define Eigen's macro
// EIGEN_FFTW_DEFAULT in the whole program, and link with -lfftw3 -lfftw3f.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/io/fourier_defs.hpp>

namespace dyn::detail::fourier {

/// Including this header is what lets a program load graphs that hold these ops.
inline const bool are_in_catalogue = !(io::fourier_ops = all_defs).empty();

}  // namespace dyn::detail::fourier
