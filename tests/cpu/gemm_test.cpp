// The matrix product on each of its paths: against long double, and the same bits however it is run.
#include "support/expect.hpp"

namespace {

using namespace expect;
using dyn::any_tensor;
using dyn::detail::extents;

enum class lying { by_rows, by_columns, stepped };

/// Values from -1 to 1 that `T` holds, or small integers. The last two dimensions lie in memory as `how`
/// says.
template <class T>
dyn::tensor<T> scattered(const dyn::shape& sizes, lying how = lying::by_rows) {
  static std::uint32_t state = 1;
  extents stored = extents_of(sizes);
  const std::size_t last = stored.size() - 1;
  if (how == lying::by_columns) std::swap(stored[last], stored[last - 1]);
  if (how == lying::stepped) stored[last] = stored[last] * 2;
  std::vector<T> values(static_cast<std::size_t>(dyn::detail::volume(stored)));
  for (T& value : values) {
    state = state * 1664525 + 1013904223;
    value = std::integral<T> ? static_cast<T>(static_cast<int>(state >> 28) - 8)
                             : static_cast<T>(static_cast<float>(state >> 8) * 0x1p-23F - 1);
  }
  dyn::tensor<T> t = dyn::from(values, dyn::shape(stored));
  if (how == lying::by_columns) return dyn::transpose(t, -1, -2);
  if (how == lying::stepped)
    return flip(transpose(transpose(t, 0, -1)[dyn::slice(0, dyn::end, 2)], 0, -1), -2);
  return t;
}

/// Whether `c` is `a b + bias`, within `epsilon` of the size of the terms. An operand of rank 2 is shared.
verdict is_product(const any_tensor& c, const any_tensor& a, const any_tensor& b, double epsilon,
                   const numbers& bias = {}) {
  const numbers x = values_of(a), y = values_of(b), z = values_of(c);
  const auto m = static_cast<std::size_t>(a.size(-2)), k = static_cast<std::size_t>(a.size(-1));
  const auto n = static_cast<std::size_t>(b.size(-1));
  for (std::size_t at = 0; at < z.size(); ++at) {
    const long double* row = x.data() + at / n * k % std::max<std::size_t>(x.size(), 1);
    const long double* column = y.data() + (k == 0 ? 0 : at / (m * n) * k * n % y.size() + at % n);
    long double sum = bias.empty() ? 0 : bias[at % n], size = std::abs(sum);
    for (std::size_t q = 0; q < k; ++q) {
      sum += row[q] * column[q * n];
      size += std::abs(row[q] * column[q * n]);
    }
    if (!(std::abs(z[at] - sum) <= epsilon * size))
      return {dyn::detail::join({"element ", at, " is ", z[at], ", not ", sum})};
  }
  return {};
}

struct product_sizes {
  int m, k, n;
};

// Every path, every height of tile, parts of packets, and more than one block each way.
constexpr product_sizes awkward[] = {{1, 1, 1},   {1, 9001, 1}, {1, 9, 4109}, {70, 37, 1},   {2, 67, 13},
                                     {45, 99, 3}, {5, 100, 70}, {6, 131, 9},  {300, 3, 3},   {4, 4, 4},
                                     {9, 16, 2},  {3, 0, 40},   {7, 20, 33},  {11, 45, 150}, {13, 5, 100},
                                     {8, 17, 16}, {50, 30, 49}, {101, 9, 21}, {17, 530, 19}, {7, 260, 300},
                                     {13, 7, 11}, {3, 3, 1403}, {70, 4, 131}, {277, 6, 24},  {140, 21, 80}};

TEST_CASE_TEMPLATE("matmul and linear are right at awkward sizes and strides", T, float, double, dyn::half,
                   dyn::bfloat16, std::int32_t) {
  const double epsilon = std::integral<T> ? 0 : sizeof(T) == 2 ? 0x1p-8 : sizeof(T) == 4 ? 0x1p-21 : 0x1p-50;
  for (const product_sizes s : awkward) {
    for (const lying left : {lying::by_rows, lying::by_columns, lying::stepped}) {
      for (const lying right : {lying::by_rows, lying::by_columns, lying::stepped}) {
        if ((s.m * s.k * s.n > 50000 || !std::same_as<T, float>) && left != right && s.k != 37) continue;
        INFO(s.m, " by ", s.k, " by ", s.n, ", layouts ", left, " and ", right);
        const dyn::tensor<T> a = scattered<T>({s.m, s.k}, left), b = scattered<T>({s.k, s.n}, right);
        const dyn::tensor<T> bias = scattered<T>({s.n});
        if (left == right)
          CHECK(is_product(linear(a, transpose(b, 0, 1), bias), a, b, epsilon, values_of(bias)));
        else
          CHECK(is_product(matmul(a, b), a, b, epsilon));
      }
    }
  }
}

TEST_CASE("batches are right, whether or not they fold into rows") {
  for (const product_sizes s :
       {product_sizes{1, 40, 30}, {3, 3, 3}, {2, 4, 1}, {7, 9, 11}, {70, 2, 2}, {20, 35, 1}, {9, 40, 37}}) {
    for (const lying how : {lying::by_rows, lying::by_columns, lying::stepped}) {
      INFO(s.m, " by ", s.k, " by ", s.n, ", layout ", how);
      const floats a = scattered<float>({2, 5, s.m, s.k}, how), b = scattered<float>({2, 5, s.k, s.n}, how);
      const floats turned = transpose(scattered<float>({5, 2, s.m, s.k}, how), 0, 1);
      for (const floats& left : {a, turned, floats(a[0][0])}) {
        for (const floats& right : {b, floats(b[0]), floats(b[0][0])})
          CHECK(is_product(matmul(left, right), left, right, 0x1p-21));
      }
    }
  }
}

TEST_CASE("a product has the same bits on any number of threads, packed or not") {
  for (const product_sizes s : {product_sizes{1, 500, 2003},
                                {4, 500, 900},
                                {10, 450, 300},
                                {130, 400, 90},
                                {290, 530, 40},
                                {9000, 5, 4}}) {
    for (const lying how : {lying::by_rows, lying::by_columns}) {
      INFO(s.m, " by ", s.k, " by ", s.n, ", layout ", how);
      const floats a = scattered<float>({s.m, s.k}), b = scattered<float>({s.k, s.n}, how);
      const auto on = [&](int threads) {
        const dyn::num_threads limit(threads);
        return matmul(a, b).to_vector();
      };
      dyn::set_weight_packing(false);
      const std::vector<float> expected = on(1);
      for (const int threads : {2, 3, 6}) CHECK((on(threads) == expected));
      dyn::set_weight_packing(true);
      for (const int threads : {2, 3, 1, 6}) CHECK((on(threads) == expected));
    }
  }
}

TEST_CASE("thin products read the packed copy of a mapped weight, and give the same bits") {
  namespace detail = dyn::detail;
  for (const product_sizes s : {product_sizes{1, 77, 213}, {2, 131, 70}, {6, 101, 25}, {1, 8300, 19}}) {
    for (const lying how : {lying::by_rows, lying::by_columns}) {
      INFO(s.m, " by ", s.k, " by ", s.n, ", layout ", how);
      const floats a = scattered<float>({s.m, s.k}), owned = scattered<float>({s.k, s.n}, how);
      const detail::tensor_data& data = detail::access::data(owned);
      auto file = detail::storage::wrap(data.buffer->data, detail::storage::ownership::mapped);
      const auto b = detail::access::wrap<floats>(detail::make_tensor(data.type, data.view, std::move(file)));
      const std::vector<float> expected = matmul(a, b).to_vector();
      for (int use = 0; use < 2; ++use) matmul(scattered<float>({7, s.k}), b);
      std::fill_n(reinterpret_cast<float*>(data.buffer->data), s.k * s.n, not_a_number);
      CHECK((matmul(a, b).to_vector() == expected));
    }
  }
}

TEST_CASE("a large term does not swallow all the small ones after it") {
  // One running sum would lose each 1 beside 2^25. Only those in the first partial sum may be lost.
  floats column = dyn::ones({2000, 1});
  column.set({0, 0}, 0x1p25F);
  for (const std::int64_t rows : {1, 3, 20}) {
    const floats b = column * dyn::ones({2000, 150});
    for (int use = 0; use < 2; ++use) {
      for (const float sum : matmul(dyn::ones({rows, 2000}), b).to_vector()) REQUIRE(sum > 0x1p25F + 1700);
    }
  }
}

TEST_CASE("a very deep product does not drift") {
  // One chain of additions would be off by 1e-3 or more. The depths take an odd and an even number of pieces.
  for (const std::int64_t k : {300000, 305001}) {
    const floats column = dyn::full<float>({k, 1}, 0.1F), wide = expand(floats{1, 2, 3, 4, 5, 6, 7}, {k, 7});
    const double sum = static_cast<double>(k) * 0.1F;
    for (const std::int64_t rows : {1, 9}) {
      const floats a = expand(transpose(column, 0, 1), {rows, k});
      numbers wanted;
      for (std::int64_t at = 0; at < 7 * rows; ++at) wanted.push_back(static_cast<double>(at % 7 + 1) * sum);
      CHECK(gives(LATER(matmul(a, wide)), {rows, 7}, wanted, 2e-4));
      for (long double& value : wanted) value = -(value + 5000);
      CHECK(gives(LATER(-linear(a, transpose(wide, 0, 1), floats{5000})), {rows, 7}, wanted, 2e-4));
    }
  }
}

TEST_CASE("a very deep product takes each term once, whether threads split its depth or its result") {
  const doubles a = scattered<double>({3, 40001}, lying::by_columns), b = scattered<double>({40001, 5});
  const doubles bias = scattered<double>({5});
  CHECK(is_product(linear(a, transpose(b, 0, 1), bias), a, b, 0x1p-50, values_of(bias)));
  // In a batch, the depth is split in the same places, but the pieces are computed one after another.
  const doubles twice = expand(b, {2, 40001, 5}), both = dyn::stack({a, a});
  CHECK(holds(matmul(both, twice * 1)[1], {3, 5}, values_of(matmul(a, b))));
}

TEST_CASE("an infinity stays in its own row and column") {
  floats a = dyn::ones({7, 19}), b = dyn::ones({19, 11});
  a.set({6, 18}, inf);
  b.set({0, 10}, inf);
  numbers wanted(77, 19);
  for (std::size_t at = 0; at < wanted.size(); ++at) wanted[at] = at / 11 == 6 || at % 11 == 10 ? inf : 19;
  CHECK(holds(matmul(a, b), {7, 11}, wanted));
}

TEST_CASE("a product's gradients lie in memory as its operands do") {
  const auto is_by_rows = [](const floats& t) { return dyn::detail::access::data(t).view.strides[1] == 1; };
  const floats x = scattered<float>({2, 9, 20});
  for (const lying how : {lying::by_rows, lying::by_columns}) {
    const floats weight = scattered<float>({30, 20}, how);
    const std::function<floats(const floats&)> losses[] = {
        [&](const floats& w) { return sum(linear(x, w)); },
        [&](const floats& w) { return sum(matmul(x, transpose(w, 0, 1))); }};
    for (const auto& loss : losses) {
      const body gradient = LATER(dyn::grad(loss)(weight));
      CHECK(is_by_rows(gradient().as<float>()) == (how == lying::by_rows));
      CHECK(is_by_rows(dyn::compile(gradient)().as<float>()) == (how == lying::by_rows));
    }
  }
}

TEST_CASE("linear rounds its input and weight under autocast, and not its bias") {
  const floats x{{257, 1}}, w{{1, 259}}, bias{257};
  const dyn::autocast narrow;
  CHECK(gives(LATER(linear(x, w, bias)), {1, 1}, {256 + 260 + 257}));
}

TEST_CASE("linear refuses shapes that do not fit") {
  const floats x = counting({2, 3}), w = counting({4, 3});
  CHECK(refuses<dyn::shape_error>(LATER(linear(x, counting({3, 4}))), {"linear", "[2, 3]", "[3, 4]"}));
  CHECK(refuses<dyn::shape_error>(LATER(linear(x, counting({1, 4, 3}))), {"linear", "[1, 4, 3]"}));
  CHECK(refuses<dyn::shape_error>(LATER(linear(x, w, counting({3}))), {"linear", "bias [3]", "[2, 4]"}));
}

}  // namespace
