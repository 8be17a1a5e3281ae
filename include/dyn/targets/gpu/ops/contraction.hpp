// The generated kernels behind products and convolutions: result(p, m, n) is the sum over k of a(p, m, k)
// times b(p, k, n), plus a bias.
//
// An op says where its elements are with these macros, where `x` is a variable to assign:
//
//     READ_A(x, p, m, k)   READ_B(x, p, k, n)   OUT_AT(p, m, n)   BIAS(p, m, n)
//
// For a term that is not part of the sum, READ_A leaves `x` as it is and clears the variable `is_term`.
#pragma once

#include <dyn/targets/gpu/op_job.hpp>
#include <functional>

namespace dyn::detail::gpu {

struct contraction {
  std::int64_t batch = 1, rows = 1, columns = 1, depth = 0;  // the sizes of p, m, n and k
  /// Whether neighbours in memory differ in k for each operand, and in n for the result.
  bool a_runs_along_depth = true, b_runs_along_depth = true, result_runs_along_columns = true;
  /// Whether READ_A leaves some terms out.
  bool has_gaps = false;
  /// Declares what the macros use.
  std::function<void(kernel_call&)> declare = {};
  std::function<std::string()> macros = {};
};

/// `sum_t` is the type of a sum. It is unsigned for integers, which wrap.
inline constexpr std::string_view contraction_definitions = R"(
typedef out_sum_t sum_t;
#if IS_REAL
#define MULTIPLY_ADD(x, y, total) fma(x, y, total)
#else
#define MULTIPLY_ADD(x, y, total) ((x) * (y) + (total))
#endif
#define ADD(x, y) ((x) + (y))
#define COMPLETE(p, m, n, total) RESULT(OUT_AT(p, m, n), (out_t)((total) + (sum_t)BIAS(p, m, n)))
#if IS_PARTIAL
#define DELIVER(p, m, n, total) partial_set(((part * batch + (p)) * rows + (m)) * columns + (n), (partial_t)(total))
#else
#define DELIVER COMPLETE
#endif
#define ADD_TERM(total, p, m, n, k) { \
  sum_t x = 0, y = 0; \
  bool is_term = true; \
  READ_A(x, p, m, k) \
  if (is_term) { READ_B(y, p, k, n) total = MULTIPLY_ADD(x, y, total); } \
}
)";

/// A few threads share each element of the result. It serves vectors, thin matrices and small ones.
inline constexpr const char* direct_contraction = R"(
SHARED sum_t room[256];
const i32 lane = THREAD / LANE_STEP % LANES;
const ix part = GROUP % parts;
const ix own = GROUP / parts * (256 / LANES) + (LANE_STEP == 1 ? THREAD / LANES : THREAD % LANE_STEP);
const bool is_live = own < batch * rows * columns;
const ix p = own / columns / rows;
const ix m = ALONG_COLUMNS ? own / columns % rows : own % rows;
const ix n = ALONG_COLUMNS ? own % columns : own / rows % columns;
sum_t total = 0;
if (is_live) {
  for (ix k = part * LANES + lane; k < depth; k += parts * LANES) ADD_TERM(total, p, m, n, k)
}
FOLD(total, ADD, room)
if (is_live && lane == 0) { DELIVER(p, m, n, total); }
)";

/// Each group computes a square of the result through tiles in shared memory, and each thread SPAN by SPAN of
/// it.
inline constexpr const char* tiled_contraction = R"(
#define SIDE (16 * SPAN)
#define DEEP (64 / SPAN)
SHARED sum_t a_tile[DEEP][SIDE + 1], b_tile[DEEP][SIDE + 1];
const ix wide = (columns + SIDE - 1) / SIDE, high = (rows + SIDE - 1) / SIDE;
const ix left = GROUP % wide * SIDE, top = GROUP / wide % high * SIDE;
const ix p = GROUP / wide / high % batch, part = GROUP / wide / high / batch;
const ix share = ((depth + parts - 1) / parts + DEEP - 1) / DEEP * DEEP;
const ix begin = part * share, end = LESSER(begin + share, depth);
const i32 across = ALONG_COLUMNS ? THREAD % 16 : THREAD / 16, down = ALONG_COLUMNS ? THREAD / 16 : THREAD % 16;
sum_t totals[SPAN][SPAN];
UNROLL for (i32 i = 0; i < SPAN; ++i) UNROLL for (i32 j = 0; j < SPAN; ++j) totals[i][j] = 0;
for (ix start = begin; start < end; start += DEEP) {
  UNROLL for (i32 at = THREAD; at < SIDE * DEEP; at += 256) {
    const i32 a_k = A_ALONG_DEPTH ? at % DEEP : at / SIDE, a_m = A_ALONG_DEPTH ? at / DEEP : at % SIDE;
    const i32 b_k = B_ALONG_DEPTH ? at % DEEP : at / SIDE, b_n = B_ALONG_DEPTH ? at / DEEP : at % SIDE;
    sum_t x = 0, y = 0;
    bool is_term = true;
    if (start + a_k < end && top + a_m < rows) READ_A(x, p, top + a_m, start + a_k)
    if (start + b_k < end && left + b_n < columns) READ_B(y, p, start + b_k, left + b_n)
    a_tile[a_k][a_m] = x;
    b_tile[b_k][b_n] = y;
  }
  BARRIER();
  UNROLL for (i32 k = 0; k < DEEP; ++k) {
    UNROLL for (i32 i = 0; i < SPAN; ++i) UNROLL for (i32 j = 0; j < SPAN; ++j)
      totals[i][j] = MULTIPLY_ADD(a_tile[k][down + 16 * i], b_tile[k][across + 16 * j], totals[i][j]);
  }
  BARRIER();
}
UNROLL for (i32 i = 0; i < SPAN; ++i) UNROLL for (i32 j = 0; j < SPAN; ++j) {
  const ix m = top + down + 16 * i, n = left + across + 16 * j;
  sum_t total = totals[i][j];
  if (m < rows && n < columns) {
#if HAS_GAPS
    if (total != total) {  // the zero in a gap may have met an infinity
      total = 0;
      for (ix k = begin; k < end; ++k) ADD_TERM(total, p, m, n, k)
    }
#endif
    DELIVER(p, m, n, total);
  }
}
)";

class contraction_kernel {
 public:
  contraction_kernel(op_job& job, const contraction& problem) : job_(job), c_(problem) {}

  /// Whether tiles, a library's or our own, would be mostly empty.
  bool is_thin() const {
    return std::min(c_.rows, c_.columns) < 8 || c_.rows * c_.columns < 256 || c_.depth < 4;
  }

  void launch() {
    const std::int64_t results = c_.batch * c_.rows * c_.columns;
    const bool is_forced = job_.choice == variant::small_tiles || job_.choice == variant::large_tiles;
    kernel_call call = start();
    if (job_.choice == variant::direct || (is_thin() && !is_forced)) {
      const bool is_adjacent = c_.columns >= c_.rows ? c_.b_runs_along_depth : c_.a_runs_along_depth;
      const row_sharing sharing = row_sharing::choose(results, c_.depth, is_adjacent);
      call.constant("LANES", sharing.lanes).constant("LANE_STEP", sharing.lane_step);
      return finish(call, direct_contraction, sharing.groups_for(results), sharing.parts);
    }
    constexpr std::int64_t enough_groups = 256, least_depth = 256;
    const auto tiles_of = [&](std::int64_t side) {
      return c_.batch * ceil_div(c_.rows, side) * ceil_div(c_.columns, side);
    };
    const bool is_large = is_forced ? job_.choice == variant::large_tiles
                                    : tiles_of(128) >= enough_groups && std::min(c_.rows, c_.columns) >= 128;
    const std::int64_t tiles = tiles_of(is_large ? 128 : 64);
    call.constant("SPAN", is_large ? 8 : 4).constant("HAS_GAPS", c_.has_gaps ? 1 : 0);
    call.constant("A_ALONG_DEPTH", c_.a_runs_along_depth ? 1 : 0)
        .constant("B_ALONG_DEPTH", c_.b_runs_along_depth ? 1 : 0);
    finish(call, tiled_contraction, tiles,
           std::max<std::int64_t>(std::min(enough_groups / tiles, c_.depth / least_depth), 1));
  }

  /// Gives the result from `sums`, which has the sizes [parts, batch, rows, columns] or larger.
  void complete(const device_array& sums) {
    kernel_call call = start();
    call.array("partial", sums).constant("IS_PARTIAL", 0).integer("parts", sums.sizes[0]);
    for (int d = 0; d < 4; ++d) call.integer({"step", d}, sums.strides[d]);
    const result_writer result(job_, call);
    call.launch(c_.batch * c_.rows * c_.columns, R"(
const ix p = item / columns / rows, m = item / columns % rows, n = item % columns;
sum_t total = 0;
for (ix part = 0; part < parts; ++part) total += (sum_t)partial_get(part * step0 + p * step1 + m * step2 + n * step3);
COMPLETE(p, m, n, total);
)",
                [&] { return definitions(result); });
  }

  /// Copies an operand to a dense array of the sizes [batch, height, width], with zeros around it.
  device_array pad_operand(bool is_a, dtype type, std::int64_t height, std::int64_t width) {
    axis_values sizes(3, c_.batch);
    sizes[1] = height;
    sizes[2] = width;
    const device_array padded = job_.work.scratch(type, sizes);
    kernel_call call = start();
    call.array("out", padded)
        .integer("height", height)
        .integer("width", width)
        .constant("IS_A", is_a ? 1 : 0);
    call.launch(padded.count(), R"(
const ix p = item / width / height, i = item / width % height, j = item % width;
out_t x = 0;
if (IS_A && i < rows && j < depth) READ_A(x, p, i, j)
if (!IS_A && i < depth && j < columns) READ_B(x, p, i, j)
out_set(item, x);
)",
                c_.macros);
    return padded;
  }

 private:
  kernel_call start() const {
    kernel_call call = job_.call();
    c_.declare(call);
    call.integer("batch", c_.batch)
        .integer("rows", c_.rows)
        .integer("columns", c_.columns)
        .integer("depth", c_.depth);
    call.constant("IS_REAL", is_floating(job_.out.type) ? 1 : 0)
        .constant("ALONG_COLUMNS", c_.result_runs_along_columns ? 1 : 0);
    return call;
  }

  std::string definitions(const result_writer& result) const {
    return join({result.definitions(), c_.macros(), contraction_definitions});
  }

  /// With several parts, each sums some of the depth, and a second kernel adds them up in order.
  void finish(kernel_call& call, const char* body, std::int64_t groups, std::int64_t parts) {
    call.integer("parts", parts).constant("IS_PARTIAL", parts > 1 ? 1 : 0);
    if (parts == 1) {
      const result_writer result(job_, call);
      return call.launch_groups(groups, body, [&] { return kernel_source{definitions(result), body}; });
    }
    axis_values sizes;
    for (const std::int64_t size : {parts, c_.batch, c_.rows, c_.columns}) sizes.push_back(size);
    const device_array sums = job_.work.scratch(job_.out.type, sizes);
    call.array("partial", sums).array("out", job_.out).launch_groups(groups * parts, body, [&] {
      return kernel_source{join({c_.macros(), contraction_definitions}), body};
    });
    complete(sums);
  }

  op_job& job_;
  const contraction& c_;
};

}  // namespace dyn::detail::gpu
