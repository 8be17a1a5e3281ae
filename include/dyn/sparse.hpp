// Products of Eigen's sparse matrices with tensors. It includes <dyn/dyn.hpp> and <Eigen/SparseCore>.
#pragma once

#include <dyn/dyn.hpp>

#include <memory>
#include <vector>

// Clang warns of a variable in Eigen 3.4's triangular solver.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#include <Eigen/SparseCore>
#pragma GCC diagnostic pop

namespace dyn {

template <class T>
class sparse_matrix;

namespace detail {

template <class Derived>
void as_sparse_expression(const Eigen::SparseMatrixBase<Derived>*);

/// A sparse matrix, or a map, a block or an expression of one.
template <class A>
concept sparse_expression = requires(A* a) { detail::as_sparse_expression(a); };

template <sparse_expression A>
inline constexpr bool is_sparse_operand<A> = true;

/// Whether the product can read the matrix's arrays in place.
template <class A>
concept has_compressed_arrays = (A::Flags & Eigen::CompressedAccessBit) != 0 && !A::IsVectorAtCompileTime &&
                                one_of<typename A::StorageIndex, std::int32_t, std::int64_t>;

/// Whether Eigen guarantees that the matrix's indices are valid. It cannot for a map of the user's arrays.
template <class A>
inline constexpr bool is_trusted_sparse = false;
template <class T, int Order, class Index>
inline constexpr bool is_trusted_sparse<Eigen::SparseMatrix<T, Order, Index>> = true;
template <class A>
inline constexpr bool is_trusted_sparse<Eigen::Transpose<A>> = is_trusted_sparse<std::remove_const_t<A>>;

/// The matrix that an expression without `has_compressed_arrays` is evaluated to.
template <class A>
using evaluated_sparse = Eigen::SparseMatrix<
    typename A::Scalar, A::IsRowMajor ? Eigen::RowMajor : Eigen::ColMajor,
    std::conditional_t<sizeof(typename A::StorageIndex) <= 4, std::int32_t, std::int64_t>>;

/// A sparse matrix as the op `sparse_matmul` takes it.
struct sparse_arrays {
  std::vector<ref<tensor_data>> arrays;  // the operands that follow the dense one
  std::int64_t inner_size = 0;
  bool is_column_major = false;
  bool is_trusted = false;  // its indices are known to be valid
};

template <has_compressed_arrays A>
auto rows_of_sparse(const A& a) {
  using index = typename A::StorageIndex;
  static constexpr index no_rows[] = {0};  // for a matrix that has been moved from
  const index* const starts = a.outerSize() != 0 ? a.outerIndexPtr() : no_rows;
  const std::int64_t capacity = starts[a.outerSize()];
  if (capacity < 0) sparse::refuse_structure();
  return sparse::compressed_rows<typename A::Scalar, index>{
      a.valuePtr(), a.innerIndexPtr(), starts, a.innerNonZeroPtr(), a.outerSize(), a.innerSize(), capacity};
}

/// Tensors that read the matrix's own memory.
template <has_compressed_arrays A>
sparse_arrays borrowed_arrays(const A& matrix) {
  const auto a = rows_of_sparse(matrix);
  const auto borrowed = []<class E>(const E* first, std::int64_t count) {
    return view_of({reinterpret_cast<std::byte*>(const_cast<E*>(first)), dtype_of<E>, {1, count}, {1, 1}});
  };
  sparse_arrays found{
      {borrowed(a.values, a.capacity), borrowed(a.indices, a.capacity), borrowed(a.starts, a.rows + 1)},
      a.columns,
      !A::IsRowMajor,
      is_trusted_sparse<A>};
  if (a.counts != nullptr) found.arrays.push_back(borrowed(a.counts, a.rows));
  return found;
}

/// Tensors that hold a copy of the entries, without the gaps between the rows.
template <class T, class Index>
sparse_arrays copied_arrays(const sparse::compressed_rows<T, Index>& a, bool is_column_major) {
  sparse_arrays copy{std::vector<ref<tensor_data>>(3), a.columns, is_column_major, true};
  const auto allocate = [&]<class E>(std::size_t operand, E /*type*/, std::int64_t count) {
    ref<tensor_data>& array = copy.arrays[operand - 1] =
        allocate_tensor(dtype_of<E>, dense(extents(1, count)));
    this_thread.bytes_copied += static_cast<std::size_t>(count) * sizeof(E);
    return reinterpret_cast<E*>(array->first_element());
  };
  if (sparse::range reach{}; !a.inspect({0, a.rows}, reach)) sparse::refuse_structure();
  Index* const starts = allocate(sparse::operands::starts, Index{}, a.rows + 1);
  starts[0] = 0;
  for (std::int64_t row = 0; row < a.rows; ++row)
    starts[row + 1] = static_cast<Index>(starts[row] + (a.entries_of(row).last - a.entries_of(row).first));
  T* values = allocate(sparse::operands::values, T{}, starts[a.rows]);
  Index* indices = allocate(sparse::operands::indices, Index{}, starts[a.rows]);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (auto [k, last] = a.entries_of(row); k < last; ++k) {
      *values++ = a.values[k];
      *indices++ = a.indices[k];
    }
  }
  return copy;
}

template <class A>
sparse_arrays copy_of_sparse(const A& a) {
  if constexpr (has_compressed_arrays<A>)
    return copied_arrays(rows_of_sparse(a), !A::IsRowMajor);
  else
    return copy_of_sparse(evaluated_sparse<A>(a));
}

/// The dense operand of a product with a sparse matrix of `T`.
template <class T, class X>
tensor<T> dense_operand(X&& x) {
  static_assert(
      one_of<T, float, double> && (erased<X> || tensor_of<X, T>),
      "dyn::matmul needs a sparse matrix and a tensor that both hold float or both double; convert one "
      "with .cast<T>() or dyn::cast");
  if (x.rank() != 1 && x.rank() != 2) {
    fail<shape_error>({"matmul: a sparse matrix multiplies a vector or a matrix, not the shape ", sizes_of(x),
                       "; for a batch, use dyn::vmap"});
  }
  if constexpr (erased<X>) {
    if (x.dtype() != dtype_of<T>) refuse_type("matmul", "the tensor", x.dtype(), dtypes::of<T>);
    return x.template as<T>();
  } else {
    return std::forward<X>(x);
  }
}

template <class T>
tensor<T> sparse_product(const sparse_arrays& a, const tensor<T>& x, location where) {
  ref<tensor_data> placed[max_typed_operands];
  operand in[max_typed_operands] = {tensor_operand(x)};
  for (std::size_t k = 0; k < a.arrays.size(); ++k) {
    placed[k] = on_device(*a.arrays[k], access::data(x).device);
    in[k + 1] = {placed[k].get(), {}};
  }
  const sym_int attributes[] = {a.inner_size, a.is_column_major, 0};
  const op_info& op = a.is_trusted ? sparse_matmul_info<T, true> : sparse_matmul_info<T>;
  return access::wrap<tensor<T>>(dispatch(op, {in, a.arrays.size() + 1}, attributes, where));
}

/// The product with the matrix as it is now. The user may change or free it on the next line, so either the
/// op runs before then, or it gets a copy.
template <has_compressed_arrays A, class T>
tensor<T> product_on_this_line(const A& a, const tensor<T>& x, location where) {
  tape* const recording = this_thread.recording;
  const bool is_frozen = recording != nullptr && recording->context == nullptr;
  if (is_frozen || (x.requires_grad() && is_grad_enabled()))
    return sparse_product(copy_of_sparse(a), x, where);
  if (recording == nullptr) return sparse_product(borrowed_arrays(a), x, where);
  tensor<T> result = [&] {
    const scoped_value in_place(recording->takes_snapshots, false);
    return sparse_product(borrowed_arrays(a), x, where);
  }();
  recording->context->cut();
  return result;
}

/// The type of a product with `X`: `any_tensor` if `X` is one, and otherwise a tensor of `T` that looks to
/// Eigen as `X` does.
template <class T, class X>
using sparse_result = std::conditional_t<erased<X>, any_tensor, tensor_formed_like<T, X>>;

template <class T>
const sparse_arrays& arrays_of(const sparse_matrix<T>& a);

template <class A>
concept sparse_operand =
    sparse_expression<std::remove_cvref_t<A>> || requires(A& a) { detail::arrays_of(a); };

template <class A>
struct sparse_scalar : std::type_identity<typename A::Scalar> {};
template <class T>
struct sparse_scalar<sparse_matrix<T>> : std::type_identity<T> {};

}  // namespace detail

/// A copy of one of Eigen's sparse matrices, which never changes. Its products therefore end no graph, and
/// their backward passes and exported graphs all share it. Copies of it share its elements too.
template <class T>
class sparse_matrix {
 public:
  template <detail::sparse_expression A>
    requires std::same_as<typename A::Scalar, T>
  explicit sparse_matrix(const A& a)
      : arrays_(std::make_shared<detail::sparse_arrays>(detail::copy_of_sparse(a))) {}
  // There is no move, which would leave a matrix with no arrays.
  sparse_matrix(const sparse_matrix&) = default;
  sparse_matrix& operator=(const sparse_matrix&) = default;
  ~sparse_matrix() = default;

 private:
  friend const detail::sparse_arrays& detail::arrays_of<T>(const sparse_matrix& a);

  std::shared_ptr<const detail::sparse_arrays> arrays_;
};

template <class T>
const detail::sparse_arrays& detail::arrays_of(const sparse_matrix<T>& a) {
  return *a.arrays_;
}

/// The product of a sparse matrix with a tensor of rank 1 or 2. Both hold `float` or both `double`. It is
/// differentiable by `x`. `a` is an `Eigen::SparseMatrix`, any map, block or expression of one, or a
/// `sparse_matrix`.
///
/// Eigen's matrices are read in place, so in a compiled function the product runs before the next line. That
/// ends a graph, but is not a break. If a backward pass or an exported graph will need the matrix, it is
/// copied instead.
template <detail::sparse_operand A, detail::one_tensor X>
auto matmul(A&& a, X&& x, std::source_location where = std::source_location::current()) {
  using matrix = std::remove_cvref_t<A>;
  using T = typename detail::sparse_scalar<matrix>::type;
  const tensor<T> dense = detail::dense_operand<T>(std::forward<X>(x));
  using result = detail::sparse_result<T, X>;
  if constexpr (!detail::sparse_expression<matrix>)
    return result(detail::sparse_product(detail::arrays_of(a), dense, where));
  else if constexpr (detail::has_compressed_arrays<matrix>)
    return result(detail::product_on_this_line(a, dense, where));
  else
    return result(detail::sparse_product(detail::copy_of_sparse(a), dense, where));
}

}  // namespace dyn
