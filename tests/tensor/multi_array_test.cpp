// Eigen's tensors and std::mdspan are read and written in place, in any storage order.
#include <unsupported/Eigen/CXX11/Tensor>

#include "support/expect.hpp"

namespace {

using namespace expect;

const auto doubled = dyn::compile([](const floats& x) { return x * 2; });

template <class Proxy>
constexpr bool is_two_by_three = std::same_as<Proxy, dyn::fixed_tensor<float, 2, 3>>;

TEST_CASE_TEMPLATE("Eigen::Tensor: an element keeps its indices", Array, Eigen::Tensor<float, 3>,
                   Eigen::Tensor<float, 3, Eigen::RowMajor, int>) {
  Array array(2, 3, 4);
  for (int k = 0; k < 24; ++k) array(k / 12, k / 4 % 3, k % 4) = static_cast<float>(k);
  CHECK(holds(dyn::from(array), {2, 3, 4}, values_of(counting({24}))));
  const floats view = dyn::borrow(array);
  array(1, 0, 2) = -1;
  CHECK(view.index({1, 0, 2}).item() == -1);

  Array target;
  doubled.into(target, array);
  REQUIRE(target.dimension(1) == 3);
  CHECK(target(1, 0, 2) == -2);
  CHECK(target(0, 2, 1) == 18);
  Eigen::Tensor<float, 2> flat;
  CHECK(throws<dyn::shape_error>([&] { doubled.into(flat, array); }, {"[2, 3, 4]"}));
  CHECK(doubled.stats().bytes_copied == 0);
}

TEST_CASE("Eigen::Tensor: maps, fixed sizes, rank 0 and no elements") {
  float memory[] = {0, 1, 2, 3, 4, 5};
  CHECK(holds(dyn::borrow(Eigen::TensorMap<const Eigen::Tensor<float, 2>>(memory, 2, 3)), {2, 3},
              {0, 2, 4, 1, 3, 5}));
  CHECK(holds(dyn::borrow(Eigen::TensorMap<Eigen::Tensor<const float, 2, Eigen::RowMajor>>(memory, 2, 3)),
              {2, 3}, {0, 1, 2, 3, 4, 5}));

  Eigen::TensorFixedSize<float, Eigen::Sizes<2, 3>, Eigen::RowMajor> fixed;
  fixed.setValues({{1, 2, 3}, {4, 5, 6}});
  CHECK(dyn::compile([](auto x) { return is_two_by_three<decltype(x)>; })(fixed));
  doubled.into(Eigen::TensorMap<Eigen::Tensor<float, 2>>(memory, 2, 3), fixed);
  CHECK(holds(dyn::from(std::span(memory)), {2, 8, 4, 10, 6, 12}));

  Eigen::Tensor<double, 0> one;
  one() = 7;
  CHECK(holds(dyn::from(one), {}, {7}));
  CHECK(holds(dyn::from(Eigen::Tensor<std::int64_t, 2>(0, 3)), {0, 3}, {}));
}

#ifdef __cpp_lib_mdspan
TEST_CASE("mdspan: each layout is read in place") {
  float memory[] = {0, 1, 2, 3, 4, 5};
  using sizes = std::dextents<std::size_t, 2>;
  CHECK(holds(doubled(std::mdspan(memory, 2, 3)), {2, 3}, {0, 2, 4, 6, 8, 10}));
  CHECK(holds(doubled(std::mdspan<const float, sizes, std::layout_left>(memory, 2, 3)), {2, 3},
              {0, 4, 8, 2, 6, 10}));
  const std::mdspan corners(memory,
                            std::layout_stride::mapping(sizes(2, 2), std::array<std::size_t, 2>{3, 2}));
  const floats view = dyn::borrow(corners);
  memory[5] = 9;
  CHECK(holds(view, {2, 2}, {0, 2, 3, 9}));
  CHECK(holds(dyn::borrow(std::mdspan<float, std::extents<int>>(memory + 4)), {}, {4}));
  CHECK(holds(dyn::from(std::mdspan(memory, 0, 3)), {0, 3}, {}));

  doubled.into(corners, corners);
  CHECK(holds(dyn::from(std::span(memory)), {0, 1, 4, 6, 4, 18}));
}

TEST_CASE("mdspan: static extents stay in the proxy's type") {
  float memory[6] = {};
  const auto is_fixed = dyn::compile([](auto x) { return is_two_by_three<decltype(x)>; });
  CHECK(is_fixed(std::mdspan<float, std::extents<int, 2, 3>>(memory)));
  CHECK(!is_fixed(std::mdspan<float, std::extents<int, std::dynamic_extent, 3>>(memory, 2)));
}
#endif

}  // namespace
