// The kinds of part that a checkpoint holds, and how each is laid out in the file.
//
// A part's keys are those of its `state_dict`, after the name of its kind: "model.up.weight". The second part
// of a kind is "model_2", and so on. A lone buffer or number has only that name.
#pragma once

#include <algorithm>
#include <dyn/nn/state_dict.hpp>
#include <map>
#include <string>

namespace dyn {

/// Texts by name, such as the batch size, that a run must share with the one that it continues.
using checkpoint_settings = std::map<std::string, std::string>;

namespace detail::io {

template <class Part>
constexpr std::string_view kind_of_part() {
  if constexpr (std::same_as<Part, generator>)
    return "generator";
  else if constexpr (std::is_arithmetic_v<Part>)
    return "number";
  else if constexpr (cell_like<Part>)
    return "tensor";
  else if constexpr (requires(const Part& part) { part.dyn_group_count(); })
    return "optimizer";
  else if constexpr (requires(const Part& part) { part.get_last_lr(); })
    return "scheduler";
  else
    return "model";
}

/// Names the parts in the order in which they come.
class part_names {
 public:
  template <class Part>
  std::string next() {
    constexpr std::string_view kind = kind_of_part<Part>();
    const int number = ++counts_[kind];
    return number == 1 ? std::string(kind) : join({kind, "_", number});
  }

 private:
  std::map<std::string_view, int> counts_;
};

inline std::string key_in_file(const std::string& part, const std::string& key) {
  return key.empty() ? part : part + "." + key;
}

/// The tensors of one part, by the keys that they have in its `state_dict`.
inline tensor_map state_of_part(const tensor_map& file, const std::string& part) {
  tensor_map state;
  for (const auto& [key, value] : file) {
    if (key == part) state[""] = value;
    if (key.starts_with(part + ".")) state[key.substr(part.size() + 1)] = value;
  }
  return state;
}

/// The element type in which a number is saved.
template <class Number>
using saved_number = std::conditional_t<std::integral<Number>, std::int64_t, double>;

template <class Part>
tensor_map state_to_save(const Part& part) {
  if constexpr (std::is_arithmetic_v<Part>) {
    static_assert(sizeof(Part) <= sizeof(double), "dyn: a checkpoint holds numbers of up to 64 bits");
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<saved_number<Part>>(part));
    return {{"", access::wrap<any_tensor>(scalar_tensor(dtype_of<saved_number<Part>>, bits))}};
  } else {
    return dyn::state_dict(part);
  }
}

// A file holds tensors in row-major order. A product or a sum may round differently in another, so a resumed
// run needs each tensor in the order that it had. The file's metadata lists the axes of those that differ,
// such as "10" for a column-major matrix.

inline std::string order_key(const std::string& tensor_key) { return "dyn.memory_order." + tensor_key; }

/// The axes from the slowest in memory to the fastest, as digits. Empty for row-major order.
inline std::string order_text(const any_tensor& value) {
  const dim_order order = memory_order(await_elements("save_checkpoint", access::data(value), {}).view);
  std::string digits;
  for (const std::uint8_t axis : order) digits += static_cast<char>('0' + axis);
  return std::is_sorted(digits.begin(), digits.end()) ? std::string() : digits;
}

inline any_tensor in_order(const any_tensor& value, const std::string& digits, const std::string& key) {
  dim_order order = row_major(static_cast<std::size_t>(value.rank()));
  const std::string_view axes = std::string_view("01234567").substr(0, order.size());
  if (!std::is_permutation(digits.begin(), digits.end(), axes.begin(), axes.end()))
    fail<format_error>({"the memory order of ", one_line(key), " does not list each of its axes once"});
  for (std::size_t k = 0; k < order.size(); ++k) order[k] = static_cast<std::uint8_t>(digits[k] - '0');
  const ref<tensor_data> elements = read_elements("load_checkpoint", access::data(value), {});
  return access::wrap<any_tensor>(copy_of(elements->elements(), order));
}

}  // namespace detail::io
}  // namespace dyn
