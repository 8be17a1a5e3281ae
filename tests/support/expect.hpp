// Compares tensors with plain numbers, and errors with the words that they must contain.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <dyn/dyn.hpp>
#include <functional>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

/// An expression that is run later, perhaps several times. Erasing its type saves a `compile` for each one.
#define LATER(...) [&]() -> dyn::any_tensor { return __VA_ARGS__; }

namespace expect {

using floats = dyn::tensor<float>;
using doubles = dyn::tensor<double>;
using ints = dyn::tensor<std::int32_t>;
using longs = dyn::tensor<std::int64_t>;
using bytes = dyn::tensor<std::uint8_t>;
using bools = dyn::tensor<bool>;
using numbers = std::vector<long double>;
using strings = std::vector<std::string>;
using body = std::function<dyn::any_tensor()>;

inline constexpr float inf = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// True if there is no problem. CHECK prints the problem.
struct verdict {
  std::string problem;

  explicit operator bool() const { return problem.empty(); }
  friend std::ostream& operator<<(std::ostream& out, const verdict& v) { return out << v.problem; }
};

inline numbers values_of(const dyn::any_tensor& t) {
  numbers values(static_cast<std::size_t>(t.numel()));
  dyn::detail::visit(t.dtype(), [&]<class T>(T) {
    using plain = dyn::detail::widened<T>;
    for (std::size_t i = 0; const T value : t.as<T>().to_vector()) values[i++] = static_cast<plain>(value);
  });
  return values;
}

/// Checks the shape and the elements of `t`. The tolerance is relative, and NaN matches NaN.
inline verdict holds(const dyn::any_tensor& t, const dyn::shape& sizes, const numbers& wanted,
                     double tolerance = 0) {
  using dyn::detail::join;
  if (t.shape() != sizes)
    return {join({"the shape is ", extents_of(t.shape()), ", not ", extents_of(sizes)})};
  const numbers found = values_of(t);
  if (found.size() != wanted.size()) return {"the expected values do not fill the expected shape"};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const long double a = found[i];
    const long double b = wanted[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (!std::isfinite(b) || !(std::abs(a - b) <= tolerance * std::abs(b)))
      return {join({"element ", i, " is ", a, ", not ", b, ", off by ", a - b})};
  }
  return {};
}

/// `holds` for a tensor of rank 1, with no tolerance.
inline verdict holds(const dyn::any_tensor& t, const numbers& wanted) {
  return holds(t, {wanted.size()}, wanted);
}

/// Checks the result of `fn` uncompiled, and compiled with fixed and with symbolic sizes, cold and warm.
inline verdict gives(const body& fn, const dyn::shape& sizes, const numbers& wanted, double tolerance = 0) {
  if (const verdict plain = holds(fn(), sizes, wanted, tolerance); !plain) return {"plain: " + plain.problem};
  for (const bool dynamic : {false, true}) {
    const auto f = dyn::compile(fn, {.fullgraph = true, .dynamic = dynamic});
    for (int call = 0; call < 2; ++call) {
      if (const verdict v = holds(f(), sizes, wanted, tolerance); !v)
        return {dyn::detail::join({dynamic ? "dynamic" : "static", " call ", call, ": ", v.problem})};
    }
  }
  return {};
}

inline verdict gives(const body& fn, const numbers& wanted) { return gives(fn, {wanted.size()}, wanted); }

using words = std::initializer_list<std::string_view>;

inline verdict mentions(const std::string& text, words wanted) {
  for (const std::string_view word : wanted) {
    if (text.find(word) == std::string::npos) return {dyn::detail::join({"no \"", word, "\" in: ", text})};
  }
  return {};
}

template <class Error = dyn::error>
verdict throws(const std::function<void()>& action, words wanted) {
  try {
    action();
  } catch (const Error& error) {
    return mentions(error.what(), wanted);
  } catch (const std::exception& error) {
    return {std::string("an error of another type: ") + error.what()};
  }
  return {"nothing was thrown"};
}

/// `fn` throws, compiled or not, and the compiled function still works afterwards.
template <class Error = dyn::error>
verdict refuses(const body& fn, words wanted) {
  if (const verdict plain = throws<Error>(fn, wanted); !plain) return {"plain: " + plain.problem};
  const floats x{1, 2};
  body current = fn;
  const auto f = dyn::compile(body([&] { return current(); }));
  if (const verdict compiled = throws<Error>(f, wanted); !compiled) return {"compiled: " + compiled.problem};
  current = LATER(dyn::flip(x, 0));
  return holds(f(), {2, 1});
}

/// 0, 1, 2 and so on in row-major order, made without an op.
inline floats counting(const dyn::shape& sizes) {
  std::vector<float> values(static_cast<std::size_t>(dyn::detail::volume(extents_of(sizes))));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  return dyn::from(values, sizes);
}

template <class T>
std::string printed(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

}  // namespace expect
