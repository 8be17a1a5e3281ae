// Tensors that are computed from the positions of their elements, and so fuse with what reads them.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/pointwise/rounding.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/targets/cpu/inspect.hpp>
#include <optional>

namespace dyn {

namespace op {

struct eye {
  static constexpr std::string_view name = "eye";
  using attributes = detail::size_attributes;

  static bool is_matrix(const detail::op_use& use) { return use.attributes.size() == 2; }
  static constexpr detail::op_form form{
      .overload_types = dtypes::widest, .most_attributes = 2, .fits = &is_matrix};
  static constexpr auto infer = &detail::given_sizes;

  template <class T>
  static any_tensor define(std::span<const any_tensor> /*none*/, detail::attribute_values sizes) {
    using positions = tensor<detail::later<std::int64_t, T>>;
    const sym_int column[] = {sizes[0], 1};
    const positions rows = detail::viewed<reshape>(detail::count_from<positions>(0, sizes[0]), column);
    const auto on_diagonal = rows == detail::count_from<positions>(0, sizes[1]);
    return dyn::cast<T>(on_diagonal);
  }
};

/// Its operands are the two ends.
struct linspace {
  static constexpr std::string_view name = "linspace";
  using attributes = detail::size_attributes;
  static constexpr detail::op_form form{
      .types = dtypes::numbers, .overload_types = dtypes::widest, .operands = {takes::number, takes::number}};
  static constexpr auto infer = &detail::given_sizes;

  template <class T>
  static constexpr void amend(detail::op_info& info) {
    info.scalar_types[0] = info.scalar_types[1] = dtype::float64;
  }

  /// Each half counts from its own end, so both ends are exact.
  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values sizes) {
    using wide = detail::later<double, T>;
    const auto number = [](sym_int size) -> tensor<wide> {
      return dyn::cast<wide>(detail::size_tensor(size));
    };
    // The distance between the ends may overflow, while half of it does not.
    const tensor<wide> gain = dyn::where(dyn::isinf(in[1].as<wide>() - in[0].as<wide>()), wide{2}, wide{1});
    const tensor<wide> start = in[0].as<wide>() / gain, stop = in[1].as<wide>() / gain;
    const tensor<wide> last = number(detail::max_of(sizes[0] - 1, 1));
    const tensor<wide> middle = number(detail::max_of(sizes[0] / 2, 1));
    const tensor<wide> step = (stop - start) / last;
    const auto i = detail::count_from<tensor<wide>>(0, sizes[0]);
    const tensor<wide> values = dyn::where(i < middle, start + i * step, stop - (last - i) * step);
    return dyn::cast<T>(values * gain);
  }
};

struct one_hot {
  static constexpr std::string_view name = "one_hot";
  DYN_ATTRIBUTES(attributes, (attr::size, num_classes));
  static constexpr detail::op_form form{
      .types = dtypes::indices, .operands = {takes::exact}, .has_own_result = true};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::check_rank(name, shapes[0]->size() + 1);
    return detail::with_dim(*shapes[0], shapes[0]->size(), attributes::of(values).num_classes());
  }

  template <class T, class Index>
  static constexpr void amend(detail::op_info& info) {
    info.check = &check<Index>;
  }

  template <class T, class Index>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    const tensor<Index> classes = dyn::unsqueeze(in[0].as<Index>(), -1);
    return dyn::cast<T>(classes == detail::count_from<tensor<T>>(0, attributes::of(values).num_classes()));
  }

 private:
  template <class Index>
  static void check(const detail::op_info& /*op*/, const detail::array_ref& classes,
                    detail::span<const std::int64_t> values) {
    detail::inspect_elements<Index>(
        classes, [count = attributes::of(values).num_classes().value()](std::int64_t value) {
          if (value < 0 || value >= count)
            detail::fail<index_error>({"one_hot: the class ", value, " is out of range for ", count,
                                       " classes; classes count from 0"});
        });
  }
};

}  // namespace op

namespace detail {
template <class T>
inline constexpr overload_set overloads<op::one_hot, T> = {composite_info<op::one_hot, std::int64_t, T>};
}  // namespace detail

/// `n` rows of `m` columns, by default `n`, with 1 on the diagonal and 0 elsewhere.
template <element T = float>
tensor<T> eye(sym_int n, std::optional<sym_int> m = std::nullopt,
              std::source_location where = std::source_location::current()) {
  const sym_int sizes[] = {n, m.value_or(n)};
  return detail::apply_op<tensor<T>>(detail::composite_info<op::eye, T>, {}, sizes, where);
}

/// `steps` evenly spaced values from `start` to `stop`, both included.
template <element T = float, detail::scalar_like Start, detail::scalar_like Stop>
tensor<T> linspace(Start start, Stop stop, sym_int steps,
                   std::source_location where = std::source_location::current()) {
  static_assert(!std::same_as<T, bool>, "dyn::linspace: the element type must be a number, not bool");
  // As in PyTorch, the ends of a range of integers lose their fractions first.
  using end_type = std::conditional_t<std::integral<T>, T, double>;
  const auto end_at = [](auto value) {
    return detail::scalar_operand(static_cast<double>(detail::convert_scalar<end_type>("linspace", value)));
  };
  return detail::apply_op<tensor<T>>(detail::composite_info<op::linspace, T>, {end_at(start), end_at(stop)},
                                     {&steps, 1}, where);
}

/// Adds a last axis of `num_classes`, with 1 at each element's class and 0 elsewhere. With -1 there is one
/// more class than the largest, which breaks a graph.
template <detail::tensor_like X>
expr<std::int64_t, op::one_hot, detail::absorbed<X>> one_hot(
    X&& x, sym_int num_classes = -1, std::source_location where = std::source_location::current()) {
  using index = detail::element_of<X>;
  static_assert(detail::one_of<index, std::int32_t, std::int64_t>,
                "dyn::one_hot needs a tensor of int32 or int64; convert it with dyn::cast<std::int64_t>");
  const detail::operand classes = detail::tensor_operand(std::forward<X>(x));
  if (detail::same(num_classes, -1)) {
    if (detail::volume(classes.tensor->view.sizes) == 0)
      detail::fail<shape_error>({"one_hot: an empty tensor has no largest class; give num_classes"});
    std::int64_t largest = 0;
    detail::inspect_elements<index>(
        detail::read_elements("one_hot without num_classes", *classes.tensor, where)->elements(),
        [&](std::int64_t value) { largest = std::max(largest, value); });
    num_classes = std::min(largest, max_elements) + 1;
  }
  return detail::apply_op<expr<std::int64_t, op::one_hot, detail::absorbed<X>>>(
      detail::composite_info<op::one_hot, std::int64_t, index>, {classes}, {&num_classes, 1}, where);
}

DYN_OVERRIDABLE(one_hot)

}  // namespace dyn
