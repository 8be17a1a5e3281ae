// A convolution and its two gradients, by the vendor's library or as a product that reads its operands where
// they lie.
//
// Each finds one array of a plain convolution from the other two. In the source those are called `input`,
// `weight` and `output`, whichever is the result.
#pragma once

#include <dyn/targets/cpu/image/view.hpp>
#include <dyn/targets/gpu/ops/contraction.hpp>
#include <dyn/targets/gpu/ops/images.hpp>
#include <dyn/targets/gpu/ops/library.hpp>

namespace dyn::detail::gpu {

/// In the product, the batch index p is the convolution's group. These macros split the other indices, and
/// find where a tap of a window lies in the input.
inline constexpr std::string_view convolution_macros = R"(
#define TAPS (HEIGHT(weight) * BREADTH(weight))
#define SPLIT_PIXEL(x, at) \
  const ix image = (at) / BREADTH(x) / HEIGHT(x), row = (at) / BREADTH(x) % HEIGHT(x), column = (at) % BREADTH(x);
#define SPLIT_TAP(at, channels) \
  const ix channel = CHANNELS_FIRST ? (at) / TAPS : (at) % (channels); \
  const ix tap = CHANNELS_FIRST ? (at) % TAPS : (at) / (channels); \
  const ix tap_row = tap / BREADTH(weight), tap_column = tap % BREADTH(weight);
#define PIXEL_AT(x, at, channel) \
  AT(x, (at) / BREADTH(x) / HEIGHT(x), channel, (at) / BREADTH(x) % HEIGHT(x), (at) % BREADTH(x))
#define READ_WINDOW(x, array, p, pixel, tap_index) { \
  SPLIT_PIXEL(output, pixel) SPLIT_TAP(tap_index, ins) \
  const i64 from_row = (i64)row * stride0 + (i64)tap_row * dilation0 - padding0; \
  const i64 from_column = (i64)column * stride1 + (i64)tap_column * dilation1 - padding1; \
  if (from_row >= 0 && from_row < HEIGHT(input) && from_column >= 0 && from_column < BREADTH(input)) \
    x = array##_get(AT(input, image, (p) * ins + channel, (ix)from_row, (ix)from_column)); \
}
)";

inline constexpr std::string_view output_macros = R"(
#define READ_A(x, p, m, k) READ_WINDOW(x, a, p, m, k)
#define READ_B(x, p, k, n) { SPLIT_TAP(k, ins) x = b_get(AT(weight, (p) * outs + (n), channel, tap_row, tap_column)); }
#define OUT_AT(p, m, n) PIXEL_AT(output, m, (p) * outs + (n))
)";

inline constexpr std::string_view input_macros = R"(
#define READ_A(x, p, m, k) { \
  SPLIT_PIXEL(input, m) SPLIT_TAP(k, outs) \
  const i64 down = (i64)row + padding0 - (i64)tap_row * dilation0; \
  const i64 right = (i64)column + padding1 - (i64)tap_column * dilation1; \
  is_term = down >= 0 && right >= 0 && down < (i64)HEIGHT(output) * stride0 && right < (i64)BREADTH(output) * stride1 && \
            (ix)down % stride0 == 0 && (ix)right % stride1 == 0; \
  if (is_term) x = a_get(AT(output, image, (p) * outs + channel, (ix)down / stride0, (ix)right / stride1)); \
}
#define READ_B(x, p, k, n) { SPLIT_TAP(k, outs) x = b_get(AT(weight, (p) * outs + channel, n, tap_row, tap_column)); }
#define OUT_AT(p, m, n) PIXEL_AT(input, m, (p) * ins + (n))
)";

inline constexpr std::string_view weight_macros = R"(
#define READ_A(x, p, m, k) { x = b_get(PIXEL_AT(output, k, (p) * outs + (m))); }
#define READ_B(x, p, k, n) READ_WINDOW(x, a, p, k, n)
#define OUT_AT(p, m, n) (((p) * outs + (m)) * columns + (n))
)";

class convolution_kernel {
  using unknown = convolution_problem::unknown;

 public:
  explicit convolution_kernel(op_job& job)
      : job_(job),
        computes_(job.op.name == "conv2d"             ? unknown::output
                  : job.op.name == "conv_transpose2d" ? unknown::input
                                                      : unknown::weight),
        input_(as_image_batch(computes_ == unknown::input ? job.out : job.in[0])),
        weight_(computes_ == unknown::weight ? job.out : job.in[1]),
        output_(as_image_batch(computes_ == unknown::output ? job.out
                                                            : job.in[computes_ == unknown::input ? 0 : 1])),
        groups_(convolution::groups_of(job.attributes)),
        windows_{convolution::window_of(job.attributes, 0, weight_.sizes[2]),
                 convolution::window_of(job.attributes, 1, weight_.sizes[3])} {}

  void launch() {
    const contraction problem = as_product();
    contraction_kernel generated(job_, problem);
    if (prefers_library(job_, job_.settings.generates_convolution)) {
      if (const library_call* const call = call_vendor()) {
        if (has_bias()) add_bias();
        return job_.note({"kernel-convolution: ", call->library, "'s convolution"});
      }
    }
    job_.note({"kernel-convolution: a generated convolution"});
    generated.launch();
  }

 private:
  bool has_bias() const { return job_.in.size() > 2; }

  contraction as_product() const {
    const std::int64_t ins = weight_.sizes[1], outs = weight_.sizes[0] / groups_,
                       taps = weight_.sizes[2] * weight_.sizes[3];
    const auto pixels = [](const device_array& images) { return images.without(1).count(); };
    const device_array& read = computes_ == unknown::input ? output_ : input_;
    // The weight's gradient is row-major, and otherwise the taps follow the image that is read.
    const bool channels_first = computes_ == unknown::weight || read.stride(1) != 1;
    contraction problem =
        computes_ == unknown::output  ? contraction{groups_, pixels(output_), outs, ins * taps}
        : computes_ == unknown::input ? contraction{groups_, pixels(input_), ins, outs * taps}
                                      : contraction{groups_, outs, ins * taps, pixels(output_)};
    problem.a_runs_along_depth = computes_ == unknown::weight ? output_.stride(1) != 1 : !channels_first;
    problem.has_gaps = computes_ == unknown::input;
    problem.declare = [=, this](kernel_call& call) {
      call.array("a", job_.in[0]).array("b", job_.in[1]).integer("ins", ins).integer("outs", outs);
      call.constant("CHANNELS_FIRST", channels_first ? 1 : 0);
      declare_image_layout(call, "input", input_);
      declare_image_layout(call, "weight", weight_);
      declare_image_layout(call, "output", output_);
      for (int k = 0; k < 2; ++k) {
        call.integer({"stride", k}, windows_[k].stride).integer({"padding", k}, windows_[k].padding);
        call.integer({"dilation", k}, windows_[k].dilation)
            .may_count_to(output_.sizes[2 + k] * windows_[k].stride);
      }
      if (has_bias()) call.array("bias", job_.in[2]).integer("bias_step", job_.in[2].stride(0));
    };
    problem.macros = [this] {
      return join({image_macros, convolution_macros,
                   computes_ == unknown::output  ? output_macros
                   : computes_ == unknown::input ? input_macros
                                                 : weight_macros,
                   "#define BIAS(p, m, n) ",
                   has_bias() ? "bias_get(((p) * columns + (n)) * bias_step)\n" : "0\n"});
    };
    return problem;
  }

  const library_call* call_vendor() const {
    convolution_problem problem{.computes = computes_,
                                .input = {},
                                .weight = {},
                                .output = {},
                                .groups = groups_,
                                .rounded_to = job_.rounded_to()};
    for (std::size_t k = 0; k < 2; ++k) {
      const window_axis& window = windows_[k];
      // A library pads both ends alike, and wants just the output that this gives.
      const std::int64_t room = input_.sizes[2 + k] + 2 * window.padding - window.reach();
      if (room < 0 || room / window.stride + 1 != output_.sizes[2 + k]) return nullptr;
      problem.stride[k] = window.stride;
      problem.padding[k] = window.padding;
      problem.dilation[k] = window.dilation;
    }
    return call_library(
        job_, {input_, weight_, output_},
        [&](const library_array& input, const library_array& weight, const library_array& output) {
          problem.input = input;
          problem.weight = weight;
          problem.output = output;
          return job_.work.device.hardware->plan_convolution(problem);
        });
  }

  /// The result's channels are adjacent in memory.
  void add_bias() const {
    kernel_call call = job_.call();
    call.array("bias", job_.in[2])
        .integer("bias_step", job_.in[2].stride(0))
        .integer("channels", job_.in[2].size(0));
    const result_writer result(job_, call);
    call.launch(job_.out.count(), R"(
const out_t total = out_get(item) + bias_get(item % channels * bias_step);
RESULT(item, total);
)",
                [&] { return result.definitions(); });
  }

  op_job& job_;
  unknown computes_;
  device_array input_, weight_, output_;
  std::int64_t groups_;
  window_axis windows_[2];
};

inline void launch_convolution(op_job& job) { convolution_kernel(job).launch(); }

}  // namespace dyn::detail::gpu
