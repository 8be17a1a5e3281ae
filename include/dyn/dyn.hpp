// dyn: torch.compile for C++. This header has everything that needs only Eigen and Boost.Hana.
#pragma once

#if __cplusplus < 202002L
#error "dyn needs C++20: compile with -std=c++20"
#endif

// Microsoft's <windows.h> defines this word as a macro, and the headers below use it as a name.
#pragma push_macro("small")
#undef small

#include <dyn/compile/allow_in_graph.hpp>
#include <dyn/compile/checkpoint.hpp>
#include <dyn/compile/compile.hpp>
#include <dyn/compile/constant_result.hpp>
#include <dyn/compile/controls.hpp>
#include <dyn/compile/decorator.hpp>
#include <dyn/compile/explain.hpp>
#include <dyn/compile/pointwise_function.hpp>
#include <dyn/frozen/builder.hpp>
#include <dyn/frozen/control_flow.hpp>
#include <dyn/frozen/export.hpp>
#include <dyn/nn/attention.hpp>
#include <dyn/nn/clip.hpp>
#include <dyn/nn/convolution.hpp>
#include <dyn/nn/kv_cache.hpp>
#include <dyn/nn/layers.hpp>
#include <dyn/nn/norms.hpp>
#include <dyn/nn/optim.hpp>
#include <dyn/nn/quantized.hpp>
#include <dyn/nn/recurrent.hpp>
#include <dyn/nn/rotary.hpp>
#include <dyn/nn/sequential.hpp>
#include <dyn/nn/state_dict.hpp>
#include <dyn/ops/any_tensor_ops.hpp>
#include <dyn/ops/complex/functions.hpp>
#include <dyn/ops/list.hpp>
#include <dyn/ops/to.hpp>
#include <dyn/targets/cpu/passes/choose_kernels.hpp>
#include <dyn/transforms/jacobian.hpp>
#include <dyn/transforms/jvp.hpp>
#include <dyn/transforms/reverse/function.hpp>
#include <dyn/transforms/reverse/gradients.hpp>
#include <dyn/transforms/vmap.hpp>

#include <dyn/tensor/foreign.hpp>
#include <dyn/tensor/print.hpp>

#ifndef DYN_SEPARATE_CORE
#include <dyn/core.hpp>
#endif

#pragma pop_macro("small")
