// Compiles a function's traces, and keeps its plans within their budget.
#pragma once

#include <algorithm>
#include <dyn/core/parallel.hpp>
#include <dyn/plan/listener.hpp>
#include <dyn/system/text.hpp>
#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

DYN_HOT bool compiled_trace::has_key(const tape& recorded) const {
  return key.size() == recorded.key.size() &&
         std::memcmp(key.data(), recorded.key.data(), key.size() * sizeof key[0]) == 0;
}

DYN_COLD void delete_context(const call_context* context) { delete context; }

DYN_COLD resolved_backend check_options(const options& settings) {
  check_thread_count("compile", settings.threads);
  if (!settings.mode.is_default() && !settings.passes.empty())
    fail<error>(
        {"compile: the options give both a mode and passes; a mode is a choice of passes, so give only one"});
  if (settings.passes.empty() || is_built_in(settings.backend)) settings_of(settings);
  return settings.backend.is_default() ? resolved_backend{&make_fused_plan}
                                       : resolver_of(settings.backend)(settings.backend);
}

DYN_COLD std::string folder_for_failures(const options& settings) {
  if (!settings.record.empty() && record_failure == nullptr)
    fail<error>({"the option `record` needs a program that includes <dyn/io.hpp>"});
  return settings.record.empty() && record_failure != nullptr ? system::environment_variable("DYN_RECORD")
                                                              : settings.record;
}

DYN_COLD function_state::function_state(options chosen, op_set by_trait, std::source_location compiled_at,
                                        planner in_place_of)
    : settings(std::move(chosen)),
      disallowed_by_trait(by_trait),
      where(compiled_at),
      record_folder(folder_for_failures(settings)),
      backend_(in_place_of != nullptr ? resolved_backend{in_place_of} : check_options(settings)),
      passes_(backend_.built_in != nullptr ? settings_of(settings) : plan_settings()),
      log_topics_(read_log_topics()),
      record(open_record(where)) {}

DYN_COLD std::shared_ptr<function_state> make_function_state(options settings, op_set by_trait,
                                                             std::source_location where,
                                                             planner in_place_of) {
  std::shared_ptr<function_state> state(
      new function_state(std::move(settings), by_trait, where, in_place_of));
  attach_record(state->record, state);
  if (state->settings.backend.name() == "eager" && !settings_of(state->settings).is_standard())
    write_log("warning", where,
              {"the back end \"eager\" makes no plans, so a mode or a pass changes nothing"});
  return state;
}

DYN_COLD void refuse_empty_function() {
  fail<error>({"this compiled function is empty, or was moved from; assign it the result of dyn::compile"});
}

DYN_COLD function_state::~function_state() {
  drop_idle_contexts();
  close_record(record);
}

[[noreturn]] DYN_COLD void refuse_other_copy() {
  fail<error>(
      {"this function was compiled in a shared library that has its own copy of dyn's state; link the "
       "program with -rdynamic, and see \"Shared libraries\" in docs/embedding.md"});
}

DYN_HOT call_context* function_state::acquire() {
  if (library_copy_ != &reset_count) refuse_other_copy();
  for (std::atomic<call_context*>& slot : idle_) {
    call_context* idle = slot.load(std::memory_order_relaxed);
    if (idle != nullptr && idle != in_use() &&
        slot.compare_exchange_strong(idle, in_use(), std::memory_order_acquire, std::memory_order_relaxed))
      return idle;
  }
  return add_context();
}

DYN_HOT void function_state::release(call_context* context) {
  if (context->slot == nullptr) return delete_context(context);
  if (context->may_keep_large_buffers) look_after_memory(*context);
  context->slot->store(context, std::memory_order_release);
}

DYN_CORE void function_state::look_after_memory(call_context& context) {
  idleness_[context.slot - idle_].store(1, std::memory_order_relaxed);
  if (++context.calls_since_look < budget::recent_calls) return;
  context.calls_since_look = 0;
  context.give_back_unneeded();
  // Calls that once overlapped have left contexts that no call may take again.
  constexpr std::uint8_t abandoned = 4;
  for (std::size_t k = 0; k < most_idle_contexts; ++k) {
    call_context* idle = idle_[k].load();
    if (idle == nullptr || idle == in_use() || idleness_[k] == 0) continue;
    if (++idleness_[k] < abandoned || !idle_[k].compare_exchange_strong(idle, in_use())) continue;
    for (int look = 0; look < 2; ++look) idle->give_back_unneeded();
    idleness_[k] = 0;
    idle_[k].store(idle);
  }
}

DYN_COLD call_context* function_state::add_context() {
  auto* const context = new call_context(*this);
  for (std::size_t k = 0; k < most_idle_contexts && context->slot == nullptr; ++k) {
    call_context* empty = nullptr;
    if (idle_[k].compare_exchange_strong(empty, in_use())) context->slot = &idle_[k];
  }
  return context;
}

DYN_COLD void function_state::drop_idle_contexts() {
  for (std::atomic<call_context*>& slot : idle_) {
    call_context* idle = slot.load();
    if (idle != in_use() && slot.compare_exchange_strong(idle, nullptr)) delete_context(idle);
  }
}

DYN_COLD bool function_state::may_compile(const plan_request& request) {
  credit_ = std::min(credit_ + request.hits, budget::compiles * budget::hits_per_compile);
  if (credit_ >= budget::hits_per_compile || request.usage.has_compiled) {
    credit_ = std::max<std::int64_t>(credit_ - budget::hits_per_compile, 0);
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

DYN_COLD object_list<std::shared_ptr<compiled_trace>> function_state::plans() {
  const std::lock_guard lock(mutex_);
  return plans_;
}

DYN_COLD std::shared_ptr<function_state> function_state::inner() {
  const std::lock_guard lock(mutex_);
  if (!inner_) inner_ = make_function_state(settings, disallowed_by_trait, where);
  return inner_;
}

DYN_COLD void function_state::reset() {
  object_list<std::shared_ptr<compiled_trace>> dropped;  // a user's executable is destroyed outside the lock
  std::shared_ptr<function_state> inner;
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(plans_);
    loops_.resize(0);
    inner = inner_;
    for (const std::shared_ptr<compiled_trace>& plan : dropped) plan->evicted = true;
    node_count_ = 0;
    most_plans_ = budget::plans;
    most_nodes_ = budget::nodes;
    credit_ = budget::compiles * budget::hits_per_compile;
    misses_.clear();
    has_warned_ = false;
  }
  if (inner) inner->reset();
  drop_idle_contexts();
  loans = lending::watched;
  record.clear();
}

/// Adds its lifetime to one phase of a function's metrics.
class phase_timer {
 public:
  phase_timer(function_record& record, function_record::phase phase) : record_(record), phase_(phase) {}
  phase_timer(const phase_timer&) = delete;
  phase_timer& operator=(const phase_timer&) = delete;
  [[gnu::cold]] ~phase_timer() {
    ++record_.phase_runs[phase_];
    record_.phase_nanoseconds[phase_] += now() - start_;
  }

 private:
  function_record& record_;
  function_record::phase phase_;
  std::int64_t start_ = now();
};

DYN_COLD std::shared_ptr<compiled_trace> function_state::plan_for(const plan_request& request) {
  const tape& recorded = request.recorded;
  object_list<std::shared_ptr<compiled_trace>> evicted;  // a user's executable is destroyed outside the lock
  std::shared_ptr<compiled_trace> same_trace;            // the latest of each kind
  std::shared_ptr<compiled_trace> same_segment;
  std::unique_lock lock(mutex_);
  for (const std::shared_ptr<compiled_trace>& known : plans_) {
    if (known->segment == request.segment) same_segment = known;
    if (known->hash != request.hash || !known->has_key(recorded)) continue;
    if (known->accepts(recorded, request.values)) return known;
    same_trace = known;
  }
  if (this_thread.no_new_plans) return nullptr;
  const bool compiles = may_compile(request);
  const bool warns = !compiles && !std::exchange(has_warned_, true);
  if (!compiles && !warns) return nullptr;
  // Threads that miss together wait for one built-in compile. A user's back end runs with no lock held.
  if (backend_.built_in == nullptr || warns) lock.unlock();

  const graph traced = [&] {
    const phase_timer timer(record, function_record::capture);
    return recorded.to_graph(request.arguments);
  }();
  const std::string reason = same_trace     ? describe_failed_guard(same_trace->guarded, recorded.sources)
                             : same_segment ? describe_other_trace(same_segment->guarded, traced)
                                            : std::string();
  if (!reason.empty()) record.note_failure(reason);
  if (warns) {
    write_log(
        "warning", where,
        {"this function keeps needing new plans, so graphs without one now run eagerly. The last reason: ",
         reason.empty() ? "it has many different graphs" : reason.c_str(),
         ". See guard_failures(), or set DYN_LOGS=recompiles"});
    return nullptr;
  }
  const std::shared_ptr<compiled_trace> fresh = compile(request, traced, same_trace.get());
  if (!lock.owns_lock()) lock.lock();
  request.usage.has_compiled = true;
  insert(fresh, request, evicted);
  lock.unlock();
  if (!reason.empty() && logs(log_topic::recompiles)) write_log("recompiles", where, {reason});
  log_plan(*fresh);
  return fresh;
}

DYN_COLD std::shared_ptr<compiled_trace> function_state::compile(const plan_request& request,
                                                                 const graph& traced,
                                                                 const compiled_trace* same_trace) {
  const graph guarded = [&] {
    const phase_timer timer(record, function_record::guards);
    return generalise(traced, request.recorded.sources,
                      same_trace != nullptr ? &data_of(same_trace->guarded).guards : nullptr,
                      policy_of(settings));
  }();
  const phase_timer timer(record, function_record::backend);
  ++record.compiles;
  owned<plan> code = backend_.built_in != nullptr
                         ? backend_.built_in(guarded, passes_)
                         : backend_.adapt(backend_.custom, guarded, request.example, settings);
  std::shared_ptr<compiled_trace> fresh(new compiled_trace{request.recorded.key, request.hash,
                                                           request.segment, guarded, std::move(code),
                                                           size_in_budget(guarded.nodes().size())});
  data_of(guarded).guards.symbols.freeze();
  fresh->accepts(request.recorded, request.values);
  return fresh;
}

DYN_COLD void function_state::log_plan(const compiled_trace& fresh) const {
  if (logs(log_topic::graph)) write_log("graph", where, {"\n", graph_text(fresh.guarded)});
  if (logs(log_topic::guards)) write_log("guards", where, {"\n", guards_text(fresh.guarded)});
  if (logs(log_topic::kernels))
    write_log("kernels", where, {"\n", kernels_text(fresh.guarded, fresh.code->kernels())});
}

DYN_COLD void function_state::insert(std::shared_ptr<compiled_trace> fresh, const plan_request& request,
                                     object_list<std::shared_ptr<compiled_trace>>& evicted) {
  most_plans_ = std::max(most_plans_, 2 * request.usage.plans);
  most_nodes_ = std::clamp(2 * (request.usage.nodes + fresh->size), most_nodes_, budget::most_nodes);
  const auto is_full = [&] {
    return plans_.size() >= most_plans_ || node_count_ + fresh->size > most_nodes_;
  };
  // A plan that has run since this last looked gets a second chance.
  for (const bool is_last_chance : {false, true}) {
    for (std::size_t at = 0; at < plans_.size() && is_full();) {
      compiled_trace& oldest = *plans_[at];
      if ((oldest.used.exchange(false) && !is_last_chance) ||
          any_of(request.in_use, [&](const compiled_trace* plan) { return plan == &oldest; })) {
        ++at;
        continue;
      }
      evicted.push_back(std::move(plans_[at]));
      oldest.evicted = true;
      ++record.evictions;
      node_count_ -= oldest.size;
      for (std::size_t k = at + 1; k < plans_.size(); ++k) plans_[k - 1].swap(plans_[k]);
      plans_.pop_back();
    }
  }
  node_count_ += plans_.push_back(std::move(fresh))->size;
}

}  // namespace dyn::detail
