// Looks for invalid elements on the device, such as an index that is out of range.
//
// A kernel that finds one only records its step's number in the status word, by an atomic minimum. The op's
// own check then runs on a copy of the operand, so the error is the CPU's.
#pragma once

#include <dyn/ops/loss/labels.hpp>
#include <dyn/targets/gpu/op_job.hpp>

namespace dyn::detail::gpu {

/// What the status word holds while every check has passed.
inline constexpr std::int32_t all_passed = std::numeric_limits<std::int32_t>::max();

/// `job.in` is the operand, and `job.out` the status word.
inline void launch_check(op_job& job, id step) {
  const device_array& x = job.in[0];
  const std::string_view name = job.op.name;
  kernel_call call = job.call();
  call.array("x", x).array("status", job.out).integer("own_step", step);
  const auto scalar = [&](const char* called, std::int64_t value) {
    call.array(called, {{}, device_array::source::value, dtype::int64, static_cast<std::uint64_t>(value)});
  };

  if (name == "multinomial") {
    call.integer("length", x.size_from_end(1)).integer("along", x.stride_from_end(1));
    const auto given = sampling_attributes::of(job.attributes);
    call.integer("across", x.stride_from_end(2))
        .integer("least", given.replacement() ? 1 : given.num_samples().value());
    return call.launch(x.size_from_end(2), R"(
ix positive = 0;
bool is_valid = true;
f64 total = 0;
for (ix i = 0; i < length; ++i) {
  const f64 weight = x_get(item * across + i * along);
  total += weight;
  is_valid = is_valid && weight >= 0 && total <= 1e308;
  positive += weight > 0;
}
if (!is_valid || positive < least) ATOMIC_MIN(status, (i32)own_step);
)");
  }

  call.offsets("at", x);
  if (name == "bernoulli") {
    return call.launch(x.count(), R"(
const x_t chance = x_get(at(item));
if (!(chance >= 0 && chance <= 1)) ATOMIC_MIN(status, (i32)own_step);
)");
  }
  if (job.op.kind == op_kind::pointwise)  // an integer division
    return call.launch(x.count(), "\nif (x_get(at(item)) == 0) ATOMIC_MIN(status, (i32)own_step);\n");

  // The rest take positions or labels.
  const bool has_labels = name == "nll_loss" || name == "cross_entropy";
  const auto loss = class_loss_attributes::of(job.attributes);
  scalar("limit", (has_labels ? loss.classes() : size_attributes::of(job.attributes).size()).value());
  scalar("ignored", has_labels ? loss.ignore_index() : 0);
  call.constant("HAS_LABELS", has_labels ? 1 : 0).launch(x.count(), R"(
const i64 index = x_get(at(item));
if ((index < 0 || index >= limit_get(0)) && !(HAS_LABELS && index == ignored_get(0)))
  ATOMIC_MIN(status, (i32)own_step);
)");
}

}  // namespace dyn::detail::gpu
