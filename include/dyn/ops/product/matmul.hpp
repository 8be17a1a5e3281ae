// The matrix product, with PyTorch's rules for vectors and batches.
#pragma once

#include <dyn/kernel/matmul.hpp>
#include <dyn/ops/apply.hpp>
#include <dyn/trace/contexts.hpp>

namespace dyn {

namespace op {

struct matmul {
  static constexpr std::string_view name = "matmul";

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*none*/) {
    const detail::extents& a = *shapes[0];
    const detail::extents& b = *shapes[1];
    const auto refuse = [&](const char* problem) {
      detail::fail<shape_error>({"matmul: the shapes ", a, " and ", b, " do not fit: ", problem});
    };
    if (a.empty() || b.empty()) refuse("each needs at least one dimension; use * for a scalar");
    if (a[a.size() - 1] != b[b.size() - std::min<std::size_t>(b.size(), 2)])
      refuse("the columns of the first must equal the rows of the second");
    const auto batch = [](detail::extents sizes) {
      sizes.resize(sizes.size() - std::min<std::size_t>(sizes.size(), 2));
      return sizes;
    };
    detail::extents sizes = batch(a);
    if (!detail::broadcast_with(sizes, batch(b))) refuse("the dimensions before the last two must broadcast");
    if (a.size() > 1) sizes.push_back(a[a.size() - 2]);
    if (b.size() > 1) sizes.push_back(b[b.size() - 1]);
    return sizes;
  }

  template <class T>
  static void run(const detail::external_call& job) {
    const detail::array_ref& out = job.out;
    const std::span<const detail::array_ref> in = job.in;
    const bool has_rows = in[0].sizes.size() > 1;
    const bool has_columns = in[1].sizes.size() > 1;
    const std::size_t batch_rank = out.sizes.size() - (has_rows ? 1 : 0) - (has_columns ? 1 : 0);
    // Gives an array the whole batch and two more dimensions, with a 1 where a vector has none.
    const auto as_matrices = [&](const detail::array_ref& array, bool rows, bool columns) {
      detail::array_ref full{array.data, array.type, {batch_rank + 2, 1}, {batch_rank + 2, 0}};
      std::size_t from = array.sizes.size();
      for (std::size_t d = batch_rank + 2; d-- > 0;) {
        const bool present = from > 0 && (d < batch_rank || (d == batch_rank ? rows : columns));
        if (present) full.sizes[d] = array.sizes[--from];
        if (full.sizes[d] != 1) full.strides[d] = array.strides[from];
        if (d < batch_rank) full.sizes[d] = out.sizes[d];
      }
      return full;
    };
    detail::matmul_kernel<T>::run(as_matrices(out, has_rows, has_columns), as_matrices(in[0], has_rows, true),
                                  as_matrices(in[1], true, has_columns));
  }
};

}  // namespace op

namespace detail {
template <class T, class Compute = simd::lane_of<T>>
inline constexpr op_info matmul_info{.name = op::matmul::name,
                                     .kind = op_kind::external,
                                     .result = dtype_of<T>,
                                     .infer = &op::matmul::infer,
                                     .promote = {cast_between<Compute, T>(), cast_between<Compute, T>()},
                                     .demote = cast_between<T, Compute>(),
                                     .computed = dtype_of<Compute>,
                                     .run = &op::matmul::run<Compute>};

/// Rounds to `Narrow`, and keeps the result as `float`.
template <class Narrow, class T>
inline constexpr op_info rounding_info{
    .name = op::cast::name,
    .result = dtype::float32,
    .kernel = &kernel_of<term<float, conversion, term<Narrow, conversion, stream_term<T>>>>};

/// The product under autocast, indexed by a bit for each operand that is rounded already.
template <class Narrow, class T>
inline constexpr auto autocast_matmul_infos = [] {
  std::array<op_info, 4> infos{};
  for (dim_set rounded = 0; rounded < infos.size(); ++rounded) {
    infos[rounded] = matmul_info<T>;
    for (std::size_t k = 0; k < 2; ++k)
      infos[rounded].promote[k] = has(rounded, k) ? nullptr : &rounding_info<Narrow, T>;
  }
  return infos;
}();

template <class Narrow, class T>
tensor_handle autocast_matmul(std::array<operand, 2> operands, location where) {
  ref<tensor_data> cached[2];
  dim_set rounded = 0;
  for (std::size_t k = 0; k < 2 && this_thread.casts != nullptr; ++k) {
    tensor_data& tensor = *operands[k].tensor;
    // Borrowed memory can change behind the cache's back, and a temporary will not be used again.
    if (operands[k].expiring || (operands[k].past != nullptr && is_grad_enabled()) ||
        tensor.pending != nullptr || tensor.is_foreign() || tensor.is_lost())
      continue;
    cached[k] = this_thread.casts->find_or(tensor, this_thread.modes & mode::autocast, [&] {
      const not_recording at_once;
      return dispatch(rounding_info<Narrow, T>, {&operands[k], 1}, {}, where).data;
    });
    operands[k].tensor = cached[k].get();
    rounded |= dim_bit(k);
  }
  return dispatch(autocast_matmul_infos<Narrow, T>[rounded], operands, {}, where);
}

template <class T>
tensor_handle multiply(const std::array<operand, 2>& operands, location where) {
  if constexpr (floating<T> && !std::same_as<T, double>) {
    if ((this_thread.modes & mode::autocast_half) != 0) return autocast_matmul<half, T>(operands, where);
    if ((this_thread.modes & mode::autocast_bfloat16) != 0)
      return autocast_matmul<bfloat16, T>(operands, where);
  }
  return dispatch(matmul_info<T>, operands, {}, where);
}
}  // namespace detail

/// The matrix product. A vector counts as a row on the left and a column on the right, and dimensions before
/// the last two broadcast. `*` is elementwise.
template <detail::tensor_like A, detail::tensor_like B>
expr<detail::element_of<A>, op::matmul, detail::absorbed<A>, detail::absorbed<B>> matmul(
    A&& a, B&& b, std::source_location where = std::source_location::current()) {
  using T = detail::element_of<A>;
  static_assert(std::same_as<T, detail::element_of<B>> && !std::same_as<T, bool>,
                "dyn::matmul needs two tensors of one numeric element type; convert one with dyn::cast");
  constexpr detail::static_shape left = detail::static_shape_of<detail::absorbed<A>>;
  constexpr detail::static_shape right = detail::static_shape_of<detail::absorbed<B>>;
  static_assert(
      !left.exact || !right.exact || left.from_right(1) == right.from_right(right.sizes.size() > 1 ? 2 : 1),
      "dyn::matmul: by their types, the columns of the first operand do not equal the rows of the second");
  return detail::access::wrap<expr<T, op::matmul, detail::absorbed<A>, detail::absorbed<B>>>(
      detail::multiply<T>(
          {detail::tensor_operand(std::forward<A>(a)), detail::tensor_operand(std::forward<B>(b))}, where));
}

DYN_OVERRIDABLE(matmul)

}  // namespace dyn
