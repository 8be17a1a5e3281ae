// Users' types that intercept ops: one that wraps a tensor, and one that derives from it.
#include <doctest/doctest.h>

#include "support/controls.hpp"

namespace units {
/// A length to some power.
struct quantity {
  controls::tensor value;
  int power = 0;
};
}  // namespace units

namespace audit {
struct logged : controls::tensor {
  explicit logged(controls::tensor t) : controls::tensor(std::move(t)) {}
};
inline controls::names log;
}  // namespace audit

template <>
struct dyn::overrides<units::quantity> {
  using quantity = units::quantity;
  static const tensor<float>& base(const quantity& q) { return q.value; }

  static quantity apply(op::mul op, const quantity& a, const quantity& b) {
    return {base_op(op, a, b), a.power + b.power};
  }
  static quantity apply(op::add op, const quantity& a, const quantity& b) {
    if (a.power != b.power) throw std::domain_error("units differ");
    return {base_op(op, a, b), a.power};
  }
};

template <>
struct dyn::overrides<audit::logged> {
  template <class Op, class... Args>
  static audit::logged apply(Op op, Args&&... args) {
    audit::log.emplace_back(Op::name);
    return audit::logged(base_op(op, std::forward<Args>(args)...));
  }
};

namespace controls {
namespace {

TEST_CASE("a wrapper type intercepts ops, and traces without a break") {
  using namespace dyn;  // the wrapper is in no namespace of dyn's, so the operators must be brought in
  const auto body = [](const units::quantity& a, const units::quantity& b) { return a * a + b; };
  const units::quantity length{{2, 3}, 1};
  const units::quantity area{{1, 1}, 2};
  auto f = dyn::compile(body, {.fullgraph = true});
  const units::quantity result = f(length, area);
  CHECK(result.value.to_vector() == floats{5, 10});
  CHECK(result.power == 2);
  CHECK(ops_of(dyn::explain(f, length, area)) == std::vector<names>{{"mul", "add"}});
  CHECK(dyn::explain(f, length, area).kernels == 1);
  CHECK_THROWS_AS(f(length, length), std::domain_error);
}

TEST_CASE("a derived type intercepts every form of op, on either side, until overrides are disabled") {
  const audit::logged x(tensor{{1, 2}, {3, 4}});
  const auto body = [](const audit::logged& t) {
    const audit::logged y = dyn::reshape(2 * -t + tensor{1, 1}, {4});
    return dyn::sum(dyn::cast<float>(dyn::cat({y, relu(y)})), {0});
  };
  CHECK(dyn::compile(body, {.fullgraph = true})(x).item() == -16);
  CHECK(audit::log == names{"neg", "mul", "add", "reshape", "relu", "cat", "cast", "sum"});
  audit::log.clear();
  CHECK(dyn::with<dyn::disable_overrides>(dyn::compile(body))(x).item() == -16);
  CHECK(audit::log.empty());
  CHECK(mean(x, 0, true).shape() == dyn::shape{1, 2});
  CHECK(audit::log == names{"mean"});
}

}  // namespace
}  // namespace controls
