// Gives a kernel an array as a batch of images.
#pragma once

#include <dyn/targets/gpu/op_job.hpp>

namespace dyn::detail::gpu {

/// The array as [batch, channels, height, width]. One of rank 3 is a batch of one.
inline device_array as_image_batch(const device_array& array) {
  strided view;
  for (std::size_t back = 4; back > 0; --back)
    view.push_back(array.size_from_end(back), back <= array.rank() ? array.strides[array.rank() - back] : 0);
  return array.seen_as(view);
}

/// For the name `x`, gives the sizes `x0_0` to `x3_0` and the strides `x0_1` to `x3_1`. The macros below take
/// `x`.
inline void declare_image_layout(kernel_call& call, const char* name, const device_array& images) {
  for (int d = 0; d < 4; ++d)
    call.integer({name, d, 0}, images.sizes[d]).integer({name, d, 1}, images.strides[d]);
}

inline constexpr std::string_view image_macros = R"(
#define CHANNELS(x) x##1_0
#define HEIGHT(x) x##2_0
#define BREADTH(x) x##3_0
#define AT(x, image, channel, row, column) \
  ((image) * x##0_1 + (channel) * x##1_1 + (row) * x##2_1 + (column) * x##3_1)
)";

}  // namespace dyn::detail::gpu
