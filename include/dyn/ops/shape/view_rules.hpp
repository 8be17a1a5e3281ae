// How each view op changes the sizes and strides of its operand.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn {

namespace op {

struct reshape {
  static constexpr std::string_view name = "reshape";
  using attributes = detail::size_attributes;
  static constexpr detail::op_form form{.operands = {takes::exact}, .most_attributes = max_rank};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents sizes = extents_of(shape(values));
    detail::check_sizes(name, sizes);
    if (detail::product(sizes) != detail::product(*shapes[0])) {
      detail::fail<shape_error>({"reshape: the shape ", *shapes[0], " has ", detail::product(*shapes[0]),
                                 " elements, but ", sizes, " has ", detail::product(sizes),
                                 "; one size may be -1 to take up the rest"});
    }
    return sizes;
  }

  /// Each new dimension must lie within a run of old ones that are evenly spaced. If one does not, `view` is
  /// left as it was, for the caller to copy.
  static bool view(detail::layout& view, detail::attribute_values values) {
    detail::layout packed = detail::dense(view.sizes);
    detail::layout result = detail::dense(extents_of(shape(values)));
    packed.offset = result.offset = view.offset;
    if (!detail::same(view, packed) && detail::product(view.sizes) != 0 && !find_strides(view, result))
      return false;
    view = result;
    return true;
  }

 private:
  static bool find_strides(const detail::layout& from, detail::layout& to) {
    std::size_t old_dim = from.rank();
    sym_int run = 1;    // elements in the current run
    sym_int taken = 1;  // of them, by the new dimensions so far
    sym_int stride = 1;
    for (std::size_t d = to.rank(); d-- > 0;) {
      if (to.sizes[d] == 1) continue;
      if (taken == run) run = taken = 1;
      while (run < taken * to.sizes[d]) {
        if (from.sizes[--old_dim] == 1) continue;
        if (detail::same(run, 1))
          stride = from.strides[old_dim];
        else if (from.strides[old_dim] != stride * run)
          return false;
        run = run * from.sizes[old_dim];
      }
      to.strides[d] = stride * taken;
      taken = taken * to.sizes[d];
    }
    return true;
  }
};

struct transpose {
  static constexpr std::string_view name = "transpose";
  DYN_ATTRIBUTES(attributes, (attr::dim, dim0), (attr::dim, dim1));
  static constexpr detail::op_form form{.operands = {takes::exact}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    const auto given = attributes::of(values);
    std::swap(view.sizes[given.dim0()], view.sizes[given.dim1()]);
    std::swap(view.strides[given.dim0()], view.strides[given.dim1()]);
    return true;
  }
};

struct permute {
  static constexpr std::string_view name = "permute";
  DYN_ATTRIBUTES(attributes, (attr::axis, dims));

  static bool is_permutation(const detail::op_use& use) {
    detail::dim_set seen = 0;
    for (const sym_int d : use.attributes) seen |= detail::dim_bit(static_cast<std::size_t>(d));
    return use.attributes.size() == use.rank() && seen == detail::first_dims(use.rank());
  }
  static constexpr detail::op_form form{
      .operands = {takes::exact}, .most_attributes = max_rank, .fits = &is_permutation};

  static bool view(detail::layout& view, detail::attribute_values values) {
    detail::layout result{{}, {}, view.offset};
    for (const sym_int dim : values)
      result.push_back(view.sizes[static_cast<std::size_t>(dim)],
                       view.strides[static_cast<std::size_t>(dim)]);
    view = result;
    return true;
  }
};

struct flip {
  static constexpr std::string_view name = "flip";
  DYN_ATTRIBUTES(attributes, (attr::axes, dims));
  static constexpr detail::op_form form{.operands = {takes::exact}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    for (std::size_t d = 0; d < view.rank(); ++d) {
      if (!detail::has(attributes::of(values).dims(), d)) continue;
      view.offset = view.offset + detail::max_of(view.sizes[d] - 1, 0) * view.strides[d];
      view.strides[d] = -view.strides[d];
    }
    return true;
  }
};

struct expand {
  static constexpr std::string_view name = "expand";
  using attributes = detail::size_attributes;
  static constexpr detail::op_form form{.operands = {takes::exact}, .most_attributes = max_rank};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents sizes = extents_of(shape(values));
    if (!detail::broadcasts_to(*shapes[0], sizes)) {
      detail::fail<shape_error>({"expand: the shape ", *shapes[0], " does not broadcast to ", sizes,
                                 "; only a size of 1 can grow"});
    }
    return sizes;
  }
  static bool view(detail::layout& view, detail::attribute_values values) {
    view = detail::expanded(view, extents_of(shape(values)));
    return true;
  }
};

/// Its attribute holds the dimensions that it drops, which all have the size 1.
struct squeeze {
  static constexpr std::string_view name = "squeeze";
  DYN_ATTRIBUTES(attributes, (attr::axes, dims));
  static constexpr detail::op_form form{.operands = {takes::exact}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    const detail::dim_set dropped = attributes::of(values).dims();
    for (std::size_t d = 0; d < view.rank(); ++d) {
      if (detail::has(dropped, d) && view.sizes[d] != 1)
        detail::fail<shape_error>({"squeeze: axis ", d, " of ", view.sizes, " is not 1"});
    }
    view = detail::without_dims(view, dropped);
    return true;
  }
};

struct unsqueeze {
  static constexpr std::string_view name = "unsqueeze";
  DYN_ATTRIBUTES(attributes, (attr::new_axis, dim));
  static constexpr detail::op_form form{.operands = {takes::exact}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    view.push_back(1, 0);
    for (std::size_t d = view.rank() - 1; d > attributes::of(values).dim(); --d) {
      std::swap(view.sizes[d], view.sizes[d - 1]);
      std::swap(view.strides[d], view.strides[d - 1]);
    }
    return true;
  }
};

}  // namespace op

namespace detail {

/// `sizes` with one more dimension, at `dim`.
inline extents with_dim(extents sizes, std::size_t dim, sym_int size) {
  sizes.push_back(size);
  for (std::size_t d = sizes.size() - 1; d > dim; --d) std::swap(sizes[d], sizes[d - 1]);
  return sizes;
}

/// The sizes that a view's rule leaves.
inline extents viewed_sizes(const op_info& op, operand_shapes shapes, attribute_values attributes) {
  layout view{*shapes[0], extents(shapes[0]->size(), 0), 0};
  op.view(view, attributes);
  return view.sizes;
}

/// A view defines `name`, `attributes`, `form` and `view`, and `infer` if it can fail.
template <class Op, class T>
inline constexpr op_info view_info = [] {
  op_info info{.name = Op::name,
               .kind = op_kind::view,
               .result = dtype_of<T>,
               .attributes = specs_of<typename Op::attributes>,
               .infer = &viewed_sizes,
               .computed = dtype_of<T>,
               .view = &Op::view,
               .derivative = derivative_for<Op, T>()};
  if constexpr (requires { &Op::infer; }) info.infer = &Op::infer;
  return info;
}();

template <class Op>
concept view_op = requires { &Op::view; };

template <view_op Op, class T>
inline constexpr overload_set overloads<Op, T> = {view_info<Op, T>};

template <class Op, class X>
op_expr<Op, X> apply_view(X&& x, attribute_values attributes, location where) {
  return apply_op<op_expr<Op, X>>(view_info<Op, element_of<X>>, {tensor_operand(std::forward<X>(x))},
                                  attributes, where);
}

}  // namespace detail
}  // namespace dyn
