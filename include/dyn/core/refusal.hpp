// Deletes an overload that only a mistake selects, so that the compiler's first error says what to write.
//
// A `static_assert` would not do: to a concept or a trait, the mistake would look valid.
#pragma once

#include <cstddef>

namespace dyn::detail {

template <std::size_t Size>
struct words {
  constexpr words(const char (&from)[Size]) {  // NOLINT(google-explicit-constructor)
    for (std::size_t i = 0; i < Size; ++i) letters[i] = from[i];
  }
  char letters[Size] = {};
};

template <words>
struct says;

}  // namespace dyn::detail

// Clang 19 prints the reason of a deleted function. GCC prints its template arguments, so one holds the text.
#if defined(__clang__) && defined(__cpp_deleted_function)
#define DYN_DELETE_BECAUSE(text)                                                                       \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc++26-extensions\"") delete ( \
      text)_Pragma("clang diagnostic pop")
#else
#define DYN_DELETE_BECAUSE(text) delete
#endif

/// Deletes the declaration that follows `text`.
#define DYN_REFUSE(text, ...)                                 \
  template <class Advice = ::dyn::detail::says<"dyn: " text>> \
  __VA_ARGS__ = DYN_DELETE_BECAUSE("dyn: " text)

/// `DYN_REFUSE` for a template with one parameter, such as `std::integral I`.
#define DYN_REFUSE_FOR(parameter, text, ...)                             \
  template <parameter, class Advice = ::dyn::detail::says<"dyn: " text>> \
  __VA_ARGS__ = DYN_DELETE_BECAUSE("dyn: " text)
