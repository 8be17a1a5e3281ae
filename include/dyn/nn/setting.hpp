// The fields of an optimizer's options, which remember whether they were given or left out.
#pragma once

#include <optional>
#include <utility>

namespace dyn::detail {

/// The value that a field has when it is left out, as in `setting<double> lr = by_default(1e-3)`.
template <class T>
struct by_default {
  constexpr explicit by_default(const T& usual) : value(usual) {}
  T value;
};

/// A number or a flag. It converts to and from `T`.
template <class T>
class setting {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr setting(T given) : value_(given) {}
  constexpr setting(by_default<T> usual) : value_(usual.value), is_left_out_(true) {}
  constexpr operator T() const { return value_; }
  // NOLINTEND(google-explicit-constructor)

  constexpr setting& operator+=(T x) { return *this = value_ + x; }
  constexpr setting& operator-=(T x) { return *this = value_ - x; }
  constexpr setting& operator*=(T x) { return *this = value_ * x; }
  constexpr setting& operator/=(T x) { return *this = value_ / x; }

  /// Takes the other's value if this one was left out.
  constexpr void inherit(const setting& other) {
    if (is_left_out_) *this = other;
  }

 private:
  T value_;
  bool is_left_out_ = false;
};

/// Adam's two betas, which are given or left out together.
class pair_setting : public std::pair<double, double> {
 public:
  constexpr pair_setting(double one, double other) : pair(one, other) {}
  // NOLINTBEGIN(google-explicit-constructor)
  template <class A, class B>
  constexpr pair_setting(const std::pair<A, B>& given) : pair(given) {}
  constexpr pair_setting(const by_default<pair>& usual) : pair(usual.value), usual_(usual.value) {}
  // NOLINTEND(google-explicit-constructor)

  /// Takes the other's values if these were left out, and `first` and `second` have not been changed since.
  constexpr void inherit(const pair_setting& other) {
    if (usual_ && usual_->first == first && usual_->second == second) *this = other;
  }

 private:
  std::optional<pair> usual_;
};

}  // namespace dyn::detail
