// Rotary position embedding (J. Su et al., "RoFormer", 2021): each pair of features of a query or a key is
// turned by an angle that grows with its position, so their dot product depends on how far apart they are.
#pragma once

#include <cmath>
#include <dyn/nn/members.hpp>
#include <dyn/ops/list.hpp>
#include <dyn/ops/to.hpp>
#include <dyn/tensor/foreign.hpp>

namespace dyn::nn {

/// The options of `rotary_embedding`.
struct rotary_options {
  /// Pair `i` of `n` features turns by `base^(-2 i / n)` radians for each position. Hugging Face calls it
  /// theta.
  double base = 10000;
  /// If set, neighbouring features are paired, as in GPT-J. Otherwise the first half is paired with the
  /// second, as in Llama.
  bool interleaved = false;
};

/// The rotations for some positions. Make it once, and apply it to the queries and the keys of every layer.
template <class T>
struct rotation {
  /// [length, 2, pairs], or [length, pairs, 2] if interleaved. The sine of a pair's first feature is negated.
  tensor<detail::widened<T>> cosines, sines;
  bool interleaved = false;

  /// Rotates `x`, which is [..., length, features].
  tensor<T> operator()(const tensor<T>& x,
                       std::source_location where = std::source_location::current()) const {
    const detail::extents &sizes = detail::sizes_of(x), &own = detail::sizes_of(cosines);
    if (sizes.size() < 2 || sizes[sizes.size() - 1] != own[1] * own[2] || sizes[sizes.size() - 2] != own[0]) {
      detail::fail<shape_error>({"rotary_embedding: the input has the shape ", sizes, ", but must be [..., ",
                                 own[0], ", ", own[1] * own[2], "]: a row of features for each position"});
    }
    const tensor<detail::widened<T>> pairs = dyn::unflatten(detail::widen<T>(x), -1, {own[1], own[2]}, where);
    const tensor<detail::widened<T>> turned =
        pairs * cosines + dyn::flip(pairs, interleaved ? -1 : -2, where) * sines;
    return dyn::flatten(detail::narrow<T>(turned).template as<T>(), -2, -1, where);
  }
};

/// The rotary embedding of one head size. It has no state to save or to move, and no limit on the position.
template <class T>
class basic_rotary_embedding {
  using wide = detail::widened<T>;

 public:
  DYN_MODULE(basic_rotary_embedding);

  /// `features` is the size of one head.
  explicit basic_rotary_embedding(std::int64_t features, const rotary_options& options = {})
      : basic_rotary_embedding(frequencies_for(features, options.base), options.interleaved) {}
  /// Takes the radians by which each pair turns for each position, for a model that rescales them.
  explicit basic_rotary_embedding(const std::vector<double>& frequencies, bool interleaved = false)
      : interleaved_(interleaved) {
    const std::size_t pairs = frequencies.size();
    std::vector<wide> both(2 * pairs);
    for (std::size_t i = 0; i < pairs; ++i) {
      if (!detail::is_finite(frequencies[i]))
        detail::fail<error>(
            {"rotary_embedding: frequency ", i, " is ", frequencies[i], ", but must be finite"});
      both[interleaved ? 2 * i : i] = static_cast<wide>(-frequencies[i]);
      both[interleaved ? 2 * i + 1 : pairs + i] = static_cast<wide>(frequencies[i]);
    }
    signed_frequencies_ = dyn::from(both, interleaved ? shape{pairs, 2} : shape{2, pairs});
  }

  /// The rotation for these positions, which are a list. It is made on their device.
  template <detail::tensor_like Positions>
  rotation<T> at(const Positions& positions) const {
    if (positions.rank() != 1) {
      detail::fail<shape_error>({"rotary_embedding: the positions have the shape ",
                                 detail::sizes_of(positions), ", but must be a list"});
    }
    const bool is_elsewhere = positions.device() != signed_frequencies_.device();
    const tensor<wide> angles =
        dyn::unsqueeze(dyn::unsqueeze(dyn::cast<wide>(positions), 1), 1) *
        (is_elsewhere ? dyn::to(signed_frequencies_, positions.device()) : signed_frequencies_);
    return {dyn::cos(angles), dyn::sin(angles), interleaved_};
  }

  /// Turns `x`, which is [..., length, features], for the positions from `first` on.
  tensor<T> operator()(const tensor<T>& x, std::int64_t first = 0,
                       std::source_location where = std::source_location::current()) const {
    const detail::extents& sizes = detail::sizes_of(x);
    const detail::making_on there(id_of(x.device()));
    const tensor<wide> steps = dyn::arange<wide>(sizes.size() < 2 ? sym_int(1) : sizes[sizes.size() - 2]);
    return at(tensor<wide>(steps + static_cast<wide>(first)))(x, where);
  }

 private:
  static std::vector<double> frequencies_for(std::int64_t features, double base) {
    constexpr std::int64_t most_features = 1 << 24;
    if (features < 2 || features > most_features || features % 2 != 0) {
      detail::fail<shape_error>({"rotary_embedding: features is ", features,
                                 ", but must be an even number from 2 to ", most_features});
    }
    if (!detail::is_finite(base) || base <= 0)
      detail::fail<error>({"rotary_embedding: base is ", base, ", but must be finite and above 0"});
    std::vector<double> all(static_cast<std::size_t>(features / 2));
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i] = std::pow(base, -static_cast<double>(i) / static_cast<double>(all.size()));
    return all;
  }

  tensor<wide> signed_frequencies_;
  bool interleaved_;
};

/// The layer on `float`.
using rotary_embedding = basic_rotary_embedding<float>;

}  // namespace dyn::nn
