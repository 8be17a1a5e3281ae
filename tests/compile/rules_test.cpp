// The rule map covers what the headers define, no more and no less, and the tracer obeys it.
#include <doctest/doctest.h>

#include <dyn/fft.hpp>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <set>

#include "support/controls.hpp"

namespace controls {
namespace {

/// The word after each `marker` in the code of one folder's headers.
std::set<std::string> words_after(const std::string& marker, const char* folder) {
  std::set<std::string> words;
  const auto root = std::filesystem::path(DYN_SOURCE_DIR) / "include/dyn";
  for (const auto& header : std::filesystem::recursive_directory_iterator(root / folder)) {
    if (header.is_directory()) continue;
    std::ifstream file(header.path());
    for (std::string line; std::getline(file, line);) {
      const std::size_t at = line.find(marker);
      if (at == std::string::npos || line.starts_with("//") || line.starts_with("#")) continue;
      const std::string rest = line.substr(at + marker.size());
      words.insert(rest.substr(0, rest.find_first_of("\",")));
    }
  }
  return words;
}

std::set<std::string> names_with(dyn::rule rule, std::size_t first = 0, std::size_t last = SIZE_MAX) {
  std::set<std::string> found;
  const auto all = dyn::rules::list();
  for (std::size_t i = first; i < std::min(last, all.size()); ++i) {
    if (all[i].rule == rule) found.emplace(all[i].name);
  }
  return found;
}

TEST_CASE("every op and context in the headers has a rule, and no name has two") {
  const std::string marker = "static constexpr std::string_view name = \"";
  std::set<std::string> ops = names_with(dyn::rule::graph_break, 0, dyn::detail::op_count);
  CHECK(ops == std::set<std::string>{"masked_select", "nonzero", "unique"});
  ops.merge(names_with(dyn::rule::in_graph, 0, dyn::detail::op_count));
  std::set<std::string> defined = words_after(marker, "ops");
  for (const char* macro : {"DYN_UNARY_OP(", "DYN_BINARY_OP("}) defined.merge(words_after(macro, "ops"));
  for (const char* function : {"dot", "size"}) defined.erase(function);  // these have a function's rule
  CHECK(ops == defined);
  std::set<std::string> contexts = words_after(marker, "trace");
  contexts.insert({"num_threads", "default_device"});
  CHECK(names_with(dyn::rule::context) == contexts);

  std::set<std::string_view> unique;
  for (const dyn::rules::entry& entry : dyn::rules::list())
    CHECK_MESSAGE(unique.insert(entry.name).second, entry.name);
  CHECK(dyn::rules::lookup<dyn::no_grad>() == dyn::rule::context);
  CHECK_FALSE(dyn::rules::lookup("no_such_op").has_value());
}

/// Stands for any count of ops above 1, where this test does not pin the exact one.
constexpr std::size_t several = SIZE_MAX;

/// A call of a function, and the ops that it records if its rule says that it records any.
struct use {
  template <class Call>
  use(Call code, std::size_t count = 1) : call(code), ops(count) {}
  std::function<void(tensor&)> call;
  std::size_t ops;
};

TEST_CASE("each function's rule names a real function, and says what the tracer does with it") {
  const auto twice = [](const tensor& t) { return t + t; };
  const floats data{1};
  const auto same = [](const tensor& t) { return t; };
  const dyn::parameter<float> weight{1};  // the smallest module
  const auto pair_of = [](const tensor& x) { return dyn::complex(x, x); };
  const auto square_of = [](const tensor& x) -> tensor { return dyn::expand(x, {2, 2}); };
  bool answered = true;
  const std::map<std::string_view, use> uses = {
      {"size", [&](tensor& x) { answered &= x.size(0) == 1; }},
      {"size_of", [&](tensor& x) { answered &= dyn::size_of(x, 0) == 1; }},
      {"shape", [&](tensor& x) { answered &= x.shape() == dyn::shape{1}; }},
      {"rank", [&](tensor& x) { answered &= x.rank() == 1; }},
      {"numel", [&](tensor& x) { answered &= x.numel() == 1; }},
      {"dtype", [&](tensor& x) { answered &= x.dtype() == dyn::dtype::float32; }},
      {"is_floating_point", [&](tensor& x) { answered &= x.is_floating_point(); }},
      {"is_compiling", [&](tensor&) { answered &= dyn::is_compiling(); }},
      {"is_grad_enabled", [&](tensor&) { answered &= dyn::is_grad_enabled(); }},
      {"is_inference_mode_enabled", [&](tensor&) { answered &= !dyn::is_inference_mode_enabled(); }},
      {"is_autocast_enabled", [&](tensor&) { answered &= !dyn::is_autocast_enabled(); }},
      {"requires_grad", [&](tensor& x) { answered &= !x.requires_grad(); }},
      {"has_grad", [&](tensor& x) { answered &= !x.has_grad(); }},
      {"parameters", [&](tensor&) { answered &= dyn::parameters(weight).size() == 1; }},
      {"named_parameters", [&](tensor&) { answered &= dyn::named_parameters(weight).size() == 1; }},
      {"is_training", [&](tensor&) { answered &= dyn::is_training(weight); }},
      {"backward", [](tensor& x) { x.set_requires_grad().backward(); }},
      {"grad", [&](tensor& x) { x = dyn::grad(same)(x); }},
      {"value_and_grad", [&](tensor& x) { dyn::value_and_grad(same)(x); }},
      {"jvp", {[&](tensor& x) { dyn::jvp(twice, x, x); }, 2}},
      {"vjp", [&](tensor& x) { dyn::vjp(twice, x); }},
      {"vmap", [&](tensor& x) { dyn::vmap(twice)(x); }},
      {"jacobian", {[&](tensor& x) { dyn::jacobian(twice)(x); }, several}},
      {"value_and_jacobian", {[&](tensor& x) { dyn::value_and_jacobian(twice)(x); }, several}},
      {"jacfwd", {[&](tensor& x) { dyn::jacfwd(twice)(x); }, several}},
      {"jacrev", {[&](tensor& x) { dyn::jacrev(twice)(x); }, several}},
      {"hessian", {[&](tensor& x) { dyn::hessian(twice)(x); }, several}},
      {"detach", [&](tensor& x) { x = twice(dyn::detach(x)); }},
      {"checkpoint", [&](tensor& x) { x = dyn::checkpoint(twice)(x); }},
      {"clip_grad_norm", [&](tensor&) { dyn::clip_grad_norm(dyn::parameters(weight), 1); }},
      {"set_requires_grad", [](tensor& x) { x.set_requires_grad(); }},
      {"zero_grad", [&](tensor&) { weight.zero_grad(); }},
      {"train", [&](tensor&) { dyn::train(weight); }},
      {"clone", [&](tensor&) { dyn::clone(weight); }},
      {"state_dict", [&](tensor&) { dyn::state_dict(weight); }},
      {"load_state_dict", [&](tensor&) { dyn::load_state_dict(weight, dyn::state_dict(weight)); }},
      {"assume_constant_result", [&](tensor&) { dyn::assume_constant_result(twice)(tensor{1}); }},
      {"num_threads", [](tensor&) { const dyn::num_threads one(1); }},
      {"allow_in_graph", [&](tensor& x) { x = dyn::allow_in_graph(twice, "twice")(x); }},
      {"compile", [&](tensor& x) { x = dyn::compile(twice)(x); }},
      {"with", [&](tensor& x) { x = dyn::with<dyn::null_context>(twice)(x); }},
      {"run", [&](tensor& x) { x = dyn::run(twice)(x); }},
      {"dot", {[](tensor& x) { x = dyn::dot(dyn::flatten(x), dyn::flatten(x)); }, 4}},
      {"cross", {[](tensor& x) { x = dyn::linalg::cross(tensor{1, 2, 3}, dyn::expand(x, {3})); }, 23}},
      {"cholesky_solve",
       {[](tensor& x) { x = dyn::linalg::cholesky_solve(dyn::unsqueeze(x, 0), tensor{{1}}); }, 4}},
      {"lstsq", {[](tensor& x) { x = dyn::linalg::lstsq(tensor{{1}}, x).solution; }, 16}},
      {"real", {[&](tensor& x) { x = dyn::real(pair_of(x)); }, 0}},
      {"imag", {[&](tensor& x) { x = dyn::imag(pair_of(x)); }, 0}},
      {"conj", [&](tensor& x) { dyn::conj(pair_of(x)); }},
      {"angle", [&](tensor& x) { dyn::angle(pair_of(x)); }},
      {"complex", {[&](tensor& x) { pair_of(x); }, 0}},
      {"polar", {[](tensor& x) { dyn::polar(x, x); }, 4}},
      {"view_as_real", [&](tensor& x) { dyn::view_as_real(pair_of(x)); }},
      {"view_as_complex", {[&](tensor& x) { dyn::view_as_complex(square_of(x)); }, several}},
      {"fft", {[&](tensor& x) { dyn::fft::fft(square_of(x)); }, several}},
      {"ifft", {[&](tensor& x) { dyn::fft::ifft(pair_of(square_of(x))); }, several}},
      {"rfft", {[&](tensor& x) { dyn::fft::rfft(square_of(x)); }, several}},
      {"irfft", {[&](tensor& x) { dyn::fft::irfft(pair_of(square_of(x))); }, several}},
      {"fft2", {[&](tensor& x) { dyn::fft::fft2(square_of(x)); }, several}},
      {"ifft2", {[&](tensor& x) { dyn::fft::ifft2(pair_of(square_of(x))); }, several}},
      {"rfft2", {[&](tensor& x) { dyn::fft::rfft2(square_of(x)); }, several}},
      {"irfft2", {[&](tensor& x) { dyn::fft::irfft2(pair_of(square_of(x))); }, several}},
      {"fftshift", {[&](tensor& x) { dyn::fft::fftshift(square_of(x)); }, several}},
      {"ifftshift", {[&](tensor& x) { dyn::fft::ifftshift(square_of(x)); }, several}},
      {"fftfreq", {[](tensor&) { dyn::fft::fftfreq(4); }, several}},
      {"rfftfreq", {[](tensor&) { dyn::fft::rfftfreq(4); }, several}},
      {"stft", {[&](tensor& x) { dyn::stft(dyn::expand(x, {8}), 4); }, several}},
      {"swap",
       [](tensor& x) {
         auto y = -x;
         dyn::swap(x, y);
       }},
      {"zeros_like", [](tensor& x) { x = dyn::zeros_like(x); }},
      {"ones_like", [](tensor& x) { x = dyn::ones_like(x); }},
      {"full_like", [](tensor& x) { x = dyn::full_like(x, 2); }},
      {"rand_like", [](tensor& x) { x = dyn::rand_like(x); }},
      {"randn_like", [](tensor& x) { x = dyn::randn_like(x); }},
      {"from", [&](tensor&) { dyn::from(data, {1, 1}); }},
      {"borrow", [&](tensor&) { dyn::borrow(data); }},
      {"set_weight_packing", [](tensor&) { dyn::set_weight_packing(true); }},
      {"manual_seed", [](tensor&) { dyn::manual_seed(1); }},
      {"skip", [&](tensor& x) { dyn::skip(twice)(x); }},
      {"disable", [&](tensor& x) { dyn::disable(twice)(x); }},
      {"item", [](tensor& x) { x.item(); }},
      {"to_vector", [](tensor& x) { x.to_vector(); }},
      {"to_eigen", [](tensor& x) { dyn::to_eigen(x); }},
      {"eval", [](tensor& x) { dyn::eval(x); }},
      {"graph_break", [](tensor&) { dyn::graph_break(); }},
      {"disallow_in_graph", [&](tensor& x) { dyn::disallow_in_graph(twice)(x); }},
      {"export_graph", [&](tensor& x) { dyn::export_graph(twice, x); }},
      {"explain", [&](tensor& x) { dyn::explain(twice, x); }},
  };
  CHECK(uses.size() == std::size(dyn::detail::function_rules));
  for (const dyn::rules::entry& entry : dyn::detail::function_rules) {
    CAPTURE(entry.name);
    REQUIRE(uses.contains(entry.name));
    const dyn::report report = dyn::explain([&] {
      tensor x = tensor{1} * 2;
      uses.at(entry.name).call(x);
      return x;
    });
    // A skipped callable may read the graph's values, so it breaks the graph first.
    const bool breaks =
        entry.rule == dyn::rule::graph_break || entry.name == "skip" || entry.name == "disable";
    CHECK(report.breaks.size() == (breaks ? 1 : 0));
    REQUIRE(report.graphs.size() == (entry.name == "allow_in_graph" ? 2 : 1));
    std::size_t ops = 0;
    for (const dyn::graph& g : report.graphs) ops += g.nodes().size();
    const bool adds_ops = entry.rule == dyn::rule::inlined || entry.rule == dyn::rule::in_graph;
    if (uses.at(entry.name).ops == several)
      CHECK(ops > 2);
    else
      CHECK(ops == 1 + (adds_ops ? uses.at(entry.name).ops : 0));
  }
  CHECK(answered);
}

}  // namespace
}  // namespace controls
