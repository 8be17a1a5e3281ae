// The LAYERS table of workloads.py: products with the pointwise ops and reductions around them.
#include "workload.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;

std::tuple<tensor, tensor> lstm_cell(const tensor& x, const tensor& h, const tensor& c, const tensor& w,
                                     const tensor& u, const tensor& b) {
  const auto gates = dyn::chunk(matmul(x, w) + matmul(h, u) + b, 4, 1);
  const tensor cell = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

tensor mlp(const tensor& x, const tensor& a, const tensor& b, const tensor& c) {
  return matmul(relu(matmul(relu(matmul(x, a)), b)), c);
}

tensor encoder_block(const tensor& x, const tensor& qkv, const tensor& out, const tensor& up,
                     const tensor& down) {
  const tensor heads = permute(reshape(matmul(layer_norm(x, {384}), qkv), {128, 3, 12, 32}), {1, 2, 0, 3});
  const tensor mixed = matmul(softmax(matmul(heads[0], transpose(heads[1], 1, 2)) * 0.17, -1), heads[2]);
  const tensor y = x + matmul(reshape(transpose(mixed, 0, 1), {128, 384}), out);
  return y + matmul(gelu(matmul(layer_norm(y, {384}), up)), down);
}

const register_table layers(
    "LAYERS", {make_workload("lstm_cell", lstm_cell, randn(1, 128), randn(1, 128), randn(1, 128),
                             randn(128, 512), randn(128, 512), randn(512)),
               make_workload("mlp", mlp, randn(64, 784), randn(784, 256), randn(256, 128), randn(128, 10)),
               make_workload("encoder_block", encoder_block, randn(128, 384), 0.05 * randn(384, 1152),
                             0.05 * randn(384, 384), 0.05 * randn(384, 1536), 0.05 * randn(1536, 384))});

}  // namespace
}  // namespace bench
