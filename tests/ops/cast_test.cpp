// Conversions between element types, with every half and bfloat16 checked against Eigen's scalar ones.
#include <bit>

#include "support/expect.hpp"

using namespace expect;

namespace {

template <class Narrow>
Narrow with_bits(int bits) {
  return Eigen::numext::bit_cast<Narrow>(static_cast<std::uint16_t>(bits));
}

template <class To, class From>
std::size_t differences_from_eigen(const std::vector<From>& inputs) {
  const auto convert = [](const dyn::tensor<From>& x) { return dyn::cast<To>(x); };
  std::size_t count = 0;
  for (const std::vector<To>& outputs :
       {convert(dyn::from(inputs)).to_vector(), dyn::compile(convert)(inputs).to_vector()}) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto found = static_cast<float>(outputs.at(i));
      const auto wanted = static_cast<float>(static_cast<To>(inputs[i]));
      const bool same = std::bit_cast<std::uint32_t>(found) == std::bit_cast<std::uint32_t>(wanted);
      count += same || (std::isnan(found) && std::isnan(wanted)) ? 0 : 1;
    }
  }
  return count;
}

}  // namespace

TEST_CASE_TEMPLATE("every 16-bit float widens exactly", T, dyn::half, dyn::bfloat16) {
  std::vector<T> every(1 << 16);
  for (int bits = 0; bits < 1 << 16; ++bits) every[bits] = with_bits<T>(bits);
  CHECK(differences_from_eigen<float>(every) == 0);
}

TEST_CASE_TEMPLATE("float rounds to the nearest 16-bit float on each side of every tie", T, dyn::half,
                   dyn::bfloat16) {
  std::vector<float> inputs{65519.996F, 65520, -65520, 3.39e38F, std::numeric_limits<float>::max()};
  for (int bits = 0; bits < 0xffff; ++bits) {
    const auto low = static_cast<float>(with_bits<T>(bits));
    const float tie = low + (static_cast<float>(with_bits<T>(bits + 1)) - low) / 2;
    inputs.insert(inputs.end(), {low, std::nextafter(tie, -inf), tie, std::nextafter(tie, inf)});
  }
  CHECK(differences_from_eigen<T>(inputs) == 0);
}

TEST_CASE("a cast to an integer drops the fraction") {
  const floats x{-2.75, -0.5, 0.5, 200.75};
  CHECK(gives(LATER(dyn::cast<std::int32_t>(x)), {-2, 0, 0, 200}));
  CHECK(gives(LATER(dyn::cast<std::int64_t>(x)), {-2, 0, 0, 200}));
  CHECK(gives(LATER(dyn::cast<std::uint8_t>(abs(x))), {2, 0, 0, 200}));
  CHECK(gives(LATER(dyn::cast<std::int64_t>(doubles{0x1p60, -3e9})), {0x1p60, -3e9}));
}

TEST_CASE("each lane keeps its place when its width changes") {
  numbers wanted, large, odd;
  for (int i = 0; i < 37; ++i) {
    wanted.push_back(6 * i);
    large.push_back(i % 5 == 0 ? -0x1p31 * i : i);
    odd.push_back(i % 3 == 1 ? 1 : 0);
  }
  const auto as_floats = [](const numbers& n) { return dyn::from(std::vector<float>(n.begin(), n.end())); };
  const ints x = dyn::cast<std::int32_t>(as_floats(wanted));
  CHECK(holds(dyn::cast<std::int64_t>(dyn::cast<std::uint8_t>(x + 256)), wanted));
  CHECK(holds(dyn::cast<float>(dyn::cast<double>(dyn::cast<std::int64_t>(x))), wanted));
  CHECK(holds(dyn::cast<std::int64_t>(as_floats(large)), large));
  CHECK(holds(dyn::cast<double>(dyn::cast<bool>(dyn::cast<double>(as_floats(odd)))), odd));
}

TEST_CASE("a value that no integer holds becomes the lowest one") {
  const floats x{not_a_number, inf, -inf, 1e30};
  CHECK(gives(LATER(dyn::cast<std::int32_t>(x)), numbers(4, -0x1p31)));
  CHECK(gives(LATER(dyn::cast<std::int64_t>(x)), numbers(4, -0x1p63)));
}

TEST_CASE("a cast to bool asks whether the value is not zero") {
  CHECK(gives(LATER(dyn::cast<bool>(floats{0, -0.0, 0.25, not_a_number})), {0, 0, 1, 1}));
  CHECK(gives(LATER(dyn::cast<bool>(longs{0, 256, std::int64_t{1} << 32})), {0, 1, 1}));
  CHECK(gives(LATER(dyn::cast<double>(bools{true, false})), {1, 0}));
}

TEST_CASE("narrowing keeps an integer's low bits and rounds a float") {
  CHECK(gives(LATER(dyn::cast<std::uint8_t>(ints{-1, 256, 257})), {255, 0, 1}));
  CHECK(gives(LATER(dyn::cast<std::int32_t>(longs{(std::int64_t{1} << 32) + 5, -1})), {5, -1}));
  CHECK(gives(LATER(dyn::cast<float>(doubles{0.1, 1e300})), {0.1F, inf}));
  CHECK(gives(LATER(dyn::cast<float>(longs{16777217, -3})), {16777216, -3}));
  CHECK(gives(LATER(dyn::cast<float>(floats{1, 2})), {1, 2}));
}

TEST_CASE("a round trip through a narrower type is not optimised away") {
  CHECK(gives(LATER(dyn::cast<float>(dyn::cast<dyn::half>(floats{2049, 1}))), {2048, 1}));
  CHECK(gives(LATER(dyn::cast<double>(dyn::cast<float>(doubles{0.1, 1}))), {0.1F, 1}));
}
