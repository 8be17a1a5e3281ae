// ONNX's RNN, GRU and LSTM. The input's share of the gates is one product for all steps, and the rest a scan.
#pragma once

#include <dyn/io/onnx/operators/control_flow.hpp>
#include <dyn/io/onnx/operators/pointwise.hpp>
#include <dyn/io/onnx/operators/quantization.hpp>

namespace dyn::detail::onnx::recurrent {

using activation = std::function<value(const value&)>;

/// The activations of all directions. Those with parameters take the next of `activation_alpha` and `_beta`.
inline checked_list<activation> activations_of(node_settings& node, std::vector<std::string> names) {
  if (node.has("activations")) {
    const std::size_t needed = names.size();
    names = node.text_list("activations");
    if (names.size() < needed) node_settings::refuse({"with too few activations"});
  }
  const checked_list<double> alphas = node.real_list("activation_alpha"),
                             betas = node.real_list("activation_beta");
  std::int64_t alphas_used = 0, betas_used = 0;
  const auto alpha = [&](double otherwise) {
    return alphas_used < alphas.length() ? alphas[alphas_used++] : otherwise;
  };
  const auto beta = [&](double otherwise) {
    return betas_used < betas.length() ? betas[betas_used++] : otherwise;
  };
  const auto named = [&](const std::string& name) -> activation {
    for (const char* op : {"sigmoid", "tanh", "relu"}) {
      if (name == op) return [=](const value& x) { return unary(op, x); };
    }
    if (name == "softplus") return pointwise::softplus;
    if (name == "softsign") return pointwise::softsign;
    if (name == "elu") return [a = alpha(1)](const value& x) { return call("elu", {x, a}); };
    if (name == "leakyrelu") return [a = alpha(0.01F)](const value& x) { return call("leaky_relu", {x, a}); };
    if (name == "thresholdedrelu") return [a = alpha(1)](const value& x) { return where(x > a, x, 0); };
    if (name == "affine") return [a = alpha(1), b = beta(0)](const value& x) { return x * a + b; };
    if (name == "scaledtanh")
      return [a = alpha(1), b = beta(1)](const value& x) { return unary("tanh", x * b) * a; };
    if (name == "hardsigmoid")
      return [a = alpha(0.2F), b = beta(0.5)](const value& x) { return clamp(x * a + b, 0, 1); };
    node_settings::refuse({"with the activation \"", io::excerpt(name), "\""});
  };
  checked_list<activation> all;
  for (std::string& name : names) {
    for (char& letter : name) letter = static_cast<char>(letter | ' ');  // to lower case
    all.push_back(named(name));
  }
  return all;
}

class layer {
  enum input : std::uint8_t {
    xs,
    weights,
    recurrence,
    biases,
    lengths,
    first_hidden,
    first_cell,
    peepholes,
    weight_scales
  };

 public:
  explicit layer(node_settings& node)
      : gates_(node.dyn_op() == "rnn"   ? 1
               : node.dyn_op() == "gru" ? 3
                                        : 4),
        way_(static_cast<way>(node.choice("direction", {"forward", "reverse", "bidirectional"}))),
        is_batch_first_(node.flag("layout")),
        resets_last_(gates_ == 3 && node.flag("linear_before_reset")),
        couples_gates_(gates_ == 4 && node.flag("input_forget")),
        clip_(node.real("clip", infinity)),
        hidden_size_(node.integer("hidden_size", 0)) {
    std::vector<std::string> usual;
    for (std::int64_t d = 0; d < directions(); ++d) {
      if (gates_ > 1) usual.emplace_back("Sigmoid");
      usual.insert(usual.end(), gates_ == 4 ? 2 : 1, "Tanh");
    }
    activations_ = activations_of(node, usual);
  }

  results operator()(const arguments& in) const {
    const value x = is_batch_first_ ? transpose(in[xs], 0, 1) : in[xs];
    checked_list<values> outputs(gates_ == 4 ? 3 : 2);
    for (std::int64_t d = 0; d < directions(); ++d) {
      const values found = run_direction(in, x, d);
      outputs[0].push_back(found[-1]);
      for (std::int64_t k = 1; k < outputs.length(); ++k) outputs[k].push_back(found[k - 1]);
    }
    results all = is_batch_first_ ? move_axis(stack(outputs[0], 1), 2, 0) : stack(outputs[0], 1);
    for (const values& each : outputs.part(1)) all.push_back(stack(each, is_batch_first_ ? 1 : 0));
    return all;
  }

 private:
  enum class way : std::uint8_t { forward, reverse, both };

  /// One direction's matrix, as [inputs, gates].
  struct projection {
    value matrix, scale, zero_point;  // the last two are absent unless it holds 8-bit integers

    value operator()(const value& x) const {
      return scale ? quantization::dynamic_product(x, matrix, scale, zero_point) : matmul(x, matrix);
    }
    projection columns(sym_int first, sym_int count) const {
      return {narrow(matrix, 1, first, count), {}, {}};
    }
  };
  /// What each step of one direction reads.
  struct cell {
    std::int64_t direction;
    projection hidden;
    value late_bias, peepholes;
  };

  std::int64_t directions() const { return way_ == way::both ? 2 : 1; }

  static projection projection_of(const arguments& in, input which, std::int64_t d) {
    if (!in[weight_scales]) return {transpose(pick(in[which], 0, d), 0, 1), {}, {}};
    const std::int64_t scale = weight_scales + (which == weights ? 0 : 2);
    return {pick(in[which], 0, d), pick(in[scale], 0, d), pick(in[scale + 1], 0, d)};
  }

  /// The last states, and then the hidden state of each step.
  values run_direction(const arguments& in, const value& x, std::int64_t d) const {
    cell own{d, projection_of(in, recurrence, d), {}, in[peepholes] ? pick(in[peepholes], 0, d) : value()};
    const sym_int size = own.hidden.matrix.size(0);
    if (x.rank() != 3 || (hidden_size_ != 0 && size != hidden_size_))
      fail<shape_error>({"an input of the shape ", x.shape(), " and weights of the shape ",
                         in[recurrence].shape(), " do not fit a hidden_size of ", hidden_size_});
    value early = projection_of(in, weights, d)(x);
    if (in[biases]) {
      const value bias = pick(in[biases], 0, d);
      value second = chunk(bias, 0, 1, 2);
      if (resets_last_) {  // the last gate's second bias is inside the reset
        own.late_bias = chunk(second, 0, 2, 3);
        second = pad_axis(narrow(second, 0, 0, 2 * size), 0, 0, size);
      }
      early = early + (chunk(bias, 0, 0, 2) + second);
    }
    values states, rows{early};
    for (std::int64_t k = 0; k < (gates_ == 4 ? 2 : 1); ++k) {
      const value& given = in[first_hidden + k];
      states.push_back(given ? pick(given, is_batch_first_ ? 1 : 0, d)
                             : full({x.size(1), size}, 0, x.type()));
    }
    if (in[lengths])
      rows.push_back(along(arange(x.size(0)), 0, 3) < along(cast(in[lengths], dtype::int64), 1, 3));
    const bool is_reversed = way_ == way::reverse || d == 1;
    for (value& each : rows) each = is_reversed ? flip(each, 0) : each;

    const std::int64_t carried = states.length();
    values found = scan_rows(states, rows, [&](const values& now) {
      values next = step(own, now[carried], now.part(0, carried));
      next.push_back(next[0]);
      // Past the end of a sequence its states stay as they are, and its output is 0.
      for (std::int64_t k = 0; k <= carried && in[lengths]; ++k)
        next[k] = where(now[-1], next[k], k < carried ? term(now[k]) : 0);
      return next;
    });
    if (is_reversed) found[-1] = flip(found[-1], 0);
    return found;
  }

  value activate(const cell& own, std::int64_t which, const value& x) const {
    const std::int64_t each = gates_ == 1 ? 1 : gates_ - 1;
    return activations_[own.direction * each + which](
        clip_ == infinity || which == 2 ? x : clamp(x, -clip_, clip_));
  }

  values step(const cell& own, const value& early, const values& states) const {
    const value& h = states[0];
    if (gates_ == 1) return {activate(own, 0, early + own.hidden(h))};
    if (gates_ == 3) {
      const sym_int size = h.size(1);
      const value late = resets_last_ ? own.hidden(h) : own.hidden.columns(0, 2 * size)(h);
      const auto gate = [&](std::int64_t k) {
        return activate(own, 0, chunk(early, 1, k, 3) + narrow(late, 1, size * k, size));
      };
      const value keep = gate(0), reset = gate(1);
      const value memory = resets_last_ ? reset * sum_of(chunk(late, 1, 2, 3), own.late_bias)
                                        : own.hidden.columns(2 * size, size)(reset * h);
      return {(1 - keep) * activate(own, 1, chunk(early, 1, 2, 3) + memory) + keep * h};
    }
    // The gates are in the order input, output, forget, cell.
    const value sums = early + own.hidden(h);
    const auto gate = [&](std::int64_t k, const value& seen) {
      return activate(
          own, 0,
          sum_of(chunk(sums, 1, k, 4), own.peepholes ? chunk(own.peepholes, 0, k, 3) * seen : value()));
    };
    const value write = gate(0, states[1]), keep = couples_gates_ ? 1 - write : gate(2, states[1]);
    const value c = keep * states[1] + write * activate(own, 1, chunk(sums, 1, 3, 4));
    return {gate(1, c) * activate(own, 2, c), c};
  }

  std::int64_t gates_;
  way way_;
  bool is_batch_first_, resets_last_, couples_gates_;
  double clip_;
  std::int64_t hidden_size_;
  checked_list<activation> activations_;
};

inline node_body define(node_settings& node) { return layer(node); }

inline constexpr operator_row rows[] = {
    {"GRU", "TTTttt", 2, define, "gru"},
    {"LSTM", "TTTttttt", 3, define, "lstm"},
    {"RNN", "TTTttt", 2, define, "rnn"},
    {"com.microsoft.DynamicQuantizeLSTM", "TTTtttttFFFF", 3, define, "lstm"},
};

}  // namespace dyn::detail::onnx::recurrent
