// Computes an einsum a pair of operands at a time, through `matmul` wherever there is a matrix to multiply.
#pragma once

#include <dyn/ops/composite.hpp>
#include <dyn/ops/product/equation.hpp>
#include <dyn/ops/product/matmul.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/diagonals.hpp>
#include <tuple>
#include <vector>

namespace dyn::detail {

/// As an attribute, subscripts are the bytes of one word, the lowest first.
inline sym_int packed_labels(const subscripts& labels) {
  std::uint64_t word = 0;
  for (std::size_t d = 0; d < labels.size(); ++d) word |= std::uint64_t{label_index(labels[d])} << 8 * d;
  return word;
}
inline subscripts unpacked_labels(sym_int attribute) {
  subscripts labels;
  for (std::int64_t word = attribute.value(); word != 0; word >>= 8)
    labels.push_back(static_cast<char>(word & 0x7f));
  return labels;
}

/// The size of each label, after broadcasting.
class label_sizes {
 public:
  label_sizes() { std::fill_n(sizes_, label_count, 1); }

  void add(std::size_t operand, const subscripts& labels, const extents& sizes) {
    for (std::size_t d = 0; d < labels.size(); ++d) {
      const auto refuse = [&](sym_int other, const char* where) {
        fail<shape_error>({"einsum: ", labels[d] < 'A' ? "a dimension under the ellipsis" : "the subscript ",
                           std::string_view(&labels[d], labels[d] < 'A' ? 0 : 1), " has the size ", sizes[d],
                           " in the shape ", sizes, " of operand ", operand, ", but ", other, where});
      };
      const sym_int first = sizes[find_label(labels, labels[d])];
      if (first != sizes[d]) refuse(first, " where it first occurs there; a diagonal needs equal sizes");
      sym_int& known = sizes_[label_index(labels[d])];
      if (same(sizes[d], 1)) continue;
      if (!same(known, 1) && (known == sizes[d] || sizes[d] == 1)) continue;
      if (known != 1) refuse(known, " in an earlier one; the two must be equal or hold a 1");
      known = sizes[d];
    }
  }
  sym_int operator[](char label) const { return sizes_[label_index(label)]; }
  extents operator[](const subscripts& labels) const {
    extents sizes;
    for (const char label : labels) sizes.push_back((*this)[label]);
    return sizes;
  }

 private:
  sym_int sizes_[label_count];
};

/// Which labels the operands still have, and which pair of them to multiply next. It holds no tensor.
class contraction_plan {
 public:
  /// The labels of two operands, by the part that they play in their product.
  struct roles {
    subscripts batch, left, right, inner;
    std::size_t rank() const { return batch.size() + left.size() + right.size(); }
    bool has_matrix() const { return !inner.empty() && !(left.empty() && right.empty()); }
  };

  label_sizes sizes;
  subscripts result;
  list<subscripts> terms;

  /// Whether the result, or a term other than `a` and `b`, has the label.
  bool is_needed(char label, std::size_t a, std::size_t b) const {
    bool needed = has_label(result, label);
    for (std::size_t k = 0; k < terms.size(); ++k)
      needed = needed || (k != a && k != b && has_label(terms[k], label));
    return needed;
  }

  roles roles_of(std::size_t a, std::size_t b) const {
    roles found;
    for (const char label : terms[a])
      (!has_label(terms[b], label) ? found.left
       : is_needed(label, a, b)    ? found.batch
                                   : found.inner)
          .push_back(label);
    for (const char label : terms[b]) {
      if (!has_label(terms[a], label)) found.right.push_back(label);
    }
    return found;
  }

  /// The pair that takes the fewest multiplications, and then the one with the smallest result. An outer
  /// product is the last resort.
  std::pair<std::size_t, std::size_t> cheapest_pair() const {
    const auto cost = [&](std::pair<std::size_t, std::size_t> pair) {
      const roles found = roles_of(pair.first, pair.second);
      const auto count = [&](const subscripts& labels) { return static_cast<double>(volume(sizes[labels])); };
      const double results = count(found.batch) * count(found.left) * count(found.right);
      const bool is_outer =
          found.batch.empty() && found.inner.empty() && !found.left.empty() && !found.right.empty();
      return std::tuple(found.rank() > max_rank ? 2
                        : is_outer              ? 1
                                                : 0,
                        results * count(found.inner), results);
    };
    std::pair<std::size_t, std::size_t> best{0, 1};
    auto least = cost(best);
    for (std::size_t b = 2; b < terms.size(); ++b) {
      for (std::size_t a = 0; a < b; ++a) {
        if (const auto next = cost({a, b}); next < least) {
          best = {a, b};
          least = next;
        }
      }
    }
    return best;
  }

  static subscripts in_turn(std::initializer_list<subscripts> groups) {
    subscripts all;
    for (const subscripts& group : groups) {
      for (const char label : group) all.push_back(label);
    }
    return all;
  }
  static subscripts without(const subscripts& labels, dim_set dropped) {
    subscripts kept;
    for (std::size_t d = 0; d < labels.size(); ++d) {
      if (!has(dropped, d)) kept.push_back(labels[d]);
    }
    return kept;
  }
};

template <class T>
class contraction : contraction_plan {
 public:
  contraction(std::span<const any_tensor> in, attribute_values equation) {
    result = unpacked_labels(equation.back());
    for (std::size_t k = 0; k < in.size(); ++k) {
      values_.push_back(in[k].as<T>());
      terms.push_back(unpacked_labels(equation[k]));
      sizes.add(k, terms[k], sizes_of(values_[k]));
    }
    for (std::size_t k = 0; k < terms.size(); ++k) simplify(k);
  }

  /// Whether a single sum, product or `matmul` does all the arithmetic, so that only the result is rounded.
  bool rounds_once() const {
    if (terms.size() != 2) return terms.size() == 1;
    const roles part = roles_of(0, 1);
    return own_labels(0) == 0 && own_labels(1) == 0 && (part.inner.empty() || part.has_matrix());
  }

  tensor<T> run() && {
    for (std::size_t k = 0; k < terms.size(); ++k) sum_own_labels(k);
    while (terms.size() > 1) {
      const auto [a, b] = cheapest_pair();
      multiply_pair(a, b);
      std::swap(terms[b], terms.back());
      std::swap(values_[b], values_.back());
      terms.pop_back();
      values_.pop_back();
    }
    return arranged(0, result);
  }

 private:
  /// Takes the diagonal of a repeated label, and drops the dimensions that are broadcast.
  void simplify(std::size_t k) {
    subscripts& labels = terms[k];
    for (std::size_t d = 1; d < labels.size(); ++d) {
      const char label = labels[d];
      const std::size_t first = find_label(labels, label);
      if (first == d) continue;
      const sym_int main_diagonal[] = {0, first, d};
      values_[k] = viewed<op::diagonal>(values_[k], main_diagonal);
      labels = without(labels, dim_bit(first) | dim_bit(d));
      labels.push_back(label);
      d = 0;
    }
    dim_set broadcast = 0;
    for (std::size_t d = 0; d < labels.size(); ++d)
      broadcast |= sizes_of(values_[k])[d] != sizes[labels[d]] ? dim_bit(d) : 0;
    const sym_int dropped[] = {broadcast};
    values_[k] = viewed<op::squeeze>(values_[k], dropped);
    labels = without(labels, broadcast);
  }

  /// The dimensions of term `k` whose labels neither the result nor another term has.
  dim_set own_labels(std::size_t k) const {
    dim_set own = 0;
    for (std::size_t d = 0; d < terms[k].size(); ++d) own |= is_needed(terms[k][d], k, k) ? 0 : dim_bit(d);
    return own;
  }

  void sum_own_labels(std::size_t k) {
    const dim_set own = own_labels(k);
    if (own == 0) return;
    values_[k] = dyn::cast<T>(dyn::sum(values_[k], as_dims(own)));
    terms[k] = without(terms[k], own);
  }

  /// Term `k` with these labels in this order. A label that it lacks gets the size 1.
  tensor<T> arranged(std::size_t k, const subscripts& labels) const {
    extents order;
    for (const char label : labels) {
      if (has_label(terms[k], label)) order.push_back(find_label(terms[k], label));
    }
    tensor<T> x = viewed<op::permute>(values_[k], as_attributes(order));
    for (std::size_t d = 0; d < labels.size(); ++d) {
      const sym_int dim[] = {d};
      if (!has_label(terms[k], labels[d])) x = viewed<op::unsqueeze>(x, dim);
    }
    return x;
  }

  /// Term `k` as a batch of matrices. The batch keeps its axes, since merging them may copy.
  tensor<T> as_matrices(std::size_t k, const subscripts& batch, const subscripts& rows,
                        const subscripts& columns) const {
    extents merged = sizes[batch];
    merged.push_back(product(sizes[rows]));
    merged.push_back(product(sizes[columns]));
    return viewed<op::reshape>(arranged(k, in_turn({batch, rows, columns})), as_attributes(merged));
  }

  /// Leaves the product in term `a`.
  void multiply_pair(std::size_t a, std::size_t b) {
    const roles part = roles_of(a, b);
    check_rank("einsum", part.rank());
    const subscripts kept = in_turn({part.batch, part.left, part.right});
    if (!part.has_matrix()) {
      const subscripts all = part.inner.empty() ? kept : terms[a];
      values_[a] = arranged(a, all) * arranged(b, all);
      terms[a] = all;
      terms[b] = {};
      return sum_own_labels(a);
    }
    const tensor<T> left = as_matrices(a, part.batch, part.left, part.inner);
    const tensor<T> right = as_matrices(b, part.batch, part.inner, part.right);
    values_[a] = viewed<op::reshape, T>(dyn::matmul(left, right), as_attributes(sizes[kept]));
    terms[a] = kept;
  }

  std::vector<tensor<T>> values_;
};

}  // namespace dyn::detail
