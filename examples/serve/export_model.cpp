// Trains a small network to tell the points inside the unit circle from those outside, and saves it as a
// graph.
#include <dyn/io.hpp>
#include <iostream>

namespace {

struct classifier {
  dyn::nn::linear first{2, 32}, second{32, 32}, last{32, 2};
  DYN_MODULE(classifier, first, second, last);

  dyn::tensor<float> operator()(const dyn::tensor<float>& points) const {
    return last(relu(second(relu(first(points)))));
  }
};

void train(classifier& model) {
  dyn::optim::adam optimizer(dyn::parameters(model), {.lr = 0.01});
  const auto step = dyn::compile([&] {
    const dyn::tensor<float> points = dyn::rand({256, 2}) * 3 - 1.5;
    const auto is_inside = dyn::cast<std::int64_t>(sum(points * points, 1) < 1);
    optimizer.zero_grad();
    dyn::tensor<float> loss = dyn::cross_entropy(model(points), is_inside);
    loss.backward();
    optimizer.step();
    return loss;
  });
  for (int number = 1; number <= 600; ++number) {
    const float loss = step().item();
    if (number % 200 == 0) std::cout << "step " << number << ": loss " << loss << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw dyn::error("usage: export_model FILE");
  dyn::manual_seed(0);
  classifier model;
  train(model);

  // The weights become constants of the graph, and the number of points stays open.
  const auto chance_inside = [&](const dyn::tensor<float>& points) {
    return select(softmax(model(points), 1), 1, 1);
  };
  const auto exported = dyn::export_graph(chance_inside, dyn::dynamic_dims(dyn::zeros({8, 2}), {0}));
  dyn::save_graph(argv[1], exported.graph());
  std::cout << "saved " << exported.graph().nodes().size() << " ops in " << argv[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
