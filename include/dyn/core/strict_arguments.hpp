// Parameter types that refuse what C++ would convert silently. PyTorch's keywords are positional here, so
// without them `sort(x, true)` would sort along axis 1.
#pragma once

#include <concepts>
#include <cstdint>
#include <dyn/core/refusal.hpp>
#include <optional>

/// Declares that `type` cannot be made from a `bool`.
#define DYN_REFUSE_FLAG(type)                                                                           \
  DYN_REFUSE_FOR(std::same_as<bool> Flag,                                                               \
                 "this bool is in the place of an axis or a number; give the arguments before it too, " \
                 "as in sort(x, -1, true) or sum(x, {}, true)",                                         \
                 type(Flag))

namespace dyn::detail {

template <class X, class Number>
concept number_for = std::convertible_to<X, Number> && !std::same_as<X, bool> &&
                     (std::floating_point<Number> || !std::floating_point<X>);

// NOLINTBEGIN(google-explicit-constructor)
template <class Number>
struct strict {
  template <number_for<Number> X>
  strict(X given) : value(static_cast<Number>(given)) {}
  DYN_REFUSE_FLAG(strict);
  operator Number() const { return value; }

  Number value;
};

using one_axis = strict<std::int64_t>;

struct optional_axis : std::optional<std::int64_t> {
  optional_axis(std::nullopt_t /*none*/ = std::nullopt) {}
  template <number_for<std::int64_t> X>
  optional_axis(X given) : optional(static_cast<std::int64_t>(given)) {}
  template <number_for<std::int64_t> X>
  optional_axis(std::optional<X> given) : optional(given) {}
  DYN_REFUSE_FLAG(optional_axis);
};

/// The `keepdim` that follows a list of axes.
struct keep_flag {
  keep_flag(bool given) : value(given) {}
  DYN_REFUSE_FOR(std::integral X, "keepdim is true or false; several axes go in braces, as in sum(x, {0, 1})",
                 keep_flag(X));
  operator bool() const { return value; }

  bool value;
};
// NOLINTEND(google-explicit-constructor)

}  // namespace dyn::detail
