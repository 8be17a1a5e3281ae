// Random tensors. For one seed they have the same bits, compiled or not, on any number of threads.
#pragma once

#include <dyn/core/generator.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/targets/cpu/random.hpp>

namespace dyn {

namespace op {
struct rand {
  static constexpr std::string_view name = "rand";
  static constexpr detail::op_form form{
      .types = dtypes::floats, .operands = {takes::number, takes::number}, .most_attributes = max_rank};
};
struct randn {
  static constexpr std::string_view name = "randn";
  static constexpr detail::op_form form = rand::form;
};
struct randint {
  static constexpr std::string_view name = "randint";
  static constexpr detail::op_form form{
      .operands = {takes::number, takes::number, takes::number, takes::number}, .most_attributes = max_rank};
};
}  // namespace op

namespace detail {

/// Applies a random op, whose first operands are the seed and the offset. It uses up a number for each
/// element of the result, and none if it throws.
template <class T, class... More>
tensor<T> draw_with(const op_info& info, generator& source, attribute_values attributes, location where,
                    More... more) {
  auto drawn = apply_op<tensor<T>>(
      info, {scalar_operand(source.seed()), scalar_operand(source.offset()), more...}, attributes, where);
  if (tape_freezer* freezing = active_freezer())
    DYN_VIRTUAL(freezing, tape_freezer::mark_draw)(&source == &default_generator(),
                                                   access::whole(drawn).past.get());
  else
    source.discard(static_cast<std::uint64_t>(drawn.numel()));
  return drawn;
}

/// Throws unless `T` holds every integer from `low` to `high`, both included.
template <class T>
void check_exact(std::string_view op, std::int64_t low, std::int64_t high) {
  using limits = std::numeric_limits<T>;
  std::int64_t most = 0;
  if constexpr (floating<T>)
    most = std::int64_t{1} << limits::digits;
  else
    most = limits::max();
  if (high > most || low < (floating<T> ? -most : limits::is_signed ? -most - 1 : 0))
    fail<error>({op, ": ", dtype_of<T>, " cannot hold every integer from ", low, " to ", high,
                 "; ask for a wider type"});
}

template <class T, bool Normal>
inline constexpr loop_kernel draw_kernel{&simd::run_random<T, Normal>, simd::packet_bytes / simd::width_of<T>,
                                         Normal ? 90 : 60, 0b110, &simd::trace_random<T, Normal>};

template <class Op, class T>
inline constexpr op_info draw_info = factory_info<T, std::int64_t>(
    Op::name, draw_kernel<float_if_integral<T>, std::same_as<Op, op::randn>>, true);

template <class Op, class T>
tensor<T> draw(const shape& sizes, generator& source, location where) {
  static_assert(floating<T>, "dyn::rand and dyn::randn need a floating element type");
  return draw_with<T>(draw_info<Op, T>, source, as_attributes(extents_of(sizes)), where);
}

inline constexpr loop_kernel randint_kernel{&simd::run_random_integers, simd::philox_word::lanes, 55, 0b11110,
                                            &simd::trace_random_integers};

template <class T>
inline constexpr op_info randint_info = [] {
  op_info info = factory_info<T, std::int64_t>(op::randint::name, randint_kernel, true);
  info.scalar_types[2] = info.scalar_types[3] = info.computed = dtype::int64;
  info.demote = cast_between<T, std::int64_t>();
  return info;
}();

template <one_of<op::rand, op::randn> Op, class T>
inline constexpr overload_set overloads<Op, T> = {draw_info<Op, T>};
template <class T>
inline constexpr overload_set overloads<op::randint, T> = {randint_info<T>};

}  // namespace detail

/// Random numbers that are uniform on [0, 1).
template <element T = float>
tensor<T> rand(const shape& sizes, generator& source = default_generator(),
               std::source_location where = std::source_location::current()) {
  return detail::draw<op::rand, T>(sizes, source, where);
}

/// Random numbers that are normal, with mean 0 and variance 1.
template <element T = float>
tensor<T> randn(const shape& sizes, generator& source = default_generator(),
                std::source_location where = std::source_location::current()) {
  return detail::draw<op::randn, T>(sizes, source, where);
}

/// Random integers that are uniform from `low` to `high - 1`. `T` must hold them all exactly.
template <element T = std::int64_t, detail::size_like Low, detail::size_like High>
tensor<T> randint(Low low, High high, const shape& sizes, generator& source = default_generator(),
                  std::source_location where = std::source_location::current()) {
  const auto first = detail::convert_scalar<std::int64_t>("randint", low);
  const auto past = detail::convert_scalar<std::int64_t>("randint", high);
  if (first >= past)
    detail::fail<error>(
        {"randint: there is no integer from ", first, " short of ", past, "; high must be more than low"});
  detail::check_exact<T>("randint", first, past - 1);
  const std::uint64_t range = static_cast<std::uint64_t>(past) - static_cast<std::uint64_t>(first);
  return detail::draw_with<T>(detail::randint_info<T>, source, detail::as_attributes(extents_of(sizes)),
                              where, detail::scalar_operand(first), detail::scalar_operand(range));
}
/// Random integers that are uniform from 0 to `high - 1`.
template <element T = std::int64_t, detail::size_like High>
tensor<T> randint(High high, const shape& sizes, generator& source = default_generator(),
                  std::source_location where = std::source_location::current()) {
  return dyn::randint<T>(0, high, sizes, source, where);
}

/// `rand` in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::tensor_like X>
tensor<detail::like_element<T, X>> rand_like(const X& x, generator& source = default_generator(),
                                             std::source_location where = std::source_location::current()) {
  const detail::making_on there(detail::access::data(x).device);
  return dyn::rand<detail::like_element<T, X>>(x.shape(), source, where);
}
/// `randn` in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::tensor_like X>
tensor<detail::like_element<T, X>> randn_like(const X& x, generator& source = default_generator(),
                                              std::source_location where = std::source_location::current()) {
  const detail::making_on there(detail::access::data(x).device);
  return dyn::randn<detail::like_element<T, X>>(x.shape(), source, where);
}

}  // namespace dyn
