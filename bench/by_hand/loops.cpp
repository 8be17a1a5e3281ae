// The hand-written loops, each on all threads and written to vectorise. meson.build adds -O3 -ffast-math.
#include "loops.hpp"

#include <algorithm>
#include <cmath>

namespace bench::by_hand {
namespace {

/// `left` and `right` are the columns beside `x`, and `rows` has the source row of each direction.
[[gnu::always_inline]] inline void collide(float* next, size plane, const float* const* rows, size left,
                                           size x, size right) {
  float f[9], density = 0, flow_x = 0, flow_y = 0;
#pragma GCC unroll 9
  for (int i = 0; i < 9; ++i) {
    f[i] = rows[i][lattice_x[i] == 0 ? x : lattice_x[i] == 1 ? left : right];
    density += f[i];
    flow_x += static_cast<float>(lattice_x[i]) * f[i];
    flow_y += static_cast<float>(lattice_y[i]) * f[i];
  }
  const float u = flow_x / density, v = flow_y / density, base = 1 - 1.5F * (u * u + v * v);
#pragma GCC unroll 9
  for (int i = 0; i < 9; ++i) {
    const float along = static_cast<float>(lattice_x[i]) * u + static_cast<float>(lattice_y[i]) * v;
    next[i * plane + x] =
        f[i] + relaxation * (lattice_weights[i] * density * (base + along * (3 + 4.5F * along)) - f[i]);
  }
}

/// The cofactor of element (i, j) of a 3x3 matrix.
[[gnu::always_inline]] inline double cofactor(const double* m, size i, size j) {
  const size a = (i + 1) % 3 * 3, b = (i + 2) % 3 * 3, p = (j + 1) % 3, q = (j + 2) % 3;
  return m[a + p] * m[b + q] - m[a + q] * m[b + p];
}

[[gnu::always_inline]] inline double determinant(const double* m) {
  return m[0] * cofactor(m, 0, 0) + m[1] * cofactor(m, 0, 1) + m[2] * cofactor(m, 0, 2);
}

}  // namespace

void lattice_step(float* next, const float* planes, size side) {
  const size plane = side * side;
#pragma omp parallel for
  for (size y = 0; y < side; ++y) {
    const float* rows[9];
    for (int i = 0; i < 9; ++i) rows[i] = planes + i * plane + (y - lattice_y[i] + side) % side * side;
    float* const out = next + y * side;
    collide(out, plane, rows, side - 1, 0, 1);
#pragma GCC ivdep
    for (size x = 1; x < side - 1; ++x) collide(out, plane, rows, x - 1, x, x + 1);
    collide(out, plane, rows, side - 2, side - 1, 0);
  }
}

void bilinear(float* out, const float* grid, size side, const float* x, const float* y, size count) {
  const auto width = static_cast<int>(side);
#pragma omp parallel for simd
  for (size i = 0; i < count; ++i) {
    const auto column = static_cast<int>(x[i]), row = static_cast<int>(y[i]);
    const float right = x[i] - static_cast<float>(column), down = y[i] - static_cast<float>(row);
    const int cell = row * width + column;
    const float top = grid[cell] + right * (grid[cell + 1] - grid[cell]);
    const float bottom = grid[cell + width] + right * (grid[cell + width + 1] - grid[cell + width]);
    out[i] = top + down * (bottom - top);
  }
}

void deposit(float* grid, size side, const float* x, const float* y, const float* charge, size count) {
  std::fill_n(grid, side * side, 0.F);
#pragma omp parallel for reduction(+ : grid[0 : side * side])
  for (size i = 0; i < count; ++i) {
    const auto column = static_cast<size>(x[i]), row = static_cast<size>(y[i]);
    const float right = x[i] - static_cast<float>(column),
                lower = charge[i] * (y[i] - static_cast<float>(row));
    float* const cell = grid + row * side + column;
    cell[0] += (charge[i] - lower) * (1 - right);
    cell[1] += (charge[i] - lower) * right;
    cell[side] += lower * (1 - right);
    cell[side + 1] += lower * right;
  }
}

void gravity(float* out, const float* points, const float* mass, size count) {
  const float *const x = points, *const y = x + count, *const z = y + count;
#pragma omp parallel for
  for (size i = 0; i < count; ++i) {
    float fx = 0, fy = 0, fz = 0;
#pragma omp simd reduction(+ : fx, fy, fz)
    for (size j = 0; j < count; ++j) {
      const float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
      const float r = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + softening), pull = mass[j] * r * r * r;
      fx += dx * pull, fy += dy * pull, fz += dz * pull;
    }
    out[i] = mass[i] * fx, out[count + i] = mass[i] * fy, out[2 * count + i] = mass[i] * fz;
  }
}

void determinants(double* out, const double* matrices, size count) {
#pragma omp parallel for simd
  for (size i = 0; i < count; ++i) out[i] = determinant(matrices + 9 * i);
}

void inverses(double* out, const double* matrices, size count) {
#pragma omp parallel for simd
  for (size i = 0; i < count; ++i) {
    const double scale = 1 / determinant(matrices + 9 * i);
#pragma GCC unroll 9
    for (size k = 0; k < 9; ++k) out[9 * i + k] = scale * cofactor(matrices + 9 * i, k % 3, k / 3);
  }
}

void move_points(double* out, const double* rotation, const double* shift, const double* points, size count) {
  double r[9], t[3];
  std::copy_n(rotation, 9, r);
  std::copy_n(shift, 3, t);
#pragma omp parallel for simd firstprivate(r, t)
  for (size i = 0; i < count; ++i) {
    const double* const p = points + 3 * i;
#pragma GCC unroll 3
    for (size k = 0; k < 3; ++k) out[3 * i + k] = r[k] * p[0] + r[3 + k] * p[1] + r[6 + k] * p[2] + t[k];
  }
}

void cross_products(double* out, const double* a, const double* b, size count) {
#pragma omp parallel for simd
  for (size i = 0; i < count; ++i) {
    const double *const p = a + 3 * i, *const q = b + 3 * i;
    out[3 * i] = p[1] * q[2] - p[2] * q[1];
    out[3 * i + 1] = p[2] * q[0] - p[0] * q[2];
    out[3 * i + 2] = p[0] * q[1] - p[1] * q[0];
  }
}

void energies(float* out, const particle* particles, size count) {
#pragma omp parallel for simd
  for (size i = 0; i < count; ++i) {
    const particle& p = particles[i];
    const float* const v = p.velocity;
    out[i] = 0.5F * p.mass * (v[0] * v[0] + v[1] * v[1] + v[2] * v[2]) + p.charge * p.position[2];
  }
}

void to_grey(std::uint8_t* out, const std::uint8_t* rgb, size count) {
#pragma omp parallel for simd
  for (size i = 0; i < count; ++i) {
    const auto channel = [&](size k) { return static_cast<float>(rgb[3 * i + k]); };
    out[i] = static_cast<std::uint8_t>(0.299F * channel(0) + 0.587F * channel(1) + 0.114F * channel(2));
  }
}

void correct_flat_field(std::uint16_t* out, const std::uint16_t* raw, const std::uint16_t* dark,
                        const std::uint16_t* flat, float level, size count) {
#pragma omp parallel for simd
  for (size i = 0; i < count; ++i) {
    const auto above_dark = [&](const std::uint16_t* image) {
      return static_cast<float>(image[i] - dark[i]);
    };
    const float value = above_dark(raw) * level / above_dark(flat) + 0.5F;
    const float not_negative = value > 0 ? value : 0;
    out[i] = static_cast<std::uint16_t>(not_negative < 65535 ? not_negative : 65535);
  }
}

void rosenbrock_product(double* out, const double* x, const double* v, size count) {
  const auto ahead = [&](size i) {
    return (1200 * x[i] * x[i] - 400 * x[i + 1] + 2) * v[i] - 400 * x[i] * v[i + 1];
  };
  const auto behind = [&](size i) { return 200 * v[i] - 400 * x[i - 1] * v[i - 1]; };
  out[0] = ahead(0);
#pragma omp parallel for simd
  for (size i = 1; i < count - 1; ++i) out[i] = ahead(i) + behind(i);
  out[count - 1] = behind(count - 1);
}

void periodic_heat(float* out, const float* u, size side) {
#pragma omp parallel for
  for (size y = 0; y < side; ++y) {
    const float *const row = u + y * side, *const up = u + (y + side - 1) % side * side,
                       *const down = u + (y + 1) % side * side;
    const auto step = [&](size left, size x, size right) {
      out[y * side + x] = row[x] + 0.1F * (up[x] + down[x] + row[left] + row[right] - 4 * row[x]);
    };
    step(side - 1, 0, 1);
#pragma omp simd
    for (size x = 1; x < side - 1; ++x) step(x - 1, x, x + 1);
    step(side - 2, side - 1, 0);
  }
}

}  // namespace bench::by_hand
