// The CONVOLUTION table of workloads.py: layers of ResNet, on images whose channels are planes.
#include "workload.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;

workload layer(int batch, int k, int inputs, int side, int outputs, int stride) {
  using std::to_string;
  const std::string name = "conv" + to_string(k) + "x" + to_string(k) + "_" + to_string(batch) + "x" +
                           to_string(inputs) + "x" + to_string(side) + "_to_" + to_string(outputs) +
                           (stride == 2 ? "_stride2" : "");
  const auto in_dyn = [=](const tensor& x, const tensor& w) -> tensor {
    return conv2d(x, w, std::nullopt, stride, k / 2);
  };
  return make_workload(name, in_dyn, randn(batch, inputs, side, side), 0.05 * randn(outputs, inputs, k, k));
}

std::vector<workload> layers() {
  constexpr int shapes[][5] = {{3, 64, 56, 64, 1},  {3, 128, 28, 128, 1}, {3, 256, 14, 256, 1},
                               {3, 512, 7, 512, 1}, {3, 64, 56, 128, 2},  {1, 256, 56, 64, 1}};
  std::vector<workload> all;
  for (const int batch : {1, 16}) {
    for (const auto& [k, inputs, side, outputs, stride] : shapes)
      all.push_back(layer(batch, k, inputs, side, outputs, stride));
  }
  return all;
}

const register_table convolution("CONVOLUTION", layers());

}  // namespace
}  // namespace bench
