// Code on Eigen's matrices keeps its meaning, or is refused.
#include "support/expect.hpp"

namespace {

using namespace expect;
using dyn::slice;

template <class Array>
using parameter_for = dyn::detail::passed<Array>;
template <class A, class B>
constexpr bool multiplies = requires(A a, B b) { std::move(a) * b; };
template <class A, class B>
constexpr bool multiplies_in_place = requires(A a, B b) { a *= b; };

TEST_CASE("* does not compile where Eigen would take a matrix product, and does everywhere else") {
  const auto check = [](auto a, auto v, auto r, auto fixed, auto array, const floats& declared) {
    const auto refused = []<class A, class B>(const A&, const B&) { return !multiplies<A, B>; };
    const auto named = a + a;
    CHECK((refused(a, a) && refused(a, v) && refused(r, a) && refused(r, v) && refused(v, r)));
    CHECK((refused(fixed, fixed) && refused(a, fixed) && refused(-fixed, fixed[0])));
    CHECK((refused(named, a) && refused(2 * named, named) && refused(a / sum(a), a)));
    CHECK((refused(transpose(a, 0, 1), a) && refused(matmul(a, a), a) && refused(r, matmul(a, v))));
    CHECK((refused(dyn::cast<double>(a), a) && refused(mul(a, a), a)));
    CHECK((refused(a[0], v) && refused(a[slice(0, 1)], a) && refused(a, a.index({slice(), 1}))));
    CHECK((refused(named.index({slice(), slice(0, 1)}), a) && refused(a.index({0, slice()}), a)));
    CHECK((refused(reshape(a, {1, 4}), a) && refused(a, select(a, 1, 0)) && refused(a, diagonal(a))));
    CHECK(!multiplies_in_place<decltype(a), decltype(a)>);
    CHECK(!multiplies_in_place<decltype(fixed), decltype(fixed)>);

    CHECK(holds(mul(a, a), {2, 2}, {1, 4, 9, 16}));
    CHECK(holds(a * declared, {2, 2}, {1, 4, 9, 16}));
    CHECK(holds(array * array, {2, 2}, {1, 4, 9, 16}));
    CHECK(holds(v * v, {25, 36}));
    CHECK(holds(reshape(v, {2, 1}) * a, {2, 2}, {5, 10, 18, 24}));
    CHECK(holds(a[0] * a[1], {3, 8}));
    CHECK(holds(sum(a) * a, {2, 2}, {10, 20, 30, 40}));
    CHECK(holds(a.index({1, std::int64_t{0}}) * a, {2, 2}, {3, 6, 9, 12}));
    CHECK(holds(v[0] * fixed, {2, 2}, {5, 10, 15, 20}));
    CHECK(holds((a > 2) * a, {2, 2}, {0, 0, 3, 4}));
    CHECK(holds(matmul(a, declared[0]) * v, {25, 66}));
    a *= 2;
    v *= v;
    CHECK(holds(matmul(a, v), {194, 438}));
  };
  const Eigen::MatrixXf m{{1, 2}, {3, 4}};
  const Eigen::VectorXf v{{5, 6}};
  dyn::compile(check)(m, v, v.transpose(), Eigen::Matrix2f(m), m.array(), m);

  using lazy = parameter_for<decltype(m + m)>;
  using block = parameter_for<decltype(m.topRows(1))>;
  using fixed_array = parameter_for<Eigen::Array22f>;
  CHECK((!multiplies<lazy, block> && multiplies<fixed_array, fixed_array>));
}

TEST_CASE("an Eigen matrix argument still refuses * through grad, export and control flow") {
  const Eigen::MatrixXf m{{1, 2}, {3, 4}};
  const auto total = [](auto a) {
    CHECK(!multiplies<decltype(a), decltype(a)>);
    return sum(a);
  };
  CHECK(holds(dyn::grad(total)(m), {2, 2}, {1, 1, 1, 1}));
  CHECK(holds(dyn::compile(dyn::grad(total))(m), {2, 2}, {1, 1, 1, 1}));
  CHECK(dyn::export_graph(total, m)(m).item() == 10);
  CHECK(dyn::compile([&](auto a) { return dyn::cond(sum(a) > 0, total, total, a); })(m).item() == 10);
}

TEST_CASE("the parameter for a matrix is used as any tensor is") {
  const auto f = dyn::compile([](auto a, bool shifts) {
    static_assert(dyn::static_graph<decltype(a + a)>::size == 1);
    decltype(a) doubled = a + a;
    a = shifts ? doubled + 1 : doubled;
    a = shifts ? a : floats(a);
    a.set({0, 0}, 0);
    return a;
  });
  const Eigen::MatrixXf m{{1, 2}};
  static_assert(std::same_as<decltype(f(m, true)), floats>);
  CHECK(holds(f(m, true), {1, 2}, {0, 5}));
  CHECK(holds(f(m, false), {1, 2}, {0, 4}));
}

TEST_CASE("a matrix of one column is not broadcast against a vector") {
  const Eigen::MatrixXf column{{0}, {1}, {2}};
  const Eigen::VectorXf vector = Eigen::VectorXf::Ones(3);
  const auto refused = [&](auto fn, const auto& a, const auto& b) {
    return throws<dyn::shape_error>([&] { dyn::compile(fn)(a, b); }, {"one column", "[3, 1]", "unsqueeze"});
  };
  const auto difference = [](auto a, auto b) { return a - b; };
  CHECK(refused(difference, column, vector));
  CHECK(refused(difference, vector, column));
  CHECK(refused(difference, column.array(), vector.array()));
  CHECK(refused(difference, column, std::vector<float>(3)));
  CHECK(refused([](auto a, auto b) { return matmul(a, floats{{2}}) + 1 > b; }, column, vector));
  CHECK(refused([](auto a, auto b) { return where(b > 0, a, 0); }, column, vector));
  CHECK(refused([](auto a, auto b) { return mse_loss(a, b); }, column, vector));

  CHECK(holds(dyn::compile([](auto a, auto b) { return a - unsqueeze(b, 1); })(column, vector), {3, 1},
              {-1, 0, 1}));
  CHECK(dyn::compile([](auto a, auto b) { return a - unsqueeze(b, 0); })(column, vector).shape() ==
        dyn::shape{3, 3});
  CHECK(holds(dyn::compile([](auto a) { return a - mean(a, 0); })(column), {3, 1}, {-1, 0, 1}));
}

TEST_CASE("std::ref passes an array whose scalar dyn lacks") {
  const Eigen::ArrayXcf z = Eigen::ArrayXcf::Constant(2, {3, 4});
  CHECK(holds(dyn::compile([](const auto& x) { return dyn::from(x.imag()); })(std::ref(z)), {4, 4}));
}

}  // namespace
