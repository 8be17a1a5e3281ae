// The programs of loops.hpp as a user of dyn would write them, on arrays that the caller owns.
#include "loops.hpp"
#include "race.hpp"

namespace bench::by_hand {
namespace {

using dyn::slice;
using floats = dyn::tensor<float>;
using doubles = dyn::tensor<double>;
using cells = dyn::tensor<std::int32_t>;

constexpr size million = 1 << 20;

/// The result and up to three inputs of a program.
template <class T>
struct arrays {
  std::vector<T> out, a, b = {}, c = {};
};

template <int Order = Eigen::RowMajor, class T>
auto as_matrix(std::vector<T>& values, size rows) {
  using matrix = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Order>;
  return Eigen::Map<matrix>(values.data(), rows, std::ssize(values) / rows);
}

auto as_points(std::vector<double>& values) {
  return Eigen::Map<Eigen::Matrix3Xd>(values.data(), 3, std::ssize(values) / 3);
}

race lattice_boltzmann() {
  static constexpr size side = 512;
  const auto step = [](const floats& all) {
    const floats planes = reshape(all, {9, side, side});
    std::vector<floats> f(9);
    for (int i = 0; i < 9; ++i) f[i] = roll(planes[i], {lattice_y[i], lattice_x[i]}, {0, 1});
    const floats density = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
    const floats u = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / density;
    const floats v = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / density;
    const floats base = 1 - 1.5 * (u * u + v * v);
    for (int i = 0; i < 9; ++i) {
      const floats along = lattice_x[i] * u + lattice_y[i] * v;
      f[i] = f[i] + relaxation * (lattice_weights[i] * density * (base + along * (3 + 4.5 * along)) - f[i]);
    }
    return floats(flatten(dyn::stack(f)));
  };
  return make_race(
      arrays<float>{std::vector<float>(9 * side * side), uniform<float>(9 * side * side, 0.1, 0.12)}, step,
      [](const auto& f, auto& d) { f.into(d.out, d.a); },
      [](auto& d) { lattice_step(d.out.data(), d.a.data(), side); });
}

constexpr size grid_side = 256;

race bilinear_gather() {
  const auto sample = [](const floats& grid, const floats& x, const floats& y) {
    const floats right = x - floor(x), down = y - floor(y);
    const cells cell = dyn::cast<std::int32_t>(y) * grid_side + dyn::cast<std::int32_t>(x);
    const auto across = [&](const cells& first) -> floats {
      const floats left = index_select(grid, 0, first);
      return left + right * (index_select(grid, 0, first + 1) - left);
    };
    const floats top = across(cell);
    return floats(top + down * (across(cell + grid_side) - top));
  };
  return make_race(
      arrays<float>{std::vector<float>(million), uniform<float>(grid_side * grid_side, 0, 1),
                    uniform<float>(million, 0, grid_side - 1.1), uniform<float>(million, 0, grid_side - 1.1)},
      sample, [](const auto& f, auto& d) { f.into(d.out, d.a, d.b, d.c); },
      [](auto& d) { bilinear(d.out.data(), d.a.data(), grid_side, d.b.data(), d.c.data(), million); });
}

race bilinear_deposit() {
  const auto spread = [](const floats& x, const floats& y, const floats& charge) {
    const floats right = x - floor(x), lower = charge * (y - floor(y));
    const cells cell = dyn::cast<std::int32_t>(y) * grid_side + dyn::cast<std::int32_t>(x);
    floats grid = dyn::zeros<float>({grid_side * grid_side});
    grid = index_add(grid, 0, cell, (charge - lower) * (1 - right));
    grid = index_add(grid, 0, cell + 1, (charge - lower) * right);
    grid = index_add(grid, 0, cell + grid_side, lower * (1 - right));
    return floats(index_add(grid, 0, cell + (grid_side + 1), lower * right));
  };
  return make_race(
      arrays<float>{std::vector<float>(grid_side * grid_side), uniform<float>(million, 0, grid_side - 1.1),
                    uniform<float>(million, 0, grid_side - 1.1), uniform<float>(million, 0, 1)},
      spread, [](const auto& f, auto& d) { f.into(d.out, d.a, d.b, d.c); },
      [](auto& d) { deposit(d.out.data(), grid_side, d.a.data(), d.b.data(), d.c.data(), million); });
}

race bodies(auto forces) {
  static constexpr size count = 2048;
  return make_race(
      arrays<float>{std::vector<float>(3 * count), uniform<float>(3 * count, -1, 1),
                    uniform<float>(count, 0.5, 1.5)},
      forces, [](const auto& f, auto& d) { f.into(as_matrix(d.out, 3), as_matrix(d.a, 3), d.b); },
      [](auto& d) { gravity(d.out.data(), d.a.data(), d.b.data(), count); });
}

race nbody() {
  return bodies([](const floats& p, const floats& mass) {
    const floats d = unsqueeze(p, 1) - unsqueeze(p, 2);
    const floats r = rsqrt(sum(d * d, 0) + softening);
    return floats(mass * sum(d * (mass * r * r * r), 2));
  });
}

race nbody_by_gradient() {
  return bodies([](const floats& points, const floats& mass) {
    const auto binding_energy = [&](const floats& p) {
      const floats d = unsqueeze(p, 1) - unsqueeze(p, 2);
      return floats(0.5 * sum(unsqueeze(mass, 1) * mass * rsqrt(sum(d * d, 0) + softening)));
    };
    return floats(dyn::grad(binding_energy)(points));
  });
}

constexpr size matrix_count = 100'000;

/// Random 3x3 matrices. A heavy diagonal keeps each far from singular.
std::vector<double> matrices() {
  std::vector<double> all = uniform<double>(9 * matrix_count, -1, 1);
  for (std::size_t k = 0; k < all.size(); ++k) all[k] += k % 9 % 4 == 0 ? 4 : 0;
  return all;
}

race det_3x3() {
  return make_race(
      arrays<double>{std::vector<double>(matrix_count), matrices()},
      [](const doubles& m) { return doubles(dyn::linalg::det(reshape(m, {-1, 3, 3}))); },
      [](const auto& f, auto& d) { f.into(d.out, d.a); },
      [](auto& d) { determinants(d.out.data(), d.a.data(), matrix_count); });
}

race inv_3x3() {
  return make_race(
      arrays<double>{std::vector<double>(9 * matrix_count), matrices()},
      [](const doubles& m) {
        return doubles(flatten(dyn::linalg::inv_ex(reshape(m, {-1, 3, 3})).inverse, 1));
      },
      [](const auto& f, auto& d) { f.into(as_matrix(d.out, matrix_count), d.a); },
      [](auto& d) { inverses(d.out.data(), d.a.data(), matrix_count); });
}

race rigid_motion() {
  return make_race(
      arrays<double>{std::vector<double>(3 * million), uniform<double>(9, -1, 1), uniform<double>(3, -1, 1),
                     uniform<double>(3 * million, -1, 1)},
      [](const doubles& r, const doubles& t, const doubles& p) {
        return doubles(matmul(r, p) + unsqueeze(t, 1));
      },
      [](const auto& f, auto& d) { f.into(as_points(d.out), as_points(d.a), d.b, as_points(d.c)); },
      [](auto& d) { move_points(d.out.data(), d.a.data(), d.b.data(), d.c.data(), million); });
}

race cross_product() {
  const auto cross = [](const doubles& p, const doubles& q) {
    return doubles(dyn::stack(std::vector<doubles>{p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2],
                                                   p[0] * q[1] - p[1] * q[0]}));
  };
  return make_race(
      arrays<double>{std::vector<double>(3 * million), uniform<double>(3 * million, -1, 1),
                     uniform<double>(3 * million, -1, 1)},
      cross, [](const auto& f, auto& d) { f.into(as_points(d.out), as_points(d.a), as_points(d.b)); },
      [](auto& d) { cross_products(d.out.data(), d.a.data(), d.b.data(), million); });
}

race array_of_structs() {
  struct data {
    std::vector<float> out = std::vector<float>(million);
    std::vector<particle> all = std::vector<particle>(million);
  } inputs;
  const std::vector<float> numbers = uniform<float>(8 * million, -1, 1);
  std::memcpy(inputs.all.data(), numbers.data(), sizeof(particle) * million);
  const auto energy = [](const floats& height, const floats& velocity, const floats& mass,
                         const floats& charge) {
    return floats(0.5 * mass * sum(velocity * velocity, 0) + charge * height);
  };
  const auto call = [](const auto& f, data& d) {
    using member = Eigen::Map<const Eigen::ArrayXf, 0, Eigen::InnerStride<8>>;
    const particle& p = d.all[0];
    f.into(d.out, member(&p.position[2], million),
           Eigen::Map<const Eigen::Array3Xf, 0, Eigen::OuterStride<8>>(p.velocity, 3, million),
           member(&p.mass, million), member(&p.charge, million));
  };
  return make_race(std::move(inputs), energy, call,
                   [](data& d) { energies(d.out.data(), d.all.data(), million); });
}

race rgb_to_grey() {
  static constexpr size pixels = size{1920} * 1080;
  const auto grey = [](const dyn::tensor<std::uint8_t>& rgb) {
    const auto channel = [&](int k) { return dyn::cast<float>(dyn::select(rgb, 1, k)); };
    return dyn::cast<std::uint8_t>(0.299 * channel(0) + 0.587 * channel(1) + 0.114 * channel(2));
  };
  race contest = make_race(
      arrays<std::uint8_t>{std::vector<std::uint8_t>(pixels), uniform<std::uint8_t>(3 * pixels, 0, 256)},
      grey, [](const auto& f, auto& d) { f.into(d.out, as_matrix(d.a, pixels)); },
      [](auto& d) { to_grey(d.out.data(), d.a.data(), pixels); });
  contest.tolerance = 1.01 / 250;  // a sum that is nearly whole may fall on either side
  return contest;
}

race flat_field() {
  using pixel = std::uint16_t;
  using image = dyn::tensor<pixel>;
  static constexpr size pixels = size{2048} * 2048;
  static constexpr float level = 30'000;
  const auto correct = [](const image& raw, const image& dark, const image& flat) {
    const auto above_dark = [&](const image& x) { return dyn::cast<float>(x) - dark; };
    return dyn::cast<pixel>(dyn::clamp(above_dark(raw) * level / above_dark(flat) + 0.5, 0, 65535));
  };
  race contest = make_race(
      arrays<pixel>{std::vector<pixel>(pixels), uniform<pixel>(pixels, 0, 65536),
                    uniform<pixel>(pixels, 90, 110), uniform<pixel>(pixels, 25'000, 35'000)},
      correct, [](const auto& f, auto& d) { f.into(d.out, d.a, d.b, d.c); },
      [](auto& d) { correct_flat_field(d.out.data(), d.a.data(), d.b.data(), d.c.data(), level, pixels); });
  contest.tolerance = 1.01 / 65535;  // a value that is nearly whole may fall on either side
  return contest;
}

race rosenbrock_hvp() {
  const auto product = [](const doubles& at, const doubles& v) {
    const auto value = [](const doubles& x) {
      const doubles head = x[slice(0, -1)];
      return doubles(sum(100 * square(x[slice(1, dyn::end)] - square(head)) + square(1 - head)));
    };
    return doubles(dyn::grad([&](const doubles& x) { return doubles(sum(dyn::grad(value)(x) * v)); })(at));
  };
  return make_race(
      arrays<double>{std::vector<double>(million), uniform<double>(million, -1, 1),
                     uniform<double>(million, -1, 1)},
      product, [](const auto& f, auto& d) { f.into(d.out, d.a, d.b); },
      [](auto& d) { rosenbrock_product(d.out.data(), d.a.data(), d.b.data(), million); });
}

/// The step treats rows and columns alike, so one loop serves both orders.
template <int Order>
race heat(auto step) {
  static constexpr size side = 1024;
  return make_race(
      arrays<float>{std::vector<float>(side * side), uniform<float>(side * side, 0, 1)}, step,
      [](const auto& f, auto& d) { f.into(as_matrix<Order>(d.out, side), as_matrix<Order>(d.a, side)); },
      [](auto& d) { periodic_heat(d.out.data(), d.a.data(), side); });
}

race heat_by_roll() {
  return heat<Eigen::RowMajor>([](const floats& u) {
    return floats(
        u + 0.1 * (roll(u, {1}, {0}) + roll(u, {-1}, {0}) + roll(u, {1}, {1}) + roll(u, {-1}, {1}) - 4 * u));
  });
}

race heat_by_pad() {
  return heat<Eigen::ColMajor>([](const floats& u) {
    const floats all = pad(u, {1, 1, 1, 1}, "circular");
    const slice before(0, -2), inner(1, -1), after(2, dyn::end);
    return floats(u + 0.1 * (all.index({before, inner}) + all.index({after, inner}) +
                             all.index({inner, before}) + all.index({inner, after}) - 4 * u));
  });
}

}  // namespace

std::vector<program> programs() {
  return {{"lattice_boltzmann", lattice_boltzmann},
          {"bilinear_gather", bilinear_gather},
          {"bilinear_deposit", bilinear_deposit},
          {"nbody", nbody},
          {"nbody_by_gradient", nbody_by_gradient},
          {"det_3x3", det_3x3},
          {"inv_3x3", inv_3x3},
          {"rigid_motion", rigid_motion},
          {"cross_product", cross_product},
          {"array_of_structs", array_of_structs},
          {"rgb_to_grey", rgb_to_grey},
          {"flat_field", flat_field},
          {"rosenbrock_hvp", rosenbrock_hvp},
          {"heat_by_roll", heat_by_roll},
          {"heat_by_pad", heat_by_pad}};
}

}  // namespace bench::by_hand
