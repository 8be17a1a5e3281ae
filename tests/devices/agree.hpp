// Compares a function on the device with the same function on the CPU, which the op table compares with
// PyTorch.
#pragma once

#include <dyn/targets/gpu/target.hpp>

#include "support/device.hpp"
#include "support/near.hpp"

namespace expect {

using tensors = std::vector<dyn::any_tensor>;
using inputs = std::vector<floats>;
using function = std::function<tensors(const inputs&)>;

/// Normal numbers on the CPU, which are the same on every run.
inline floats noise(const dyn::shape& sizes, std::uint64_t seed = 1) {
  dyn::generator source(seed);
  return dyn::randn<float>(sizes, source);
}

inline inputs on_device(inputs all) {
  for (floats& each : all) each = dyn::to(each, test_device());
  return all;
}

/// With a tolerance of 0 each element must be equal, or NaN in both.
inline verdict agree(const tensors& found, const tensors& wanted, double tolerance) {
  if (found.size() != wanted.size()) return {"the numbers of results differ"};
  for (std::size_t k = 0; k < found.size(); ++k) {
    const verdict same = dyn::detail::access::data(found[k]).device != id_of(test_device())
                             ? verdict{"it is not on the device"}
                         : tolerance == 0 || found[k].shape() != wanted[k].shape()
                             ? holds(found[k], wanted[k].shape(), values_of(wanted[k]))
                             : near(values_of(found[k]), values_of(wanted[k]), tolerance);
    if (!same) return {dyn::detail::join({"result ", k, ": ", same.problem})};
  }
  return {};
}

/// `fn` is one graph on the device, gives the CPU's results, and gives the same bits when it runs again.
inline verdict agrees(const function& fn, const inputs& in, double tolerance, dyn::options settings = {}) {
  dyn::manual_seed(7);
  const tensors wanted = fn(in);
  settings.fullgraph = true;
  const auto compiled = dyn::compile(fn, settings);
  const inputs moved = on_device(in);
  const auto run = [&] {
    const dyn::default_device there(test_device());
    dyn::manual_seed(7);
    return compiled(moved);
  };
  const tensors first = run();
  if (verdict cold = agree(first, wanted, tolerance); !cold) return cold;
  const verdict warm = agree(run(), first, 0);
  return {warm ? "" : "the second call: " + warm.problem};
}

/// What `explain` says of `fn` on the device.
inline dyn::report explained(const function& fn, const inputs& in, const dyn::options& settings = {}) {
  return dyn::explain(dyn::compile(fn, settings), on_device(in));
}

/// `fn`'s first result, and the gradient of a weighted sum of it by each input.
inline function with_gradients(const function& fn) {
  return [fn](inputs in) {
    for (floats& each : in) each.set_requires_grad();
    const floats y = fn(in)[0].as<float>();
    const floats weights = dyn::reshape(dyn::arange<float>(y.numel()) % 7 - 3, y.shape());
    dyn::sum(y * weights).backward();
    tensors results{dyn::detach(y)};
    for (const floats& each : in) results.emplace_back(each.grad());
    return results;
  };
}

inline dyn::options with_pass(const char* name) {
  dyn::options settings;
  settings.passes.set(name, true);
  return settings;
}

}  // namespace expect
