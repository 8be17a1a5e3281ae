// A tensor whose element type is known only at run time.
#pragma once

#include <cstdint>
#include <dyn/core/complex_parts.hpp>
#include <dyn/core/device.hpp>
#include <dyn/core/shape.hpp>
#include <initializer_list>
#include <source_location>
#include <type_traits>

namespace dyn {

template <class T>
class tensor;
class any_tensor;
struct index_item;

/// Specialise it to let a tensor-like type intercept ops; see ops/overrides.hpp.
template <class T>
struct overrides {
  using none = void;
};

namespace detail {

namespace cells {
template <class T>
class shared_tensor;
}

template <class T>
T element_of_base(const tensor<T>*);
template <class T>
T element_of_base(const cells::shared_tensor<T>*);

/// A parameter or a buffer, which stands for the tensor that it holds now.
template <class X>
concept cell_like = requires { typename std::remove_cvref_t<X>::cell_type; };

template <class X>
concept overridden = std::is_class_v<std::remove_cvref_t<X>> &&
                     !requires { typename overrides<std::remove_cvref_t<X>>::none; };

/// A real `tensor<T>`, a proxy or expression derived from one, or a module's parameter or buffer. A type with
/// `overrides` does not count.
template <class X>
concept tensor_like = requires(std::remove_cvref_t<X>* x) { detail::element_of_base(x); } && !overridden<X> &&
                      !complex_tensor<X>;

template <tensor_like X>
using element_of = typename std::remove_cvref_t<X>::value_type;

/// A tensor whose element type is a run-time value.
template <class X>
concept erased = std::same_as<std::remove_cvref_t<X>, any_tensor>;
/// A tensor, typed or not.
template <class X>
concept one_tensor = tensor_like<X> || erased<X>;
/// A tensor with its element type, real or complex.
template <class X>
concept typed_tensor = tensor_like<X> || complex_tensor<X>;
template <typed_tensor X>
using any_element_of = typename std::remove_cvref_t<X>::value_type;
/// A tensor of any of these kinds.
template <class X>
concept tensor_value = one_tensor<X> || complex_tensor<X>;

/// A member of an op's struct of results: a `tensor<Element>`, unless `T` says that the op got `any_tensor`s.
template <class T, class Element = T>
using result_tensor = std::conditional_t<erased<T>, any_tensor, tensor<Element>>;

/// Defined in tensor/complex.hpp.
template <class R>
tensor<std::complex<R>> from_parts(tensor_handle real_part, tensor_handle imaginary_part);

/// Gives the library access to a tensor's private handle.
struct access {
  template <class Handle>
  static auto& whole(Handle& t) {
    if constexpr (cell_like<Handle>)
      return whole(t.value());
    else
      return t.handle_;
  }
  template <class Handle>
  static auto& handle(Handle& t) {
    return whole(t).data;
  }
  template <class Handle>
  static tensor_data& data(const Handle& t) {
    return handle(t) ? *handle(t) : empty_tensor(t.dtype());
  }
  template <class Handle>
  static Handle wrap(tensor_handle&& handle) {
    Handle t;
    new (&t.handle_) tensor_handle(std::move(handle));  // it was empty, so there is nothing to drop
    return t;
  }
};

}  // namespace detail

/// Holds a tensor of any element type. Every op takes it, unless it is complex. By default, an empty one of
/// `float`.
class any_tensor {
 public:
  any_tensor() = default;
  template <detail::tensor_like X>
  any_tensor(const X& t)  // NOLINT(google-explicit-constructor)
      : handle_(
            detail::ref<detail::tensor_data>::share(&detail::access::data(tensor<detail::element_of<X>>(t))),
            detail::access::whole(t).past) {}
  template <detail::complex_tensor X>
  any_tensor(const X& t);  // NOLINT(google-explicit-constructor)
  any_tensor(const any_tensor&) = default;
  any_tensor(any_tensor&&) noexcept = default;
  ~any_tensor() = default;

  any_tensor& operator=(const any_tensor& other) { return *this = any_tensor(other); }
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): in a trace, keeping the old value may allocate
  any_tensor& operator=(any_tensor&& other) {
    detail::assign_erased(handle_, std::move(other.handle_));
    return *this;
  }

  /// These are as for `tensor`, and none of them breaks a graph.
  dyn::dtype dtype() const { return handle_.data ? handle_.data->type : dyn::dtype::float32; }
  dyn::shape shape() const { return detail::access::data(*this).view.sizes; }
  std::int64_t size(std::int64_t dim) const { return shape()[dim]; }
  std::int64_t rank() const { return static_cast<std::int64_t>(shape().size()); }
  std::int64_t numel() const { return detail::product(extents_of(shape())).value(); }
  bool is_floating_point() const { return detail::is_floating(dtype()); }
  dyn::device device() const { return dyn::device(detail::known_device{detail::access::data(*this).device}); }

  /// The tensor, which must hold `T`. Nothing is converted.
  template <detail::any_element T>
  tensor<T> as() const {
    if (dtype() != dtype_of<T>) {
      detail::fail<error>({"any_tensor::as: the tensor holds ", dtype(), ", not ", dtype_of<T>,
                           "; ask for the type it holds, or convert it with to<T>()"});
    }
    if constexpr (element<T>)
      return detail::access::wrap<tensor<T>>(detail::tensor_handle(handle_));
    else
      return detail::from_parts<typename T::value_type>(detail::parts_behind(*handle_.data).re,
                                                        detail::parts_behind(*handle_.data).im);
  }
  /// The tensor, converted as by `cast` unless it holds that type already.
  template <detail::any_element T>
  tensor<T> to(std::source_location where = std::source_location::current()) const;
  template <std::same_as<dyn::dtype> Type>
  any_tensor to(Type type, std::source_location where = std::source_location::current()) const;

  /// These pick or replace a part, as for `tensor`.
  template <class = void>
  any_tensor operator[](const index_item& item) const;
  template <class = void>
  any_tensor index(std::initializer_list<index_item> items,
                   std::source_location where = std::source_location::current()) const;
  template <class X>
  any_tensor& set(std::initializer_list<index_item> items, const X& value,
                  std::source_location where = std::source_location::current()) &;

 private:
  friend struct detail::access;
  detail::tensor_handle handle_;
};

}  // namespace dyn
