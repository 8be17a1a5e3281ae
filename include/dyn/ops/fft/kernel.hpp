// Transforms each line of a batch: it copies a few lines into a plan, runs that, and copies them out.
#pragma once

#include <dyn/ir/external_call.hpp>
#include <dyn/ops/fft/plans.hpp>

namespace dyn::detail::fourier {

/// Line number `line` of an operand, counted in row-major order.
template <class R>
const R* line_of(const array_ref& array, std::int64_t line) {
  const auto* first = reinterpret_cast<const R*>(array.data);
  for (std::size_t d = array.sizes.size() - 1; d-- > 0; line /= array.sizes[d])
    first += line % array.sizes[d] * array.strides[d];
  return first;
}

/// Prepares half a spectrum. The first bin of a real line's spectrum is real, and so is the last if the
/// length is even. Each of the others also stands for its mirror image, and is multiplied by `weight`.
template <class Scalar, class R>
void tidy_half_spectrum(std::complex<Scalar>* bins, std::int64_t length, R weight) {
  bins[0] = std::complex<Scalar>(bins[0].real());
  if (length % 2 == 0) bins[length / 2] = std::complex<Scalar>(bins[length / 2].real());
  for (std::int64_t k = 1; weight != 1 && 2 * k < length; ++k) bins[k] *= Scalar(weight);
}

/// One run of a transform op. Each line has its own lane and one thread, so no result depends on the other
/// lines' values, or on the number of threads.
template <class R>
class batch_transform {
 public:
  batch_transform(const external_call& job, direction way, bool is_adjoint)
      : job_(job), way_(way), is_adjoint_(is_adjoint) {
    for (std::size_t d = 0; d < axis_; ++d) lines_ *= job.in[0].sizes[d];
  }

  void run() const {
    // The buffers and tables of a longer line, times the lanes, would be far larger than any cache.
    constexpr std::int64_t longest_in_lanes = std::int64_t{1} << 16;
    constexpr std::size_t lanes = is_built_in ? simd::packet<R>::lanes : 1;
    if (lines_ == 0) return;
    if (2 * lines_ >= std::int64_t{lanes} && length() <= longest_in_lanes)
      run_in_groups<lanes>();
    else
      run_in_groups<1>();
  }

 private:
  std::int64_t read() const { return job_.in[0].sizes[axis_]; }
  std::int64_t written() const { return job_.out.sizes[axis_]; }
  std::int64_t length() const { return way_ == direction::to_real ? written() : read(); }

  template <std::size_t Lanes>
  void run_in_groups() const {
    using plan_type = line_plan<R, Lanes>;
    constexpr std::int64_t lanes = Lanes;
    const std::int64_t groups = (lines_ + lanes - 1) / lanes;
    const auto points = static_cast<double>(length());
    const double cycles = static_cast<double>(groups) * points * (3 * std::log2(points) + 4 * lanes);
    const int team = job_.team(cycles, groups);
    const team_plans<plan_type>& plans = plans_for<plan_type>(way_, length(), team);
    share_work(team, groups, cycles, [&](int member, std::int64_t first, std::int64_t last) {
      plan_type& plan = *plans[static_cast<std::size_t>(member)];
      for (std::int64_t group = first; group < last; ++group) {
        copy_in<lanes>(reinterpret_cast<R*>(plan.input()), group * lanes);
        if (way_ == direction::to_real)
          tidy_half_spectrum(plan.input(), length(), is_adjoint_ ? R{0.5} : R{1});
        plan.run();
        if (way_ == direction::from_real)
          tidy_half_spectrum(plan.output(), length(), is_adjoint_ ? R{2} : R{1});
        copy_out<lanes>(reinterpret_cast<const R*>(plan.output()), group * lanes);
      }
    });
  }

  /// Interleaves `Lanes` lines into `buffer`. Lanes past the last line repeat that line.
  template <std::int64_t Lanes>
  void copy_in(R* buffer, std::int64_t first_line) const {
    const std::int64_t parts = std::ssize(job_.in), count = read();
    for (std::int64_t part = 0; part < parts; ++part) {
      const array_ref& operand = job_.in[static_cast<std::size_t>(part)];
      const std::int64_t stride = operand.strides[axis_];
      const R* from[Lanes];
      for (std::int64_t lane = 0; lane < Lanes; ++lane)
        from[lane] = line_of<R>(operand, std::min(first_line + lane, lines_ - 1));
      for (std::int64_t k = 0; k < count; ++k) {
#pragma GCC unroll 16
        for (std::int64_t lane = 0; lane < Lanes; ++lane)
          buffer[(k * parts + part) * Lanes + lane] = from[lane][k * stride];
      }
    }
  }

  /// Copies `Lanes` lines to the result, which holds the real parts of all lines and then their imaginary
  /// parts.
  template <std::int64_t Lanes>
  void copy_out(const R* buffer, std::int64_t first_line) const {
    const std::int64_t parts = way_ == direction::to_real ? 1 : 2, count = written();
    for (std::int64_t part = 0; part < parts; ++part) {
      for (std::int64_t lane = 0; lane < Lanes && first_line + lane < lines_; ++lane) {
        R* const to = reinterpret_cast<R*>(job_.out.data) + (part * lines_ + first_line + lane) * count;
        for (std::int64_t k = 0; k < count; ++k) to[k] = buffer[(k * parts + part) * Lanes + lane];
      }
    }
  }

  const external_call& job_;
  direction way_;
  bool is_adjoint_;
  std::size_t axis_ = job_.in[0].sizes.size() - 1;
  std::int64_t lines_ = 1;
};

}  // namespace dyn::detail::fourier
