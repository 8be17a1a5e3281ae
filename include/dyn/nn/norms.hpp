// The layers that normalise, with PyTorch's arguments and keys.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/nn/init.hpp>

namespace dyn::detail {

/// A shape, or one size: `768` or `{16, 16}`.
struct last_sizes : shape {
  using shape::shape;
  template <size_like I>
  last_sizes(I size) : shape{size} {}               // NOLINT(google-explicit-constructor)
  last_sizes(const shape& sizes) : shape(sizes) {}  // NOLINT(google-explicit-constructor)
};

}  // namespace dyn::detail

namespace dyn::nn {

/// Normalises over the last dimensions, which have `normalized_shape`.
template <class T>
struct basic_layer_norm {
  parameter<T> weight, bias;
  shape normalized_shape;
  double eps;
  DYN_MODULE(basic_layer_norm, weight, bias);

  explicit basic_layer_norm(const detail::last_sizes& sizes, double epsilon = 1e-5,
                            bool elementwise_affine = true, bool has_bias = true)
      : weight(detail::constant_parameter<T>(sizes, 1, elementwise_affine)),
        bias(detail::constant_parameter<T>(sizes, 0, elementwise_affine && has_bias)),
        normalized_shape(sizes),
        eps(epsilon) {}

  tensor<T> operator()(tensor<T> x, std::source_location where = std::source_location::current()) const {
    return dyn::layer_norm(std::move(x), normalized_shape, weight, bias, eps, where);
  }
};

/// Divides by the root of the mean square over the last dimensions.
template <class T>
struct basic_rms_norm {
  parameter<T> weight;
  shape normalized_shape;
  std::optional<double> eps;
  DYN_MODULE(basic_rms_norm, weight);

  explicit basic_rms_norm(const detail::last_sizes& sizes, std::optional<double> epsilon = std::nullopt,
                          bool elementwise_affine = true)
      : weight(detail::constant_parameter<T>(sizes, 1, elementwise_affine)),
        normalized_shape(sizes),
        eps(epsilon) {}

  tensor<T> operator()(tensor<T> x, std::source_location where = std::source_location::current()) const {
    return dyn::rms_norm(std::move(x), normalized_shape, weight, eps, where);
  }
};

/// Normalises each channel of a batch of images: by the batch in training, else by running statistics.
template <class T>
struct basic_batch_norm2d {
  parameter<T> weight, bias;
  buffer<T> running_mean, running_var;
  buffer<std::int64_t> num_batches_tracked;
  training_flag training;
  double eps;
  /// If it is unset, the running statistics are the plain average of all batches. That reads the count of
  /// batches, which breaks the graph.
  std::optional<double> momentum;
  DYN_MODULE(basic_batch_norm2d, weight, bias, running_mean, running_var, num_batches_tracked, training);

  explicit basic_batch_norm2d(sym_int num_features, double epsilon = 1e-5, std::optional<double> rate = 0.1,
                              bool affine = true, bool track_running_stats = true)
      : weight(detail::constant_parameter<T>({num_features}, 1, affine)),
        bias(detail::constant_parameter<T>({num_features}, 0, affine)),
        eps(epsilon),
        momentum(rate) {
    if (!track_running_stats) return;
    running_mean.assign(dyn::zeros<T>({num_features}));
    running_var.assign(dyn::ones<T>({num_features}));
    num_batches_tracked.assign(dyn::zeros<count>({}));
  }

  tensor<T> operator()(tensor<T> x, std::source_location where = std::source_location::current()) const {
    if (x.rank() != 4) {
      detail::fail<shape_error>({"batch_norm2d: the input has the shape ", extents_of(x.shape()),
                                 ", but must be [batch, channels, height, width]"});
    }
    const bool updates = training && running_mean.defined();
    const buffer<count>& batches = num_batches_tracked;
    const auto batches_so_far = [&] { return detail::read_shared(batches.value()).item(where); };
    const double rate = momentum ? *momentum : updates ? 1 / static_cast<double>(batches_so_far() + 1) : 0;
    tensor<T> y = dyn::batch_norm(std::move(x), running_mean, running_var, weight, bias,
                                  training || !running_mean.defined(), rate, eps, where);
    if (updates && batches.defined())
      detail::update_shared(detail::cell_access::variable(batches),
                            [](const tensor<count>& old) { return old + 1; });
    return y;
  }

 private:
  // It depends on `T`, so that an unused layer costs no build time.
  using count = detail::later<std::int64_t, T>;
};

/// The layers on `float`.
using layer_norm = basic_layer_norm<float>;
using rms_norm = basic_rms_norm<float>;
using batch_norm2d = basic_batch_norm2d<float>;

}  // namespace dyn::nn
