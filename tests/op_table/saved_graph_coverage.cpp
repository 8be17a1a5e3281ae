// Checks that every row, in every type, survives export, a file and an executor, and so do its gradients.
// A loaded graph must also move no more bytes than the exported one.
#include <doctest/doctest.h>

#include <dyn/io.hpp>
#include <set>

#include "op_table/samples.hpp"
#include "support/scratch_folder.hpp"

namespace op_table {
namespace {

/// `f` with each result in `double` folded to one number, so that `by_grad` reads no size.
computation folded(const computation& f) {
  return [f](const tensors& in) {
    tensors totals;
    for (const dyn::any_tensor& result : f(in)) {
      if (result.dtype() == dtype::float64) totals.emplace_back(dyn::sum(dyn::tanh(result.as<double>())));
    }
    return totals;
  };
}

class round_trips {
 public:
  void check(const row& r) {
    const std::vector<sample> samples = samples_of(r);
    for (const sample& given : samples) {
      if (given.kind == "given") attempt(r, given, [&] { check_values(r, given, samples); });
    }
    if (const sample* given = differentiable_sample(r, samples))
      attempt(r, *given, [&] { check_gradients(r, *given); });
  }

  std::set<std::string, std::less<>> ops;
  int other_sizes = 0;

 private:
  static void attempt(const row& r, const sample& s, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      FAIL_CHECK(join({r.label, ", ", describe(s), ": ", error.what()}));
    }
  }

  /// What the kernels of a planned run read and write.
  static std::int64_t bytes_moved(const dyn::graph& g, const sample& given) {
    const dyn::executor runner(g);
    const tensors inputs = tensors_of(given.inputs);
    const dyn::profiler profile;
    runner.run(inputs);
    std::int64_t bytes = 0;
    for (const dyn::profile_row& kernel : profile.rows()) bytes += kernel.bytes;
    return bytes;
  }

  /// `f` with every size dynamic, as another program would run it.
  computation through_a_file(const row& r, const computation& f, const sample& given) {
    // No expression on integers gives `interpolate` a size times 1.7, so some variants of it need fixed
    // sizes.
    const bool is_dynamic = !std::string_view(r.label).starts_with("interpolate ");
    std::vector<dyn::detail::example_input> examples;
    for (const dyn::any_tensor& input : tensors_of(given.inputs))
      examples.push_back({input, is_dynamic ? dyn::detail::first_dims(input.shape().size()) : 0});
    const dyn::graph exported = export_body(f, examples, {}, nullptr);
    dyn::save_graph(folder_ / "row", exported);
    const dyn::graph loaded = dyn::load_graph(folder_ / "row");
    if (loaded.ops() != exported.ops()) throw std::runtime_error("the loaded graph has other ops");
    for (const std::string& op : loaded.ops()) ops.insert(op);
    const std::int64_t before = bytes_moved(exported, given), after = bytes_moved(loaded, given);
    if (after > before)
      throw std::runtime_error(join({"it moves ", after, " bytes once loaded, not ", before}));
    return [runner = dyn::executor(loaded)](const tensors& in) { return runner.run(in); };
  }

  static void compare(const row& r, const computation& found, const computation& wanted, const sample& s,
                      double slack = 1) {
    const arrays a = arrays_of(in_mode(mode::eager, r, found)(tensors_of(s.inputs)));
    const arrays b = arrays_of(in_mode(mode::eager, r, wanted)(tensors_of(s.inputs)));
    if (a.size() != b.size()) throw std::runtime_error("there are other results");
    for (std::size_t k = 0; k < a.size(); ++k) {
      const std::string problem = a[k].type != b[k].type
                                      ? join({"has the type ", a[k].type})
                                      : mismatch(a[k], b[k], slack * r.tol * tolerance_of(b[k].type), 1);
      if (!problem.empty())
        throw std::runtime_error(join({"at ", describe(s), ", result ", k, " ", problem}));
    }
  }

  void check_values(const row& r, const sample& given, const std::vector<sample>& samples) {
    const computation plain = expression_of(r, given.type);
    const computation loaded = through_a_file(r, plain, given);
    compare(r, loaded, plain, given);
    for (const sample& s : samples) {
      if (s.type != given.type || &s == &given || !s.accepted) continue;
      try {
        compare(r, loaded, plain, s);
        other_sizes += s.kind == "grown" ? 1 : 0;
      } catch (const dyn::guard_error&) {  // NOLINT(bugprone-empty-catch): guards may turn other sizes down
      }
    }
  }

  /// Differentiates the loaded graph. Then saves the gradients as graphs of their own, which hold the ops of
  /// the derivatives.
  void check_gradients(const row& r, const sample& given) {
    const computation plain = expression_of(r, given.type);
    const computation first = by_grad(folded(plain), given.inputs);
    compare(r, by_grad(folded(through_a_file(r, plain, given)), given.inputs), first, given, 64);
    // Gradients that cannot be differentiated again may have kernels of their own.
    compare(r, through_a_file(r, dyn::with<dyn::no_grad>(first), given), first, given, 64);
    const computation second = by_grad(folded(first), given.inputs);
    if (r.order > 1) compare(r, through_a_file(r, second, given), second, given, 4096);
  }

  expect::scratch_folder folder_;
};

TEST_CASE("op table: every op survives a file, at the traced sizes and at others") {
  round_trips trips;
  int rows = 0;
  for (const row* r : all_rows()) {
    if (r->breaks) continue;
    trips.check(*r);
    ++rows;
  }
  CHECK(trips.other_sizes > rows / 2);
  for (const dyn::rules::entry& entry : std::span(dyn::detail::rule_map<void>).first(dyn::detail::op_count)) {
    if (dyn::rules::lookup(entry.name) == dyn::rule::graph_break) continue;
    CHECK_MESSAGE(trips.ops.contains(entry.name), join({entry.name, " is in no file"}));
  }
}

}  // namespace
}  // namespace op_table
