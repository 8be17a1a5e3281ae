// Whole Jacobians and Hessians. The function runs once, and all the rows or all the columns are one batch.
#pragma once

#include <dyn/ops/shape/patterns.hpp>
#include <dyn/transforms/jvp.hpp>
#include <dyn/transforms/vmap.hpp>

namespace dyn {

namespace detail {

enum class jacobian_mode : std::uint8_t { cheaper, forward, reverse };

/// The Jacobians of a function's one output, by each of its targets.
template <erased Tensor>
class jacobians {
  using values = std::vector<Tensor>;

 public:
  jacobians(std::string_view transform, const linearization<Tensor>& run)
      : transform_(transform), run_(run), output_(run.outputs()[0]) {
    if (!output_.is_floating_point())
      fail<error>({transform, ": the function gave ", output_.dtype(),
                   ", but only a floating tensor has a derivative"});
    for (const Tensor& x : run.targets()) {
      check_rank(transform, sizes_of(output_).size() + sizes_of(x).size());
      columns_ = columns_ + product(sizes_of(x));
    }
  }

  values by(jacobian_mode how) const {
    // Unless something outside needs it, the result must not hold the function's history.
    const scoped_value modes(this_thread.modes, this_thread.modes | (tracks_ ? 0 : mode::no_grad));
    const bool is_wide = hint(columns_) > volume(sizes_of(output_));
    return how == jacobian_mode::reverse || (how == jacobian_mode::cheaper && is_wide) ? by_rows()
                                                                                       : by_columns();
  }

 private:
  /// A tensor like `value` for each of its elements, with a 1 there and 0 elsewhere.
  static Tensor basis_of(const Tensor& value) {
    const making_on there(access::data(value).device);
    const sym_int count = product(sizes_of(value));
    const Tensor unit = value.dtype() == dtype::float64 ? Tensor(dyn::eye<later<double, Tensor>>(count))
                                                        : Tensor(dyn::eye<later<float, Tensor>>(count));
    return reshaped(convert_floating<Tensor>(unit, value.dtype()), with_batch(count, sizes_of(value)));
  }

  Tensor shaped_as_jacobian(const Tensor& elements, const Tensor& x) const {
    extents sizes = sizes_of(output_);
    for (const sym_int size : sizes_of(x)) sizes.push_back(size);
    return convert_floating<Tensor>(reshaped(elements, sizes), output_.dtype());
  }

  values by_columns() const {
    values all = run_.targets();
    for (std::size_t k = 0; k < all.size(); ++k) {
      const auto column = [&](const values& unit) {
        values tangents(all.size());
        tangents[k] = unit[0];
        return run_.push(std::move(tangents), tracks_);
      };
      const Tensor columns = map_over_batch<Tensor>(transform_, column, {basis_of(all[k])}, true)[0];
      all[k] = shaped_as_jacobian(with_axis_moved(columns, 0, sizes_of(output_).size()), all[k]);
    }
    return all;
  }

  values by_rows() const {
    const auto row = [&](const values& unit) {
      const scoped_value modes(this_thread.modes, this_thread.modes | (tracks_ ? 0 : mode::no_grad));
      return run_.pull(unit);
    };
    values all = map_over_batch<Tensor>(transform_, row, {basis_of(output_)}, true);
    for (std::size_t k = 0; k < all.size(); ++k) all[k] = shaped_as_jacobian(all[k], run_.targets()[k]);
    return all;
  }

  std::string_view transform_;
  const linearization<Tensor>& run_;
  Tensor output_;
  bool tracks_ = run_.tracks();
  sym_int columns_ = 0;
};

/// What `jacobian`, `value_and_jacobian`, `jacfwd` and `jacrev` return.
template <class Fn, jacobian_mode How, bool WithValue, std::size_t... By>
class jacobian_function {
 public:
  explicit jacobian_function(Fn fn) : fn_(std::move(fn)) {}

  template <class... Args>
  auto operator()(Args&&... args) const {
    constexpr std::string_view name = How == jacobian_mode::cheaper   ? "jacobian"
                                      : How == jacobian_mode::forward ? "jacfwd"
                                                                      : "jacrev";
    const auto run = linearize(std::index_sequence<By...>{}, name, How != jacobian_mode::reverse, fn_,
                               std::forward<Args>(args)...);
    using result = typename decltype(run)::result;
    static_assert(one_tensor<result>,
                  "dyn::jacobian: the function must return one tensor; join several with dyn::cat, "
                  "and the parts of a complex one with view_as_real");
    static_assert(
        !((complex_tensor<std::tuple_element_t<By, std::tuple<Args...>>> ||
           complex_source<std::tuple_element_t<By, std::tuple<Args...>>>) ||
          ...),
        "dyn::jacobian: the argument must be real; pass view_as_real(z), and undo that in the function");
    using all =
        std::conditional_t<sizeof...(By) == 1, result, std::tuple<later<result, std::index_sequence<By>>...>>;
    all found = unflattened<all>(jacobians<later<any_tensor, Fn>>(name, run).by(How));
    if constexpr (WithValue)
      return std::tuple<result, all>{unflattened<result>(run.outputs()), std::move(found)};
    else
      return found;
  }

 private:
  mutable Fn fn_;
};

template <class Fn, jacobian_mode How, std::size_t... By>
using jacobian_of = jacobian_function<std::decay_t<Fn>, How, false, By...>;
template <class Fn, std::size_t... By>
using value_and_jacobian_of = jacobian_function<std::decay_t<Fn>, jacobian_mode::cheaper, true, By...>;

}  // namespace detail

/// The function that gives the derivative of each element of `fn(args...)` by each element of the argument at
/// `First`: a tensor of the result's shape, followed by the argument's. Several positions give a tuple. It
/// uses forward mode unless the arguments have more elements than the result.
template <std::size_t First = 0, std::size_t... More, class Fn>
detail::jacobian_of<Fn, detail::jacobian_mode::cheaper, First, More...> jacobian(Fn&& fn) {
  return detail::jacobian_of<Fn, detail::jacobian_mode::cheaper, First, More...>(std::forward<Fn>(fn));
}

/// The function that returns `fn`'s value, and then what `jacobian` gives.
template <std::size_t First = 0, std::size_t... More, class Fn>
detail::value_and_jacobian_of<Fn, First, More...> value_and_jacobian(Fn&& fn) {
  return detail::value_and_jacobian_of<Fn, First, More...>(std::forward<Fn>(fn));
}

/// As `jacobian`, always by forward mode.
template <std::size_t First = 0, std::size_t... More, class Fn>
detail::jacobian_of<Fn, detail::jacobian_mode::forward, First, More...> jacfwd(Fn&& fn) {
  return detail::jacobian_of<Fn, detail::jacobian_mode::forward, First, More...>(std::forward<Fn>(fn));
}

/// As `jacobian`, always by reverse mode.
template <std::size_t First = 0, std::size_t... More, class Fn>
detail::jacobian_of<Fn, detail::jacobian_mode::reverse, First, More...> jacrev(Fn&& fn) {
  return detail::jacobian_of<Fn, detail::jacobian_mode::reverse, First, More...>(std::forward<Fn>(fn));
}

/// The function that gives the second derivatives of `fn(args...)` by the argument at `Position`: a tensor of
/// the result's shape, followed by the argument's twice.
template <std::size_t Position = 0, class Fn>
auto hessian(Fn&& fn) {
  return dyn::jacfwd<Position>(dyn::jacrev<Position>(std::forward<Fn>(fn)));
}

}  // namespace dyn
