// Complex tensors as values, arguments and results. The op table checks the ops' values and gradients.
#include "support/expect.hpp"

namespace {

using namespace expect;
using namespace std::complex_literals;
using number = std::complex<double>;
using complexes = dyn::tensor<number>;
using list = std::vector<number>;

TEST_CASE("complex: a tensor is made, read, printed and changed as a real one is") {
  complexes z{{1, 2.0 + 3i}, {-1i, 4}};
  CHECK(z.shape() == dyn::shape{2, 2});
  CHECK(z.dtype() == dyn::dtype::complex128);
  CHECK(z.index({0, 1}).item() == 2.0 + 3i);
  CHECK(holds(imag(z), {2, 2}, {0, 3, -1, 0}));
  CHECK(dyn::to_eigen(z)(1, 0) == -1i);
  CHECK(printed(z[0]) == "tensor([1+0i, 2+3i], complex128)");
  const complexes before = z;
  z.set({0}, 1i);
  z *= 1i;
  z += 1;
  CHECK(z.to_vector() == list{0, 0, 2, 1.0 + 4i});
  CHECK(before.to_vector() == list{1, 2.0 + 3i, -1i, 4});
  CHECK(complexes().to_vector().empty());
  CHECK(throws<dyn::shape_error>([&] { z.item(); }, {"one element", "[2, 2]"}));
  CHECK(throws<dyn::shape_error>([&] { z += dyn::zeros<number>({3, 1, 1}); }, {"[3, 2, 2]"}));
  CHECK(throws<dyn::shape_error>([] { view_as_complex(doubles{1, 2, 3}); }, {"end with a 2"}));
  CHECK(holds(view_as_real(before[0]), {2, 2}, {1, 0, 2, 3}));
}

TEST_CASE("complex: tensors decide the precision, and scalars only make the result complex") {
  using single = dyn::tensor<std::complex<float>>;
  static_assert(std::same_as<dyn::detail::common_part<single, double>, float>);
  static_assert(std::same_as<dyn::detail::common_part<single, longs>, float>);
  static_assert(std::same_as<dyn::detail::common_part<single, doubles>, double>);
  static_assert(std::same_as<dyn::detail::common_part<floats, number>, float>);
  static_assert(std::same_as<dyn::detail::common_part<dyn::tensor<dyn::half>, number>, float>);
  CHECK((doubles{1, 2} * 1i).to_vector() == list{1i, 2i});
  CHECK(holds(complexes{1, 1i} == 1i, {0, 1}));
}

TEST_CASE("complex: nothing overflows before its result does") {
  const complexes huge{1e308 + 1e308i}, tiny{3e-300 + 4e-300i};
  CHECK((huge / huge).item() == 1.0);
  CHECK(std::abs(reciprocal(tiny).item() / (0.12e300 - 0.16e300i) - 1.0) < 1e-15);
  CHECK(holds(abs(huge), {1}, {std::sqrt(2.0L) * 1e308L}, 1e-15));
  CHECK(holds(abs(tiny), {1}, {5e-300L}, 1e-15));
  CHECK(reciprocal(complexes{inf}).item() == 0.0);
  CHECK((complexes{1.0 - 1i} / complexes{0}).item() == number(inf, -inf));
  CHECK(sqrt(complexes{0, -4, number(-4, -0.0)}).to_vector() == list{0, 2i, -2i});
}

TEST_CASE("complex: a part that fits is right, though the magnitude overflows") {
  using single = std::complex<float>;
  using exact = std::complex<long double>;
  const auto one = [](single z) { return dyn::tensor<single>{z}; };
  const auto has_real_part = [](const dyn::tensor<single>& found, exact wanted) {
    return holds(real(found), {1}, {wanted.real()}, 1e-6);
  };
  const single huge(3e38F, 3e38F), divisor(2, 0.8F), steep(90, 1.5F);
  CHECK(has_real_part(log(one(huge)), std::log(exact(huge))));
  CHECK(has_real_part(one(huge) / one(divisor), exact(huge) / exact(divisor)));
  CHECK(has_real_part(exp(one(steep)), std::exp(exact(steep))));
  CHECK(has_real_part(cosh(one(steep)), std::cosh(exact(steep))));
  CHECK(has_real_part(sinh(one(-steep)), std::sinh(exact(-steep))));
}

TEST_CASE("complex: arrays are arguments and targets") {
  list values{1.0 + 1i, 2, 3i};
  const Eigen::ArrayXcd turns = Eigen::ArrayXcd::Constant(3, 1i);
  const auto f = dyn::compile([](auto z, auto w) { return z * w * w; }, {.fullgraph = true});
  const list wanted{-1.0 - 1i, -2, -3i};
  CHECK(f(values, turns).to_vector() == wanted);
  CHECK(f(values, -turns).to_vector() == wanted);
  CHECK(dyn::explain(f, values, turns).kernels == 1);
  const complexes copy = dyn::from(values), view = dyn::borrow(values);
  f.into(values, values, turns);
  CHECK(values == wanted);
  CHECK(view.to_vector() == wanted);
  CHECK(copy[2].item() == 3i);

  const Eigen::Matrix2cd matrix{{1, 2i}, {3, 4}};
  Eigen::MatrixXcd transposed;
  number corner;
  dyn::compile([](auto m) {
    return std::tuple(transpose(m, 0, 1), m.index({0, 1}));
  }).into(std::tie(transposed, corner), matrix);
  CHECK(transposed == matrix.transpose());
  CHECK(corner == 2i);
}

TEST_CASE("complex: an Eigen matrix of one column is not broadcast against a vector") {
  const Eigen::MatrixXcd column = Eigen::MatrixXcd::Ones(3, 1);
  const Eigen::VectorXcd vector = Eigen::VectorXcd::Ones(3);
  const auto added = dyn::compile([](auto a, auto b) { return a + b; });
  const auto joined = dyn::compile([](auto a, auto b) { return dyn::complex(real(a), real(b)); });
  const auto turned = dyn::compile([](auto a, auto b) { return dyn::polar(real(a), real(b)); });
  const auto mixed = dyn::compile([](auto a, auto b) { return real(a) - conj(b); });
  CHECK_THROWS_AS(added(column, vector), dyn::shape_error);
  CHECK_THROWS_AS(added(vector, column), dyn::shape_error);
  CHECK_THROWS_AS(joined(column, vector), dyn::shape_error);
  CHECK_THROWS_AS(turned(column, vector), dyn::shape_error);
  CHECK_THROWS_AS(mixed(column, vector), dyn::shape_error);
  CHECK(added(column, column).to_vector() == list{2, 2, 2});
}

TEST_CASE("complex: an any_tensor holds one, and refuses every op on it") {
  const dyn::any_tensor held = complexes{1, 2i};
  CHECK(held.dtype() == dyn::dtype::complex128);
  CHECK(held.shape() == dyn::shape{2});
  CHECK_FALSE(held.is_floating_point());
  CHECK(held.as<number>().to_vector() == list{1, 2i});
  CHECK(throws([&] { held.as<double>(); }, {"holds complex128"}));
  CHECK(refuses(LATER(flip(held, 0)), {"flip", "complex128", "as<std::complex<T>>()"}));
  CHECK(refuses(LATER(held[0]), {"complex128"}));
  CHECK(
      throws([&] { dyn::jvp([&](const doubles&) { return dyn::any_tensor(held); }, doubles{1}, doubles{1}); },
             {"complex128"}));
}

TEST_CASE("complex: gradients are PyTorch's, by each way of taking them") {
  const complexes z{3.0 + 4i, 0};
  const auto length = [](const complexes& w) { return sum(abs(w)); };
  const list wanted{0.6 + 0.8i, 0};
  CHECK(dyn::grad(length)(z).to_vector() == wanted);

  complexes leaf = z;
  leaf.set_requires_grad();
  length(leaf).backward();
  CHECK(leaf.grad().to_vector() == wanted);
  {
    const dyn::no_grad untracked;
    leaf -= leaf;
  }
  leaf.zero_grad();
  (leaf * 1i).backward(complexes{1, 1i});
  CHECK(leaf.grad().to_vector() == list{-1i, 1});

  const auto squared = [](const complexes& w) { return w * w; };
  CHECK(dyn::jvp(squared, z, complexes{1i, 1}).second.to_vector() == list{-8.0 + 6i, 0});
  CHECK(dyn::vjp(squared, z).second(complexes{1, 1}).to_vector() == list{6.0 - 8i, 0});
}

TEST_CASE("complex: custom ops and exports refuse a complex any_tensor") {
  const dyn::any_tensor z = complexes{1, 1i};
  const auto first = [](const auto& inputs) { return inputs[0]; };
  CHECK(throws<dyn::error>([&] { dyn::register_op("gives", {.kernel = first, .dtype = z.dtype()}); },
                           {"complex128"}));
  const dyn::custom_op op = dyn::register_op("takes_no_complex", {.kernel = first});
  CHECK(throws<dyn::error>([&] { op.call({z}); }, {"takes_no_complex", "complex128"}));
  CHECK(
      throws<dyn::error>([&] { dyn::export_graph([](dyn::any_tensor x) { return x; }, z); }, {"complex128"}));
}

TEST_CASE("complex: vmap, control flow and export carry both parts") {
  const complexes z{{1, 1i}, {2, 2i}};
  const auto total = [](const complexes& w) { return sum(w); };
  CHECK(dyn::vmap(total, -1)(z).to_vector() == list{3, 3i});

  const auto turned = [](const complexes& w) {
    return dyn::for_loop(3, [](const complexes& each) { return each * 1i; }, w);
  };
  const auto frozen = dyn::export_graph(turned, dyn::dynamic_dims(z[0], 0));
  CHECK(frozen.graph().inputs().size() == 2);
  CHECK(frozen(list{1, 2, 1i}).to_vector() == list{-1i, -2i, 1});

  const auto step = [](const complexes& carry, const complexes& row) {
    return std::pair(carry * row, carry);
  };
  CHECK(dyn::scan(step, z[0], z).first.to_vector() == list{2, -2i});
}

}  // namespace
