// Checks a saved state against the one that it is to replace, and converts its counters.
#pragma once

#include <dyn/core/any_tensor.hpp>
#include <dyn/core/floats.hpp>
#include <dyn/trace/dispatch.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dyn {

/// Tensors by name.
using tensor_map = std::map<std::string, any_tensor>;

/// The keys that did not match in a load that was not strict.
struct load_report {
  std::vector<std::string> missing_keys, unexpected_keys;
};

namespace detail {

/// The element as an integer, unless it has a fraction or is out of range.
template <class T>
std::optional<std::int64_t> whole_number(T element) {
  if constexpr (floating<T>) {
    const auto real = static_cast<double>(element);
    if (!is_finite(real) || real < -0x1p63 || real >= 0x1p63) return std::nullopt;
    const auto whole = static_cast<std::int64_t>(real);
    return static_cast<double>(whole) == real ? std::optional(whole) : std::nullopt;
  } else {
    return element;
  }
}

/// The elements of `given` with the sizes and the integer or bool type of `own`, unless that would change one
/// of them. The two have as many elements. It runs no op, so that loading weights compiles no kernel.
template <class Later>
std::optional<any_tensor> as_integers_like(const any_tensor& given, const any_tensor& own) {
  const ref<tensor_data> data = read_elements("load_state_dict", access::data(given), {});
  const ref<tensor_data> from = copy_of(data->elements(), row_major(data->view.rank()));
  ref<tensor_data> to = allocate_tensor(own.dtype(), dense(access::data(own).view.sizes));
  for (std::int64_t i = 0, count = own.numel(); i < count; ++i) {
    const std::optional<std::int64_t> whole = visit(from->type, [&]<class T>(T /*type*/) {
      return whole_number(reinterpret_cast<const T*>(from->first_element())[i]);
    });
    const bool fits =
        whole && visit(to->type, [&]<class T>(T /*type*/) {
          if constexpr (std::integral<T>)
            return (reinterpret_cast<T*>(to->first_element())[i] = static_cast<T>(*whole)) == *whole;
          else
            return false;
        });
    if (!fits) return std::nullopt;
  }
  return access::wrap<any_tensor>(std::move(to));
}

/// `given` in a form that can take the place of `own`, if there is one. A floating tensor keeps its type.
template <class Later>
std::optional<any_tensor> fitted_to(const any_tensor& given, const any_tensor& own) {
  const bool has_shape = given.shape() == own.shape();
  if (own.is_floating_point())
    return has_shape && given.is_floating_point() ? std::optional(given) : std::nullopt;
  if (has_shape && given.dtype() == own.dtype()) return given;
  // Some writers cannot store a tensor of rank 0, and give a counter the shape [1].
  const bool is_one_counter = own.rank() == 0 && given.rank() == 1 && given.numel() == 1;
  return has_shape || is_one_counter ? as_integers_like<Later>(given, own) : std::nullopt;
}

struct fitted_state {
  tensor_map values;  // for the keys that matched
  load_report report;
};

/// The words of `fit_state`'s error between "load_state_dict:" and the list of mismatches.
inline constexpr std::string_view misfit_lead = " nothing was loaded, since the state does not fit:";

/// Compares `given` with the state that is there now. Throws one error that lists everything wrong.
template <class Later>
fitted_state fit_state(const tensor_map& now, const tensor_map& given, bool strict) {
  fitted_state fitted;
  std::string missing, extra, misshapen;
  for (const auto& [key, own] : now) {
    const auto found = given.find(key);
    if (found == given.end()) {
      fitted.report.missing_keys.push_back(key);
      append(missing, {"\n  missing: ", one_line(key)});
      continue;
    }
    const any_tensor& other = found->second;
    if (access::data(other).is_lost()) require_elements("load_state_dict", access::data(other));
    if (std::optional<any_tensor> value = fitted_to<Later>(other, own)) {
      fitted.values[key] = std::move(*value);
      continue;
    }
    const bool has_odd_value = !own.is_floating_point() && other.shape() == own.shape();
    append(misshapen, {"\n  ", one_line(key), " is ", other.dtype(), extents_of(other.shape()),
                       ", but must be ", own.dtype(), extents_of(own.shape()),
                       has_odd_value ? ", and holds a value that this type cannot" : ""});
  }
  for (const auto& [key, other] : given) {
    if (now.contains(key)) continue;
    fitted.report.unexpected_keys.push_back(key);
    append(extra, {"\n  unexpected: ", one_line(key)});
  }
  const bool keys_differ = strict && !(missing.empty() && extra.empty());
  const std::string message =
      join({"load_state_dict:", misfit_lead, strict ? missing + extra : "", misshapen,
            keys_differ ? "\nRename the keys, or pass strict = false to load those that match" : ""});
  if (keys_differ) fail<error>({message});
  if (!misshapen.empty()) fail<shape_error>({message});
  return fitted;
}

}  // namespace detail
}  // namespace dyn
