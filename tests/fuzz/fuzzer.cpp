// Compares each call of a recipe with the plain run, and shrinks a recipe that fails.
#include "fuzzer.hpp"

#include <algorithm>

#include "checker.hpp"
#include "loops.hpp"
#include "ways.hpp"

namespace fuzz {
namespace {

/// The largest difference, or infinity if the two cannot be compared.
real distance(const std::optional<array>& a, const array& b) {
  if (!a || a->sizes != b.sizes) return infinity;
  real most = 0;
  for (std::size_t i = 0; i < b.data.size(); ++i) {
    const real x = a->data[i], y = b.data[i];
    if (x != y && !(std::isnan(x) && std::isnan(y)))
      most = std::isnan(x - y) ? infinity : std::max(most, std::abs(x - y));
  }
  return most;
}

/// `a`, with NaN wherever `model` has it.
std::optional<array> with_nans_of(const array& model, const std::optional<array>& a) {
  if (!a || a->sizes != model.sizes) return a;
  return map(*a, model, [](real own, real other) { return std::isnan(other) ? other : own; });
}

std::string difference(const outcome::value& found, const array& expected) {
  if (!found.elements) return found.name + " has no value";
  if (found.elements->sizes != expected.sizes)
    return found.name + " has the shape " + text_of(found.elements->sizes) + ", and eagerly " +
           text_of(expected.sizes);
  const real gap = distance(found.elements, expected);
  std::size_t i = 0;
  const auto one = [&](const array& all) { return array{{}, {all.data[i]}}; };
  while (same_elements(one(*found.elements), one(expected)) ||
         distance(one(*found.elements), one(expected)) < gap)
    ++i;
  return found.name + " has " + text_of(found.elements->data[i]) + " at " + std::to_string(i) +
         ", and eagerly " + text_of(expected.data[i]);
}

/// One call, run plainly, to which other runs of it are compared.
class baseline {
 public:
  baseline(const recipe& r, const program& p, std::uint64_t seed, tally& counts)
      : recipe_(r),
        program_(p),
        seed_(seed),
        counts_(counts),
        plain_(p, r.around, counts),
        expected_(plain_.run(seed)) {
    if (expected_.error.empty() == p.fails)
      throw std::runtime_error(p.fails ? "eagerly, it did not throw"
                                       : "eagerly, it threw: " + expected_.error);
  }

  void compare(const outcome& found) {
    // An error from a callable back end starts with the back end's name, so only the endings are compared.
    if (!found.error.ends_with(expected_.error) || found.error.empty() != expected_.error.empty())
      throw std::runtime_error("it threw \"" + found.error + "\", and eagerly \"" + expected_.error + '"');
    counts_.errors += program_.fails ? 1 : 0;
    const bool takes_same_path = !recipe_.is_frozen() && !plain_.may_branch_otherwise();
    if (takes_same_path && !program_.fails && found.bodies_run != expected_.bodies_run)
      throw std::runtime_error("it ran " + std::to_string(found.bodies_run) + " bodies, and eagerly " +
                               std::to_string(expected_.bodies_run));
    for (std::size_t k = 0; k < expected_.values.size(); ++k) {
      const outcome::value &want = expected_.values[k], &have = found.values.at(k);
      // After a late error the body has run on, and may have dropped the variable.
      if (!want.elements || (program_.fails && have.releases != want.releases)) continue;
      ++counts_.values;
      if (!(have.elements && same_elements(*have.elements, *want.elements)) && !is_rounding(k, have))
        throw std::runtime_error(difference(have, *want.elements));
      if (have.tracked != want.tracked && takes_same_path)
        throw std::runtime_error(have.name + (have.tracked ? " is tracked or set, but not eagerly"
                                                           : " is tracked or set only eagerly"));
    }
  }

 private:
  /// Sums may round differently, and later steps can make anything of that: a comparison flips, a branch goes
  /// the other way. So it asks whether rounding errors of that size move the plain result as far.
  bool is_rounding(std::size_t k, const outcome::value& have) {
    if (!plain_.may_vary(k)) return false;
    const array& want = *expected_.values[k].elements;
    const real gap =
        distance(plain_.may_spread_nan() ? with_nans_of(want, have.elements) : have.elements, want);
    if (is_floating(have.holds) && gap <= 2 * epsilon(have.holds) * want.largest()) return true;
    real spread = 0;
    for (std::size_t trial = 0; trial < 24 && !(gap <= 2 * spread); ++trial) {
      if (trial == noisy_.size())
        noisy_.push_back(checker(program_, recipe_.around, counts_, dice{trial}).run(seed_));
      spread = std::max(spread, distance(noisy_[trial].values.at(k).elements, want));
    }
    counts_.unjudged_values += std::isinf(spread) ? 1 : 0;
    return gap <= 2 * spread;
  }

  const recipe& recipe_;
  const program& program_;
  std::uint64_t seed_;
  tally& counts_;
  checker plain_;
  outcome expected_;
  std::vector<outcome> noisy_;
};

std::string describe(const recipe& r, std::size_t call) {
  constexpr const char* ways[] = {"compiled, its inputs held",    "compiled",   "compiled, on arrays",
                                  "compiled, into its arguments", "uncompiled", "exported",
                                  "exported, saved and loaded"};
  const char* const around = r.around == action::no_grad          ? ", under no_grad"
                             : r.around == action::inference_mode ? ", under inference_mode"
                             : r.around == action::autocast       ? ", under autocast"
                                                                  : "";
  return "call " + std::to_string(call + 1) + ", " + ways[static_cast<int>(r.how)] + around;
}

/// Calls `offer` once for each way to remove one sketch from `part`, or to replace one with its body. `part`
/// is changed during each call, and restored afterwards.
void simplify(std::vector<sketch>& part, const std::function<void()>& offer) {
  for (std::size_t k = part.size(); k-- > 0;) {
    const std::vector<sketch> whole = part;
    const auto after = part.erase(part.begin() + static_cast<integer>(k));
    offer();
    if (!whole[k].body.empty()) {
      part.insert(after, whole[k].body.begin(), whole[k].body.end());
      offer();
    }
    part = whole;
    simplify(part[k].body, offer);
  }
}

std::vector<recipe> simpler_than(const recipe& r) {
  std::vector<recipe> all;
  recipe changed = r;
  simplify(changed.sketches, [&] { all.push_back(changed); });
  for (std::size_t k = 0; k < r.calls.size(); ++k) {
    if (r.calls.size() > 1) {
      std::vector<call>& fewer = all.emplace_back(r).calls;
      fewer.erase(fewer.begin() + static_cast<integer>(k));
    }
    for (std::size_t d = 0; d < 3; ++d) {
      const integer size = r.calls[k].sizes[d];
      for (const integer less : {integer{1}, size / 2, size - 1}) {
        if (less > 0 && less < size && (size < 40 || less != size - 1))
          all.emplace_back(r).calls[k].sizes[d] = less;
      }
    }
  }
  if (r.options != 0) all.emplace_back(r).options = 0;
  if (r.around != action::copy) all.emplace_back(r).around = action::copy;
  if (r.gradients) all.emplace_back(r).gradients = false;
  if (!r.plain_inputs) all.emplace_back(r).plain_inputs = true;
  if (r.how != way::held) all.emplace_back(r).how = r.how == way::reloaded ? way::exported : way::held;
  return all;
}

void require_same_bits(const outcome& generated, const outcome& instantiated) {
  for (std::size_t k = 0; k < generated.values.size(); ++k) {
    const std::optional<array>&found = generated.values[k].elements,
          &expected = instantiated.values.at(k).elements;
    if (found.has_value() != expected.has_value() || (found && !same_elements(*found, *expected)))
      throw std::runtime_error(generated.values[k].name + " changes when the pass codegen is off");
  }
}

}  // namespace

std::optional<std::string> try_recipe(const recipe& r, tally& counts, const sabotage& planted) {
  std::vector<program> calls;
  std::unique_ptr<subject> tried;
  std::size_t number = 0;
  try {
    for (const call& c : r.calls) calls.push_back(write(r, c));
    dice d{r.salt};
    if (r.is_frozen() && !calls[0].is_rigid) calls.push_back(grown(calls[0], d.between(1, 5), d));
    tried = subject::make(r, calls, planted);
    const bool has_twin =
        can_try_loops() && std::getenv("DYN_TEST_DEVICE") == nullptr;  // NOLINT(concurrency-mt-unsafe)
    const std::unique_ptr<subject> twin = has_twin ? subject::make(r, calls, planted, false) : nullptr;
    for (; number < calls.size(); ++number) {
      const std::uint64_t seed = d.next();
      const bool is_grown = r.is_frozen() && number > 0;
      std::optional<baseline> plain;
      if (!is_grown) plain.emplace(r, calls[number], seed, counts);
      const std::optional<outcome> found = tried->run(calls[number], seed);
      if (!found && is_grown) break;  // many steps have the traced sizes written into them
      if (!found) throw std::runtime_error("a guard refused the sizes that were traced");
      if (is_grown) plain.emplace(r, calls[number], seed, counts);
      plain->compare(*found);
      if (twin) require_same_bits(*found, twin->run(calls[number], seed).value());
      ++counts.calls;
      counts.other_sizes += is_grown ? 1 : 0;
    }
  } catch (const std::exception& error) {
    if (!tried) return error.what();
    return describe(r, number) + tried->settings + ": " + error.what() + '\n' + text_of(calls[number]);
  }
  ++counts.ways[static_cast<int>(r.how)];
  return {};
}

recipe shrink(recipe failing, const sabotage& planted) {
  tally ignored;
  for (bool shrank = true; std::exchange(shrank, false);) {
    for (const recipe& simpler : simpler_than(failing)) {
      if (!try_recipe(simpler, ignored, planted)) continue;
      failing = simpler;
      shrank = true;
      break;
    }
  }
  return failing;
}

std::optional<std::string> try_seed(std::uint64_t seed, tally& counts, const sabotage& planted) {
  const recipe r = recipe_of(seed);
  const std::optional<std::string> failure = try_recipe(r, counts, planted);
  if (!failure) return {};
  tally ignored;
  return "Seed " + std::to_string(seed) + ", " +
         try_recipe(shrink(r, planted), ignored, planted).value_or(*failure);
}

}  // namespace fuzz
