// Encodes the loads and stores of a generated kernel, and keeps the address of each operand's current row.
#pragma once

#include <dyn/targets/cpu/unrolled_fn.hpp>
#include <dyn/targets/x86/encoding.hpp>

namespace dyn::detail::x86 {

/// The general registers. The arguments of `generated_kernel::run` arrive in rdi, rsi, rdx, rcx and r8, as
/// the System V convention says.
namespace gpr {
inline constexpr Xbyak::Reg64 operands(Xbyak::Operand::RDI), element_strides(Xbyak::Operand::RSI),
    frame(Xbyak::Operand::R8);
/// The elements of the row that are done, and those that are not.
inline constexpr Xbyak::Reg64 done(Xbyak::Operand::RCX), left(Xbyak::Operand::R9);
inline constexpr Xbyak::Reg64 address(Xbyak::Operand::RAX), stride(Xbyak::Operand::RDX);
/// For the rows of the first operands. All but the first two must be restored for the caller.
inline constexpr int for_rows[] = {Xbyak::Operand::R10, Xbyak::Operand::R11, Xbyak::Operand::RBX,
                                   Xbyak::Operand::R12, Xbyak::Operand::R13, Xbyak::Operand::R14,
                                   Xbyak::Operand::R15};
}  // namespace gpr

/// What the frame of a kernel starts with, as offsets. Each takes 8 bytes.
namespace header {
inline constexpr std::size_t row_length = 0, rows_left = 8;
/// In a kernel that folds its rows: the elements of the row after this block, the bytes of partial totals
/// before it, and the mask for `mnemonic::keeps_terms`.
inline constexpr std::size_t after_block = 16, partial_offset = 24, keeps_terms = 32;
inline constexpr std::size_t bad_lanes = 40;  // not 0 once an index has been out of range
inline constexpr std::size_t bytes = 48;
}  // namespace header

class operand_addresses {
  using access = kernel_recipe::access;
  static constexpr std::size_t free_registers = 2;

 public:
  /// Several operands of an unrolled function lie in one array, as `elements` says. If that is empty, each
  /// operand is an array of its own. The row addresses that get no register are kept in the frame.
  [[gnu::cold]] operand_addresses(span<const kernel_recipe::operand> operands,
                                  span<const unrolled_fn::element> elements,
                                  span<const std::uint8_t> advances, assembler& out, register_file vectors)
      : operands_(operands), elements_(elements), out_(out), vectors_(vectors) {
    rows_.assign(elements.empty() ? operands.size() : advances.size(), {});
    for (std::size_t k = 0; k < rows_.size(); ++k) {
      const bool advances_here = elements.empty() ? operands[k].how != access::fixed : advances[k] != 0;
      const bool is_busy = elements.empty() ? operands[k].moves_along_row() : advances_here;
      const bool has_register = is_busy && registers_ < std::size(gpr::for_rows);
      rows_[k] = {has_register ? gpr::for_rows[registers_++] : 0, has_register ? 0 : frame_bytes_,
                  advances_here};
      if (!has_register && advances_here) frame_bytes_ += sizeof(void*);
    }
  }

  std::size_t frame_bytes() const { return frame_bytes_; }

  [[gnu::cold]] void begin_call() {
    for (std::size_t k = free_registers; k < registers_; ++k) out_.push(Xbyak::Reg64(gpr::for_rows[k]));
    for (std::size_t k = 0; k < rows_.size(); ++k) {
      if (!rows_[k].advances) continue;
      out_.mov(has_register(k) ? Xbyak::Reg64(rows_[k].number) : gpr::address, first_row(k));
      if (!has_register(k)) out_.mov(saved_row(k), gpr::address);
    }
  }

  [[gnu::cold]] void next_row() {
    for (std::size_t k = 0; k < rows_.size(); ++k) {
      if (!rows_[k].advances) continue;
      out_.mov(gpr::address, out_.qword[gpr::operands + k * sizeof(kernel_operand) + sizeof(void*)]);
      if (has_register(k))
        out_.add(Xbyak::Reg64(rows_[k].number), gpr::address);
      else
        out_.add(saved_row(k), gpr::address);
    }
  }

  [[gnu::cold]] void end_call() {
    for (std::size_t k = registers_; k-- > free_registers;) out_.pop(Xbyak::Reg64(gpr::for_rows[k]));
  }

  /// Calls a `lane_function`, which follows the system's own calling convention.
  [[gnu::cold]] void call(std::uint64_t function, const Xbyak::Address& a, const Xbyak::Address& b,
                          std::uint32_t lanes) {
    const Xbyak::Reg64 kept[] = {
        gpr::operands, gpr::element_strides, gpr::frame, gpr::done, gpr::left, out_.r10,
        out_.r11,      gpr::address};
    // With the return address and what `begin_call` has pushed, the stack must be a multiple of 16 bytes.
    const std::size_t count = std::size(kept) - (std::max(registers_, free_registers) + 1) % 2;
    for (std::size_t k = 0; k < count; ++k) out_.push(kept[k]);
    out_.mov(gpr::address, function);
#ifndef _WIN32
    out_.lea(out_.rdi, a);
    out_.lea(out_.rsi, b);
    out_.mov(out_.edx, lanes);
    out_.call(gpr::address);
#else
    constexpr std::uint32_t shadow_bytes = 32;  // which the function may use, above its return address
    out_.lea(out_.rcx, a);
    out_.lea(out_.rdx, b);
    out_.mov(out_.r8d, lanes);  // last, since it is the frame that the addresses lie in
    out_.sub(out_.rsp, shadow_bytes);
    out_.call(gpr::address);
    out_.add(out_.rsp, shadow_bytes);
#endif
    for (std::size_t k = count; k-- > 0;) out_.pop(kept[k]);
    forget();
  }

  std::size_t item_size(const machine_op& op) const { return element_size(operands_[op.bits].type); }

  /// Must be called at each label, and wherever other code changes `gpr::address`.
  void forget() { addressed_ = walked_ = none; }
  /// Must be called wherever other code may change `gpr::stride`.
  void forget_lane() { walked_ = none; }

  /// Encodes a load into the register `number`, or a store from it.
  [[gnu::cold]] void encode(const machine_op& op, int number, int mask, bool is_ragged) {
    const auto k = static_cast<id>(op.bits);
    const auto size = static_cast<int>(element_size(operands_[k].type));
    if (op.code == mnemonic::load_lanes || op.code == mnemonic::store_lanes)
      return encode_lanes(op, Xbyak::Xmm(number), is_ragged);
    const Xbyak::Xmm whole = vector_register(number, vectors_.bytes);
    if (op.code == mnemonic::load_repeated) return repeat(whole, out_.ptr[row(k)], size);
    if (op.code == mnemonic::store_partial) {
      out_.mov(gpr::stride, out_.qword[gpr::frame + header::partial_offset]);
      return move(true, whole, out_.ptr[row(k) + gpr::stride], static_cast<int>(vectors_.bytes));
    }
    const bool has_points = operands_[k].how == access::first_of_three;
    if (has_points) out_.lea(gpr::stride, out_.ptr[gpr::done + gpr::done * 2]);
    const Xbyak::Address at =
        out_.ptr[row(k) + (has_points ? gpr::stride : gpr::done) * size + std::size_t{op.first_lane} * size];
    if (op.code == mnemonic::load_masked || op.code == mnemonic::store_masked)
      return move_masked(op.is_store(), whole, at, vector_register(mask, vectors_.bytes));
    move(op.is_store(), vector_register(number, op.lanes * element_size(operands_[k].type)), at,
         op.lanes * size);
  }

  /// Encodes a gather into the register `number`. `load_offset(lane)` puts a lane's offset in `gpr::stride`.
  template <class LoadOffset>
  [[gnu::cold]] void encode_gather(const machine_op& op, int number, LoadOffset load_offset) {
    const auto k = static_cast<id>(op.bits);
    const auto size = static_cast<int>(element_size(operands_[k].type));
    const Xbyak::Xmm x(number);
    const auto at = [&](std::size_t lane) {
      return out_.ptr[lane_of(k, op.first_lane + lane) + gpr::stride * size];
    };
    if (op.lanes == 0) {
      load_offset(0);
      return repeat(vector_register(number, vectors_.bytes), at(0), size);
    }
    if (size < 4) out_.vxorps(x, x, x);
    for (std::uint8_t lane = 0; lane < op.lanes; ++lane) {
      load_offset(lane);
      move_lane(false, x, at(lane), size, lane);
    }
  }

  /// Adds `value` to the element that `gpr::stride` counts to. It overwrites two vector registers.
  [[gnu::cold]] void encode_add(const machine_op& op, const Xbyak::Address& value, const Xbyak::Xmm& sum,
                                const Xbyak::Xmm& term) {
    const dtype type = operands_[op.bits].type;
    const auto size = static_cast<int>(element_size(type));
    const Xbyak::Address at = out_.ptr[row(static_cast<id>(op.bits)) + gpr::stride * size];
    move(false, sum, at, size);
    if (is_floating(type)) {
      size == 4 ? out_.vaddss(sum, sum, value) : out_.vaddsd(sum, sum, value);
    } else {
      move(false, term, value, size);
      out_.vpaddq(sum, sum, term);
    }
    move(true, sum, at, size);
  }

 private:
  /// A general register, or else an offset in the frame.
  struct row_home {
    int number;
    std::size_t offset;
    bool advances;
  };

  bool has_register(std::size_t k) const { return rows_[k].offset == 0; }
  Xbyak::Address first_row(std::size_t k) const {
    return out_.qword[gpr::operands + k * sizeof(kernel_operand)];
  }
  Xbyak::Address saved_row(std::size_t k) const { return out_.qword[gpr::frame + rows_[k].offset]; }

  id array_of(id k) const { return elements_.empty() ? k : elements_[k].array; }
  std::size_t offset_of(id k) const {
    return elements_.empty() ? 0 : static_cast<std::size_t>(std::int64_t{elements_[k].offset});
  }
  Xbyak::Address row_in_memory(id array) const {
    return rows_[array].advances ? saved_row(array) : first_row(array);
  }

  /// The address of the operand's row.
  [[gnu::cold]] Xbyak::RegExp row(id k) {
    const id array = array_of(k);
    if (has_register(array)) return Xbyak::Reg64(rows_[array].number) + offset_of(k);
    if (std::exchange(addressed_, array) != array) out_.mov(gpr::address, row_in_memory(array));
    return gpr::address + offset_of(k);
  }

  /// The address of one lane of an operand of an unrolled function, or of the source of a gather.
  Xbyak::RegExp lane_of(id k, std::size_t lane) {
    if (elements_.empty()) return row(k);
    return row(k) + lane * static_cast<std::size_t>(std::int64_t{elements_[k].lane_stride});
  }

  [[gnu::cold]] void repeat(const Xbyak::Xmm& x, const Xbyak::Address& from, int size) {
    size == 1   ? out_.vpbroadcastb(x, from)
    : size == 2 ? out_.vpbroadcastw(x, from)
    : size == 4 ? out_.vpbroadcastd(x, from)
                : out_.vpbroadcastq(x, from);
  }

  /// Moves the first 4 or 8 bytes of a register, or else all of it.
  [[gnu::cold]] void move(bool stores, const Xbyak::Xmm& x, const Xbyak::Address& at, int bytes) {
    if (stores) return bytes == 4 ? out_.vmovd(at, x) : bytes == 8 ? out_.vmovq(at, x) : out_.vmovups(at, x);
    bytes == 4 ? out_.vmovd(x, at) : bytes == 8 ? out_.vmovq(x, at) : out_.vmovups(x, at);
  }

  [[gnu::cold]] void move_masked(bool stores, const Xbyak::Xmm& x, const Xbyak::Address& at,
                                 const Xbyak::Xmm& mask) {
    if (!vectors_.is_avx512()) return stores ? out_.vmaskmovps(at, mask, x) : out_.vmaskmovps(x, mask, at);
    out_.vpmovd2m(out_.k1, mask);
    stores ? out_.vmovups(at, x | out_.k1) : out_.vmovups(x | out_.k1 | out_.T_z, at);
  }

  [[gnu::cold]] void move_lane(bool stores, const Xbyak::Xmm& x, const Xbyak::Address& at, int size,
                               std::uint8_t lane) {
    if (lane == 0 && size >= 4) return move(stores, x, at, size);
    if (size == 8) return stores ? out_.vmovhps(at, x) : out_.vmovhps(x, x, at);
    if (size == 4) return stores ? out_.vpextrd(at, x, lane) : out_.vpinsrd(x, x, at, lane);
    if (size == 2) return stores ? out_.vpextrw(at, x, lane) : out_.vpinsrw(x, x, at, lane);
    stores ? out_.vpextrb(at, x, lane) : out_.vpinsrb(x, x, at, lane);
  }

  /// Encodes a load or a store of one element at a time. In a ragged turn it stops at the end of the row, and
  /// the lanes of a load that lie past it are zero.
  [[gnu::cold]] void encode_lanes(const machine_op& op, const Xbyak::Xmm& x, bool is_ragged) {
    const auto k = static_cast<id>(op.bits);
    const auto size = static_cast<int>(element_size(operands_[k].type));
    if (operands_[k].how <= access::per_row) return move_lane(true, x, out_.ptr[row(k)], size, 0);
    if (!op.is_store() && (is_ragged || size < 4)) out_.vxorps(x, x, x);
    if (!elements_.empty()) {
      for (std::uint8_t lane = 0; lane < op.lanes; ++lane)
        move_lane(op.is_store(), x, out_.ptr[lane_of(k, op.first_lane + lane)], size, lane);
      return;
    }
    const bool goes_on = walked_ == k && next_lane_ == op.first_lane && !is_ragged;
    forget();
    if (!goes_on) {
      out_.mov(gpr::stride, out_.qword[gpr::element_strides + k * sizeof(std::int64_t)]);
      out_.lea(gpr::address, out_.ptr[gpr::done + op.first_lane]);
      out_.imul(gpr::address, gpr::stride);
      if (has_register(k))
        out_.add(gpr::address, Xbyak::Reg64(rows_[k].number));
      else
        out_.add(gpr::address, saved_row(k));
    }
    walked_ = k;
    next_lane_ = op.first_lane + op.lanes;
    Xbyak::Label end;
    for (std::uint8_t lane = 0; lane < op.lanes; ++lane) {
      if (is_ragged && op.first_lane + lane != 0) {
        out_.cmp(gpr::left, op.first_lane + lane);
        out_.jbe(end, op.lanes > 4 ? assembler::T_NEAR : assembler::T_SHORT);
      }
      if ((lane != 0 || goes_on) && lane % 2 == 0)
        out_.lea(gpr::address, out_.ptr[gpr::address + gpr::stride * 2]);
      move_lane(op.is_store(), x,
                lane % 2 == 0 ? out_.ptr[gpr::address] : out_.ptr[gpr::address + gpr::stride], size, lane);
    }
    if (is_ragged) out_.L(end);
  }

  span<const kernel_recipe::operand> operands_;
  span<const unrolled_fn::element> elements_;
  assembler& out_;
  register_file vectors_;
  std::size_t frame_bytes_ = header::bytes;
  list<row_home> rows_;        // for each array
  std::size_t registers_ = 0;  // of `gpr::for_rows`, in use
  id addressed_ = none;        // the array whose row is in `gpr::address`
  /// The operand whose stride is in `gpr::stride`, with `gpr::address` two lanes before `next_lane_`.
  id walked_ = none;
  int next_lane_ = 0;
};

}  // namespace dyn::detail::x86
