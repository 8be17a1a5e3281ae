// Turns a tree of pointwise ops, given as a type, into one kernel over packets.
#pragma once

#include <array>
#include <dyn/ir/loop_kernel.hpp>
#include <dyn/math/lanes.hpp>
#include <utility>

namespace dyn::detail {

/// The leaves of a tree: a run of elements, and one element for the whole run.
template <class T>
struct stream_term {
  using type = T;
};
template <class T>
struct scalar_term {
  using type = T;
};

/// `Op::apply` on the packets of `Args`, giving elements of `T`.
template <class T, class Op, class... Args>
struct term {
  using type = T;
};

/// The op of a term that casts its operand.
struct conversion {
  static constexpr std::uint32_t cost = 1;
  static constexpr bool takes_masks = true;
};

/// What a kernel needs to know of a tree.
struct term_facts {
  std::size_t widths = 0;  // the lane widths in use, as bits
  std::size_t leaves = 0;
  std::size_t ops = 0;
  std::uint32_t cost = 0;
  std::uint32_t scalars = 0;

  constexpr term_facts operator+(const term_facts& next) const {
    return {widths | next.widths, leaves + next.leaves, ops + next.ops, cost + next.cost,
            scalars | (leaves < max_kernel_operands ? next.scalars << leaves : 0)};
  }
  constexpr bool fits_one_kernel() const { return widths != (4 | 8) && leaves <= max_kernel_operands; }
};

template <class Term>
inline constexpr term_facts facts_of{simd::width_of<typename Term::type>, 1, 0, 0, 0};
template <class T>
inline constexpr term_facts facts_of<scalar_term<T>>{simd::width_of<T>, 1, 0, 0, 1};
template <class T, class Op, class... Args>
inline constexpr term_facts facts_of<term<T, Op, Args...>> =
    (term_facts{simd::width_of<T>, 0, 1, Op::cost, 0} + ... + facts_of<Args>);

/// `Op` on packets that hold the element types `From`. The result holds `T`, and is not yet rounded to it.
template <class Result, class T, class Op, class... From, class... Packets>
DYN_INLINE Result apply_to_lanes(Packets... x) {
  if constexpr (sizeof...(From) == 0) {
    using integers = simd::mask_of<Result>;
    return simd::cast<T, simd::lane_in<integers>>(integers(Op::value));
  } else if constexpr (std::same_as<Op, conversion>) {
    return simd::cast<T, From...>(x...);
  } else if constexpr (!Op::takes_masks && (std::same_as<From, bool> && ...)) {
    return Op::apply(-x...) != 0;  // arithmetic on bools sees 0 and 1
  } else {
    return Op::apply(x...);
  }
}

/// Computes a term: `at(ahead)` is its packet that many elements past the current position. Its constructor
/// consumes the term's operands from the list.
template <class Term, std::size_t Width>
struct evaluator;

template <class T, std::size_t Width>
struct evaluator<stream_term<T>, Width> {
  kernel_operand in;
  DYN_INLINE explicit evaluator(const kernel_operand*& next) : in(*next++) {}
  DYN_INLINE auto at(std::size_t ahead) const { return simd::load<T, Width>(in.data + ahead * sizeof(T)); }
  DYN_INLINE void advance(std::size_t count) { in.data += count * in.stride; }
};

template <class T, std::size_t Width>
struct evaluator<scalar_term<T>, Width> {
  using lane = simd::lane_of<T, Width>;
  simd::packet<lane> value;
  DYN_INLINE explicit evaluator(const kernel_operand*& next) {
    T element;
    __builtin_memcpy(&element, (next++)->data, sizeof element);
    if constexpr (std::same_as<T, bool>)
      value = element ? lane{-1} : lane{0};
    else
      value = element;
  }
  DYN_INLINE simd::packet<lane> at(std::size_t /*ahead*/) const { return value; }
  DYN_INLINE void advance(std::size_t /*count*/) {}
};

template <std::size_t Slot, class Term, std::size_t Width>
struct operand_evaluator {
  evaluator<Term, Width> operand;
};

template <class Slots, std::size_t Width, class T, class Op, class... Args>
struct op_evaluator;

template <std::size_t... Slots, std::size_t Width, class T, class Op, class... Args>
struct op_evaluator<std::index_sequence<Slots...>, Width, T, Op, Args...>
    : operand_evaluator<Slots, Args, Width>... {
  using result = simd::packet<simd::lane_of<T, Width>>;

  DYN_INLINE explicit op_evaluator([[maybe_unused]] const kernel_operand*& next)
      : operand_evaluator<Slots, Args, Width>{evaluator<Args, Width>(next)}... {}

  DYN_INLINE result unrounded([[maybe_unused]] std::size_t ahead) const {
    return apply_to_lanes<result, T, Op, typename Args::type...>(
        operand_evaluator<Slots, Args, Width>::operand.at(ahead)...);
  }
  DYN_INLINE result at(std::size_t ahead) const { return simd::round_to<T>(unrounded(ahead)); }
  DYN_INLINE void advance([[maybe_unused]] std::size_t count) {
    (operand_evaluator<Slots, Args, Width>::operand.advance(count), ...);
  }
};

template <class T, class Op, class... Args, std::size_t Width>
struct evaluator<term<T, Op, Args...>, Width>
    : op_evaluator<std::index_sequence_for<Args...>, Width, T, Op, Args...> {
  DYN_INLINE explicit evaluator(const kernel_operand*& next)
      : op_evaluator<std::index_sequence_for<Args...>, Width, T, Op, Args...>(next) {}
};

template <class Term>
inline constexpr std::size_t kernel_width = facts_of<Term>.widths == 8 ? 8 : 4;

template <class Term>
void run_term(const kernel_operand* in, std::byte* out, std::size_t count) {
  using T = typename Term::type;
  constexpr std::size_t lanes = simd::packet_bytes / kernel_width<Term>;
  evaluator<Term, kernel_width<Term>> value(in);
  const std::byte* const end = out + count * sizeof(T);
  if constexpr (facts_of<Term>.cost <= 8) {  // so cheap that finding the operands would be most of the work
    for (std::size_t turns = count / (repeated_packets * lanes); turns != 0; --turns) {
#pragma GCC unroll 4
      for (std::size_t ahead = 0; ahead < repeated_packets * lanes; ahead += lanes) {
        simd::store<T>(out + ahead * sizeof(T), value.unrounded(ahead));
      }
      value.advance(repeated_packets * lanes);
      out += repeated_packets * lanes * sizeof(T);
    }
  }
  for (; out != end; out += lanes * sizeof(T), value.advance(lanes)) simd::store<T>(out, value.unrounded(0));
}

/// A cast between lane widths: one packet of the narrow lanes is two of the wide ones.
template <class To, class From>
void run_resizing_cast(const kernel_operand* in, std::byte* out, std::size_t count) {
  using source = simd::lane_of<From>;
  using target = simd::lane_of<To>;
  constexpr std::size_t wide_lanes = simd::packet_bytes / 8;
  const auto in_range = [](simd::packet<source> x) {
    if constexpr (std::floating_point<source> && std::integral<target>)
      return simd::within_range<target>(x);
    else
      return x;
  };
  const kernel_operand from = in[0];
  for (std::size_t i = 0; i < count; i += 2 * wide_lanes) {
    const auto packet_at = [&](std::size_t at) { return in_range(simd::load<From>(from.at(at))); };
    if constexpr (sizeof(target) == 8) {
      source lanes[2 * wide_lanes];
      packet_at(i).store(lanes);
      simd::load_widened<target, source>(lanes).store(out + i * 8);
      simd::load_widened<target, source>(lanes + wide_lanes).store(out + (i + wide_lanes) * 8);
    } else {
      simd::vector<target, wide_lanes> low;
      simd::vector<target, wide_lanes> high;
      simd::resize_lanes<target, source, wide_lanes>(packet_at(i).v, low);
      simd::resize_lanes<target, source, wide_lanes>(packet_at(i + wide_lanes).v, high);
      [&]<std::size_t... L>(std::index_sequence<L...>) {
        simd::store<To>(out + i * sizeof(To), simd::packet<target>(__builtin_shufflevector(low, high, L...)));
      }(std::make_index_sequence<2 * wide_lanes>{});
    }
  }
}

/// Traces one op. Within it a condition is as wide as the widest lane, and between ops it has 32 bits.
template <class T, class Op, class... From>
[[gnu::cold, gnu::noinline]] id trace_op(std::conditional_t<true, id, From>... operands) {
  using simd::lane_of, simd::symbolic;
  constexpr std::size_t width = (simd::width_of<T> | ... | simd::width_of<From>) == 8 ? 8 : 4;
  const auto result = apply_to_lanes<symbolic<lane_of<T, width>>, T, Op, From...>(
      simd::convert<lane_of<From, width>>(symbolic<lane_of<From>>::named(operands))...);
  return simd::round_to<T>(simd::convert<lane_of<T>>(result)).value;
}

/// Traces a tree, whose leaves are the next operands.
template <class Leaf>
DYN_INLINE id trace_tree(const id*& next, Leaf /*leaf*/) {
  return *next++;
}
template <class T, class Op, class... Args>
DYN_INLINE id trace_tree([[maybe_unused]] const id*& next, term<T, Op, Args...> /*tree*/) {
  struct call {
    id result;
    DYN_INLINE explicit call(std::conditional_t<true, id, Args>... operands)
        : result(trace_op<T, Op, typename Args::type...>(operands...)) {}
  };
  return call{trace_tree(next, Args{})...}.result;  // unlike parentheses, braces evaluate from left to right
}

template <class Term>
[[gnu::cold]] id trace_term(const id* operands) {
  return trace_tree(operands, Term{});
}

/// The kernel of a tree. Its address identifies the computation. An op with its own loop specialises this.
template <class Term>
inline constexpr loop_kernel kernel_of{&run_term<Term>, simd::packet_bytes / kernel_width<Term>,
                                       facts_of<Term>.cost, facts_of<Term>.scalars, &trace_term<Term>};

/// A cast to or from a rare integer type has a loop of its own only if the other type is int32 or float. The
/// others, which are most of all the casts, run the two loops to and from int32.
template <class To, class From>
concept cast_through_int32 = (rare_integer<To> || rare_integer<From>) && !one_of<To, std::int32_t, float> &&
                             !one_of<From, std::int32_t, float>;

template <class = void>
[[gnu::noinline]] void run_two_casts(const loop_kernel& to_int32, const loop_kernel& from_int32,
                                     kernel_operand in, std::byte* out, std::size_t out_size,
                                     std::size_t count) {
  constexpr std::size_t piece = 512;
  alignas(simd::packet_bytes) std::byte between[piece * sizeof(std::int32_t)];
  for (std::size_t i = 0; i < count; i += piece) {
    const kernel_operand operands[] = {{in.at(i), in.stride}, {between, sizeof(std::int32_t)}};
    const std::size_t some = count - i < piece ? count - i : piece;
    to_int32.run(&operands[0], between, some);
    from_int32.run(&operands[1], out + i * out_size, some);
  }
}

template <class To, class From>
void run_cast_through_int32(const kernel_operand* in, std::byte* out, std::size_t count) {
  run_two_casts(kernel_of<term<std::int32_t, conversion, stream_term<From>>>,
                kernel_of<term<To, conversion, stream_term<std::int32_t>>>, *in, out, sizeof(To), count);
}

template <class To, class From>
  requires cast_through_int32<To, From>
inline constexpr loop_kernel kernel_of<term<To, conversion, stream_term<From>>>{
    &run_cast_through_int32<To, From>, simd::packet_bytes / 4, 3, 0,
    &trace_term<term<To, conversion, stream_term<From>>>};

template <class To, class From>
  requires((simd::width_of<To> | simd::width_of<From>) == (4 | 8) && !cast_through_int32<To, From>)
inline constexpr loop_kernel kernel_of<term<To, conversion, stream_term<From>>>{
    &run_resizing_cast<To, From>, simd::packet_bytes / 4, 3, 0,
    &trace_term<term<To, conversion, stream_term<From>>>};

/// The leaf that stands for an operand when its op runs alone.
template <class Term>
struct as_leaf {
  using type = stream_term<typename Term::type>;
};
template <class T>
struct as_leaf<scalar_term<T>> {
  using type = scalar_term<T>;
};

template <class Leaf>
constexpr void write_pattern(const loop_kernel**& next, Leaf /*leaf*/) {
  *next++ = nullptr;
}
template <class T, class Op, class... Args>
constexpr void write_pattern(const loop_kernel**& next, term<T, Op, Args...> /*tree*/) {
  *next++ = &kernel_of<term<T, Op, typename as_leaf<Args>::type...>>;
  (write_pattern(next, Args{}), ...);
}

template <class Term>
inline constexpr auto pattern_of = [] {
  std::array<const loop_kernel*, facts_of<Term>.ops + facts_of<Term>.leaves> pattern{};
  const loop_kernel** next = pattern.data();
  write_pattern(next, Term{});
  return pattern;
}();

template <class Term>
inline constexpr statement statement_of{&kernel_of<Term>, pattern_of<Term>};

/// Null where the ops' own kernels are as good.
template <class Term>
constexpr const statement* statement_if_any() {
  if constexpr (facts_of<Term>.ops > 1) return &statement_of<Term>;
  return nullptr;
}

template <class Left, class Right>
inline constexpr statement summed_product_of{
    nullptr, {}, {statement_if_any<Left>(), statement_if_any<Right>()}};

}  // namespace dyn::detail
