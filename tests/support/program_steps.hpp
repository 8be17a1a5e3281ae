// The steps of a random program, and what each means on tensors and on naive arrays.
#pragma once

#include <array>
#include <dyn/dyn.hpp>
#include <ostream>

#include "support/naive_array.hpp"

namespace random_program {

using naive::ints;
using tensor = dyn::tensor<float>;
inline constexpr int register_count = 8;
using tensors = std::array<tensor, register_count>;
using arrays = std::array<naive::array, register_count>;

// clang-format off
#define DYN_TEST_STEPS(X)                                                                          \
  X(add) X(sub) X(mul) X(maximum) X(where) X(statement) X(scale) X(sin) X(via_double) X(via_byte)  \
  X(divide) X(add_size) X(permute) X(flip) X(index) X(reshape) X(expand) X(unsqueeze) X(squeeze)                         \
  X(sum) X(amax) X(count) X(any) X(mean) X(var) X(softmax) X(layer_norm) X(matmul) X(cat)          \
  X(add_to) X(set) X(fill) X(full) X(ones) X(arange) X(rand) X(copy) X(drop) X(graph_break)
// clang-format on
#define DYN_TEST_ENUMERATOR(name) name,
#define DYN_TEST_NAME(name) #name,
enum class kind { DYN_TEST_STEPS(DYN_TEST_ENUMERATOR) };
inline constexpr const char* kind_names[] = {DYN_TEST_STEPS(DYN_TEST_NAME)};

inline bool is_binary(kind what) {
  return what <= kind::statement || (what >= kind::matmul && what <= kind::set);
}

/// `to = what(a, b)` on registers. An update has `to == a`, and any other such step consumes `a`.
struct step {
  kind what;
  int to = 0, a = 0, b = 0;
  ints list = {};  // axes or sizes; for an index, a start, a count and a step (0 drops it) for each dimension
  int number = 0;  // a scalar, an axis, or keepdim
};

inline std::ostream& operator<<(std::ostream& out, const step& s) {
  out << 'r' << s.to << " = " << kind_names[static_cast<int>(s.what)] << "(r" << s.a << ", r" << s.b << ", {";
  for (const std::int64_t value : s.list) out << value << ',';
  return out << "}, " << s.number << ')';
}

inline std::vector<dyn::index_item> index_items(const ints& list) {
  std::vector<dyn::index_item> items;
  for (std::size_t k = 0; k < list.size(); k += 3) {
    const std::int64_t start = list[k], stride = list[k + 2], stop = start + list[k + 1] * stride;
    if (stride == 0)
      items.emplace_back(start);
    else if (stop < 0)
      items.emplace_back(dyn::slice(start, dyn::end, stride));
    else
      items.emplace_back(dyn::slice(start, stop, stride));
  }
  return items;
}

inline naive::view indexed(const ints& sizes, const ints& list) {
  const naive::view whole = naive::row_major(sizes);
  naive::view part;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    const bool named = 3 * d < list.size();
    part.offset += named ? list[3 * d] * whole.strides[d] : 0;
    if (named && list[3 * d + 2] == 0) continue;
    part.sizes.push_back(named ? list[3 * d + 1] : sizes[d]);
    part.strides.push_back(whole.strides[d] * (named ? list[3 * d + 2] : 1));
  }
  return part;
}

inline tensor draw(const step& s) {
  dyn::generator source(static_cast<std::uint64_t>(s.number) + 100);
  return dyn::rand<float>(s.list, source);
}

inline tensor result_of(const step& s, tensors& r) {
  tensor b = is_binary(s.what) ? r[s.b] : tensor();
  tensor a = s.to == s.a ? std::move(r[s.a]) : r[s.a];
  const bool keepdim = s.number != 0;
  switch (s.what) {
    case kind::add: return std::move(a) + b;
    case kind::sub: return std::move(a) - b;
    case kind::mul: return std::move(a) * b;
    case kind::maximum: return dyn::maximum(std::move(a), b);
    case kind::where: return dyn::where(a > b, a, -b);
    case kind::statement: return abs(a - b) * 2 - (b + s.number);
    case kind::scale: return std::move(a) * s.number;
    case kind::sin: return sin(std::move(a));
    case kind::via_double: return dyn::cast<float>(dyn::cast<double>(a) + 1);
    case kind::via_byte: return dyn::cast<float>(dyn::cast<std::uint8_t>(dyn::cast<std::int32_t>(a)));
    case kind::divide: {  // an op that checks its divisor before the graph writes anything
      const dyn::tensor<std::int32_t> whole = dyn::cast<std::int32_t>(a);
      return dyn::cast<float>(dyn::div(whole, abs(whole - 2) + 1, "floor"));
    }
    case kind::add_size: return a + dyn::size_of(a, -1);
    case kind::permute: return dyn::permute(std::move(a), s.list);
    case kind::flip: return dyn::flip(std::move(a), s.list);
    case kind::index: return a.index(index_items(s.list));
    case kind::reshape: return dyn::reshape(std::move(a), s.list);
    case kind::expand: return dyn::expand(std::move(a), s.list);
    case kind::unsqueeze: return dyn::unsqueeze(std::move(a), s.number);
    case kind::squeeze: return dyn::squeeze(std::move(a));
    case kind::sum: return dyn::sum(std::move(a), s.list, keepdim);
    case kind::amax: return dyn::amax(std::move(a), s.list, keepdim);
    case kind::count: return dyn::cast<float>(dyn::sum(a > 0, s.list, keepdim));
    case kind::any: return dyn::cast<float>(dyn::any(a > 3, s.list, keepdim));
    case kind::mean: return dyn::mean(std::move(a), s.list, keepdim);
    case kind::var: return dyn::var(std::move(a), s.list, 0, keepdim);
    case kind::softmax: return dyn::softmax(std::move(a), s.list[0]);
    case kind::layer_norm: return dyn::layer_norm(a, {dyn::size_of(a, -1)}, {}, {}, 1);
    case kind::matmul: return dyn::matmul(std::move(a), b);
    case kind::cat: return dyn::cat({a, b}, s.number);
    case kind::add_to: return std::move(a += b);
    case kind::set: return std::move(a.set(index_items(s.list), std::move(b)));
    case kind::fill: return std::move(a.set(index_items(s.list), s.number));
    case kind::full: return dyn::full<float>(s.list, s.number);
    case kind::ones: return dyn::ones<float>(s.list);
    case kind::arange: return dyn::arange<float>(s.number, s.number + s.list[0]);
    case kind::rand: return draw(s);
    case kind::drop: return {};
    case kind::graph_break: dyn::graph_break(); return a;
    default: return a;
  }
}

inline void run(const std::vector<step>& steps, tensors& r) {
  for (const step& s : steps) r[s.to] = result_of(s, r);
}

/// The relative error of one step in float, generously.
inline constexpr double rounding = 1e-5;

inline naive::array with_error(naive::array a, double error) {
  a.error = error + rounding * a.largest() + 1e-30;
  return a;
}

/// The same for a step that is exact on integers, whose partial results reach `size`.
inline naive::array exact_unless(naive::array a, double error, double size) {
  if (error == 0 && size < 1 << 23) return a;
  return with_error(std::move(a), error + rounding * size);
}

inline naive::array expected_view(const step& s, naive::array a) {
  naive::view part = naive::row_major(a.sizes);
  const naive::view whole = part;
  switch (s.what) {
    case kind::permute:
      for (std::size_t d = 0; d < s.list.size(); ++d) {
        part.sizes[d] = whole.sizes[s.list[d]];
        part.strides[d] = whole.strides[s.list[d]];
      }
      return a.pick(part);
    case kind::flip:
      for (const std::int64_t d : s.list) {
        part.offset += (part.sizes[d] - 1) * part.strides[d];
        part.strides[d] *= -1;
      }
      return a.pick(part);
    case kind::index: return a.pick(indexed(a.sizes, s.list));
    case kind::expand: return a.expand(s.list);
    case kind::reshape: a.sizes = s.list; return a;
    case kind::unsqueeze: a.sizes.insert(a.sizes.begin() + s.number, 1); return a;
    default: std::erase(a.sizes, 1); return a;
  }
}

inline naive::array expected_reduction(const step& s, const naive::array& a) {
  using naive::map;
  const ints& axes = s.list;
  const double n = naive::folded_count(a, axes), size = a.largest(), error = a.error + rounding * size;
  switch (s.what) {
    case kind::sum: return exact_unless(naive::sum(a, axes), n * a.error, n * size);
    case kind::amax: return naive::amax(a, axes);
    case kind::count: return naive::sum(map(a, [](double x) { return x > 0; }), axes);
    case kind::any:
      return naive::fold(a, axes, 0, [](double found, double x) { return found != 0 || x > 3; });
    case kind::mean: return with_error(naive::mean(a, axes), error);
    case kind::var: return with_error(naive::variance(a, axes), 8 * error * (size + error));
    case kind::softmax: {
      const auto e = map(a, naive::amax(a, axes), [](double x, double top) { return std::exp(x - top); });
      return with_error(map(e, naive::sum(e, axes), std::divides()), 4 * error);
    }
    default: {
      const auto y = map(naive::centred(a, axes), naive::variance(a, axes),
                         [](double x, double v) { return x / std::sqrt(v + 1); });
      return with_error(y, 4 * error * (1 + y.largest()));
    }
  }
}

inline naive::array expected_product(const naive::array& a, const naive::array& b, double terms = 1) {
  const double x = a.largest(), y = b.largest();
  return exact_unless(naive::map(a, b, std::multiplies()), terms * (a.error * (y + b.error) + b.error * x),
                      terms * x * y);
}

inline naive::array expected(const step& s, const arrays& r) {
  using naive::map;
  const naive::array &a = r[s.a], &b = r[s.b];
  const naive::array number{{}, {static_cast<double>(s.number)}};
  if (s.what >= kind::permute && s.what <= kind::squeeze) return expected_view(s, a);
  if (s.what >= kind::sum && s.what <= kind::layer_norm) {
    const bool drops = s.what < kind::softmax && s.number == 0;
    return naive::without(expected_reduction(s, a), drops ? s.list : ints{});
  }
  const auto linear = [&](auto f) {
    return exact_unless(map(a, b, f), 3 * (a.error + b.error), 3 * (a.largest() + b.largest()) + 9);
  };
  naive::array result = a;
  switch (s.what) {
    case kind::add:
    case kind::add_to: return linear(std::plus());
    case kind::sub: return linear(std::minus());
    case kind::mul: return expected_product(a, b);
    case kind::maximum: return map(a, b, [](double x, double y) { return std::max(x, y); });
    case kind::where: return map(a, b, [](double x, double y) { return x > y ? x : -y; });
    case kind::statement:
      return linear([&](double x, double y) { return std::abs(x - y) * 2 - (y + s.number); });
    case kind::scale: return expected_product(a, number);
    case kind::sin: return with_error(map(a, [](double x) { return std::sin(x); }), a.error + rounding);
    case kind::via_double: return exact_unless(map(a, [](double x) { return x + 1; }), a.error, a.largest());
    case kind::via_byte: return map(a, [](double x) { return static_cast<int>(x) & 255; });
    case kind::divide: return map(a, [](double x) { return std::floor(x / (std::abs(x - 2) + 1)); });
    case kind::add_size:
      result = map(a, [&](double x) { return x + static_cast<double>(a.sizes.back()); });
      return exact_unless(result, a.error, result.largest());
    case kind::matmul:
      result.sizes.push_back(1);
      return naive::without(
          naive::sum(expected_product(result, b, static_cast<double>(b.sizes[0])), {a.rank() - 1}),
          {a.rank() - 1});
    case kind::cat: {
      result.sizes[s.number] += b.sizes[s.number];
      result.data.resize(naive::count(result.sizes));
      const ints strides = naive::row_major(result.sizes).strides;
      result.put({a.sizes, strides}, a);
      result.put({b.sizes, strides, a.sizes[s.number] * strides[s.number]}, b);
      return result;
    }
    case kind::set: result.put(indexed(a.sizes, s.list), b); return result;
    case kind::fill: result.put(indexed(a.sizes, s.list), number); return result;
    case kind::full: return number.expand(s.list);
    case kind::ones: return naive::array{{}, {1}}.expand(s.list);
    case kind::arange: return map(number.expand(s.list), [i = 0](double x) mutable { return x + i++; });
    case kind::rand: {
      const std::vector<float> drawn = draw(s).to_vector();
      return with_error({s.list, {drawn.begin(), drawn.end()}}, 0);
    }
    case kind::drop: return {};
    default: return result;
  }
}

}  // namespace random_program
