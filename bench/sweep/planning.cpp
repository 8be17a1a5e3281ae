// Times exporting and planning graphs of several forms, up to 100,000 nodes. It uses export, which never
// splits a large graph.
#include <ctime>
#include <dyn/dyn.hpp>
#include <iostream>

#include "sweep.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;

tensor chain(tensor x, int steps) {
  for (int i = 0; i < steps; ++i) x = x * 0.5 + 0.25;
  return x;
}

/// Each value is read twice.
tensor diamonds(tensor x, int steps) {
  for (int i = 0; i < steps; ++i) x = x * x * 0.25 + x * 0.5;
  return x;
}

/// Every branch reads the input, and all are alive at once.
tensor wide(tensor x, int steps) {
  std::vector<tensor> branches;
  branches.reserve(steps);
  for (int i = 0; i < steps; ++i) branches.emplace_back(x * (1 + 1e-6 * i));
  for (const tensor& branch : branches) x = x * 0.5 + branch;
  return x;
}

tensor views(tensor x, int steps) {
  for (int i = 0; i < steps; ++i) x = reshape(transpose(x, 0, 1) * 0.5 + flip(x, {0}), {8, 8}) * 0.5;
  return x;
}

tensor reductions(tensor x, int steps) {
  for (int i = 0; i < steps; ++i) x = x - sum(x, i % 2, /*keepdim=*/true) * 0.01;
  return x;
}

tensor joins(tensor x, int steps) {
  std::vector<tensor> rows;
  rows.reserve(steps);
  for (int i = 0; i < steps; ++i) rows.emplace_back(x[i % 8] * (1 + 1e-6 * i));
  return dyn::cat(rows, 0);
}

tensor updates(tensor x, int steps) {
  for (int i = 0; i < steps; ++i) x.set({i % 8}, x[(i + 1) % 8] * 0.5 + 0.25);
  return x;
}

tensor layers(tensor x, int steps) {
  const tensor w = x * 0.1;
  for (int i = 0; i < steps; ++i) x = x * 0.5 + softmax(matmul(x, w), 1);
  return x;
}

template <tensor (*Forward)(tensor, int)>
tensor gradient_of(tensor x, int steps) {
  return dyn::grad([=](const tensor& in) -> tensor { return sum(Forward(in, steps)); })(x);
}

struct form {
  std::string_view name;
  tensor (*function)(tensor x, int steps);
  bool is_dynamic = false;
};

constexpr form forms[] = {{"chain", chain},
                          {"diamonds", diamonds},
                          {"wide", wide},
                          {"views", views},
                          {"reductions", reductions},
                          {"joins", joins},
                          {"updates", updates},
                          {"layers", layers},
                          {"gradients", gradient_of<reductions>},
                          {"dynamic_sizes", reductions, true}};

dyn::graph export_form(const form& of, const tensor& x, int steps) {
  auto example = dyn::dynamic_dims(x, {0, 1});
  if (!of.is_dynamic) example = decltype(example){{x}};
  return dyn::export_graph([&](const tensor& in) { return of.function(in, steps); }, example).graph();
}

}  // namespace

std::vector<std::string_view> graph_forms() {
  std::vector<std::string_view> names;
  for (const form& each : forms) names.push_back(each.name);
  return names;
}

void sweep_planning(const sweep_settings& settings) {
  const dyn::num_threads alone(1);
  const tensor x = dyn::rand<float>({8, 8});
  for (const form& each : forms) {
    if (!settings.wants(each.name)) continue;
    const double nodes_per_step = static_cast<double>(export_form(each, x, 100).nodes().size()) / 100;
    for (const int nodes : {1000, 3000, 10'000, 30'000, 100'000}) {
      const std::clock_t start = std::clock();  // processor time, which other load disturbs less
      dyn::executor(export_form(each, x, static_cast<int>(nodes / nodes_per_step))).run({x});
      const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
      std::cout << R"({"form": ")" << each.name << R"(", "nodes": )" << nodes << R"(, "seconds": )" << seconds
                << "}\n"
                << std::flush;
      if (seconds > 1.5) break;  // the next size could take minutes
    }
  }
}

}  // namespace bench
