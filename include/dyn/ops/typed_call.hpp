// Calls an op's typed function on `any_tensor` arguments: it finds the element type at run time, gives each
// tensor that type, and erases the type of the result. A program compiles only the ops that it calls this
// way.
#pragma once

#include <dyn/ops/pointwise/signature.hpp>
#include <optional>
#include <tuple>
#include <vector>

namespace dyn {

namespace detail {

/// Defined in complex/functions.hpp.
template <class T>
tensor<T> converted_to_complex(const any_tensor& x);

}  // namespace detail

template <detail::any_element T>
tensor<T> any_tensor::to([[maybe_unused]] std::source_location where) const {
  if constexpr (detail::complex_element<T>) {
    return detail::converted_to_complex<T>(*this);
  } else {
    if (detail::is_complex(dtype())) detail::refuse_complex("to", dtype());
    // Calling `dyn::cast` would compile an expression type and a dispatch for each pair of types.
    const detail::op_info* const conversion =
        detail::visit(dtype(), []<class From>(From /*type*/) { return detail::cast_between<T, From>(); });
    if (conversion == nullptr) return as<T>();
    return detail::apply_op<tensor<T>>(*conversion, {detail::tensor_operand(*this)}, {}, where);
  }
}

template <std::same_as<dtype> Type>
any_tensor any_tensor::to(Type type, std::source_location where) const {
  if (detail::is_complex(type)) {
    if (type == dtype()) return *this;
    detail::fail<error>({"to: for ", type, ", name the type, as in to<std::complex<float>>()"});
  }
  return detail::visit(type, [&]<class T>(T /*type*/) -> any_tensor { return to<T>(where); });
}

namespace detail {

template <class X>
concept maybe_tensor =
    one_tensor<typename std::remove_cvref_t<X>::value_type> &&
    std::same_as<std::remove_cvref_t<X>, std::optional<typename std::remove_cvref_t<X>::value_type>>;
template <class X, class T>
concept maybe_tensor_of = maybe_tensor<X> && tensor_of<typename std::remove_cvref_t<X>::value_type, T>;
template <class X>
concept holds_tensors = one_tensor<X> || maybe_tensor<X> || erased_range<X>;

[[noreturn, gnu::cold]] inline void refuse_type(std::string_view op, std::string_view what, dtype given,
                                                dtype_set wanted) {
  std::string names;
  for (std::size_t row = 0; row < dtype_count; ++row) {
    if (wanted.contains(static_cast<dtype>(row)))
      append(names, {names.empty() ? "" : ", ", static_cast<dtype>(row)});
  }
  fail<error>(
      {op, ": ", what, " holds ", given, ", but must hold one of: ", names, "; convert it with to<T>()"});
}

/// Works out the element type of a call from those of its tensors.
class call_types {
 public:
  call_types(std::string_view op, const op_form& form) : op_(op), form_(form) {}

  template <class X>
  void add_argument([[maybe_unused]] std::size_t position, [[maybe_unused]] const X& argument) {
    if constexpr (erased<X>) {
      add(position, argument.dtype());
    } else if constexpr (tensor_like<X>) {
      add(position, dtype_of<element_of<X>>);
    } else if constexpr (maybe_tensor<X>) {
      if (argument) add_argument(position, *argument);
    } else if constexpr (erased_range<X>) {
      for (const any_tensor& each : argument) add(position, each.dtype());
    }
  }

  /// The type that the tensors promote to.
  dtype common() const { return common_.value_or(dtype::float32); }
  /// The type that the call computes in. It is `float` where a 16-bit float meets an integer of 16 bits or
  /// more, which it could not hold.
  dtype computed() const {
    const bool is_narrow = common() == dtype::half || common() == dtype::bfloat16;
    return is_narrow && has_large_integers_ && form_.mixes == mixed_types::promoted ? dtype::float32
                                                                                    : common();
  }
  /// The type that the independent argument is given as. Integers become int64.
  dtype independent() const {
    if (!independent_)
      return form_.independent.types.contains(dtype::boolean) ? dtype::boolean : dtype::int64;
    if (is_floating(*independent_)) return form_.mixes == mixed_types::promoted ? computed() : *independent_;
    return *independent_ == dtype::boolean ? dtype::boolean : dtype::int64;
  }

 private:
  void add(std::size_t position, dtype type) {
    if (is_complex(type)) refuse_complex(op_, type);
    if (position == form_.independent.position) {
      if (!form_.independent.types.contains(type))
        refuse_type(op_, join({"argument ", position}), type, form_.independent.types);
      independent_ = type;
      // Only a floating one, such as a target of probabilities, takes part in promotion.
      if (!is_floating(type) || form_.mixes != mixed_types::promoted) return;
    }
    has_large_integers_ = has_large_integers_ || is_large_integer(type);
    if (!common_ || form_.mixes == mixed_types::promoted) {
      common_ = promote(common_.value_or(type), type);
    } else if (form_.mixes == mixed_types::refused && type != *common_) {
      fail<error>({op_, ": the tensors hold ", *common_, " and ", type,
                   ", but must have one element type; convert one with to<T>()"});
    }
  }

  std::string_view op_;
  const op_form& form_;
  std::optional<dtype> common_, independent_;
  bool has_large_integers_ = false;
};

/// An argument with each of its tensors as a `tensor<T>`. Without `Converts`, they must hold `T` already, and
/// no cast is compiled.
template <class T, bool Converts, class X>
decltype(auto) with_type(X&& x) {
  if constexpr (!holds_tensors<X> || tensor_of<X, T> || maybe_tensor_of<X, T>) {
    return std::forward<X>(x);
  } else if constexpr (tensor_like<X>) {
    return with_type<T, Converts>(any_tensor(x));
  } else if constexpr (erased<X>) {
    if constexpr (Converts) {
      if (x.dtype() != dtype_of<T>) return x.template to<T>({});
    }
    tensor<T> typed = x.template as<T>();
    if constexpr (std::same_as<X, any_tensor>) consume(access::whole(x));  // so that its buffer can be reused
    return typed;
  } else if constexpr (erased_range<X>) {
    std::vector<tensor<T>> all;
    for (const any_tensor& each : x) all.push_back(with_type<T, Converts>(each));
    return all;
  } else {
    return x ? std::optional<tensor<T>>(with_type<T, Converts>(*x)) : std::nullopt;
  }
}

template <tensor_like X>
any_tensor without_type(X result) {
  return access::wrap<any_tensor>(settle(std::move(result)));
}
template <class T>
std::vector<any_tensor> without_type(const std::vector<tensor<T>>& parts) {
  return {parts.begin(), parts.end()};
}
/// Erases the element types in a struct of two to four tensors, such as `sort_result`.
template <template <class> class Results, element T>
  requires std::is_aggregate_v<Results<T>>
Results<any_tensor> without_type(const Results<T>& results) {
  if constexpr (sizeof results == 2 * sizeof(any_tensor)) {
    const auto& [first, second] = results;
    return {first, second};
  } else if constexpr (sizeof results == 3 * sizeof(any_tensor)) {
    const auto& [first, second, third] = results;
    return {first, second, third};
  } else {
    const auto& [first, second, third, fourth] = results;
    return {first, second, third, fourth};
  }
}

/// Whether the pointwise op whose function returns this type takes its operands.
template <class Result>
inline constexpr bool is_accepted = true;
template <class T, std::derived_from<families::pointwise> Op, class... Args>
inline constexpr bool is_accepted<expr<T, Op, Args...>> =
    Op::template accepts<typename signature<Op, Args...>::compute>;

/// Calls `Function::call` with tensors of `T`, and an independent argument of `Independent`.
template <class Op, class Function, class T, class Independent, class Positions, class... Args>
struct typed_call;

template <class Op, class Function, class T, class Independent, std::size_t... K, class... Args>
struct typed_call<Op, Function, T, Independent, std::index_sequence<K...>, Args...> {
  static constexpr std::size_t apart = Op::form.independent.position;
  static constexpr bool may_mix = Op::form.mixes != mixed_types::refused &&
                                  ((holds_tensors<Args> && K != apart ? erased_range<Args> ? 2 : 1 : 0) +
                                   ... + (Op::form.independent.types.contains(dtype::float32) ? 1 : 0)) > 1;

  template <std::size_t Position, class X>
  static decltype(auto) typed(X&& x) {
    if constexpr (Position == apart)
      return with_type < Independent,
             std::same_as<Independent, std::int64_t> || may_mix > (std::forward<X>(x));
    else
      return with_type<T, may_mix>(std::forward<X>(x));
  }

  /// Whether the typed function would compile.
  static constexpr bool is_valid() {
    if constexpr (!Op::form.types.contains(dtype_of<T>))
      return false;
    else if constexpr (requires { Op::template allows<T, Args...>; })
      return Op::template allows<T, Args...>;
    else if constexpr (std::derived_from<Op, families::pointwise>)
      return is_accepted<decltype(Function::call(Op{}, typed<K>(std::declval<Args>())...))>;
    else
      return true;
  }

  static auto run(Args&&... args) {
    if constexpr (Op::form.updates_arguments) {
      std::tuple<decltype(typed<K>(std::declval<Args>()))...> held{typed<K>(std::forward<Args>(args))...};
      auto result = without_type(Function::call(Op{}, as_given<Args>(std::get<K>(held))...));
      (write_back<K, Args>(args, std::get<K>(held)), ...);
      return result;
    } else {
      return without_type(Function::call(Op{}, typed<K>(std::forward<Args>(args))...));
    }
  }

 private:
  template <class Arg>
  static constexpr bool is_variable =
      std::is_lvalue_reference_v<Arg> && !std::is_const_v<std::remove_reference_t<Arg>>;

  /// Only what was given as a variable may be updated.
  template <class Arg, class X>
  static auto& as_given(X& held) {
    if constexpr (is_variable<Arg>)
      return held;
    else
      return std::as_const(held);
  }

  template <std::size_t Position, class Arg, class Given, class Held>
  static void write_back([[maybe_unused]] Given& given, [[maybe_unused]] const Held& held) {
    if constexpr (!is_variable<Arg> || Position == apart) {
      return;
    } else if constexpr (erased<Given>) {
      if (access::handle(given).get() != access::handle(held).get()) given = held;
    } else if constexpr (std::same_as<Given, std::optional<any_tensor>>) {
      if (given) write_back<Position, Arg>(*given, *held);
    }
  }
};

/// Picks the `typed_call` for the arguments' element types.
template <class Op, class Function, class... Args>
class erased_call {
  using positions = std::index_sequence_for<Args...>;
  static constexpr dtype_set apart_types = Op::form.independent.types;
  /// The type of an independent argument that is absent, or is not floating.
  using usual = std::conditional_t<apart_types.contains(dtype::boolean), bool, std::int64_t>;
  template <class T, class Independent = usual>
  using call = typed_call<Op, Function, T, Independent, positions, Args...>;

  template <class... T>
  static constexpr dtype_set valid_among(std::tuple<T...>* /*types*/) {
    return ((call<T>::is_valid() ? dtypes::of<T> : dtypes::none) | ...);
  }
  static constexpr dtype_set valid = valid_among(static_cast<element_types*>(nullptr));
  static_assert(valid.bits != 0, "dyn: the op does not take these arguments, whatever the any_tensor holds");
  using some_type = type_named<static_cast<dtype>(std::countr_zero(valid.bits))>;

  template <class T>
  static auto run_on(const call_types& types, Args&&... args) {
    if constexpr (apart_types.contains(dtype_of<T>) && floating<T>) {
      if (types.independent() == dtype_of<T>) return call<T, T>::run(std::forward<Args>(args)...);
      if constexpr (Op::form.mixes != mixed_types::promoted) {
        if (types.independent() == dtype_of<widened<T>>)
          return call<T, widened<T>>::run(std::forward<Args>(args)...);
        if (types.independent() != dtype_of<usual>)
          refuse_type(Op::name, join({"argument ", Op::form.independent.position}), types.independent(),
                      dtypes::of<usual, T, widened<T>>);
      }
    }
    return call<T>::run(std::forward<Args>(args)...);
  }

  /// Calls a product of `float` and half or bfloat16 without converting either operand. For any other pair of
  /// types it returns `std::nullopt`.
  template <class A, class B, class... Rest>
  static std::optional<any_tensor> on_mixed_floats(const A& a, const B& b, const Rest&... rest) {
    std::optional<any_tensor> result;
    const auto try_types = [&]<class Left, class Right>(Left /*type*/, Right /*type*/) {
      if (a.dtype() != dtype_of<Left> || b.dtype() != dtype_of<Right>) return;
      result = without_type(Function::call(Op{}, with_type<Left, false>(a), with_type<Right, false>(b),
                                           with_type<float, true>(rest)...));
    };
    try_types(float{}, bfloat16{});
    try_types(float{}, half{});
    try_types(bfloat16{}, float{});
    try_types(half{}, float{});
    return result;
  }

 public:
  static auto run(Args&&... args) {
    using result = decltype(call<some_type>::run(std::forward<Args>(args)...));
    if constexpr (requires { Op::takes_mixed_floats; }) {
      if (std::optional<any_tensor> product = on_mixed_floats(args...)) return result(std::move(*product));
    }
    call_types types(Op::name, Op::form);
    std::size_t position = 0;
    (types.add_argument(position++, args), ...);
    result found = visit(types.computed(), [&]<class T>(T /*type*/) -> result {
      if constexpr (valid.contains(dtype_of<T>))
        return run_on<T>(types, std::forward<Args>(args)...);
      else
        refuse_type(Op::name, "the tensor", types.common(), valid);
    });
    if constexpr (call<some_type>::may_mix && Op::form.mixes == mixed_types::promoted) {
      if (types.computed() != types.common() && found.dtype() == types.computed())
        return found.to(types.common(), {});
    }
    return found;
  }
};

template <class Op, class Function, class... Args>
auto call_erased(Args&&... args) {
  return erased_call<Op, Function, Args...>::run(std::forward<Args>(args)...);
}

}  // namespace detail
}  // namespace dyn
