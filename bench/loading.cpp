// The C++ side of loading.py: `save FILE` exports an MLP, and `load FILE` times loading it and its first run.
#include <chrono>
#include <dyn/io.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw dyn::error("usage: loading save FILE | load FILE");
  const dyn::tensor<float> x = dyn::from(std::vector<float>(784, 1), {1, 784});
  if (std::string_view(argv[1]) == "save") {
    const dyn::nn::linear a(784, 256), b(256, 128), c(128, 10);
    const auto mlp = [&](const dyn::tensor<float>& in) { return c(relu(b(relu(a(in))))); };
    dyn::save_graph(argv[2], dyn::export_graph(mlp, dyn::dynamic_dims(dyn::zeros({8, 784}), {0})).graph());
    return 0;
  }
  const auto start = std::chrono::steady_clock::now();
  const dyn::executor loaded(dyn::load_graph(argv[2]));
  const std::vector<dyn::any_tensor> scores = loaded.run({x});
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
