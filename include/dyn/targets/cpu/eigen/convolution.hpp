// The convolutions as Eigen's product of a matrix of windows, which is gathered a block at a time.
#pragma once

#include <dyn/targets/cpu/eigen/product.hpp>
#include <dyn/targets/cpu/image/plain_sum.hpp>

namespace dyn::detail {

enum class convolution_kind : std::uint8_t { plain, transposed, weight_gradient };

/// Each group is one matrix of the batch. A window runs over its rows, its columns and then its channels.
template <class T>
class eigen_convolution final : public eigen_product<T> {
  using typename eigen_product<T>::run_of;

 public:
  eigen_convolution(const external_call& job, convolution_kind kind)
      : eigen_product<T>(job),
        kind_(kind),
        input_(as_images<T>(job.in[0])),
        weight_(as_images<T>(finds_weight() ? job.out : job.in[1])),
        output_(as_images<T>(finds_weight() ? job.in[1] : job.out)),
        rows_(convolution::window_of(job.attributes, 0, weight_.height)),
        columns_(convolution::window_of(job.attributes, 1, weight_.width)),
        inputs_(input_.channels / convolution::groups_of(job.attributes)),
        outputs_(output_.channels / convolution::groups_of(job.attributes)) {
    const std::int64_t window = inputs_ * weight_.height * weight_.width;
    const std::int64_t pixels = output_.images * output_.height * output_.width;
    this->batch_ = convolution::groups_of(job.attributes);
    this->m_ = finds_weight() ? outputs_ : pixels;
    this->k_ = finds_weight() ? pixels : window;
    this->n_ = finds_weight() ? window : outputs_;
  }

 private:
  bool finds_weight() const { return kind_ == convolution_kind::weight_gradient; }

  /// Pixels are counted through the rows of all the images.
  T* output_at(std::int64_t pixel, std::int64_t channel) const {
    const std::int64_t row = pixel / output_.width;
    return output_.at(row / output_.height, channel, row % output_.height, pixel % output_.width);
  }

  std::int64_t source(const window_axis& axis, std::int64_t size, std::int64_t position,
                      std::int64_t tap) const {
    return convolution::tap_source(axis, kind_ == convolution_kind::transposed, size, position, tap);
  }

  /// Reads part of the window of the output pixel `from.row`.
  void read_window(T* to, const run_of& from) const {
    const std::int64_t height = output_.height, width = output_.width;
    for (std::int64_t done = 0, count = 0; done < from.count; done += count) {
      const std::int64_t tap = (from.column + done) / inputs_, channel = (from.column + done) % inputs_;
      count = std::min(inputs_ - channel, from.count - done);
      const std::int64_t y = source(rows_, input_.height, from.row / width % height, tap / weight_.width);
      const std::int64_t x = source(columns_, input_.width, from.row % width, tap % weight_.width);
      if (y < 0 || x < 0) {
        std::fill_n(to + done, count, T{0});
      } else {
        gather_run<T>(to + done, input_.at(from.row / width / height, from.matrix * inputs_ + channel, y, x),
                      input_.channel_stride, count);
      }
    }
  }

  /// The weight from one place in a window to one output of a group.
  T* weight_at(std::int64_t group, std::int64_t place, std::int64_t output) const {
    const std::int64_t channel = place % inputs_, y = place / inputs_ / weight_.width,
                       x = place / inputs_ % weight_.width;
    return kind_ == convolution_kind::transposed ? weight_.at(group * inputs_ + channel, output, y, x)
                                                 : weight_.at(group * outputs_ + output, channel, y, x);
  }

  void read_left(T* to, const run_of& from) const override {
    if (!finds_weight()) return read_window(to, from);
    for (std::int64_t j = 0; j < from.count; ++j)
      to[j] = *output_at(from.column + j, from.matrix * outputs_ + from.row);
  }

  void read_right(T* to, const run_of& from) const override {
    if (finds_weight()) return read_window(to, from);
    gather_run<T>(to, weight_at(from.matrix, from.row, from.column),
                  kind_ == convolution_kind::transposed ? weight_.channel_stride : weight_.image_stride,
                  from.count);
  }

  void write(const run_of& to, const T* sums) const override {
    if (finds_weight()) {
      for (std::int64_t j = 0; j < to.count; ++j) *weight_at(to.matrix, to.column + j, to.row) = sums[j];
      return;
    }
    const span<const array_ref> in = this->job_.in;
    const std::int64_t first = to.matrix * outputs_ + to.column;
    T* const out = output_at(to.row, first);
    for (std::int64_t j = 0; j < to.count; ++j) {
      out[j * output_.channel_stride] =
          in.size() > 2 ? sums[j] + reinterpret_cast<const T*>(in[2].data)[(first + j) * in[2].strides[0]]
                        : sums[j];
      if (kind_ == convolution_kind::transposed && !is_finite(sums[j]))
        convolution::plain_sum<T>(this->job_, true).rewrite(out + j * output_.channel_stride);
    }
  }

  convolution_kind kind_;
  image_view<T> input_, weight_, output_;
  window_axis rows_, columns_;
  std::int64_t inputs_, outputs_;  // the channels of a group
};

}  // namespace dyn::detail
