// The arguments that convolution, pooling and interpolation share, and the checks on them.
#pragma once

#include <dyn/ops/composite.hpp>
#include <dyn/targets/cpu/image/view.hpp>
#include <initializer_list>
#include <optional>

namespace dyn::detail {

/// One value for all the axes of an image, or one for each: `2`, `{2, 1}` or a range. `std::nullopt` leaves
/// all of them unset, or in braces, one.
template <class Value>
class per_axis {
 public:
  per_axis() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  per_axis(std::nullopt_t /*unset*/) {}
  template <std::convertible_to<Value> One>
    requires(!std::same_as<One, bool>)
  per_axis(One value) : values_(1, std::optional<Value>(value)) {}
  DYN_REFUSE_FLAG(per_axis);
  per_axis(std::initializer_list<std::optional<Value>> values) { append(values); }
  template <class Range>
    requires requires(const Range& range) {
      { *std::begin(range) } -> std::convertible_to<Value>;
      requires !std::convertible_to<Range, std::string_view>;
    }
  per_axis(const Range& values) {
    append(values);
  }
  // NOLINTEND(google-explicit-constructor)

  bool is_set() const { return !values_.empty(); }

  /// The value for each of `count` axes. An unset one comes from `fallback`, and is an error without it.
  per_dim<Value> spread(std::string_view op, std::string_view what, std::size_t count,
                        const Value* fallback = nullptr) const {
    if (values_.size() > 1 && values_.size() != count) {
      fail<shape_error>({op, ": ", what, " has ", values_.size(), " values for ", count,
                         " axes; give one for all, or one for each"});
    }
    per_dim<Value> all;
    for (std::size_t d = 0; d < count; ++d) {
      const std::optional<Value>& value = values_[values_.size() > 1 ? d : 0];
      if (!value && fallback == nullptr) fail<shape_error>({op, ": ", what, " is missing; give a number"});
      all.push_back(value ? *value : fallback[d]);
    }
    return all;
  }

 private:
  template <class Range>
  void append(const Range& values) {
    for (const auto& value : values) {
      check_rank("a list of sizes", values_.size() + 1);
      values_.push_back(value);
    }
  }

  per_dim<std::optional<Value>> values_;
};

using axis_sizes = per_axis<sym_int>;

/// The attributes of an op on windows, gathered from its arguments.
class window_attributes {
 public:
  explicit window_attributes(std::string_view op) : op_(op) {}

  void add(sym_int value) { values_[count_++] = value; }

  /// Adds an argument's value for each of `axes` axes. Each must be at least `least`.
  void add(std::string_view what, const axis_sizes& argument, std::size_t axes, std::int64_t least,
           const sym_int* fallback = nullptr) {
    const extents values = argument.spread(op_, what, axes, fallback);
    for (const sym_int value : values) {
      if (value.value() < least || value > max_window)
        fail<shape_error>(
            {op_, ": ", what, " is ", values, ", but must be from ", least, " to ", max_window});
      add(value);
    }
  }

  attribute_values all() const { return {values_, count_}; }

 private:
  std::string_view op_;
  sym_int values_[12];
  std::size_t count_ = 0;
};

/// Throws unless `sizes` are those of an image with `axes` axes or of a batch of them. Only a batch may be
/// empty.
inline void check_images(std::string_view op, const extents& sizes, std::size_t axes) {
  if (sizes.size() != axes + 1 && sizes.size() != axes + 2) {
    fail<shape_error>({op, ": the input has the shape ", sizes, ", but must be [batch, channels, ",
                       axes == 1 ? "length" : "height, width", "], with or without the batch"});
  }
  if (std::find(sizes.end() - axes - 1, sizes.end(), 0) != sizes.end())
    fail<shape_error>({op, ": the input has the shape ", sizes, ", but only its batch may be empty"});
}

inline bool holds_images(const op_use& use) {
  check_images(use.op.name, *use.shapes[0], 2);
  return true;
}

/// An op that runs a kernel on `Compute`. Its first `tensors` operands, and its result, hold `T`.
template <class Op, class T, class Compute = widened<T>>
constexpr op_info image_op_info(std::size_t tensors, decltype(op_info::run) run,
                                decltype(op_info::scratch) scratch = nullptr) {
  op_info info{.name = Op::name,
               .kind = op_kind::external,
               .result = dtype_of<T>,
               .attributes = specs_of<typename Op::attributes>,
               .infer = &Op::infer,
               .demote = cast_between<T, Compute>(),
               .computed = dtype_of<Compute>,
               .run = run,
               .scratch = scratch,
               .keeps_order = true,
               .derivative = derivative_for<Op, T>()};
  for (std::size_t k = 0; k < tensors; ++k) info.promote[k] = cast_between<Compute, T>();
  return info;
}

}  // namespace dyn::detail
