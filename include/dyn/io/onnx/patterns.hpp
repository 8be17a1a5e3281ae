// Recognises the layers that an exporter has spelled out. A pattern replaces only its last node, with one
// that reads the layer's inputs. The others are dropped later, unless something else reads them.
#pragma once

#include <deque>
#include <dyn/io/onnx/matching.hpp>
#include <dyn/io/onnx/operators/attention.hpp>
#include <dyn/io/onnx/operators/norms.hpp>
#include <dyn/io/onnx/quantized_patterns.hpp>
#include <numbers>

namespace dyn::detail::onnx {

class pattern_finder {
 public:
  explicit pattern_finder(program& model) : model_(model), back_(model) {}

  void rewrite(node_graph& graph) {
    for (node& each : graph.nodes) {
      each.for_each_subgraph([&](node_graph& inner) { pattern_finder(model_).rewrite(inner); });
      if (each.outputs[0] == none && each.outputs.size() == 1) continue;  // it has become a constant
      if (each.op == "Div") layer_norm(each);
      if (each.op == "Mul") gelu(each);
      if (each.op == "Where") angle(each);
      if (each.op == "MatMul") attention(each);
      for (node& first : quantized_pattern_finder(model_, back_).rewrite(each))
        rewritten_.push_back(std::move(first));
      back_.add(rewritten_.emplace_back(std::move(each)));
    }
    graph.nodes.assign(std::make_move_iterator(rewritten_.begin()),
                       std::make_move_iterator(rewritten_.end()));
  }

 private:
  /// `(x - mean(x)) / sqrt(mean(square(x - mean(x))) + epsilon)`. The scale and the shift after it fuse
  /// anyway.
  void layer_norm(node& last) const {
    const id centred = last.inputs[0];
    const node *const difference = back_.made_by(centred, "Sub"), *const root =
                                                                      back_.made_by(last.inputs[1], "Sqrt");
    if (difference == nullptr || root == nullptr ||
        back_.averaged(difference->inputs[1]) != difference->inputs[0])
      return;
    std::optional<double> epsilon;
    const monomial square =
        back_.as_product(back_.averaged(back_.added_to(root->inputs[0], epsilon)), centred);
    if (!epsilon || square.factors != std::vector{centred, centred} || square.coefficient != 1) return;
    replace(last, "LayerNormalization", {difference->inputs[0]}, [epsilon = *epsilon](const arguments& in) {
      return norms::normalized(in[0], -1, epsilon, true);
    });
  }

  /// Whether a value is `coefficient` times a power of `x`.
  bool is_multiple(id slot, id x, std::size_t power, double coefficient) const {
    const monomial found = back_.as_product(slot, x);
    return found.factors == std::vector(power, x) && found.has_coefficient(coefficient);
  }

  /// Whether a value is `sqrt(2 / pi) * (x + 0.044715 x^3)`, multiplied out in either usual way.
  bool is_tanh_argument(id slot, id x) const {
    constexpr double cubic = 0.044715;
    monomial outer = back_.as_product(slot, x);
    const bool has_x_outside = std::erase(outer.factors, x) == 1;
    if (outer.factors.size() != 1 || !outer.has_coefficient(std::sqrt(2 / std::numbers::pi))) return false;
    if (has_x_outside)
      return back_.as_product(slot, x).factors.size() == 2 &&
             is_multiple(back_.added_to_one(outer.factors[0]), x, 2, cubic);
    const node* const sum = back_.made_by(outer.factors[0], "Add");
    return sum != nullptr && back_.as_product(slot, x).factors.size() == 1 &&
           (sum->inputs[0] == x || sum->inputs[1] == x) &&
           is_multiple(sum->inputs[sum->inputs[0] == x ? 1 : 0], x, 3, cubic);
  }

  /// `0.5 * x * (1 + erf(x / sqrt(2)))`, or the same with its approximation by `tanh`.
  void gelu(node& last) const {
    const monomial all = back_.as_product(last);
    for (std::size_t k = 0; k < 2 && all.factors.size() == 2 && all.has_coefficient(0.5); ++k) {
      const id x = all.factors[k], curve = back_.added_to_one(all.factors[1 - k]);
      const node *const erf = back_.made_by(curve, "Erf"), *const tanh = back_.made_by(curve, "Tanh");
      const bool by_tanh = tanh != nullptr && is_tanh_argument(tanh->inputs[0], x);
      if (by_tanh || (erf != nullptr && is_multiple(erf->inputs[0], x, 1, 1 / std::numbers::sqrt2)))
        return replace(last, "Gelu", {x},
                       [by_tanh](const arguments& in) { return onnx::gelu(in[0], by_tanh); });
    }
  }

  /// `atan2(y, x)`, as `atan(y / x)` corrected where `x < 0`. At the origin that gives NaN, and `atan2` gives
  /// 0. A model meets it in the phase of a spectrum, wherever the transform finds an exact zero.
  void angle(node& last) const {
    const node *const test = back_.made_by(last.inputs[0], "Less"), *const curve =
                                                                        back_.made_by(last.inputs[2], "Atan");
    const node* const slope = curve != nullptr ? back_.made_by(curve->inputs[0], "Div") : nullptr;
    if (test == nullptr || slope == nullptr || test->inputs[0] != slope->inputs[1] ||
        back_.number(test->inputs[1]) != 0 || back_.made_by(last.inputs[1], "Where") == nullptr)
      return;
    replace(last, "Atan2",
            {last.inputs[0], last.inputs[1], last.inputs[2], slope->inputs[0], slope->inputs[1]},
            [](const arguments& in) {
              return where(equal(in[3], 0) & equal(in[4], 0), 0, where(in[0], in[1], in[2]));
            });
  }

  /// The inputs of a recognised attention. All but the first three may be absent.
  enum attention_input : std::uint8_t {
    query,
    keys,
    values,
    query_factor,
    key_factor,
    score_factor,
    bias,
    condition,
    fill,
    input_count
  };
  struct attention_form {
    std::int64_t axis = -1;
    bool divides = false;        // by `score_factor`
    bool fills_if_true = false;  // where `condition` is, the score is replaced by `fill`
    bool zeroes_nan = false;
  };

  /// `softmax(scores) @ values`, where the scores are a product, perhaps scaled, then filled, then shifted.
  void attention(node& last) const {
    attention_form form;
    id weights = last.inputs[0];
    if (const node* const guard = back_.made_by(weights, "Where")) {
      const node* const test = back_.made_by(guard->inputs[0], "IsNaN");
      const value& zero = back_.constant(guard->inputs[1]);
      form.zeroes_nan = test != nullptr && test->inputs[0] == guard->inputs[2] && zero && zero.is_single() &&
                        zero.rank() <= 1 && real_of(zero) == 0;
      if (form.zeroes_nan) weights = guard->inputs[2];
    }
    const node* const soft = back_.made_by(weights, "Softmax");
    if (soft == nullptr) return;
    form.axis = only_integer(*soft, "axis").value_or(soft->opset < 13 ? 1 : -1);
    std::vector<id> inputs(input_count, none);
    if (!find_scores(soft->inputs[0], bias, inputs, form)) return;
    inputs[values] = last.inputs[1];
    replace(last, "Attention", inputs, [form, plain_softmax = soft->body](const arguments& in) {
      return attend(in, form, plain_softmax);
    });
    for (const attention_input k : {query_factor, key_factor, score_factor, fill})
      last.roles[k] = input_role::host;
  }

  /// Looks for the steps of the scores from `step` back.
  bool find_scores(id slot, attention_input step, std::vector<id>& inputs, attention_form& form) const {
    if (const node* const product = back_.made_by(slot, "MatMul")) {
      for (std::size_t k = 0; k < 2; ++k) {
        const node* const scaled = back_.made_by(product->inputs[k], "Mul");
        const bool has_factor = scaled != nullptr && (back_.number(scaled->inputs[1]) ||
                                                      back_.made_by(scaled->inputs[1], "Sqrt") != nullptr);
        inputs[query + k] = has_factor ? scaled->inputs[0] : product->inputs[k];
        inputs[query_factor + k] = has_factor ? scaled->inputs[1] : none;
      }
      return true;
    }
    const node *const sum = back_.made_by(slot, "Add"), *const choice = back_.made_by(slot, "Where");
    const node *const times = back_.made_by(slot, "Mul"), *const over = back_.made_by(slot, "Div");
    for (std::size_t k = 0; k < 2; ++k) {
      if (step == bias && sum != nullptr && find_scores(sum->inputs[k], fill, inputs, form)) {
        inputs[bias] = sum->inputs[1 - k];
        return true;
      }
      if (step >= bias && choice != nullptr &&
          find_scores(choice->inputs[1 + k], score_factor, inputs, form)) {
        inputs[condition] = choice->inputs[0];
        inputs[fill] = choice->inputs[2 - k];
        form.fills_if_true = k == 1;
        return true;
      }
      const node* const scaled = times != nullptr ? times : k == 0 ? over : nullptr;
      if (step >= score_factor && scaled != nullptr && find_scores(scaled->inputs[k], query, inputs, form)) {
        inputs[score_factor] = scaled->inputs[1 - k];
        form.divides = scaled == over;
        return true;
      }
    }
    return false;
  }

  /// Shapes and values are known only now. Where they do not suit dyn's op, it does the steps as the file has
  /// them.
  static results attend(const arguments& in, const attention_form& form, const node_body& plain_softmax) {
    const auto is_number = [](const value& x) {
      return x.is_known && !x.symbolic_type && x.is_single() && x.rank() <= 2;
    };
    double scale = 1;
    const auto scaled = [&](const value& x, const value& factor) {
      if (factor && is_number(factor)) scale *= real_of(factor);
      return factor && !is_number(factor) ? x * factor : x;
    };
    const value q = scaled(in[query], in[query_factor]), k = scaled(in[keys], in[key_factor]);
    // A mask of bool replaces scores by minus infinity. A bias could not stand for that, since it lets a NaN
    // through, and dyn's op takes only one of the two.
    bool suits = is_floating(q.type()) && q.rank() >= 2 && k.rank() >= 2 && in[values].rank() >= 2 &&
                 (!in[score_factor] || is_number(in[score_factor])) &&
                 (!in[fill] || (is_number(in[fill]) && real_of(in[fill]) == -infinity && !in[bias]));
    if (suits) {
      const integers scores =
          broadcast(q.sizes().part(0, -2), k.sizes().part(0, -2)) + integers{q.size(-2), k.size(-1)};
      suits = form.axis == -1 || form.axis == scores.length() - 1;
      for (const attention_input mask : {bias, condition})
        suits = suits && (!in[mask] || broadcasts_to(in[mask].shape(), extents_of(shape(scores))));
    }
    if (suits) {
      if (in[score_factor])
        scale = form.divides ? scale / real_of(in[score_factor]) : scale * real_of(in[score_factor]);
      const value mask = !in[fill]            ? in[bias]
                         : form.fills_if_true ? unary("logical_not", in[condition])
                                              : in[condition];
      return attention::fused(
          q, transpose(k, -2, -1), in[values], mask, scale, false, false,
          form.zeroes_nan ? attention::nan_weights::zeroed : attention::nan_weights::kept);
    }
    value scores = products::times(matmul(q, k), scale);
    if (in[score_factor]) scores = form.divides ? scores / in[score_factor] : scores * in[score_factor];
    if (in[fill])
      scores = form.fills_if_true ? where(in[condition], in[fill], scores)
                                  : where(in[condition], scores, in[fill]);
    const onnx::values shifted{sum_of(scores, in[bias])};
    const value weights = plain_softmax(in.with(shifted))[0];
    return matmul(form.zeroes_nan ? where(call("isnan", {weights}, {}, dtype::boolean), 0, weights) : weights,
                  in[values]);
  }

  program& model_;
  matcher back_;
  std::deque<node> rewritten_;  // which keeps their addresses
};

}  // namespace dyn::detail::onnx
