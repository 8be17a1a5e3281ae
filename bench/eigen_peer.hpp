// Makes a contender from a function of Eigen arrays.
#pragma once

#include <Eigen/Core>

#include "bound_function.hpp"

namespace bench {

/// How the Eigen functions take and return arrays; rank 1 is one row.
template <class T>
using eigen_array = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class T>
struct array_traits<eigen_array<T>> {
  static eigen_array<T> from(const array& a) {
    const auto& values = std::get<std::vector<T>>(a.values);
    const Eigen::Index columns = a.shape.back();
    return eigen_array<T>::Map(values.data(), std::ssize(values) / columns, columns);
  }
  static array values(const eigen_array<T>& a) {
    return {{a.rows(), a.cols()}, std::vector<T>(a.data(), a.data() + a.size())};
  }
  /// Eigen keeps nothing between calls.
  static void rewrite(eigen_array<T>& /*unused*/) {}
};

template <class Result, class First, class... Rest>
contender_factory in_eigen(Result (*function)(First, Rest...)) {
  using bound = bound_function<std::remove_cvref_t<First>, 1 + sizeof...(Rest), decltype(function)>;
  return [=](const std::vector<array>& inputs) { return std::make_unique<bound>(function, inputs); };
}

}  // namespace bench
