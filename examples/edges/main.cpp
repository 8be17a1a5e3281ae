// Finds the edges in a photograph with one compiled pipeline: blur, Sobel, normalise.
#include <cstdint>
#include <dyn/dyn.hpp>
#include <filesystem>
#include <iostream>
#include <stdexcept>

#include "image_file.hpp"

namespace {

using image = dyn::tensor<float>;
using dyn::slice;

/// Repeats the border twice: the blur and the gradient each use up one pixel of it.
image pad(const image& u) {
  const image top = u.index({slice(0, 1)}), bottom = u.index({slice(-1, dyn::end)});
  const image tall = dyn::cat({top, top, u, bottom, bottom}, 0);
  const image left = tall.index({slice(), slice(0, 1)}), right = tall.index({slice(), slice(-1, dyn::end)});
  return dyn::cat({left, left, tall, right, right}, 1);
}

/// For each pixel that is not on the border, its neighbour at the offset (`down`, `right`).
image neighbours(const image& u, int down, int right) {
  return u.index({slice(1 + down, u.size(0) - 1 + down), slice(1 + right, u.size(1) - 1 + right)});
}

image blur(const image& u) {
  const auto row = [&](int down) -> image {
    return neighbours(u, down, -1) + 2 * neighbours(u, down, 0) + neighbours(u, down, 1);
  };
  return (row(-1) + 2 * row(0) + row(1)) * (1.0f / 16);
}

image sobel(const image& u) {
  const auto at = [&](int down, int right) { return neighbours(u, down, right); };
  auto across = (at(-1, 1) - at(-1, -1)) + 2 * (at(0, 1) - at(0, -1)) + (at(1, 1) - at(1, -1));
  auto down = (at(1, -1) - at(-1, -1)) + 2 * (at(1, 0) - at(-1, 0)) + (at(1, 1) - at(-1, 1));
  return sqrt(across * across + down * down);
}

dyn::tensor<std::uint8_t> find_edges(const image& grey) {
  const image strength = sobel(blur(pad(grey)));
  // The floor keeps a flat image black, where dividing by its strongest edge would give NaN.
  const image scale = 255 / dyn::maximum(dyn::amax(strength), 1e-6f);
  return dyn::cast<std::uint8_t>(strength * scale + 0.5f);
}

void run(const std::filesystem::path& in, const std::filesystem::path& out) {
  require_png_name(out);
  if (std::error_code missing; std::filesystem::equivalent(in, out, missing)) {
    throw std::runtime_error("the output would overwrite the input: " + out.string());
  }
  const pixels<float> grey = read_grey(in);
  pixels<std::uint8_t> edges(grey.rows(), grey.cols());
  dyn::compile(find_edges, {.fullgraph = true}).into(edges, grey);
  write_png(out, edges);
  std::cout << "wrote " << out.string() << " (" << edges.cols() << " x " << edges.rows() << ")\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: examples/run edges IN OUT.png\n"
              << "IN is a JPEG or PNG of at most " << max_megapixels << " megapixels.\n";
    return 2;
  }
  try {
    run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
