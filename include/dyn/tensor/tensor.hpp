// The tensor: a value, whose copies and views share elements until one of them is changed.
#pragma once

#include <dyn/core/any_tensor.hpp>
#include <dyn/core/refusal.hpp>
#include <dyn/tensor/absent_members.hpp>
#include <dyn/tensor/host.hpp>
#include <dyn/tensor/slice.hpp>
#include <dyn/trace/dispatch.hpp>
#include <initializer_list>
#include <source_location>
#include <span>
#include <vector>

namespace dyn {

namespace detail {

template <class X>
concept scalar_like = number<std::remove_cvref_t<X>> || std::same_as<std::remove_cvref_t<X>, sym_int>;

/// What an op can take.
template <class X>
concept operand_like = tensor_like<X> || scalar_like<X>;

template <class X, class T>
concept tensor_of = tensor_like<X> && std::same_as<element_of<X>, T>;

template <class X, class T>
concept tensor_not_of = tensor_like<X> && !cell_like<X> && !tensor_of<X, T>;

/// An Eigen matrix or array that owns its elements.
template <class X>
concept eigen_plain = std::same_as<X, typename X::PlainObject>;

/// Offers the kernel of the statement that `X` is the type of. Specialised for expressions.
template <class X>
struct statement_kernel {
  static void offer(const X& /*plain*/) {}
};

/// Ends a statement: its value becomes a plain handle.
template <tensor_like X>
tensor_handle settle(X&& x) {
  statement_kernel<std::remove_cvref_t<X>>::offer(x);
  if constexpr (cell_like<X> || std::is_lvalue_reference_v<X>)
    return access::whole(x);
  else
    return take_value(access::whole(x));
}

}  // namespace detail

/// An array of `T` with up to `max_rank` dimensions. Copying, slicing and transposing it take constant time,
/// and changing one tensor never changes another.
template <class T>
class tensor : public detail::absent::members {
  static_assert(element<T>,
                "dyn::tensor holds bool, uint8_t, uint16_t, int8_t to int64_t, float, double, dyn::half, "
                "dyn::bfloat16, or std::complex of float or double");

 public:
  using value_type = T;

  /// An empty tensor, of the shape [0]. A tensor that was moved from is one too.
  tensor() = default;
  /// From nested braces: `{{1, 2}, {3, 4}}`.
  tensor(std::initializer_list<detail::nested_list<T>> rows) : handle_(detail::from_nested_list<T>(rows)) {}
  tensor(const tensor&) = default;
  tensor(tensor&& other) noexcept : handle_(detail::take_value(other.handle_)) {}
  template <detail::tensor_of<T> X>
    requires(!std::same_as<std::remove_cvref_t<X>, tensor>)
  tensor(X&& x) : handle_(detail::settle(std::forward<X>(x))) {}  // NOLINT(google-explicit-constructor)
  ~tensor() = default;

  // Only a variable can be assigned.
  tensor& operator=(const tensor& other) & { return assign(other.handle_); }
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): in a trace, keeping the old value may allocate
  tensor& operator=(tensor&& other) & { return assign(detail::take_value(other.handle_)); }
  template <detail::tensor_of<T> X>
    requires(!std::same_as<std::remove_cvref_t<X>, tensor>)
  tensor& operator=(X&& x) & {
    return assign(detail::settle(std::forward<X>(x)));
  }

  /// Its sizes, one of them, their number and their product. None of these breaks a graph.
  dyn::shape shape() const { return sizes(); }
  std::int64_t size(std::int64_t dim) const { return shape()[dim]; }
  std::int64_t rank() const { return static_cast<std::int64_t>(sizes().size()); }
  std::int64_t numel() const { return detail::product(sizes()).value(); }
  static constexpr dyn::dtype dtype() { return dtype_of<T>; }
  static constexpr bool is_floating_point() { return detail::floating<T>; }
  /// Where its elements are. It does not break a graph.
  dyn::device device() const { return dyn::device(detail::known_device{detail::access::data(*this).device}); }

  /// The only element. Breaks a graph.
  T item(std::source_location where = std::source_location::current()) const {
    return detail::only_element<T>("item", detail::access::data(*this), where, ", or use to_vector");
  }
  /// Whether the only element is not zero. Breaks a graph.
  explicit operator bool() const {
    return detail::only_element<T>("a branch", detail::access::data(*this), {}, detail::elementwise_advice) !=
           T(0);
  }
  /// The elements, with the last dimension running fastest. Breaks a graph.
  std::vector<T> to_vector(std::source_location where = std::source_location::current()) const {
    return detail::all_elements<T>(*detail::read_elements("to_vector", detail::access::data(*this), where));
  }

  /// One position or a slice of the first dimension.
  tensor operator[](const index_item& item) const { return index({item}, {}); }
  /// A position or a slice for each of the first dimensions.
  tensor index(std::initializer_list<index_item> items,
               std::source_location where = std::source_location::current()) const {
    return index(std::span(items.begin(), items.size()), where);
  }
  tensor index(std::span<const index_item> items,
               std::source_location where = std::source_location::current()) const;

  /// Replaces what `index(items)` picks with `value`, a tensor that broadcasts to it or a scalar.
  template <detail::operand_like X>
  tensor& set(std::initializer_list<index_item> items, X&& value,
              std::source_location where = std::source_location::current()) & {
    return set(std::span(items.begin(), items.size()), std::forward<X>(value), where);
  }
  template <detail::operand_like X>
  tensor& set(std::span<const index_item> items, X&& value,
              std::source_location where = std::source_location::current()) &;

  /// These keep the tensor's shape and type, and reuse its buffer if nobody else holds it.
  template <detail::operand_like X>
  tensor& operator+=(X&& x) &;
  template <detail::operand_like X>
  tensor& operator-=(X&& x) &;
  template <detail::operand_like X>
  tensor& operator*=(X&& x) &;
  template <detail::operand_like X>
  tensor& operator/=(X&& x) &;

  /// Makes this handle a new leaf, whose later copies share its gradient, or with `false` untracks it.
  tensor& set_requires_grad(bool required = true);
  /// Whether it is a leaf, or was computed from one while gradients were on.
  bool requires_grad() const { return static_cast<bool>(handle_.past); }
  /// Adds this one element's gradient to each leaf that it was computed from, and frees what was saved.
  void backward() const { backward(std::nullopt); }
  /// A backward pass that starts from `gradient`, which has this tensor's shape. `retain_graph` keeps what
  /// was saved for another pass.
  void backward(const std::optional<tensor>& gradient, bool retain_graph = false) const;
  /// A leaf's gradient: zeros until a backward pass reaches it.
  tensor grad() const;
  /// Whether a backward pass has reached this leaf since `zero_grad`.
  bool has_grad() const;
  /// Drops a leaf's gradient.
  void zero_grad() const;
  /// Replaces a leaf's gradient with a tensor of the leaf's shape.
  void set_grad(const tensor& gradient) const;

  // Likely mistakes. None of these can be called.
  // NOLINTBEGIN(google-explicit-constructor)
  DYN_REFUSE_FOR(detail::tensor_not_of<T> X, "the element types differ; convert with dyn::cast<T>(t)",
                 tensor(const X&));
  DYN_REFUSE_FOR(detail::eigen_plain X,
                 "make a tensor of an array with dyn::from(array) or dyn::borrow(array)", tensor(const X&));
  DYN_REFUSE_FOR(std::integral Size, "for a tensor of these sizes, write dyn::zeros<T>({rows, columns})",
                 explicit tensor(Size, ...));
  DYN_REFUSE_FOR(detail::eigen_plain X,
                 "to get an Eigen array, write f.into(array, x) or dyn::to_eigen(t)", operator X() const);
  // For GCC, `volatile` keeps `array = t` from meaning Eigen's assignment of one number as well.
  DYN_REFUSE("a tensor is not a number: read one with t.item(), and write sin(t), not std::sin(t)",
             operator volatile T&() const);
  // NOLINTEND(google-explicit-constructor)
  DYN_REFUSE_FOR(class X, "this would change a temporary; for t[i] = value, write t.set({i}, value)",
                 void operator=(X&&) &&);
  DYN_REFUSE_FOR(detail::tensor_not_of<T> X, "the element types differ; convert with dyn::cast<T>(t)",
                 void operator=(const X&) &);
  DYN_REFUSE_FOR(detail::eigen_plain X,
                 "make a tensor of an array with dyn::from(array) or dyn::borrow(array)",
                 void operator=(const X&) &);
  DYN_REFUSE_FOR(detail::number X, "to fill a tensor, write t = dyn::full_like(t, value)",
                 void operator=(X) &);
#define DYN_REFUSE_UPDATE(sign)                                                                \
  DYN_REFUSE_FOR(class X, "this would change a temporary; write t.set({i}, t[i] " #sign " x)", \
                 void operator sign##=(X&&)&&);                                                \
  DYN_REFUSE_FOR(detail::eigen_plain X,                                                        \
                 "make a tensor of an array with dyn::from(array) or dyn::borrow(array)",      \
                 void operator sign##=(const X&)&)
  DYN_REFUSE_UPDATE(+);
  DYN_REFUSE_UPDATE(-);
  DYN_REFUSE_UPDATE(*);
  DYN_REFUSE_UPDATE(/);
#undef DYN_REFUSE_UPDATE
  DYN_REFUSE("for t(i, j), read t.index({i, j}) and write t.set({i, j}, value)",
             void operator()(const index_item&, ...) const);
  DYN_REFUSE("the number of elements is t.numel(), and one size is t.size(dim)", void size() const);

 private:
  friend struct detail::access;

  const detail::extents& sizes() const { return detail::access::data(*this).view.sizes; }
  tensor& assign(detail::tensor_handle value) {
    detail::assign(handle_, std::move(value));
    return *this;
  }

  detail::tensor_handle handle_;
};

/// A size that stays symbolic where the graph's sizes are. An op takes it wherever it takes a size or a
/// scalar.
template <detail::tensor_like X>
sym_int size_of(const X& t, std::int64_t dim) {
  return t.shape().symbolic(dim);
}

/// Exchanges two variables, whatever expressions they were made from.
template <detail::tensor_like A, detail::tensor_of<detail::element_of<A>> B>
void swap(A& a, B& b) {
  const tensor<detail::element_of<A>> first = a;
  a = b;
  b = first;
}

/// Breaks the graph here.
inline void graph_break(std::source_location where = std::source_location::current()) {
  detail::break_graph({"graph_break() was called"}, where, {.is_asked_for = true});
}

/// Computes the tensors now, which breaks the graph. After this, other threads can use them.
template <detail::tensor_like... X>
void eval(const X&... tensors) {
  (detail::statement_kernel<X>::offer(tensors), ...);
  detail::break_graph({"eval was called"}, {}, {.is_asked_for = true});
  (detail::share_with_threads(detail::access::data(tensors)), ...);
}

}  // namespace dyn
