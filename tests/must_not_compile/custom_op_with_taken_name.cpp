// error: dyn already uses this name
// Rules and graphs tell ops apart by their names.
#include <dyn/dyn.hpp>

struct twice : dyn::pointwise_function<twice> {
#ifdef DYN_TEST_CONTROL
  static constexpr std::string_view name = "twice";
#else
  static constexpr std::string_view name = "add";
#endif
  static auto forward(auto x) { return x + x; }
};

void use(const dyn::tensor<float>& t) { twice::apply(t); }
