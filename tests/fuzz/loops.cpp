// Runs a random loop with and without generated code, and compares all the memory that it may have touched.
#include "loops.hpp"

#include <dyn/targets/cpu/codegen.hpp>

#include "guarded_memory.hpp"
#include "loop_writer.hpp"

namespace fuzz {
namespace {

using bytes = std::vector<std::byte>;

template <class T>
T random_element(dice& d, bool is_wild) {
  if constexpr (std::same_as<T, bool>) {
    return d.one_in(2);
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(is_wild ? static_cast<integer>(d.next()) >> d.below(64) : d.between(-9, 9));
  } else {
    using wide = dyn::detail::widened<T>;
    using limits = std::numeric_limits<wide>;
    constexpr wide special[] = {0,
                                0.5,
                                1,
                                2,
                                3,
                                limits::max(),
                                limits::max(),
                                limits::min(),
                                limits::denorm_min(),
                                limits::infinity(),
                                limits::quiet_NaN()};
    const auto fraction = static_cast<wide>(static_cast<double>(static_cast<integer>(d.next())) * 0x1p-63);
    if (!is_wild || d.one_in(3)) return static_cast<T>(4 * fraction);
    if (d.one_in(2)) return static_cast<T>(std::ldexp(fraction, static_cast<int>(d.between(-70, 70))));
    return static_cast<T>(std::copysign(special[d.below(std::size(special))], fraction));
  }
}

bytes random_elements(dyn::dtype type, const random_loop::array& array, dice& d, bool is_wild) {
  return dyn::detail::visit(type, [&]<class T>(T /*type*/) {
    bytes all(static_cast<std::size_t>(array.span) * sizeof(T));
    for (std::size_t at = 0; at < all.size(); at += sizeof(T)) {
      const T element = random_element<T>(d, is_wild);
      std::memcpy(&all[at], array.number ? static_cast<const void*>(&*array.number) : &element, sizeof(T));
    }
    return all;
  });
}

/// Returns the arrays as the loop leaves them, and then a bool: whether it has met a bad position.
std::vector<bytes> run_loop(const random_loop& loop, std::vector<bytes> arrays,
                            dyn::detail::code_generation* code, std::uint64_t ends) {
  namespace detail = dyn::detail;
  static const guarded_memory memory[loop_writer::most_streams], scratch;
  detail::loop_sizes sizes = loop.sizes;
  detail::loop_schedule schedule;
  schedule_loop(loop.body, sizes, schedule, code);
  std::vector<detail::stream_start> starts;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const random_loop::array& array = loop.arrays[k];
    std::byte* const data = array.replaces >= 0 ? starts[array.replaces].data
                                                : memory[k].room(arrays[k].size(), (ends >> k % 64 & 1) != 0);
    if (array.replaces < 0) std::ranges::copy(arrays[k], data);
    starts.push_back({loop.body.streams[k].position ? nullptr : data, array.offset});
  }
  const std::size_t needed = detail::round_up(schedule.scratch_bytes(1), detail::buffer_alignment);
  detail::run_loop(schedule, starts.data(), scratch.room(needed, (ends & 1) != 0), 1);
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (starts[k].data != nullptr) std::copy_n(starts[k].data, arrays[k].size(), arrays[k].begin());
  }
  arrays.push_back({static_cast<std::byte>(schedule.has_met_bad_position)});
  return arrays;
}

std::optional<std::string> first_difference(dyn::dtype type, const bytes& found, const bytes& expected) {
  if (found == expected) return {};
  return dyn::detail::visit(type, [&]<class T>(T /*type*/) -> std::optional<std::string> {
    for (std::size_t at = 0; at < found.size(); at += sizeof(T)) {
      const auto number = [&](const bytes& of) {
        return static_cast<double>(dyn::detail::element_at<T>(&of[at]));
      };
      if (std::memcmp(&found[at], &expected[at], sizeof(T)) != 0 &&
          !(std::isnan(number(found)) && std::isnan(number(expected))))
        return dyn::detail::join(
            {"element ", at / sizeof(T), " is ", number(found), ", not ", number(expected)});
    }
    return {};
  });
}

std::string loop_text(const random_loop& loop) {
  using dyn::detail::append;
  std::string text = "  sizes";
  for (const std::int64_t size : loop.sizes.extents) append(text, {" ", size});
  for (std::size_t k = 0; k < loop.names.size(); ++k) {
    const dyn::detail::loop_body::op& op = loop.body.ops[k];
    append(text, {"\n  v", k, ": ", dtype_name(op.type), " = ", loop.names[k]});
    for (const auto in : loop.body.operands_of(op)) append(text, {in.is_stream ? " s" : " v", in.index});
    append(text, {", axes ", op.axes, ", reduced ", op.reduced});
    if (op.store != dyn::detail::none) append(text, {", to s", op.store});
  }
  return text;
}

}  // namespace

bool can_try_loops() { return dyn::detail::has_code_generator; }

std::optional<std::string> try_loop(std::uint64_t seed, loop_tally& counts) {
  namespace detail = dyn::detail;
  dice d{seed};
  random_loop loop = loop_writer(d).run();
  detail::fused_layout plan;
  plan.steps.push_back({.what = detail::instruction::role::map, .body = loop.body});
  static const dyn::graph any_graph = dyn::explain([] { return dyn::zeros<float>({2}); }).graphs.at(0);
  attach_generator(any_graph, plan);
  loop.body = plan.steps[0].body;

  std::vector<bytes> before(loop.arrays.size());
  const bool is_wild = d.one_in(2);
  for (std::size_t k = 0; k < loop.arrays.size(); ++k)
    before[k] = random_elements(loop.body.streams[k].type, loop.arrays[k], d, is_wild);
  const std::vector<bytes> expected = run_loop(loop, before, nullptr, 0);
  detail::code_generation code;
  code.generator = plan.generator.get();
  const std::uint64_t ends = d.next();
  for (const std::uint64_t these : {ends, ~ends}) {
    const std::vector<bytes> found = run_loop(loop, before, &code, these);
    for (std::size_t k = 0; k < found.size(); ++k) {
      const dyn::dtype type = k < before.size() ? loop.body.streams[k].type : dyn::dtype::boolean;
      if (const auto difference = first_difference(type, found[k], expected[k]))
        return detail::join({"Loop ", seed, ": in s", k, ", ", *difference, "\n", loop_text(loop)});
    }
  }
  ++counts.loops;
  counts.generated_loops += code.generated_kernels != 0 && !code.was_refused ? 1 : 0;
  counts.ops += loop.body.ops.size();
  counts.generated_ops += code.generated_ops;
  return {};
}

}  // namespace fuzz
