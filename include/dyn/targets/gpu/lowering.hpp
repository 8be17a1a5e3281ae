// Plans a graph for a GPU, with the CPU's passes and a GPU's costs.
#pragma once

#include <dyn/plan/fused_plan.hpp>
#include <dyn/targets/gpu/driver.hpp>

namespace dyn::detail::gpu {

inline fusion_rules rules_for(const device_facts& facts) {
  constexpr std::size_t words_for_sizes = 24;
  fusion_rules rules;
  // Arithmetic costs a GPU little beside a trip through memory or a launch.
  rules.cheap_cycles = 32;
  rules.most_siblings = 128;
  rules.reduces_whole_rows = true;
  rules.most_argument_words = static_cast<std::uint32_t>(facts.most_argument_words - words_for_sizes);
  return rules;
}

inline fused_layout plan_device_steps(const graph& g, device_id device, const device_facts& facts,
                                      const plan_settings& settings) {
  const program code = push_views(lower(g, device, false));
  const list<reuse> asked =
      settings.ask_reuse != nullptr ? settings.ask_reuse(settings, code) : list<reuse>();
  fused_layout plan = lay_out(g, code, make_groups(code, rules_for(facts), asked));
  fuse_epilogues(plan);
  plan_memory(plan, /*threads_share_rows=*/true);
  return plan;
}

}  // namespace dyn::detail::gpu
