// The part of the tests that is built with -ffast-math. It compares only bits and integers, which the flag
// cannot bend.
#include "portability/fast_math.hpp"

#include <doctest/doctest.h>

#include <bit>
#include <cstring>
#include <dyn/dyn.hpp>

// The namespace is renamed, so that the linker does not replace the reference functions of
// fast_math_accuracy.cpp with these copies, which have -ffast-math.
#define math_cases fast_math_cases
#pragma GCC diagnostic push
#if defined(__clang__) && __clang_major__ >= 18
#pragma GCC diagnostic ignored "-Wnan-infinity-disabled"
#endif
#include "cpu/math_cases.hpp"
#pragma GCC diagnostic pop
#undef math_cases

namespace fast_math {

template <class T>
compiled_functions<T>::compiled_functions() {
  for (const auto& f : fast_math_cases::functions<T>()) functions.push_back(f.fast);
  for (const auto& f : fast_math_cases::exact_functions<T>()) exact_functions.push_back(f.fast);
  for (const auto& f : fast_math_cases::gelu_forms<T>()) gelu_forms.push_back(f.fast);
  for (const auto& f : fast_math_cases::binary_functions<T>()) binary_functions.push_back(f.fast);
}
template struct compiled_functions<float>;
template struct compiled_functions<double>;

namespace {

using floats = dyn::tensor<float>;
using words = std::vector<std::uint32_t>;

words bits_of(const floats& t) {
  words bits;
  for (const float x : t.to_vector()) bits.push_back(std::bit_cast<std::uint32_t>(x));
  return bits;
}

floats from_bits(const words& bits) {
  std::vector<float> values(bits.size());
  std::memcpy(values.data(), bits.data(), bits.size() * sizeof(float));
  return dyn::from(values);
}

constexpr std::uint32_t one = 0x3f800000, infinity_word = 0x7f800000, nan_word = 0x7fc00000;

TEST_CASE("fast math: a statement is computed as it is written, compiled or not") {
  const auto lost = [](const floats& x) -> floats { return x + 0x1p24F - 0x1p24F + x * x / x; };
  const floats x{0.25F, 3};  // 2^24 + 3 is a tie, and rounds to 2^24 + 4
  CHECK(bits_of(lost(x)) == bits_of({0.25F, 7}));
  CHECK(bits_of(dyn::compile(lost)(x)) == bits_of({0.25F, 7}));

  const auto mixed = [](const floats& a, const floats& b) -> floats {
    return (a * b + a * 3 - b / 7) / (sqrt(abs(a)) + 1) + a / b + exp(a) * exp(b) - 1 / sqrt(b * b);
  };
  dyn::manual_seed(1);
  const floats a = dyn::randn({1003}), b = dyn::randn({1003});
  CHECK(bits_of(dyn::compile(mixed)(a, b)) == bits_of(mixed(a, b)));
}

TEST_CASE("fast math: a long sum does not drift") {
  const floats tenths = dyn::from(std::vector<float>(1 << 22, 0.1F));
  const std::int64_t found = bits_of(dyn::mean(tenths))[0];
  CHECK(std::abs(found - 0x3dcccccd) <= 8);
}

TEST_CASE("fast math: the narrow types round to the nearest, and ties to even") {
  const floats x{2049, 2051, 257, 259, 0x1.8p-24F};
  CHECK(bits_of(dyn::cast<float>(dyn::cast<dyn::half>(x))) == bits_of({2048, 2052, 257, 259, 0x1p-23F}));
  CHECK(bits_of(dyn::cast<float>(dyn::cast<dyn::bfloat16>(x))) ==
        bits_of({2048, 2048, 256, 260, 0x1.8p-24F}));
}

TEST_CASE("fast math: NaN and infinity can still be found, and are still refused") {
  const floats x = from_bits({one, infinity_word, nan_word});
  CHECK(isnan(x).to_vector() == std::vector{false, false, true});
  CHECK(isfinite(x).to_vector() == std::vector{true, false, false});
  for (const int bad : {1, 2})
    CHECK_THROWS_AS(dyn::linalg::svd(dyn::reshape(x[bad], {1, 1})), const dyn::error&);
}

}  // namespace
}  // namespace fast_math
