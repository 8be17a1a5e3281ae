// Fourier transforms of every kind of length, against a DFT in long double. The op table checks their
// arguments and gradients against PyTorch. `tests/slow fftw` runs this file on FFTW.
#include <dyn/fft.hpp>
#include <numbers>
#include <random>

#include "support/expect.hpp"

namespace {

using namespace expect;
using number = std::complex<double>;
using complexes = dyn::tensor<number>;
using list = std::vector<number>;
namespace fft = dyn::fft;

list noise(std::int64_t count) {
  std::mt19937 random(static_cast<unsigned>(count));
  std::uniform_real_distribution<double> draw(-1, 1);
  list values(static_cast<std::size_t>(count));
  for (number& value : values) value = {draw(random), draw(random)};
  return values;
}

number bin_of(const list& line, std::size_t k) {
  std::complex<long double> total = 0;
  for (std::size_t t = 0; t < line.size(); ++t) {
    const long double turns = static_cast<long double>(k * t % line.size()) / line.size();
    total +=
        std::complex<long double>(line[t]) * std::polar(1.0L, -2 * std::numbers::pi_v<long double> * turns);
  }
  return number(total);
}

/// The larger of two errors, where NaN counts as the largest.
double worse(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

/// The largest error in about 40 of the bins, divided by the square root of the length.
double error_of(const list& bins, const list& line) {
  double worst = 0;
  for (std::size_t k = 0; k < bins.size(); k += bins.size() / 40 + 1)
    worst = worse(worst, std::abs(bins[k] - bin_of(line, k)));
  return worst / std::sqrt(line.size());
}

double distance(const list& a, const list& b) {
  REQUIRE(a.size() == b.size());
  double worst = 0;
  for (std::size_t k = 0; k < a.size(); ++k) worst = worse(worst, std::abs(a[k] - b[k]));
  return worst;
}

TEST_CASE("fft: each length, with small factors or large ones") {
  std::vector<std::int64_t> lengths{58, 116, 441, 1000, 1024, 10007};
  for (std::int64_t n = 1; n <= 32; ++n) lengths.push_back(n);
  for (const std::int64_t n : lengths) {
    INFO(n);
    list line = noise(n);
    const complexes z = dyn::from(line), spectrum = fft::fft(z), half = fft::rfft(real(z));
    CHECK(error_of(spectrum.to_vector(), line) < 1e-14);
    CHECK(distance(fft::ifft(spectrum).to_vector(), line) < 1e-14);
    for (number& value : line) value.imag(0);
    CHECK(half.numel() == n / 2 + 1);
    CHECK(error_of(half.to_vector(), line) < 1e-14);
    CHECK(distance(dyn::cast<number>(fft::irfft(half, n)).to_vector(), line) < 1e-14);
  }
}

TEST_CASE("fft: a large prime takes transforms of about twice its length") {
  using namespace dyn::detail::fourier;
  CHECK(line_plan<double, 1>(direction::forward, 10007).padded_length() == (is_built_in ? 20250 : 10007));
}

TEST_CASE("fft: each line of a batch is transformed as it is alone, even beside a NaN") {
  for (const std::int64_t n : {1, 12, 14, 15, 58}) {
    INFO(n);
    complexes z = dyn::from(noise(11 * n), {11, n});
    z.set({4, 0}, not_a_number);
    const complexes spectra = fft::fft(z), halves = fft::rfft(real(z));
    const complexes back = dyn::cast<number>(fft::irfft(halves, n));
    CHECK(std::isnan(spectra[4][0].item().real()));
    for (const int line : {0, 5, 10}) {
      CHECK(distance(spectra[line].to_vector(), fft::fft(z[line]).to_vector()) < 1e-13);
      CHECK(distance(halves[line].to_vector(), fft::rfft(real(z[line])).to_vector()) < 1e-13);
      CHECK(distance(back[line].to_vector(), dyn::cast<number>(real(z[line])).to_vector()) < 1e-13);
    }
  }
}

TEST_CASE("fft: no result depends on the number of threads") {
  const complexes z = dyn::from(noise(std::int64_t{406} * 203), {406, 203});
  const auto on = [&](int count) {
    const dyn::num_threads limit(count);
    return fft::fft2(z).to_vector();
  };
  const list alone = on(1);
  CHECK(on(3) == alone);
  CHECK(on(2) == alone);
}

TEST_CASE("fft: a filter is one graph, and an exported one takes any length") {
  const auto smooth = [](const doubles& x) {
    const dyn::sym_int n = size_of(x, 0);
    return fft::irfft(where(fft::rfftfreq<double>(n) < 0.1, fft::rfft(x), 0), n);
  };
  const doubles x{1, 2, 3, 6};
  CHECK(holds(dyn::compile(smooth, {.fullgraph = true})(x), {4}, {3, 3, 3, 3}, 1e-14));
  const auto frozen = dyn::export_graph(smooth, dyn::dynamic_dims(x, 0));
  CHECK(holds(frozen(doubles{1, 2, 3, 6, 8}), {5}, {4, 4, 4, 4, 4}, 1e-14));
}

TEST_CASE("fft: a transform can be kept out of graphs") {
  const auto f = dyn::compile([](auto x) { return abs(dyn::fft::rfft(x * 2)); },
                              {.disallow = dyn::ops<dyn::op::fft_r2c>});
  const dyn::tensor<double> x{1, 1};
  CHECK(dyn::explain(f, x).breaks.size() == 1);
  CHECK(holds(f(x), {2}, {4, 0}));
}

TEST_CASE("fft: frequencies and shifts") {
  CHECK(holds(fft::fftfreq<double>(4, 0.5), {0, 0.5, -1, -0.5}));
  CHECK(holds(fft::fftshift(fft::fftfreq<double>(5, 0.2)), {-2, -1, 0, 1, 2}));
  CHECK(holds(fft::ifftshift(doubles{-2, -1, 0, 1, 2}), {0, 1, 2, -2, -1}));
  CHECK(holds(fft::rfftfreq<double>(5, 0.2), {0, 1, 2}));
  CHECK(fft::fftfreq<double>(0).numel() == 0);
  CHECK(fft::rfft(dyn::zeros<double>({0, 4})).shape() == dyn::shape{0, 3});
}

TEST_CASE("fft: bad arguments are refused by name") {
  const doubles x{1, 2, 3, 4};
  CHECK(throws<dyn::shape_error>([&] { fft::fft(x[0]); }, {"fft", "rank 0"}));
  CHECK(throws<dyn::shape_error>([&] { fft::rfft(x, -1); }, {"rfft", "-1 points"}));
  CHECK(throws<dyn::shape_error>([&] { fft::fft(x, std::int64_t{1} << 40); }, {"out of range"}));
  CHECK(throws<dyn::shape_error>([&] { fft::irfft(doubles{1}); }, {"irfft", "0 points"}));
  CHECK(throws<dyn::index_error>([&] { fft::fft2(x); }, {"fft2"}));
  CHECK(throws<dyn::shape_error>([&] { fft::fft2(x, {1, 2, 3}); }, {"3 lengths for 2 axes"}));
  CHECK(throws([&] { fft::ifft(x, 4, 0, "unit"); }, {"\"unit\"", "\"ortho\""}));
  CHECK(throws<dyn::shape_error>([&] { dyn::stft(x, 2); }, {"hop_length is 0"}));
  CHECK(throws<dyn::shape_error>([&] { dyn::stft(x, 4, 1, 3, x); }, {"window", "[4]"}));
  CHECK(throws<dyn::shape_error>([&] { dyn::stft(x, 8, 1, 4, x, false); }, {"too few"}));
}

}  // namespace
