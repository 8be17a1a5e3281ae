// A back end that evaluates graphs itself, with plain loops in double, using only dyn's public graph.
#include <algorithm>
#include <cmath>
#include <dyn/dyn.hpp>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>

namespace {

/// A value of the graph, in row-major order.
struct array {
  dyn::shape shape;
  std::vector<double> data;
};

std::size_t count(const dyn::shape& shape) {
  return static_cast<std::size_t>(
      std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
}

/// Where element `i` of an array of the shape `whole` lies in one of the shape `part`, which broadcasts to
/// it.
std::size_t locate(std::size_t i, const dyn::shape& whole, const dyn::shape& part) {
  std::size_t at = 0;
  std::size_t stride = 1;
  for (std::int64_t dim = -1; -dim <= std::ssize(part); --dim) {
    const auto size = static_cast<std::size_t>(whole[dim]);
    if (part[dim] != 1) at += i % size * stride;
    stride *= static_cast<std::size_t>(part[dim]);
    i /= size;
  }
  return at;
}

const std::map<std::string, double (*)(double, double)> formulas = {
    {"add", [](double a, double b) { return a + b; }},
    {"sub", [](double a, double b) { return a - b; }},
    {"mul", [](double a, double b) { return a * b; }},
    {"div", [](double a, double b) { return a / b; }},
    {"neg", [](double a, double) { return -a; }},
    {"exp", [](double a, double) { return std::exp(a); }},
    {"sqrt", [](double a, double) { return std::sqrt(a); }},
};

array pointwise(const dyn::graph::node& node, const dyn::shape& shape, const std::vector<array>& values) {
  const array& a = values[node.inputs.front()];
  const array& b = values[node.inputs.back()];
  const auto formula = formulas.at(node.op);
  array result{shape, std::vector<double>(count(shape))};
  for (std::size_t i = 0; i < result.data.size(); ++i) {
    result.data[i] = formula(a.data[locate(i, shape, a.shape)], b.data[locate(i, shape, b.shape)]);
  }
  return result;
}

array sum(const array& x, const std::vector<std::int64_t>& dims, const dyn::shape& shape) {
  dyn::shape kept;
  for (std::int64_t dim = 0; dim < std::ssize(x.shape); ++dim) {
    kept.push_back(std::find(dims.begin(), dims.end(), dim) != dims.end() ? 1 : x.shape[dim]);
  }
  array result{shape, std::vector<double>(count(shape))};
  for (std::size_t i = 0; i < x.data.size(); ++i) result.data[locate(i, x.shape, kept)] += x.data[i];
  return result;
}

/// Refuses what it cannot run when the graph is compiled, rather than when it runs.
dyn::executable plain_loops(const dyn::graph& graph, const dyn::backend_args& /*args*/) {
  for (const dyn::graph::node& input : graph.inputs()) {
    if (input.dtype != dyn::dtype::float32) throw std::invalid_argument("only float inputs are supported");
  }
  for (const dyn::graph::node& node : graph.nodes()) {
    if ((node.op != "sum" && !formulas.contains(node.op)) || node.inputs.size() > 2 ||
        node.dtype != dyn::dtype::float32) {
      throw std::invalid_argument("the op " + node.op + " is not supported");
    }
  }
  std::cout << "compiling\n" << graph;
  return [graph](std::span<const dyn::any_tensor> in, std::span<dyn::any_tensor> out) {
    const dyn::bound_sizes sizes = graph.bind(in);
    std::vector<array> values;  // by id: the inputs, and then each node's result
    for (const dyn::any_tensor& input : in) {
      const std::vector<float> elements = input.as<float>().to_vector();
      values.push_back({input.shape(), {elements.begin(), elements.end()}});
    }
    for (const dyn::graph::node& node : graph.nodes()) {
      const dyn::shape shape = sizes(node.shape);
      values.push_back(node.op == "sum" ? sum(values[node.inputs[0]], sizes(node.attributes["dims"]), shape)
                                        : pointwise(node, shape, values));
    }
    for (std::size_t k = 0; k < out.size(); ++k) {
      const array& result = values[graph.outputs()[k]];
      out[k] = dyn::from(std::vector<float>(result.data.begin(), result.data.end()), result.shape);
    }
  };
}

}  // namespace

int main() {
  dyn::register_backend("plain_loops", plain_loops);
  const auto softmax = [](auto x) {
    auto powers = exp(x * 0.5);
    return powers / dyn::sum(powers, -1, /*keepdim=*/true);
  };
  auto compiled = dyn::compile(softmax, {.dynamic = true, .backend = "plain_loops"});

  float difference = 0;
  for (const dyn::tensor<float>& x : {dyn::randn({2, 3}), dyn::randn({5, 40})}) {
    difference = dyn::maximum(amax(abs(compiled(x) - softmax(x))), difference).item();
  }
  std::cout << compiled.stats().calls << " calls, " << compiled.stats().compiles << " compile\n"
            << "largest difference from the plain function: " << difference << '\n';
  return difference < 1e-6F ? 0 : 1;
}
