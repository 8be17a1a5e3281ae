// What the ops on batches of matrices share: shape checks, their `op_info`, and their overrides.
#pragma once

#include <dyn/ops/apply.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/product/matmul.hpp>
#include <dyn/ops/shape/diagonals.hpp>
#include <dyn/ops/shape/views.hpp>
#include <dyn/targets/cpu/linalg/batch.hpp>
#include <dyn/targets/x86/unrolled/plan.hpp>

namespace dyn::detail {

/// The sizes of a batch of matrices.
struct matrix_sizes {
  extents batch;
  sym_int rows, columns;

  matrix_sizes(std::string_view op, const extents& sizes) : batch(sizes) {
    if (sizes.size() < 2) {
      fail<shape_error>({op, ": the shape ", sizes,
                         " is not that of a matrix or a batch of them; it needs at least two dimensions"});
    }
    batch.resize(sizes.size() - 2);
    rows = sizes[sizes.size() - 2];
    columns = sizes[sizes.size() - 1];
  }

  /// The batch, and then these sizes.
  extents with(std::initializer_list<sym_int> own) const {
    extents sizes = batch;
    for (const sym_int size : own) sizes.push_back(size);
    return sizes;
  }
};

inline matrix_sizes square_sizes(std::string_view op, const extents& sizes) {
  const matrix_sizes a(op, sizes);
  if (a.rows != a.columns)
    fail<shape_error>({op, ": the shape ", sizes, " is not square; its last two sizes must be equal"});
  return a;
}

inline extents same_square(const op_info& op, operand_shapes shapes, attribute_values /*unused*/) {
  square_sizes(op.name, *shapes[0]);
  return *shapes[0];
}

/// The kernel of a matrix op. The op defines `name`, `attributes`, `form`, `infer`, its `routine`, and
/// `own_dims`: how many of the result's dimensions are not the batch.
template <class Op>
void run_matrix_op(const external_call& job) {
  matrices::for_each_matrix<typename Op::template routine<double>>(Op::name, job,
                                                                   job.out.sizes.size() - Op::own_dims(job));
}

/// An op that throws on some matrices, such as singular ones, says so with `refuses_matrices`.
template <class Op>
concept refusing_matrix_op = Op::refuses_matrices;

/// An op that generated code can compute says how with `traced`.
template <class Op>
constexpr matrix_tracing tracing_of() {
  if constexpr (requires { Op::traced; }) return Op::traced;
  return {};
}

template <class Op>
constexpr decltype(op_info::plan_around) unrolling_of() {
  if constexpr (has_code_generator && tracing_of<Op>().routine != small_routine::none)
    return &unrolled_plan<>::around;
  return nullptr;
}

/// Every matrix op allocates, so any may throw.
template <class Op, class T>
inline constexpr op_info matrix_op_info{.name = Op::name,
                                        .kind = op_kind::external,
                                        .result = dtype_of<T>,
                                        .attributes = specs_of<typename Op::attributes>,
                                        .infer = Op::infer,
                                        .run = &run_matrix_op<Op>,
                                        .may_throw = true,
                                        .runs_on_its_line = refusing_matrix_op<Op>,
                                        .plan_around = unrolling_of<Op>(),
                                        .traced = tracing_of<Op>(),
                                        .derivative = derivative_for<Op, T>()};

template <class Op>
concept matrix_op = requires { &Op::own_dims; };

template <matrix_op Op, class T>
inline constexpr overload_set overloads<Op, T> = {matrix_op_info<Op, T>};

inline constexpr op_form one_matrix{.types = dtypes::wide_floats, .operands = {takes::exact}};
inline constexpr op_form two_matrices{.types = dtypes::wide_floats, .operands = {takes::exact, takes::exact}};

template <class Op, class X, class... More>
op_expr<Op, X, More...> apply_matrix_op(std::initializer_list<sym_int> attributes, location where, X&& x,
                                        More&&... more) {
  using T = element_of<X>;
  static_assert(one_of<T, float, double> && (tensor_of<More, T> && ...),
                "dyn::linalg needs tensors that are all float or all double; convert them with dyn::cast");
  return apply_op<op_expr<Op, X, More...>>(
      matrix_op_info<Op, T>,
      {tensor_operand(std::forward<X>(x)), tensor_operand(std::forward<More>(more))...},
      {attributes.begin(), attributes.size()}, where);
}

// The derivatives of matrix ops use these functions on plain tensors, which add few expression types to a
// build.

template <class T>
tensor<T> matrix_product(const tensor<T>& a, const tensor<T>& b) {
  // Autocast does not apply to matrix ops, and so not to their derivatives.
  const scoped_value exact(this_thread.modes, this_thread.modes & ~mode::autocast);
  return dyn::matmul(a, b);
}
/// The symmetric matrix that has the lower triangle of `a`.
template <class T>
tensor<T> mirrored_lower(const tensor<T>& a) {
  return dyn::tril(a) + matrix_transpose<T>(dyn::tril(a, -1));
}

}  // namespace dyn::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
/// Sends calls of `linalg::name` on `any_tensor`, or on a type with overrides, to `intercept<tag>`.
#define DYN_LINALG_INTERCEPTED(name, tag)                       \
  namespace linalg {                                            \
  template <class... Args>                                      \
    requires detail::intercepted<Args...>                       \
  auto name(Args&&... args) {                                   \
    return detail::intercept<tag>(std::forward<Args>(args)...); \
  }                                                             \
  }                                                             \
  template <>                                                   \
  struct detail::function_of<tag> {                             \
    template <class... Args>                                    \
    static auto call(tag /*op*/, Args&&... args) {              \
      return linalg::name(std::forward<Args>(args)...);         \
    }                                                           \
  };

/// `DYN_OVERRIDABLE` for a function in `dyn::linalg`. Use it in the namespace `dyn`.
#define DYN_LINALG_OVERRIDABLE(name) DYN_LINALG_INTERCEPTED(name, op::name)
// NOLINTEND(bugprone-macro-parentheses)
