// Picks the overload that fits a node of a file, and adapts it to the node's element types.
#pragma once

#include <array>
#include <dyn/core/locks.hpp>
#include <dyn/io/form_check.hpp>
#include <dyn/ops/cast.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace dyn::detail::io {

/// A node as the catalogue sees it.
struct op_request {
  std::string_view name;
  std::span<const operand_type> operands;
  span<const extents> shapes;  // as numbers
  dtype result;
  std::optional<dtype> operands_as;
  /// Each attribute's name and values.
  std::span<const std::pair<std::string_view, std::vector<sym_int>>> attributes;
  /// In place of `attributes`, their values in the op's own order. These and `shapes` may be symbolic, and
  /// the checks on them then add guards.
  std::optional<attribute_values> flat_attributes = std::nullopt;
};

/// The operands and attributes of a request, for an error message.
inline std::string describe(const op_request& node) {
  std::string given;
  for (std::size_t k = 0; k < node.operands.size(); ++k) {
    append(given, {k == 0 ? "" : ", ", node.operands[k].type,
                   node.operands[k].is_scalar ? " scalar" : join({node.shapes[k]})});
  }
  for (const auto& [name, values] : node.attributes) {
    append(given, {"; ", name, " ="});
    for (const sym_int value : values) append(given, {" ", value});
  }
  if (node.flat_attributes && !node.flat_attributes->empty()) {
    given += "; attributes";
    for (const sym_int value : *node.flat_attributes) append(given, {" ", value});
  }
  return given;
}

/// The ops that users registered, and those adapted with casts. Graphs and plans point into it, so it is
/// never freed.
class catalogue_additions {
 public:
  DYN_SHARED static catalogue_additions& instance() {
    static constinit immortal<catalogue_additions> additions;
    return *additions;
  }

  void add(const op_def& op) {
    const std::lock_guard lock(mutex_);
    const auto is_other = [&](const op_def& known) { return known.overloads.data() != op.overloads.data(); };
    if (std::ranges::all_of(registered_, is_other)) registered_.push_back(op);
  }
  std::vector<op_def> registered() {
    const std::lock_guard lock(mutex_);
    return registered_;
  }

  using promotions = std::array<const op_info*, max_typed_operands>;
  /// `base` with these further casts. Equal requests give one address, since plans are found by it.
  /// `derivative`, if set, replaces the op's own where there is a cast `after` it.
  const op_info& with_casts(const op_info& base, const promotions& before, const op_info* after,
                            const derivative_rule* derivative = nullptr) {
    if (before == promotions{} && after == nullptr)
      return base;  // NOLINT(bugprone-return-const-ref-from-parameter): an op is never a temporary
    std::array<std::uintptr_t, max_typed_operands + 2> key{reinterpret_cast<std::uintptr_t>(&base),
                                                           reinterpret_cast<std::uintptr_t>(after)};
    op_info made = base;
    for (std::size_t k = 0; k < before.size(); ++k) {
      key[k + 2] = reinterpret_cast<std::uintptr_t>(before[k]);
      if (before[k] != nullptr) made.promote[k] = before[k];
    }
    if (after != nullptr) {
      made.demote = after;
      made.result = after->result;
      if (derivative != nullptr) made.derivative = derivative;
    }
    const std::lock_guard lock(mutex_);
    return adapted_.emplace(key, made).first->second;
  }

 private:
  fork_safe_mutex mutex_;
  std::vector<op_def> registered_;
  std::map<std::array<std::uintptr_t, max_typed_operands + 2>, op_info> adapted_;
};

class op_finder {
 public:
  explicit op_finder(op_catalogue built_in, span<const op_def> fourier = fourier_ops) {
    for (const op_def& op : built_in.ops) by_name_.emplace(op.name, op.overloads);
    for (const op_def& op : fourier) by_name_.emplace(op.name, op.overloads);
    for (const op_def& op : catalogue_additions::instance().registered())
      by_name_.emplace(op.name, op.overloads);
  }

  bool knows(std::string_view name) const { return !named(name).empty(); }

  /// The overload, with its op adapted, or an empty one. `attributes` receives them in the op's order.
  op_overload find(const op_request& node, list<sym_int>& attributes) const {
    const span<const op_overload> candidates = named(node.name);
    for (int steps = 0; steps < 4; ++steps) {
      const dtype computed = wider(node.result, steps);
      for (const op_overload& candidate : candidates) {
        if (candidate.form->has_own_result ? candidate.info->result != node.result
                                           : candidate.type != computed)
          continue;
        op_overload overload = candidate;
        overload.info = try_overload(overload, node, steps, attributes);
        if (overload.info != nullptr) return overload;
      }
    }
    return {};
  }

  const op_info* cast(dtype to, dtype from) const {
    if (to == from) return nullptr;
    for (const op_overload& overload : named(op::cast::name)) {
      if (overload.type == from && overload.info->result == to) return overload.info;
    }
    return nullptr;
  }

 private:
  span<const op_overload> named(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? found->second : span<const op_overload>();
  }

  /// The type, `steps` wider, whose overload can compute an op on `type`. It holds each value of `type`, and
  /// rounds or wraps to the same results.
  static dtype wider(dtype type, int steps) {
    for (; steps > 0; --steps) {
      type = is_floating(type)        ? promote(type, dtype::float32)
             : type == dtype::boolean ? dtype::uint8
             : element_size(type) < 4 ? dtype::int32
                                      : dtype::int64;
    }
    return type;
  }

  static bool flatten(const op_info& op, const op_request& node, list<sym_int>& flat) {
    flat.clear();
    if (node.flat_attributes) {
      for (const sym_int value : *node.flat_attributes) {
        if (op.attributes.empty() || (value.is_symbolic() && !op.varies(flat.size()))) return false;
        flat.push_back(value);
      }
      return true;
    }
    std::size_t total = 0;
    for (const auto& [name, values] : node.attributes) total += values.size();
    const auto values_of = [&](const attribute_spec& spec) {
      for (const auto& [name, values] : node.attributes) {
        if (name == spec.name) return span<const sym_int>(values);
      }
      return span<const sym_int>();
    };
    for (std::size_t taken = 0; !op.attributes.empty() && flat.size() < max_attributes;) {
      const attribute_spec& spec = op.attributes[flat.size() % op.attributes.size()];
      const std::size_t round = flat.size() / op.attributes.size();
      const span<const sym_int> values = values_of(spec);
      if (spec.kind == attribute_kind::axes && round == 0) {
        dim_set set = 0;
        for (const sym_int axis : values) {
          if (axis.is_symbolic() || axis < 0 || axis >= max_rank) return false;
          set |= dim_bit(static_cast<std::size_t>(axis));
        }
        flat.push_back(set);
        taken += values.size();
      } else if (spec.kind != attribute_kind::axes && round < values.size()) {
        if (values[round].is_symbolic() && !op.varies(flat.size())) return false;
        flat.push_back(values[round]);
        ++taken;
      } else if (spec.is_optional && round == 0) {
        flat.push_back(0);
      } else {
        return taken == total;
      }
    }
    return total == flat.size();
  }

  /// The rule of each operand, given how many there are.
  static list<operand_rule::kind> spell_out(const op_form& form, const op_use& use) {
    list<operand_rule::kind> rules;
    for (const operand_rule& rule : form.operands) {
      if (rule.what == operand_rule::past_last) break;
      const bool is_there = rule.presence >= 0
                                ? use.attributes[static_cast<std::size_t>(rule.presence)] != 0
                                : rule.presence == operand_rule::always || rules.size() < use.shapes.size();
      if (is_there) rules.push_back(rule.what);
      while (rule.presence == operand_rule::repeated && rules.size() < use.shapes.size())
        rules.push_back(rule.what);
    }
    return rules;
  }

  /// The type that an operand is cast to, or nothing if it breaks its rule.
  static std::optional<dtype> wanted_type(const op_overload& overload, operand_rule::kind rule,
                                          const op_request& node, std::size_t k) {
    using enum operand_rule::kind;
    const auto [type, is_scalar] = node.operands[k];
    const auto when = [](bool holds, dtype wanted) { return holds ? std::optional(wanted) : std::nullopt; };
    if (rule == number) return when(type == overload.info->scalar_types[k] && node.shapes[k].empty(), type);
    if (is_scalar)
      return when(
          k < max_typed_operands && (rule == value || rule == rounded || rule == scalar || rule == truth),
          type);
    switch (rule) {
      case exact: return when(type == overload.type, type);
      case scalar: return std::nullopt;
      case index: return when(type == dtype::int32 || type == dtype::int64, dtype::int64);
      case labels: return when(is_integer(type), dtype::int64);
      case uncast: return when(type == dtype::int32 || type == dtype::int64, type);
      case bytes: return when(type == dtype::uint8 || type == dtype::int8, type);
      case truth: return dtype::boolean;
      case mask: return type == dtype::boolean || type == wider(overload.type, 1) ? type : overload.type;
      case float64: return when(type == dtype::float64, type);
      default: return overload.type;
    }
  }

  /// The type that the node works on.
  static dtype own_type(const op_form& form, std::span<const operand_rule::kind> rules,
                        const op_request& node) {
    if (!form.has_own_result) return node.result;
    for (std::size_t k = 0; k < rules.size() && !node.operands_as; ++k) {
      if (rules[k] <= operand_rule::rounded && !node.operands[k].is_scalar) return node.operands[k].type;
    }
    return node.operands_as.value_or(node.result);
  }

  const op_info* try_overload(const op_overload& overload, const op_request& node, int steps,
                              list<sym_int>& attributes) const {
    const op_info& op = *overload.info;
    const op_form& form = *overload.form;
    // Under autocast a product takes `float` operands, whatever its type.
    const bool is_narrow = overload.type == dtype::half || overload.type == dtype::bfloat16;
    if (node.operands_as && is_narrow) return nullptr;
    // Only an op that computes its elements can cast them afterwards.
    const bool computes = op.kind == op_kind::pointwise || op.kind == op_kind::reduction ||
                          op.kind == op_kind::composite || op.kind == op_kind::external;
    if ((op.result != node.result && !computes) || !flatten(op, node, attributes)) return nullptr;
    list<sym_int> numbers;
    if (!node.flat_attributes) {
      for (const sym_int value : attributes) numbers.push_back(hint(value));
    }
    list<const extents*> shapes;
    for (const extents& sizes : node.shapes) shapes.push_back(&sizes);
    const op_use use{op, shapes, node.flat_attributes.value_or(numbers)};
    if (!has_attributes_of(form, use)) return nullptr;
    const list<operand_rule::kind> rules = spell_out(form, use);
    if (rules.size() != node.operands.size() || (form.fits != nullptr && !form.fits(use))) return nullptr;
    const dtype own = own_type(form, rules, node);
    if (overload.type != wider(own, steps)) return nullptr;

    catalogue_additions& shared = catalogue_additions::instance();
    catalogue_additions::promotions before{};
    for (std::size_t k = 0; k < rules.size(); ++k) {
      const std::optional<dtype> wanted = wanted_type(overload, rules[k], node, k);
      if (!wanted) return nullptr;
      const dtype given = node.operands[k].type;
      const bool keeps_range = is_large_integer(given) && is_floating(*wanted);
      const bool is_rounded =
          rules[k] == operand_rule::rounded && !node.operands[k].is_scalar && !keeps_range;
      const dtype stop = is_rounded ? node.operands_as.value_or(own) : given;
      const op_info* promotion = cast(*wanted, stop);
      if (stop != given) promotion = &shared.with_casts(*cast(stop, given), {}, promotion);
      if (promotion == nullptr) continue;
      if (rules.size() > max_typed_operands || op.promote[k] != nullptr) return nullptr;
      before[k] = promotion;
    }
    return &shared.with_casts(op, before, op.result != node.result ? cast(node.result, op.computed) : nullptr,
                              overload.narrow_derivative);
  }

  std::unordered_map<std::string_view, span<const op_overload>> by_name_;
};

}  // namespace dyn::detail::io
