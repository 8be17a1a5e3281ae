// Solvers and decompositions: the matrices that they refuse, hard ones, and sizes at which Eigen works in
// blocks.
#include <atomic>
#include <random>

#include "support/expect.hpp"

namespace expect {
namespace {

namespace linalg = dyn::linalg;

doubles drawn(const dyn::shape& sizes) {
  std::mt19937 engine(7);
  std::vector<double> values(static_cast<std::size_t>(dyn::detail::volume(extents_of(sizes))));
  for (double& value : values) value = static_cast<double>(engine()) / 0x1p31 - 1;
  return dyn::from(values, sizes);
}

doubles turned(const doubles& a) { return dyn::transpose(a, -1, -2); }
doubles times(const doubles& a, const doubles& b) { return dyn::matmul(a, b); }

/// The largest difference, or NaN.
double distance(const doubles& a, const doubles& b) {
  double largest = 0;
  for (const double gap : doubles(a - b).to_vector())
    largest = std::isnan(gap) ? gap : std::max(largest, std::abs(gap));
  return largest;
}

double from_orthonormal(const doubles& q) {
  return distance(times(turned(q), q), dyn::eye<double>(q.size(-1)));
}

TEST_CASE("a matrix with no solution is an error that names the first such element of the batch") {
  doubles batch = dyn::expand(doubles{{2, 1}, {1, 2}}, {40, 50, 2, 2});
  batch.set({21, 3}, doubles{{1, 2}, {2, 4}});
  batch.set({39, 0}, 0);
  const dyn::num_threads team(4);
  CHECK(refuses(LATER(linalg::inv(batch)), {"inv: ", "batch index [21, 3]", "singular"}));
  CHECK(refuses(LATER(linalg::solve(-batch, doubles{1, 2})), {"solve: ", "[21, 3]", "singular"}));
  CHECK(refuses(LATER(linalg::cholesky(batch)), {"cholesky: ", "[21, 3]", "not positive definite"}));
  // Rounding leaves this one a last pivot of about 1e-16.
  CHECK(
      refuses(LATER(linalg::inv(doubles{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}})), {"inv: the matrix is singular"}));
  CHECK(holds(linalg::inv(doubles{{0x1p-200, 0}, {0, 1}}), {2, 2}, {0x1p200, 0, 0, 1}));
}

TEST_CASE("a graph that fails leaves what it was to update as it was") {
  doubles state{1, 1};
  const auto step = dyn::compile(body([&] {
    state = linalg::solve(dyn::zeros<double>({2, 2}), state);
    return state;
  }));
  CHECK(throws(step, {"singular"}));
  CHECK(holds(state, {1, 1}));
}

TEST_CASE("NaN and infinities stop the iterations and Cholesky, and pass through the rest") {
  for (const float bad : {not_a_number, inf}) {
    const doubles a{{{1, 0}, {0, 1}}, {{1, 0}, {bad, 1}}};
    CHECK(refuses(LATER(linalg::eigh(a).eigenvalues), {"eigh: ", "[1]", "NaN or an infinity"}));
    CHECK(refuses(LATER(linalg::svd(a).S), {"svd: ", "[1]", "NaN or an infinity"}));
    CHECK(refuses(LATER(linalg::cholesky(a)), {"cholesky: ", "[1]"}));
    CHECK(holds(linalg::eigh(a, "U").eigenvalues, {2, 2}, {1, 1, 1, 1}));
    CHECK(holds(linalg::cholesky(a[1], true), {2, 2}, {1, 0, 0, 1}));
  }
  const doubles a{{not_a_number, 1}, {1, 1}};
  CHECK(holds(linalg::det(a), {}, {not_a_number}));
  CHECK(holds(linalg::solve(a, doubles{1, 1}), {not_a_number, not_a_number}));
  CHECK(holds(linalg::qr(a).R[0], {not_a_number, not_a_number}));
}

TEST_CASE("shapes and modes that a decomposition does not take are refused") {
  const doubles square = drawn({2, 3, 3});
  const doubles wide = drawn({2, 4});
  CHECK(refuses<dyn::shape_error>(LATER(linalg::inv(wide)), {"inv", "[2, 4]", "not square"}));
  CHECK(refuses<dyn::shape_error>(LATER(linalg::eigh(wide).eigenvalues), {"eigh", "not square"}));
  CHECK(refuses<dyn::shape_error>(LATER(linalg::svd(wide[0]).S), {"svd", "[4]", "two dimensions"}));
  CHECK(refuses<dyn::shape_error>(LATER(linalg::solve(square, wide)), {"solve", "[2, 4]", "rows"}));
  CHECK(refuses<dyn::shape_error>(LATER(linalg::solve(square, drawn({5, 3, 1}))), {"solve", "broadcast"}));
  CHECK(refuses<dyn::shape_error>(LATER(linalg::solve(square, drawn({3}), false)), {"left = false"}));
  CHECK(refuses(LATER(linalg::qr(wide, "thin").R), {"qr", "thin", "reduced"}));
  CHECK(refuses(LATER(linalg::eigh(square, "lower").eigenvalues), {"eigh", "lower"}));
}

TEST_CASE("small matrices are solved alike alone and in a batch, beside singular and huge ones") {
  for (std::int64_t n = 1; n <= 9; ++n) {
    CAPTURE(n);
    doubles a = drawn({23, n, n});
    a.set({5}, 0);
    a.set({6}, a[6] * 1e200);
    const doubles b = drawn({23, n, 2}), identity = dyn::eye<double>(n);
    const doubles positive = times(a, turned(a)) + identity;
    const auto inverse = linalg::inv_ex(a);
    const auto solution = linalg::solve_ex(a, b);
    const auto factor = linalg::cholesky_ex(positive);
    const doubles det = linalg::det(a);
    for (std::int64_t k = 0; k < 23; ++k) {
      CHECK(inverse.info[k].item() == (k == 5 ? 1 : 0));
      CHECK(factor.info[k].item() == (k == 6 ? 1 : 0));
      CHECK(det[k].item() == linalg::det(a[k]).item());
      if (k == 5 || k == 6) continue;
      CHECK(distance(times(a[k], inverse.inverse[k]), identity) < 1e-10);
      CHECK(distance(times(a[k], solution.result[k]), b[k]) < 1e-10);
      CHECK(distance(times(factor.L[k], turned(factor.L[k])), positive[k]) < 1e-13);
      CHECK(distance(inverse.inverse[k], linalg::inv(a[k])) == 0);
      const std::vector<double> elements = doubles(a[k]).to_vector();
      CHECK(det[k].item() ==
            doctest::Approx(Eigen::MatrixXd::Map(elements.data(), n, n).determinant()).epsilon(1e-12));
    }
  }
}

TEST_CASE("large factors multiply back to their matrix") {
  const doubles tall = drawn({131, 70});
  const doubles square = drawn({70, 70});
  const doubles gram = times(turned(tall), tall);
  CHECK(distance(times(square, linalg::solve(square, turned(tall))), turned(tall)) < 1e-11);
  CHECK(distance(times(square, linalg::inv(square)), dyn::eye<double>(70)) < 1e-11);
  const doubles lower = linalg::cholesky(gram);
  CHECK(distance(times(lower, turned(lower)), gram) < 1e-12);
  const auto [q, r] = linalg::qr(tall, "complete");
  CHECK(distance(times(q, r), tall) < 1e-13);
  CHECK(from_orthonormal(q) < 1e-13);
  const auto [values, vectors] = linalg::eigh(gram);
  CHECK(distance(times(vectors * values, turned(vectors)), gram) < 1e-11);
  CHECK(from_orthonormal(vectors) < 1e-13);
}

TEST_CASE("svd finds singular values that span many orders, repeat or vanish, at any scale") {
  constexpr int k = 40;
  std::vector<double> wanted(k, 0);
  for (int i = 0; i < 30; ++i) wanted[i] = std::ldexp(1, -3 * (i / 2));
  const doubles left = linalg::qr(drawn({55, k})).Q;
  const doubles a = times(left * dyn::from(wanted), linalg::qr(drawn({k, k})).Q);
  for (const double scale : {1.0, 0x1p-900, 0x1p900}) {
    const auto [u, s, vh] = linalg::svd(turned(a) * scale, false);
    const doubles unscaled = s * (1 / scale);
    CHECK(distance(unscaled, dyn::from(wanted)) < 1e-14);
    CHECK(distance(times(u * unscaled, vh), turned(a)) < 1e-14);
    CHECK(from_orthonormal(u) < 1e-13);
    CHECK(from_orthonormal(turned(vh)) < 1e-13);
  }
}

TEST_CASE("results have the same bits on any number of threads, Eigen's own too") {
  const doubles a = drawn({2, 150, 150});
  const auto inverse = [&](int threads, int eigen_threads) {
    const dyn::num_threads team(threads);
    Eigen::setNbThreads(eigen_threads);
    std::vector<double> values = linalg::inv(a).to_vector();
    Eigen::setNbThreads(0);
    return values;
  };
  CHECK(inverse(1, 0) == inverse(2, 0));
  CHECK(inverse(1, 0) == inverse(1, 3));
}

TEST_CASE("a batch is shared among OpenMP's default team") {
  namespace detail = dyn::detail;
  static std::atomic<int> members;
  struct counted {
    counted() { ++members; }
    void operator()(const detail::matrices::batch_item& /*item*/) const {}
  };
  const doubles a = drawn({2, 100, 100});
  const detail::array_ref batch[] = {detail::access::data(a).elements()};
  const detail::external_call job{batch[0], batch, {}, detail::available_threads()};
  detail::parallel_for(job.team(1e9, 2), 2, [](int, std::int64_t, std::int64_t) { ++members; });
  const int granted = members.exchange(0);
  detail::matrices::for_each_matrix<counted>("count", job, 1);
  CHECK(members == granted);
}

doubles gradient(const doubles& at, const std::function<doubles(const doubles&)>& part) {
  return dyn::grad([&](const doubles& a) -> doubles { return dyn::sum(part(a)); })(at);
}

TEST_CASE("gradients exist at singular matrices and repeated values, where the loss is smooth") {
  const doubles identity = dyn::eye<double>(2);
  const auto det = [](const doubles& a) { return linalg::det(a); };
  CHECK(holds(gradient({{1, 2}, {3, 6}}, det), {2, 2}, {6, -3, -2, 1}, 1e-14));
  CHECK(distance(gradient({{0, 0}, {0, 0}}, det), {{0, 0}, {0, 0}}) == 0);
  CHECK(distance(gradient(identity, [](const doubles& a) { return linalg::eigh(a).eigenvalues; }), identity) <
        1e-15);
  CHECK(distance(gradient(identity, [](const doubles& a) { return linalg::svd(a).S; }), identity) < 1e-15);
  CHECK(throws([&] { gradient(identity, [](const doubles& a) { return linalg::qr(a, "r").R; }); },
               {"qr", "no gradient"}));
}

doubles cofactors(const doubles& a) {
  return gradient(a, [](const doubles& m) { return linalg::det(m); });
}

TEST_CASE("a determinant and its cofactors fit though a product of some pivots does not") {
  CHECK(holds(linalg::det(diag_embed(doubles{0x1p900, 0x1p900, 0x1p-900, 0x1p-901})), {}, {0.5}));
  CHECK(holds(cofactors({{0x1p-700, 0}, {0, 0x1p-800}}), {2, 2}, {0x1p-800L, 0, 0, 0x1p-700L}));
  CHECK(holds(cofactors(diag_embed(doubles{1, 1e-20, 0})), {3, 3}, {0, 0, 0, 0, 0, 0, 0, 0, 1e-20}));
  // Every pivot of a shift is 0, and only the corner that would close the cycle has a cofactor.
  numbers corner(900, 0);
  corner[870] = -1;
  CHECK(holds(cofactors(diag_embed(dyn::ones<double>({29}), 1)), {30, 30}, corner));
}

TEST_CASE("det has higher derivatives at a matrix of any rank") {
  const auto first_cofactor = [](const doubles& a) -> doubles { return cofactors(a)[0][0]; };
  // That cofactor is a[1][1] a[2][2] - a[1][2] a[2][1].
  for (const doubles& a : {doubles{{2, 1, 0}, {1, 3, 1}, {0, 5, 4}}, doubles{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}},
                           doubles{{1, 2, 3}, {2, 4, 6}, {3, 6, 9}}, dyn::zeros<double>({3, 3})}) {
    const std::vector<double> e = a.to_vector();
    const doubles wanted{{0, 0, 0}, {0, e[8], -e[7]}, {0, -e[5], e[4]}};
    CHECK(distance(gradient(a, first_cofactor), wanted) < 1e-13);
    CHECK(distance(dyn::compile([&] { return gradient(a, first_cofactor); })(), wanted) < 1e-13);
    const doubles third =
        gradient(a, [&](const doubles& m) -> doubles { return gradient(m, first_cofactor)[1][1]; });
    CHECK(distance(third, diag_embed(doubles{0, 0, 1})) < 1e-13);
  }
  doubles large = dyn::eye<double>(70), wanted = large;
  wanted.set({0, 0}, 0);
  CHECK(distance(gradient(large, first_cofactor), wanted) < 1e-13);
  large.set({5, 5}, 1e-18);
  CHECK(std::isnan(distance(gradient(large, first_cofactor), wanted)));
}

TEST_CASE("a gradient through vectors that are not unique is NaN, and never a wrong number") {
  const auto is_lost = [](const doubles& slope) { return dyn::any(dyn::isnan(slope)).item(); };
  const auto logarithm = [](const doubles& a) -> doubles {
    const auto [values, v] = linalg::eigh(a);
    return times(v * log(values), turned(v))[0][1];
  };
  const auto rotation = [](const doubles& a) -> doubles {
    const auto [u, s, vh] = linalg::svd(a, false);
    return times(u, vh)[0][1];
  };
  const auto rebuilt = [](const doubles& a) -> doubles {
    const auto [u, s, vh] = linalg::svd(a, false);
    return times(u * s, vh);
  };
  const doubles repeated = diag_embed(doubles{1, 1, 2}), basis = linalg::qr(drawn({3, 3})).Q;
  for (const doubles& a : {repeated, times(times(basis, repeated), turned(basis))}) {
    CHECK(is_lost(gradient(a, logarithm)));
    CHECK(is_lost(gradient(a, rotation)));
  }
  CHECK(is_lost(gradient({{1, 0}, {0, 0}, {0, 0}}, rebuilt)));
  CHECK(is_lost(gradient(drawn({4, 2}), [](const doubles& a) { return linalg::svd(a).U; })));
  CHECK(is_lost(gradient({{1, 3}, {2, 6}, {3, 9}}, [](const doubles& a) { return linalg::qr(a).Q; })));

  // Values that are apart are not affected, at any scale.
  CHECK(holds(gradient(diag_embed(doubles{1, 2, 4}), logarithm)[0][1], {}, {std::log(2.0L) / 2}, 1e-14));
  for (const double scale : {1e-200, 1.0, 1e200})
    CHECK(distance(gradient(drawn({4, 3}) * scale, rebuilt), dyn::ones<double>({4, 3})) < 1e-13);
}

TEST_CASE("the one vector that a full svd adds has a gradient") {
  // The square of the first element of the normal to (3, 4) is a[1]^2 / (a[0]^2 + a[1]^2).
  const auto normal = [](const doubles& a) -> doubles { return square(linalg::svd(a).U[0][1]); };
  CHECK(holds(gradient({{3}, {4}}, normal), {2, 1}, {-96 / 625.0L, 72 / 625.0L}, 1e-14));
}

}  // namespace
}  // namespace expect
