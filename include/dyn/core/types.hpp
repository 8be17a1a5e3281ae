// Two small tools for templates.
#pragma once

#include <dyn/core/linking.hpp>
#include <type_traits>

namespace dyn::detail {

/// `T`, which the compiler cannot know until it knows `Later`. So a template that nobody uses instantiates
/// nothing for it.
template <class T, class Later>
using later = std::conditional_t<true, T, Later>;

/// Its address stands for `T`, without RTTI. It is not const, so that no linker can merge two.
template <class T>
DYN_SHARED inline char type_tag = 0;

}  // namespace dyn::detail
