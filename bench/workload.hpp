// Makes a workload from a dyn function, an Eigen function and a description of their inputs.
#pragma once

#include <unistd.h>
#include <Eigen/Core>

#include <array>
#include <dyn/io.hpp>
#include <random>
#include <span>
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
  double scale = 1;
  bool changes = false;
};

inline input randn(auto... sizes) { return {{sizes...}, false}; }
inline input positive(auto... sizes) { return {{sizes...}, true}; }

inline input operator*(double scale, input of) {
  of.scale *= scale;
  return of;
}
/// An input that dyn must write to before each call, so that it can keep nothing that it made of it.
inline input changing(input of) {
  of.changes = true;
  return of;
}

/// In place of the Eigen function of a workload that has none.
inline constexpr std::nullptr_t no_eigen = nullptr;

template <class T>
array draw(const input& from, std::mt19937& random) {
  std::size_t count = 1;
  for (const std::int64_t size : from.shape) count *= size;
  std::normal_distribution<T> normal;
  std::uniform_real_distribution<T> uniform(0.5, 1.5);
  std::vector<T> values(count);
  for (T& value : values)
    value = static_cast<T>(from.scale) * (from.is_positive ? uniform(random) : normal(random));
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

/// Writes a tensor's first element with the value that it has.
template <class T>
void rewrite(dyn::tensor<T>& t) {
  const std::vector<dyn::index_item> first(t.rank(), 0);
  const T value = t.index(first).item();
  t.set(first, value);
}

/// Eigen keeps nothing between calls.
template <class T>
void rewrite(eigen_array<T>& /*unused*/) {}

/// Calls a function on its own copy of the inputs, held as `Array`s. It returns an array, a tuple of them, or
/// nothing.
template <class Array, std::size_t Count, class Function>
class bound_function final : public contender {
 public:
  bound_function(Function function, const std::vector<array>& inputs, std::array<bool, Count> changes)
      : function_(std::move(function)), changes_(changes) {
    for (std::size_t i = 0; i < Count; ++i) assign(inputs_[i], inputs[i]);
  }

  void call(int times) override {
    for (int i = 0; i < times; ++i) {
      for (std::size_t k = 0; k < Count; ++k) {
        if (changes_[k]) rewrite(inputs_[k]);
      }
      const auto results = invoke();
      // The optimiser must believe that the results are read and that the inputs may have changed.
      asm volatile("" : : "r"(&results) : "memory");
    }
  }

  void call_and_keep() override {
    auto results = invoke();
    kept_.assign(std::move_iterator(results.begin()), std::move_iterator(results.end()));
  }

  std::vector<array> kept() const override { return to_arrays(kept_); }
  std::vector<array> inputs() const override { return to_arrays(inputs_); }

 private:
  static std::vector<array> to_arrays(std::span<const Array> arrays) {
    std::vector<array> all;
    all.reserve(arrays.size());
    for (const Array& one : arrays) all.push_back(to_array(one));
    return all;
  }

  auto invoke() {
    using result = decltype(std::apply(function_, inputs_));
    if constexpr (std::is_void_v<result>) {
      std::apply(function_, inputs_);
      return std::array<Array, 0>{};
    } else if constexpr (requires { std::tuple_size<result>::value; }) {
      return std::apply([](auto... each) { return std::array{Array(std::move(each))...}; },
                        std::apply(function_, inputs_));
    } else {
      return std::array{Array(std::apply(function_, inputs_))};
    }
  }

  Function function_;
  std::array<bool, Count> changes_;
  std::array<Array, Count> inputs_;
  std::vector<Array> kept_;
};

inline dyn::executor through_a_file(const dyn::graph& g) {
  const auto path = std::filesystem::temp_directory_path() / ("dyn-bench-" + std::to_string(getpid()));
  dyn::save_graph(path, g);
  const dyn::executor loaded(dyn::load_graph(path));
  std::filesystem::remove(path);
  return loaded;
}

/// `function` as a graph that was saved and loaded. A graph cannot change its inputs, so a function that does
/// becomes one that returns their new values.
template <class T, std::size_t Count, class Function>
auto as_loaded(Function function, const std::vector<array>& values) {
  std::array<dyn::tensor<T>, Count> examples;
  for (std::size_t k = 0; k < Count; ++k) assign(examples[k], values[k]);
  const auto load = [&](auto body) {
    return through_a_file(
        std::apply([&](const auto&... x) { return dyn::export_graph(body, x...).graph(); }, examples));
  };
  using result = decltype(std::apply(function, examples));
  if constexpr (std::is_void_v<result>) {
    const auto updated = [&](auto... x) {
      function(x...);
      return std::tuple(x...);
    };
    return [loaded = load(updated)](auto&... x) {
      std::vector<dyn::any_tensor> all{std::exchange(x, {})...};
      all = loaded.run(std::move(all));
      auto next = all.begin();
      ((x = next++->template as<T>()), ...);
    };
  } else {
    return [loaded = load(function)](const auto&... x) {
      return dyn::detail::unflattened<dyn::detail::plain<result>>(loaded.run({x...}));
    };
  }
}

/// `name` is the workload's in workloads.py, and T the element type of its inputs and results.
template <class T = float, class... Inputs>
workload make_workload(std::string name, auto in_dyn, auto in_eigen, Inputs... inputs) {
  const auto bind = [=]<class Array, class Function>(std::type_identity<Array>, Function function,
                                                     const std::vector<array>& values) {
    return std::make_unique<bound_function<Array, sizeof...(Inputs), Function>>(
        std::move(function), values, std::array{inputs.changes...});
  };
  constexpr std::type_identity<dyn::tensor<T>> tensors;
  workload made{
      .name = std::move(name),
      .make_inputs =
          [=] {
            std::mt19937 random;
            return std::vector<array>{draw<T>(inputs, random)...};
          },
      .compiled = [=](const auto& values) { return bind(tensors, dyn::compile(in_dyn), values); },
      .eager = [=](const auto& values) { return bind(tensors, in_dyn, values); },
      .loaded =
          [=](const auto& values) {
            return bind(tensors, as_loaded<T, sizeof...(Inputs)>(in_dyn, values), values);
          },
      .eigen = {},
  };
  if constexpr (!std::is_null_pointer_v<decltype(in_eigen)>)
    made.eigen = [=](const auto& values) {
      return bind(std::type_identity<eigen_array<T>>{}, in_eigen, values);
    };
  return made;
}

}  // namespace bench
