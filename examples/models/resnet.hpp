// A ResNet of basic blocks, with the keys of timm's.
#pragma once

#include <dyn/dyn.hpp>
#include <vector>

namespace models::resnet {

using tensor = dyn::tensor<float>;

/// The blocks and the channels of each of the four stages.
struct config {
  std::vector<std::int64_t> layers, channels;
  std::int64_t num_classes;
};

/// The batch norm that follows each convolution makes a bias needless.
inline dyn::nn::conv2d convolution(std::int64_t in, std::int64_t out, std::int64_t size,
                                   std::int64_t stride) {
  return {in, out, size, stride, /*padding=*/size / 2, /*dilation=*/1, /*groups=*/1, /*has_bias=*/false};
}

struct basic_block {
  dyn::nn::conv2d conv1, conv2;
  dyn::nn::batch_norm2d bn1, bn2;
  dyn::nn::sequential downsample;
  DYN_MODULE(basic_block, conv1, bn1, conv2, bn2, downsample);

  basic_block(std::int64_t in, std::int64_t out, std::int64_t stride)
      : conv1(convolution(in, out, 3, stride)), conv2(convolution(out, out, 3, 1)), bn1(out), bn2(out) {
    if (stride != 1 || in != out)
      downsample.append(convolution(in, out, 1, stride)).append(dyn::nn::batch_norm2d(out));
  }

  tensor operator()(const tensor& x) const {
    const tensor shortcut = downsample(x);
    return relu(bn2(conv2(relu(bn1(conv1(x))))) + shortcut);
  }
};

inline dyn::nn::sequential stage(std::int64_t blocks, std::int64_t in, std::int64_t out,
                                 std::int64_t stride) {
  dyn::nn::sequential all(basic_block(in, out, stride));
  for (std::int64_t i = 1; i < blocks; ++i) all.append(basic_block(out, out, 1));
  return all;
}

struct network {
  static constexpr std::int64_t stem = 64;
  dyn::nn::conv2d conv1 = convolution(3, stem, 7, 2);
  dyn::nn::batch_norm2d bn1{stem};
  dyn::nn::sequential layer1, layer2, layer3, layer4;
  dyn::nn::linear fc;
  DYN_MODULE(network, conv1, bn1, layer1, layer2, layer3, layer4, fc);

  explicit network(const config& c)
      : layer1(stage(c.layers[0], stem, c.channels[0], 1)),
        layer2(stage(c.layers[1], c.channels[0], c.channels[1], 2)),
        layer3(stage(c.layers[2], c.channels[1], c.channels[2], 2)),
        layer4(stage(c.layers[3], c.channels[2], c.channels[3], 2)),
        fc(c.channels[3], c.num_classes) {}

  tensor operator()(tensor x) const {
    x = max_pool2d(relu(bn1(conv1(x))), 3, /*stride=*/2, /*padding=*/1);
    x = layer4(layer3(layer2(layer1(x))));
    return fc(mean(x, {2, 3}));
  }
};

}  // namespace models::resnet
