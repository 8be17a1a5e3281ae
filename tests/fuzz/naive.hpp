// Row-major arrays of long double with one-element-at-a-time helpers. They share no code with the library.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

namespace fuzz {

using real = long double;
static_assert(std::numeric_limits<real>::digits >= 64, "a real must hold any int64");
using integer = std::int64_t;
using ints = std::vector<integer>;
inline constexpr real infinity = std::numeric_limits<real>::infinity();
inline constexpr real not_a_number = std::numeric_limits<real>::quiet_NaN();

/// The element types of random programs. The loops and the op table's rows try int8, int16 and uint16 too.
enum class type : std::uint8_t { boolean, uint8, int32, int64, half, bfloat16, float32, float64 };
inline constexpr int type_count = 8;

inline bool is_floating(type t) { return t >= type::half; }
/// The type that a floating type is computed in.
inline type wide(type t) { return t == type::half || t == type::bfloat16 ? type::float32 : t; }
type promoted(type a, type b);
/// The spacing of a floating type at 1, its least normal number and its largest number.
real epsilon(type t);
real least(type t);
real largest(type t);
/// What a `t` holds of `x`: floating types round, and integers wrap.
real stored(type t, real x);
/// What `cast` makes of `x`, which is a `from`.
real converted(type to, type from, real x);
/// A sum and a product that wrap if `t` is an integer type. Floating results are not rounded to `t`.
real plus(type t, real a, real b);
real times(type t, real a, real b);

integer count(const ints& sizes);
ints broadcast(ints a, ints b);
ints joined(ints a, const ints& b);
/// All but the last `n`, and the last `n`.
ints leading(const ints& sizes, integer n);
ints trailing(const ints& sizes, integer n);
/// Calls `visit` on each index, with the last dimension running fastest.
void each_index(const ints& sizes, const std::function<void(const ints&)>& visit);

/// Where the elements of an array lie in a buffer.
struct view {
  ints sizes, strides;
  integer offset = 0;

  ints places() const;
};
view row_major(const ints& sizes);

struct array {
  ints sizes;
  std::vector<real> data = {};
  /// The size of the terms whose rounding errors add up in an element. If it is infinite, any value will do.
  real terms = 0;

  integer rank() const { return std::ssize(sizes); }
  /// A negative dimension counts from the end.
  integer size(integer dim) const { return sizes.at(dim < 0 ? dim + rank() : dim); }
  /// The place of an index, which broadcasts.
  integer place(const ints& index) const;
  real operator[](const ints& index) const { return data.at(place(index)); }
  real& operator[](const ints& index) { return data.at(place(index)); }
  /// The largest finite magnitude.
  real largest() const;
  bool is_finite() const;
  array pick(const view& part) const;
  array expand(const ints& to) const;
  array reshape(const ints& to) const;
};

/// Whether the shapes and elements are equal. 0 differs from -0, and any NaN equals any other.
bool same_elements(const array& a, const array& b);
array filled(const ints& sizes, real value);
array with_terms(array a, real terms);
/// The array whose element at an index is `element(index)`, which may change its argument.
array tabulate(const ints& sizes, const std::function<real(ints&)>& element);
array map(array a, const std::function<real(real)>& f);
array map(const array& a, const array& b, const std::function<real(real, real)>& f);

using line = std::vector<real>;
/// Replaces the elements across a set of axes, given as bits, with one. Those axes keep the size 1.
array fold(const array& a, integer axes, const std::function<real(const line&)>& f);
/// Replaces each line along `dim` with another, of this length.
array along(const array& a, integer dim, integer length, const std::function<line(const line&)>& f);
/// Drops a set of axes of the size 1.
array without(array a, integer axes);

real total(const line& values);
real mean(const line& values);
/// The largest, or NaN if there is one.
real highest(const line& values);
real log_sum_exp(const line& values);

}  // namespace fuzz
