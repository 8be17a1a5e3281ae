// Reads what record.py wrote, and makes the same inputs as it does.
#pragma once

#include <fstream>
#include <map>

#include "support/expect.hpp"

namespace recorded {

using namespace expect;

template <class T = float>
dyn::tensor<T> wave(int seed, const dyn::shape& sizes) {
  std::vector<T> values(static_cast<std::size_t>(dyn::detail::volume(extents_of(sizes))));
  for (int i = 0; T & value : values) {
    value = static_cast<T>(std::sin(seed + i * (i % 7 + 1.3)));
    ++i;
  }
  return dyn::from(values, sizes);
}

/// The tensors of one case, by their keys.
inline dyn::tensor_map results_of(const std::string& name) {
  std::ifstream file(DYN_SOURCE_DIR "/tests/nn/recorded.txt");
  dyn::tensor_map results;
  for (std::string line, key; std::getline(file, line);) {
    if (!line.starts_with(name + "/")) continue;
    std::istringstream fields(line.substr(name.size() + 1));
    std::size_t rank = 0;
    fields >> key >> rank;
    std::vector<std::int64_t> sizes(rank);
    for (std::int64_t& size : sizes) fields >> size;
    std::vector<double> values;
    for (double value = 0; fields >> value;) values.push_back(value);
    results[key] = dyn::from(values, sizes);
  }
  return results;
}

/// The same keys and shapes, and elements that differ by at most `tolerance` times 1 plus their size.
inline verdict agree(const dyn::tensor_map& found, const dyn::tensor_map& wanted, double tolerance) {
  using dyn::detail::join;
  if (wanted.empty()) return {"nothing is expected"};
  for (const auto& [key, value] : found) {
    if (!wanted.contains(key)) return {"unexpected: " + key};
  }
  for (const auto& [key, value] : wanted) {
    if (!found.contains(key)) return {"missing: " + key};
    if (found.at(key).shape() != value.shape())
      return {join({key, " has the shape ", extents_of(found.at(key).shape())})};
    const numbers a = values_of(found.at(key)), b = values_of(value);
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (!(std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i]))))
        return {join({"element ", i, " of ", key, " is ", a[i], ", not ", b[i]})};
    }
  }
  return {};
}

/// A layer, with the types of it and of its call erased.
struct layer_case {
  using tensors = std::vector<floats>;

  template <class Layer, class Call>
  layer_case(const Layer& layer, Call call)
      : parameters(dyn::named_parameters(layer)),
        state([layer] { return dyn::state_dict(layer); }),
        restart([layer, first = state()] {
          dyn::train(layer);
          dyn::load_state_dict(layer, first);
        }),
        forward([layer, call](const tensors& in) -> tensors { return {call(layer, in)}; }) {}

  /// What `record_layer` records.
  dyn::tensor_map results(const std::vector<dyn::shape>& shapes,
                          const std::optional<dyn::options>& how) const {
    restart();
    for (int k = 10; const auto& [key, each] : parameters) {
      each.assign(wave(k++, each.shape()) * 0.5);
      each.zero_grad();
    }
    tensors in, out;
    for (const dyn::shape& sizes : shapes)
      in.push_back(wave(static_cast<int>(in.size()), sizes).set_requires_grad());
    const body pass = [&]() -> dyn::any_tensor {
      out = forward(in);
      floats total = dyn::zeros<float>({});
      for (int k = 30; const floats& y : out) total = total + dyn::sum(y * wave(k++, y.shape()));
      total.backward();
      return total;
    };
    how ? dyn::compile(pass, *how)() : pass();
    dyn::tensor_map found = state();
    for (const auto& [key, each] : parameters) found[key] = each.grad();
    for (std::size_t k = 0; k < in.size(); ++k) found["input." + std::to_string(k)] = in[k].grad();
    for (std::size_t k = 0; k < out.size(); ++k) found["output." + std::to_string(k)] = out[k];
    return found;
  }

  std::vector<std::pair<std::string, dyn::parameter<float>>> parameters;
  std::function<dyn::tensor_map()> state;
  std::function<void()> restart;
  std::function<tensors(const tensors&)> forward;
};

inline constexpr auto on_one_input = [](const auto& layer, const layer_case::tensors& in) {
  return layer(in[0]);
};

/// Runs the layer forward and backward: plainly, and as one graph with fixed and with symbolic sizes.
inline verdict matches(const std::string& name, const std::vector<dyn::shape>& shapes,
                       const layer_case& layer, bool fullgraph = true) {
  const std::pair<const char*, std::optional<dyn::options>> ways[] = {
      {"plain: ", std::nullopt},
      {"static: ", dyn::options{.fullgraph = fullgraph}},
      {"dynamic: ", dyn::options{.fullgraph = fullgraph, .dynamic = true}}};
  for (const auto& [way, how] : ways) {
    if (const verdict v = agree(layer.results(shapes, how), results_of(name), 2e-5); !v)
      return {way + v.problem};
  }
  return {};
}

/// The state of a new layer has PyTorch's mean, spread and range, as far as a few hundred samples can tell.
inline verdict starts_like(const std::string& name, const dyn::tensor_map& state) {
  const dyn::tensor_map wanted = results_of("new_" + name);
  if (wanted.size() != state.size()) return {"the keys differ"};
  for (const auto& [key, value] : state) {
    const numbers all = values_of(value), theirs = values_of(wanted.at(key));
    long double mean = 0, square = 0, largest = 0;
    for (const long double x : all) {
      mean += x / all.size();
      square += x * x / all.size();
      largest = std::max(largest, std::abs(x));
    }
    // A uniform sample's largest value is close to its bound; a normal one's varies.
    const long double slack = theirs[2] < 2 * theirs[1] ? 0.03 : 0.3;
    if (std::abs(mean - theirs[0]) > 0.2 * theirs[1] ||
        std::abs(std::sqrt(square) - theirs[1]) > 0.12 * theirs[1] ||
        std::abs(largest - theirs[2]) > slack * theirs[2])
      return {dyn::detail::join(
          {key, " has the mean ", mean, ", spread ", std::sqrt(square), " and range ", largest})};
  }
  return {};
}

}  // namespace recorded
