// Times the spectrogram of examples/spectrogram beside the same steps in plain Eigen, after checking that the
// pictures agree. Both use Eigen's FFT module, and both are built with the same flags.
#include <cstdio>
#include <random>

#include "../examples/spectrogram/spectrogram.hpp"
#include "../examples/timing.hpp"

namespace {

using namespace spectrogram;
template <class T>
using rows = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr float rate = 44'100;
constexpr int hop = 256, bins = frame_length / 2 + 1;

/// The spectrogram in plain Eigen. Like a compiled function, it keeps its buffers between calls.
class in_plain_eigen {
 public:
  in_plain_eigen() {
    transform_.SetFlag(Eigen::FFT<float>::HalfSpectrum);
    constexpr float last_phase = 2 * std::numbers::pi_v<float> * (frame_length - 1) / frame_length;
    hann_ = 0.5F - 0.5F * Eigen::ArrayXf::LinSpaced(frame_length, 0, last_phase).cos();
    const Eigen::ArrayXf steep = (Eigen::ArrayXf::LinSpaced(bins, 0, rate / 2) / cutoff).pow(8);
    gain_ = steep / (1 + steep);
  }

  void draw(const rows<std::int16_t>& samples, rows<std::uint8_t>& picture) {
    const Eigen::Index count = samples.rows();
    mono_ = samples.cast<float>().rowwise().mean() * (1.0F / 32768);
    padded_.setZero(count + frame_length);
    padded_(frame_length / 2) = mono_(0);
    padded_.segment(frame_length / 2 + 1, count - 1) =
        mono_.tail(count - 1) - emphasis * mono_.head(count - 1);
    decibels_.resize(bins, count / hop + 1);
    for (Eigen::Index column = 0; column < decibels_.cols(); ++column) {
      frame_ = padded_.segment(column * hop, frame_length) * hann_;
      transform_.fwd(spectrum_.data(), frame_.data(), frame_length);
      power_ = spectrum_.abs2() * gain_;  // on its own, so that the logarithm is vectorised
      decibels_.col(column) = 10 * std::numbers::log10e_v<float> * (power_ + least_power).log();
    }
    const float darkest = std::max(decibels_.maxCoeff() - range, 10 * std::log10(least_power));
    picture = ((decibels_.colwise().reverse() - darkest).max(0.0F).min(range) * (255 / range) + 0.5F)
                  .cast<std::uint8_t>();
  }

 private:
  Eigen::FFT<float> transform_;
  Eigen::ArrayXf hann_, gain_, mono_, padded_, frame_, power_;
  Eigen::ArrayXcf spectrum_{bins};
  Eigen::ArrayXXf decibels_;
};

/// Prints a row of the table. Returns whether the pictures agree.
bool race(int seconds, int channels) {
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run has the same inputs
  rows<std::int16_t> samples(static_cast<Eigen::Index>(rate) * seconds, channels);
  for (std::int16_t& sample : samples.reshaped()) sample = static_cast<std::int16_t>(random());

  rows<std::uint8_t> expected, found;
  in_plain_eigen plain;
  const auto compiled = dyn::compile(picture_of, {.fullgraph = true});
  const auto by_dyn = [&] { compiled.into(found, samples, rate, hop); };
  const double eigen_time = milliseconds<15>([&] { plain.draw(samples, expected); });
  const double threaded = milliseconds<15>(by_dyn);
  const dyn::num_threads one(1);
  const double alone = milliseconds<15>(by_dyn);
  std::printf("| %d s, %d channel%s | %.3g | %.3g | %.2f | %.2f |\n", seconds, channels,
              channels == 1 ? "" : "s", eigen_time, threaded, eigen_time / threaded, eigen_time / alone);
  return (found.cast<int>() - expected.cast<int>()).abs().maxCoeff() <= 1;
}

}  // namespace

int main() try {
  std::puts("| Sound | Plain Eigen, ms | dyn, ms | dyn's speed | On one thread |\n|---|---|---|---|---|");
  if (race(2, 1) && race(60, 1) && race(60, 2)) return 0;
  std::fputs("error: the two pictures differ\n", stderr);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
