// `matmul` and `linear`, by the vendor's library or by a generated kernel.
#pragma once

#include <dyn/targets/gpu/ops/contraction.hpp>
#include <dyn/targets/gpu/ops/library.hpp>

namespace dyn::detail::gpu {

class product_kernel {
  /// An array's strides along the batch, the rows and the columns. The first two may span several dimensions.
  struct matrices {
    strided batch, rows;
    std::int64_t column_stride = 0;
  };

 public:
  explicit product_kernel(op_job& job) : job_(job), has_bias_(job.op.name == "linear" && job.in.size() > 2) {
    const device_array &a = job.in[0], &b = job.in[1];
    const bool has_rows = a.rank() > 1, has_columns = b.rank() > 1;
    // A linear layer's weight is stored transposed.
    const std::size_t depth_dim = has_columns && job.op.name != "linear" ? 2 : 1, column_dim = 3 - depth_dim;
    is_batched_ = b.rank() > 2;
    axis_values outer = job.out.sizes;  // the result's sizes before its columns
    outer.resize(outer.size() - (has_columns ? 1 : 0));

    // Where the second operand is one matrix, all the rows of the first form one matrix too.
    const std::size_t batch_rank = is_batched_ ? outer.size() - (has_rows ? 1 : 0) : 0;
    const auto split = [&](const strided& all, std::int64_t column_stride) {
      matrices seen{{}, {}, column_stride};
      for (std::size_t d = 0; d < all.rank(); ++d)
        (d < batch_rank ? seen.batch : seen.rows).push_back(all.sizes[d], all.strides[d]);
      return seen;
    };
    const auto like_result = [&](const device_array& array) {
      return split(array.batch_over(outer, has_columns ? 1 : 0), has_columns ? array.stride_from_end(1) : 0);
    };
    a_ = split(a.batch_over(outer, 1), a.stride_from_end(1));
    out_ = like_result(job.out);
    if (has_bias_) bias_ = like_result(job.in[2]);
    b_.batch = b.batch_over(out_.batch.sizes, 2);
    b_.rows.push_back(a.size_from_end(1), b.stride_from_end(depth_dim));
    b_.column_stride = has_columns ? b.stride_from_end(column_dim) : 0;
  }

  void launch() {
    contraction problem{out_.batch.count(), out_.rows.count(), 0, b_.rows.count()};
    problem.columns = job_.out.count() / problem.batch / problem.rows;
    problem.a_runs_along_depth = std::abs(a_.column_stride) == 1;
    problem.b_runs_along_depth = std::abs(b_.rows.strides[0]) == 1;
    problem.result_runs_along_columns = out_.column_stride == 1 || problem.rows == 1;
    problem.declare = [this](kernel_call& call) { declare(call); };
    problem.macros = [this] { return macros(); };
    contraction_kernel generated(job_, problem);

    const plan_settings& settings = job_.settings;
    const char* const pass = is_batched_ ? "kernel-bmm" : "kernel-mm";
    // A small product takes less time than a library call and the launch of its epilogue. One with a vector
    // reads each element once, so a library has nothing to gain.
    const bool is_small =
        job_.out.count() * problem.depth < least_for_library || problem.rows == 1 || problem.columns == 1;
    if (prefers_library(job_, is_small || (is_batched_ ? settings.generates_bmm : settings.generates_mm))) {
      const library_call* call = settings.pads_products ? call_padded(generated, problem) : nullptr;
      if (call == nullptr) call = call_in_place(generated, problem);
      if (call != nullptr) return job_.note({pass, ": ", call->library, "'s product"});
    }
    job_.note({pass, ": a generated product"});
    generated.launch();
  }

 private:
  static constexpr std::int64_t least_for_library = 1 << 21;
  /// Tensor cores read rows whose lengths are multiples of this.
  static constexpr std::int64_t aligned_size = 8;

  void declare(kernel_call& call) const {
    call.array("a", job_.in[0])
        .offsets("a_batch", a_.batch)
        .offsets("a_row", a_.rows)
        .integer("a_step", a_.column_stride);
    call.array("b", job_.in[1])
        .offsets("b_batch", b_.batch)
        .offsets("b_row", b_.rows)
        .integer("b_step", b_.column_stride);
    call.offsets("out_batch", out_.batch)
        .offsets("out_row", out_.rows)
        .integer("out_step", out_.column_stride);
    if (has_bias_)
      call.array("bias", job_.in[2])
          .offsets("bias_row", bias_.rows)
          .integer("bias_step", bias_.column_stride);
  }

  std::string macros() const {
    return join({R"(
#define READ_A(x, p, m, k) { x = a_get(a_batch(p) + a_row(m) + (k) * a_step); }
#define READ_B(x, p, k, n) { x = b_get(b_batch(p) + b_row(k) + (n) * b_step); }
#define OUT_AT(p, m, n) (out_batch(p) + out_row(m) + (n) * out_step)
#define BIAS(p, m, n) )",
                 has_bias_ ? "bias_get(bias_row(m) + (n) * bias_step)\n" : "0\n"});
  }

  const library_call* call_on(const device_array (&arrays)[3]) const {
    return call_library(job_, arrays,
                        [&](const library_array& a, const library_array& b, const library_array& result) {
                          return job_.work.device.hardware->plan_product({a, b, result, job_.rounded_to()});
                        });
  }

  /// The array with the sizes [batch, rows, columns], if one stride describes each.
  static std::optional<device_array> as_batch(const device_array& array, const matrices& seen,
                                              std::int64_t columns) {
    const strided batch = seen.batch.merged(), rows = seen.rows.merged();
    if (batch.rank() > 1 || rows.rank() > 1) return std::nullopt;
    strided view = batch;
    view.push_back(rows.sizes[0], rows.strides[0]);
    view.push_back(columns, seen.column_stride);
    return array.seen_as(view);
  }

  /// A result of the sizes [batch, rows, columns] as [1, batch, rows, columns], which `complete` takes.
  static device_array as_sums(const device_array& result) {
    strided view;
    view.push_back(1, 0);
    for (std::size_t d = 0; d < 3; ++d) view.push_back(result.sizes[d], result.strides[d]);
    return result.seen_as(view);
  }

  const library_call* call_in_place(contraction_kernel& generated, const contraction& problem) const {
    const auto a = as_batch(job_.in[0], a_, problem.depth), b = as_batch(job_.in[1], b_, problem.columns);
    const auto result = as_batch(job_.out, out_, problem.columns);
    const library_call* const call = a && b && result ? call_on({*a, *b, *result}) : nullptr;
    if (call != nullptr && has_bias_) generated.complete(as_sums(*result));
    return call;
  }

  const library_call* call_padded(contraction_kernel& generated, const contraction& problem) const {
    const auto aligned = [](std::int64_t size) { return ceil_div(size, aligned_size) * aligned_size; };
    const std::int64_t rows = aligned(problem.rows), columns = aligned(problem.columns),
                       depth = aligned(problem.depth);
    if (generated.is_thin() || (columns == problem.columns && depth == problem.depth)) return nullptr;
    const device_array a = generated.pad_operand(true, job_.in[0].type, rows, depth);
    const device_array b = generated.pad_operand(false, job_.in[1].type, depth, columns);
    axis_values sizes = a.sizes;
    sizes[2] = columns;
    const device_array sums = job_.work.scratch(job_.out.type, sizes);
    const library_call* const call = call_on({a, b, sums});
    if (call == nullptr) return nullptr;
    generated.complete(as_sums(sums));
    job_.note({"matmul-padding: [", rows, ", ", depth, "] times [", depth, ", ", columns, "]"});
    return call;
  }

  op_job& job_;
  bool has_bias_, is_batched_ = false;
  matrices a_, b_, out_, bias_;
};

inline void launch_product(op_job& job) { product_kernel(job).launch(); }

}  // namespace dyn::detail::gpu
