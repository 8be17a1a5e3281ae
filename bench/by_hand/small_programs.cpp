// The programs of small_loops.hpp as a user of dyn would write them: loops compiled, and small graphs
// exported.
#include "race.hpp"
#include "small_loops.hpp"

namespace bench::by_hand {
namespace {

using floats = dyn::tensor<float>;
using doubles = dyn::tensor<double>;

template <class T>
struct signal {
  std::vector<T> out, in;
};

race biquad_filter() {
  static constexpr std::int64_t samples = 4800;
  const auto filter = [](const floats& xs) {
    const auto step = [](const std::tuple<floats, floats>& state, const floats& x) {
      const auto& [z1, z2] = state;
      const floats y = b0 * x + z1;
      return std::pair{std::tuple{b1 * x + z2 - a1 * y, b2 * x - a2 * y}, y};
    };
    const floats zero = dyn::zeros<float>({});
    return dyn::scan(step, std::tuple{zero, zero}, xs).second;
  };
  return make_race(
      signal<float>{std::vector<float>(samples), uniform<float>(samples, -1, 1)}, filter,
      [](const auto& f, auto& d) { f.into(d.out, d.in); },
      [](auto& d) { biquad(d.out.data(), d.in.data(), samples); });
}

race lorenz_rk4() {
  static constexpr std::int64_t steps = 1000;
  const auto integrate = [](const doubles& start) {
    const auto slope = [](const doubles& p) -> doubles {
      const doubles x = p[0], y = p[1], z = p[2];
      return dyn::stack<double>({10 * (y - x), x * (28 - z) - y, x * y - 8.0 / 3 * z});
    };
    const auto step = [&](const doubles& p) -> doubles {
      const doubles k1 = slope(p), k2 = slope(p + lorenz_step / 2 * k1), k3 = slope(p + lorenz_step / 2 * k2);
      return p + lorenz_step / 6 * (k1 + 2 * k2 + 2 * k3 + slope(p + lorenz_step * k3));
    };
    return dyn::for_loop(steps, step, start);
  };
  return make_race(
      signal<double>{std::vector<double>(3), {1, 1, 1}}, integrate,
      [](const auto& f, auto& d) { f.into(d.out, d.in); },
      [](auto& d) { lorenz(d.out.data(), d.in.data(), steps); });
}

/// `call(f, data)` runs the exported function `f`, and `loop(data)` runs Eigen's code. Both write `data.out`.
template <class Data>
race make_exported_race(Data inputs, const auto& exported, auto call, auto loop) {
  const auto data = std::make_shared<Data>(std::move(inputs));
  const dyn::executor planned(exported.graph(), {.passes = {{"codegen", false}}});
  const auto by_plan = [=](const auto&... arrays) {
    return dyn::detail::unflattened<decltype(exported(arrays...))>(planned.run({dyn::borrow(arrays)...}));
  };
  return {[=] { call(exported, *data); }, [=] { call(by_plan, *data); }, [=] { loop(*data); },
          [=] { return take_result(*data); }, 1e-12};
}

template <class Matrix>
void copy_into(Matrix& out, const doubles& result) {
  out = dyn::to_eigen(result);
}

doubles pose_of(const doubles& angles) {
  const doubles cosines = cos(angles), sines = sin(angles);
  doubles all;
  for (int j = 0; j < joints; ++j) {
    const auto [length, offset, c, s] = arm[j];
    const auto matrix = [](const doubles& elements) -> doubles { return reshape(elements, {4, 4}); };
    const doubles own = cosines[j] * matrix({1, 0, 0, length, 0, c, -s, 0, 0, 0, 0, 0, 0, 0, 0, 0}) +
                        sines[j] * matrix({0, -c, s, 0, 1, 0, 0, length, 0, 0, 0, 0, 0, 0, 0, 0}) +
                        matrix({0, 0, 0, 0, 0, 0, 0, 0, 0, s, c, offset, 0, 0, 0, 1});
    all = j == 0 ? own : doubles(matmul(all, own));
  }
  return all;
}

template <class Result>
race arm_race(auto body, Result (*by_eigen)(const vector6&)) {
  struct data {
    Result out = Result::Zero();
    vector6 angles{0.3, -1.1, 0.8, 2.0, -0.4, 1.3};
  } inputs;
  return make_exported_race(
      inputs, dyn::export_graph(body, inputs.angles),
      [](const auto& f, data& d) { copy_into(d.out, f(d.angles)); },
      [=](data& d) { d.out = by_eigen(d.angles); });
}

race kinematics() { return arm_race(pose_of, pose); }

race kinematics_jacobian() {
  const auto rows = [](const doubles& angles) -> doubles {
    std::vector<doubles> all;
    all.reserve(3);
    for (int i = 0; i < 3; ++i)
      all.push_back(dyn::grad([&](const doubles& q) -> doubles { return pose_of(q)[i][3]; })(angles));
    return dyn::stack(all);
  };
  return arm_race(rows, jacobian);
}

race kalman_6x3() {
  struct data {
    matrix6 out = matrix6::Zero(), p = matrix6::Identity() + 0.1 * matrix6::Ones();
    vector6 second_out = vector6::Zero(), x = vector6::LinSpaced(0, 1);
    matrix3x6 h = matrix3x6::Identity() + 0.2 * matrix3x6::Ones();
    Eigen::Matrix3d r = 0.5 * Eigen::Matrix3d::Identity();
    Eigen::Vector3d z{1, 2, 3};
  } inputs;
  const auto update = [](const doubles& x, const doubles& p, const doubles& h, const doubles& r,
                         const doubles& z) {
    const doubles spread = matmul(p, transpose(h, 0, 1)),
                  gain = matmul(spread, dyn::linalg::inv(matmul(h, spread) + r));
    return std::tuple{x + matmul(gain, z - matmul(h, x)), p - matmul(gain, matmul(h, p))};
  };
  const auto call = [](const auto& f, data& d) {
    const auto [x, p] = f(d.x, d.p, d.h, d.r, d.z);
    copy_into(d.second_out, x);
    copy_into(d.out, p);
  };
  return make_exported_race(inputs,
                            dyn::export_graph(update, inputs.x, inputs.p, inputs.h, inputs.r, inputs.z), call,
                            [](data& d) { kalman_update(d.second_out, d.out, d.x, d.p, d.h, d.r, d.z); });
}

}  // namespace

std::vector<program> small_programs() {
  return {{"biquad", biquad_filter},
          {"lorenz_rk4", lorenz_rk4},
          {"kinematics", kinematics},
          {"kinematics_jacobian", kinematics_jacobian},
          {"kalman_6x3", kalman_6x3}};
}

}  // namespace bench::by_hand
