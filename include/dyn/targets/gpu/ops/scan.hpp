// Running sums and products, and `positions`. As on the CPU, totals are kept in 64 bits.
#pragma once

#include <dyn/math/symbolic.hpp>
#include <dyn/ops/reduction/scan.hpp>
#include <dyn/targets/gpu/op_job.hpp>

namespace dyn::detail::gpu {

/// Defines a function of `Count` parameters of the type `T`, by running `body` on symbolic packets.
template <class T, std::size_t Count, class Body>
std::string function_source(std::string_view name, Body body) {
  scalar_fn fn;
  const scoped_value<scalar_fn*> tracing(simd::traced_function, &fn);
  std::array<simd::symbolic<T>, Count> parameters;
  for (simd::symbolic<T>& each : parameters) each = simd::symbolic<T>::of(opcode::parameter, none);
  const id result = std::apply(body, parameters).value;
  return scalar_source(fn).function(name, result);
}

/// A thread takes one piece of one line. Only a sum is cut into several pieces: the product of one piece
/// could overflow where no running product does.
template <class Rule>
void launch_scan(op_job& job) {
  constexpr std::int64_t enough_threads = 1 << 16, least_piece = 64;
  const std::size_t dim = scan_attributes::of(job.attributes).dim();
  const device_array &a = job.in.front(), &b = job.in.back();
  const std::int64_t length = job.out.size(dim), lines = job.out.without(dim).count();
  const std::int64_t balanced = std::llround(std::sqrt(static_cast<double>(length)));
  const std::int64_t pieces =
      std::same_as<Rule, op::cumsum>
          ? std::max<std::int64_t>(std::min({enough_threads / lines, length / least_piece, balanced}), 1)
          : 1;
  const bool is_real = is_floating(job.out.type);
  const device_array totals =
      job.work.scratch(is_real ? dtype::float64 : dtype::int64, pieces > 1 ? lines * pieces : 1);
  const auto define = [&] {
    const auto next = [](auto total, auto x, auto y) { return Rule::next(total, x, y); };
    return is_real ? function_source<double, 3>("next", next)
                   : function_source<std::int64_t, 3>("next", next);
  };
  for (std::int64_t writes = pieces > 1 ? 0 : 1; writes < 2; ++writes) {
    kernel_call call = job.call();
    call.array("a", a).array("b", b).array("out", job.out).array("totals", totals);
    call.offsets("a_line", a.without(dim))
        .offsets("b_line", b.without(dim))
        .offsets("out_line", job.out.without(dim));
    call.integer("a_along", a.stride(dim))
        .integer("b_along", b.stride(dim))
        .integer("out_along", job.out.stride(dim));
    call.integer("length", length).integer("lines", lines).integer("piece_size", ceil_div(length, pieces));
    call.integer("backwards", scan_attributes::of(job.attributes).reverse() ? 1 : 0);
    call.constant("START", Rule::start)
        .constant("EXCLUSIVE", Rule::exclusive ? 1 : 0)
        .constant("WRITES", writes);
    call.launch(lines * pieces, R"(
const ix line = item % lines, piece = item / lines;
totals_t total = START;
for (ix p = 0; WRITES && p < piece; ++p) total = next(total, totals_get(p * lines + line), 0);
for (ix step = piece * piece_size; step < LESSER((piece + 1) * piece_size, length); ++step) {
  const ix i = backwards ? length - 1 - step : step;
  const totals_t before = total;
  total = next(total, a_get(a_line(line) + i * a_along), b_get(b_line(line) + i * b_along));
  if (WRITES) out_set(out_line(line) + i * out_along, (out_t)(EXCLUSIVE ? before : total));
}
if (!WRITES) totals_set(item, total);
)",
                define);
  }
}

inline void launch_positions(op_job& job) {
  job.call().array("out", job.out).launch(job.out.count(), "\nout_set(item, (out_t)item);\n");
}

}  // namespace dyn::detail::gpu
