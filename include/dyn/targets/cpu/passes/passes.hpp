// The passes of the fused back end that a mode or the option `passes` turns on.
#pragma once

#include <dyn/plan/options.hpp>
#include <dyn/targets/cpu/binding.hpp>

namespace dyn::detail {

/// Checks the names and values of `settings.passes`, and sets every function that they need except
/// `choose_kernels`.
DYN_LAZY plan_settings read_passes(const options& settings);

/// The rematerialize thresholds, applied to each instruction.
DYN_LAZY list<reuse> ask_reuse(const plan_settings& settings, const program& p);

DYN_LAZY owned<static_memory> new_static_memory(const fused_layout& plan);
DYN_LAZY void describe_static_memory(fused_layout& plan);

/// Times the candidates for each loop and product that the settings ask for, and keeps the best.
DYN_LAZY void tune(const plan_settings& settings, const graph& g, fused_layout& plan);

/// The name of the step's op if that is a built-in product, convolution or the like, and otherwise empty. A
/// user's op can have any name, so `may_throw` tells it apart.
inline std::string_view built_in_name(const plan_step& step) {
  return step.what == instruction::role::external && !step.op->may_throw ? step.op->name : std::string_view();
}

inline bool is_matrix_product(const plan_step& step) {
  const std::string_view name = built_in_name(step);
  return name == "matmul" || name == "linear" || name == "matmul_like";
}

}  // namespace dyn::detail
