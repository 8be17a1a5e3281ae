// Views, joins and gathers on the values of an ONNX graph. An axis may count from the end.
#pragma once

#include <dyn/io/onnx/arithmetic.hpp>

namespace dyn::detail::onnx {

/// One size may be -1.
inline value reshape(const value& x, const integers& sizes) {
  const extents wanted = resolve_sizes("reshape", x.shape(), extents_of(dyn::shape(sizes)));
  return same(wanted, x.shape()) ? x : call("reshape", {x}, {wanted.begin(), wanted.end()});
}
inline value flat(const value& x) { return reshape(x, {x.count()}); }

/// The sizes that two shapes broadcast to.
inline integers broadcast(const integers& a, const integers& b) {
  extents sizes = extents_of(dyn::shape(a));
  const extents other = extents_of(dyn::shape(b));
  if (!broadcast_with(sizes, other))
    fail<shape_error>({"the shapes ", extents_of(dyn::shape(a)), " and ", other, " do not broadcast"});
  return {sizes.begin(), sizes.end()};
}
inline value expand(const value& x, const integers& sizes) {
  return same(extents_of(dyn::shape(sizes)), x.shape()) ? x : call("expand", {x}, sizes);
}

inline value permute(const value& x, const integers& order) { return call("permute", {x}, order); }
inline value transpose(const value& x, sym_int a, sym_int b) {
  return x.axis(a) == x.axis(b) ? x : call("transpose", {x}, {x.axis(a), x.axis(b)});
}
inline value move_axis(const value& x, sym_int from, sym_int to) {
  if (x.axis(from) == x.axis(to)) return x;
  integers order;
  for (std::int64_t d = 0; d < x.rank(); ++d) {
    if (d != x.axis(from)) order.emplace_back(d);
  }
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return permute(x, order);
}
inline value flip(const value& x, sym_int axis) { return call("flip", {x}, {axis_set(x, {axis})}); }
inline value unsqueeze(const value& x, sym_int axis) {
  check_rank("unsqueeze", x.shape().size() + 1);
  return call("unsqueeze", {x}, {x.axis(axis, 1)});
}
inline value squeeze(const value& x, sym_int axis) { return call("squeeze", {x}, {axis_set(x, {axis})}); }

/// A vector as a tensor of this rank, along one of its axes.
inline value along(const value& vector, std::int64_t axis, std::int64_t rank) {
  integers sizes(static_cast<std::size_t>(rank), 1);
  sizes[axis] = vector.count();
  return reshape(vector, sizes);
}

/// As `tensor::index`.
inline value pick(const value& x, std::span<const index_item> items) {
  const index_attributes part("index", x.shape(), items);
  const term whole[] = {x};
  return apply_named("index", whole, part.values(), x.type());
}
/// A position or a slice along one axis.
inline value pick(const value& x, sym_int axis, const index_item& item) {
  std::vector<index_item> items(static_cast<std::size_t>(x.axis(axis)), slice());
  items.push_back(item);
  return pick(x, items);
}
inline value narrow(const value& x, sym_int axis, sym_int start, sym_int length) {
  if (same(start, 0) && same(length, x.size(axis))) return x;
  if (start < 0 || length < 0 || start + length > x.size(axis)) {
    fail<shape_error>({"axis ", axis, " of the shape ", x.shape(), " does not have ", length,
                       " elements from position ", start});
  }
  return pick(x, axis, slice(start, start + length));
}
/// Part `k` of `parts` equal ones.
inline value chunk(const value& x, sym_int axis, std::int64_t k, std::int64_t parts) {
  if (x.size(axis) % parts != 0)
    fail<shape_error>(
        {"axis ", axis, " of the shape ", x.shape(), " cannot be cut into ", parts, " equal parts"});
  return narrow(x, axis, x.size(axis) / parts * k, x.size(axis) / parts);
}

inline value concat(const values& parts, sym_int axis) {
  const std::int64_t at = parts[0].axis(axis);
  for (const value& part : parts) require_one_type(parts[0], part);
  return parts.size() == 1 ? parts[0] : call("cat", std::vector<term>(parts.begin(), parts.end()), {at});
}
inline value stack(values parts, sym_int axis) {
  for (value& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

/// Pads the last axes, one for each entry of `before` and `after`. A negative entry crops.
inline value pad(const value& x, const integers& before, const integers& after, term fill = 0,
                 pad_mode how = pad_mode::constant) {
  integers borders;
  std::size_t needed = 0;
  for (std::int64_t back = 1; back <= before.length(); ++back) {
    borders.insert(borders.end(), {static_cast<std::int64_t>(how), before[-back], after[-back]});
    if (!same(before[-back], 0) || !same(after[-back], 0)) needed = borders.size();
  }
  borders.resize(needed);
  return needed == 0 ? x : call("pad", {x, fill}, borders);
}
/// Pads one axis with a constant. A negative amount crops.
inline value pad_axis(const value& x, sym_int axis, sym_int before, sym_int after, term fill = 0) {
  const integers others(static_cast<std::size_t>(x.rank() - x.axis(axis) - 1), 0);
  return pad(x, integers{before} + others, integers{after} + others, fill);
}

/// Indices as int64, where a negative one has counted from the end of an axis of this size.
inline value wrapped(const value& indices, sym_int size) {
  if (!is_integer(indices.type()))
    fail<error>({"its indices hold ", indices.type(), ", but must be integers"});
  const value wide = cast(indices, dtype::int64);
  return where(wide < 0, wide + size, wide);
}

/// The slices along an axis that `indices` name. The axes of `indices` take that axis's place.
inline value take(const value& x, sym_int axis, const value& indices) {
  const std::int64_t at = x.axis(axis);
  if (x.rank() == 2 && at == 0) return call("embedding", {x, indices}, {x.size(0), 0, 0, 0});
  return reshape(call("index_select", {x, flat(indices)}, {x.size(at), at}),
                 x.sizes().part(0, at) + indices.sizes() + x.sizes().part(at + 1));
}
/// As PyTorch's ops of these names.
inline value gather(const value& x, sym_int axis, const value& indices) {
  return call("gather", {x, indices}, {x.size(axis), x.axis(axis)});
}
inline value scatter(const value& x, sym_int axis, const value& indices, const value& source) {
  require_one_type(x, source);
  return call("scatter", {x, indices, source}, {x.size(axis), x.axis(axis)});
}
inline value index_add(const value& x, sym_int axis, const value& indices, const value& source) {
  require_one_type(x, source);
  return call("index_add", {x, indices, source, 1}, {x.size(axis), x.axis(axis)});
}

/// Each element `times` times in a row along an axis.
inline value repeat_each(const value& x, sym_int axis, sym_int times) {
  return same(times, 1) ? x : call("repeat_interleave", {x}, {times, x.axis(axis)});
}

}  // namespace dyn::detail::onnx
