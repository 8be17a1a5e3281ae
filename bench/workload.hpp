// Makes a workload from a dyn function, an Eigen function and a description of their inputs.
#pragma once

#include <Eigen/Core>
#include <array>
#include <dyn/dyn.hpp>
#include <optional>
#include <random>
#include <tuple>
#include <type_traits>

#include "contender.hpp"

namespace bench {

/// How the Eigen functions take and return arrays; rank 1 is one row.
template <class T = float>
using eigen_array = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The shape and distribution of one random input.
struct input {
  std::vector<std::int64_t> shape;
  bool is_positive = false;
};

inline input randn(auto... sizes) { return {{sizes...}, false}; }
inline input positive(auto... sizes) { return {{sizes...}, true}; }

template <class T>
array draw(const input& from, std::mt19937& random) {
  std::size_t count = 1;
  for (const std::int64_t size : from.shape) count *= size;
  std::normal_distribution<T> normal;
  std::uniform_real_distribution<T> uniform(0.5, 1.5);
  std::vector<T> values(count);
  for (T& value : values) value = from.is_positive ? uniform(random) : normal(random);
  return {from.shape, std::move(values)};
}

template <class T>
void assign(dyn::tensor<T>& to, const array& from) {
  to = dyn::from(std::get<std::vector<T>>(from.values), dyn::shape(from.shape));
}

template <class T>
void assign(eigen_array<T>& to, const array& from) {
  const auto& values = std::get<std::vector<T>>(from.values);
  const Eigen::Index columns = from.shape.back();
  to = eigen_array<T>::Map(values.data(), std::ssize(values) / columns, columns);
}

template <class T>
array to_array(const dyn::tensor<T>& from) {
  const dyn::shape shape = from.shape();
  return {std::vector<std::int64_t>(shape.begin(), shape.end()), from.to_vector()};
}

template <class T>
array to_array(const eigen_array<T>& from) {
  return {{from.rows(), from.cols()}, std::vector<T>(from.data(), from.data() + from.size())};
}

/// Calls a function on its own copy of the inputs, held as `Array`s.
template <class Array, std::size_t Count, class Function>
class bound_function final : public contender {
 public:
  bound_function(Function function, const std::vector<array>& inputs) : function_(std::move(function)) {
    for (std::size_t i = 0; i < Count; ++i) assign(inputs_[i], inputs[i]);
  }

  void call(int times) override {
    for (int i = 0; i < times; ++i) {
      const std::optional<Array> result = invoke();
      // The optimiser must believe that the result is read and that the inputs may have changed.
      asm volatile("" : : "r"(&result) : "memory");
    }
  }

  void call_and_keep() override { kept_ = invoke(); }

  std::vector<array> kept() const override {
    return kept_ ? std::vector{to_array(*kept_)} : std::vector<array>{};
  }

  std::vector<array> inputs() const override {
    std::vector<array> all;
    all.reserve(Count);
    for (const Array& one : inputs_) all.push_back(to_array(one));
    return all;
  }

 private:
  std::optional<Array> invoke() {
    if constexpr (std::is_void_v<decltype(std::apply(function_, inputs_))>) {
      std::apply(function_, inputs_);
      return std::nullopt;
    } else {
      return std::apply(function_, inputs_);
    }
  }

  Function function_;
  std::array<Array, Count> inputs_;
  std::optional<Array> kept_;
};

/// `name` is the workload's in workloads.py, and T the element type of its inputs and result.
template <class T = float, class... Inputs>
workload make_workload(std::string name, auto in_dyn, auto in_eigen, Inputs... inputs) {
  const auto bind = []<class Array, class Function>(std::type_identity<Array>, Function function,
                                                    const std::vector<array>& values) {
    return std::make_unique<bound_function<Array, sizeof...(Inputs), Function>>(std::move(function), values);
  };
  constexpr std::type_identity<dyn::tensor<T>> tensors;
  constexpr std::type_identity<eigen_array<T>> eigen_arrays;
  return {
      .name = std::move(name),
      .make_inputs =
          [=] {
            std::mt19937 random;
            return std::vector<array>{draw<T>(inputs, random)...};
          },
      .compiled = [=](const auto& values) { return bind(tensors, dyn::compile(in_dyn), values); },
      .eager = [=](const auto& values) { return bind(tensors, in_dyn, values); },
      .eigen = [=](const auto& values) { return bind(eigen_arrays, in_eigen, values); },
  };
}

}  // namespace bench
