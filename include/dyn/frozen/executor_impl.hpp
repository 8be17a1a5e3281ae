// Keeps an executor's plans. Each is a cache of fused plans, to which the graph's ops are applied on each
// run.
#pragma once

#include <dyn/core/locks.hpp>
#include <dyn/frozen/executor_core.hpp>
#include <dyn/frozen/run_flow_impl.hpp>
#include <dyn/frozen/simplify_impl.hpp>
#include <dyn/frozen/straight_line.hpp>
#include <mutex>

namespace dyn::detail {

template <class = void>
class executor_engine final : public executor_core {
  struct entry {
    list<std::int64_t> key;
    std::string spec;
    std::shared_ptr<function_state> plans;
    const entry* older = nullptr;
    /// A spec that is run a second time gets its straight-line function, or the reason why it has none.
    mutable std::atomic<bool> has_run{false};
    mutable std::atomic<const straight_line<>*> whole{nullptr};
    mutable owned<const straight_line<>> owned_whole = {};
  };

 public:
  [[gnu::cold]] executor_engine(const graph& g, executor_options settings)
      : graph_(g), settings_(std::move(settings)) {
    check_thread_count("executor", settings_.threads);
    const options planning = plan_options(false);
    check_options(planning);
    const bool has_passes = !settings_of(planning).is_standard();
    if (has_passes && !settings_.optimize)
      fail<error>(
          {"executor: a mode or a pass changes plans, and with `optimize` off there are none; drop one"});
    const bool records = !folder_for_failures({.record = settings_.record}).empty();
    bool is_small = g.nodes().size() < min_fusion_group_ops;
    for (const graph::node& node : g.nodes()) {
      const op_info& op = *data_of(g).details[node.id].op;
      is_small = is_small && node.subgraphs.empty() && op.kind != op_kind::composite;  // these hold many ops
      if (op.is_opaque)
        fail<error>(
            {"executor: ", node.op, " belongs to the compiled call that recorded it; use dyn::export_graph"});
    }
    if (settings_.optimize && settings_.propagate_constants) folded_ = fold_constants(g);
    policy_ = {settings_.unroll_loops, settings_.unroll_non_constant_loops};
    is_inlined_ = settings_.inline_small_fusion_groups && is_small && !records && !has_passes &&
                  settings_.passes.empty();
    compiles_backward_ =
        !settings_.inline_small_autodiff_subgraphs || differentiable_ops(g) >= min_autodiff_subgraph_ops;
  }

  tensors run(tensors inputs) override {
    if (has_one_function_.load(std::memory_order_relaxed)) {
      list<array_ref> arrays;
      arrays.make_room(inputs.size());
      for (const any_tensor& input : inputs) arrays.push_within_room(plain_elements(access::whole(input)));
      if (tensors outputs = run_as_one_function(arrays); !outputs.empty()) return outputs;
    }
    return run_as(nullptr, std::move(inputs));
  }

  tensors run_as_one_function(span<const array_ref> inputs) override {
    // A profiler is shown the plan's kernels, which have the names of their ops.
    if (this_thread.recording != nullptr || this_thread.listener != nullptr || this_thread.compiling_disabled)
      return {};
    for (const entry* known = newest_.load(std::memory_order_acquire); known != nullptr;
         known = known->older) {
      const straight_line<>* const whole = known->whole.load(std::memory_order_acquire);
      if (whole == nullptr || !whole->refusal.empty()) continue;
      if (tensors outputs = whole->run(inputs); !outputs.empty()) return outputs;
    }
    return {};
  }

  [[gnu::cold]] execution_plan plan_for(tensors inputs, std::optional<std::size_t> bailout_depth) override {
    break_graph({"plan_for runs its graph alone"}, {});
    const not_recording alone;
    bind(inputs);
    if (!settings_.optimize) return {spec_of(inputs), false, {}, {}, 0};
    const entry& chosen = choose(inputs, bailout_depth.value_or(settings_.bailout_depth));
    const scoped_value<generator> unchanged(default_generator(), default_generator());
    if (!is_inlined_ && chosen.plans->plans().empty()) run_as(&chosen, inputs);
    if (!is_inlined_) make_straight_line(chosen, inputs, bind(inputs));
    return describe(chosen);
  }

  bool draws() const override { return data_of(graph_).frozen && data_of(graph_).frozen->draws; }

  [[gnu::cold]] executor_state debug_state() override {
    const std::lock_guard lock(mutex_);
    executor_state state{graph_, {}, {}};
    for (const owned<const entry>& each : specialised_) state.plans.push_back(describe(*each));
    if (general_) state.fallback = describe(*general_);
    return state;
  }

 private:
  tensors run_as(const entry* chosen, tensors inputs) {
    const list<sym_int> symbols = bind(inputs);
    const scoped_value limit(thread_limit, settings_.threads != 0 ? settings_.threads : thread_limit);
    std::optional<moving_to> there;
    if (settings_.device) there.emplace(id_of(*settings_.device), mode::keeps_copies);
    check_devices(inputs);
    graph_run how{symbols, &policy_, folded_};
    if (this_thread.recording != nullptr) how.now = nullptr;  // it joins the graph that is being recorded
    const bool has_plan = settings_.optimize && this_thread.recording == nullptr;
    if (has_plan && chosen == nullptr) chosen = &choose(inputs, settings_.bailout_depth);
    if (!has_plan || is_inlined_) return run_graph(graph_, std::move(inputs), how);
    if (chosen->has_run.load(std::memory_order_relaxed)) make_straight_line(*chosen, inputs, symbols);
    call_scope call(*chosen->plans);
    tensors outputs;
    finishing(call, [&] { outputs = run_graph(graph_, std::move(inputs), how); });
    chosen->has_run.store(true, std::memory_order_relaxed);
    return outputs;
  }

  void make_straight_line(const entry& known, const tensors& inputs, span<const sym_int> symbols) {
    if (known.whole.load(std::memory_order_relaxed) != nullptr || known.key.empty() ||
        !data_of(graph_).frozen || !known.plans->generates_code() || any_tracked(inputs) ||
        (this_thread.modes & mode::placement) != 0 || this_thread.no_new_plans || !are_on_cpu(inputs))
      return;
    owned<const straight_line<>> made(new straight_line<>(graph_, inputs, {symbols, &policy_, folded_}));
    if (made->refusal.empty()) has_one_function_ = true;
    const std::lock_guard lock(mutex_);
    if (!known.owned_whole) known.whole = (known.owned_whole = std::move(made)).get();
  }

  static void check_devices(const tensors& inputs) {
    const tensor_data* first = nullptr;
    for (const any_tensor& input : inputs) {
      const tensor_data& data = access::data(input);
      if (goes_anywhere(data) || (this_thread.modes & mode::moves_operands) != 0) continue;
      if (first != nullptr && first->device != data.device) refuse_two_devices("executor", *first, data);
      first = &data;
    }
  }

  list<sym_int> bind(const tensors& inputs) const {
    if (data_of(graph_).frozen) return bind_frozen(graph_, inputs);
    const bound_sizes sizes = graph_.bind(inputs);
    list<sym_int> values;
    for (const symbol* each : data_of(graph_).guards.symbols.symbols())
      values.push_back(sizes(each->handle()));
    return values;
  }

  /// The graph fixes the element types and the ranks, so every key has the same length.
  template <class Visit>
  static void for_each_word(const tensors& inputs, Visit visit) {
    visit(this_thread.modes);
    for (const any_tensor& input : inputs) {
      visit(any_tracked({&input, 1}) ? 1 : 0);
      const layout& view = access::data(input).view;
      for (std::size_t d = 0; d < view.rank(); ++d) {
        visit(hint(view.sizes[d]));
        visit(hint(view.sizes[d]) == 1 ? 0 : hint(view.strides[d]));
      }
    }
  }

  /// The specialised plan for these inputs, or null. It takes no lock.
  const entry* find(const tensors& inputs) const {
    for (const entry* known = newest_.load(std::memory_order_acquire); known != nullptr;
         known = known->older) {
      bool matches = true;
      const std::int64_t* expected = known->key.data();
      for_each_word(inputs, [&](std::int64_t word) { matches = *expected++ == word && matches; });
      if (matches) return known;
    }
    return nullptr;
  }

  const entry& choose(const tensors& inputs, std::size_t bailout_depth) {
    for (const any_tensor& input : inputs) require_elements("executor", access::data(input));
    if (const entry* known = find(inputs)) return *known;
    const std::lock_guard lock(mutex_);
    if (const entry* known = find(inputs)) return *known;
    if (specialised_.size() < bailout_depth) {
      list<std::int64_t> key;
      for_each_word(inputs, [&](std::int64_t word) { key.push_back(word); });
      owned<const entry> fresh(new entry{key, spec_of(inputs), new_plans(false), newest_});
      return *(newest_ = specialised_.emplace_back(std::move(fresh)).get());
    }
    if (!general_) general_ = owned<const entry>(new entry{{}, {}, new_plans(true)});
    return *general_;
  }

  [[gnu::cold]] options plan_options(bool dynamic) const {
    return {.dynamic = dynamic,
            .mode = settings_.mode,
            .passes = settings_.passes,
            .record = settings_.record,
            .tuning_cache = settings_.tuning_cache};
  }

  [[gnu::cold]] std::shared_ptr<function_state> new_plans(bool dynamic) const {
    std::shared_ptr<function_state> plans = make_function_state(
        plan_options(dynamic), {}, graph_.nodes().empty() ? std::source_location() : graph_.nodes()[0].where,
        settings_.strict_fusion ? &make_strict_plan : nullptr);
    plans->compiles_backward = compiles_backward_;
    plans->runs_user_code = false;
    return plans;
  }

  [[gnu::cold]] static std::string spec_of(const tensors& inputs) {
    std::string spec;
    for (const any_tensor& input : inputs) {
      const layout& view = access::data(input).view;
      append(spec, {spec.empty() ? "" : ", ", input.dtype(), view.sizes, " with strides ", view.strides,
                    any_tracked({&input, 1}) ? " and a gradient" : ""});
    }
    if ((this_thread.modes & mode::no_grad) != 0) spec += "; grad mode is off";
    if ((this_thread.modes & mode::inference) != 0) spec += "; inference mode is on";
    if ((this_thread.modes & mode::autocast) != 0) spec += "; autocast is on";
    return spec;
  }

  [[gnu::cold]] static execution_plan describe(const entry& known) {
    execution_plan described{known.spec, known.key.empty(), {}, {}, known.plans->record.compiles};
    for (const std::shared_ptr<compiled_trace>& each : known.plans->plans()) {
      described.graphs.push_back(each->guarded);
      described.kernels.push_back(each->code->kernels());
    }
    for (const std::shared_ptr<const known_loop>& each : known.plans->loops()) {
      if (!each->kernel.generated) continue;
      described.graphs.push_back(each->turn);
      described.kernels.push_back({each->kernel});
    }
    if (const straight_line<>* const whole = known.whole.load(std::memory_order_acquire)) {
      described.is_one_function = whole->refusal.empty();
      described.path =
          whole->refusal.empty() ? "generated as one function" : "its kernels, since " + whole->refusal;
    }
    return described;
  }

  const graph graph_;
  const executor_options settings_;
  tensors folded_;
  flow_policy policy_;
  bool is_inlined_, compiles_backward_;

  std::atomic<bool> has_one_function_{false};  // for some spec
  std::atomic<const entry*> newest_{nullptr};  // of the specialised ones
  fork_safe_mutex mutex_;                      // for these two, whose entries never move
  std::vector<owned<const entry>> specialised_;
  owned<const entry> general_;
};

DYN_LAZY DYN_COLD std::shared_ptr<executor_core> make_executor_core(const graph& g,
                                                                    executor_options settings) {
  return std::make_shared<executor_engine<>>(g, std::move(settings));
}

DYN_LAZY DYN_CORE std::function<tensors()> executor_task(std::shared_ptr<executor_core> core,
                                                         tensors inputs) {
  break_graph({"run_async hands its inputs to another thread"}, {});
  for (any_tensor& input : inputs) {
    share_with_threads(access::data(input));
    access::handle(input) = own_elements(input);  // the caller may change borrowed memory once this returns
  }
  // Each task draws from a generator of its own, so its numbers do not depend on the thread that runs it.
  const std::uint64_t seed = core->draws() ? split_seed(default_generator()) : 0;
  return [core = std::move(core), inputs = std::move(inputs), seed, modes = this_thread.modes,
          threads = thread_limit, disabled = this_thread.compiling_disabled,
          no_new_plans = this_thread.no_new_plans, device_autocast = this_thread.device_autocast]() mutable {
    const not_recording alone;
    const scoped_value<generator> own_numbers(default_generator(), generator(seed));
    const scoped_value callers_modes(this_thread.modes, modes);
    const scoped_value callers_autocast(this_thread.device_autocast, device_autocast);
    const scoped_value callers_limit(thread_limit, threads);
    const scoped_value callers_disable(this_thread.compiling_disabled, disabled);
    const scoped_value callers_run(this_thread.no_new_plans, no_new_plans);
    return core->run(std::move(inputs));
  };
}

}  // namespace dyn::detail
