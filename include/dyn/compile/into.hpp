// Matches the results of a call with the arrays that `into` writes them to.
#pragma once

#include <algorithm>
#include <array>
#include <dyn/compile/arguments.hpp>
#include <optional>

namespace dyn::detail {

/// The target with the result's sizes. Sizes of 1 may differ, and a target of rank 1 takes any shape of as
/// many elements, in row-major order.
inline array_ref fit_target(const array_ref& target, const extents& sizes, std::size_t position) {
  array_ref fitted{target.data, target.type, {}, {sizes.size(), 0}};
  for (const sym_int size : sizes) fitted.sizes.push_back(size.value());
  bool fits = true;
  if (target.sizes.size() == 1) {
    std::int64_t count = 1;
    for (std::size_t d = sizes.size(); d-- > 0; count *= fitted.sizes[d])
      fitted.strides[d] = count * target.strides[0];
    fits = count == target.sizes[0];
  } else {
    std::size_t at = 0;
    for (std::size_t d = 0; d <= sizes.size() && fits; ++d) {
      if (d < sizes.size() && fitted.sizes[d] == 1) continue;
      while (at < target.sizes.size() && target.sizes[at] == 1) ++at;
      fits = d == sizes.size() ? at == target.sizes.size()
                               : at < target.sizes.size() && target.sizes[at] == fitted.sizes[d];
      if (fits && d < sizes.size()) fitted.strides[d] = target.strides[at++];
    }
  }
  if (!fits) {
    fail<shape_error>({"into: result ", position, " has the shape ", sizes, ", but its target has ",
                       extents_of(shape(target.sizes)), "; resize the target, or pass an empty one"});
  }
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (fitted.sizes[d] > 1 && fitted.strides[d] == 0 && volume(sizes) != 0) {
      fail<shape_error>({"into: target ", position, " repeats its elements along axis ", d,
                         ", so it cannot hold the result; give each element memory of its own"});
    }
  }
  return fitted;
}

template <class Target>
concept resizable = requires(Target& target) { traits_of<Target>::resize(target, shape()); };

template <class Target>
bool is_empty_array(const Target& target) {
  const shape& sizes = traits_of<Target>::shape(target);
  return std::any_of(sizes.begin(), sizes.end(), [](std::int64_t size) { return size == 0; });
}

template <class Result>
delivery delivery_to(const array_ref& target, Result&& result, std::size_t position) {
  delivery item{{}, fit_target(target, access::data(result).view.sizes, position)};
  item.result = settle(std::forward<Result>(result)).data;
  if (!item.result) item.result = ref<tensor_data>::share(&empty_tensor(item.target.type));
  return item;
}

/// A complex result is written as pairs of real numbers.
template <complex_tensor Result>
delivery delivery_to(const array_ref& target, Result&& result, std::size_t position) {
  const array_ref pairs = as_real_pairs("into", fit_target(target, sizes_of(re(result)), position));
  const auto consumed = std::forward<Result>(result);  // or the graph would store the parts too
  return {settle(dyn::view_as_real(consumed, {})).data, pairs};
}

template <class Target, class Result>
delivery deliver_one(Target& target, Result&& result, std::size_t position) {
  static_assert(
      typed_tensor<Result>,
      "dyn: into needs a body that returns a tensor, or a tuple of them for std::tie(...) of targets");
  static_assert(
      requires { *traits_of<Target>::data(target) = foreign_element<Target>{}; } &&
          !(std::is_const_v<Target> && eigen_dense<Target>),
      "dyn: into writes to a non-const Eigen array, std::vector, std::span or type with tensor_traits; "
      "to fill a dyn::tensor, assign it the result of the call");
  static_assert(std::same_as<foreign_element<Target>, any_element_of<Result>>,
                "dyn: into needs a target of the result's element type; convert the result with dyn::cast");
  if constexpr (resizable<Target>) {
    if (is_empty_array(target)) traits_of<Target>::resize(target, result.shape());
  }
  return delivery_to(elements_of(target), std::forward<Result>(result), position);
}

/// A variable takes a result of one element.
template <any_element Number, typed_tensor Result>
delivery deliver_one(Number& target, Result&& result, std::size_t position) {
  if (result.numel() != 1) {
    fail<shape_error>({"into: result ", position, " has the shape ", extents_of(result.shape()),
                       ", but its target is one number; reduce the result, or pass an array"});
  }
  std::span<Number, 1> array(&target, 1);
  return deliver_one(array, std::forward<Result>(result), position);
}

/// The result goes to a buffer, from which `write_targets` copies it to the packed structs.
template <is_packed_field Target, tensor_like Result>
delivery deliver_one(Target& target, Result&& result, std::size_t position) {
  static_assert(!std::is_const_v<std::remove_pointer_t<decltype(target.field.first_item())>>,
                "dyn: into writes to a non-const member of non-const structs");
  static_assert(std::same_as<typename Target::scalar, element_of<Result>>,
                "dyn: into needs a target of the result's element type; convert the result with dyn::cast");
  return delivery_to(target.stage(), std::forward<Result>(result), position);
}

DYN_REFUSE_UNREADABLE(refuse_target, "");

template <class Target, class Result>
  requires unreadable<std::remove_const_t<Target>>
delivery deliver_one(Target& target, Result&& /*result*/, std::size_t /*position*/) {
  return refuse_target(target);
}

template <class Target>
concept writes_through = std::is_reference_v<Target> || non_owning<Target>;

template <class Target>
void finish_target([[maybe_unused]] const Target& target) {
  if constexpr (is_packed_field<Target>) target.write_staged();
}

/// Calls `write`. If that throws, each target that was empty, and may have been resized, is emptied again.
template <class Write, class... Targets>
void write_targets(Write write, Targets&... targets) {
  const auto shape_if_empty = []<class Target>([[maybe_unused]] Target& target) -> std::optional<shape> {
    if constexpr (resizable<Target>) {
      if (is_empty_array(target)) return shape(traits_of<Target>::shape(target));
    }
    return std::nullopt;
  };
  const auto restore = []<class Target>([[maybe_unused]] Target& target,
                                        [[maybe_unused]] const std::optional<shape>& sizes) {
    if constexpr (resizable<Target>) {
      if (sizes) traits_of<Target>::resize(target, *sizes);
    }
  };
  [&](const auto&... before) {
    try {
      write();
    } catch (...) {
      (restore(targets, before), ...);
      throw;
    }
  }(shape_if_empty(targets)...);
  (finish_target(targets), ...);
}

template <class Targets, class Results>
auto deliveries(Targets& targets, Results&& results) {
  if constexpr (!tuple_like<Targets>) {
    return std::array{deliver_one(targets, std::forward<Results>(results), 0)};
  } else {
    constexpr std::size_t count = std::tuple_size_v<std::remove_cv_t<Targets>>;
    static_assert(
        requires { requires std::tuple_size<std::remove_cvref_t<Results>>::value == count; },
        "dyn: into needs a body that returns a tuple with one tensor for each target");
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      static_assert((writes_through<std::tuple_element_t<K, Targets>> && ...),
                    "dyn: into would write to copies of these targets; list them with std::tie");
      return std::array{deliver_one(std::get<K>(targets), std::get<K>(std::forward<Results>(results)), K)...};
    }(std::make_index_sequence<count>{});
  }
}

}  // namespace dyn::detail
