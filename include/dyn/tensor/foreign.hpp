// Makes tensors from other libraries' arrays, and Eigen maps from tensors.
#pragma once

#include <dyn/core/eigen.hpp>
#include <dyn/tensor/complex_arrays.hpp>
#include <dyn/tensor/field.hpp>
#include <dyn/tensor/tensor.hpp>
#include <dyn/tensor/unreadable.hpp>
#include <dyn/trace/call.hpp>

namespace dyn {

/// A copy of any array with traits, or the value of an Eigen expression.
template <class X>
  requires detail::foreign_array<X> || detail::eigen_lazy<X>
detail::tensor_like auto from(const X& array) {
  if constexpr (detail::eigen_lazy<X>) {
    using T = typename X::Scalar;
    using plain = typename X::PlainObject;
    const dyn::shape sizes =
        X::IsVectorAtCompileTime ? dyn::shape{array.size()} : dyn::shape{array.rows(), array.cols()};
    detail::check_sizes("from", extents_of(sizes));
    detail::dim_order order = detail::row_major(sizes.size());
    if (!plain::IsRowMajor) std::reverse(order.begin(), order.end());
    auto data = detail::allocate_tensor(dtype_of<T>, detail::dense(extents_of(sizes), order));
    Eigen::Map<plain>(reinterpret_cast<T*>(data->first_element()), array.rows(), array.cols()) = array;
    return detail::access::wrap<tensor<T>>(std::move(data));
  } else {
    return detail::access::wrap<tensor<detail::foreign_element<X>>>(
        detail::copy_of(*detail::view_of(detail::elements_of(array))));
  }
}

/// A copy of the bits of a `std::vector<bool>`.
inline tensor<bool> from(const std::vector<bool>& bits) {
  auto data = detail::allocate_tensor(dtype::boolean, detail::dense(detail::extents(1, bits.size())));
  std::copy(bits.begin(), bits.end(), reinterpret_cast<bool*>(data->first_element()));
  return detail::access::wrap<tensor<bool>>(std::move(data));
}

/// A tensor that reads the array in place, and is valid for as long as the array is. A compiled body
/// that calls this has its ops read copies.
template <detail::any_array X>
tensor<detail::foreign_element<X>> borrow(X&& array) {
  static_assert(
      std::is_lvalue_reference_v<X> || detail::non_owning<X>,
      "dyn::borrow: this temporary owns its elements and would free them; name it first, or copy it with "
      "dyn::from");
  auto data = detail::view_of(detail::elements_of(array));
  data->buffer->container = detail::container_of(array);
  // The array may be a local variable, which is gone when the graph runs, and no comparison can tell that.
  detail::tape* const recording = detail::this_thread.recording;
  if (recording != nullptr && !std::exchange(recording->takes_snapshots, true))
    recording->snapshots.begin_call(true);
  if constexpr (detail::complex_array<X>)
    return detail::over_interleaved(*data).template as<detail::foreign_element<X>>();
  else
    return detail::access::wrap<tensor<detail::foreign_element<X>>>(std::move(data));
}

DYN_REFUSE_UNREADABLE(from, "");
DYN_REFUSE_UNREADABLE(borrow, "");

/// A read-only Eigen matrix over a tensor's elements, which it keeps alive and unchanged.
template <element T>
class eigen_view : public Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>,
                                     Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>> {
 public:
  using kept_tensor = tensor<T>;

  /// `matrix` has rank 2 and positive strides.
  eigen_view(tensor<T> owner, const detail::array_ref& matrix)
      : eigen_view::Map(reinterpret_cast<const T*>(matrix.data), as_index(matrix.sizes[0]),
                        as_index(matrix.sizes[1]),
                        {as_index(matrix.strides[1]), as_index(matrix.strides[0])}),
        owner_(std::move(owner)) {}

 private:
  static Eigen::Index as_index(std::int64_t number) { return static_cast<Eigen::Index>(number); }

  tensor<T> owner_;
};

/// The tensor as an Eigen matrix; a rank of 1 gives a column. Breaks a graph.
template <detail::tensor_like X>
eigen_view<detail::element_of<X>> to_eigen(const X& t,
                                           std::source_location where = std::source_location::current()) {
  detail::check_rank_for_eigen(t.shape());
  tensor<detail::element_of<X>> owner = t;
  detail::access::handle(owner) = detail::read_elements("to_eigen", detail::access::data(owner), where);
  const detail::tensor_data& data = detail::access::data(owner);
  // An argument's memory is gone after the call, and Eigen expects aligned elements and no stride below 1.
  bool needs_copy = data.is_lent() || !data.is_aligned();
  for (std::size_t d = 0; d < data.view.rank(); ++d)
    needs_copy = needs_copy || (data.view.sizes[d] > 1 && data.view.strides[d] < 1);
  if (needs_copy) detail::access::handle(owner) = detail::copy_of(data);
  detail::array_ref matrix = detail::access::data(owner).elements();
  for (std::size_t d = matrix.sizes.size(); d < 2; ++d) matrix.sizes.push_back(1);
  for (std::size_t d = 0; d < 2; ++d)
    matrix.strides[d] = matrix.sizes[d] > 1 ? std::max<std::int64_t>(matrix.strides[d], 1) : 1;
  // EIGEN_DEFAULT_DENSE_INDEX_TYPE may make Eigen's indices narrower than ours.
  constexpr std::int64_t most = std::numeric_limits<Eigen::Index>::max();
  if ((matrix.sizes[0] - 1) * matrix.strides[0] + (matrix.sizes[1] - 1) * matrix.strides[1] >= most) {
    detail::fail<shape_error>({"to_eigen: the shape ", extents_of(t.shape()),
                               " spans more elements than Eigen::Index can count; pass it in parts"});
  }
  return {std::move(owner), matrix};
}

}  // namespace dyn
