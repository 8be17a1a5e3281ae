// error: there can be at most 64 arguments
// A word has one bit for each argument whose gradient is wanted.
#include <dyn/dyn.hpp>

struct passes_first : dyn::function<passes_first> {
  static dyn::tensor<float> forward(context& /*ctx*/, const dyn::tensor<float>& x, auto... /*others*/) {
    return x;
  }
  static dyn::tensor<float> backward(context& /*ctx*/, const dyn::tensor<float>& grad) { return grad; }
};

#ifdef DYN_TEST_CONTROL
constexpr int others = 63;
#else
constexpr int others = 64;
#endif

void use(const dyn::tensor<float>& t) {
  [&]<int... K>(std::integer_sequence<int, K...>) {
    passes_first::apply(t, K...);
  }(std::make_integer_sequence<int, others>{});
}
