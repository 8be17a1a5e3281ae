// Checks a row's results against PyTorch's, in every mode and layout.
#include <doctest/doctest.h>

#include <dyn/compile/compile.hpp>
#include <dyn/ops/random/list.hpp>
#include <set>

#include "op_table/samples.hpp"

namespace op_table {

computation in_mode(mode how, const row& r, computation f) {
  if (how != mode::eager)
    f = dyn::compile(std::move(f), {.fullgraph = !r.breaks, .dynamic = how == mode::symbolic_sizes});
  return [f](const tensors& in) {
    dyn::manual_seed(1);
    const dyn::default_device there(test_device());
    return f(in);
  };
}

namespace {

/// Fails the test if a device leaves an op to the CPU, other than those that the manual lists.
class fallback_check final : dyn::detail::fallback_listener {
 public:
  void on_fallback(std::string_view op) override {
    static constexpr std::string_view allowed =
        " cholesky cholesky_ex det det_grad eigh inv inv_ex matrix_exp pseudoinverse qr slogdet solve"
        " solve_ex solve_triangular sparse_matmul svd masked_select nonzero unique fft_c2c fft_r2c fft_c2r ";
    const bool is_listed = allowed.find(join({" ", op, " "})) != std::string_view::npos;
    const bool is_on_small_weights =
        op.find("quantize") != std::string_view::npos || op == "pack_codes" || op == "integer_matmul";
    if (!is_listed && !is_on_small_weights && reported_.insert(std::string(op)).second)
      FAIL_CHECK(join({op, " ran on the CPU"}));
  }

 private:
  std::set<std::string> reported_;
  dyn::detail::scoped_value<fallback_listener*> listening_{dyn::detail::this_thread.fallbacks, this};
};

/// With `tol` negative, only types and shapes count.
std::string difference(const arrays& found, const arrays& wanted, double tol) {
  if (found.size() != wanted.size())
    return join({"there are ", found.size(), " results, not ", wanted.size()});
  for (std::size_t k = 0; k < found.size(); ++k) {
    const dtype type = wanted[k].type;
    if (found[k].type != type) return join({"result ", k, " has the type ", found[k].type, ", not ", type});
    if (tol < 0 && same(found[k].sizes, wanted[k].sizes)) continue;
    // The narrow types compute in float, so little of their error is absolute.
    const double floor = element_size(type) == 2 ? 1.0 / 16 : 1;
    const std::string problem = mismatch(found[k], wanted[k], tol * tolerance_of(type), floor);
    if (!problem.empty()) return join({"result ", k, " ", problem});
  }
  return {};
}

/// What is wrong with a sample's results, or nothing. It keeps the current mode and layout in `where`, so
/// that the caller can report them after an exception too.
std::string problem_with(const row& r, const sample& s, const sample& given, std::string& where) {
  const computation expression = expression_of(r, s.type);
  arrays wanted = s.results;
  if (r.random && s.accepted) {
    wanted = arrays_of(in_mode(mode::eager, r, expression)(tensors_of(s.inputs)));
    if (std::string problem = difference(wanted, s.results, -1); !problem.empty()) return problem;
  }
  for (const mode how : modes) {
    for (int layout = 0; layout < (s.kind == "given" ? 4 : 1); ++layout) {
      where = join({spacing_names[layout], ", ", mode_names[static_cast<int>(how)]});
      const computation f = in_mode(how, r, expression);
      // A plan that was made for other sizes must either fit these or be turned down by its guards.
      if (how == mode::symbolic_sizes && s.kind != "given") f(tensors_of(given.inputs));
      const tensors inputs = tensors_of(s.inputs, static_cast<spacing>(layout));
      for (int call = 0; call < 2; ++call) {
        try {
          const arrays found = arrays_of(f(inputs));
          if (!s.accepted) break;
          if (std::string problem = difference(found, wanted, r.tol); !problem.empty()) return problem;
        } catch (const dyn::error&) {
          if (s.accepted) throw;
        }
      }
      if (!difference(arrays_of(inputs), s.inputs, 0).empty()) return "an input was changed";
    }
  }
  return {};
}

}  // namespace

void check(const row& r) {
  const fallback_check only_some_ops_leave_the_device;
  check_values(r);
  check_gradients(r);
  check_transforms(r);
}

void check_values(const row& r) {
  const std::vector<sample> samples = samples_of(r);
  REQUIRE(!samples.empty());
  const sample* given = samples.data();
  for (const sample& s : samples) {
    if (s.kind == "given") given = &s;
    std::string where, problem;
    try {
      problem = problem_with(r, s, *given, where);
    } catch (const std::exception& error) {
      problem = join({"threw: ", error.what()});
    }
    if (!problem.empty()) FAIL_CHECK(join({describe(s), ", ", where, ": ", problem}));
  }
}

}  // namespace op_table
