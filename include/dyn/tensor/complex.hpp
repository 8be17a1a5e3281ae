// The tensor of complex numbers: two real tensors of one shape, its real and its imaginary part.
//
// Each op on it is some real ops on the parts (see ops/complex/), so no planner, kernel, device or transform
// knows of complex numbers. It is not `tensor_like`, so an op that has no rule for it cannot take it.
#pragma once

#include <complex>
#include <dyn/tensor/eigen_form.hpp>
#include <dyn/tensor/interleaved.hpp>
#include <dyn/tensor/tensor.hpp>

namespace dyn {

namespace detail {

/// Gives the library access to a complex tensor's private parts.
struct complex_access {
  static auto& re(auto& z) { return z.re_; }
  static auto& im(auto& z) { return z.im_; }
};

template <complex_tensor X>
auto& re(X& z) {
  return complex_access::re(z);
}
template <complex_tensor X>
auto& im(X& z) {
  return complex_access::im(z);
}

template <class R>
using complex_of = tensor<std::complex<R>>;

/// Makes a complex tensor from two real ones, which must have one shape.
template <class R>
complex_of<R> from_parts(tensor_handle real_part, tensor_handle imaginary_part) {
  complex_of<R> z;
  access::whole(re(z)) = std::move(real_part);
  access::whole(im(z)) = std::move(imaginary_part);
  return z;
}

/// The elements as a row-major array of `std::complex` on the host. Breaks a graph.
template <class R>
ref<tensor_data> read_complex(std::string_view op, const complex_of<R>& z, std::source_location where) {
  await_parts(op, access::data(re(z)), access::data(im(z)), where);
  return interleaved(access::data(re(z)), access::data(im(z)));
}

}  // namespace detail

/// An array of `std::complex<float>` or `std::complex<double>`. Its members mean what a real tensor's do.
template <class R>
class tensor<std::complex<R>> : public detail::absent::members {
  static_assert(detail::one_of<R, float, double>,
                "dyn::tensor holds complex numbers of float or double only");

 public:
  using value_type = std::complex<R>;
  using dyn_part = R;

  tensor() = default;
  /// From nested braces around real or complex numbers: `{1, 2.0 + 3i}`.
  tensor(std::initializer_list<detail::nested_list<value_type>> rows) {
    const auto array = detail::from_nested_list<value_type>(rows);
    detail::access::handle(re_) = detail::strided_part(*array, 0);
    detail::access::handle(im_) = detail::strided_part(*array, 1);
  }
  tensor(const tensor&) = default;
  tensor(tensor&&) noexcept = default;
  ~tensor() = default;
  tensor& operator=(const tensor&) & = default;
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): in a trace, keeping the old value may allocate
  tensor& operator=(tensor&&) & = default;

  dyn::shape shape() const { return re_.shape(); }
  std::int64_t size(std::int64_t dim) const { return re_.size(dim); }
  std::int64_t rank() const { return re_.rank(); }
  std::int64_t numel() const { return re_.numel(); }
  static constexpr dyn::dtype dtype() { return dtype_of<value_type>; }
  static constexpr bool is_floating_point() { return false; }
  dyn::device device() const { return re_.device(); }

  value_type item(std::source_location where = std::source_location::current()) const {
    if (numel() != 1) re_.item(where);  // throws
    return *reinterpret_cast<const value_type*>(detail::read_complex("item", *this, where)->first_element());
  }
  std::vector<value_type> to_vector(std::source_location where = std::source_location::current()) const {
    const auto array = detail::read_complex("to_vector", *this, where);
    const auto* const first = reinterpret_cast<const value_type*>(array->first_element());
    return {first, first + numel()};
  }

  tensor operator[](const index_item& item) const { return index({item}, {}); }
  tensor index(std::initializer_list<index_item> items,
               std::source_location where = std::source_location::current()) const {
    return index(std::span(items.begin(), items.size()), where);
  }
  tensor index(std::span<const index_item> items,
               std::source_location where = std::source_location::current()) const {
    return detail::from_parts<R>(detail::settle(re_.index(items, where)),
                                 detail::settle(im_.index(items, where)));
  }
  template <class X>
  tensor& set(std::initializer_list<index_item> items, const X& value,
              std::source_location where = std::source_location::current()) & {
    return set(std::span(items.begin(), items.size()), value, where);
  }
  template <class X>
  tensor& set(std::span<const index_item> items, const X& value,
              std::source_location where = std::source_location::current()) &;

  tensor& operator+=(const auto& x) & { return update("add", *this + x); }
  tensor& operator-=(const auto& x) & { return update("sub", *this - x); }
  tensor& operator*=(const auto& x) & { return update("mul", *this * x); }
  tensor& operator/=(const auto& x) & { return update("div", *this / x); }

  /// As in PyTorch, the gradient of a loss L is dL/dre + i dL/dim.
  tensor& set_requires_grad(bool required = true) {
    re_.set_requires_grad(required);
    im_.set_requires_grad(required);
    return *this;
  }
  bool requires_grad() const { return re_.requires_grad() || im_.requires_grad(); }
  void backward(const tensor& gradient, bool retain_graph = false) const;
  tensor grad() const {
    return detail::from_parts<R>(detail::settle(re_.grad()), detail::settle(im_.grad()));
  }
  bool has_grad() const { return re_.has_grad() || im_.has_grad(); }
  void zero_grad() const {
    re_.zero_grad();
    im_.zero_grad();
  }
  void set_grad(const tensor& gradient) const {
    re_.set_grad(gradient.re_);
    im_.set_grad(gradient.im_);
  }

  // Likely mistakes. None of these can be called.
  DYN_REFUSE("a loss must be real; take real(z) or abs(z), or give backward the gradient of z",
             void backward() const);
  DYN_REFUSE_FOR(detail::tensor_like X, "the element types differ; convert with dyn::cast<T>(t)",
                 tensor(const X&));  // NOLINT(google-explicit-constructor)

 private:
  friend struct detail::complex_access;

  template <class Result>
  tensor& update(std::string_view op, const Result& result);

  tensor<R> re_, im_;
};

namespace detail {

namespace eigen_forms {
/// A complex tensor that would be a matrix or a vector in Eigen, where `*` means something else.
template <class R, eigen_form Form>
struct formed_complex : tensor<std::complex<R>> {
  formed_complex() = default;
  formed_complex(complex_of<R> z)  // NOLINT(google-explicit-constructor)
      : complex_of<R>(std::move(z)) {}

  template <class X>
  formed_complex& operator*=(const X& x) & {
    static_assert(!is_matrix_product(Form, form_of<X>), "dyn: " DYN_MATRIX_PRODUCT_ADVICE);
    complex_of<R>::operator*=(x);
    return *this;
  }
};
}  // namespace eigen_forms

template <class R, eigen_form Form>
inline constexpr eigen_form form_of<eigen_forms::formed_complex<R, Form>> = Form;

template <class R, eigen_form Form>
using complex_in_form =
    std::conditional_t<(Form < eigen_form::column), complex_of<R>, eigen_forms::formed_complex<R, Form>>;

/// `formed_like` for a complex tensor.
template <class X, class R>
complex_in_form<R, form_of<std::remove_cvref_t<X>>> formed_like(complex_of<R> value) {
  return value;
}

/// Adds a tensor to a list of real ones. A complex tensor becomes two of them.
template <class List, class X>
void append_parts(List& all, X&& x) {
  if constexpr (complex_tensor<X>) {
    all.emplace_back(re(x));
    all.emplace_back(im(x));
  } else {
    if constexpr (erased<X>) {
      if (is_complex(x.dtype())) refuse_complex("a graph or a transform", x.dtype());
    }
    all.emplace_back(std::forward<X>(x));
  }
}

/// Takes a `tensor<T>` from the front of a list that `append_parts` has made.
template <class T>
tensor<T> take_parts(const any_tensor*& next) {
  if constexpr (complex_element<T>) {
    using R = typename T::value_type;
    next += 2;
    return from_parts<R>(settle(next[-2].as<R>()), settle(next[-1].as<R>()));
  } else {
    return (next++)->as<T>();
  }
}

}  // namespace detail

template <detail::complex_tensor X>
any_tensor::any_tensor(const X& t)
    : handle_(
          detail::complex_stand_in(any_tensor(detail::re(t)).handle_, any_tensor(detail::im(t)).handle_)) {}

}  // namespace dyn
