// A user's program in two files, which links only if every definition in dyn's headers is inline.
#include <vector>

#include "twice.hpp"

int main() { return twice(dyn::tensor<float>{1, 2}).to_vector() == std::vector<float>{2, 4} ? 0 : 1; }
