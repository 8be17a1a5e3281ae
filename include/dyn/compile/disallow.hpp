// Keeping ops out of graphs: for the whole program by a trait, or for one function by an option.
#pragma once

#include <array>
#include <boost/hana/unpack.hpp>
#include <dyn/backend/options.hpp>
#include <dyn/ops/list.hpp>

namespace dyn {

/// Specialise it as `std::true_type` and the op breaks the graph, then runs at once. As with `std::hash`, the
/// specialisation belongs in a header that every file using dyn includes.
template <class Op>
struct disallow : std::false_type {};

namespace detail {

template <class Op>
concept op_type = std::convertible_to<decltype(Op::name), std::string_view>;

template <class... Ops>
inline constexpr std::array<std::string_view, sizeof...(Ops)> op_names{Ops::name...};

/// Users specialise `disallow` after the include, so it must be named only in a way that depends on their
/// types.
template <class Op, class Later>
struct disallowed_for : disallow<Op> {};

template <class Later>
inline constexpr auto names_disallowed_by_trait =
    boost::hana::unpack(all_ops, []<class... Ops>(boost::hana::basic_type<Ops>...) {
      std::array<std::string_view, (std::size_t{0} + ... + (disallowed_for<Ops, Later>::value ? 1 : 0))>
          names{};
      auto next = names.begin();
      for (const std::string_view name :
           {(disallowed_for<Ops, Later>::value ? Ops::name : std::string_view())...}) {
        if (!name.empty()) *next++ = name;
      }
      return names;
    });

}  // namespace detail

/// A set of ops for `options::disallow`: `dyn::ops<dyn::op::sub, dyn::op::exp>`.
template <detail::op_type... Ops>
inline constexpr op_set ops{detail::op_names<Ops...>};

}  // namespace dyn
