// Compiles a function's traces, and keeps its plans within their budget.
#pragma once

#include <algorithm>
#include <dyn/kernel/parallel.hpp>
#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

DYN_CORE bool compiled_trace::has_key(const tape& recorded) const {
  return key.size() == recorded.key.size() &&
         std::memcmp(key.data(), recorded.key.data(), key.size() * sizeof key[0]) == 0;
}

DYN_COLD function_state::function_state(options chosen, op_set by_trait, std::source_location compiled_at)
    : settings(std::move(chosen)),
      disallowed_by_trait(by_trait),
      where(compiled_at),
      backend_(resolve_backend(settings.backend)) {
  check_thread_count("compile", settings.threads);
}

DYN_COLD std::shared_ptr<function_state> make_function_state(options settings, op_set by_trait,
                                                             std::source_location where) {
  return std::make_shared<function_state>(std::move(settings), by_trait, where);
}

DYN_COLD void refuse_empty_function() {
  fail<error>({"this compiled function is empty, or was moved from; assign it the result of dyn::compile"});
}

DYN_COLD function_state::~function_state() {
  for (const std::atomic<call_context*>& slot : idle_) delete slot.load();
}

DYN_CORE call_context* function_state::acquire() {
  for (std::atomic<call_context*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    if (call_context* idle = slot.exchange(nullptr, std::memory_order_acquire)) return idle;
  }
  return new call_context(*this);
}

DYN_CORE void function_state::release(call_context* context) {
  for (std::atomic<call_context*>& slot : idle_) {
    call_context* empty = nullptr;
    if (slot.compare_exchange_strong(empty, context, std::memory_order_release, std::memory_order_relaxed))
      return;
  }
  delete context;
}

DYN_COLD bool function_state::may_compile(const plan_request& request) {
  credit_ = std::min(credit_ + request.hits, budget::compiles * budget::hits_per_compile);
  if (credit_ >= budget::hits_per_compile) {
    credit_ -= budget::hits_per_compile;
    return true;
  }
  // Offsets differ from call to call without needing another plan, so only the inputs' sizes are hashed.
  std::uint64_t hash = request.hash;
  for (const tensor_data* input : request.recorded.inputs) {
    for (const sym_int size : input->view.sizes) hash = mix(hash, hint(size));
  }
  if (misses_.empty()) misses_.assign(4 * budget::plans, {});
  recent_miss& miss = misses_[hash % misses_.size()];
  miss = {hash, miss.hash == hash ? miss.count + 1 : 1};
  return miss.count % budget::misses_to_compile == 0;
}

DYN_COLD std::shared_ptr<compiled_trace> function_state::plan_for(const plan_request& request) {
  const tape& recorded = request.recorded;
  std::vector<std::shared_ptr<compiled_trace>> evicted;  // a user's executable is destroyed outside the lock
  std::shared_ptr<compiled_trace> previous;
  std::unique_lock lock(mutex_);
  for (const std::shared_ptr<compiled_trace>& known : plans_) {
    if (known->hash != request.hash || !known->has_key(recorded)) continue;
    if (known->accepts(recorded, request.values)) return known;
    previous = known;
  }
  if (!may_compile(request)) return nullptr;

  const graph guarded =
      generalise(recorded.to_graph(request.arguments), recorded.sources,
                 previous ? &data_of(previous->guarded).guards : nullptr, policy_of(settings));
  // Threads that miss together wait for one built-in compile. A user's back end runs with no lock held.
  if (backend_.built_in == nullptr) lock.unlock();
  ++compiles;
  std::shared_ptr<compiled_trace> fresh(new compiled_trace{
      recorded.key, request.hash, guarded,
      backend_.built_in != nullptr ? backend_.built_in(guarded)
                                   : make_custom_plan(backend_, guarded, request.example, settings)});
  data_of(guarded).guards.symbols.freeze();
  fresh->accepts(recorded, request.values);
  if (!lock.owns_lock()) lock.lock();
  insert(fresh, evicted);
  return fresh;
}

DYN_COLD void function_state::insert(std::shared_ptr<compiled_trace> fresh,
                                     std::vector<std::shared_ptr<compiled_trace>>& evicted) {
  const std::size_t nodes = fresh->guarded.nodes().size();
  // A plan that has run since it was last the oldest gets a second chance.
  for (std::size_t chances = plans_.size();
       !plans_.empty() && (plans_.size() >= budget::plans || node_count_ + nodes > budget::nodes);) {
    std::rotate(plans_.begin(), plans_.begin() + 1, plans_.end());
    compiled_trace& oldest = *plans_.back();
    if (chances > 0 && oldest.used.exchange(false)) {
      --chances;
      continue;
    }
    evicted.push_back(plans_.back());
    oldest.evicted = true;
    node_count_ -= oldest.guarded.nodes().size();
    plans_.pop_back();
  }
  plans_.push_back(fresh);
  node_count_ += nodes;
}

}  // namespace dyn::detail
