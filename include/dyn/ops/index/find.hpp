// The ops whose result's size depends on the elements: nonzero, masked_select and unique. Each breaks the
// graph, and then runs at once.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/ops/index/gather.hpp>
#include <dyn/ops/to.hpp>
#include <dyn/targets/cpu/ordering.hpp>
#include <optional>

namespace dyn {

namespace op {

struct nonzero {
  static constexpr std::string_view name = "nonzero";
  static constexpr detail::op_form form{.overload_types = dtypes::none};
  static constexpr bool always_breaks = true;
};

struct masked_select {
  static constexpr std::string_view name = "masked_select";
  static constexpr detail::op_form form{.overload_types = dtypes::none, .independent = {1, dtypes::boolean}};
  static constexpr bool always_breaks = true;
};

struct unique {
  static constexpr std::string_view name = "unique";
  static constexpr detail::op_form form{.overload_types = dtypes::none};
  static constexpr bool always_breaks = true;
};

}  // namespace op

/// What `unique` returns when it is asked for more than the values. What was not asked for is empty.
template <class T>
struct unique_result {
  detail::result_tensor<T> output;
  detail::result_tensor<T, std::int64_t> inverse_indices;
  detail::result_tensor<T, std::int64_t> counts;
};

namespace detail {

inline void break_for_size(std::string_view op, location where) {
  break_graph({op, " gives a result whose size depends on the elements"}, where);
}

/// The elements of an operand, for an op that only the CPU has.
inline ref<tensor_data> elements_for_cpu(std::string_view op, const tensor_data& operand) {
  if (operand.device != 0) note_fallback(op);
  return on_host(operand);
}

/// A new tensor for host code to fill. `Position` is always int64: it is a template so that only a program
/// that uses it compiles it.
template <class Position>
struct position_buffer {
  tensor<Position> whole;
  Position* data;

  explicit position_buffer(const shape& sizes)
      : whole(access::wrap<tensor<Position>>(allocate_tensor(dtype_of<Position>, dense(extents_of(sizes))))),
        data(reinterpret_cast<Position*>(access::data(whole).first_element())) {}
};

/// Where a mask is true once it is repeated to fill `sizes`: a row of coordinates for each place, or with
/// `flat`, its number in row-major order.
template <class Position>
tensor<Position> true_positions(const tensor_data& mask, const extents& sizes, bool flat) {
  const ref<tensor_data> packed =
      copy_of(locate(mask.buffer ? mask.buffer->data : nullptr, mask.type, expanded(mask.view, sizes)),
              row_major(sizes.size()));
  const auto* const flags = reinterpret_cast<const std::uint8_t*>(packed->first_element());
  const std::int64_t total = volume(sizes);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < total; ++i) count += flags[i] != 0 ? 1 : 0;
  const std::size_t width = flat ? 1 : sizes.size();
  position_buffer<Position> found(flat ? shape{count} : shape{count, width});
  if (width == 0 || count == 0) return found.whole;

  // Each place is written, and kept only if it is true: a branch on a random mask would mispredict.
  const std::int64_t length = flat ? total : sizes[width - 1].value();
  Position place[max_rank] = {};
  Position* next = found.data;
  const Position* const stop = next + static_cast<std::size_t>(count) * width;
  for (const std::uint8_t* row = flags; next != stop; row += length) {
    for (std::int64_t i = 0; i < length && next != stop; ++i) {
      for (std::size_t d = 0; d + 1 < width; ++d) next[d] = place[d];
      next[width - 1] = i;
      next += row[i] != 0 ? width : 0;
    }
    for (std::size_t d = width - 1; d-- > 0; place[d] = 0) {
      if (++place[d] < sizes[d].value()) break;
    }
  }
  return found.whole;
}

/// The distinct slices of `x` along `dim`. Equal ones are found by sorting on each element of a slice
/// in turn, from the last to the first.
template <class T>
unique_result<T> unique_slices(const tensor<T>& x, std::size_t dim) {
  dim_order order(1, static_cast<std::uint8_t>(dim));
  std::int64_t width = 1;
  for (std::size_t d = 0; d < sizes_of(x).size(); ++d) {
    if (d == dim) continue;
    order.push_back(static_cast<std::uint8_t>(d));
    width *= sizes_of(x)[d].value();
  }
  const std::int64_t count = x.size(static_cast<std::int64_t>(dim));
  const ref<tensor_data> slices = copy_of(elements_for_cpu("unique", access::data(x))->elements(), order);
  const auto key = [&, first = slices->first_element()](std::int64_t slice, std::int64_t column) {
    return ordering::key_at<T>(first + (slice * width + column) * std::int64_t{sizeof(T)});
  };
  workspace room;
  auto* sorted = reinterpret_cast<ordering::entry*>(
      room.reserve(2 * static_cast<std::size_t>(count) * sizeof(ordering::entry)));
  ordering::entry* spare = sorted + count;
  for (std::int64_t i = 0; i < count; ++i) sorted[i].position = i;
  for (std::int64_t column = width; column-- > 0;) {
    for (std::int64_t i = 0; i < count; ++i) sorted[i].key = key(sorted[i].position, column);
    ordering::sort_entries(sorted, spare, count);
  }

  const auto equal = [&](const ordering::entry& a, const ordering::entry& b) {
    for (std::int64_t column = 0; column < width; ++column) {
      const std::uint64_t own = column == 0 ? a.key : key(a.position, column);
      const bool is_nan = floating<T> && own == ordering::highest_key<T>;
      if (is_nan || own != (column == 0 ? b.key : key(b.position, column))) return false;
    }
    return true;
  };
  position_buffer<later<std::int64_t, T>> inverse({count});
  std::int64_t groups = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i == 0 || !equal(sorted[i - 1], sorted[i])) spare[groups++] = {0, sorted[i].position};
    ++spare[groups - 1].key;  // here, the size of the group
    inverse.data[sorted[i].position] = groups - 1;
  }
  position_buffer<later<std::int64_t, T>> firsts({groups});
  position_buffer<later<std::int64_t, T>> counts({groups});
  for (std::int64_t g = 0; g < groups; ++g) {
    firsts.data[g] = spare[g].position;
    counts.data[g] = static_cast<std::int64_t>(spare[g].key);
  }
  return {dyn::index_select(x, static_cast<std::int64_t>(dim), dyn::to(firsts.whole, x.device())),
          dyn::to(inverse.whole, x.device()), dyn::to(counts.whole, x.device())};
}

}  // namespace detail

/// The coordinates of the elements that are not zero: one row for each, in row-major order. Breaks a graph.
template <detail::tensor_like X>
tensor<std::int64_t> nonzero(X&& x, std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  const tensor<T> input = std::forward<X>(x);
  detail::break_for_size("nonzero", where);
  detail::require_elements("nonzero", detail::access::data(input));
  const detail::not_recording at_once;
  const tensor<bool> mask = dyn::cast<bool>(input);
  const auto flags = detail::elements_for_cpu("nonzero", detail::access::data(mask));
  return dyn::to(
      detail::true_positions<detail::later<std::int64_t, T>>(*flags, detail::sizes_of(input), false),
      mask.device());
}

/// The elements where `mask` is true, in row-major order. The two broadcast. Breaks a graph.
template <detail::tensor_like X, detail::tensor_like Mask>
tensor<detail::element_of<X>> masked_select(X&& x, Mask&& mask,
                                            std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  static_assert(detail::tensor_of<Mask, bool>,
                "dyn::masked_select: the mask must hold bool; make it with a comparison");
  detail::extents sizes = detail::sizes_of(x);
  if (!detail::broadcast_with(sizes, detail::sizes_of(mask))) {
    detail::fail<shape_error>(
        {"masked_select: the shapes ", detail::sizes_of(x), " and ", detail::sizes_of(mask),
         " do not broadcast; counted from the right, each pair of sizes must be equal or hold a 1"});
  }
  detail::check_sizes("masked_select", sizes);
  const tensor<T> input = std::forward<X>(x);
  const tensor<detail::element_of<Mask>> flags = std::forward<Mask>(mask);
  detail::break_for_size("masked_select", where);
  detail::require_elements("masked_select", detail::access::data(input));
  detail::require_elements("masked_select", detail::access::data(flags));
  const detail::not_recording at_once;
  const tensor<T> all = dyn::reshape(dyn::expand(input, sizes), {detail::product(sizes)});
  const auto chosen = detail::elements_for_cpu("masked_select", detail::access::data(flags));
  return dyn::index_select(
      all, 0,
      dyn::to(detail::true_positions<detail::later<std::int64_t, T>>(*chosen, sizes, true), all.device()));
}

/// The distinct elements, or the distinct slices along `dim`, with the place of each input among them and how
/// often each occurs. As in PyTorch, they are in ascending order whatever `sorted` is, no two NaNs are equal,
/// and there is no gradient. Breaks a graph.
template <detail::tensor_like X>
unique_result<detail::element_of<X>> unique(X&& x, [[maybe_unused]] bool sorted, bool return_inverse,
                                            bool return_counts = false,
                                            detail::optional_axis dim = std::nullopt,
                                            std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  tensor<T> input = std::forward<X>(x);
  const shape sizes = input.shape();
  if (dim && sizes.empty())
    detail::fail<index_error>(
        {"unique: axis ", *dim, " is out of range, since rank 0 has no axes; leave dim out"});
  const std::size_t axis = detail::wrap_dim("unique", dim.value_or(0), sizes.size());
  detail::break_for_size("unique", where);
  detail::require_elements("unique", detail::access::data(input));
  const detail::not_recording at_once;
  detail::access::whole(input).past = {};
  if (!dim) input = dyn::reshape(input, {input.numel()});
  const unique_result<T> all = detail::unique_slices(input, axis);
  unique_result<T> asked{all.output, {}, {}};
  if (return_inverse)
    asked.inverse_indices = dyn::reshape(all.inverse_indices, dim ? shape{sizes[*dim]} : sizes);
  if (return_counts) asked.counts = all.counts;
  return asked;
}

/// The distinct elements alone.
template <detail::tensor_like X>
tensor<detail::element_of<X>> unique(X&& x, bool sorted = true,
                                     std::source_location where = std::source_location::current()) {
  return dyn::unique(std::forward<X>(x), sorted, false, false, std::nullopt, where).output;
}

DYN_OVERRIDABLE(nonzero)
DYN_OVERRIDABLE(masked_select)
DYN_OVERRIDABLE(unique)

}  // namespace dyn
