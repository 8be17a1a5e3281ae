// The types of the ops that have bodies. Their functions are in frozen/control_flow.hpp.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn {

namespace op {
struct cond {
  static constexpr std::string_view name = "cond";
};
struct while_loop {
  static constexpr std::string_view name = "while_loop";
};
struct for_loop {
  static constexpr std::string_view name = "for_loop";
};
struct scan {
  static constexpr std::string_view name = "scan";
};
}  // namespace op

namespace detail {
inline constexpr auto flow_ops = type_list<op::cond, op::while_loop, op::for_loop, op::scan>;
}

}  // namespace dyn
