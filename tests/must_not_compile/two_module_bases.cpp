// error: can inherit from one module only
// The parameters of the second base would be missed.
#include <dyn/dyn.hpp>

struct encoder {
  dyn::parameter<float> up;
  DYN_MODULE(encoder, up);
};
struct decoder {
  dyn::parameter<float> down;
#ifndef DYN_TEST_CONTROL
  DYN_MODULE(decoder, down);
#endif
};
struct net : encoder, decoder {
  dyn::parameter<float> scale;
  DYN_MODULE(net, scale);
};

void use(const net& model) { dyn::parameters(model); }
