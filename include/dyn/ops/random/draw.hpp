// Random tensors. For one seed they have the same bits, compiled or not, on any number of threads.
#pragma once

#include <atomic>
#include <dyn/kernel/philox.hpp>
#include <dyn/ops/shape/factories.hpp>

namespace dyn {

/// A seed, and how many numbers have been drawn with it. One thread may use it at a time.
class generator {
 public:
  constexpr explicit generator(std::uint64_t seed = 0) : seed_(seed) {}

  /// Starts again from a seed.
  void manual_seed(std::uint64_t seed) { *this = generator(seed); }
  std::uint64_t seed() const { return seed_; }
  std::uint64_t offset() const { return offset_; }
  /// Skips `count` numbers.
  void discard(std::uint64_t count) { offset_ += count; }

 private:
  std::uint64_t seed_;
  std::uint64_t offset_ = 0;
};

/// This thread's generator. Until they are seeded, no two threads draw the same numbers.
inline generator& default_generator() {
  static constinit std::atomic<std::uint64_t> threads{0};
  thread_local generator own(detail::mix(1, 2 * threads.fetch_add(1, std::memory_order_relaxed)));
  return own;
}

/// Seeds this thread's generator.
inline void manual_seed(std::uint64_t seed) { default_generator().manual_seed(seed); }

namespace op {
struct rand {
  static constexpr std::string_view name = "rand";
};
struct randn {
  static constexpr std::string_view name = "randn";
};
}  // namespace op

namespace detail {
template <class Op, class T>
tensor<T> draw(const shape& sizes, generator& source, location where) {
  static_assert(floating<T>, "dyn::rand and dyn::randn need a floating element type");
  constexpr bool is_normal = std::same_as<Op, op::randn>;
  static constexpr loop_kernel kernel{&simd::run_random<float_if_integral<T>, is_normal>,
                                      simd::packet_bytes / simd::width_of<float_if_integral<T>>,
                                      is_normal ? 90 : 60, 0b110};
  static constexpr op_info info = factory_info<T, std::int64_t>(Op::name, kernel, true);
  auto drawn = apply_op<tensor<T>>(info, {scalar_operand(source.seed()), scalar_operand(source.offset())},
                                   as_attributes(extents_of(sizes)), where);
  source.discard(static_cast<std::uint64_t>(drawn.numel()));
  return drawn;
}
}  // namespace detail

/// Uniform on [0, 1).
template <element T = float>
tensor<T> rand(const shape& sizes, generator& source = default_generator(),
               std::source_location where = std::source_location::current()) {
  return detail::draw<op::rand, T>(sizes, source, where);
}

/// Normal, with mean 0 and variance 1.
template <element T = float>
tensor<T> randn(const shape& sizes, generator& source = default_generator(),
                std::source_location where = std::source_location::current()) {
  return detail::draw<op::randn, T>(sizes, source, where);
}

template <detail::tensor_like X>
tensor<detail::element_of<X>> rand_like(const X& x, generator& source = default_generator(),
                                        std::source_location where = std::source_location::current()) {
  return dyn::rand<detail::element_of<X>>(x.shape(), source, where);
}
template <detail::tensor_like X>
tensor<detail::element_of<X>> randn_like(const X& x, generator& source = default_generator(),
                                         std::source_location where = std::source_location::current()) {
  return dyn::randn<detail::element_of<X>>(x.shape(), source, where);
}

}  // namespace dyn
