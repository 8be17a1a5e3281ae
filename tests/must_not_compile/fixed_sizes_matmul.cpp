// error: the columns of the first operand
// A product of fixed sizes is checked when compiling.
#include <dyn/dyn.hpp>

void use(const Eigen::Matrix3f& m, const Eigen::Vector3f& a, const Eigen::Vector4f& b) {
#ifdef DYN_TEST_CONTROL
  dyn::compile([](auto x, auto y) { return matmul(x, y); })(m, a);
#else
  dyn::compile([](auto x, auto y) { return matmul(x, y); })(m, b);
#endif
}
