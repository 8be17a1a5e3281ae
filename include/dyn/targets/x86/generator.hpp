// The generator of x86-64 kernels for one plan: it traces each recipe, and keeps the code that it makes.
#pragma once

#include <dyn/core/locks.hpp>
#include <dyn/core/thread_state.hpp>
#include <dyn/graph/graph_data.hpp>
#include <dyn/math/symbolic.hpp>
#include <dyn/targets/x86/code_pages.hpp>
#include <dyn/targets/x86/emitter.hpp>
#include <dyn/targets/x86/selection.hpp>

namespace dyn::detail::x86 {

class generator final : public kernel_generator {
  /// Generated code has 32-byte vectors, so in a build with wider ones only cheap kernels gain from it.
  static constexpr std::uint32_t most_cycles = simd::packet_bytes == 32 ? ~0U : 8;
  /// Beside a longer kernel, a pass over the tile costs next to nothing.
  static constexpr std::size_t most_instructions = 320;

 public:
  explicit generator(graph g) : graph_(std::move(g)) {}

  [[gnu::cold]] bool accepts(const loop_kernel& kernel, span<const dtype> operands) override {
    if (kernel.cost > most_cycles) return false;
    scalar_fn fn;
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &fn);
    id loads[max_kernel_operands] = {};
    for (std::size_t k = 0; k < operands.size(); ++k)
      loads[k] = simd::emit(opcode::load, loaded_type(operands[k]), none);
    kernel.trace(loads);
    return fn.ops.size() <= most_instructions &&
           std::all_of(fn.ops.begin(), fn.ops.end(), [&](const scalar_op& op) {
             // Only random numbers multiply these, and their own kernels know which halves of a lane to skip.
             if (op.code == opcode::multiply && op.type == lane_type::uint64) return false;
             return op.operands[0] == none || has_instructions(op, fn.ops[op.operands[0]].type);
           });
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
           same_items(a.arguments, b.arguments) && same_items(a.results, b.results);
  }

  [[gnu::cold]] static machine_code generate(const kernel_recipe& recipe) {
    scalar_fn fn;
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &fn);
    // The loads come first, so an input's number is also that of its instruction.
    for (auto k = static_cast<id>(recipe.results.size()); k < recipe.operands.size(); ++k)
      fn.ops.push_back({.code = opcode::load, .type = loaded_type(recipe.operands[k].type), .index = k});
    list<id> computed, arguments, results;
    const auto instruction = [&](id value) {
      return (value & kernel_recipe::input_flag) != 0 ? value ^ kernel_recipe::input_flag : computed[value];
    };
    const id* next = recipe.arguments.data();
    for (const kernel_recipe::call& call : recipe.calls) {
      for (arguments.clear(); arguments.size() < call.argument_count;)
        arguments.push_back(instruction(*next++));
      computed.push_back(call.kernel != nullptr
                             ? call.kernel->trace(arguments.data())
                             : call.fold->trace_in_order(arguments, call.fold->averages, false));
    }
    for (const id value : recipe.results) results.push_back(instruction(value));
    const machine_fn selected = instruction_selector(recipe, fn, results).run();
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
