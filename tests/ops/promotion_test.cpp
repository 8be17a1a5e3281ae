// The element type of each result, which is PyTorch's and depends on the operands' types alone.
#include "support/expect.hpp"

using namespace expect;

namespace {

template <class T>
const dyn::tensor<T>& of();
template <class T, class Result>
constexpr bool is = std::same_as<typename Result::value_type, T>;
template <class T, class A, class B>
constexpr bool promotes = is<T, decltype(of<A>() + of<B>())> && is<T, decltype(of<B>() * of<A>())>;

using dyn::bfloat16, dyn::half, std::int32_t, std::int64_t, std::uint8_t;

}  // namespace

TEST_CASE("two tensors give the narrowest type of the higher kind") {
  CHECK(promotes<bool, bool, bool>);
  CHECK(promotes<uint8_t, bool, uint8_t>);
  CHECK(promotes<int32_t, uint8_t, int32_t>);
  CHECK(promotes<int64_t, int32_t, int64_t>);
  CHECK(promotes<half, int64_t, half>);
  CHECK(promotes<bfloat16, bool, bfloat16>);
  CHECK(promotes<float, half, bfloat16>);
  CHECK(promotes<float, int64_t, float>);
  CHECK(promotes<double, float, double>);
  CHECK(promotes<double, bfloat16, double>);
}

TEST_CASE("a scalar widens a tensor only to a higher kind") {
  CHECK(is<float, decltype(of<float>() * 2.0)>);
  CHECK(is<half, decltype(2.0 * of<half>())>);
  CHECK(is<uint8_t, decltype(of<uint8_t>() + int64_t{1})>);
  CHECK(is<float, decltype(of<int64_t>() * 0.5F)>);
  CHECK(is<double, decltype(of<int32_t>() * 0.5)>);
  CHECK(is<float, decltype(of<bool>() * 0.5F)>);
  CHECK(is<int64_t, decltype(of<bool>() + 1)>);
}

TEST_CASE("some ops have a result type of their own") {
  CHECK(is<float, decltype(of<int64_t>() / of<int64_t>())>);
  CHECK(is<float, decltype(of<int32_t>() / 2)>);
  CHECK(is<float, decltype(sin(of<bool>()))>);
  CHECK(is<half, decltype(sin(of<half>()))>);
  CHECK(is<int32_t, decltype(dyn::div(of<int32_t>(), 2, "floor"))>);
  CHECK(is<bool, decltype(of<float>() < of<int32_t>())>);
  CHECK(is<bool, decltype(logical_and(of<float>(), of<int32_t>()))>);
  CHECK(is<int64_t, decltype(sum(of<bool>()))>);
  CHECK(is<int64_t, decltype(sum(of<int32_t>()))>);
  CHECK(is<half, decltype(sum(of<half>()))>);
  CHECK(is<uint8_t, decltype(amax(of<uint8_t>()))>);
  CHECK(is<double, decltype(where(of<bool>(), of<int32_t>(), of<double>()))>);
}

TEST_CASE("operands are converted before the op") {
  const ints whole{-7, 16777217};
  const bytes small{200, 3};
  const bools truth{true, false};
  CHECK(gives(LATER(whole * 0.5), {-3.5, 8388608.5}));
  CHECK(gives(LATER(whole / 2), {-3.5, 8388608}));
  CHECK(gives(LATER(whole + small), {193, 16777220}));
  CHECK(gives(LATER(small > whole), {1, 0}));
  CHECK(gives(LATER(small < 2.5), {0, 0}));
  CHECK(gives(LATER(truth + truth), {1, 0}));
  CHECK(gives(LATER(truth + 1), {2, 1}));
  CHECK(gives(LATER(floats{1, 2} + doubles{0x1p-40}[0]), {1 + 0x1p-40, 2 + 0x1p-40}));
}

TEST_CASE("integers wrap after each op") {
  const bytes x{200, 3};
  CHECK(gives(LATER(x + x), {144, 6}));
  CHECK(gives(LATER(x + x > 199), {0, 0}));
  CHECK(gives(LATER(-x), {56, 253}));
  CHECK(gives(LATER(x < 300), {1, 1}));
  CHECK(gives(LATER(ints{2147483647, 0} + 1), {-2147483648.0, 1}));
}

TEST_CASE("half and bfloat16 round after each op") {
  // Each 1 is half a step, and the tie goes to the even neighbour.
  const dyn::tensor<half> h{2048, 2050};
  CHECK(gives(LATER(h + 1 + 1), {2048, 2052}));
  const dyn::tensor<bfloat16> b{256, 258};
  CHECK(gives(LATER(b + 1 + 1), {256, 260}));
}
