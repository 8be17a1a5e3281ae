// The scatters of a generated kernel, which add to their totals one lane at a time.
#pragma once

#include <dyn/targets/x86/elements.hpp>

namespace dyn::detail::x86 {

/// The terms that one turn of a loop adds.
class scatter_terms {
 public:
  scatter_terms(machine_builder& code, const element_mover& mover) : code_(code), mover_(mover) {}

  /// A lane whose distance is negative, or that lies past the end of the row, adds nothing to the first
  /// element instead. For a floating-point number that is -0.
  [[gnu::cold]] void add(id operand, lane_type distance_type, vectors distances, lane_type type,
                         vectors values) {
    vectors is_idle;
    id any_bad = none;
    for (std::size_t part = 0; part < mover_.part_count(distance_type); ++part) {
      const vector_arithmetic on = mover_.arithmetic(distance_type, part);
      const id is_negative = on.op(mnemonic::greater_int, on.number(0), distances.part[part]);
      const id is_bad = mover_.within_row(is_negative, on.number(0), distance_type, part);
      any_bad = part == 0 ? is_bad : on.op(mnemonic::bit_or, any_bad, is_bad);
      is_idle.part[part] = mover_.within_row(is_negative, on.number(~std::uint64_t{0}), distance_type, part);
      distances.part[part] = on.op(mnemonic::and_not, is_idle.part[part], distances.part[part]);
    }
    code_.add({.code = mnemonic::report,
               .operands = {any_bad, none, none},
               .bits = mover_.sign_bits(distance_type)});
    is_idle = mover_.convert(is_idle, distance_type, mask_type(type));
    for (std::size_t part = 0; part < mover_.part_count(type); ++part) {
      const vector_arithmetic on = mover_.arithmetic(type, part);
      const id nothing = is_floating(type) ? on.sign_bit() : on.number(0);
      values.part[part] = on.op(mnemonic::blend, values.part[part], nothing, is_idle.part[part]);
    }
    terms_.push_back({operand, distance_type, type, distances, values});
  }

  /// Each element adds all its terms before the next one does, as in an instantiated scatter.
  [[gnu::cold]] void finish(std::size_t lanes) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      for (const term& each : terms_) {
        code_.add({.code = mnemonic::add_to_element,
                   .is_64_bit = is_64_bit(each.distance_type),
                   .first_lane = static_cast<std::uint8_t>(lane),
                   .operands = {each.distances.part[lane / mover_.register_lanes(each.distance_type)],
                                each.values.part[lane / mover_.register_lanes(each.type)], none},
                   .bits = each.operand});
      }
    }
  }

 private:
  struct term {
    id operand;
    lane_type distance_type, type;
    vectors distances, values;
  };

  machine_builder& code_;
  const element_mover& mover_;
  list<term> terms_;
};

}  // namespace dyn::detail::x86
