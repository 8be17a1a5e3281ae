// A row-major array of doubles with one-element-at-a-time ops, which shares no code with the library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace naive {

using ints = std::vector<std::int64_t>;

inline std::int64_t count(const ints& sizes) {
  std::int64_t total = 1;
  for (const std::int64_t size : sizes) total *= size;
  return total;
}

/// Where the elements of an array lie in a buffer.
struct view {
  ints sizes, strides;
  std::int64_t offset = 0;

  /// The place of each element, with the last dimension running fastest.
  ints places() const {
    ints all(count(sizes));
    ints index(sizes.size(), 0);
    std::int64_t at = offset;
    for (std::int64_t& place : all) {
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
};

inline view row_major(const ints& sizes) {
  view result{sizes, ints(sizes.size(), 1)};
  for (std::size_t d = sizes.size(); d-- > 1;) result.strides[d - 1] = result.strides[d] * sizes[d];
  return result;
}

/// A row-major array of the sizes `from`, broadcast to `to`.
inline view repeated(const ints& from, const ints& to) {
  const view source = row_major(from);
  view result{to, ints(to.size(), 0)};
  for (std::size_t d = 0; d < from.size(); ++d)
    result.strides[d + to.size() - from.size()] = from[d] == 1 ? 0 : source.strides[d];
  return result;
}

inline ints broadcast(ints a, ints b) {
  if (a.size() < b.size()) a.swap(b);
  for (std::size_t d = 0; d < b.size(); ++d) {
    if (b[d] != 1) a[d + a.size() - b.size()] = b[d];
  }
  return a;
}

struct array {
  ints sizes{0};
  std::vector<double> data = {};
  /// How far a float result may be from `data`. Zero means that the elements are small integers.
  double error = 0;
  /// Whether a reduction led to it, so that the order of additions may show in its bits.
  bool reduced = false;

  std::int64_t rank() const { return static_cast<std::int64_t>(sizes.size()); }
  double largest() const {
    double most = 0;
    for (const double x : data) most = std::max(most, std::abs(x));
    return most;
  }
  array pick(const view& part) const {
    array result{part.sizes, {}, error, reduced};
    result.data.reserve(count(part.sizes));
    for (const std::int64_t place : part.places()) result.data.push_back(data.at(place));
    return result;
  }
  array expand(const ints& to) const { return to == sizes ? *this : pick(repeated(sizes, to)); }
  void put(const view& part, const array& value) {
    const array from = value.expand(part.sizes);
    for (std::size_t i = 0; const std::int64_t place : part.places()) data.at(place) = from.data[i++];
    error = std::max(error, value.error);
    reduced = reduced || value.reduced;
  }
};

template <class F>
array map(array a, F f) {
  for (double& x : a.data) x = f(x);
  return a;
}

template <class F>
array map(const array& a, const array& b, F f) {
  array result = a.expand(broadcast(a.sizes, b.sizes));
  const array other = b.expand(result.sizes);
  for (std::size_t i = 0; i < result.data.size(); ++i) result.data[i] = f(result.data[i], other.data[i]);
  result.error = a.error + b.error;
  result.reduced = a.reduced || b.reduced;
  return result;
}

/// Folds the axes, and leaves them with the size 1.
template <class F>
array fold(const array& a, const ints& axes, double identity, F f) {
  array result{a.sizes, {}, a.error, true};
  for (const std::int64_t axis : axes) result.sizes[axis] = 1;
  result.data.assign(count(result.sizes), identity);
  for (std::size_t i = 0; const std::int64_t place : repeated(result.sizes, a.sizes).places())
    result.data[place] = f(result.data[place], a.data[i++]);
  return result;
}

inline array sum(const array& a, const ints& axes) {
  return fold(a, axes, 0, [](double x, double y) { return x + y; });
}

inline double folded_count(const array& a, const ints& axes) {
  double total = 1;
  for (const std::int64_t axis : axes) total *= static_cast<double>(a.sizes[axis]);
  return total;
}

inline array mean(const array& a, const ints& axes) {
  return map(sum(a, axes), [n = folded_count(a, axes)](double x) { return x / n; });
}

inline array amax(const array& a, const ints& axes) {
  return fold(a, axes, -HUGE_VAL, [](double x, double y) { return std::max(x, y); });
}

inline array centred(const array& a, const ints& axes) {
  return map(a, mean(a, axes), [](double x, double m) { return x - m; });
}

inline array variance(const array& a, const ints& axes) {
  return mean(map(centred(a, axes), [](double x) { return x * x; }), axes);
}

inline array without(array a, const ints& ascending_axes) {
  for (std::size_t k = ascending_axes.size(); k-- > 0;) a.sizes.erase(a.sizes.begin() + ascending_axes[k]);
  return a;
}

}  // namespace naive
