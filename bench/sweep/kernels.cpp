// Times each kind of kernel on matrices of many sizes, shapes, layouts and types, on one thread and on all.
#include <cmath>
#include <dyn/dyn.hpp>
#include <iostream>
#include <map>

#include "../machine.hpp"
#include "sweep.hpp"

namespace bench {
namespace {

using dyn::any_tensor;

enum class second_operand { none, alike, row, positions, weight };
constexpr std::int64_t weight_columns = 64;

template <class T>
struct kind {
  std::string_view name;
  second_operand second;
  dyn::tensor<T> (*function)(const dyn::tensor<T>& x, const any_tensor& y);
};

template <class T>
std::vector<kind<T>> kinds() {
  using enum second_operand;
  using tensor = dyn::tensor<T>;
  using other = const any_tensor&;
  return {
      {"pointwise", alike, [](const tensor& x, other y) -> tensor { return x * y.as<T>() + 1; }},
      {"math", none, [](const tensor& x, other) -> tensor { return exp(-x) * sin(x); }},
      {"broadcast", row, [](const tensor& x, other y) -> tensor { return x * y.as<T>() + 1; }},
      {"row_sums", none, [](const tensor& x, other) -> tensor { return sum(x, 1); }},
      {"column_sums", none, [](const tensor& x, other) -> tensor { return sum(x, 0); }},
      {"full_sum", none, [](const tensor& x, other) -> tensor { return sum(x); }},
      {"softmax", none, [](const tensor& x, other) -> tensor { return softmax(x, 1); }},
      {"stencil", none,
       [](const tensor& x, other) -> tensor {
         const dyn::slice early(0, -1), late(1, dyn::end);
         return x.index({late, early}) + x.index({early, late}) - x.index({late, late});
       }},
      {"cat", alike, [](const tensor& x, other y) -> tensor { return dyn::cat({x, y.as<T>()}, 1); }},
      {"gather", positions,
       [](const tensor& x, other y) -> tensor { return gather(x, 1, y.as<std::int64_t>()); }},
      {"scatter_add", positions,
       [](const tensor& x, other y) -> tensor { return scatter_add(x, 1, y.as<std::int64_t>(), x); }},
      {"cumsum", none, [](const tensor& x, other) -> tensor { return cumsum(x, 1); }},
      {"matmul", weight, [](const tensor& x, other y) -> tensor { return matmul(x, y.as<T>()); }},
  };
}

struct matrix_case {
  std::string_view series;
  std::int64_t rows, columns;
  bool transposed = false;
};

constexpr std::int64_t side = 1024, middling = side * side;

/// The first case is the one that the other shapes, layouts and types are compared with.
std::vector<matrix_case> cases(bool is_float, std::int64_t most_elements) {
  std::vector<matrix_case> all{{"shape", side, side}, {"shape", side - 1, side + 1}};
  for (const std::int64_t few : {1, 2, 3, 5, 8, 17, 33, 100}) {
    if (!is_float && few != 3 && few != 33) continue;
    all.push_back({"shape", middling / few, few});
    all.push_back({"shape", few, middling / few});
  }
  all.push_back({"shape", side, side, true});
  if (!is_float) return all;
  for (const std::int64_t few : {3, 33}) {
    all.push_back({"shape", middling / few, few, true});
    all.push_back({"shape", few, middling / few, true});
  }
  // The steps are finest where a second thread starts to pay.
  for (const std::int64_t n : {1, 3, 10, 32, 55, 77, 100, 141, 200, 283, 400, 566, 1000, 1778, 3162, 10000}) {
    if (n * n <= most_elements) all.push_back({"size", n, n});
  }
  return all;
}

double copy_seconds(std::int64_t traffic) {
  static std::map<int, double> per_byte;  // sizes within 9% of each other share a measurement
  const auto [known, is_new] = per_byte.try_emplace(static_cast<int>(8 * std::log2(traffic)));
  if (is_new) {
    parallel_copy copy(traffic);
    const int calls = static_cast<int>(std::clamp<std::int64_t>((16 << 20) / traffic, 1, 1000));
    double rounds[3];
    for (double& round : rounds) round = copy.seconds_per_call(calls);
    std::ranges::sort(rounds);
    known->second = rounds[1] / traffic;
  }
  return known->second * traffic;
}

/// Prints the rest of a case's line.
void time_case(const std::function<any_tensor()>& body, std::int64_t input_bytes, std::int64_t item_bytes,
               int rounds) {
  const auto function = dyn::compile(body);
  const std::int64_t traffic = input_bytes + function().numel() * item_bytes;
  const double once = seconds_of([&] { function(); });
  const int calls = std::max(1, static_cast<int>(1e-3 / once));
  std::vector<double> seconds[2];
  for (int round = 0; round < (once > 0.02 ? std::min(rounds, 3) : rounds); ++round) {
    for (const int limit : {0, 1}) {
      const dyn::num_threads threads(limit);
      // The untimed calls move the data to the caches of the threads that now work on it.
      for (int i = 0; once < 0.02 && i <= calls / 4; ++i) function();
      const double total = seconds_of([&] {
        for (int i = 0; i < calls; ++i) function();
      });
      seconds[limit].push_back(total / calls);
    }
  }
  for (const int limit : {0, 1}) {
    std::cout << (limit == 0 ? R"("all_threads": )" : R"("one_thread": )");
    for (const char* before = "["; const double each : seconds[limit])
      std::cout << std::exchange(before, ", ") << each;
    std::cout << "], ";
  }
  std::cout << R"("copy": )" << copy_seconds(traffic) << "}\n" << std::flush;
}

template <class T>
void sweep_type(const sweep_settings& settings, std::string_view type, double peak) {
  const std::vector<matrix_case> all = cases(std::same_as<T, float>, settings.most_elements);
  const std::int64_t most = std::max(2 * middling, all.back().rows * all.back().columns);
  const dyn::tensor<T> pools[] = {dyn::cast<T>(dyn::rand<float>({most})),
                                  dyn::cast<T>(dyn::rand<float>({most}))};
  for (const auto& [name, second, function] : kinds<T>()) {
    if (!settings.wants(name)) continue;
    for (const matrix_case& each : all) {
      const auto& [series, rows, columns, transposed] = each;
      // A single row or column has no interior for a stencil. With very long rows, the weight of a product
      // would be most of the work.
      if (series == "shape" && name == "stencil" && std::min(rows, columns) == 1) continue;
      if (second == second_operand::weight && columns > middling / 8) continue;
      const auto matrix = [&](int pool, bool by_columns) -> dyn::tensor<T> {
        const dyn::tensor<T> flat = narrow(pools[pool], 0, 0, each.rows * each.columns);
        if (by_columns) return transpose(reshape(flat, {each.columns, each.rows}), 0, 1);
        return reshape(flat, {each.rows, each.columns});
      };
      // Only `x` is transposed, so an op of two matrices meets both orders.
      const dyn::tensor<T> x = matrix(0, transposed);
      any_tensor y = dyn::tensor<T>();
      if (second == second_operand::alike) y = matrix(1, false);
      if (second == second_operand::row) y = dyn::tensor<T>(narrow(pools[1], 0, 0, columns));
      if (second == second_operand::positions) y = dyn::randint(columns, {rows, columns});
      if (second == second_operand::weight)
        y = dyn::tensor<T>(dyn::cast<T>(dyn::rand<float>({columns, weight_columns})));

      constexpr std::int64_t item = sizeof(T);
      const double flops = second == second_operand::weight ? 2.0 * x.numel() * weight_columns : 0;
      std::cout << R"({"kind": ")" << name << R"(", "series": ")" << series << R"(", "type": ")" << type
                << R"(", "rows": )" << rows << R"(, "columns": )" << columns << R"(, "transposed": )"
                << (transposed ? "true" : "false") << R"(, "arithmetic": )" << flops / peak << ", ";
      time_case([&, function = function]() -> any_tensor { return function(x, y); },
                x.numel() * item + y.numel() * (second == second_operand::positions ? 8 : item), item,
                settings.rounds);
    }
  }
}

}  // namespace

std::vector<std::string_view> kernel_kinds() {
  std::vector<std::string_view> names;
  for (const kind<float>& each : kinds<float>()) names.push_back(each.name);
  return names;
}

void sweep_kernels(const sweep_settings& settings) {
  if (std::ranges::none_of(kernel_kinds(), [&](std::string_view name) { return settings.wants(name); }))
    return;
  const double peak = std::max({peak_flops(), peak_flops(), peak_flops()});
  sweep_type<float>(settings, "float", peak);
  sweep_type<double>(settings, "double", peak / 2);
  sweep_type<dyn::bfloat16>(settings, "bfloat16", peak);
}

}  // namespace bench
