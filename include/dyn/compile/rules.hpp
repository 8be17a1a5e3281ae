// The rule map: what the tracer does with each public name. It is derived from the lists of ops and contexts.
#pragma once

#include <array>
#include <boost/hana/unpack.hpp>
#include <dyn/ops/list.hpp>
#include <dyn/plan/options.hpp>
#include <dyn/trace/contexts.hpp>
#include <dyn/trace/op_rules.hpp>
#include <dyn/trace/profiler.hpp>
#include <optional>
#include <vector>

namespace dyn {

/// What the tracer does when a compiled body uses a name.
enum class rule : std::uint8_t {
  in_graph,       // recorded as a node
  constant_fold,  // answered at once, from what the tracer knows
  context,        // a scope that stays in force across breaks
  inlined,        // traced through: what it calls is recorded
  skip,           // runs at once, outside the graph
  graph_break,    // runs the graph so far, and then itself
};

template <class F>
struct pointwise_function;

namespace rules {
/// A public name, and its rule.
struct entry {
  std::string_view name;
  dyn::rule rule;
};
}  // namespace rules

namespace detail {

template <class T>
concept named = std::convertible_to<decltype(T::name), std::string_view>;

inline constexpr auto all_contexts =
    type_list<no_grad, enable_grad, set_grad_enabled, inference_mode, autocast, profiler, record_function,
              disable_overrides, null_context, default_device>;

/// The public functions that are not ops.
inline constexpr rules::entry function_rules[] = {{"size", rule::constant_fold},
                                                  {"size_of", rule::constant_fold},
                                                  {"shape", rule::constant_fold},
                                                  {"rank", rule::constant_fold},
                                                  {"numel", rule::constant_fold},
                                                  {"dtype", rule::constant_fold},
                                                  {"is_floating_point", rule::constant_fold},
                                                  {"is_compiling", rule::constant_fold},
                                                  {"is_grad_enabled", rule::constant_fold},
                                                  {"is_inference_mode_enabled", rule::constant_fold},
                                                  {"is_autocast_enabled", rule::constant_fold},
                                                  {"requires_grad", rule::constant_fold},
                                                  {"has_grad", rule::constant_fold},
                                                  {"parameters", rule::constant_fold},
                                                  {"named_parameters", rule::constant_fold},
                                                  {"is_training", rule::constant_fold},
                                                  {"assume_constant_result", rule::constant_fold},
                                                  {"num_threads", rule::context},
                                                  {"allow_in_graph", rule::in_graph},
                                                  {"compile", rule::inlined},
                                                  {"with", rule::inlined},
                                                  {"run", rule::inlined},
                                                  {"backward", rule::inlined},
                                                  {"grad", rule::inlined},
                                                  {"value_and_grad", rule::inlined},
                                                  {"jvp", rule::inlined},
                                                  {"vjp", rule::inlined},
                                                  {"jacobian", rule::inlined},
                                                  {"value_and_jacobian", rule::inlined},
                                                  {"jacfwd", rule::inlined},
                                                  {"jacrev", rule::inlined},
                                                  {"hessian", rule::inlined},
                                                  {"vmap", rule::inlined},
                                                  {"detach", rule::inlined},
                                                  {"checkpoint", rule::inlined},
                                                  {"clip_grad_norm", rule::inlined},
                                                  {"dot", rule::inlined},
                                                  {"cross", rule::inlined},
                                                  {"cholesky_solve", rule::inlined},
                                                  {"lstsq", rule::inlined},
                                                  {"real", rule::inlined},
                                                  {"imag", rule::inlined},
                                                  {"conj", rule::inlined},
                                                  {"angle", rule::inlined},
                                                  {"complex", rule::inlined},
                                                  {"polar", rule::inlined},
                                                  {"view_as_real", rule::inlined},
                                                  {"view_as_complex", rule::inlined},
                                                  {"fft", rule::inlined},
                                                  {"ifft", rule::inlined},
                                                  {"rfft", rule::inlined},
                                                  {"irfft", rule::inlined},
                                                  {"fft2", rule::inlined},
                                                  {"ifft2", rule::inlined},
                                                  {"rfft2", rule::inlined},
                                                  {"irfft2", rule::inlined},
                                                  {"fftfreq", rule::inlined},
                                                  {"rfftfreq", rule::inlined},
                                                  {"fftshift", rule::inlined},
                                                  {"ifftshift", rule::inlined},
                                                  {"stft", rule::inlined},
                                                  {"swap", rule::inlined},
                                                  {"zeros_like", rule::inlined},
                                                  {"ones_like", rule::inlined},
                                                  {"full_like", rule::inlined},
                                                  {"rand_like", rule::inlined},
                                                  {"randn_like", rule::inlined},
                                                  {"from", rule::skip},
                                                  {"borrow", rule::skip},
                                                  {"manual_seed", rule::skip},
                                                  {"set_requires_grad", rule::skip},
                                                  {"zero_grad", rule::skip},
                                                  {"train", rule::skip},
                                                  {"clone", rule::skip},
                                                  {"state_dict", rule::skip},
                                                  {"load_state_dict", rule::skip},
                                                  {"set_weight_packing", rule::skip},
                                                  {"skip", rule::skip},
                                                  {"disable", rule::skip},
                                                  {"item", rule::graph_break},
                                                  {"to_vector", rule::graph_break},
                                                  {"to_eigen", rule::graph_break},
                                                  {"eval", rule::graph_break},
                                                  {"graph_break", rule::graph_break},
                                                  {"disallow_in_graph", rule::graph_break},
                                                  {"export_graph", rule::graph_break},
                                                  {"explain", rule::graph_break}};

/// Users specialise `disallow` after the include, so it is named only in a way that depends on a type of
/// theirs.
template <class Op, class Later>
struct disallowed_for : disallow<Op> {};

/// An op that breaks the graph itself, because the size of its result depends on the elements.
template <class Op>
concept always_breaks = Op::always_breaks;

inline constexpr std::size_t op_count = []<class... Ops>(hana_types<Ops...>) {
  return sizeof...(Ops);
}(all_ops);

/// Every public name with its rule. The ops come first, with the trait `disallow` applied.
template <class Later>
inline constexpr auto rule_map =
    boost::hana::unpack(all_ops, []<class... Ops>(boost::hana::basic_type<Ops>...) {
      return boost::hana::unpack(all_contexts, []<class... Contexts>(boost::hana::basic_type<Contexts>...) {
        std::array<rules::entry, sizeof...(Ops) + sizeof...(Contexts) + std::size(function_rules)> map{
            {{Ops::name, always_breaks<Ops> || disallowed_for<Ops, Later>::value ? rule::graph_break
                                                                                 : rule::in_graph}...,
             {Contexts::name, rule::context}...}};
        std::copy(std::begin(function_rules), std::end(function_rules),
                  map.end() - std::size(function_rules));
        return map;
      });
    });

/// The ops that the trait keeps out of graphs. This is the form in which the tracer consults it.
template <class Later>
inline constexpr auto breaking_ops = boost::hana::unpack(all_ops, []<class... Ops>(
                                                                      boost::hana::basic_type<Ops>...) {
  constexpr bool breaks[] = {disallowed_for<Ops, Later>::value...};
  constexpr std::string_view all[] = {Ops::name...};
  std::array<std::string_view, static_cast<std::size_t>(std::count(breaks, breaks + op_count, true))> names{};
  for (std::size_t i = 0, count = 0; i < op_count; ++i) {
    if (breaks[i]) names[count++] = all[i];
  }
  return names;
});

template <class F>
void as_user_pointwise(const pointwise_function<F>*);
template <class T>
concept user_pointwise = requires(T* op) { detail::as_user_pointwise(op); };

template <class T>
concept op_type =
    named<T> &&
    (boost::hana::unpack(all_ops,
                         []<class... Ops>(boost::hana::basic_type<Ops>...) { return one_of<T, Ops...>; }) ||
     user_pointwise<T>);

template <class... Ops>
inline constexpr std::array<std::string_view, sizeof...(Ops)> op_names{Ops::name...};

inline rules::entry with_run_time_rule(rules::entry known) {
  if (const std::optional<bool> allowed = run_time_rules.find(known.name))
    known.rule = *allowed ? rule::in_graph : rule::graph_break;
  return known;
}

}  // namespace detail

/// A set of ops for `options::disallow`: `dyn::ops<dyn::op::sub, dyn::op::exp>`.
template <detail::op_type... Ops>
inline constexpr op_set ops{detail::op_names<Ops...>};

/// From now on these ops break the graph in every function, as if `disallow` were true for them.
template <detail::op_type Op, detail::op_type... More>
void disallow_in_graph() {
  for (const std::string_view name : detail::op_names<Op, More...>) detail::run_time_rules.set(name, false);
}

/// Lets these ops into graphs again, whatever the trait says. A function's own `.disallow` still holds.
template <detail::op_type Op, detail::op_type... More>
void allow_in_graph() {
  static_assert(
      !(detail::always_breaks<Op> || ... || detail::always_breaks<More>),
      "dyn::allow_in_graph: an op whose result's size depends on the elements cannot be in a graph");
  for (const std::string_view name : detail::op_names<Op, More...>) detail::run_time_rules.set(name, true);
}

namespace rules {

/// The rule for a public name, with the user's overrides applied.
template <class Later = void>
std::optional<rule> lookup(std::string_view name) {
  for (const entry& known : detail::rule_map<Later>) {
    if (known.name == name) return detail::with_run_time_rule(known).rule;
  }
  return std::nullopt;
}

/// The rule for an op or a context, given as a type.
template <detail::named T>
std::optional<rule> lookup() {
  if constexpr (detail::user_pointwise<T>)
    return detail::with_run_time_rule({T::name, disallow<T>::value ? rule::graph_break : rule::in_graph})
        .rule;
  else
    return lookup<T>(T::name);
}

/// Every name that has a rule, the ops first, with the user's overrides applied.
template <class Later = void>
std::vector<entry> list() {
  std::vector<entry> all;
  for (const entry& known : detail::rule_map<Later>) all.push_back(detail::with_run_time_rule(known));
  return all;
}

}  // namespace rules
}  // namespace dyn
