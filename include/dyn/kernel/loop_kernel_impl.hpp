// Feeds a kernel: fills a packet for each repeated operand, and pads the last packet of a run.
#pragma once

#include <cstring>
#include <dyn/core/config.hpp>
#include <dyn/kernel/loop_kernel.hpp>
#include <dyn/kernel/packet.hpp>

namespace dyn::detail {

/// One element, repeated to fill 8 bytes.
inline std::int64_t repeat_element(const std::byte* element, std::size_t item_size) {
  const auto times = [&]<class Bits>(Bits bits, std::uint64_t ones) {
    std::memcpy(&bits, element, sizeof bits);
    return static_cast<std::int64_t>(bits * ones);
  };
  if (item_size == 4) return times(std::uint32_t{}, 0x100000001);
  if (item_size == 8) return times(std::uint64_t{}, 1);
  return item_size == 2 ? times(std::uint16_t{}, 0x1000100010001) : times(std::uint8_t{}, 0x101010101010101);
}

/// Room for a repeated operand, or for the last packet of a run.
struct operand_buffer {
  simd::packet<std::int64_t> packets[repeated_packets];

  DYN_INLINE std::byte* fill(const std::byte* element, std::size_t item_size) {
    const simd::packet<std::int64_t> filler(repeat_element(element, item_size));
#pragma GCC unroll 4
    for (simd::packet<std::int64_t>& packet : packets) packet = filler;
    return bytes();
  }
  std::byte* bytes() { return reinterpret_cast<std::byte*>(packets); }
};

DYN_CORE void run_kernel(const loop_kernel& kernel, span<const run_operand> in, std::byte* out,
                         std::size_t out_item_size, std::size_t count) {
  operand_buffer padded[max_kernel_operands + 1];
  kernel_operand operands[max_kernel_operands];
  for (std::size_t k = 0; k < in.size(); ++k) {
    operands[k] = {in[k].data, in[k].repeated ? 0 : ~std::size_t{0}};
    if (in[k].repeated && (kernel.scalars >> k & 1) == 0) {
      operands[k].data = padded[k].fill(in[k].data, in[k].item_size);
    }
  }
  const std::size_t rest = count & (kernel.lanes - 1);
  const std::size_t whole = count - rest;
  if (whole != 0) kernel.run(operands, out, whole);
  if (rest == 0) return;

  // Computing the last full packet again costs no copy, unless the first pass overwrote its operands.
  bool can_overlap = whole != 0;
  for (const run_operand& operand : in) can_overlap = can_overlap && operand.data != out;
  const std::size_t first = can_overlap ? count - kernel.lanes : whole;
  for (std::size_t k = 0; k < in.size(); ++k) {
    if (in[k].repeated) continue;
    operands[k].data += first * in[k].item_size;
    if (can_overlap) continue;
    std::memcpy(padded[k].fill(operands[k].data, in[k].item_size), operands[k].data, rest * in[k].item_size);
    operands[k].data = padded[k].bytes();
  }
  out += first * out_item_size;
  kernel.run(operands, can_overlap ? out : padded[max_kernel_operands].bytes(), kernel.lanes);
  if (!can_overlap) std::memcpy(out, padded[max_kernel_operands].bytes(), rest * out_item_size);
}

}  // namespace dyn::detail
