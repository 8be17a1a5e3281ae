// Makes a workload from a dyn function and a description of its inputs.
#pragma once

#include <unistd.h>

#include <array>
#include <dyn/io.hpp>
#include <random>
#include <tuple>
#include <type_traits>

#include "bound_function.hpp"
#include "device.hpp"

namespace bench {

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
/// An input that dyn must write to before each call, so that it cannot keep a packed copy.
inline input changing(input of) {
  of.changes = true;
  return of;
}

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
struct array_traits<dyn::tensor<T>> {
  static dyn::tensor<T> from(const array& a) {
    return dyn::to(dyn::from(std::get<std::vector<T>>(a.values), dyn::shape(a.shape)), chosen_device());
  }
  static array values(const dyn::tensor<T>& t) {
    const dyn::shape shape = t.shape();
    return {std::vector<std::int64_t>(shape.begin(), shape.end()), t.to_vector()};
  }
  /// Writes the first element with the value that it has.
  static void rewrite(dyn::tensor<T>& t) {
    const std::vector<dyn::index_item> first(t.rank(), 0);
    const T value = t.index(first).item();
    t.set(first, value);
  }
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
  for (std::size_t k = 0; k < Count; ++k) examples[k] = array_traits<dyn::tensor<T>>::from(values[k]);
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
workload make_workload(std::string name, auto in_dyn, Inputs... inputs) {
  const auto bind = [=]<class Function>(Function function, const std::vector<array>& values) {
    return std::make_unique<bound_function<dyn::tensor<T>, sizeof...(Inputs), Function>>(
        std::move(function), values, std::array{inputs.changes...});
  };
  return {
      .name = std::move(name),
      .make_inputs =
          [=] {
            std::mt19937 random;
            return std::vector<array>{draw<T>(inputs, random)...};
          },
      .compiled = [=](const auto& values) { return bind(dyn::compile(in_dyn), values); },
      .eager = [=](const auto& values) { return bind(in_dyn, values); },
      .loaded =
          [=](const auto& values) { return bind(as_loaded<T, sizeof...(Inputs)>(in_dyn, values), values); },
  };
}

}  // namespace bench
