// What goes between the braces of `index` and `set`.
#pragma once

#include <concepts>
#include <dyn/core/any_tensor.hpp>
#include <dyn/core/refusal.hpp>
#include <dyn/core/shape.hpp>
#include <optional>
#include <utility>

namespace dyn {

/// The type of `end`.
struct end_type {};
/// An open bound of a slice.
inline constexpr end_type end{};

/// `slice(start, stop, step)`, as in Python: negative bounds count from the end, and bounds past it are cut.
struct slice {
  /// An integer, or `dyn::end` for an open bound.
  struct bound {
    std::optional<sym_int> value;

    // NOLINTBEGIN(google-explicit-constructor)
    bound(end_type /*open*/) {}
    bound(std::nullopt_t /*open*/) {}
    bound(sym_int at) : value(at) {}
    template <std::integral I>
    bound(I at) : value(saturated(at)) {}
    // NOLINTEND(google-explicit-constructor)
  };

  /// The whole dimension.
  slice() = default;
  slice(bound first, bound last, sym_int stride = 1) : start(first), stop(last), step(stride) {}
  DYN_REFUSE("a slice needs both bounds; write slice(0, n) or slice(n, dyn::end)", explicit slice(bound));

  bound start = end;
  bound stop = end;
  sym_int step = 1;

 private:
  template <std::integral I>
  static sym_int saturated(I at) {
    constexpr std::int64_t bound = 2 * max_elements;
    return std::cmp_greater(+at, bound) ? bound
           : std::cmp_less(+at, -bound) ? -bound
                                        : static_cast<std::int64_t>(at);
  }
};

/// An integer, which picks one position and drops the dimension, or a slice.
struct index_item {
  // NOLINTBEGIN(google-explicit-constructor)
  template <detail::size_like I>
  index_item(I at) : position(at) {}
  index_item(const slice& part) : range(part) {}
  DYN_REFUSE_FOR(detail::tensor_like X,
                 "a tensor is no index here; write masked_fill, masked_select or index_select",
                 index_item(const X&));
  // NOLINTEND(google-explicit-constructor)

  std::optional<sym_int> position;
  slice range;
};

}  // namespace dyn
