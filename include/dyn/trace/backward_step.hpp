// What an op's derivative is given, and where it puts the gradients or the tangent.
#pragma once

#include <dyn/ir/op_info.hpp>

namespace dyn::detail {

/// The gradient of a part of a tensor, and the attributes of the view that picks the part.
struct gradient_part {
  any_tensor gradient;
  attribute_values attributes;
};
/// Puts parts together as the gradient of a tensor with these sizes.
using part_assembler = any_tensor (*)(const extents& sizes, span<const gradient_part> parts);

/// The ops on a flag: a bool of rank 0 that says whether a run of a frozen graph has a gradient at all.
struct flag_ops {
  any_tensor (*zeros_unless)(const any_tensor& flag, any_tensor gradient);
  any_tensor (*both)(const any_tensor& a, const any_tensor& b);
  any_tensor (*either)(const any_tensor& a, const any_tensor& b);
};

/// The gradient of a result, and where those of its operands go.
class gradient_exchange {
 public:
  /// The gradient of the result, with the result's sizes.
  virtual any_tensor any_grad() = 0;
  /// Whether the pass needs the gradient of an operand.
  virtual bool wants(std::size_t k) const = 0;
  /// The sizes of an operand. They need not have been saved.
  virtual extents sizes(std::size_t k) const = 0;
  /// Adds to an operand's gradient. It is summed over the dimensions that the operand was broadcast along,
  /// and repeated along those that it lacks. `{}`, or giving nothing, means a gradient of zero.
  virtual void give(std::size_t k, any_tensor gradient) = 0;
  /// `give` for a gradient that only some runs have, such as one from a branch. Where `flag` is false, all
  /// that is derived from it is dropped: mere zeros would turn into NaN at an infinite slope.
  virtual void give_if(const any_tensor& /*flag*/, const flag_ops& /*ops*/, std::size_t k,
                       any_tensor gradient) {
    give(k, std::move(gradient));
  }

 protected:
  ~gradient_exchange() = default;
};

/// One op in a backward pass. Operands are seen as the op computes on them: after its promotions, and with
/// half and bfloat16 widened to `float`. So `T` below is `float` or `double` for anything floating.
class backward_step : public gradient_exchange {
 public:
  attribute_values attributes;

  virtual std::size_t operand_count() const = 0;
  virtual bool is_scalar(std::size_t k) const = 0;

  /// The gradient of the result, with the result's sizes. `T` is an element type, or `any_tensor`.
  template <class T>
  result_tensor<T> grad() {
    return typed<T>(gradient_slot);
  }
  any_tensor any_grad() final { return value(gradient_slot); }
  /// An operand, and the result. Only the values that `derivative_rule::reads` names are available.
  template <class T>
  tensor<T> operand(std::size_t k) {
    return typed<T>(k);
  }
  template <class T>
  tensor<T> result() {
    return typed<T>(result_slot);
  }
  /// `operand` and `result`, with their types erased.
  any_tensor any_operand(std::size_t k) { return value(k); }
  any_tensor any_result() { return value(result_slot); }
  /// An operand that was a C++ scalar. `S` is the type that the op stores it as.
  template <class S>
  S scalar(std::size_t k) const {
    const std::uint64_t bits = scalar_bits(k);
    S stored;
    std::memcpy(static_cast<void*>(&stored), &bits, sizeof stored);
    return stored;
  }

  /// Adds to the part of the first operand's gradient that this step's attributes pick. The parts of one
  /// tensor are assembled together, so that n of them do not cost n passes over the whole.
  virtual void give_part(any_tensor gradient, part_assembler assemble) = 0;
  /// Gives the result's gradient to the first operand, as that operand's type.
  virtual void pass_through() = 0;

 protected:
  static constexpr std::size_t gradient_slot = ~std::size_t{0}, result_slot = gradient_slot - 1;
  virtual any_tensor value(std::size_t slot) = 0;
  virtual std::uint64_t scalar_bits(std::size_t k) const = 0;
  ~backward_step() = default;

 private:
  // Out of line, because each op that a program uses brings its derivative, which would repeat this.
  template <class T>
  [[gnu::noinline]] result_tensor<T> typed(std::size_t slot) {
    if constexpr (erased<T>)
      return value(slot);
    else
      return value(slot).as<T>();
  }
};

/// One op in forward mode. It sees the operands and the result as a backward pass does.
class forward_step : public backward_step {
 public:
  virtual bool has_tangent(std::size_t k) const = 0;
  /// The tangent of an operand, with that operand's sizes. It is zeros if the operand has none.
  template <class T>
  tensor<T> tangent(std::size_t k) {
    return any_tangent(k).as<T>();
  }
  /// Adds to the tangent of the result, to whose sizes it must broadcast.
  virtual void give_tangent(any_tensor tangent) = 0;

 protected:
  virtual any_tensor any_tangent(std::size_t k) = 0;
  ~forward_step() = default;
};

/// A set of the values that a derivative reads.
constexpr unsigned reads_operand(std::size_t k) { return 1U << k; }
inline constexpr unsigned reads_result = 1U << max_typed_operands;

struct derivative_rule {
  void (*backward)(backward_step&);
  /// For each operand, what its gradient reads. Only those values are saved.
  unsigned reads[max_typed_operands];

  // For forward mode, an op that has its own kernel and is not pointwise must set one of the fields below.
  /// The op is linear in these operands together, so its tangent is the op itself on theirs.
  unsigned linear_in = 0;
  /// The op is linear in each of its first two operands, and adds a third that has one number for each
  /// channel.
  bool is_bilinear = false;
  /// The op reduces the axes that its attributes name, so `backward` gives all of its Jacobian at once.
  bool is_reduction = false;
  void (*forward)(forward_step&) = nullptr;
};

}  // namespace dyn::detail
