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

DYN_CORE void run_kernel(const loop_kernel& kernel, std::span<const run_operand> in, std::byte* out,
                         std::size_t out_item_size, std::size_t count) {
  // A cast between lane widths handles two packets of the wider type at once.
  constexpr std::size_t room = 2 * simd::packet_bytes;
  alignas(simd::packet_bytes) std::byte padded[max_kernel_operands + 1][room];
  kernel_operand operands[max_kernel_operands];
  for (std::size_t k = 0; k < in.size(); ++k) {
    operands[k] = {in[k].data, in[k].repeated ? 0 : ~std::size_t{0}};
    if (in[k].repeated && (kernel.scalars >> k & 1) == 0) {
      simd::packet<std::int64_t>(repeat_element(in[k].data, in[k].item_size)).store(padded[k]);
      operands[k].data = padded[k];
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
    const simd::packet<std::int64_t> filler(repeat_element(operands[k].data, in[k].item_size));
    filler.store(padded[k]);
    filler.store(padded[k] + simd::packet_bytes);
    std::memcpy(padded[k], operands[k].data, rest * in[k].item_size);
    operands[k].data = padded[k];
  }
  out += first * out_item_size;
  kernel.run(operands, can_overlap ? out : padded[max_kernel_operands], kernel.lanes);
  if (!can_overlap) std::memcpy(out, padded[max_kernel_operands], rest * out_item_size);
}

}  // namespace dyn::detail
