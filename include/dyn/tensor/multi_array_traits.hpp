// Traits for arrays of any rank: those of Eigen's Tensor module, and std::mdspan.
#pragma once

#include <algorithm>
#include <dyn/tensor/traits.hpp>
#include <version>

#ifdef __cpp_lib_mdspan
#include <mdspan>
#endif

// Declared as Eigen does, so that only a program which includes the Tensor module pays for parsing it.
namespace Eigen {
template <class Scalar, int Rank, int Options, class Index>
class Tensor;
template <class Scalar, class Dimensions, int Options, class Index>
class TensorFixedSize;
template <class Plain, int Options, template <class> class MakePointer>
class TensorMap;
}  // namespace Eigen

namespace dyn {

namespace detail {

template <class X>
struct eigen_tensor_traits {
  static constexpr auto rank = static_cast<std::size_t>(X::NumIndices);

  static auto* data(const X& x) { return x.data(); }
  static auto* data(X& x) { return x.data(); }
  static dyn::shape shape([[maybe_unused]] const X& x) {
    return [&]<std::size_t... D>(std::index_sequence<D...>) {
      return dyn::shape(std::array<std::int64_t, rank>{static_cast<std::int64_t>(x.dimensions()[D])...});
    }(std::make_index_sequence<rank>{});
  }
  static dyn::shape strides(const X& x) {
    dim_order order = row_major(rank);
    if (static_cast<int>(X::Layout) != Eigen::RowMajor) std::reverse(order.begin(), order.end());
    return dense(extents_of(shape(x)), order).strides;
  }
};

template <class Plain>
struct eigen_tensor_extents {};
template <class T, template <std::ptrdiff_t...> class Sizes, std::ptrdiff_t... N, int Options, class Index>
struct eigen_tensor_extents<Eigen::TensorFixedSize<T, Sizes<N...>, Options, Index>> {
  static constexpr std::array<std::int64_t, sizeof...(N)> extents{N...};
};

}  // namespace detail

template <element T, int Rank, int Options, class Index>
struct tensor_traits<Eigen::Tensor<T, Rank, Options, Index>>
    : detail::eigen_tensor_traits<Eigen::Tensor<T, Rank, Options, Index>> {
  static void resize(Eigen::Tensor<T, Rank, Options, Index>& x, const dyn::shape& sizes)
    requires(Rank > 0)
  {
    const dyn::shape wanted = Rank == 1 ? dyn::shape{detail::volume(extents_of(sizes))} : sizes;
    if (wanted.size() != Rank) return;
    auto dimensions = x.dimensions();
    for (int d = 0; d < Rank; ++d) dimensions[d] = static_cast<Index>(wanted[d]);
    x.resize(dimensions);
  }
};

template <element T, class Sizes, int Options, class Index>
struct tensor_traits<Eigen::TensorFixedSize<T, Sizes, Options, Index>>
    : detail::eigen_tensor_traits<Eigen::TensorFixedSize<T, Sizes, Options, Index>>,
      detail::eigen_tensor_extents<Eigen::TensorFixedSize<T, Sizes, Options, Index>> {};

template <class Plain, int Options, template <class> class MakePointer>
struct tensor_traits<Eigen::TensorMap<Plain, Options, MakePointer>>
    : detail::eigen_tensor_traits<Eigen::TensorMap<Plain, Options, MakePointer>>,
      detail::eigen_tensor_extents<std::remove_const_t<Plain>> {
  static constexpr bool is_view = true;
};

#ifdef __cpp_lib_mdspan

namespace detail {
template <class Extents>
struct mdspan_extents {};
template <class Index, std::size_t... N>
  requires((N != std::dynamic_extent) && ...)
struct mdspan_extents<std::extents<Index, N...>> {
  static constexpr std::array<std::int64_t, sizeof...(N)> extents{static_cast<std::int64_t>(N)...};
};
}  // namespace detail

/// Any layout that has strides. Another accessor than the default need not read plain memory.
template <class T, class Extents, class Layout>
  requires element<std::remove_const_t<T>> && (Layout::template mapping<Extents>::is_always_strided())
struct tensor_traits<std::mdspan<T, Extents, Layout>> : detail::mdspan_extents<Extents> {
  using array = std::mdspan<T, Extents, Layout>;
  static constexpr bool is_view = true;

  static T* data(const array& x) {
    return x.empty() ? x.data_handle() : &x[std::array<typename Extents::index_type, Extents::rank()>{}];
  }
  static dyn::shape shape(const array& x) {
    dyn::shape sizes;
    for (std::size_t d = 0; d != Extents::rank(); ++d) sizes.push_back(x.extent(d));
    return sizes;
  }
  static dyn::shape strides(const array& x)
    requires(Extents::rank() > 0)
  {
    dyn::shape steps;
    for (std::size_t d = 0; d < Extents::rank(); ++d) steps.push_back(x.stride(d));
    return steps;
  }
};

#endif

}  // namespace dyn
