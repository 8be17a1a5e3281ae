// The members that users of Eigen, NumPy and PyTorch expect of a tensor, each with what to write in its
// place.
#pragma once

#include <dyn/core/refusal.hpp>

// A base of `tensor` has a namespace to itself, so that argument-dependent lookup finds no internal function.
namespace dyn::detail::absent {

/// Takes any argument, braces too.
struct anything {
  template <class... X>
  anything(const X&... /*ignored*/) {}  // NOLINT(google-explicit-constructor)
};

#define DYN_ABSENT(name, instead) \
  DYN_REFUSE("a tensor has no member " #name "; " instead, void name(anything = {}, ...) const)
#define DYN_FREE(name) DYN_ABSENT(name, "ops are free functions, as in dyn::" #name "(t)")

struct members {
  DYN_FREE(abs);
  DYN_FREE(all);
  DYN_FREE(any);
  DYN_FREE(argmax);
  DYN_FREE(cos);
  DYN_FREE(detach);
  DYN_FREE(exp);
  DYN_FREE(flatten);
  DYN_FREE(log);
  DYN_FREE(mean);
  DYN_FREE(norm);
  DYN_FREE(sin);
  DYN_FREE(sqrt);
  DYN_FREE(square);
  DYN_FREE(squeeze);
  DYN_FREE(sum);
  DYN_FREE(tanh);
  DYN_ABSENT(pow, "write dyn::pow(t, exponent)");
  DYN_ABSENT(dot, "write dyn::dot(a, b)");
  DYN_ABSENT(squaredNorm, "write dyn::sum(t * t)");
  DYN_ABSENT(max, "write dyn::amax(t), or dyn::maximum(a, b)");
  DYN_ABSENT(min, "write dyn::amin(t), or dyn::minimum(a, b)");
  DYN_ABSENT(maxCoeff, "write dyn::amax(t)");
  DYN_ABSENT(minCoeff, "write dyn::amin(t)");
  DYN_ABSENT(select, "write dyn::where(condition, a, b)");
  DYN_ABSENT(array, "leave it out, since every operator is elementwise");
  DYN_ABSENT(matrix, "leave it out, and write dyn::matmul(a, b) for a matrix product");
  DYN_ABSENT(cwiseProduct, "write a * b");
  DYN_ABSENT(rows, "write t.size(0)");
  DYN_ABSENT(cols, "write t.size(1)");
  DYN_ABSENT(dim, "write t.rank()");
  DYN_ABSENT(row, "write t[i]");
  DYN_ABSENT(col, "write t.index({dyn::slice(), j})");
  DYN_ABSENT(head, "write t[dyn::slice(0, n)]");
  DYN_ABSENT(tail, "write t[dyn::slice(-n, dyn::end)]");
  DYN_ABSENT(segment, "write t[dyn::slice(i, i + n)]");
  DYN_ABSENT(block, "write t.index({dyn::slice(i, i + rows), dyn::slice(j, j + columns)})");
  DYN_ABSENT(rowwise, "operands broadcast, and a reduction takes an axis, as in dyn::sum(t, 1)");
  DYN_ABSENT(colwise, "operands broadcast, and a reduction takes an axis, as in dyn::sum(t, 0)");
  DYN_ABSENT(transpose, "write dyn::transpose(t, 0, 1)");
  DYN_ABSENT(reshape, "write dyn::reshape(t, {sizes})");
  DYN_ABSENT(view, "write dyn::reshape(t, {sizes})");
  DYN_ABSENT(unsqueeze, "write dyn::unsqueeze(t, dim)");
  DYN_ABSENT(clone, "a copy of a tensor is independent of it, so write auto copy = t");
};

#undef DYN_FREE
#undef DYN_ABSENT

}  // namespace dyn::detail::absent
