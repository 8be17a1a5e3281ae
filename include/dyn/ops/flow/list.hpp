// The types of the control-flow ops. Their functions are in frozen/control_flow.hpp.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn {

namespace op {
struct cond {
  static constexpr std::string_view name = "cond";
  static constexpr detail::op_form form{.overload_types = dtypes::none};
};
struct while_loop {
  static constexpr std::string_view name = "while_loop";
  static constexpr detail::op_form form{.overload_types = dtypes::none};
};
struct for_loop {
  static constexpr std::string_view name = "for_loop";
  static constexpr detail::op_form form{.overload_types = dtypes::none};
};
struct scan {
  static constexpr std::string_view name = "scan";
  static constexpr detail::op_form form{.overload_types = dtypes::none};
};
}  // namespace op

namespace detail {
inline constexpr auto flow_ops = type_list<op::cond, op::while_loop, op::for_loop, op::scan>;
}

}  // namespace dyn
