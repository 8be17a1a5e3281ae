// Translates the instructions of a scalar function into source. Instruction 7 becomes the variable `v7`.
#pragma once

#include <dyn/ir/loop.hpp>

namespace dyn::detail::gpu {

class scalar_source {
 public:
  explicit scalar_source(const scalar_fn& fn) : fn_(fn) {}

  /// A variable, or a constant with its exact bits.
  std::string value(id instruction) const {
    const scalar_op& op = fn_.ops[instruction];
    if (op.code != opcode::constant) return join({"v", instruction});
    return is_64_bit(op.type)
               ? join({"as_", name_of(op.type), "((u64)", op.bits, "ul)"})
               : join({"as_", name_of(op.type), "(", static_cast<std::uint32_t>(op.bits), "u)"});
  }

  std::string definition(id instruction, std::string_view expression) const {
    return join({"const ", name_of(fn_.ops[instruction].type), " v", instruction, " = ", expression, ";\n"});
  }

  /// The statement for any instruction that does not touch a loop's streams or reductions.
  std::string statement(id instruction) const {
    const scalar_op& op = fn_.ops[instruction];
    const auto operand = [&](std::size_t k) { return value(op.operands[k]); };
    // A region's result is gathered in a variable that is named after its `begin_if`.
    switch (op.code) {
      case opcode::constant:
      case opcode::parameter: return {};
      case opcode::begin_if:
        return join({name_of(op.type), " v", instruction, ";\nif (", operand(0), " != 0) {\n"});
      case opcode::begin_else: return join({operand(0), " = ", operand(1), ";\n} else {\n"});
      case opcode::end_if: {
        const std::string result = value(fn_.ops[op.operands[0]].operands[0]);
        return join({result, " = ", operand(1), ";\n}\n", definition(instruction, result)});
      }
      default: return definition(instruction, expression(op));
    }
  }

  std::string tables() const {
    std::string out;
    for (std::size_t k = 0; k < fn_.tables.size(); ++k) {
      append(out, {"TABLE u32 table", k, "[] = {"});
      for (const std::uint32_t entry : fn_.tables[k]) append(out, {entry, "u, "});
      out += "};\n";
    }
    return out;
  }

  /// The whole of a function that has parameters and no streams.
  std::string function(std::string_view name, id result) const {
    std::string parameters, body;
    for (id k = 0; k < fn_.ops.size(); ++k) {
      if (fn_.ops[k].code == opcode::parameter)
        append(parameters, {parameters.empty() ? "" : ", ", "const ", name_of(fn_.ops[k].type), " v", k});
      body += statement(k);
    }
    return join({"FUNCTION ", name_of(fn_.ops[result].type), " ", name, "(", parameters, ") {\n", body,
                 "return ", value(result), ";\n}\n"});
  }

 private:
  std::string expression(const scalar_op& op) const {
    using enum opcode;
    const auto operand = [&](std::size_t k) { return op.operands[k] != none ? value(op.operands[k]) : ""; };
    const std::string a = operand(0), b = operand(1), c = operand(2);
    const std::string_view type = name_of(op.type), bits = is_64_bit(op.type) ? "u64" : "u32";
    const auto on_bits = [&](const char* sign) {
      return join({"as_", type, "(as_", bits, "(", a, ") ", sign, " as_", bits, "(", b, "))"});
    };
    // Signed overflow is undefined in both dialects, so integers wrap by way of unsigned ones.
    const auto wrapping = [&](const char* sign) {
      return is_floating(op.type) ? join({a, " ", sign, " ", b}) : on_bits(sign);
    };
    const auto condition = [&](const char* sign) {
      return join({"-(", type, ")(", a, " ", sign, " ", b, ")"});
    };
    switch (op.code) {
      case lookup: return join({"(", type, ")table", op.index, "[", a, "]"});
      case add: return wrapping("+");
      case subtract: return wrapping("-");
      case multiply: return wrapping("*");
      case divide: return join({a, " / ", b});
      case fmod: return join({"fmod(", a, ", ", b, ")"});
      case negate:
        return is_floating(op.type) ? "-" + a : join({"(", type, ")((", bits, ")0 - (", bits, ")", a, ")"});
      case fma: return join({"fma(", a, ", ", b, ", ", c, ")"});
      case sqrt: return join({"sqrt(", a, ")"});
      case floor: return join({"floor(", a, ")"});
      case max_or_second: return join({a, " > ", b, " ? ", a, " : ", b});
      case min_or_second: return join({a, " < ", b, " ? ", a, " : ", b});
      case equal: return condition("==");
      case not_equal: return condition("!=");
      case less: return condition("<");
      case less_equal: return condition("<=");
      case bit_and: return on_bits("&");
      case bit_or: return on_bits("|");
      case bit_xor: return on_bits("^");
      case shift_left: return on_bits("<<");
      case shift_right: return join({a, " >> ", b});
      case select: return join({a, " != 0 ? ", b, " : ", c});
      case convert: return join({"(", type, ")", a});
      case bit_cast: return join({"as_", type, "(", a, ")"});
      case round_to_half: return join({"widen_half(narrow_half(", a, "))"});
      default: fail<error>({"the instruction ", name_of(op.code), " has a meaning only in a loop"});
    }
  }

  const scalar_fn& fn_;
};

}  // namespace dyn::detail::gpu
