// Random indices: permutations, and choices by weight.
#pragma once

#include <dyn/ops/random/draw.hpp>

namespace dyn {

namespace detail {

/// The blocks of Philox for the counters from `first` on, counted from a job's offset.
inline simd::philox_block job_blocks(const external_call& job, std::int64_t first) {
  const auto number = [&](std::size_t k) { return simd::only_value<std::uint64_t>({job.in[k].data, 0}); };
  return simd::philox(simd::lane_numbers() + (number(1) + static_cast<std::uint64_t>(first)), number(0));
}

inline constexpr auto draws_at_once = static_cast<std::int64_t>(simd::philox_word::lanes);

/// Weights in a binary tree of sums, so that finding one by chance or removing one takes logarithmic time.
/// Node `i` has the children `2i` and `2i + 1`, and the weights are the last `count` nodes.
struct sum_tree {
  double* nodes;
  std::int64_t count;

  void add_up() const {
    for (std::int64_t i = count - 1; i > 0; --i) nodes[i] = nodes[2 * i] + nodes[2 * i + 1];
  }
  /// The index of the weight that a uniform number in [0, 1) picks. Whatever the rounding, that weight is
  /// never 0.
  std::int64_t find(double fraction) const {
    double target = fraction * nodes[1];
    std::int64_t i = 1;
    while (i < count) {
      const bool right = target >= nodes[2 * i] && nodes[2 * i + 1] > 0;
      target -= right ? nodes[2 * i] : 0;
      i = 2 * i + (right ? 1 : 0);
    }
    return i - count;
  }
  /// Sets a weight to 0. The sums are computed again, since subtracting a large weight would wipe out the
  /// small ones.
  void remove(std::int64_t weight) const {
    nodes[count + weight] = 0;
    for (std::int64_t i = (count + weight) / 2; i > 0; i /= 2) nodes[i] = nodes[2 * i] + nodes[2 * i + 1];
  }
};

/// A vector or a matrix of weights, as rows.
struct weight_rows {
  explicit weight_rows(const array_ref& weights)
      : count(weights.sizes.size() == 2 ? weights.sizes[0] : 1),
        length(weights.sizes[weights.sizes.size() - 1]),
        array_(weights) {}

  template <class T>
  double at(std::int64_t row, std::int64_t i) const {
    const std::int64_t offset = row * array_.strides[0] + i * array_.strides[array_.sizes.size() - 1];
    return static_cast<widened<T>>(reinterpret_cast<const T*>(array_.data)[offset]);
  }

  std::int64_t count, length;

 private:
  const array_ref& array_;
};

}  // namespace detail

namespace op {

/// Its operands are the seed and the offset.
struct randperm {
  static constexpr std::string_view name = "randperm";
  static constexpr detail::op_form form{.operands = {takes::number, takes::number}};

  /// Fisher and Yates's shuffle, which fills the array as it goes.
  static void run(const detail::external_call& job) {
    auto* const out = reinterpret_cast<std::int64_t*>(job.out.data);
    const std::int64_t count = job.out.sizes[0];
    for (std::int64_t first = 0; first < count; first += detail::draws_at_once) {
      const auto places =
          detail::simd::integer_below(detail::job_blocks(job, first),
                                      detail::simd::lane_numbers() + static_cast<std::uint64_t>(first + 1));
      for (std::int64_t i = first; i < std::min(count, first + detail::draws_at_once); ++i) {
        out[i] = i;
        std::swap(out[i], out[places[static_cast<std::size_t>(i - first)]]);
      }
    }
  }
};

/// Its operands are the seed, the offset and the weights.
struct multinomial {
  static constexpr std::string_view name = "multinomial";
  using attributes = detail::sampling_attributes;
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .operands = {takes::number, takes::number, takes::exact},
                                        .has_own_result = true};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const auto given = attributes::of(values);
    detail::extents sizes = *shapes[2];
    const auto refuse = [&](const char* problem) {
      detail::fail<shape_error>({"multinomial: cannot draw ", given.num_samples(),
                                 " from weights of the shape ", sizes, ": ", problem});
    };
    if (sizes.empty() || sizes.size() > 2)
      refuse("they must be a vector, or a matrix with a row for each distribution");
    if (given.num_samples() <= 0 || sizes.back() == 0)
      refuse("there must be at least one sample and one weight");
    if (!given.replacement() && given.num_samples() > sizes.back())
      refuse("there are too few; draw with replacement");
    sizes.back() = given.num_samples();
    return sizes;
  }

  template <class T>
  static void check(const detail::op_info& /*op*/, const detail::array_ref& weights,
                    detail::span<const std::int64_t> values) {
    const auto given = attributes::of(values);
    constexpr double largest = 1e308;  // short of the limit, so that the sum is finite in any order
    const detail::weight_rows rows(weights);
    for (std::int64_t row = 0; row < rows.count; ++row) {
      std::int64_t positive = 0;
      double total = 0;
      for (std::int64_t i = 0; i < rows.length; ++i) {
        const double weight = rows.at<T>(row, i);
        total += weight;
        if (!(weight >= 0 && total <= largest)) {
          detail::fail<error>({"multinomial: weight ", i, " of row ", row, " is ", weight,
                               "; weights must not be negative, and their sum must be finite"});
        }
        positive += weight > 0 ? 1 : 0;
      }
      if (positive == 0)
        detail::fail<error>(
            {"multinomial: every weight of row ", row, " is 0; at least one must be positive"});
      if (!given.replacement() && positive < given.num_samples()) {
        detail::fail<error>({"multinomial: cannot draw ", given.num_samples(), " from the ", positive,
                             " positive weights of row ", row, "; draw fewer, or with replacement"});
      }
    }
  }

  static std::size_t scratch(const detail::external_call& job) {
    return static_cast<std::size_t>(team(job) * detail::weight_rows(job.in[2]).length) * 2 * sizeof(double);
  }

  template <class T>
  static void run(const detail::external_call& job) {
    const detail::weight_rows rows(job.in[2]);
    detail::parallel_for(team(job), rows.count, [&](int member, std::int64_t first, std::int64_t last) {
      const detail::sum_tree tree{reinterpret_cast<double*>(job.scratch) + 2 * rows.length * member,
                                  rows.length};
      for (std::int64_t row = first; row < last; ++row) {
        for (std::int64_t i = 0; i < rows.length; ++i) tree.nodes[rows.length + i] = rows.at<T>(row, i);
        tree.add_up();
        draw_row(job, tree, row);
      }
    });
  }

 private:
  static int team(const detail::external_call& job) {
    const detail::weight_rows rows(job.in[2]);
    const double cycles = 4.0 * static_cast<double>(rows.length) +
                          100.0 * static_cast<double>(attributes::of(job.attributes).num_samples());
    return job.team(cycles * static_cast<double>(rows.count), rows.count);
  }

  static void draw_row(const detail::external_call& job, const detail::sum_tree& tree, std::int64_t row) {
    auto* const out = reinterpret_cast<std::int64_t*>(job.out.data);
    const auto given = attributes::of(job.attributes);
    const std::int64_t samples = given.num_samples().value(), past = (row + 1) * samples;
    for (std::int64_t first = row * samples; first < past; first += detail::draws_at_once) {
      const detail::simd::philox_block block = detail::job_blocks(job, first);
      const auto fractions = detail::simd::unit_double(block.word[0], block.word[1]);
      for (std::int64_t i = first; i < std::min(past, first + detail::draws_at_once); ++i) {
        out[i] = tree.find(fractions[static_cast<std::size_t>(i - first)]);
        if (!given.replacement()) tree.remove(out[i]);
      }
    }
  }
};

}  // namespace op

namespace detail {
template <class T>
inline constexpr op_info multinomial_info{.name = op::multinomial::name,
                                          .kind = op_kind::external,
                                          .result = dtype::int64,
                                          .attributes = specs_of<op::multinomial::attributes>,
                                          .infer = &op::multinomial::infer,
                                          .scalar_types = {dtype::int64, dtype::int64},
                                          .run = &op::multinomial::run<T>,
                                          .scratch = &op::multinomial::scratch,
                                          .check = &op::multinomial::check<T>,
                                          .checked = 2};

template <class T>
inline constexpr op_info randperm_info{.name = op::randperm::name,
                                       .kind = op_kind::external,
                                       .result = dtype_of<T>,
                                       .attributes = specs_of<size_attributes>,
                                       .infer = &given_sizes,
                                       .scalar_types = {dtype::int64, dtype::int64},
                                       .demote = cast_between<T, std::int64_t>(),
                                       .computed = dtype::int64,
                                       .run = &op::randperm::run};

template <class T>
inline constexpr overload_set overloads<op::multinomial, T> = {multinomial_info<T>};
template <class T>
inline constexpr overload_set overloads<op::randperm, T> = {randperm_info<T>};
}  // namespace detail

/// The integers from 0 to `n - 1` in a random order.
template <element T = std::int64_t>
tensor<T> randperm(sym_int n, generator& source = default_generator(),
                   std::source_location where = std::source_location::current()) {
  if constexpr (!std::same_as<T, std::int64_t>) detail::check_exact<T>("randperm", 0, n.value() - 1);
  return detail::draw_with<T>(detail::randperm_info<T>, source, {&n, 1}, where);
}

/// Draws `num_samples` indices from a vector of weights, or from each row of a matrix. The weights need not
/// add up to 1, and one of 0 is never drawn.
template <detail::tensor_like X>
tensor<std::int64_t> multinomial(X&& weights, sym_int num_samples, bool replacement = false,
                                 generator& source = default_generator(),
                                 std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  static_assert(detail::floating<T>,
                "dyn::multinomial needs floating weights; convert them with dyn::cast<float>");
  const sym_int attributes[] = {num_samples, replacement};
  return detail::draw_with<std::int64_t>(detail::multinomial_info<T>, source, attributes, where,
                                         detail::tensor_operand(std::forward<X>(weights)));
}

DYN_OVERRIDABLE(multinomial)

}  // namespace dyn
