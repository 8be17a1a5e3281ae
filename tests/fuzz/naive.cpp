// The reference's element types, with their rounding, and its arrays.
#include "naive.hpp"

#include <algorithm>
#include <stdexcept>

namespace fuzz {
namespace {

struct format {
  int digits, least_exponent, last_exponent;
};
format format_of(type t) {
  constexpr format formats[] = {{11, -14, 15}, {8, -126, 127}, {24, -126, 127}, {53, -1022, 1023}};
  return formats[static_cast<int>(std::max(t, type::half)) - static_cast<int>(type::half)];
}

std::uint64_t bits(real whole) { return static_cast<std::uint64_t>(static_cast<integer>(whole)); }

real wrapped(type t, std::uint64_t x) {
  if (t == type::boolean) return x != 0 ? 1 : 0;
  if (t == type::uint8) return static_cast<std::uint8_t>(x);
  return t == type::int32 ? static_cast<std::int32_t>(x) : static_cast<integer>(x);
}

bool has(integer axes, std::size_t d) { return (axes >> d & 1) != 0; }

}  // namespace

type promoted(type a, type b) {
  return std::min(a, b) == type::half && std::max(a, b) == type::bfloat16 ? type::float32 : std::max(a, b);
}

real epsilon(type t) { return std::ldexp(real{1}, 1 - format_of(t).digits); }
real least(type t) { return std::ldexp(real{1}, format_of(t).least_exponent); }
real largest(type t) { return std::ldexp(2 - epsilon(t), format_of(t).last_exponent); }

real stored(type t, real x) {
  if (t == type::boolean) return x != 0 ? 1 : 0;
  if (!is_floating(t)) return x < 0x1p63L ? wrapped(t, bits(x)) : wrapped(t, bits(x - 0x1p64L));
  if (t == type::float64) return static_cast<double>(x);
  if (t == type::float32) return static_cast<float>(x);
  if (x == 0 || !std::isfinite(x)) return x;
  const int last_place = std::max(std::ilogb(x), format_of(t).least_exponent) + 1 - format_of(t).digits;
  const real rounded = std::ldexp(std::rint(std::ldexp(x, -last_place)), last_place);
  return std::abs(rounded) > largest(t) ? x * infinity : rounded;
}

real converted(type to, type from, real x) {
  if (to == from) return x;
  if (is_floating(to)) return stored(to, stored(wide(to), x));  // through float, as in PyTorch
  if (to == type::boolean || !is_floating(from)) return stored(to, x);
  const real limit = to == type::int64 ? 0x1p63L : 0x1p31L;
  return stored(to, x >= -limit && x < limit ? std::trunc(x) : -limit);
}

real plus(type t, real a, real b) { return is_floating(t) ? a + b : wrapped(t, bits(a) + bits(b)); }
real times(type t, real a, real b) { return is_floating(t) ? a * b : wrapped(t, bits(a) * bits(b)); }

integer count(const ints& sizes) {
  integer product = 1;
  for (const integer size : sizes) product *= size;
  return product;
}

ints broadcast(ints a, ints b) {
  if (a.size() < b.size()) a.swap(b);
  for (std::size_t d = 0; d < b.size(); ++d) {
    if (b[d] != 1) a[d + a.size() - b.size()] = b[d];
  }
  return a;
}

ints joined(ints a, const ints& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}
ints leading(const ints& sizes, integer n) { return {sizes.begin(), sizes.end() - n}; }
ints trailing(const ints& sizes, integer n) { return {sizes.end() - n, sizes.end()}; }

void each_index(const ints& sizes, const std::function<void(const ints&)>& visit) {
  ints index(sizes.size(), 0);
  for (integer left = count(sizes); left > 0; --left) {
    visit(index);
    for (std::size_t d = sizes.size(); d-- > 0; index[d] = 0) {
      if (++index[d] < sizes[d]) break;
    }
  }
}

ints view::places() const {
  ints all(count(sizes)), index(sizes.size(), 0);
  for (integer at = offset; integer & place : all) {
    place = at;
    for (std::size_t d = sizes.size(); d-- > 0;) {
      at += strides[d];
      if (++index[d] < sizes[d]) break;
      at -= strides[d] * sizes[d];
      index[d] = 0;
    }
  }
  return all;
}

view row_major(const ints& sizes) {
  view result{sizes, ints(sizes.size(), 1)};
  for (std::size_t d = sizes.size(); d-- > 1;) result.strides[d - 1] = result.strides[d] * sizes[d];
  return result;
}

integer array::place(const ints& index) const {
  integer at = 0;
  for (std::size_t d = 0; d < sizes.size(); ++d)
    at = at * sizes[d] + (sizes[d] == 1 ? 0 : index.at(index.size() - sizes.size() + d));
  return at;
}

real array::largest() const {
  real most = 0;
  for (const real x : data) most = std::abs(x) > most && std::isfinite(x) ? std::abs(x) : most;
  return most;
}

bool array::is_finite() const {
  return std::ranges::all_of(data, [](real x) { return std::isfinite(x); });
}

array array::pick(const view& part) const {
  array result{part.sizes};
  result.data.reserve(count(part.sizes));
  for (const integer at : part.places()) result.data.push_back(data.at(at));
  return result;
}

array array::expand(const ints& to) const {
  if (to == sizes) return *this;
  view repeated{to, ints(to.size(), 0)};
  const ints strides = row_major(sizes).strides;
  for (std::size_t d = 0; d < sizes.size(); ++d)
    repeated.strides.at(d + to.size() - sizes.size()) = sizes[d] == 1 ? 0 : strides[d];
  return pick(repeated);
}

array array::reshape(const ints& to) const {
  if (count(to) != count(sizes)) throw std::logic_error("the reference cannot reshape");
  return {to, data, terms};
}

bool same_elements(const array& a, const array& b) {
  return a.sizes == b.sizes && std::ranges::equal(a.data, b.data, [](real x, real y) {
           return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
         });
}

array filled(const ints& sizes, real value) { return {sizes, line(count(sizes), value)}; }

array with_terms(array a, real terms) {
  a.terms = terms;
  return a;
}

array tabulate(const ints& sizes, const std::function<real(ints&)>& element) {
  array result{sizes};
  result.data.reserve(count(sizes));
  ints copy;
  each_index(sizes, [&](const ints& index) { result.data.push_back(element(copy = index)); });
  return result;
}

array map(array a, const std::function<real(real)>& f) {
  for (real& x : a.data) x = f(x);
  return a;
}

array map(const array& a, const array& b, const std::function<real(real, real)>& f) {
  array result = a.expand(broadcast(a.sizes, b.sizes));
  const array other = b.expand(result.sizes);
  for (std::size_t i = 0; i < result.data.size(); ++i) result.data[i] = f(result.data[i], other.data[i]);
  return result;
}

array fold(const array& a, integer axes, const std::function<real(const line&)>& f) {
  view outer = row_major(a.sizes), inner = outer;
  for (std::size_t d = 0; d < a.sizes.size(); ++d) (has(axes, d) ? outer : inner).sizes[d] = 1;
  const ints steps = inner.places();
  array result{outer.sizes};
  line values(steps.size());
  for (const integer start : outer.places()) {
    for (std::size_t i = 0; i < steps.size(); ++i) values[i] = a.data.at(start + steps[i]);
    result.data.push_back(f(values));
  }
  return result;
}

array along(const array& a, integer dim, integer length, const std::function<line(const line&)>& f) {
  ints sizes = a.sizes;
  sizes.at(dim) = length;
  array result = filled(sizes, 0);
  const integer outer = count(leading(sizes, a.rank() - dim)),
                inner = count(trailing(sizes, a.rank() - dim - 1));
  line values(a.sizes[dim]);
  for (integer k = 0; k < outer * inner; ++k) {
    const auto place = [&](integer size, integer i) { return (k / inner * size + i) * inner + k % inner; };
    for (integer i = 0; i < a.sizes[dim]; ++i) values[i] = a.data.at(place(a.sizes[dim], i));
    const line made = f(values);
    for (integer i = 0; i < length; ++i) result.data[place(length, i)] = made.at(i);
  }
  return result;
}

array without(array a, integer axes) {
  for (std::size_t d = a.sizes.size(); d-- > 0;) {
    if (has(axes, d)) a.sizes.erase(a.sizes.begin() + static_cast<integer>(d));
  }
  return a;
}

real total(const line& values) {
  real sum = 0;
  for (const real x : values) sum += x;
  return sum;
}

real mean(const line& values) { return total(values) / static_cast<real>(values.size()); }

real highest(const line& values) {
  real top = -infinity;
  for (const real x : values) top = x > top || std::isnan(x) ? x : top;
  return top;
}

real log_sum_exp(const line& values) {
  const real top = highest(values);
  if (!std::isfinite(top)) return top;
  real sum = 0;
  for (const real x : values) sum += std::exp(x - top);
  return top + std::log(sum);
}

}  // namespace fuzz
