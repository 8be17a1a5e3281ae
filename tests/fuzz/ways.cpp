// Runs a program through each of the library's entry points.
#include "ways.hpp"

#include <dyn/io/declarations.hpp>

#include "../support/device.hpp"
#include "../support/scratch_folder.hpp"
#include "tensor_machine.hpp"

namespace fuzz {
/// Any view of a buffer, as an argument or a target.
struct strided {
  float* buffer;
  view where;
};
}  // namespace fuzz

template <>
struct dyn::tensor_traits<fuzz::strided> {
  static constexpr bool is_view = true;
  static float* data(const fuzz::strided& x) { return x.buffer + x.where.offset; }
  static dyn::shape shape(const fuzz::strided& x) { return x.where.sizes; }
  static dyn::shape strides(const fuzz::strided& x) { return x.where.strides; }
};

namespace fuzz {
namespace {

/// Chooses a mode or some passes for `options` or `executor_options`.
template <class Options>
void choose_passes(Options& options, dice& d, std::string& words) {
  constexpr const char* switches[] = {"static-memory", "matmul-tune", "kernel-autotune",   "matmul-padding",
                                      "kernel-mm",     "kernel-bmm",  "kernel-convolution"};
  constexpr const char* thresholds[] = {"rematerialize-threshold", "rematerialize-acc-threshold"};
  const integer how = d.below(10);
  if (how < 2) {
    options.mode = how == 0 ? dyn::mode::reduce_overhead : dyn::mode::max_autotune;
    words += how == 0 ? ", reduce_overhead" : ", max_autotune";
  }
  for (integer k = 0; (how == 2 || how == 3) && k < 9; ++k) {
    if (!d.one_in(3)) continue;
    const integer value = k < 7 ? integer{k < 4} : d.between(k - 7, 3);
    const std::string name = k < 7 ? switches[k] : thresholds[k - 7];
    options.passes.set(name, k < 7 ? dyn::pass_value(value != 0) : dyn::pass_value(value));
    words += ", " + name + " " + std::to_string(value);
  }
}

/// Turns off the pass "codegen" unless `generates` is true. That also drops the mode, which cannot be
/// combined with a pass and changes no result.
template <class Options>
Options with_codegen(Options options, bool generates) {
  if (generates) return options;
  options.mode = {};
  options.passes.set("codegen", false);
  return options;
}

/// The fused back end behind a callable, which adds 1 to the outputs of the graphs that `planted` picks.
dyn::backend wrapped_backend(const sabotage& planted) {
  return [planted](const dyn::graph& g, const dyn::backend_args& args) -> dyn::executable {
    const bool spoils = planted && planted(g.ops());
    return [spoils, fused = dyn::lookup_backend("fused")(g, args)](auto in, std::span<any_tensor> out) {
      fused(in, out);
      for (any_tensor& x : out.first(spoils ? out.size() : 0))
        x = tensor_of(type_of(x), map(array_of(x), [](real each) { return each + 1; }));
    };
  };
}

struct body {
  void operator()(tensor_machine& m, const program& p) const { m.run(p.inside); }
  /// With `keeps`, the results stay in their variables too.
  std::tuple<floats, floats> operator()(tensor_machine& m, const program& p, bool keeps, floats a, floats b,
                                        floats c, floats d) const {
    for (int id = 0; floats * argument : {&a, &b, &c, &d}) m.set(id++, std::exchange(*argument, {}));
    m.run(p.inside);
    std::tuple results{m.get(p.results[0]).as<float>(), m.get(p.results[1]).as<float>()};
    for (const int id : p.results) {
      if (!keeps && !p.fails) m.release(id);
    }
    return results;
  }
};

class compiled_subject final : public subject {
 public:
  compiled_subject(const recipe& r, const std::vector<program>& calls, const sabotage& planted,
                   bool generates)
      : recipe_(r), f_(dyn::compile(body{}, options_of(calls, planted, generates))) {}

  std::optional<outcome> run(const program& p, std::uint64_t seed) override {
    const dyn::default_device there(expect::test_device());
    tensor_machine m;
    if (recipe_.takes_arrays()) return pass_arrays(m, p, seed);
    if (recipe_.how == way::uncompiled) return m.run_plainly(p, recipe_.around, seed);
    m.load(p);
    tensors held;
    for (const input& in : p.inputs)
      held.push_back(recipe_.how == way::held ? m.get(in.as.id) : any_tensor());
    outcome result = m.complete(p, recipe_.around, seed, [&] { f_(m, p); });
    for (std::size_t k = 0; k < held.size() && recipe_.how == way::held; ++k) {
      if (!same_elements(array_of(held[k]), array{{}, p.buffers[p.inputs[k].buffer]}.pick(p.inputs[k].where)))
        throw std::runtime_error("the call changed a copy of v" + std::to_string(p.inputs[k].as.id));
    }
    return result;
  }

 private:
  dyn::options options_of(const std::vector<program>& calls, const sabotage& planted, bool generates) {
    const dyn::options options = options_of(calls, planted);
    return with_codegen(options, generates || options.backend.name() == "eager");
  }

  dyn::options options_of(const std::vector<program>& calls, const sabotage& planted) {
    dyn::options options{.threads = 2};
    if (planted) options.backend = wrapped_backend(planted);
    if (recipe_.takes_arrays() && expect::test_device() != dyn::device())
      options.device = expect::test_device();
    if (recipe_.options == 0) return options;
    dice d{recipe_.options};
    const auto chooses = [&](bool chosen, const char* word) {
      if (chosen) settings += word;
      return chosen;
    };
    if (!d.one_in(3)) options.dynamic = chooses(d.one_in(2), ", dynamic") || !chooses(true, ", static");
    if (chooses(d.one_in(12), ", a callable back end")) options.backend = wrapped_backend(planted);
    if (chooses(d.one_in(17) && !planted, ", the eager back end"))
      options.backend = "eager";
    else
      choose_passes(options, d, settings);
    // A late error would come out of an update, for which the machine has emptied the variable.
    const auto may_disallow = [](const program& p) { return !p.has_flow && !p.fails; };
    if (chooses(d.one_in(12) && std::ranges::all_of(calls, may_disallow), ", disallow"))
      options.disallow = dyn::ops<dyn::op::mul, dyn::op::sum, dyn::op::index>;
    else
      options.fullgraph =
          chooses(d.one_in(2) && std::ranges::none_of(calls, &program::breaks), ", fullgraph");
    return options;
  }

  outcome pass_arrays(tensor_machine& m, const program& p, std::uint64_t seed) {
    for (const input& in : std::span(p.inputs).subspan(argument_count)) m.load(p, in);
    // Each target lies over an argument: just where that has its elements, or anywhere.
    dice d{seed};
    const bool into = recipe_.how == way::into;
    const input* const covered[] = {&p.inputs[d.below(2)], &p.inputs[2 + d.below(2)]};
    std::vector<line> longer(p.buffers.begin(),
                             p.buffers.begin() + 1 + static_cast<integer>(p.inputs[3].buffer));
    view targets[2];
    for (int t = 0; into && t < 2; ++t) {
      const view& under = covered[t]->where;
      const bool is_aligned =
          p.result_sizes[t] == under.sizes && std::ranges::count(under.strides, 0) == 0 && !d.one_in(4);
      targets[t] = is_aligned ? under : some_layout({d.next()}, d, p.result_sizes[t], true, false);
      make_room(longer[covered[t]->buffer], type::float32, targets[t], d);
    }
    std::vector<std::vector<float>> buffers;
    buffers.reserve(longer.size());
    for (const line& each : longer) buffers.emplace_back(each.begin(), each.end());
    const auto argument = [&](int k) {
      return strided{buffers[p.inputs[k].buffer].data(), p.inputs[k].where};
    };
    const strided a = argument(0), b = argument(1), c = argument(2), v = argument(3);
    const Eigen::Map<const Eigen::ArrayXXf, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>> matrix(
        c.buffer + c.where.offset, c.where.sizes[0], c.where.sizes[1],
        {c.where.strides[1], c.where.strides[0]});
    const std::span<const float> vector(v.buffer, v.where.sizes[0]);

    bool is_overwritten = false;
    m.overwrite_arguments = [&] {
      if (into) return;
      for (std::vector<float>& each : buffers) std::ranges::fill(each, 77.0F);
      is_overwritten = true;
    };
    const auto let_go = [&] {
      for (std::size_t k = 0; k < buffers.size(); ++k) {
        if (!is_overwritten && !same_elements({{}, {buffers[k].begin(), buffers[k].end()}}, {{}, longer[k]}))
          throw std::runtime_error("the call changed an argument, or its target though it failed");
        std::ranges::fill(buffers[k], 99.0F);  // nothing may depend on them any more
      }
    };
    const auto call = [&] {
      any_tensor results[2];
      if (into) {
        strided first{buffers[covered[0]->buffer].data(), targets[0]},
            second{buffers[covered[1]->buffer].data(), targets[1]};
        f_.into(std::tie(first, second), m, p, recipe_.gradients, a, b, matrix, vector);
      } else {
        std::tie(results[0], results[1]) = f_(m, p, recipe_.gradients, a, b, matrix, vector);
      }
      for (int t = 0; t < 2; ++t) {
        line& whole = longer[covered[t]->buffer];
        for (const integer place : into ? targets[t].places() : ints{})
          whole[place] = buffers[covered[t]->buffer][place];
        if (into) results[t] = tensor_of(type::float32, array{{}, whole}.pick(targets[t]));
        if (!m.has(p.results[t])) m.set(p.results[t], results[t]);
        if (!same_elements(m.read(p.results[t]), array_of(results[t])))
          throw std::runtime_error("the result differs from its variable, v" + std::to_string(p.results[t]));
      }
    };
    return m.complete(p, recipe_.around, seed, [&] {
      try {
        call();
      } catch (...) {
        let_go();
        throw;
      }
      let_go();
    });
  }

  const recipe& recipe_;
  dyn::compiled_function<body> f_;
};

class frozen_subject final : public subject {
 public:
  frozen_subject(const recipe& r, bool generates) : recipe_(r), generates_(generates) {}

  std::optional<outcome> run(const program& p, std::uint64_t seed) override {
    const dyn::default_device there(expect::test_device());
    if (!executor_) freeze(p);
    tensor_machine m;
    m.load(p);
    tensors inputs;
    for (const int id : inputs_) inputs.push_back(m.get(id));
    bool is_refused = false;
    outcome result = m.complete(p, recipe_.around, seed, [&] {
      tensors outputs;
      try {
        outputs = executor_->run(std::move(inputs));
      } catch (const dyn::guard_error&) {
        is_refused = true;
        throw;
      }
      for (std::size_t k = 0; k < outputs_.size(); ++k) {
        if (std::ranges::count(m.leaves(), outputs_[k]) == 0) m.set(outputs_[k], outputs[k]);
      }
    });
    return is_refused ? std::nullopt : std::optional(std::move(result));
  }

 private:
  /// Every variable that is left is an output. Some untracked inputs are captured, and become constants.
  void freeze(const program& p) {
    namespace detail = dyn::detail;
    dice d{recipe_.options};
    tensor_machine tracing;
    tracing.load(p);
    std::vector<detail::example_input> examples;
    for (const input& in : p.inputs) {
      const bool is_argument = in.as.id < argument_count;
      if (!is_argument && !in.tracked && d.one_in(2)) continue;
      detail::dim_set dynamic = 0;
      for (integer dim = 0; dim < in.as.rank(); ++dim)
        dynamic |= is_argument && in.as.size(dim) > 1 ? 1U << dim : 0U;
      inputs_.push_back(in.as.id);
      examples.push_back({tracing.get(in.as.id), dynamic});
      tracing.release(in.as.id);
    }
    const auto whole = [&](detail::tensors in) {
      for (std::size_t k = 0; k < in.size(); ++k) tracing.set(inputs_[k], std::move(in[k]));
      tracing.run(p.inside);
      detail::tensors out;
      for (int id = 0; id < p.variable_count; ++id) {
        if (tracing.has(id)) out.push_back(tracing.get(outputs_.emplace_back(id)));
        tracing.release(id);
      }
      return out;
    };
    // This is `export_graph`, for inputs whose number and types are not known until now.
    dyn::graph g = detail::export_body(whole, {examples.data(), examples.size()}, {}, nullptr);
    dyn::verify(g);
    if (recipe_.how == way::reloaded) {
      static const expect::scratch_folder folder;
      dyn::save_graph(folder / "graph", g);
      g = dyn::load_graph(folder / "graph");
    }
    dyn::executor_options options{.threads = 2};
    const auto flip = [&](bool& option, const char* name) {
      if (recipe_.options == 0 || !d.one_in(6)) return;
      option = !option;
      settings += std::string(option ? ", " : ", no ") + name;
    };
    flip(options.optimize, "optimize");
    flip(options.unroll_loops, "unroll_loops");
    flip(options.unroll_non_constant_loops, "unroll_non_constant_loops");
    flip(options.propagate_constants, "propagate_constants");
    flip(options.inline_small_fusion_groups, "inline_small_fusion_groups");
    flip(options.inline_small_autodiff_subgraphs, "inline_small_autodiff_subgraphs");
    if (recipe_.options != 0 && d.one_in(3)) options.bailout_depth = d.below(2);
    if (recipe_.options != 0 && options.optimize) choose_passes(options, d, settings);
    executor_.emplace(g, with_codegen(options, generates_ || !options.optimize));
  }

  const recipe& recipe_;
  bool generates_;
  std::optional<dyn::executor> executor_;
  std::vector<int> inputs_, outputs_;
};

}  // namespace

std::unique_ptr<subject> subject::make(const recipe& r, const std::vector<program>& calls,
                                       const sabotage& planted, bool generates) {
  if (r.is_frozen()) return std::make_unique<frozen_subject>(r, generates);
  return std::make_unique<compiled_subject>(r, calls, planted, generates);
}

std::vector<std::string_view> library_ops() {
  std::vector<std::string_view> names;
  for (const auto& entry : std::span(dyn::detail::rule_map<void>).first(dyn::detail::op_count))
    names.push_back(entry.name);
  return names;
}

}  // namespace fuzz
