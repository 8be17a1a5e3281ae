// Products with Eigen's sparse matrices: the forms that they take, threads, and matrices that change or are
// freed.
#include <dyn/sparse.hpp>
#include <random>

#include "support/expect.hpp"

namespace expect {
namespace {

using sparse_rows = Eigen::SparseMatrix<double, Eigen::RowMajor>;
using sparse_columns = Eigen::SparseMatrix<double>;

/// [[1, 0, 2], [0, 3, 0]], with gaps between its columns.
sparse_columns two_by_three() {
  sparse_columns a(2, 3);
  a.insert(0, 0) = 1;
  a.insert(1, 1) = 3;
  a.insert(0, 2) = 2;
  return a;
}

TEST_CASE("matmul takes a sparse matrix in any of Eigen's forms") {
  const sparse_columns loose = two_by_three();
  const sparse_rows rows = loose;
  REQUIRE((!loose.isCompressed() && rows.isCompressed()));
  const doubles x{1, 10, 100}, y{1, 10};
  CHECK(gives(LATER(matmul(loose, x)), {201, 30}));
  CHECK(gives(LATER(matmul(rows, dyn::any_tensor(x))), {201, 30}));
  CHECK(gives(LATER(matmul(rows.transpose(), y)), {1, 30, 2}));
  CHECK(gives(LATER(matmul(loose.transpose(), y)), {1, 30, 2}));
  CHECK(gives(LATER(matmul(loose.rightCols(2), y)), {20, 3}));
  CHECK(gives(LATER(matmul(2 * rows, x)), {402, 60}));
  CHECK(gives(LATER(matmul(dyn::sparse_matrix<double>(loose.rightCols(2)), y)), {20, 3}));
  CHECK(gives(LATER(matmul(sparse_rows(2, 0), doubles())), {0, 0}));
  CHECK(gives(LATER(matmul(sparse_rows(), doubles())), {}));

  const std::int64_t starts[] = {0, 2, 3}, unsorted[] = {2, 0, 1};
  const double values[] = {2, 1, 3};
  using long_rows = Eigen::SparseMatrix<double, Eigen::RowMajor, std::int64_t>;
  CHECK(gives(LATER(matmul(Eigen::Map<const long_rows>(2, 3, 3, starts, unsorted, values), x)), {201, 30}));
}

TEST_CASE("a sparse matrix reaches an auto parameter as it is, and is not copied") {
  const sparse_columns a = two_by_three();
  const Eigen::Vector3d x{1, 10, 100};
  const auto f = dyn::compile(
      [](const auto& matrix, auto v) { return matmul(matrix, v + 1) + matrix.rows(); }, {.fullgraph = true});
  for (int call = 0; call < 3; ++call) CHECK(holds(f(a, x), {206, 35}));
  CHECK(f.stats().bytes_copied == 0);
}

TEST_CASE("a sparse product does not depend on the number of threads") {
  // Its first rows lie near the diagonal, so that threads skip them, and the others are scattered.
  constexpr int size = 3000;
  std::mt19937 random(1);
  std::uniform_real_distribution<double> draw(0.5, 1);
  sparse_rows a(size, size);
  a.reserve(Eigen::VectorXi::Constant(size, 12));
  for (int i = 0; i < size; ++i) {
    for (int k = 0; k < 10; ++k) a.coeffRef(i, (i + (i < 2000 ? k : k * k * 31)) % size) = draw(random);
  }
  dyn::detail::shareable_cycles += dyn::detail::first_team_cycles;
  for (const int width : {1, 23}) {
    const Eigen::MatrixXd x = Eigen::MatrixXd::Random(size, width).cwiseAbs();
    const auto check = [&](const auto& matrix) {
      const Eigen::MatrixXd wanted = matrix * x;
      const auto on = [&](int threads) -> doubles {
        const dyn::num_threads team(threads);
        return matmul(matrix, dyn::borrow(x));
      };
      const numbers alone = values_of(on(1));
      CHECK(holds(dyn::borrow(wanted), {size, width}, alone, 1e-14));
      for (const int threads : {2, 5}) CHECK(holds(on(threads), {size, width}, alone));
    };
    check(a);
    check(a.transpose());
  }
}

TEST_CASE("a sparse product sees its matrix as it is when matmul is called, in every call") {
  sparse_columns a = two_by_three();
  const doubles x{1, 10, 100};
  bool changes = false;
  const auto f = dyn::compile(body([&]() -> dyn::any_tensor {
                                const doubles first = matmul(a, x);
                                if (changes) a = sparse_columns(2, 3);
                                const doubles second = matmul(*std::make_unique<sparse_columns>(a), x);
                                return first + second;
                              }),
                              {.fullgraph = true});
  for (int call = 0; call < 4; ++call) CHECK(holds(f(), {402, 60}));
  changes = true;
  CHECK(holds(f(), {201, 30}));
}

TEST_CASE("a backward pass and an exported graph outlive their sparse matrix") {
  auto a = std::make_unique<sparse_columns>(two_by_three());
  doubles x{1, 10, 100};
  const auto product = [&](const doubles& v) -> doubles { return matmul(*a, v); };
  const auto exported = dyn::export_graph(product, x);
  const doubles plain = product(x.set_requires_grad(true)), compiled = dyn::compile(product)(x);
  a->coeffRef(0, 0) = 50;
  a.reset();
  for (const doubles& y : {plain, compiled}) y.backward(doubles{1, 10});
  CHECK(holds(x.grad(), {2, 60, 4}));
  CHECK(holds(exported(doubles{1, 1, 1}), {3, 3}));
}

TEST_CASE("the products of a sparse_matrix end no graph") {
  const sparse_columns a = two_by_three();
  const dyn::sparse_matrix<double> copy(a);
  const doubles x{1, 10, 100};
  CHECK(dyn::explain(body(LATER(matmul(copy, x + 1) + 1))).graphs.size() == 1);
  const dyn::report in_place = dyn::explain(body(LATER(matmul(a, x + 1) + 1)));
  CHECK(in_place.graphs.size() == 2);
  CHECK(in_place.breaks.empty());
}

TEST_CASE("a long loop can multiply by a sparse matrix") {
  sparse_rows shift(3, 3);
  for (int i = 0; i < 3; ++i) shift.insert((i + 1) % 3, i) = 1;
  const dyn::sparse_matrix<double> copy(shift);
  for (const bool in_place : {true, false}) {
    const auto turn = [&](const doubles& v) -> doubles {
      return in_place ? matmul(shift, v) : matmul(copy, v);
    };
    CHECK(gives(LATER(dyn::for_loop(40, turn, doubles{1, 2, 3})), {3, 1, 2}));
  }
}

TEST_CASE("a sparse product refuses operands that do not fit, and arrays that are no matrix") {
  const sparse_columns a = two_by_three();
  const doubles x{1, 10, 100}, y{1, 10};
  CHECK(refuses<dyn::shape_error>(LATER(matmul(a, y)), {"matmul: ", "[2, 3] and [2]"}));
  CHECK(refuses<dyn::shape_error>(LATER(matmul(a, dyn::ones<double>({2, 3, 1}))), {"[2, 3, 1]", "vmap"}));
  CHECK(refuses(LATER(matmul(a, dyn::any_tensor(floats{1, 2, 3}))), {"float32", "float64"}));

  const double values[] = {1, 1, 1};
  const auto check = [&](const std::vector<int>& starts, const std::vector<int>& indices) {
    const Eigen::Map<const sparse_rows> bad(2, 3, 3, starts.data(), indices.data(), values);
    CHECK(refuses<dyn::index_error>(LATER(matmul(bad, x)), {"out of range"}));
    CHECK(refuses<dyn::index_error>(LATER(matmul(bad.transpose(), y)), {"out of range"}));
    CHECK(throws<dyn::index_error>([&] { const dyn::sparse_matrix<double> copy(bad); }, {"out of range"}));
  };
  check({0, 2, 3}, {0, 3, 1});
  check({0, 2, 3}, {0, -1, 1});
  check({-1, 2, 3}, {0, 1, 2});
  check({0, 9, 3}, {0, 1, 2});
}

}  // namespace
}  // namespace expect
