// The convolutions as Eigen's product of a matrix of windows, which is gathered a block at a time.
#pragma once

#include <dyn/kernel/eigen/product.hpp>

namespace dyn::detail {

enum class convolution_kind : std::uint8_t { plain, transposed, weight_gradient };

/// Each group is one matrix of the batch. A window runs over its rows, its columns and then its channels.
template <class T>
class eigen_convolution final : public eigen_product<T> {
  using typename eigen_product<T>::run_of;
  /// Where the op's attributes are. A padding of -1 keeps the size.
  enum attribute : std::uint8_t { stride = 0, padding = 2, dilation = 4, groups = 6 };

  /// Images, channels, rows and columns.
  struct planes {
    explicit planes(const array_ref& array) : data(reinterpret_cast<T*>(array.data)) {
      for (std::size_t from = 0, d = 4 - array.sizes.size(); d < 4; ++from, ++d) {
        sizes[d] = array.sizes[from];
        strides[d] = array.strides[from];
      }
    }
    T* at(std::int64_t image, std::int64_t channel, std::int64_t y, std::int64_t x) const {
      return data + image * strides[0] + channel * strides[1] + y * strides[2] + x * strides[3];
    }
    std::int64_t pixels() const { return sizes[0] * sizes[2] * sizes[3]; }
    T* at_pixel(std::int64_t pixel, std::int64_t channel) const {
      return at(pixel / sizes[3] / sizes[2], channel, pixel / sizes[3] % sizes[2], pixel % sizes[3]);
    }

    T* data;
    std::int64_t sizes[4] = {1, 1, 1, 1}, strides[4] = {};
  };

 public:
  eigen_convolution(const external_call& job, convolution_kind kind)
      : eigen_product<T>(job),
        kind_(kind),
        input_(job.in[0]),
        weight_(finds_weight() ? job.out : job.in[1]),
        output_(finds_weight() ? job.in[1] : job.out),
        inputs_(input_.sizes[1] / job.attributes[groups]),
        outputs_(output_.sizes[1] / job.attributes[groups]) {
    const std::int64_t window = inputs_ * weight_.sizes[2] * weight_.sizes[3];
    this->batch_ = job.attributes[groups];
    this->m_ = finds_weight() ? outputs_ : output_.pixels();
    this->k_ = finds_weight() ? output_.pixels() : window;
    this->n_ = finds_weight() ? window : outputs_;
  }

 private:
  bool finds_weight() const { return kind_ == convolution_kind::weight_gradient; }

  /// Where a tap of the window at `position` lies in the input, or -1 if it reads nothing.
  std::int64_t source(std::size_t axis, std::int64_t position, std::int64_t tap) const {
    const span<const std::int64_t> values = this->job_.attributes;
    const std::int64_t step = values[stride + axis], gap = values[dilation + axis];
    const std::int64_t before =
        values[padding + axis] >= 0 ? values[padding + axis] : (weight_.sizes[2 + axis] - 1) * gap / 2;
    std::int64_t at = position * step - before + tap * gap;
    if (kind_ == convolution_kind::transposed) {
      const std::int64_t spread = position + before - tap * gap;
      at = spread % step == 0 ? spread / step : -1;
    }
    return at >= 0 && at < input_.sizes[2 + axis] ? at : -1;
  }

  /// The row is a pixel of the output.
  void read_window(T* to, const run_of& from) const {
    const std::int64_t height = output_.sizes[2], width = output_.sizes[3];
    for (std::int64_t done = 0, count = 0; done < from.count; done += count) {
      const std::int64_t tap = (from.column + done) / inputs_, channel = (from.column + done) % inputs_;
      count = std::min(inputs_ - channel, from.count - done);
      const std::int64_t y = source(0, from.row / width % height, tap / weight_.sizes[3]);
      const std::int64_t x = source(1, from.row % width, tap % weight_.sizes[3]);
      if (y < 0 || x < 0) {
        std::fill_n(to + done, count, T{0});
      } else {
        gather_run<T>(to + done, input_.at(from.row / width / height, from.matrix * inputs_ + channel, y, x),
                      input_.strides[1], count);
      }
    }
  }

  /// The weight from one place in a window to one output of a group.
  T* weight_at(std::int64_t group, std::int64_t place, std::int64_t output) const {
    const std::int64_t channel = place % inputs_, y = place / inputs_ / weight_.sizes[3],
                       x = place / inputs_ % weight_.sizes[3];
    return kind_ == convolution_kind::transposed ? weight_.at(group * inputs_ + channel, output, y, x)
                                                 : weight_.at(group * outputs_ + output, channel, y, x);
  }

  void read_left(T* to, const run_of& from) const override {
    if (!finds_weight()) return read_window(to, from);
    for (std::int64_t j = 0; j < from.count; ++j)
      to[j] = *output_.at_pixel(from.column + j, from.matrix * outputs_ + from.row);
  }

  void read_right(T* to, const run_of& from) const override {
    if (finds_weight()) return read_window(to, from);
    gather_run<T>(to, weight_at(from.matrix, from.row, from.column),
                  weight_.strides[kind_ == convolution_kind::transposed ? 1 : 0], from.count);
  }

  void write(const run_of& to, const T* sums) const override {
    if (finds_weight()) {
      for (std::int64_t j = 0; j < to.count; ++j) *weight_at(to.matrix, to.column + j, to.row) = sums[j];
      return;
    }
    const span<const array_ref> in = this->job_.in;
    const std::int64_t first = to.matrix * outputs_ + to.column;
    T* const out = output_.at_pixel(to.row, first);
    for (std::int64_t j = 0; j < to.count; ++j) {
      out[j * output_.strides[1]] =
          in.size() > 2 ? sums[j] + reinterpret_cast<const T*>(in[2].data)[(first + j) * in[2].strides[0]]
                        : sums[j];
    }
  }

  convolution_kind kind_;
  planes input_, weight_, output_;
  std::int64_t inputs_, outputs_;  // the channels of a group
};

}  // namespace dyn::detail
