// Puts a border round a tensor, or cuts one off.
#pragma once

#include <dyn/ops/shape/repeats.hpp>

namespace dyn {

namespace op {

/// It has all three attributes for each padded axis, from the last one backwards. Its operands are the input
/// and the value.
struct pad {
  static constexpr std::string_view name = "pad";
  enum mode : std::uint8_t { constant, reflect, replicate, circular };
  static constexpr std::string_view modes[] = {"constant", "reflect", "replicate", "circular"};
  static constexpr detail::attribute_spec attributes[] = {
      attr::choice("mode", circular), attr::signed_size("before"), attr::signed_size("after")};

  static bool has_one_mode(const detail::op_use& use) {
    for (std::size_t k = 0; k < use.attributes.size(); k += 3) {
      if (use.attributes[k] != use.attributes[0]) return false;
    }
    return use.attributes.size() / 3 <= use.rank();
  }
  static constexpr detail::op_form form{
      .operands = {takes::tensor, takes::scalar}, .most_attributes = 3 * max_rank, .fits = &has_one_mode};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::extents sizes = *shapes[0];
    for (std::size_t d = sizes.size(); !values.empty(); values = values.subspan(3)) {
      const sym_int size = sizes[--d];
      const auto how = static_cast<std::size_t>(values[0]);
      const auto refuse = [&](const char* problem) {
        detail::fail<shape_error>({"pad: the ", modes[how], " padding (", values[1], ", ", values[2],
                                   ") does not fit axis ", d, " of the shape ", *shapes[0], ": ", problem});
      };
      const sym_int kept = size + detail::min_of(values[1], 0) + detail::min_of(values[2], 0);
      const sym_int widest = detail::max_of(detail::max_of(values[1], values[2]), 0);
      sizes[d] = size + values[1] + values[2];
      if ((how == constant || how == circular ? kept : sizes[d]) < 0)
        refuse("it removes more elements than there are");
      if (how == reflect && widest >= detail::max_of(size, 1)) refuse("each side must be less than the size");
      if (how == replicate && size == 0 && widest > 0) refuse("there is no element to repeat");
      if (how == circular && widest > kept) refuse("it may wrap around only once");
    }
    return sizes;
  }

  template <class T>
  static constexpr void amend(detail::op_info& info) {
    info.scalar_types[1] = dtype_of<T>;
  }

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    tensor<T> x = in[0].as<T>();
    if (!values.empty() && values[0] == std::int64_t{constant}) return inside(x, in[1].as<T>(), values);
    for (std::size_t d = detail::sizes_of(x).size(); !values.empty(); values = values.subspan(3))
      x = extended(x, --d, static_cast<mode>(values[0].value()), values[1], values[2]);
    return x;
  }

 private:
  template <class T>
  static tensor<T> cropped(const tensor<T>& x, std::size_t dim, sym_int before, sym_int after) {
    const sym_int first = detail::max_of(-before, 0);
    const sym_int size = detail::sizes_of(x)[dim];
    const sym_int kept = size - first - detail::max_of(-after, 0);
    return detail::same(kept, size) ? x : detail::narrowed(x, dim, first, kept);
  }

  template <class T>
  static tensor<T> inside(tensor<T> x, const tensor<T>& value, detail::attribute_values values) {
    detail::extents sizes = detail::sizes_of(x);
    detail::extents starts(sizes.size(), 0);
    for (std::size_t d = sizes.size(); !values.empty(); values = values.subspan(3)) {
      x = cropped(x, --d, values[1], values[2]);
      starts[d] = detail::max_of(values[1], 0);
      sizes[d] = sizes[d] + values[1] + values[2];
    }
    return detail::with_part(detail::viewed<expand>(value, detail::as_attributes(sizes)),
                             detail::part_along(starts, detail::sizes_of(x)).values(), x);
  }

  /// As in PyTorch, a circular border is taken from what negative padding leaves, and the others from it all.
  template <class T>
  static tensor<T> extended(tensor<T> x, std::size_t dim, mode how, sym_int before, sym_int after) {
    if (how == circular) x = cropped(x, dim, before, after);
    const sym_int size = detail::sizes_of(x)[dim];
    const auto border = [&](sym_int padding, bool leads) {
      const sym_int width = detail::max_of(padding, 0);
      if (how == circular) return detail::narrowed(x, dim, leads ? size - width : 0, width);
      const sym_int axis[] = {detail::dim_bit(dim)};
      if (how == reflect)
        return detail::viewed<flip>(detail::narrowed(x, dim, leads ? 1 : size - 1 - width, width), axis);
      detail::extents sizes = detail::sizes_of(x);
      sizes[dim] = width;
      return detail::viewed<expand>(detail::narrowed(x, dim, leads ? 0 : size - 1, 1),
                                    detail::as_attributes(sizes));
    };
    if (before > 0 || after > 0)
      x = detail::joined_along<T>(dim, {border(before, true), x, border(after, false)});
    return how == circular ? x : cropped(x, dim, before, after);
  }
};

}  // namespace op

/// Adds elements before and after the last axis, then the one before it, and so on: `{left, right, top,
/// bottom}`. A negative amount removes them. The mode is "constant", which fills with `value` or 0,
/// "reflect", "replicate" or "circular".
template <detail::tensor_like X, class Value = std::nullopt_t>
  requires detail::scalar_like<Value> || std::same_as<Value, std::nullopt_t>
detail::op_expr<op::pad, X> pad(X&& x, const detail::amounts& padding, std::string_view mode = "constant",
                                [[maybe_unused]] Value value = std::nullopt,
                                std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  const auto how = std::find(std::begin(op::pad::modes), std::end(op::pad::modes), mode) - op::pad::modes;
  if (how > op::pad::circular)
    detail::fail<error>(
        {"pad: there is no mode \"", mode, R"("; use "constant", "reflect", "replicate" or "circular")"});
  if (padding.size() % 2 != 0 || padding.size() / 2 > detail::sizes_of(x).size()) {
    detail::fail<shape_error>({"pad: ", padding.size(), " amounts do not fit the shape ", detail::sizes_of(x),
                               "; give two for each padded axis, from the last axis backwards"});
  }
  T fill(0);
  if constexpr (detail::scalar_like<Value>) fill = detail::convert_scalar<T>("pad", value);
  if (how != op::pad::constant && fill != T(0))
    detail::fail<error>({"pad: the mode \"", mode, R"(" takes no value; leave it out, or use "constant")"});
  sym_int attributes[3 * max_rank];
  const std::size_t count = padding.size() / 2 * 3;
  for (std::size_t i = 0; i < count; ++i) attributes[i] = i % 3 == 0 ? how : padding[i / 3 * 2 + i % 3 - 1];
  return detail::apply_op<detail::op_expr<op::pad, X>>(
      detail::composite_info<op::pad, T>,
      {detail::tensor_operand(std::forward<X>(x)), detail::scalar_operand(fill)}, {attributes, count}, where);
}

DYN_OVERRIDABLE_WITH(pad, detail::amounts)

}  // namespace dyn
