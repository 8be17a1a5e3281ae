// Runs a `while_loop`, a `for_loop` or a `scan` now.
//
// A loop goes turn by turn, and applies its body's ops as any others. In a compiled call, a long one records
// two turns. If they are the same, the body is not called again: its ops are repeated without it.
#pragma once

#include <dyn/frozen/flow_checks.hpp>
#include <dyn/frozen/machine_loop.hpp>
#include <dyn/frozen/rows.hpp>
#include <dyn/frozen/turn_history.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/plan/listener.hpp>

namespace dyn::detail {

/// A turn that has been recorded, and how gradients flow through it.
template <class = void>
struct probed_turn {
  recorded_turn<> ops;
  turn_history<> history;
  const char* not_differentiable = nullptr;  // the reason, or null if it is differentiable
  generator source = default_generator();    // as the turn began

  /// How many random numbers the turn has used up, if it is the latest.
  std::uint64_t drawn() const { return default_generator().offset() - source.offset(); }

  /// See `recorded_turn::carry_counters`.
  list<std::uint64_t> carry_counters(std::uint64_t step) {
    const std::size_t results = ops.result_count();
    list<std::uint64_t> counters =
        ops.carry_counters(source, pointwise_info<op::add, tensor<std::int64_t>, std::int64_t>, step);
    history.add_counters(counters.size(), results);
    return counters;
  }
};

/// Runs a loop that repeats `turn`, and tracks the results that `tracked` names. `operands` are the carried
/// values and the tensors that it scans. `turns` is its count, and is set if it has a test, whose last
/// predicate is given.
DYN_LAZY tensors run_differentiable_loop(std::shared_ptr<probed_turn<>> turn, const turn_roles& roles,
                                         tensors operands, const any_tensor& predicate,
                                         const list<bool>& tracked, std::int64_t& turns);

template <class = void>
class loop_run {
  /// The outputs of this many turns are stacked at once, which bounds the memory of their records.
  static constexpr std::size_t turns_per_block = 256;

 public:
  loop_run(flow_call& call, const flow_policy& policy)
      : call_(call), form_(call.form), policy_(policy), carried_(std::move(call.carried)) {
    scanned_.assign(carried_.end() - form_.scanned, carried_.end());
    carried_.resize(carried_.size() - form_.scanned);
    types_ = types_of(carried_);
    count_ = has_test()       ? std::numeric_limits<std::int64_t>::max()
             : form_.has_head ? read_single(form_, call.head)
                              : form_.count.value();
  }

  /// The carried values, and then the stacked outputs.
  tensors run() {
    if (count_ <= 0 && form_.kind == flow_kind::scan) return with_no_rows();
    const bool unrolls = policy_.unrolls && (call_.count_is_constant || policy_.unrolls_non_constant);
    const bool is_whole =
        has_test() || (unrolls && call_.count_is_constant && count_ <= max_whole_loop_turns);
    // The user's code is called for every turn of a short loop, and a `while_loop` may turn out to be short.
    const std::int64_t repeated_from = has_test() && call_.has_user_code ? max_whole_loop_turns : 0;
    if (has_test()) rebind(predicate_, call_.bodies[0](carried_)[0]);
    while (goes_on()) {
      if (turns_ == repeated_from && count_ > max_whole_loop_turns && can_repeat()) {
        tensors results = repeat();
        if (results.empty()) continue;
        carried_.clear();  // so that the recorded turns are dropped, and not run
        outputs_.clear();
        access::whole(predicate_) = {};
        end_flow_graph();
        return results;
      }
      if (!is_whole && turns_ % (unrolls ? loop_unroll_factor : 1) == 0) end_block(turns_per_block);
      turn(arguments());
    }
    if (!is_whole) end_block(1);
    for (stacked_output& output : outputs_) {
      const scoped_value at_once(this_thread.recording, is_whole ? this_thread.recording : nullptr);
      carried_.push_back(is_whole ? rows<>::stacked(output.latest)
                                  : rows<>::joined(std::exchange(output.blocks, {})));
    }
    return std::move(carried_);
  }

  std::int64_t turns() const { return turns_; }

 private:
  struct stacked_output {
    tensors latest = {}, blocks = {};
  };

  bool has_test() const { return form_.kind == flow_kind::while_loop; }
  bool goes_on() const { return has_test() ? read_single(form_, predicate_) != 0 : turns_ < count_; }

  tensors arguments() {
    tensors all = std::exchange(carried_, {});
    if (form_.takes_index) all.insert(all.begin(), integer_tensor(static_cast<std::uint64_t>(turns_)));
    for (const any_tensor& whole : scanned_) all.push_back(rows<>::at(whole, turns_));
    return all;
  }

  void turn(tensors arguments) {
    carried_ = call_.bodies[has_test() ? 1 : 0](std::move(arguments));
    if (form_.kind == flow_kind::scan && carried_.size() >= types_.size()) {
      const tensors given(carried_.begin() + std::ssize(types_), carried_.end());
      carried_.resize(types_.size());
      if (turns_ == 0) output_types_ = types_of(given);
      check_types(form_, given, output_types_, "the body's output", "its first was");
      outputs_.resize(given.size());
      for (std::size_t k = 0; k < given.size(); ++k) outputs_[k].latest.push_back(owning(given[k]));
    }
    check_types(form_, carried_, types_, "the body", "the loop began with");
    ++turns_;
    if (has_test()) rebind(predicate_, call_.bodies[0](carried_)[0]);
  }

  /// Ends the graph, and stacks the latest outputs if there are at least that many.
  void end_block(std::size_t least) {
    end_flow_graph();
    const not_recording at_once;
    for (stacked_output& output : outputs_) {
      if (output.latest.size() >= least)
        output.blocks.push_back(rows<>::stacked(std::exchange(output.latest, {})));
    }
  }

  /// Only a trace of the body can tell the shapes of its outputs.
  [[gnu::cold]] tensors with_no_rows() {
    tensors operands = carried_;
    operands.insert(operands.end(), scanned_.begin(), scanned_.end());
    flow traced = form_;
    const tensors results =
        freeze_body(traced, call_.bodies[0], arguments_of_turn(form_, operands), operands, call_.where);
    for (const value_type& row : types_of({results.begin() + std::ssize(types_), results.end()})) {
      ref<tensor_data> empty = allocate_tensor(row.type, dense(stacked_sizes(row.sizes, 0)));
      carried_.push_back(access::wrap<any_tensor>(on_device(*empty, access::data(scanned_[0]).device)));
    }
    return std::move(carried_);
  }

  /// A copy if the user could change it.
  static any_tensor owning(any_tensor value) {
    access::handle(value) = own_elements(value);
    return value;
  }

  bool can_repeat() const {
    const tape* const recording = this_thread.recording;
    return recording != nullptr && recording->context != nullptr && policy_.unrolls &&
           (this_thread.modes & mode::placement) == 0 && are_on_cpu(carried_) && are_on_cpu(scanned_);
  }

  /// The carried values, the latest outputs and the predicate.
  tensors latest_results() const {
    tensors results = carried_;
    for (const stacked_output& output : outputs_) results.push_back(output.latest.back());
    if (has_test()) results.push_back(predicate_);
    return results;
  }

  /// Runs a turn. Returns why `probed` does not have all that it did, or null.
  const char* record_turn(probed_turn<>& probed) {
    const tape& recording = *this_thread.recording;
    const std::uint64_t generation = recording.generation;
    tensors given = arguments();
    for (any_tensor& each : given) rebind(each, rows<>::unchanged(owning(each)));
    const auto first = static_cast<id>(recording.nodes.size());
    turn(given);
    tensors results = latest_results();
    if (form_.takes_index) results.insert(results.begin(), given[0].as<std::int64_t>() + 1);
    if (recording.generation != generation) return "its body ends a graph";
    if (!probed.ops.read(recording, first, given, results))
      return "its body keeps a tensor that it computes, or uses a device";
    if (any_tracked(results))
      probed.not_differentiable = probed.history.read(recording, first, probed.ops, results);
    return nullptr;
  }

  /// How many references autograd has to the tensors that `is_counted` picks.
  template <class IsCounted>
  static std::int64_t saves_of(IsCounted is_counted) {
    std::int64_t count = 0;
    if (const autograd_companion* tracking = autograd_companion::current(false)) {
      for (const grad_node* node : tracking->nodes)
        count += std::count_if(node->values.begin(), node->values.end(),
                               [&](const saved_value& slot) { return is_counted(slot.data); });
    }
    return count;
  }

  /// Whether anything but this loop and autograd holds a tensor that the turns have made.
  bool has_leaked() const {
    const tape& recording = *this_thread.recording;
    const auto is_pending = [&](const tensor_data* held) {
      return held != nullptr && held->pending == &recording;
    };
    std::int64_t others = -saves_of(is_pending);
    for (const tape::promise& made : recording.nodes) others += holders(*made.result) - 1;
    for (const tape::promise& made : recording.aliases)
      others += is_pending(made.result) ? holders(*made.result) - 1 : 0;
    const auto discount = [&](const any_tensor& own) {
      others -= is_pending(access::handle(own).get()) ? 1 : 0;
    };
    for (const any_tensor& each : carried_) discount(each);
    for (const stacked_output& output : outputs_) {
      for (const any_tensor& each : output.latest) discount(each);
    }
    discount(predicate_);
    return others != 0;
  }

  /// Whether a capture is gone but for the records of the turn that read it, and so was made in that turn.
  static bool is_fresh(const tensor_data& made) {
    const tape& recording = *this_thread.recording;
    const std::int64_t records = 1 + (recording.find_input(&made) != none ? 1 : 0) +
                                 saves_of([&](const tensor_data* held) { return held == &made; });
    return !made.is_foreign() && made.buffer && holders(*made.buffer) == 1 && holders(made) == records;
  }

  /// For the turn's number, each carried value and each output, whether it is tracked.
  list<bool> tracked_results() const {
    list<bool> flags(form_.takes_index ? 1 : 0, false);
    for (const any_tensor& each : carried_) flags.push_back(any_tracked({&each, 1}));
    for (const stacked_output& output : outputs_) flags.push_back(any_tracked(output.latest));
    return flags;
  }

  static list<bool> after_counters(std::size_t count, const list<bool>& flags) {
    list<bool> all(count, false);
    all.append(flags);
    return all;
  }

  /// Records one or two turns, and then runs the loop from the first of them without its body. If it cannot,
  /// it returns nothing, and the loop goes on after those turns.
  tensors repeat() {
    tensors start;
    any_tensor predicate;
    std::int64_t turns_before = 0;
    const auto start_here = [&] {
      end_flow_graph();
      start.assign(form_.takes_index ? 1 : 0, form_.takes_index ? integer_tensor(0) : any_tensor());
      for (const any_tensor& each : carried_) start.push_back(owning(each));
      rebind(predicate, predicate_);
      turns_before = turns_;
    };
    start_here();
    if (call_.keeps_state) {
      turn(arguments());
      return decline("its body is a mutable function");
    }
    probed_turn<> first;
    if (const char* problem = record_turn(first)) return decline(problem);
    const auto is_true = [](bool flag) { return flag; };
    list<bool> tracked_at_first = tracked_results();
    const std::uint64_t drawn = first.drawn();
    list<std::uint64_t> counters;  // of the random ops in the turn that the loop starts from
    std::optional<probed_turn<>> second;
    if (call_.has_user_code || drawn != 0 || any_of(tracked_at_first, is_true)) {
      if (has_test() && !goes_on()) return {};
      if (has_test()) start_here();
      if (const char* problem = record_turn(second.emplace())) return decline(problem);
      if (drawn != 0 && second->drawn() == drawn && default_generator().seed() == first.source.seed()) {
        counters = first.carry_counters(drawn);
        if (list<std::uint64_t> later = second->carry_counters(drawn); has_test())
          counters = std::move(later);
      }
      if (!first.ops.equals(second->ops, &is_fresh)) return decline("two of its turns differ");
      if (has_leaked()) return decline("its body keeps a tensor that it computes");
    }

    const list<bool> tracked = after_counters(counters.size(), tracked_results());
    for (std::size_t k = counters.size(); k-- > 0;) start.insert(start.begin(), integer_tensor(counters[k]));
    const turn_roles roles{true, static_cast<id>(start.size()), form_.scanned, has_test()};
    tracked_at_first = after_counters(counters.size(), tracked_at_first);
    const bool needs_gradient = any_of(tracked, is_true) || any_of(tracked_at_first, is_true);
    if (needs_gradient) {
      if (this_thread.keeps_operands) return decline("forward mode follows each of its turns");
      const auto has_full_rank = [](const any_tensor& value) {
        return value.rank() == std::int64_t{max_rank};
      };
      if (const char* problem =
              first.not_differentiable != nullptr ? first.not_differentiable : second->not_differentiable)
        return decline(problem);
      if (!std::equal(tracked.begin(), tracked.begin() + roles.carried, tracked_at_first.begin()) ||
          !second->history.continues(first.history))
        return decline("two of its turns differ in what needs gradients");
      if (std::any_of(start.begin(), start.end(), has_full_rank))
        return decline("its carried values have too many dimensions to stack");
    }
    start.insert(start.end(), scanned_.begin(), scanned_.end());
    std::int64_t turns = count_;
    tensors results = needs_gradient
                          ? run_differentiable_loop(std::make_shared<probed_turn<>>(std::move(*second)),
                                                    roles, std::move(start), predicate, tracked, turns)
                          : run_machine_loop((second ? *second : first).ops, roles, std::move(start), turns);
    if (results.empty()) return results;
    turns_ = turns_before + turns;
    results.erase(results.begin(), results.begin() + std::ssize(counters) + (form_.takes_index ? 1 : 0));
    return results;
  }

  tensors run_machine_loop(recorded_turn<>& recorded, const turn_roles& roles, tensors inputs,
                           std::int64_t& turns) {
    call_context& context = *this_thread.recording->context;
    if (!context.planner().generates_code()) return decline("its options allow no generated code");
    for (any_tensor& input : std::span(inputs).first(roles.carried)) {
      if (!is_dense(access::data(input).view)) access::handle(input) = copy_of(access::data(input));
    }
    const machine_loop<> loop(context.planner(), recorded, roles, std::move(inputs));
    if (!loop.refusal().empty()) return decline(loop.refusal());
    const std::int64_t start = this_thread.listener != nullptr ? now() : 0;
    tensors results = loop.run(turns, context.scratch());
    if (start != 0)
      DYN_VIRTUAL(this_thread.listener,
                  kernel_listener::on_kernel)({start, now(), 0, nullptr, {}, name_of(form_)});
    if (results.empty())
      return decline(
          "it met a value that generated code leaves to the plan, such as a bad index or a singular matrix");
    if (call_observer* const observer = context.observer())
      observer->on_loop(join({name_of(form_), ": ", loop.known().kernel.path}), &loop.known());
    return results;
  }

  /// Tells `explain` why the loop goes turn by turn.
  tensors decline(std::string_view reason) const {
    if (call_observer* const observer = this_thread.recording->context->observer())
      observer->on_loop(join({name_of(form_), ": turn by turn, since ", reason}), nullptr);
    return {};
  }

  flow_call& call_;
  const flow& form_;
  const flow_policy& policy_;
  tensors carried_, scanned_;
  std::vector<value_type> types_, output_types_;
  std::vector<stacked_output> outputs_;
  any_tensor predicate_;
  std::int64_t count_, turns_ = 0;
};

}  // namespace dyn::detail
