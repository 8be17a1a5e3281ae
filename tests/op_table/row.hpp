// A row of the op table as generate.py writes it. There are thousands of these functions, so they do little.
#pragma once

#include <cstddef>
#include <dyn/tensor/tensor.hpp>
#include <span>
#include <vector>

namespace op_table {

using tensors = std::vector<dyn::any_tensor>;
using row_function = void (*)(const tensors& in, tensors& out);

/// table.py explains the options.
struct row {
  row_function in_type[dyn::detail::dtype_count];  // by dyn::dtype; null where the type does not apply
  std::span<const char* const> samples;
  double tol;
  bool grad;
  int order;
  bool breaks;
  bool random;
  const char* label;
};

void check_values(const row& r);
void check_gradients(const row& r);
void check_transforms(const row& r);
/// Checks the row's values, gradients and transforms.
void check(const row& r);

/// The rows of every area that is linked in.
inline std::vector<const row*>& all_rows() {
  static std::vector<const row*> rows;
  return rows;
}

inline bool enrol(std::initializer_list<const row*> rows) {
  all_rows().insert(all_rows().end(), rows);
  return true;
}

template <class T>
[[gnu::noinline]] dyn::tensor<T> input(const tensors& in, std::size_t k) {
  return in[k].as<T>();
}

template <class T>
[[gnu::noinline]] void append(tensors& out, const dyn::tensor<T>& result) {
  out.emplace_back(result);
}

template <class... X>
tensors several(const X&... results) {
  return {dyn::any_tensor(results)...};
}

/// Takes a tensor, a vector of them, or a struct of `Count`.
template <std::size_t Count, class X>
void collect(tensors& out, const X& value) {
  if constexpr (dyn::detail::tensor_like<X>) {
    append<typename X::value_type>(out, value);
  } else if constexpr (dyn::detail::erased<X>) {
    out.push_back(value);
  } else if constexpr (requires { value.begin(); }) {
    for (const auto& each : value) out.emplace_back(each);
  } else if constexpr (Count == 2) {
    const auto& [first, second] = value;
    out = several(first, second);
  } else {
    const auto& [first, second, third] = value;
    out = several(first, second, third);
  }
}

}  // namespace op_table
