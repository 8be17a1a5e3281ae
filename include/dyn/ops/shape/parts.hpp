// Picking part of a tensor, and replacing part of one.
#pragma once

#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/views.hpp>
#include <iterator>

namespace dyn {

namespace op {

/// Picks part of a tensor. For each of the first dimensions, its attributes say whether that is kept whole,
/// sliced or dropped, and give the slice, which is in bounds.
struct index {
  static constexpr std::string_view name = "index";
  enum mode : std::uint8_t { whole, sliced, dropped };
  DYN_ATTRIBUTES(attributes, (attr::choice<dropped>, mode), (attr::offset, start), (attr::size, size),
                 (attr::signed_size, step));

  static bool stays_inside(const detail::op_use& use) {
    using detail::max_of, detail::min_of;
    if (attributes::rounds(use.attributes) > use.rank()) return false;
    for (std::size_t d = 0; d < attributes::rounds(use.attributes); ++d) {
      const auto item = attributes::of(use.attributes, d);
      const sym_int start = item.start(), count = item.size(), step = item.step(), size = (*use.shapes[0])[d];
      if (item.mode() != sliced && (count != 1 || step != 1)) return false;
      if (item.mode() == whole ? start != 0 : start < 0 || start > size) return false;
      if (item.mode() == whole) continue;
      const sym_int last = start + (count - 1) * step;
      const sym_int overshoot = max_of(max_of(start, last) - (size - 1), -last);
      if (step == 0 || min_of(count, overshoot) > 0) return false;
      // Nothing else bounds the step of a lone element, and it is multiplied by a stride.
      if (!detail::same(step, 1) && min_of(max_of(step, -step) - 1, 2 - count) > 0) return false;
    }
    return true;
  }
  static constexpr detail::op_form form{
      .operands = {takes::exact}, .most_attributes = 4 * max_rank, .fits = &stays_inside};

  static bool view(detail::layout& view, detail::attribute_values values) {
    detail::dim_set gone = 0;
    for (std::size_t d = 0; d < attributes::rounds(values); ++d) {
      const auto item = attributes::of(values, d);
      if (item.mode() == whole) continue;
      gone |= item.mode() == dropped ? detail::dim_bit(d) : 0;
      view.sizes[d] = item.size();
      if (detail::same(view.strides[d], 0)) continue;  // as they all are when only the sizes are wanted
      view.offset = view.offset + item.start() * view.strides[d];
      view.strides[d] = view.strides[d] * item.step();
    }
    if (gone != 0) view = detail::without_dims(view, gone);
    return true;
  }
};

/// Its attributes are those of `index`.
struct set {
  static constexpr std::string_view name = "set";
  static constexpr detail::op_form form{.operands = {takes::exact, takes::value},
                                        .most_attributes = 4 * max_rank,
                                        .fits = &index::stays_inside};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents part = detail::viewed_sizes(op, shapes, values);
    if (!detail::broadcasts_to(*shapes[1], part)) {
      detail::fail<shape_error>({"set: a value of the shape ", *shapes[1],
                                 " does not broadcast to the part picked, ", part,
                                 "; reshape the value, or pick another part"});
    }
    return *shapes[0];
  }
};

}  // namespace op

namespace detail {

inline constexpr const char* index_advice = "; count from 0 at the start, or from -1 at the end";

/// Index items, checked against a shape and put as the attributes of `op::index`.
class index_attributes {
 public:
  index_attributes(std::string_view op, const extents& sizes, std::span<const index_item> items)
      : rank_(sizes.size()) {
    if (items.size() > sizes.size())
      fail<index_error>({op, ": ", items.size(), " indices are too many for the shape ", sizes,
                         "; give at most one for each axis"});
    for (std::size_t d = 0; d < items.size(); ++d) {
      const sym_int size = sizes[d];
      if (const std::optional<sym_int>& position = items[d].position) {
        if (*position < -size || *position >= size) {
          fail<index_error>({op, ": the index ", *position, " is out of range for axis ", d, " of the shape ",
                             sizes, index_advice});
        }
        add(op::index::dropped, *position < 0 ? *position + size : *position, 1, 1);
        --rank_;
      } else {
        add_slice(op, items[d].range, size);
      }
    }
  }

  attribute_values values() const { return {values_, count_}; }
  /// The rank of the part picked.
  std::size_t rank() const { return rank_; }

 private:
  void add(op::index::mode mode, sym_int start, sym_int size, sym_int step) {
    for (const sym_int value : {sym_int(std::int64_t{mode}), start, size, step}) values_[count_++] = value;
  }

  /// Adds a slice with a step of 1 without symbolic arithmetic, which is slower. Returns false if it has a
  /// symbol.
  bool add_plain_run(const slice& range, sym_int size) {
    const sym_int first = range.start.value.value_or(0), last = range.stop.value.value_or(size);
    if (size.is_symbolic() || first.is_symbolic() || last.is_symbolic() || range.step.is_symbolic())
      return false;
    const auto within = [&](std::int64_t bound) {
      return std::clamp<std::int64_t>(bound < 0 ? bound + hint(size) : bound, 0, hint(size));
    };
    const std::int64_t start = within(hint(first)), count = within(hint(last)) - start;
    add(op::index::sliced, count > 0 ? start : 0, std::max<std::int64_t>(count, 0), 1);
    return true;
  }

  void add_slice(std::string_view op, const slice& range, sym_int size) {
    if (range.step == 0) fail<index_error>({op, ": a slice's step is 0; use a positive or a negative one"});
    if (!range.start.value && !range.stop.value && range.step == 1) return add(op::index::whole, 0, 1, 1);
    if (same(range.step, 1) && add_plain_run(range, size)) return;
    const bool forwards = range.step > 0;
    const sym_int lowest = forwards ? 0 : -1;
    const auto within = [&](const slice::bound& bound, bool is_high) {
      if (!bound.value) return is_high ? lowest + size : lowest;
      return min_of(max_of(*bound.value < 0 ? *bound.value + size : *bound.value, lowest), lowest + size);
    };
    const sym_int start = within(range.start, !forwards);
    const sym_int stop = within(range.stop, forwards);
    const sym_int span = forwards ? stop - start : start - stop;
    // The two tests below would be guards, which keep an exported graph from its smallest sizes.
    if (span.is_symbolic() && (same(range.step, 1) || same(range.step, -1)))
      return add(op::index::sliced, max_of(start, 0), max_of(span, 0), range.step);
    if (span <= 0) return add(op::index::sliced, 0, 0, 1);
    const sym_int count = (span - 1) / (forwards ? range.step : -range.step) + 1;
    // A lone element's step could overflow a stride.
    add(op::index::sliced, start, count, count == 1 ? 1 : range.step);
  }

  sym_int values_[op::index::attributes::count() * max_rank];
  std::size_t count_ = 0;
  std::size_t rank_;
};

template <class T, class Value>
inline constexpr op_info set_info{.name = op::set::name,
                                  .kind = op_kind::update,
                                  .result = dtype_of<T>,
                                  .attributes = specs_of<op::index::attributes>,
                                  .infer = &op::set::infer,
                                  .scalar_types = {dtype_of<T>, dtype_of<T>},
                                  .promote = {nullptr, cast_between<T, Value>()},
                                  .view = &op::index::view,
                                  .derivative = derivative_for<op::set, T>()};

template <class T>
inline constexpr overload_set overloads<op::set, T> = {set_info<T, T>};

/// Like `wrap_dim`, for an op that needs the axis to exist.
inline std::size_t axis_to_cut(std::string_view op, std::int64_t dim, const extents& sizes) {
  if (sizes.empty())
    fail<index_error>({op, ": a tensor of rank 0 has no axis ", dim, "; unsqueeze it first"});
  return wrap_dim(op, dim, sizes.size());
}

/// Applies a composite that takes one tensor and keeps its type.
template <class Op, class X>
op_expr<Op, X> rearranged(X&& x, attribute_values attributes, location where) {
  return apply_op<op_expr<Op, X>>(composite_info<Op, element_of<X>>, {tensor_operand(std::forward<X>(x))},
                                  attributes, where);
}

/// The attributes of `op::index` that pick `size` elements along `dim`, from `start`. They must be in bounds.
class part_along {
 public:
  part_along(std::size_t dim, sym_int start, sym_int size, op::index::mode mode = op::index::sliced) {
    for (std::size_t d = 0; d < dim; ++d) add({std::int64_t{op::index::whole}, 0, 1, 1});
    add({std::int64_t{mode}, start, size, 1});
  }
  /// Picks `sizes[d]` elements from `starts[d]` along every axis `d`.
  part_along(const extents& starts, const extents& sizes) {
    for (std::size_t d = 0; d < sizes.size(); ++d)
      add({std::int64_t{op::index::sliced}, starts[d], sizes[d], 1});
  }
  attribute_values values() const { return {values_, count_}; }

 private:
  void add(std::initializer_list<sym_int> item) {
    for (const sym_int value : item) values_[count_++] = value;
  }

  sym_int values_[op::index::attributes::count() * max_rank];
  std::size_t count_ = 0;
};

template <erased Tensor>
Tensor narrowed(const Tensor& x, std::size_t dim, sym_int start, sym_int size) {
  return viewed<op::index>(x, part_along(dim, start, size).values());
}

/// `base`, with `value` in the part that the attributes of `op::index` pick.
template <erased Tensor>
Tensor with_part(Tensor base, attribute_values part, const Tensor& value) {
  const op_info& set = overload_for<later<op::set, Tensor>>(base.dtype());
  return apply_op<Tensor>(set, {tensor_operand(std::move(base)), tensor_operand(value)}, part, {});
}

/// `compute(gradients...)` at their element type, which is `float` or `double`.
template <class Compute, erased... Tensors>
any_tensor on_gradients(Compute compute, const Tensors&... gradients) {
  if (((gradients.dtype() == dtype::float64) && ...)) return compute(gradients.template as<double>()...);
  return compute(gradients.template as<float>()...);
}

template <erased Tensor>
Tensor add_gradients(const Tensor& a, const Tensor& b) {
  return on_gradients([](const auto& x, const auto& y) { return x + y; }, a, b);
}

/// Defined in joins.hpp.
template <erased Tensor>
Tensor assemble_parts(const extents& sizes, span<const gradient_part> parts);

template <>
struct derivative<op::index> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    step.give_part(step.grad<Tensor>(), &assemble_parts<Tensor>);
  }
};

template <>
struct derivative<op::set> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    // The product copies the part out, so that the rest can be cleared in place: n updates then cost n parts.
    const auto copy = []<class T>(const tensor<T>& part) { return part * T{1}; };
    if (step.wants(1))
      step.give(1, on_gradients(copy, viewed<op::index>(step.grad<Tensor>(), step.attributes)));
    if (!step.wants(0)) return;
    Tensor g = step.grad<Tensor>();
    const Tensor zero = zeros_as(g, {});
    step.give(0, with_part(std::move(g), step.attributes, zero));
  }
};

}  // namespace detail

template <class T>
tensor<T> tensor<T>::index(std::span<const index_item> items, std::source_location where) const {
  return detail::apply_view<op::index>(*this, detail::index_attributes("index", sizes(), items).values(),
                                       where);
}

template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::set(std::span<const index_item> items, X&& value, std::source_location where) & {
  const detail::index_attributes part("set", sizes(), items);
  if constexpr (detail::tensor_like<X>) {
    // As in PyTorch, a value may have more dimensions than the part if the extra ones have the size 1.
    const detail::extents& given = detail::sizes_of(value);
    const detail::dim_set extra = detail::first_dims(given.size() - std::min(given.size(), part.rank()));
    if (extra != 0 && detail::unit_dims(given, extra) == extra) {
      using plain = tensor<detail::element_of<X>>;
      const sym_int attributes[] = {extra};
      return set(items,
                 plain(detail::apply_view<op::squeeze>(plain(std::forward<X>(value)), attributes, where)),
                 where);
    }
  }
  if constexpr (std::same_as<std::remove_cvref_t<X>, sym_int>) {
    if (value.is_symbolic()) return set(items, detail::symbolic_scalar<T>(value), where);
  }
  detail::operand base = detail::tensor_operand(*this);
  base.expiring = true;
  if constexpr (detail::tensor_like<X>) {
    return detail::update_with(
        *this, detail::apply_op<tensor>(detail::set_info<T, detail::element_of<X>>,
                                        {base, detail::tensor_operand(std::forward<X>(value))}, part.values(),
                                        where));
  } else {
    return detail::update_with(
        *this,
        detail::apply_op<tensor>(detail::set_info<T, T>,
                                 {base, detail::scalar_operand(detail::convert_scalar<T>("set", value))},
                                 part.values(), where));
  }
}

}  // namespace dyn
