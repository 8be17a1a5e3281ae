// Putting elements in order: sort, argsort and topk.
#pragma once

#include <dyn/ops/index/gather.hpp>
#include <dyn/targets/cpu/ordering.hpp>

namespace dyn {

namespace op {

struct argsort {
  static constexpr std::string_view name = "argsort";
  static constexpr detail::op_form form{.operands = {takes::tensor}, .has_own_result = true};
};

/// `sort` and `topk` are two nodes each: one finds the indices, and one gathers the values at them.
struct sort {
  static constexpr std::string_view name = "sort";
  static constexpr detail::op_form form = argsort::form;
};

struct topk {
  static constexpr std::string_view name = "topk";
  static constexpr detail::op_form form = argsort::form;
};

}  // namespace op

/// What `sort` and `topk` return: the elements in order, and where each came from.
template <class T>
struct sort_result {
  detail::result_tensor<T> values;
  detail::result_tensor<T, std::int64_t> indices;
};

namespace detail {

DYN_ATTRIBUTES(topk_attributes, (attr::dim, dim), (attr::flag, largest), (attr::size, k));

inline extents topk_sizes(const op_info& /*op*/, operand_shapes shapes, attribute_values values) {
  extents sizes = *shapes[0];
  const std::size_t dim = topk_attributes::of(values).dim();
  const sym_int k = topk_attributes::of(values).k();
  if (k < (sizes.empty() ? 1 : 0) || k > extent_along(sizes, dim)) {
    fail<index_error>({"topk: k is ", k, ", but axis ", dim, " of the shape ", sizes, " has ",
                       extent_along(sizes, dim),
                       " elements; ask for no more than that, and not for a negative number"});
  }
  if (!sizes.empty()) sizes[dim] = k;
  return sizes;
}

template <class T>
struct order_kernel {
  static ordering::selection plan(const external_call& job) {
    return {job, sort_attributes::of(job.attributes).dim()};
  }
  static void run(const external_call& job) {
    plan(job).run(ordering::collect<T>, sort_attributes::of(job.attributes).descending());
  }
  static std::size_t scratch(const external_call& job) { return plan(job).scratch(); }
};

template <class Op, class T>
inline constexpr op_info order_info = [] {
  op_info info{.name = Op::name,
               .kind = op_kind::external,
               .result = dtype::int64,
               .attributes = specs_of<sort_attributes>,
               .computed = dtype::int64,
               .run = &order_kernel<T>::run,
               .scratch = &order_kernel<T>::scratch};
  if constexpr (std::same_as<Op, op::topk>) {
    info.attributes = specs_of<topk_attributes>;
    info.infer = &topk_sizes;
  }
  return info;
}();

/// A gather under the name of `Op`. Its indices need no check.
template <class Op, class T>
inline constexpr op_info ordered_values_info = [] {
  op_info info = indexing_info<op::gather, T, std::int64_t>;
  info.name = Op::name;
  info.check = nullptr;
  return info;
}();

/// The gather of a loaded graph, which does check its indices: a file can hold any, and elements at those out
/// of range would be left unset.
template <class Op, class T>
inline constexpr op_info checked_values_info = [] {
  op_info info = ordered_values_info<Op, T>;
  info.check = &check_positions;
  return info;
}();

template <class T>
inline constexpr overload_set overloads<op::argsort, T> = {order_info<op::argsort, T>};
template <one_of<op::sort, op::topk> Op, class T>
inline constexpr overload_set overloads<Op, T> = {order_info<Op, T>,
                                                  {checked_values_info<Op, T>, op::gather::form}};

template <class Op, class T>
sort_result<T> values_in_order(const tensor<T>& x, attribute_values attributes, location where) {
  auto indices = apply_op<tensor<std::int64_t>>(order_info<Op, T>, {tensor_operand(x)}, attributes, where);
  const indexed_dim along(Op::name, sizes_of(x),
                          static_cast<std::int64_t>(sort_attributes::of(attributes).dim()));
  return {apply_op<tensor<T>>(ordered_values_info<Op, T>, {tensor_operand(x), tensor_operand(indices)},
                              along.values, where),
          std::move(indices)};
}

}  // namespace detail

/// Sorts along `dim`. Equal elements keep their order, and NaN counts as larger than any number.
template <detail::tensor_like X>
sort_result<detail::element_of<X>> sort(X&& x, detail::one_axis dim = -1, bool descending = false,
                                        std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::wrap_dim("sort", dim, detail::sizes_of(x).size()), descending};
  return detail::values_in_order<op::sort, detail::element_of<X>>(std::forward<X>(x), attributes, where);
}

/// The indices that `sort` gives.
template <detail::tensor_like X>
expr<std::int64_t, op::argsort, detail::absorbed<X>> argsort(
    X&& x, detail::one_axis dim = -1, bool descending = false,
    std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::wrap_dim("argsort", dim, detail::sizes_of(x).size()), descending};
  return detail::apply_op<expr<std::int64_t, op::argsort, detail::absorbed<X>>>(
      detail::order_info<op::argsort, detail::element_of<X>>, {detail::tensor_operand(std::forward<X>(x))},
      attributes, where);
}

/// The `k` largest or smallest elements along `dim`, in linear time. NaN is the largest, and in a tie the
/// lower index comes first. `sorted = false` allows any order, and gets the sorted one, which costs no more.
template <detail::tensor_like X>
sort_result<detail::element_of<X>> topk(X&& x, sym_int k, detail::one_axis dim = -1, bool largest = true,
                                        [[maybe_unused]] bool sorted = true,
                                        std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::wrap_dim("topk", dim, detail::sizes_of(x).size()), largest, k};
  return detail::values_in_order<op::topk, detail::element_of<X>>(std::forward<X>(x), attributes, where);
}

DYN_OVERRIDABLE(sort)
DYN_OVERRIDABLE(argsort)
DYN_OVERRIDABLE(topk)

}  // namespace dyn
