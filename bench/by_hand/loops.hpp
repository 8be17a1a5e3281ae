// The programs of scientific code that dyn is timed on, as loops written by hand. Arrays are row-major.
#pragma once

#include <cstdint>

namespace bench::by_hand {

using size = std::int64_t;

/// The nine directions of a D2Q9 lattice, and their weights.
inline constexpr int lattice_x[] = {0, 1, 0, -1, 0, 1, -1, -1, 1},
                     lattice_y[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
inline constexpr float lattice_weights[] = {4.F / 9,  1.F / 9,  1.F / 9,  1.F / 9, 1.F / 9,
                                            1.F / 36, 1.F / 36, 1.F / 36, 1.F / 36};
inline constexpr float relaxation = 1.7F, softening = 1e-2F;

struct particle {
  float position[3], velocity[3], mass, charge;
};

/// Streams and collides nine periodic planes.
void lattice_step(float* next, const float* planes, size side);
/// The value of a grid at each point, from the four cells around it.
void bilinear(float* out, const float* grid, size side, const float* x, const float* y, size count);
/// Shares each particle's charge among the four cells around it.
void deposit(float* grid, size side, const float* x, const float* y, const float* charge, size count);
/// The pull on each body. `points` has three rows.
void gravity(float* out, const float* points, const float* mass, size count);
void determinants(double* out, const double* matrices, size count);
void inverses(double* out, const double* matrices, size count);
/// `R p + t` for points whose three coordinates lie together. `rotation` is column-major, as Eigen's is.
void move_points(double* out, const double* rotation, const double* shift, const double* points, size count);
void cross_products(double* out, const double* a, const double* b, size count);
/// Each particle's kinetic energy, and its energy in a uniform field.
void energies(float* out, const particle* particles, size count);
void to_grey(std::uint8_t* out, const std::uint8_t* rgb, size count);
/// Takes the dark frame from an image, and evens out the response that a picture of a uniform field shows.
/// `level` is what that field becomes.
void correct_flat_field(std::uint16_t* out, const std::uint16_t* raw, const std::uint16_t* dark,
                        const std::uint16_t* flat, float level, size count);
/// The Hessian of Rosenbrock's function at `x`, times `v`.
void rosenbrock_product(double* out, const double* x, const double* v, size count);
void periodic_heat(float* out, const float* u, size side);

}  // namespace bench::by_hand
