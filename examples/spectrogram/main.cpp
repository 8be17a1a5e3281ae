// Draws the spectrogram of a sound with one compiled pipeline: filter, frame, transform, shade.
#include <iostream>
#include <stdexcept>

#include "../edges/image_file.hpp"
#include "sound_file.hpp"
#include "spectrogram.hpp"

namespace {

/// Five seconds of a rising note and a warbling one, over a loud hum that the filter weakens.
sound made_up_sound() {
  constexpr int rate = 16'000;
  constexpr double turn = 2 * std::numbers::pi;
  const Eigen::ArrayXd t = Eigen::ArrayXd::LinSpaced(Eigen::Index{5} * rate, 0, 5);
  const Eigen::ArrayXd wave = 0.2 * (turn * (200 * t + 700 * t * t)).sin() +
                              0.1 * (turn * 3000 * t + 200 * (turn * 1.5 * t).sin()).sin() +
                              0.6 * (turn * 50 * t).sin();
  return {(wave * 32767).round().cast<std::int16_t>(), rate};
}

void draw(const sound& heard, const std::filesystem::path& out) {
  // The frames of a long sound lie further apart, so that any viewer can open the picture.
  constexpr Eigen::Index most_columns = 16'000;
  const auto hop = static_cast<int>(
      std::max<Eigen::Index>(spectrogram::frame_length / 4, heard.samples.rows() / most_columns + 1));
  pixels<std::uint8_t> picture;
  dyn::compile(spectrogram::picture_of, {.fullgraph = true})
      .into(picture, heard.samples, static_cast<float>(heard.rate), hop);
  write_png(out, picture);
  std::cout << "wrote " << out.string() << " (" << picture.cols() << " x " << picture.rows()
            << "): " << static_cast<double>(heard.samples.rows()) / heard.rate
            << " s from left to right, and up to " << heard.rate / 2 << " Hz\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    std::cerr << "usage: examples/run spectrogram [FILE.wav [OUT.png]]\n"
              << "With no file it makes up a sound. OUT is spectrogram.png by default.\n";
    return 2;
  }
  try {
    const std::filesystem::path out = argc > 2 ? argv[2] : "spectrogram.png";
    require_png_name(out);
    draw(argc > 1 ? read_sound(argv[1]) : made_up_sound(), out);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
