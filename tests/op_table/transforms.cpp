// Checks forward mode against the gradients, which are checked against PyTorch's, and `vmap` against a loop.
#include <doctest/doctest.h>

#include <dyn/dyn.hpp>

#include "op_table/samples.hpp"

namespace op_table {
namespace {

bool is_floating(const array& a) { return dyn::detail::is_floating(a.type); }

void compare(const arrays& found, const arrays& wanted, double slack) {
  if (found.size() != wanted.size()) throw std::runtime_error("there are other results");
  for (std::size_t k = 0; k < found.size(); ++k) {
    const std::string problem = found[k].type != wanted[k].type
                                    ? join({"has the type ", found[k].type})
                                    : mismatch(found[k], wanted[k], slack * tolerance_of(wanted[k].type), 1);
    if (!problem.empty()) throw std::runtime_error(join({"result ", k, " ", problem}));
  }
}

/// Fails the test if a built-in op has no rule of its own.
class rule_check final : dyn::detail::fallback_listener {
  void on_fallback(std::string_view /*op*/) override {}
  void on_missing_rule(const std::string& sentence) override { FAIL_CHECK(sentence); }
  dyn::detail::scoped_value<fallback_listener*> listening_{dyn::detail::this_thread.fallbacks, this};
};

/// Numbers that are exact in every floating type, for each input. Those that do not vary get zeros.
arrays directions(arrays inputs) {
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    array& a = inputs[k];
    a.repeated = -1;
    for (std::size_t i = 0; i < a.values.size(); ++i)
      a.values[i] = a.varies ? (static_cast<double>((i * 29 + k * 7) % 31) - 15.5) / 16 : 0;
  }
  return inputs;
}

/// The tangents of `f`'s floating results, as its variables move along `along`.
computation by_jvp(const computation& f, const arrays& along) {
  return [f, &along](const tensors& in) {
    dyn::detail::with_tangents<dyn::any_tensor> inputs{in, tensors(in.size())};
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (along[k].varies) inputs.tangents[k] = tensor_of(along[k]);
    }
    tensors tangents = push_forward(f, std::move(inputs)).tangents;
    std::erase_if(tangents, [](const dyn::any_tensor& t) { return !dyn::detail::is_set(t); });
    return tangents;
  };
}

/// The same row of a batch for each input in `mapped`, and the given tensor for the others.
tensors element_of(const tensors& batch, unsigned mapped, std::int64_t element) {
  tensors one = batch;
  for (std::size_t k = 0; k < one.size(); ++k) {
    if (dyn::detail::has(mapped, k)) one[k] = batch[k][element];
  }
  return one;
}

class transform_check {
 public:
  transform_check(const row& r, const sample& s) : row_(r), sample_(s), f_(expression_of(r, s.type)) {}

  std::string where;

  /// Checks that the weighted sum of the results' tangents equals the dot product of the gradient with the
  /// inputs' tangents.
  void forward_mode(const sample& in_double) {
    const arrays along = directions(in_double.inputs);
    const computation f = expression_of(row_, dtype::float64);
    where = "jvp";
    const arrays tangents = evaluate(mode::eager, by_jvp(f, along), in_double.inputs);
    if (&sample_ == &in_double) {
      // `padding_idx` and `scale_grad_by_freq` make the gradient of `embedding` differ from its derivative.
      // The op is linear in its weight, so its tangent is the op applied to the weight's tangent.
      if (std::string_view(row_.label).starts_with("embedding ") && row_.order == 0)
        return compare(tangents, evaluate(mode::eager, f, with_variables_from(along)), 1);
      expect_slope(f, along, tangents);
      where = "jvp of the gradient";
      const computation slope = by_grad(curved(f), in_double.inputs);
      if (row_.order == 2)
        expect_slope(slope, along, evaluate(mode::eager, by_jvp(slope, along), sample_.inputs));
      for (const mode how : {mode::fixed_sizes, mode::symbolic_sizes}) {
        where = join({"jvp, ", mode_names[static_cast<int>(how)]});
        compare(evaluate(how, by_jvp(f, along), sample_.inputs), tangents, 4096 * scale());
      }
    } else if (!row_.random) {
      const arrays own_along = directions(sample_.inputs);
      arrays same_inputs = sample_.inputs;
      for (std::size_t k = 0; k < same_inputs.size(); ++k) same_inputs[k].type = in_double.inputs[k].type;
      const arrays found = evaluate(mode::eager, by_jvp(f_, own_along), sample_.inputs);
      arrays wanted = evaluate(mode::eager, by_jvp(f, along), same_inputs);
      for (std::size_t k = 0; k < wanted.size(); ++k) wanted[k].type = found.at(k).type;
      compare(found, wanted, 32 * scale());
    }
  }

  /// Maps over each input alone, and over all.
  void batches(const computation& f, std::string_view what, double slack) {
    const auto count = static_cast<unsigned>(sample_.inputs.size());
    for (unsigned k = count == 1 ? 1 : 0; k <= count; ++k) {
      const unsigned mapped = k == count ? (1U << count) - 1 : 1U << k;
      const arrays inputs = batch_of(mapped);
      const computation whole = by_vmap(f, mapped);
      where = join({"a loop over ", what});
      const arrays wanted = evaluate(mode::eager, by_loop(f, mapped), inputs);
      for (const mode how : {mode::eager, mode::fixed_sizes}) {
        where =
            join({"vmap of ", what, " over the inputs ", mapped, ", ", mode_names[static_cast<int>(how)]});
        arrays found = evaluate(how, whole, inputs);
        // Random numbers differ, but their type and shape do not.
        for (std::size_t n = 0; row_.random && n < found.size(); ++n) {
          if (same(found[n].sizes, wanted.at(n).sizes)) found[n].values = wanted[n].values;
        }
        compare(found, wanted, slack * scale());
      }
    }
  }

 private:
  static constexpr std::int64_t batch = 2;

  double scale() const { return std::max(row_.tol, 1.0); }
  arrays evaluate(mode how, const computation& f, const arrays& inputs) const {
    return arrays_of(in_mode(how, row_, f)(tensors_of(inputs)));
  }

  arrays with_variables_from(const arrays& other) const {
    arrays inputs = sample_.inputs;
    for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k] = other[k].varies ? other[k] : inputs[k];
    return inputs;
  }

  void expect_slope(const computation& f, const arrays& along, const arrays& tangents) const {
    const arrays results = evaluate(mode::eager, f, sample_.inputs);
    const arrays gradients = evaluate(mode::eager, by_grad(f, sample_.inputs), sample_.inputs);
    long double forward = 0, reverse = 0, size = 1;
    bool is_nan = false;
    for (std::size_t k = 0, next = 0; k < results.size(); ++k) {
      if (!is_floating(results[k])) continue;
      is_nan = is_nan || std::ranges::any_of(results[k].values, [](long double y) { return std::isnan(y); });
      const array& tangent = tangents.at(next++);
      if (tangent.type != results[k].type || !same(tangent.sizes, results[k].sizes))
        throw std::runtime_error(join({"tangent ", k, " is ", tangent.type, tangent.sizes}));
      for (std::size_t i = 0; i < tangent.values.size(); ++i) forward += weight(k, i) * tangent.values[i];
    }
    for (std::size_t k = 0, next = 0; k < along.size(); ++k) {
      if (!along[k].varies) continue;
      const array& gradient = gradients.at(next++);
      for (std::size_t i = 0; i < gradient.values.size(); ++i) {
        reverse += gradient.values[i] * along[k].values[i];
        size += std::abs(gradient.values[i]);
      }
    }
    double tolerance = 1e-10;
    for (const array& result : results) tolerance = std::max(tolerance, 4 * tolerance_of(result.type));
    // The mean of nothing is NaN, and so is its tangent.
    if (std::isfinite(reverse) && !is_nan && !(std::abs(forward - reverse) <= tolerance * scale() * size))
      throw std::runtime_error(join({"the slope is ", forward, ", but the gradient gives ", reverse}));
  }

  /// The second element has the first's numbers in reverse, which keeps them in the op's domain.
  arrays batch_of(unsigned mapped) const {
    arrays inputs = sample_.inputs;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      array& a = inputs[k];
      if (!dyn::detail::has(mapped, k)) continue;
      const std::vector<long double> first = a.values;
      a.values.insert(a.values.end(), first.rbegin(), first.rend());
      a.sizes = dyn::detail::with_batch(batch, a.sizes);
    }
    return inputs;
  }

  static computation by_loop(const computation& f, unsigned mapped) {
    return [f, mapped](const tensors& in) {
      tensors results = f(element_of(in, mapped, 0));
      const tensors second = f(element_of(in, mapped, 1));
      for (std::size_t k = 0; k < results.size(); ++k) results[k] = dyn::stack({results[k], second[k]});
      return results;
    };
  }

  static computation by_vmap(const computation& f, unsigned mapped) {
    return [f, mapped](const tensors& in) {
      tensors batches;
      for (std::size_t k = 0; k < in.size(); ++k) {
        if (dyn::detail::has(mapped, k)) batches.push_back(in[k]);
      }
      return dyn::vmap([&](const tensors& elements) {
        tensors one = in;
        for (std::size_t k = 0, next = 0; k < one.size(); ++k) {
          if (dyn::detail::has(mapped, k)) one[k] = elements[next++];
        }
        return f(one);
      })(batches);
    };
  }

  const row& row_;
  const sample& sample_;
  computation f_;
};

}  // namespace

void check_transforms(const row& r) {
  const rule_check each_op_has_its_own;
  const std::vector<sample> samples = samples_of(r);
  const sample* const in_double = differentiable_sample(r, samples);
  for (const sample& s : samples) {
    const bool is_given = s.kind == "given";
    if (!s.accepted || (!is_given && s.kind != "rank0")) continue;
    // A device takes long to compile each kernel, and the rules are the same there.
    const bool is_on_cpu = test_device() == dyn::device();
    if (!is_on_cpu && &s != (in_double != nullptr ? in_double : samples.data())) continue;
    transform_check check(r, s);
    try {
      if (is_given && in_double != nullptr && dyn::detail::is_floating(s.type))
        check.forward_mode(*in_double);
      const auto has_room = [](const array& a) { return a.sizes.size() + 1 < dyn::max_rank; };
      if (r.breaks || s.inputs.empty() || !std::ranges::all_of(s.inputs, has_room) ||
          !std::ranges::all_of(s.results, has_room))
        continue;
      const computation f = expression_of(r, s.type);
      check.batches(f, "the op", 4);
      if (&s != in_double || !is_on_cpu) continue;
      // These hold the ops of the derivatives.
      check.batches(dyn::with<dyn::no_grad>(by_grad(f, s.inputs)), "its gradient", 4096);
      if (r.order == 2)
        check.batches(by_grad(by_grad(curved(f), s.inputs), s.inputs), "its second gradient", 65536);
    } catch (const std::exception& error) {
      FAIL_CHECK(join({describe(s), ", ", check.where, ": ", error.what()}));
    }
  }
}

}  // namespace op_table
