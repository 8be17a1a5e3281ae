// Checks a row's gradients against PyTorch's and against finite differences, to second order.
#include <doctest/doctest.h>

#include <dyn/transforms/reverse/gradients.hpp>
#include <random>

#include "op_table/samples.hpp"

namespace op_table {
namespace {

using doubles = dyn::tensor<double>;

/// Calls `f` with a floating tensor in its own type.
template <class F>
void visit_floating(const dyn::any_tensor& t, F f) {
  dyn::detail::visit(t.dtype(), [&]<class T>(T) {
    if constexpr (dyn::detail::floating<T>) f(t.as<T>());
  });
}

/// The scalar that is differentiated.
doubles weighted_sum(const tensors& results) {
  doubles total = dyn::zeros<double>({});
  for (std::size_t k = 0; k < results.size(); ++k) {
    array weights{dtype::float64, extents_of(results[k].shape()), {}};
    for (std::int64_t i = 0; i < results[k].numel(); ++i) weights.values.push_back(weight(k, i));
    visit_floating(results[k], [&](const auto& result) {
      const doubles wide = dyn::cast<double>(result);
      const doubles terms = wide * tensor_of(weights).as<double>();
      total = total + dyn::sum(terms);
    });
  }
  return total;
}

/// The gradient by each variable, all from one backward pass.
computation by_backward(const computation& f, const arrays& inputs) {
  return [f, &inputs](tensors in) {
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (inputs[k].varies) visit_floating(in[k], [&](auto leaf) { in[k] = leaf.set_requires_grad(true); });
    }
    if (const doubles loss = weighted_sum(f(in)); loss.requires_grad()) loss.backward();
    tensors gradients;
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (inputs[k].varies) visit_floating(in[k], [&](auto leaf) { gradients.emplace_back(leaf.grad()); });
    }
    return gradients;
  };
}

}  // namespace

computation curved(const computation& f) {
  return [f](const tensors& in) {
    tensors results = f(in);
    for (dyn::any_tensor& result : results) {
      if (result.dtype() != dtype::float64) continue;
      const doubles y = result.as<double>();
      const doubles square = y * y;
      result = y + square;
    }
    return results;
  };
}

computation by_grad(const computation& f, const arrays& inputs) {
  return [f, &inputs](const tensors& in) {
    tensors gradients;
    for (std::size_t k = 0; k < in.size(); ++k) {
      const auto of_one = [&](const doubles& variable) {
        tensors changed = in;
        changed[k] = variable;
        return weighted_sum(f(changed));
      };
      if (inputs[k].varies) gradients.emplace_back(dyn::grad(of_one)(in[k].as<double>()));
    }
    return gradients;
  };
}

namespace {

bool all_finite(const arrays& all) {
  return std::ranges::all_of(all, [](const array& a) {
    return std::ranges::all_of(a.values, [](long double value) { return std::isfinite(value); });
  });
}

/// The checks of one sample. Each throws at the first problem.
class gradient_check {
 public:
  gradient_check(const row& r, const sample& s, const arrays& double_inputs)
      : row_(r), sample_(s), scale_(std::max(r.tol, 1.0)), plain_(s.inputs) {
    for (std::size_t k = 0; k < plain_.size(); ++k) {
      plain_[k].type = double_inputs[k].type;
      plain_[k].repeated = -1;
    }
  }

  /// What was being checked.
  std::string where;

  void run() {
    const computation in_double = expression_of(row_, dtype::float64);
    where = "the gradient in double";
    const arrays reference = evaluate(by_backward(in_double, plain_), plain_);
    if (!sample_.gradients.empty() && is_meant(sample_.gradients)) {
      where = "against PyTorch's gradient";
      compare(reference, sample_.gradients, dtype::float64, tolerance_of(dtype::float32));
    }
    check_backward(reference);
    if (sample_.type != dtype::float64) return;

    const computation first = by_grad(in_double, plain_);
    check_modes("grad", first, reference, spacing::contiguous);
    if (!is_smooth(reference)) return;
    where = "finite differences";
    check_differences(in_double, reference);
    if (row_.order < 2) return;

    const computation slope = all_finite(sample_.results) ? by_grad(curved(in_double), plain_) : first;
    const computation second = by_grad(slope, plain_);
    where = "finite differences of the gradient";
    const arrays second_reference = evaluate(second, plain_);
    if (is_meant(second_reference)) check_differences(slope, second_reference);
    check_modes("grad of grad", second, second_reference, spacing::contiguous);
  }

 private:
  arrays evaluate(const computation& f, const arrays& inputs) const {
    return arrays_of(in_mode(mode::eager, row_, f)(tensors_of(inputs)));
  }

  /// A derived sample may ask for the mean of nothing, whose gradients are NaN or 0 by accident.
  bool is_meant(const arrays& values) const { return sample_.kind == "given" || all_finite(values); }

  /// Whether finite differences apply. Broadcasting makes ties, and a narrower result has too few digits.
  bool is_smooth(const arrays& gradients) const {
    const auto is_narrower = [](const array& a) {
      return dyn::detail::is_floating(a.type) && a.type != dtype::float64;
    };
    return row_.order > 0 && sample_.kind != "broadcast" &&
           std::ranges::none_of(sample_.results, is_narrower) && is_meant(sample_.results) &&
           is_meant(gradients);
  }

  void compare(const arrays& found, const arrays& wanted, dtype type, double tolerance) const {
    for (std::size_t k = 0; k < wanted.size(); ++k) {
      const std::string problem = found.at(k).type != type
                                      ? join({"has the type ", found[k].type})
                                      : mismatch(found[k], wanted[k], tolerance * scale_, 0.25);
      if (!problem.empty()) throw std::runtime_error(join({"the gradient by variable ", k, " ", problem}));
    }
  }

  /// A derivative is several ops, and second derivatives in `double` lose more to cancellation.
  double tolerance() const {
    return (sample_.type == dtype::float64 ? 4096 : 8) * tolerance_of(sample_.type);
  }

  void check_modes(std::string_view what, const computation& f, const arrays& wanted, spacing layout) {
    for (const mode how : modes) {
      where = join(
          {what, ", ", spacing_names[static_cast<int>(layout)], ", ", mode_names[static_cast<int>(how)]});
      const tensors found = in_mode(how, row_, f)(tensors_of(sample_.inputs, layout));
      compare(arrays_of(found), wanted, sample_.type, tolerance());
    }
  }

  void check_backward(const arrays& wanted) {
    const computation expression = expression_of(row_, sample_.type);
    for (int layout = 0; layout < (sample_.kind == "given" && sample_.type == dtype::float64 ? 4 : 1);
         ++layout)
      check_modes("backward", by_backward(expression, plain_), wanted, static_cast<spacing>(layout));
    where = "backward from a compiled function's results";
    const computation forward = in_mode(mode::fixed_sizes, row_, expression);
    compare(evaluate(by_backward(forward, plain_), sample_.inputs), wanted, sample_.type, tolerance());
  }

  /// Compares the gradients with central differences along two random directions for each variable. Every
  /// element moves, so an error in any of them shows.
  void check_differences(const computation& f, const arrays& gradients) const {
    std::mt19937 random(1);
    for (std::size_t k = 0, variable = 0; k < plain_.size(); ++k) {
      if (!plain_[k].varies) continue;
      for (int direction = 0; direction < 2; ++direction) {
        arrays above = plain_, below = plain_;
        long double predicted = 0, size = 1;
        const std::vector<double> moves = direction_for(plain_[k], random);
        for (std::size_t i = 0; i < moves.size(); ++i) {
          above[k].values[i] += step * moves[i];
          below[k].values[i] -= step * moves[i];
          predicted += gradients[variable].values[i] * moves[i];
          size += std::abs(gradients[variable].values[i]);
        }
        const long double measured = change(evaluate(f, below), evaluate(f, above)) / (2 * step);
        if (!(std::abs(measured - predicted) <= 1e-6 * scale_ * size) || !std::isfinite(size)) {
          throw std::runtime_error(join({"the slope along variable ", variable, " is ", measured,
                                         ", but its derivative gives ", predicted}));
        }
      }
      ++variable;
    }
  }

  static std::vector<double> direction_for(const array& a, std::mt19937& random) {
    std::vector<double> moves(a.values.size());
    const std::size_t n = a.symmetric ? a.sizes[a.sizes.size() - 1].value() : 1;
    for (std::size_t i = 0; i < moves.size(); ++i) {
      const std::size_t line = i / n % n, column = i % n;
      const double sign = random() % 2 == 0 ? 1 : -1;
      moves[i] = column < line ? moves[i - (line - column) * (n - 1)]
                               : sign * (0.5 + static_cast<double>(random() % 1024) / 2048);
    }
    return moves;
  }

  /// The change in the weighted sum of the results. An infinite result that stays so adds nothing.
  static long double change(const arrays& from, const arrays& to) {
    long double total = 0;
    for (std::size_t k = 0; k < from.size(); ++k) {
      for (std::size_t i = 0; dyn::detail::is_floating(from[k].type) && i < from[k].values.size(); ++i) {
        if (to[k].values.at(i) != from[k].values[i])
          total += weight(k, i) * (to[k].values[i] - from[k].values[i]);
      }
    }
    return total;
  }

  static constexpr double step = 1e-6;

  const row& row_;
  const sample& sample_;
  double scale_;
  arrays plain_;  // the sample's inputs, dense and in `double`
};

}  // namespace

void check_gradients(const row& r) {
  const std::vector<sample> samples = samples_of(r);
  const sample* in_double = differentiable_sample(r, samples);
  if (in_double == nullptr) return;
  for (const sample& s : samples) {
    // Each type has its own random numbers.
    if (!s.accepted || !dyn::detail::is_floating(s.type) || (r.random && s.type != dtype::float64)) continue;
    gradient_check check(r, s, in_double->inputs);
    try {
      check.run();
    } catch (const std::exception& error) {
      FAIL_CHECK(join({describe(s), ", ", check.where, ": ", error.what()}));
    }
  }
}

}  // namespace op_table
