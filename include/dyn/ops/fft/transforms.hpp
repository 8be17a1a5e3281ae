// The public Fourier transforms, with the arguments of `torch.fft`.
#pragma once

#include <dyn/ops/fft/transform_ops.hpp>

namespace dyn {
namespace detail::fourier {

/// A number of points, or `std::nullopt` for the default.
struct optional_length : std::optional<sym_int> {
  // NOLINTBEGIN(google-explicit-constructor)
  optional_length(std::nullopt_t /*none*/ = std::nullopt) {}
  template <size_like I>
    requires(!std::same_as<I, bool>)
  optional_length(I given) : optional(given) {}
  template <size_like I>
  optional_length(std::optional<I> given) : optional(given) {}
  // NOLINTEND(google-explicit-constructor)
};

/// Braces or a range with a number of points for each axis, or `std::nullopt`.
struct optional_lengths : std::optional<shape> {
  // NOLINTBEGIN(google-explicit-constructor)
  optional_lengths(std::nullopt_t /*none*/ = std::nullopt) {}
  optional_lengths(std::initializer_list<sym_int> given) : optional(shape(given)) {}
  optional_lengths(const shape& given) : optional(given) {}
  template <size_range Range>
  optional_lengths(const Range& given) : optional(shape(given)) {}
  // NOLINTEND(google-explicit-constructor)
};

using norm_name = std::optional<std::string_view>;

/// `x` with `length` elements along its last axis: cut, or padded with zeros.
template <class X>
X with_length(const X& x, sym_int length) {
  const sym_int now = size_of(x, -1);
  if (same(now, length)) return x;
  if (now >= length) return dyn::narrow(x, -1, 0, length);
  shape missing;
  for (std::int64_t d = 0; d < x.rank(); ++d)
    missing.push_back(d + 1 < x.rank() ? size_of(x, d) : length - now);
  const making_on there(device_among(x));
  return dyn::cat({x, dyn::zeros<typename X::value_type>(missing)}, -1);
}

template <class X>
X with_axis_last(const X& x, std::size_t axis) {
  return axis + 1 == x.shape().size() ? x : X(dyn::transpose(x, axis, -1));
}

/// One call of a public transform, with its arguments checked. Only its last axis can have half a spectrum.
class transform_call {
 public:
  transform_call(std::string_view name, direction way, const shape& sizes, const optional_lengths& lengths,
                 const dims& axes, norm_name norm, location where)
      : way_(way), where_(where) {
    if (sizes.empty()) fail<shape_error>({name, ": a tensor of rank 0 has no axis; unsqueeze it first"});
    if (axes.empty()) fail<index_error>({name, ": there is no axis to transform; name at least one"});
    if (lengths && lengths->size() != axes.size()) {
      fail<shape_error>({name, ": there are ", lengths->size(), " lengths for ", axes.size(),
                         " axes; give one for each, with -1 to keep a size"});
    }
    check_rank(name, sizes.size() + 1);
    to_set(name, axes, sizes.size());  // throws if one repeats
    for (const std::int64_t dim : axes) {
      const sym_int asked = lengths ? extents_of(*lengths)[axes_.size()] : -1, size = sizes.symbolic(dim);
      axes_.push_back(wrap_dim(name, dim, sizes.size()));
      const bool is_half = way == direction::to_real && axes_.size() == axes.size();
      lengths_.push_back(!same(asked, -1) ? asked : is_half ? 2 * (size - 1) : size);
      check_length(name, lengths_.back());
    }
    const std::string_view given = norm.value_or("backward");
    if (given != "backward" && given != "forward" && given != "ortho")
      fail<error>({name, ": the norm \"", given, R"(" is unknown; use "backward", "forward" or "ortho")"});
    is_orthonormal_ = given == "ortho";
    is_scaled_ = is_orthonormal_ || is_inverse() == (given == "backward");
  }

  template <class R>
  complex_of<R> of_complex(const complex_of<R>& z) const {
    return scaled<R>(along_first_axes(z, axes_.size()));
  }

  template <class R>
  complex_of<R> from_real(const tensor<R>& x) const {
    const std::size_t last = axes_.size() - 1;
    const tensor<R> lines = with_length(with_axis_last(x, axes_[last]), lengths_[last]);
    return scaled<R>(
        along_first_axes(with_axis_last(real_to_complex(lines, false, where_), axes_[last]), last));
  }

  template <class R>
  tensor<R> to_real(const complex_of<R>& z) const {
    const std::size_t last = axes_.size() - 1;
    const complex_of<R> bins =
        with_length(with_axis_last(along_first_axes(z, last), axes_[last]), lengths_[last] / 2 + 1);
    return scaled<R>(with_axis_last(complex_to_real(bins, lengths_[last], false, where_), axes_[last]));
  }

 private:
  bool is_inverse() const { return way_ == direction::backward || way_ == direction::to_real; }

  template <class R>
  complex_of<R> along_first_axes(complex_of<R> z, std::size_t count) const {
    for (std::size_t k = count; k-- > 0;) {
      const complex_of<R> lines = with_length(with_axis_last(z, axes_[k]), lengths_[k]);
      z = with_axis_last(complex_to_complex(lines, is_inverse(), where_), axes_[k]);
    }
    return z;
  }

  /// The scale is an op of its own, so that it fuses with what follows.
  template <class R, class X>
  X scaled(const X& x) const {
    if (!is_scaled_) return x;
    const making_on there(device_among(x));
    const tensor<R> points = as_part<R>(product(lengths_));
    const tensor<R> factor =
        is_orthonormal_ ? tensor<R>(dyn::rsqrt(points)) : tensor<R>(dyn::reciprocal(points));
    return x * factor;
  }

  direction way_;
  location where_;
  per_dim<std::size_t> axes_;
  extents lengths_;
  bool is_scaled_ = false, is_orthonormal_ = false;
};

template <direction Way, class X>
auto transformed(std::string_view name, const X& x, const optional_lengths& lengths, const dims& axes,
                 norm_name norm, location where) {
  using R = common_part<X>;
  static_assert(Way != direction::from_real || !complex_tensor<X>,
                "dyn::fft::rfft and rfft2 need a real tensor; for a complex one, use fft or fft2");
  const transform_call call(name, Way, x.shape(), lengths, axes, norm, where);
  const making_on there(device_among(x));
  if constexpr (Way == direction::from_real)
    return call.from_real(as_part<R>(x));
  else if constexpr (Way == direction::to_real)
    return call.to_real(as_complex<R>(x));
  else
    return call.of_complex(as_complex<R>(x));
}

/// `transformed` along one axis.
template <direction Way, class X>
auto transformed_along(std::string_view name, const X& x, optional_length length, std::int64_t dim,
                       norm_name norm, location where) {
  if (length) check_length(name, *length);
  return transformed<Way>(name, x, {length.value_or(-1)}, dim, norm, where);
}

/// Rotates each axis by half its size: forwards if `sign` is 1, and back if it is -1.
template <class X>
auto half_turned(std::string_view name, const X& x, const dims& axes, std::int64_t sign) {
  const std::size_t rank = x.shape().size();
  const dim_set turned = axes.empty() ? first_dims(rank) : to_set(name, axes, rank);
  tensor<typename X::value_type> result = x;
  for (const std::int64_t d : as_dims(turned)) result = dyn::roll(result, size_of(x, d) / 2 * sign, d);
  return result;
}

inline void check_count(std::string_view name, sym_int n) {
  if (n < 0) fail<shape_error>({name, ": n is ", n, ", but cannot be negative"});
}

}  // namespace detail::fourier

/// Fourier transforms. `n` or `s` cuts the input, or pads it with zeros. `norm` says which direction divides
/// by the number of points: "backward" (the default), "forward", or "ortho" for the root of it in both.
namespace fft {

/// The spectrum along one axis.
template <detail::typed_tensor X>
auto fft(const X& x, detail::fourier::optional_length n = std::nullopt, detail::one_axis dim = -1,
         detail::fourier::norm_name norm = std::nullopt,
         std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed_along<detail::fourier::direction::forward>("fft", x, n, dim, norm,
                                                                                 where);
}

/// The inverse of `fft`.
template <detail::typed_tensor X>
auto ifft(const X& x, detail::fourier::optional_length n = std::nullopt, detail::one_axis dim = -1,
          detail::fourier::norm_name norm = std::nullopt,
          std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed_along<detail::fourier::direction::backward>("ifft", x, n, dim, norm,
                                                                                  where);
}

/// The first n / 2 + 1 bins of a real tensor's spectrum. The others are their conjugates.
template <detail::typed_tensor X>
auto rfft(const X& x, detail::fourier::optional_length n = std::nullopt, detail::one_axis dim = -1,
          detail::fourier::norm_name norm = std::nullopt,
          std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed_along<detail::fourier::direction::from_real>("rfft", x, n, dim, norm,
                                                                                   where);
}

/// The inverse of `rfft`. `n` is the length of the result, which is even by default.
template <detail::typed_tensor X>
auto irfft(const X& x, detail::fourier::optional_length n = std::nullopt, detail::one_axis dim = -1,
           detail::fourier::norm_name norm = std::nullopt,
           std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed_along<detail::fourier::direction::to_real>("irfft", x, n, dim, norm,
                                                                                 where);
}

/// `fft` along two axes, or as many as `dim` names.
template <detail::typed_tensor X>
auto fft2(const X& x, const detail::fourier::optional_lengths& s = std::nullopt, const dims& dim = {-2, -1},
          detail::fourier::norm_name norm = std::nullopt,
          std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed<detail::fourier::direction::forward>("fft2", x, s, dim, norm, where);
}

/// The inverse of `fft2`.
template <detail::typed_tensor X>
auto ifft2(const X& x, const detail::fourier::optional_lengths& s = std::nullopt, const dims& dim = {-2, -1},
           detail::fourier::norm_name norm = std::nullopt,
           std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed<detail::fourier::direction::backward>("ifft2", x, s, dim, norm, where);
}

/// `rfft` along the last axis in `dim`, and `fft` along the others.
template <detail::typed_tensor X>
auto rfft2(const X& x, const detail::fourier::optional_lengths& s = std::nullopt, const dims& dim = {-2, -1},
           detail::fourier::norm_name norm = std::nullopt,
           std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed<detail::fourier::direction::from_real>("rfft2", x, s, dim, norm, where);
}

/// The inverse of `rfft2`.
template <detail::typed_tensor X>
auto irfft2(const X& x, const detail::fourier::optional_lengths& s = std::nullopt, const dims& dim = {-2, -1},
            detail::fourier::norm_name norm = std::nullopt,
            std::source_location where = std::source_location::current()) {
  return detail::fourier::transformed<detail::fourier::direction::to_real>("irfft2", x, s, dim, norm, where);
}

/// The frequency of each bin of `fft`, for `n` samples that are `d` apart: 0, the positive ones, and then the
/// negative ones.
template <detail::one_of<float, double> T = float>
tensor<T> fftfreq(sym_int n, double d = 1) {
  detail::fourier::check_count("fftfreq", n);
  return dyn::cat({dyn::arange<T>((n + 1) / 2), dyn::arange<T>(-(n / 2), 0)}) / (detail::as_part<T>(n) * d);
}

/// The frequency of each bin of `rfft`.
template <detail::one_of<float, double> T = float>
tensor<T> rfftfreq(sym_int n, double d = 1) {
  detail::fourier::check_count("rfftfreq", n);
  return dyn::arange<T>(n / 2 + 1) / (detail::as_part<T>(n) * d);
}

/// Moves the frequency 0 to the middle of some axes, or all.
template <detail::typed_tensor X>
auto fftshift(const X& x, const dims& dim = {}) {
  return detail::fourier::half_turned("fftshift", x, dim, 1);
}

/// The inverse of `fftshift`, which differs from it at an odd size.
template <detail::typed_tensor X>
auto ifftshift(const X& x, const dims& dim = {}) {
  return detail::fourier::half_turned("ifftshift", x, dim, -1);
}

}  // namespace fft
}  // namespace dyn
