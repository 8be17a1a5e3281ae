// A shared library with its own header-only copy of dyn.
#include "plugin.hpp"

namespace {

using floats = plugin::floats;

floats affine(floats x) { return x * 2 + 1; }
floats draw() { return dyn::rand<float>({3}); }

void register_as(const std::string& name) {
  dyn::register_op(name,
                   {.kernel = [](auto in) -> dyn::any_tensor { return affine(in[0].template as<float>()); }});
  dyn::register_backend(name, dyn::lookup_backend("eager"));
}

dyn::graph export_draw() {
  const dyn::tensor<bool> yes{true};
  return dyn::export_graph([&] { return dyn::cond(yes, draw, draw); }).graph();
}

constexpr plugin offered{affine,
                         []() -> plugin::function { return dyn::compile(&affine); },
                         [](const plugin::function& f, floats x) { return f(std::move(x)); },
                         draw,
                         register_as,
                         export_draw,
                         [](dyn::function_context& context) { context.keep(7); }};

}  // namespace

const plugin* dyn_test_plugin() { return &offered; }
