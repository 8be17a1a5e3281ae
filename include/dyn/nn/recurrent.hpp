// One step of an LSTM and of a GRU, with PyTorch's arguments, keys and order of gates.
#pragma once

#include <dyn/nn/init.hpp>

namespace dyn {

namespace detail::cells {

template <class T, int Gates>
struct recurrent_cell {
  parameter<T> weight_ih, weight_hh, bias_ih, bias_hh;
  DYN_MODULE(recurrent_cell, weight_ih, weight_hh, bias_ih, bias_hh);

  recurrent_cell(sym_int input_size, sym_int hidden_size, bool has_bias = true)
      : weight_ih(scaled_parameter<T>({Gates * hidden_size, input_size}, hidden_size)),
        weight_hh(scaled_parameter<T>({Gates * hidden_size, hidden_size}, hidden_size)),
        bias_ih(scaled_parameter<T>({Gates * hidden_size}, hidden_size, has_bias)),
        bias_hh(scaled_parameter<T>({Gates * hidden_size}, hidden_size, has_bias)) {}

 protected:
  shape state_shape(const tensor<T>& x) const {
    if (x.rank() == 1) return {size_of(weight_hh, 1)};
    if (x.rank() == 2) return {size_of(x, 0), size_of(weight_hh, 1)};
    fail<shape_error>(
        {name, ": the input has the shape ", sizes_of(x), ", but must be [batch, features] or [features]"});
  }
  tensor<T> zero_state(const tensor<T>& x) const {
    const making_on there(id_of(x.device()));
    return dyn::zeros<T>(state_shape(x));
  }
  /// A state of another shape might broadcast, and the mistake go unseen.
  void check_state(const tensor<T>& x, const tensor<T>& state) const {
    const shape wanted = state_shape(x);
    if (equal_sizes(extents_of(wanted), sizes_of(state))) return;
    fail<shape_error>(
        {name, ": a state has the shape ", sizes_of(state), ", but must have ", extents_of(wanted)});
  }

 private:
  static constexpr std::string_view name = Gates == 4 ? "lstm_cell" : "gru_cell";
};

}  // namespace detail::cells

namespace nn {

/// One step of an LSTM: `auto [h, c] = cell(x, {h0, c0})`. Without a state it starts from zeros.
template <class T>
struct basic_lstm_cell : detail::cells::recurrent_cell<T, 4> {
  using basic_lstm_cell::recurrent_cell::recurrent_cell;
  using state = std::pair<tensor<T>, tensor<T>>;

  state operator()(const tensor<T>& x, const tensor<T>& h, const tensor<T>& c) const {
    this->check_state(x, h);
    this->check_state(x, c);
    const auto gates = dyn::chunk(
        dyn::linear(x, this->weight_ih, this->bias_ih) + dyn::linear(h, this->weight_hh, this->bias_hh), 4,
        -1);
    const tensor<T> next = dyn::sigmoid(gates[1]) * c + dyn::sigmoid(gates[0]) * dyn::tanh(gates[2]);
    return {dyn::sigmoid(gates[3]) * dyn::tanh(next), next};
  }
  state operator()(const tensor<T>& x, const state& before) const {
    return (*this)(x, before.first, before.second);
  }
  state operator()(const tensor<T>& x) const {
    const tensor<T> start = this->zero_state(x);
    return (*this)(x, start, start);
  }
};

/// One step of a GRU: `h = cell(x, h0)`. Without a state it starts from zeros.
template <class T>
struct basic_gru_cell : detail::cells::recurrent_cell<T, 3> {
  using basic_gru_cell::recurrent_cell::recurrent_cell;

  tensor<T> operator()(const tensor<T>& x, const tensor<T>& h) const {
    this->check_state(x, h);
    const auto from_x = dyn::chunk(dyn::linear(x, this->weight_ih, this->bias_ih), 3, -1);
    const auto from_h = dyn::chunk(dyn::linear(h, this->weight_hh, this->bias_hh), 3, -1);
    const tensor<T> fresh = dyn::tanh(from_x[2] + dyn::sigmoid(from_x[0] + from_h[0]) * from_h[2]);
    return fresh + dyn::sigmoid(from_x[1] + from_h[1]) * (h - fresh);
  }
  tensor<T> operator()(const tensor<T>& x) const { return (*this)(x, this->zero_state(x)); }
};

/// The layers on `float`.
using lstm_cell = basic_lstm_cell<float>;
using gru_cell = basic_gru_cell<float>;

}  // namespace nn
}  // namespace dyn
