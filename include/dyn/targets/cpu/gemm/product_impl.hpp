// Instantiates the product of floats in a separately compiled core.
#pragma once

#include <dyn/targets/cpu/gemm/product.hpp>

#ifdef DYN_SEPARATE_CORE
template struct dyn::detail::gemm::product<float>;
#endif
