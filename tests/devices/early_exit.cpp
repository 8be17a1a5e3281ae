// A program may end while its device is still busy. It passes if it does not crash.
#include <dyn/dyn.hpp>

#include "support/device.hpp"

int main() {
  const dyn::default_device there(expect::test_device());
  const dyn::tensor<float> running = dyn::cumsum(dyn::softmax(dyn::ones<float>({1000, 777}), 1), 0);
  return running.device() == expect::test_device() ? 0 : 1;
}
