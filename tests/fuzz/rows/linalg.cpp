// Solvers and decompositions, on matrices that are far from singular and whose eigenvalues lie apart.
#include <algorithm>

#include "../writer.hpp"
#include "matrices.hpp"

namespace fuzz {
namespace {

/// 2, 4, 6 and so on down the diagonal, and a little of some variable everywhere.
variable tame_matrices(writer& w, integer rows, integer columns, bool is_symmetric) {
  const type t = w.some_type(wide_floating);
  variable x = w.bounded(t, joined(w.batch(2), {rows, columns}));
  if (is_symmetric) x = w.helper("add", {x, w.helper("transpose", {x}, {x.rank() - 2, x.rank() - 1})});
  const array diagonal = tabulate({rows, columns}, [](ints& i) { return i[0] == i[1] ? 2 * i[0] + 2 : 0; });
  const operand little(t, stored(t, 0.25L / static_cast<real>(std::max(rows, columns))));
  return w.helper("add scaled", {w.constant(t, diagonal), x, little});
}

template <bool Symmetric, bool Flag>
void write_square(writer& w) {
  const integer n = w.size(12);
  const variable a = tame_matrices(w, n, n, Symmetric);
  w.emit(a.holds, {a}, Flag ? ints{w.d.below(2)} : ints{});
}

void write_oblong(writer& w) {
  const variable a = tame_matrices(w, w.size(12), w.size(12), false);
  w.emit(a.holds, {a}, {0});
}

template <bool Triangular>
void write_solve(writer& w) {
  const integer n = w.size(12), flag = w.d.below(2), others = w.size(20);
  variable a = tame_matrices(w, n, n, false);
  if (Triangular) a = w.helper(flag != 0 ? "triu" : "tril", {a}, {0});
  const ints sizes = joined(w.d.one_in(2) ? leading(a.sizes, 2) : ints{},
                            Triangular || flag != 0 ? ints{n, others} : ints{others, n});
  w.emit(a.holds, {a, w.exactly(a.holds, sizes)}, Triangular ? ints{flag} : ints{flag, 0});
}

/// Calls `f` on each matrix and on the library's result for it. Each gives an array of the sizes `own`.
array each_matrix(const given& g, const ints& own, const std::function<line(array, const line&)>& f) {
  const array& a = g.x[0];
  const ints sizes = trailing(a.sizes, 2);
  array result{joined(leading(a.sizes, 2), own)};
  const auto part = [](const line& all, integer k, integer n) {
    return line(all.begin() + k * n, all.begin() + (k + 1) * n);
  };
  if (result.sizes != g.found->sizes) return filled(result.sizes, 0);
  for (integer k = 0; k < count(leading(a.sizes, 2)); ++k) {
    const line made = f({sizes, part(a.data, k, count(sizes))}, part(g.found->data, k, count(own)));
    result.data.insert(result.data.end(), made.begin(), made.end());
  }
  return with_terms(result, 8 * std::max(result.largest(), a.largest()));
}

real& at(array& a, integer i, integer j) { return a.data[i * a.sizes[1] + j]; }
array identity(integer n) {
  return tabulate({n, n}, [](ints& i) { return i[0] == i[1] ? 1 : 0; });
}

/// Gauss and Jordan's elimination. These matrices need no pivoting.
std::pair<array, real> inverse_and_determinant(array a) {
  const integer n = a.size(0);
  array inverse = identity(n);
  real determinant = 1;
  for (integer k = 0; k < n; ++k) {
    determinant *= at(a, k, k);
    for (integer i = n; i >= 0; --i) {  // first the pivot's own row, as the row n
      if (i == k) continue;
      const integer row = i == n ? k : i;
      const real factor = i == n ? 1 - 1 / at(a, k, k) : at(a, i, k);
      for (integer j = 0; j < n; ++j) {
        at(a, row, j) -= factor * at(a, k, j);
        at(inverse, row, j) -= factor * at(inverse, k, j);
      }
    }
  }
  return {inverse, determinant};
}

array inverted(const given& g) {
  given own = g;
  own.found = &g.x[0];
  return each_matrix(own, trailing(g.x[0].sizes, 2),
                     [](array a, const line&) { return inverse_and_determinant(std::move(a)).first.data; });
}

line cholesky(array a, bool upper) {
  array l = filled(a.sizes, 0);
  for (integer i = 0; i < a.size(0); ++i) {
    for (integer j = 0; j <= i; ++j) {
      real rest = at(a, i, j);
      for (integer k = 0; k < j; ++k) rest -= at(l, i, k) * at(l, j, k);
      at(l, i, j) = i == j ? std::sqrt(rest) : rest / at(l, j, j);
    }
  }
  return (upper ? transposed(l) : l).data;
}

/// Gives each column the sign that the library chose. Here the largest element of a column is on the
/// diagonal.
void align(array& vectors, const real* found) {
  for (integer j = 0; j < vectors.size(1); ++j) {
    if (at(vectors, j, j) * found[j * vectors.size(1) + j] >= 0) continue;
    for (integer i = 0; i < vectors.size(0); ++i) at(vectors, i, j) *= -1;
  }
}

line joined_lines(std::initializer_list<line> parts) {
  line all;
  for (const line& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// Gram and Schmidt's method.
line qr(array a, const line& found) {
  const integer rows = a.size(0), inner = std::min(rows, a.size(1));
  array q = tabulate({rows, inner}, [&](ints& i) { return a[i]; });
  for (integer j = 0; j < inner; ++j) {
    for (integer k = 0; k <= j; ++k) {
      real dot = 0;
      for (integer i = 0; i < rows; ++i) dot += at(q, i, k) * at(q, i, j);
      for (integer i = 0; i < rows; ++i)
        at(q, i, j) = k < j ? at(q, i, j) - dot * at(q, i, k) : at(q, i, j) / std::sqrt(dot);
    }
  }
  align(q, found.data());
  return joined_lines({q.data, product(transposed(q), a).data});
}

/// Jacobi's rotations, which keep the ascending order of the diagonal.
std::pair<line, array> eigenpairs(array a) {
  const integer n = a.size(0);
  array vectors = identity(n);
  for (integer turn = 0; turn < 5 * n * n; ++turn) {
    const integer p = turn / n % n, q = turn % n;
    if (p >= q || std::abs(at(a, p, q)) < 1e-25L) continue;
    const real angle = std::atan(2 * at(a, p, q) / (at(a, q, q) - at(a, p, p))) / 2;
    const auto rotate = [c = std::cos(angle), s = std::sin(angle)](real& x, real& y) {
      y = s * std::exchange(x, c * x - s * y) + c * y;
    };
    for (integer i = 0; i < n; ++i) rotate(at(a, i, p), at(a, i, q));
    for (integer i = 0; i < n; ++i) rotate(at(a, p, i), at(a, q, i));
    for (integer i = 0; i < n; ++i) rotate(at(vectors, i, p), at(vectors, i, q));
  }
  return {tabulate({n}, [&](ints& i) { return at(a, i[0], i[0]); }).data, vectors};
}

line svd(const array& a, const line& found) {
  const integer rows = a.size(0), inner = std::min(rows, a.size(1));
  const bool is_tall = rows > inner;
  const array tall = is_tall ? a : transposed(a);
  const auto pairs = eigenpairs(product(transposed(tall), tall));
  const array values = tabulate({inner}, [&](ints& i) { return std::sqrt(pairs.first[inner - 1 - i[0]]); });
  const array right =
      tabulate({inner, inner}, [&](ints& i) { return pairs.second[{i[0], inner - 1 - i[1]}]; });
  const array left = map(product(tall, right), values, std::divides());
  const array &u = is_tall ? left : right, &v = is_tall ? right : left;
  const array signs = tabulate({inner}, [&](ints& i) {
    const integer place = (inner - 1 - i[0]) * inner + i[0];
    return u.data[place] * found[place] < 0 ? -1 : 1;
  });
  return joined_lines({map(u, signs, std::multiplies()).data, values.data,
                       transposed(map(v, signs, std::multiplies())).data});
}

array solved(const given& g) {
  return with_terms(g.args[0] != 0 ? product(inverted(g), g.x[1]) : product(g.x[1], inverted(g)), g.size());
}

array factored(const given& g) {
  given own = g;
  own.found = &g.x[0];
  return each_matrix(own, trailing(g.x[0].sizes, 2),
                     [&](array a, const line&) { return cholesky(std::move(a), g.args[0] != 0); });
}

/// Each matrix that `Plain` gives, as a row that ends with a status of 0.
template <array (*Plain)(const given&)>
array with_status(const given& g) {
  const array matrices = Plain(g);
  const integer elements = count(trailing(matrices.sizes, 2));
  array result = filled(joined(leading(matrices.sizes, 2), {elements + 1}), 0);
  for (integer k = 0; k < std::ssize(matrices.data); ++k) result.data[k + k / elements] = matrices.data[k];
  return with_terms(result, matrices.terms);
}

}  // namespace

rows linalg_rows() {
  using enum accuracy;
  // clang-format off
  return {
    {"solve", &write_solve<false>, &solved, composed},
    {"solve_ex", &write_solve<false>, &with_status<solved>, composed},
    {"inv_ex", &write_square<false, false>, &with_status<inverted>, composed},
    {"cholesky_ex", &write_square<true, true>, &with_status<factored>, composed},
    {"solve_triangular", &write_solve<true>, [](const given& g) { return with_terms(product(inverted(g), g.x[1]), g.size()); }, composed},
    {"inv", &write_square<false, false>, &inverted, composed},
    {"det", &write_square<false, false>, [](const given& g) {
      return each_matrix(g, {}, [](array a, const line&) { return line{inverse_and_determinant(std::move(a)).second}; });
    }, composed},
    {"det_grad", &write_square<false, false>, [](const given& g) {
      return each_matrix(g, trailing(g.x[0].sizes, 2), [](array a, const line&) {
        const auto found = inverse_and_determinant(std::move(a));
        return map(transposed(found.first), [&](real x) { return x * found.second; }).data;
      });
    }, composed},
    {"cholesky", &write_square<true, true>, &factored, composed},
    {"qr", &write_oblong, [](const given& g) {
      const integer rows = g.x[0].size(-2), columns = g.x[0].size(-1);
      return each_matrix(g, {std::min(rows, columns) * (rows + columns)}, qr);
    }, composed},
    {"eigh", &write_square<true, true>, [](const given& g) {
      const integer n = g.x[0].size(-1);
      return each_matrix(g, {n + n * n}, [&](array a, const line& found) {
        auto [values, vectors] = eigenpairs(std::move(a));
        align(vectors, found.data() + n);
        return joined_lines({values, vectors.data});
      });
    }, composed},
    {"svd", &write_oblong, [](const given& g) {
      const integer rows = g.x[0].size(-2), columns = g.x[0].size(-1);
      return each_matrix(g, {std::min(rows, columns) * (rows + 1 + columns)}, svd);
    }, composed},
  };
  // clang-format on
}

}  // namespace fuzz
