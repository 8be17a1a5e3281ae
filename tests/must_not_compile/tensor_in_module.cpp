// error: this is not a module
// A plain tensor is a value, so training could never change it.
#include <dyn/dyn.hpp>

struct net {
#ifdef DYN_TEST_CONTROL
  dyn::parameter<float> weight;
#else
  dyn::tensor<float> weight;
#endif
  DYN_MODULE(net, weight);
};

void use(const net& model) { dyn::parameters(model); }
