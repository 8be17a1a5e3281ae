// A user's program in two files, which links only if every definition in dyn's headers is inline.
#include <vector>

#include "twice.hpp"

int main() {
  const bool is_right = doubling(twice(dyn::tensor<float>{1, 2})).to_vector() == std::vector<float>{4, 8};
  return is_right && doubling.stats().calls == 2 && doubling.stats().compiles == 1 ? 0 : 1;
}
