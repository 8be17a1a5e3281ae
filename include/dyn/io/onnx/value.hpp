// What flows along the edges of an ONNX graph, and how its elements are read and made on the host.
#pragma once

#include <dyn/io/elements.hpp>
#include <dyn/trace/dispatch.hpp>
#include <memory>
#include <vector>

namespace dyn::detail::onnx {

/// A vector whose lengths come from a file, so a position is checked. A negative one counts from the end.
template <class T>
struct checked_list : std::vector<T> {
  using std::vector<T>::vector;

  std::int64_t length() const { return static_cast<std::int64_t>(this->size()); }
  T& operator[](std::int64_t at) { return this->data()[checked(at)]; }
  const T& operator[](std::int64_t at) const { return this->data()[checked(at)]; }
  /// The entries from `first`, short of `last`. Both may be negative, and are clamped.
  checked_list part(std::int64_t first, std::int64_t last = std::numeric_limits<std::int64_t>::max()) const {
    const auto clamped = [&](std::int64_t at) {
      return std::clamp<std::int64_t>(at < 0 ? at + length() : at, 0, length());
    };
    return {this->begin() + clamped(first), this->begin() + std::max(clamped(first), clamped(last))};
  }
  /// One list after the other.
  friend checked_list operator+(checked_list a, const checked_list& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }

 private:
  std::int64_t checked(std::int64_t at) const {
    if (at < -length() || at >= length())
      fail<shape_error>({"an input or an attribute has ", length(), " entries, so none at position ", at});
    return at < 0 ? at + length() : at;
  }
};

/// Sizes, axes and the like.
using integers = checked_list<sym_int>;

inline sym_int product_of(const integers& sizes) {
  sym_int all = 1;
  for (const sym_int size : sizes) all = all * size;
  return all;
}

class value;
using values = checked_list<value>;

/// A tensor, a sequence of tensors, or nothing, as an omitted input and an empty optional are.
class value {
 public:
  value() = default;
  explicit value(tensor_handle elements, bool known = false)
      : is_known(known), handle_(std::move(elements)) {}
  explicit value(const any_tensor& t, bool known = false)
      : value({ref<tensor_data>::share(&access::data(t)), access::whole(t).past}, known) {}
  static value sequence_of(values items) {
    value made;
    made.items_ = std::make_shared<const values>(std::move(items));
    return made;
  }

  /// Whether it follows from the file's constants and the inputs' sizes alone. Its elements are then on the
  /// host.
  bool is_known = false;
  /// If set, the value has this integer type, and each int64 of its tensor is the bits of a `sym_int`. That
  /// happens only while a graph is exported with dynamic sizes.
  std::optional<dtype> symbolic_type;

  explicit operator bool() const { return handle_.data || items_; }
  bool is_tensor() const { return static_cast<bool>(handle_.data); }
  const values& items() const {
    if (!items_) fail<error>({"an input must be a sequence, but is not"});
    return *items_;
  }
  const tensor_handle& handle() const {
    if (!is_tensor()) fail<error>({"an input must be a tensor, but is ", items_ ? "a sequence" : "absent"});
    return handle_;
  }

  dtype type() const { return symbolic_type.value_or(handle().data->type); }
  const extents& shape() const { return handle().data->view.sizes; }
  integers sizes() const { return {shape().begin(), shape().end()}; }
  std::int64_t rank() const { return static_cast<std::int64_t>(shape().size()); }
  sym_int count() const { return product(shape()); }
  /// Whether it has one element, whatever the sizes of the inputs.
  bool is_single() const { return same(count(), 1); }
  /// The position of an axis, which may count from the end. With `added`, it is among that many more axes.
  std::int64_t axis(sym_int given, std::int64_t added = 0) const {
    const std::int64_t all = rank() + added, at = given.value();
    if (at < -all || at >= all)
      fail<index_error>({"the axis ", at, " is out of range for a tensor of the shape ", shape()});
    return at < 0 ? at + all : at;
  }
  sym_int size(sym_int given) const { return shape()[static_cast<std::size_t>(axis(given))]; }

 private:
  tensor_handle handle_;
  std::shared_ptr<const values> items_;
};

/// A known tensor with these elements in row-major order.
template <element T>
value host_value(std::span<const T> elements, const integers& sizes) {
  ref<tensor_data> made = allocate_tensor(dtype_of<T>, dense(extents_of(dyn::shape(sizes))));
  std::copy(elements.begin(), elements.end(), reinterpret_cast<T*>(made->first_element()));
  return value(std::move(made), true);
}

/// A known tensor of int64, whose elements may be symbolic.
inline value host_value(const integers& elements, const integers& sizes) {
  std::vector<std::int64_t> words;
  for (const sym_int each : elements) words.push_back(symbol::word(simplest(each)));
  value made = host_value<std::int64_t>(words, sizes);
  if (!std::ranges::all_of(words, symbol::fits)) made.symbolic_type = dtype::int64;
  return made;
}

/// The elements on the host, in row-major order. That breaks the graph if they are not computed yet.
inline any_tensor in_memory(const value& x) {
  const tensor_data& data = *x.handle().data;
  const bool is_ready = data.pending.load(std::memory_order_acquire) == nullptr && !data.is_lost();
  return io::in_row_major(
      access::wrap<any_tensor>(is_ready ? on_host(data) : read_elements("an ONNX operator", data, {})));
}

/// The elements as `in_memory` gives them, converted to `T`.
template <class T>
checked_list<T> elements_of(const value& x) {
  const any_tensor packed = in_memory(x);
  const tensor_data& data = access::data(packed);
  checked_list<T> found(static_cast<std::size_t>(volume(data.view.sizes)));
  visit(data.type, [&]<class Stored>(Stored /*type*/) {
    const auto* stored = reinterpret_cast<const Stored*>(data.first_element());
    for (T& each : found) {
      if constexpr (std::integral<T> && floating<Stored>)  // `fmin` and `fmax` also take care of NaN
        each = static_cast<T>(std::fmin(std::fmax(static_cast<double>(*stored++), -0x1p62), 0x1p62));
      else
        each = static_cast<T>(*stored++);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    }
  });
  return found;
}

/// Larger numbers, with which a slice says "to the end", are cut to this, so that arithmetic on them is safe.
inline constexpr std::int64_t largest_integer = std::int64_t{1} << 60;

inline sym_int bounded(std::int64_t number) { return std::clamp(number, -largest_integer, largest_integer); }

inline integers integers_of(const value& x) {
  integers found;
  for (const std::int64_t word : elements_of<std::int64_t>(x))
    found.push_back(x.symbolic_type && !symbol::fits(word) ? std::bit_cast<sym_int>(word) : bounded(word));
  return found;
}

inline const value& require_single(const value& x) {
  if (x.count() != 1) fail<shape_error>({"an input must have one element, but has the shape ", x.shape()});
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter): it is used at once
}
inline sym_int integer_of(const value& x) { return integers_of(require_single(x))[0]; }
inline double real_of(const value& x) {
  return x.symbolic_type ? static_cast<double>(integer_of(x)) : elements_of<double>(require_single(x))[0];
}

}  // namespace dyn::detail::onnx
