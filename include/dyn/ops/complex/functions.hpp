// The functions that only complex tensors have, and the complex overloads of those that are not ops.
#pragma once

#include <dyn/ops/complex/elementary.hpp>
#include <dyn/ops/complex/linear.hpp>
#include <dyn/ops/random/draw.hpp>
#include <dyn/ops/to.hpp>
#include <dyn/ops/typed_call.hpp>
#include <dyn/tensor/foreign.hpp>

namespace dyn {

/// The real part, in constant time. For a real tensor it is the tensor itself.
template <detail::typed_tensor X>
auto real(const X& z) {
  if constexpr (detail::complex_tensor<X>)
    return detail::tensor_formed_like<detail::part_type<X>, X>(detail::re(z));
  else
    return detail::tensor_formed_like<detail::element_of<X>, X>(z);
}

/// The imaginary part, in constant time.
template <detail::complex_tensor X>
detail::tensor_formed_like<detail::part_type<X>, X> imag(const X& z) {
  return detail::im(z);
}

/// The complex conjugate. For a real tensor it is the tensor itself.
template <detail::typed_tensor X>
auto conj(const X& z) {
  if constexpr (detail::complex_tensor<X>)
    return detail::formed_like<X>(detail::paired<detail::part_type<X>>(detail::re(z), -detail::im(z)));
  else
    return dyn::real(z);
}

/// The angle from the positive real axis, from -pi to pi. For a real tensor it is 0 or pi.
template <detail::typed_tensor X>
auto angle(const X& z, std::source_location where = std::source_location::current()) {
  using R = detail::common_part<X>;
  if constexpr (detail::complex_tensor<X>)
    return tensor<R>(dyn::atan2(detail::im(z), detail::re(z), where));
  else  // adding zero turns -0 into 0
    return tensor<R>(dyn::atan2(R{0}, detail::as_part<R>(z) + R{0}, where));
}

/// `re + i * im`. The two broadcast, and one may be a scalar.
template <class A, class B>
  requires detail::operands<A, B>
tensor<std::complex<detail::common_part<A, B>>> complex(const A& re, const B& im) {
  using R = detail::common_part<A, B>;
  detail::check_columns("complex", re, im);
  const detail::making_on there(detail::device_among(re, im));
  return detail::paired<R>(detail::as_part<R>(re), detail::as_part<R>(im));
}

/// `r * exp(i * theta)`. The two broadcast, and one may be a scalar.
template <class A, class B>
  requires detail::operands<A, B>
tensor<std::complex<detail::common_part<A, B>>> polar(const A& r, const B& theta) {
  using R = detail::common_part<A, B>;
  detail::check_columns("polar", r, theta);
  const detail::making_on there(detail::device_among(r, theta));
  const tensor<R> size = detail::as_part<R>(r), turn = detail::as_part<R>(theta);
  return detail::paired<R>(size * dyn::cos(turn), size * dyn::sin(turn));
}

/// The real and imaginary parts side by side, along a new last axis of the size 2.
template <class R>
tensor<R> view_as_real(const tensor<std::complex<R>>& z,
                       std::source_location where = std::source_location::current()) {
  const tensor<R> parts[] = {detail::re(z), detail::im(z)};
  return detail::join_tensors<op::stack, R>(parts, -1, where);
}

/// The reverse of `view_as_real`, in constant time.
template <detail::tensor_like X>
tensor<std::complex<detail::element_of<X>>> view_as_complex(
    const X& x, std::source_location where = std::source_location::current()) {
  using R = detail::element_of<X>;
  const tensor<R> pairs = detail::as_part<R>(x);
  const detail::extents& sizes = detail::sizes_of(pairs);
  if (sizes.empty() || sizes[sizes.size() - 1] != 2) {
    detail::fail<shape_error>({"view_as_complex: the shape ", sizes,
                               " must end with a 2; for separate parts, use dyn::complex(re, im)"});
  }
  const auto part = [&](int k) {
    const detail::part_along picked(sizes.size() - 1, k, 1, op::index::dropped);
    return detail::settle(detail::apply_view<op::index>(pairs, picked.values(), where));
  };
  return detail::from_parts<R>(part(0), part(1));
}

/// Any tensor as a complex one, or a complex one as `bool`.
template <class To, detail::typed_tensor X>
  requires detail::complex_element<To> || detail::complex_tensor<X>
auto cast(const X& x) {
  static_assert(detail::complex_element<To> || std::same_as<To, bool>,
                "dyn::cast: this would drop the imaginary part; cast real(z) or abs(z)");
  const detail::making_on there(detail::device_among(x));
  if constexpr (detail::complex_element<To>)
    return detail::formed_like<X>(detail::as_complex<typename To::value_type>(x));
  else
    return tensor<bool>(!detail::is_zero(x));
}

/// The sum of the products, with no conjugate, as in PyTorch. Eigen's `a.dot(b)` is `dot(conj(a), b)`.
template <detail::typed_tensor A, detail::typed_tensor B>
  requires detail::complex_tensor<A> || detail::complex_tensor<B>
auto dot(const A& a, const B& b, std::source_location where = std::source_location::current()) {
  return detail::bilinear([&](const auto& x, const auto& y) { return dyn::dot(x, y, where); }, a, b);
}

/// A complex tensor of zeros.
template <detail::complex_element T>
tensor<T> zeros(const shape& sizes, std::source_location where = std::source_location::current()) {
  const auto part = dyn::zeros<typename T::value_type>(sizes, where);
  return detail::paired(part, part);
}
/// A complex tensor in which each element is `value`.
template <detail::complex_element T, class Value>
  requires detail::number<Value> || detail::complex_element<Value>
tensor<T> full(const shape& sizes, Value value,
               std::source_location where = std::source_location::current()) {
  using R = typename T::value_type;
  const std::complex<double> number(value);
  return detail::paired(dyn::full<R>(sizes, number.real(), where), dyn::full<R>(sizes, number.imag(), where));
}
/// A complex tensor of ones.
template <detail::complex_element T>
tensor<T> ones(const shape& sizes, std::source_location where = std::source_location::current()) {
  return dyn::full<T>(sizes, 1, where);
}
/// Complex normal numbers. Each part has the variance 1/2, so that the whole has 1.
template <detail::complex_element T>
tensor<T> randn(const shape& sizes, generator& source = default_generator(),
                std::source_location where = std::source_location::current()) {
  using R = typename T::value_type;
  const auto part = [&]() -> tensor<R> {
    return dyn::randn<R>(sizes, source, where) * (std::numbers::sqrt2_v<R> / 2);
  };
  const tensor<R> drawn_first = part();
  return detail::paired(drawn_first, part());
}
/// `value` repeated in the shape and type of a complex tensor.
template <class R, class Value>
tensor<std::complex<R>> full_like(const tensor<std::complex<R>>& x, Value value,
                                  std::source_location where = std::source_location::current()) {
  const detail::making_on there(detail::device_among(x));
  return dyn::full<std::complex<R>>(x.shape(), value, where);
}
/// Zeros in the shape and type of a complex tensor.
template <detail::complex_tensor X>
auto zeros_like(const X& x, std::source_location where = std::source_location::current()) {
  return dyn::full_like(x, 0, where);
}
/// Ones in the shape and type of a complex tensor.
template <detail::complex_tensor X>
auto ones_like(const X& x, std::source_location where = std::source_location::current()) {
  return dyn::full_like(x, 1, where);
}
/// The size of a complex tensor along `dim`, which stays symbolic in a graph.
template <detail::complex_tensor X>
sym_int size_of(const X& t, std::int64_t dim) {
  return t.shape().symbolic(dim);
}
/// A complex tensor with the values of `x` on `destination`.
template <class R>
tensor<std::complex<R>> to(const tensor<std::complex<R>>& x, device destination,
                           std::source_location where = std::source_location::current()) {
  return detail::paired(dyn::to(detail::re(x), destination, where),
                        dyn::to(detail::im(x), destination, where));
}
/// `eval` of tensors of which at least one is complex. Breaks a graph.
template <detail::typed_tensor... X>
  requires(detail::complex_tensor<X> || ...)
void eval(const X&... tensors) {
  std::vector<any_tensor> parts;
  (detail::append_parts(parts, tensors), ...);
  detail::break_graph({"eval was called"}, {}, {.is_asked_for = true});
  for (const any_tensor& part : parts) detail::share_with_threads(detail::access::data(part));
}

namespace detail {

template <class T>
tensor<T> converted_to_complex(const any_tensor& x) {
  if (x.dtype() == dtype::complex64) return dyn::cast<T>(x.as<later<std::complex<float>, T>>());
  if (x.dtype() == dtype::complex128) return dyn::cast<T>(x.as<later<std::complex<double>, T>>());
  return dyn::cast<T>(x.to<typename T::value_type>());
}

template <class Op, class R, class Range>
complex_of<R> join_complex(const Range& all, std::int64_t dim, location where) {
  std::vector<tensor<R>> real_parts, imaginary_parts;
  for (const auto& z : all) {
    real_parts.push_back(re(z));
    imaginary_parts.push_back(im(z));
  }
  return paired(join_tensors<Op, R>(real_parts, dim, where),
                join_tensors<Op, R>(imaginary_parts, dim, where));
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define DYN_JOIN_COMPLEX(name)                                                                        \
  template <detail::complex_element T>                                                                \
  tensor<T> name(std::initializer_list<tensor<T>> parts, detail::one_axis dim = 0,                    \
                 std::source_location where = std::source_location::current()) {                      \
    return detail::join_complex<op::name, typename T::value_type>(parts, dim, where);                 \
  }                                                                                                   \
  template <class Range, detail::complex_tensor Part = decltype(*std::begin(std::declval<Range&>()))> \
  auto name(const Range& parts, detail::one_axis dim = 0,                                             \
            std::source_location where = std::source_location::current()) {                           \
    return detail::join_complex<op::name, detail::part_type<Part>>(parts, dim, where);                \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// `cat` and `stack` of complex tensors of one precision.
DYN_JOIN_COMPLEX(cat)
DYN_JOIN_COMPLEX(stack)

#undef DYN_JOIN_COMPLEX

template <class R>
template <class X>
tensor<std::complex<R>>& tensor<std::complex<R>>::set(std::span<const index_item> items, const X& value,
                                                      std::source_location where) & {
  const detail::making_on there(detail::device_among(*this));
  const tensor given = detail::as_complex<R>(value);
  re_.set(items, given.re_, where);
  im_.set(items, given.im_, where);
  return *this;
}

template <class R>
template <class Result>
tensor<std::complex<R>>& tensor<std::complex<R>>::update(std::string_view op, const Result& result) {
  const tensor kept = detail::as_complex<R>(result);
  if (!detail::equal_sizes(detail::sizes_of(kept.re_), detail::sizes_of(re_))) {
    detail::fail<shape_error>({op, ": the result has the shape ", detail::sizes_of(kept.re_), ", not ",
                               detail::sizes_of(re_), "; assign the result to change the shape"});
  }
  detail::update_with(re_, kept.re_);
  // Adding a real number leaves the imaginary part as it is.
  if (detail::access::handle(im_).get() != detail::access::handle(kept.im_).get())
    detail::update_with(im_, kept.im_);
  return *this;
}

template <class R>
void tensor<std::complex<R>>::backward(const tensor& gradient, bool retain_graph) const {
  const tensor<R> seed = dyn::view_as_real(gradient);
  const tensor<R> both = [&] {
    const enable_grad tracking;
    return dyn::view_as_real(*this);
  }();
  both.backward(seed, retain_graph);
}

}  // namespace dyn
