// Programs that take the rare paths of the planner and the tile loop give the right values.
#include <doctest/doctest.h>

#include <dyn/dyn.hpp>

namespace {

using dyn::slice;
using tensor = dyn::tensor<float>;
using floats = std::vector<float>;

TEST_CASE("a reshape that no strides describe copies the elements in their own order") {
  const auto flatten = dyn::compile([](const tensor& x) -> tensor { return dyn::reshape(x, {-1}); });
  CHECK(flatten(dyn::transpose(tensor{{1, 2, 3}, {4, 5, 6}}, 0, 1)).to_vector() == floats{1, 4, 2, 5, 3, 6});
  CHECK(flatten(dyn::expand(tensor{1, 2}, {2, 2})).to_vector() == floats{1, 2, 1, 2});
}

}  // namespace
