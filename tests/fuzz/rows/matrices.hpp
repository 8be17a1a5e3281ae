// Batches of naive matrices, in the last two dimensions.
#pragma once

#include "../naive.hpp"

namespace fuzz {

array transposed(const array& a);
/// The batches broadcast. The sums wrap if `t` is an integer type.
array product(const array& a, const array& b, type t = type::float64);

}  // namespace fuzz
