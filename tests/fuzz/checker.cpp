// Follows each variable through a plain run, and judges its values and gradients.
#include "checker.hpp"

#include <algorithm>

namespace fuzz {
namespace {

/// How far a result of the type `t` may be from `value`.
real tolerance(type t, real value, real terms) {
  return (epsilon(t) + 8 * epsilon(wide(t))) * (std::abs(value) + least(t)) + 8 * epsilon(wide(t)) * terms +
         least(wide(t));
}

bool agrees(type t, bool is_exact, real expected, real found, real terms) {
  if (found == stored(t, expected) || (std::isnan(expected) && std::isnan(found))) return true;
  if (!is_floating(t)) return false;
  if (is_exact) return found == converted(t, type::boolean, expected);
  if (!std::isfinite(expected)) return false;
  const real nearest = std::isinf(found) ? std::copysign(largest(t), found) : found;
  return std::abs(nearest - expected) <= tolerance(t, expected, terms);
}

/// Whether the op avoids intermediate overflow, however large the elements of its first operand are.
bool takes_any_scale(const given& g) {
  constexpr std::string_view ops[] = {"mean",      "var",        "std_dev",  "norm",
                                      "normalize", "layer_norm", "rms_norm", "group_norm"};
  return std::ranges::count(ops, g.s.op->op()) != 0;
}

/// Sums of huge numbers overflow in some orders and not in others.
bool is_beyond_reference(const given& g) {
  if (g.s.op->is < accuracy::summed || !is_floating(g.t)) return false;
  return (takes_any_scale(g) ? g.size_after_first() : g.size()) > 1e15 ||
         (g.s.op->is == accuracy::composed && !std::ranges::all_of(g.x, &array::is_finite));
}

bool is_cast_under_autocast(const given& g) {
  const std::string_view op = g.s.op->name;
  return (op == "matmul" && g.t == type::bfloat16) ||
         (g.t == type::float32 && (op == "matmul" || op == "linear" || op == "conv2d" || op == "conv1d"));
}

/// Whether the op or its derivative has matrix products inside, whose operands autocast may round.
bool has_hidden_products(const given& g) {
  const std::string_view op = g.s.op->name;
  return op == "einsum" || op == "matmul_like" || (op == "conv1d" && g.t != type::float32);
}

/// With equal bounds `clamp` is flat, yet passes a gradient where `x` equals them, as PyTorch's does.
bool is_pinched(const given& g) {
  return g.s.op->op() == "clamp" && g.x.size() == 3 &&
         std::ranges::count(map(g.x[1], g.x[2], std::minus()).data, 0) > 0;
}

/// Whether kinks lie too close for differences to see: a tiny period, or a spread that is only rounding.
bool hides_kinks(const given& g, const array& result) {
  const auto has_tiny = [](const array& all, real bound) {
    return std::ranges::any_of(all.data, [&](real x) { return x != 0 && std::abs(x) < bound; });
  };
  const std::string_view op = g.s.op->op();
  return ((op == "fmod" || op == "remainder") && has_tiny(g.x[1], 1e-6)) ||
         (op == "std_dev" && has_tiny(result, 64 * epsilon(wide(g.t)) * g.x[0].largest()));
}

/// Which of 0 and -0 is the larger depends on the order in which they meet.
bool picks_among_zeros(const given& g) {
  return g.s.op->of_line != nullptr && is_floating(g.s.to.holds) &&
         std::ranges::count(g.found->data, 0) > 0 &&
         std::ranges::any_of(g.x[0].data, [](real x) { return x == 0 && std::signbit(x); });
}

[[noreturn]] void refuse(const step& s, const std::string& why) {
  throw std::runtime_error("eagerly, v" + std::to_string(s.to.id) + ' ' + why);
}

}  // namespace

checker::checker(const program& p, action around, tally& counts, std::optional<dice> noise)
    : program_(p),
      around_(around),
      counts_(counts),
      noise_(noise),
      machine_(machine::make(this)),
      states_(p.variable_count) {
  for (const input& in : p.inputs) {
    if (in.tracked) states_[in.as.id] = new_leaf(in.as);
  }
}

outcome checker::run(std::uint64_t seed) {
  enter(around_, {0, 1});
  outcome result = machine_->run_plainly(program_, around_, seed);
  for (std::size_t k = states_.size(); noise_ && k < result.values.size(); ++k) {
    array& gradient = *result.values[k].elements;
    const type t = result.values[k].holds;
    gradient = map(gradient, noise_for(gradient, t, gradient_terms(t)), std::plus());
  }
  return result;
}

bool checker::may_vary(std::size_t value) const {
  return all_vary_ || value >= states_.size() || states_[value].varies;
}

checker::state checker::new_leaf(const variable& v) {
  state leaf{false, true, true, channel_, {}};
  if (program_.has_gradients)
    leaf.tangent = directions_[v.id] = tabulate(v.sizes, [&](ints&) { return random_.fraction(); });
  coarsest_ = std::max(coarsest_, epsilon(v.holds));
  return leaf;
}

void checker::enter(action context, const ints& args) {
  if (context >= action::no_grad && context <= action::inference_mode)
    modes_.tracks = context == action::enable_grad;
  if (context != action::autocast) return;
  modes_.autocast = args[0] != 0 ? type::half : type::bfloat16;
  if (args[1] == 0) modes_.autocast.reset();
}

void checker::around(const step& s, const std::function<void()>& run) {
  switch (s.op->does) {
    case action::op:
    case action::update: return watch_op(s, run);
    case action::backward: return watch_backward(s, run);
    case action::grad: return watch_grad(s, run);
    case action::copy:
      if (s.to.id >= 0) copied(s.to.id, s.in[0].id);
      return run();
    case action::detach: states_[s.to.id] = {states_[s.in[0].id].varies, false, false, -1, {}}; return run();
    case action::track:
      states_[s.to.id] = new_leaf({s.to.id, s.to.holds, machine_->sizes(s.in[0].id)});
      states_[s.to.id].varies = states_[s.in[0].id].varies;
      return run();
    case action::zero_grad: accumulated_ = {}; return run();
    case action::grad_of:
      run();
      states_[s.to.id] = {true, false, false, -1, {}};
      if (noise_)
        machine_->add_noise(s.to.id,
                            noise_for(machine_->read(s.to.id), s.to.holds, gradient_terms(s.to.holds)));
      return;
    default: break;
  }
  const auto outer = modes_;
  enter(s.op->does, s.args);
  try {
    run();
  } catch (...) {
    modes_ = outer;
    throw;
  }
  modes_ = outer;
}

void checker::watch_op(const step& s, const std::function<void()>& run) {
  given g{s, s.args, s.computes.value_or(s.to.holds)};
  std::tie(g.seed, g.offset) = machine_->randomness();
  const bool is_narrowed = modes_.autocast && is_cast_under_autocast(g);
  state made;
  for (const operand& in : s.in) {
    array& x = g.x.emplace_back(in.id >= 0 ? machine_->read(in.id) : array{{}, {in.number}});
    if (in.id < 0) continue;
    std::optional<type> as = is_narrowed && g.x.size() <= 2 ? modes_.autocast : s.computes;
    if (as && (in.holds == type::int32 || in.holds == type::int64)) as = wide(*as);  // never 16 bits
    if (as && as != in.holds) x = map(x, [&](real each) { return converted(*as, in.holds, each); });
    made.varies = made.varies || states_[in.id].varies;
    made.tracked = made.tracked || (states_[in.id].tracked && modes_.tracks && is_floating(s.to.holds));
  }
  run();
  const array found = machine_->read(s.to.id);
  g.found = &found;
  array expected = s.op->reference(g);
  if (is_beyond_reference(g) || std::isnan(expected.terms)) expected.terms = infinity;
  if (s.op->op().starts_with("scaled_dot_product_attention") && s.args[0] != 0)
    may_spread_nan_ = may_spread_nan_ || !std::ranges::all_of(g.x, &array::is_finite);
  const bool is_coarse =
      modes_.autocast && has_hidden_products(g) && is_floating(g.t) && g.t != type::float64;
  if (is_coarse) expected.terms *= epsilon(*modes_.autocast) / epsilon(type::float32);  // its products round
  if (!noise_) judge(g, expected, found);
  const bool rounds = is_floating(g.t) && (s.op->is >= accuracy::summed || picks_among_zeros(g));
  made.varies = made.varies || rounds;
  if (noise_ && rounds) machine_->add_noise(s.to.id, noise_for(found, s.to.holds, expected.terms));

  if (made.tracked && program_.has_gradients) {
    coarsest_ =
        std::max({coarsest_, epsilon(s.to.holds), is_narrowed || is_coarse ? epsilon(*modes_.autocast) : 0});
    for (const array& x : g.x) {
      largest_value_ = std::max({largest_value_, x.largest(), found.largest()});
      most_elements_ = std::max<real>(most_elements_, std::max(x.data.size(), found.data.size()));
    }
    made.channel = channel_;
    made.tangent = follow(g, expected);
    if (!made.tangent) met_singularity_ = true;
  }
  state& old = states_[s.to.id];
  if (s.op->does == action::update && old.is_leaf && !made.tracked)
    old.varies = made.varies;  // it stays a leaf
  else
    old = std::move(made);
  if (old.tracked != machine_->is_tracked(s.to.id)) refuse(s, old.tracked ? "is not tracked" : "is tracked");
}

void checker::judge(const given& g, const array& expected, const array& found) {
  if (expected.sizes != found.sizes)
    refuse(g.s, "has the shape " + text_of(found.sizes) + ", not " + text_of(expected.sizes));
  ++counts_.steps;
  if (std::isinf(expected.terms) && is_floating(g.t)) {
    ++counts_.unjudged_steps;
    return;
  }
  if (!found.data.empty()) counts_.judged_ops[g.s.op->op()] |= 1U << static_cast<unsigned>(g.t);
  for (std::size_t i = 0; i < found.data.size(); ++i) {
    if (agrees(g.s.to.holds, g.s.op->is == accuracy::exact, expected.data[i], found.data[i], expected.terms))
      continue;
    refuse(g.s, "has " + text_of(found.data[i]) + " at " + std::to_string(i) + ", where the reference has " +
                    text_of(expected.data[i]));
  }
}

/// The tangent of the op's result, or nothing where finite differences cannot be trusted.
std::optional<array> checker::follow(const given& g, const array& middle) {
  motions moving;
  real fastest = 0;
  for (std::size_t k = 0; k < g.x.size(); ++k) {
    const state* const from = g.s.in[k].id >= 0 ? &states_[g.s.in[k].id] : nullptr;
    if (!g.x[k].is_finite()) return {};
    if (from == nullptr || from->channel != channel_) continue;
    if (!from->tangent || g.x[k].largest() > 1e9) return {};  // which would swallow the step
    fastest = std::max(fastest, moving.emplace_back(k, &*from->tangent).second->largest());
  }
  if (std::isinf(middle.terms) || !middle.is_finite() || is_pinched(g) || hides_kinks(g, middle)) return {};
  if (fastest == 0) return filled(middle.sizes, 0);
  // Operands that move together can hide a kink, or steep terms that cancel.
  for (std::size_t k = 0; k < moving.size() && moving.size() > 1; ++k) {
    if (!differences(g, middle, {moving[k]}, fastest)) return {};
  }
  return differences(g, middle, moving, fastest);
}

/// Central differences. It gives nothing where the differences on the two sides disagree, or are too steep.
std::optional<array> checker::differences(given g, const array& middle, const motions& moving, real fastest) {
  const real h = 1e-8L / fastest;
  const auto moved = [&](real by) {
    for (const auto& [k, tangent] : moving) {
      for (std::size_t i = 0; i < tangent->data.size(); ++i) g.x[k].data.at(i) += by * tangent->data[i];
    }
    return g.s.op->reference(g);
  };
  const array above = moved(h), below = moved(-2 * h), beyond = moved(3 * h);
  array tangent = map(above, below, [&](real a, real b) { return (a - b) / (2 * h); });
  for (std::size_t i = 0; i < tangent.data.size(); ++i) {
    const real bend = std::abs(above.data[i] + below.data[i] - 2 * middle.data[i]) / h;
    // A product with three zeros is flat and does not bend, but its cubic term can be huge.
    const real twist = std::abs(beyond.data[i] - below.data[i] - 3 * (above.data[i] - middle.data[i])) / h;
    if (!(bend + twist <= 1e-5L * fastest && std::abs(tangent.data[i]) <= 1e4L * fastest)) return {};
  }
  largest_tangent_ = std::max(largest_tangent_, tangent.largest());
  steepest_ = std::max(steepest_, tangent.largest() / fastest);
  return tangent;
}

void checker::dot_product::add(const array& a, const array& b) {
  for (std::size_t i = 0; i < a.data.size(); ++i) {
    sum += a.data[i] * b.data.at(i);
    size += std::abs(a.data[i] * b.data[i]);
  }
}

void checker::add_change(dot_product& to, const state& of, const ints& sizes) const {
  if (of.channel == channel_) to.add(weights(sizes), of.tangent ? *of.tangent : filled(sizes, not_a_number));
}

real checker::gradient_terms(type t) const {
  const real scale = largest_value_ * largest_tangent_ * steepest_ * std::sqrt(most_elements_);
  return met_singularity_ && largest_value_ > 1e3 ? infinity
                                                  : scale * std::max<real>(coarsest_ / epsilon(wide(t)), 1);
}

void checker::compare(const dot_product& forward, const dot_product& reverse) {
  const real unit = std::max<real>(coarsest_, 1e-9);
  const real scale = largest_value_ * largest_tangent_ * steepest_ * std::sqrt(most_elements_);
  const real allowed = 4 * unit * (forward.size + reverse.size + scale);
  // A backward pass multiplies 0 by an infinite slope where forward mode has nothing to move.
  if (!std::isfinite(reverse.sum)) met_singularity_ = true;
  if (noise_ || !std::isfinite(forward.sum) || !std::isfinite(reverse.sum)) return;
  if (std::abs(forward.sum - reverse.sum) > allowed) {
    throw std::runtime_error("eagerly, the gradient gives a change of " + text_of(reverse.sum) +
                             ", where finite differences give " + text_of(forward.sum));
  }
  counts_.gradients += allowed < std::abs(forward.sum) / 10 ? 1 : 0;
}

void checker::watch_backward(const step& s, const std::function<void()>& run) {
  run();
  add_change(accumulated_, states_[s.in[0].id], machine_->sizes(s.in[0].id));
  dot_product reverse;
  for (const int leaf : machine_->leaves()) reverse.add(machine_->gradient(leaf), directions_.at(leaf));
  compare(accumulated_, reverse);
}

void checker::watch_grad(const step& s, const std::function<void()>& run) {
  const variable parameter{static_cast<int>(s.args[0]), type::float32, machine_->sizes(s.in[0].id)};
  const int outer = std::exchange(channel_, channels_++);
  const bool tracked = std::exchange(modes_.tracks, true);
  states_[parameter.id] = new_leaf(parameter);
  states_[parameter.id].is_leaf = false;  // it passes its gradient on to the argument
  states_[parameter.id].varies = states_[s.in[0].id].varies;
  run();
  const array gradient = machine_->read(s.to.id);
  dot_product forward, reverse;
  add_change(forward, states_[s.args[1]], s.to.sizes);
  reverse.add(gradient, directions_.at(parameter.id));
  compare(forward, reverse);
  channel_ = outer;
  modes_.tracks = tracked;
  // A second derivative is compared only with that of eager ops.
  states_[s.to.id] = {true, machine_->is_tracked(s.to.id), false, channel_, {}};
  if (noise_) machine_->add_noise(s.to.id, noise_for(gradient, type::float32, gradient_terms(type::float32)));
}

array checker::noise_for(const array& value, type t, real terms) {
  return map(value, [&](real x) {
    return tolerance(t, x, terms) * (noise_->one_in(2) ? 1 : -1) * (1.5L + noise_->fraction() / 2);
  });
}

}  // namespace fuzz
