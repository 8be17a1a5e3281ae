// The generator of x86-64 kernels for one plan: it says which kernels it takes, and keeps the code that it
// makes.
#pragma once

#include <dyn/core/locks.hpp>
#include <dyn/core/thread_state.hpp>
#include <dyn/ir/graph_data.hpp>
#include <dyn/math/symbolic.hpp>
#include <dyn/targets/x86/code_pages.hpp>
#include <dyn/targets/x86/emitter.hpp>
#include <dyn/targets/x86/recipe_trace.hpp>
#include <dyn/targets/x86/selection.hpp>

namespace dyn::detail::x86 {

class generator final : public kernel_generator {
  /// A longer kernel stays instantiated: beside its work, one more pass over the tile costs next to nothing.
  static constexpr std::size_t most_instructions = 320;

 public:
  explicit generator(graph g) : graph_(std::move(g)) {}

  [[gnu::cold]] bool accepts(const loop_kernel& kernel, span<const dtype> operands) override {
    if (kernel.shares_work) return false;
    scalar_fn fn{.is_for_cpu = true};
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &fn);
    id loads[max_kernel_operands] = {};
    for (std::size_t k = 0; k < operands.size(); ++k)
      loads[k] = simd::emit(opcode::load, loaded_type(operands[k]), none);
    kernel.trace(loads);
    std::size_t instructions = 0;
    for (int rare_depth = 0; const scalar_op& op : fn.ops) {
      rare_depth += op.code == opcode::begin_if ? 1 : op.code == opcode::begin_else ? -1 : 0;
      // A call empties all the registers, for each vector.
      if (op.code == opcode::call && rare_depth == 0) return false;
      instructions += op.code != opcode::constant ? 1 : 0;
    }
    return instructions <= most_instructions;
  }

  [[gnu::cold]] generated_kernel kernel_for(const kernel_recipe& recipe, span<const id> nodes) override {
    const std::lock_guard lock(mutex_);
    const std::uint64_t hash = hash_of(recipe);
    const id known = index_.find(hash, [&](id k) { return is_same(kernels_[k].recipe, recipe); });
    if (known != none) return kernels_[known].kernel;
    if (is_refused_) return {};
    const machine_code code = generate(recipe);
    code_pages pages(code);
    is_refused_ = pages.address() == nullptr;
    if (is_refused_) return {};
    if (code_pages::perf_wants_names()) pages.name_for_perf(name_of_loop(nodes));
    const generated_kernel made{
        reinterpret_cast<decltype(generated_kernel::run)>(pages.address() + code.entry), code.frame_bytes};
    index_.make_room(1);
    kernels_.push_back({recipe, std::move(pages), made});
    index_.insert(hash, static_cast<id>(kernels_.size() - 1));
    return made;
  }

 private:
  struct entry {
    kernel_recipe recipe;
    code_pages pages;
    generated_kernel kernel;
  };

  static std::uint64_t hash_of(const kernel_recipe& recipe) {
    std::uint64_t hash = 0;
    for (const kernel_recipe::operand& operand : recipe.operands)
      hash = mix(hash, static_cast<std::uint64_t>(operand.how));
    for (const kernel_recipe::call& call : recipe.calls) hash = mix(hash, address_hash(call.kernel));
    for (const id argument : recipe.arguments) hash = mix(hash, argument);
    return hash;
  }

  static bool is_same(const kernel_recipe& a, const kernel_recipe& b) {
    const auto same_items = []<class T>(const list<T>& x, const list<T>& y) {
      static_assert(std::has_unique_object_representations_v<T>);
      return x.size() == y.size() &&
             (x.empty() || std::memcmp(x.data(), y.data(), x.size() * sizeof(T)) == 0);
    };
    return same_items(a.operands, b.operands) && same_items(a.calls, b.calls) &&
           same_items(a.arguments, b.arguments) && same_items(a.results, b.results) &&
           std::equal(a.folds.begin(), a.folds.end(), b.folds.begin(), b.folds.end());
  }

  [[gnu::cold]] static machine_code generate(const kernel_recipe& recipe) {
    const recipe_trace traced(recipe);
    const machine_fn selected = instruction_selector(recipe, traced.fn, traced.results).run();
    return make_owned<emitter>(recipe, selected)->finish();
  }

  [[gnu::cold]] std::string name_of_loop(span<const id> nodes) const {
    constexpr std::size_t most_ops = 12;
    std::string name = "dyn loop:";
    for (const id node : nodes.first(std::min(nodes.size(), most_ops)))
      append(name, {" ", one_line(graph_.value(node).op)});
    return nodes.size() > most_ops ? name + " ..." : name;
  }

  graph graph_;
  fork_safe_mutex mutex_;
  object_list<entry> kernels_;
  hash_index index_;
  bool is_refused_ = false;
};

}  // namespace dyn::detail::x86
