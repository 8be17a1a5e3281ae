// Writes a random body, runs it as each kind of loop or as an exported graph, and compares the bits with
// those that it gives without generated code.
#include "small_graphs.hpp"

#include <dyn/dyn.hpp>
#include <numeric>
#include <sstream>

#include "guarded_memory.hpp"
#include "program.hpp"

namespace fuzz {
namespace {

using tensors = std::vector<dyn::any_tensor>;
using longs = dyn::tensor<std::int64_t>;

/// Every value is a matrix, or a batch of them. The same dice give the same ops.
template <class T>
class body_writer {
  using matrix = dyn::tensor<T>;

 public:
  body_writer(dice d, std::vector<matrix> values, matrix table)
      : d_(d), values_(std::move(values)), table_(std::move(table)) {
    for (integer count = d_.one_in(20) ? 60 : d_.between(1, 10); count > 0; --count)
      values_.push_back(next());
  }

  /// A result with the shape of `like`, which stays small however many turns there are.
  matrix result_like(const matrix& like) {
    if (const matrix old = values_[d_.below(3)]; d_.one_in(5) && old.shape() == like.shape()) return old;
    const matrix value = fitted(recent(), like.size(-2), like.size(-1));
    return like * 0.5 + value / (1 + abs(value));
  }
  matrix output() { return recent(); }

 private:
  matrix recent() {
    const auto size = std::ssize(values_);
    return values_[size - 1 - d_.below(d_.one_in(2) ? 2 : size)];
  }
  matrix fitted(const matrix& x, integer rows, integer columns) {
    if (x.size(-2) == rows && x.size(-1) == columns) return x;
    return pad(x, {0, columns - x.size(-1), rows - x.size(-2), 0}, "constant", 0.25);
  }
  /// A recent value, fitted to these sizes and broadcast to the batch of `x`.
  matrix other(const matrix& x, integer rows, integer columns) {
    const matrix y = fitted(recent(), rows, columns);
    return y.rank() < x.rank() ? matrix(y + 0 * narrow(narrow(x, -1, 0, 1), -2, 0, 1)) : y;
  }

  matrix next() {
    const matrix x = recent();
    const integer rows = x.size(-2), columns = x.size(-1), axis = -1 - d_.below(2);
    const matrix y = fitted(recent(), d_.one_in(4) ? 1 : rows, d_.one_in(4) ? 1 : columns);
    using wider = std::conditional_t<std::same_as<T, float>, double, float>;
    switch (d_.below(22)) {
      case 0: return x + y;
      case 1: return x * y - 0.5;
      case 2: return where(x > y, x, y * y);
      case 3: return sin(x) * cos(y);
      case 4: return exp(-abs(x)) + log(1 + y * y);
      case 5: return dyn::cast<T>(dyn::cast<wider>(x) * 3) + dyn::cast<T>(dyn::cast<dyn::half>(y));
      case 6: return dyn::cast<T>(dyn::cast<std::int32_t>(x * 4) + dyn::cast<std::uint8_t>(y > 0));
      case 7: return transpose(x, -1, -2);
      case 8: return flip(x, axis);
      case 9: return roll(x, {d_.between(-2, 2)}, {axis});
      case 10: return narrow(x, axis, x.size(axis) / 2, (x.size(axis) + 1) / 2);
      case 11:
        return x.size(axis) < 4 ? matrix(dyn::cat({x, matrix(x * x)}, axis))
                                : matrix(pad(x, {1, -1}, "replicate"));
      case 12: return sum(x, axis, true);
      case 13: return mean(x * y, axis, true) + amax(x, -3 - axis, true);
      case 14: return x.rank() == 2 ? matrix(x * sum(x * y)) : matrix(softmax(x, axis));
      case 15:
      case 16: return matmul(x, fitted(recent(), columns, d_.between(1, d_.one_in(8) ? 12 : 4)));
      case 17: return with_corner(x, other(x, 1, 1));
      case 18: return looked_up(x);
      default: return solved(x);
    }
  }

  static matrix with_corner(matrix x, const matrix& corner) {
    if (corner.rank() != x.rank()) return x;
    std::vector<dyn::index_item> part(static_cast<std::size_t>(x.rank()), dyn::slice());
    part[part.size() - 2] = part[part.size() - 1] = dyn::slice(0, 1);
    return x.set(part, corner);
  }

  matrix looked_up(const matrix& x) const {
    const longs position = clamp(dyn::cast<std::int64_t>(x * 3), -3, 3) + 3;
    return squeeze(embedding(position, unsqueeze(table_, 1)), -1);
  }

  matrix solved(const matrix& x) {
    const integer rows = std::min<integer>(x.size(-2), 4);
    const matrix square = fitted(x, rows, rows), bounded = square / (1 + abs(square));
    const matrix a = matmul(bounded, transpose(bounded, -1, -2)) + 0.5 * dyn::eye<T>(rows) +
                     (d_.one_in(2) ? 0 : 1) * bounded;
    switch (d_.below(4)) {
      case 0: return unsqueeze(unsqueeze(dyn::linalg::det(a), -1), -1);
      case 1: return dyn::linalg::inv_ex(a).inverse;
      case 2: return dyn::linalg::cholesky_ex(a + 4 * dyn::eye<T>(rows), d_.one_in(2)).L;
      default:
        return d_.one_in(2) ? dyn::linalg::solve_ex(a, other(a, rows, 2)).result
                            : dyn::linalg::solve_ex(a, other(a, 2, rows), false).result;
    }
  }

  dice d_;
  std::vector<matrix> values_;
  matrix table_;
};

template <class T>
class small_case {
  using matrix = dyn::tensor<T>;

 public:
  explicit small_case(dice d) : d_(d) {
    constexpr integer lengths[] = {4, 8, 9, 17, 31, 32, 45, 100, 700};
    if (d_.one_in(2)) batch_.push_back(lengths[d_.below(std::size(lengths) - (d_.one_in(10) ? 0 : 1))]);
    if (!batch_.empty() && d_.one_in(6)) batch_.push_back(d_.between(17, 20));
    const integer rows = d_.between(1, 4), columns = d_.between(1, 4);
    inputs_ = {random({}, true, rows, columns), random({}, !d_.one_in(4), d_.one_in(2) ? rows : 1, columns),
               random({turns_}, !d_.one_in(4), d_.between(1, 3), d_.between(1, 3)),
               random({}, d_.one_in(3), d_.between(1, 4), columns), select(random({}, false, 1, 7), 0, 0)};
  }

  std::optional<std::string> run(small_tally& counts) {
    const auto body = [this](matrix a, matrix b, matrix xs, matrix w, matrix table) {
      return apply(a, b, xs, w, table);
    };
    const auto [a, b, xs, w, table] = inputs_;
    tensors found, expected;
    if (!d_.one_in(kind_ == 0 ? 4 : 2)) {
      const dyn::graph g = dyn::export_graph(body, a, b, xs, w, table).graph();
      const dyn::executor generated(g);
      for (int call = 0; call < 3; ++call) found = generated.run({a, b, xs, w, table});
      expected = dyn::executor(g, {.passes = {{"codegen", false}}}).run({a, b, xs, w, table});
      const dyn::execution_plan plan = generated.debug_state().plans.at(0);
      const bool has_loop = !plan.kernels.empty() && !plan.kernels.back().empty() &&
                            plan.kernels.back()[0].path.find("machine loop") != std::string::npos;
      counts.generated += plan.is_one_function || has_loop ? 1 : 0;
    } else {
      const auto generated = dyn::compile(body);
      for (int call = 0; call < 2; ++call) found = generated(a, b, xs, w, table);
      expected = dyn::compile(body, {.passes = {{"codegen", false}}})(a, b, xs, w, table);
      const std::vector<std::string> loops = dyn::explain(generated, a, b, xs, w, table).loops;
      counts.generated += !loops.empty() && loops[0].find("machine loop") != std::string::npos ? 1 : 0;
    }
    ++counts.programs;
    for (std::size_t k = 0; k < found.size(); ++k) {
      const std::vector<T> ours = found[k].as<T>().to_vector(), theirs = expected[k].as<T>().to_vector();
      if (found[k].shape() != expected[k].shape())
        return dyn::detail::join({"result ", k, " has another shape"});
      for (std::size_t i = 0; i < ours.size(); ++i) {
        if ((ours[i] == theirs[i] && std::signbit(ours[i]) == std::signbit(theirs[i])) ||
            (std::isnan(ours[i]) && std::isnan(theirs[i])))
          continue;
        return dyn::detail::join({"kind ", kind_, ", result ", k, ": element ", i, " is ", ours[i], ", not ",
                                  theirs[i], "\n", text_of(body)});
      }
    }
    return {};
  }

 private:
  std::string text_of(const auto& body) const {
    std::ostringstream text;
    text << std::apply([&](const auto&... inputs) { return dyn::export_graph(body, inputs...); }, inputs_)
                .graph();
    return text.str();
  }

  /// A random input that lies against a guard page, with its dimensions stored in any order.
  matrix random(std::vector<integer> sizes, bool has_batch, integer rows, integer columns) {
    static const guarded_memory memory[5];
    if (has_batch) sizes.insert(sizes.end(), batch_.begin(), batch_.end());
    sizes.insert(sizes.end(), {rows, columns});
    std::vector<integer> order(sizes.size()), stored, back(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    if (d_.one_in(2)) order = d_.permutation(std::ssize(sizes));
    std::size_t count = 1;
    for (const integer axis : order) {
      back[axis] = std::ssize(stored);
      count *= stored.emplace_back(sizes[axis]);
    }
    const std::span elements(reinterpret_cast<T*>(memory[arrays_++].room(count * sizeof(T), d_.one_in(2))),
                             count);
    for (T& element : elements) element = static_cast<T>(2 * d_.fraction());
    if (d_.one_in(40))
      elements[d_.below(std::ssize(elements))] = d_.one_in(2) ? T{1e12} : std::numeric_limits<T>::infinity();
    return permute(reshape(dyn::borrow(elements), dyn::shape(stored)), dyn::dims(back));
  }

  tensors apply(const matrix& a, const matrix& b, const matrix& xs, const matrix& w,
                const matrix& table) const {
    const auto turn = [&](const matrix& first, const matrix& second, const matrix& x) {
      // Every carried value must keep its shape, so one without the batch may read none that has it.
      body_writer<T> body(ops_, {first, second, x, w}, table);
      const matrix next = body.result_like(first);
      return std::tuple{next, second.rank() == first.rank() ? body.result_like(second) : matrix(cos(second)),
                        body.output()};
    };
    if (kind_ == 0) {
      const auto [first, second, output] = turn(a, b, xs[0]);
      return {first, second, output};
    }
    if (kind_ == 1) {
      const auto [first, second] = dyn::for_loop(
          turns_,
          [&](const longs& i, const matrix& p, const matrix& q) {
            const auto [next_p, next_q, unused] =
                turn(p, q, squeeze(index_select(xs, 0, unsqueeze(i, 0)), 0));
            return std::tuple{next_p, next_q};
          },
          a, b);
      return {first, second};
    }
    if (kind_ == 2) {
      const auto [first, second, count] =
          dyn::while_loop([&](const matrix&, const matrix&, const longs& i) { return i < turns_ + 20; },
                          [&](const matrix& p, const matrix& q, const longs& i) {
                            const auto [next_p, next_q, unused] = turn(p, q, xs[0]);
                            return std::tuple{next_p, next_q, longs(i + 1)};
                          },
                          a, b, dyn::zeros<std::int64_t>({}));
      return {first, second, dyn::cast<T>(count)};
    }
    const auto [last, outputs] = dyn::scan(
        [&](const std::tuple<matrix, matrix>& carry, const matrix& x) {
          const auto [next_p, next_q, output] = turn(std::get<0>(carry), std::get<1>(carry), x);
          return std::pair{std::tuple{next_p, next_q}, output};
        },
        std::tuple{a, b}, xs);
    return {std::get<0>(last), std::get<1>(last), outputs};
  }

  dice d_;
  dice ops_{d_.next()};
  integer kind_ = d_.below(5), turns_ = d_.between(33, 50);
  std::vector<integer> batch_;
  std::size_t arrays_ = 0;
  std::array<matrix, 5> inputs_;
};

}  // namespace

std::optional<std::string> try_small_graph(std::uint64_t seed, small_tally& counts) {
  dice d{seed};
  const bool is_single = d.one_in(2);
  const std::optional<std::string> problem =
      is_single ? small_case<float>(d).run(counts) : small_case<double>(d).run(counts);
  if (!problem) return {};
  return dyn::detail::join({"Small graph ", seed, ": ", *problem});
}

}  // namespace fuzz
