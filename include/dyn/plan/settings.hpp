// What a mode or a list of passes asks of the fused back end.
#pragma once

#include <dyn/core/owned.hpp>
#include <dyn/ir/graph_data.hpp>
#include <string>

namespace dyn::detail {

class program;
struct fused_layout;
class static_memory;
enum class reuse : std::uint8_t;

struct plan_settings {
  bool keeps_memory = false;
  bool tunes_products = false, tunes_loops = false;
  bool pads_products = false;
  bool generates_code = true;
  /// The passes kernel-mm, kernel-bmm and kernel-convolution on the CPU. Where one is off, Eigen's product is
  /// used.
  bool own_mm = true, own_bmm = true, own_convolution = true;
  /// kernel-mm, kernel-bmm and kernel-convolution on a device. Unless one is given, the vendor's library is
  /// used.
  bool generates_mm = false, generates_bmm = false, generates_convolution = false;
  /// The rematerialize thresholds, or -1.
  std::int64_t most_reads = -1, most_accumulated_reads = -1;
  std::string tuning_cache = {};

  // The code of the passes, which a program links only if it names a mode or a pass. Each may be null.
  list<reuse> (*ask_reuse)(const plan_settings&, const program&) = nullptr;
  void (*choose_kernels)(const plan_settings&, const graph&, fused_layout&) = nullptr;  // before epilogues
  void (*finish)(const plan_settings&, const graph&, fused_layout&) = nullptr;
  owned<static_memory> (*new_memory)(const fused_layout&) = nullptr;

  /// Whether the plan is the standard one.
  bool is_standard() const {
    return !keeps_memory && !tunes_products && !tunes_loops && !pads_products && generates_code && own_mm &&
           own_bmm && own_convolution && most_reads < 0 && most_accumulated_reads < 0;
  }
};

}  // namespace dyn::detail
