// A user's function with a derivative of their own.
#pragma once

#include <algorithm>
#include <dyn/core/types.hpp>
#include <dyn/transforms/reverse/gradients.hpp>
#include <vector>

namespace dyn {

template <class F>
struct function;

namespace detail {

template <class X>
concept any_tensor_like = tensor_like<X> || std::same_as<std::remove_cvref_t<X>, any_tensor>;

/// Gives what a custom function's `backward` returned to the arguments of its `forward`.
inline void give_custom(gradient_exchange& step, std::span<const std::optional<any_tensor>> gradients,
                        span<const bool> is_tensor) {
  const bool for_each_argument = gradients.size() == is_tensor.size();
  const auto tensors = static_cast<std::size_t>(std::count(is_tensor.begin(), is_tensor.end(), true));
  if (!for_each_argument && gradients.size() != tensors) {
    fail<error>({"backward: the custom function gave ", gradients.size(), " gradients, but its forward took ",
                 tensors, " tensors; return one for each, with std::nullopt for none"});
  }
  for (std::size_t position = 0, next = 0; position < is_tensor.size(); ++position) {
    if (!for_each_argument && !is_tensor[position]) continue;
    const std::optional<any_tensor>& gradient = gradients[next++];
    if (!gradient || !access::handle(*gradient) || !step.wants(position)) continue;
    const extents& sizes = access::data(*gradient).view.sizes;
    const extents wanted = step.sizes(position);
    if (!equal_sizes(sizes, wanted) || !gradient->is_floating_point()) {
      fail<shape_error>({"backward: the custom function gave ", gradient->dtype(), sizes,
                         " as the gradient of its argument ", position,
                         ", which must be floating, of the shape ", wanted});
    }
    step.give(position, *gradient);
  }
}

}  // namespace detail

/// What a custom function's `forward` leaves for its `backward`.
class function_context {
 public:
  /// Keeps tensors for `backward`, in place of any that it kept before.
  template <detail::any_tensor_like... X>
  void save_for_backward(const X&... tensors) {
    saved_ = {any_tensor(tensors)...};
  }
  /// The saved tensors, in the order given: `ctx.saved()[0].as<float>()`.
  const std::vector<any_tensor>& saved() const { return saved_; }
  /// The saved tensors with their types: `auto [x, mask] = ctx.saved<float, bool>()`.
  template <element First, element... More>
  std::tuple<tensor<First>, tensor<More>...> saved() const {
    if (saved_.size() != 1 + sizeof...(More)) {
      detail::fail<error>({"saved: ", 1 + sizeof...(More), " tensors were asked for, but forward saved ",
                           saved_.size(), "; name the type of each"});
    }
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      return std::tuple{saved_[0].as<First>(), saved_[K + 1].as<More>()...};
    }(std::index_sequence_for<More...>{});
  }

  /// Keeps one value that is not a tensor, such as a number or a struct of options.
  template <class V>
  void keep(V value) {
    kept_ = std::make_shared<V>(std::move(value));
    kept_type_ = &detail::type_tag<V>;
  }
  /// The value that `keep` was given. Throws unless it is a `V`.
  template <class V>
  const V& kept() const {
    if (kept_type_ != &detail::type_tag<V>)
      detail::fail<error>(
          {"kept: forward kept no value of this type; name the type that it gave to ctx.keep"});
    return *static_cast<const V*>(kept_.get());
  }

  /// Whether the gradient of the argument at this position is wanted.
  bool needs_input_grad(std::size_t position) const {
    return position < 64 && (needed_ >> position & 1) != 0;
  }

 private:
  template <class F>
  friend struct function;

  std::vector<any_tensor> saved_;
  std::shared_ptr<const void> kept_;
  const char* kept_type_ = nullptr;
  std::uint64_t needed_ = 0;
};

/// The base of a custom function: `struct F : dyn::function<F>`, called as `F::apply(args...)`.
///
/// `static forward(ctx, args...)` returns one tensor, and runs with gradients off. `static backward(ctx,
/// grad)` returns the gradient of the one tensor argument, or a tuple or vector with an entry for each tensor
/// argument or for each argument, where `std::nullopt` or a default `any_tensor` means none. Both are traced
/// like any other code. A tensor inside another argument, such as a vector, gets no gradient.
///
/// For forward mode it may add `static jvp(ctx, tangents)`, which gets a span with an `any_tensor` for each
/// tensor argument, and returns the tangent of the result.
template <class F>
struct function {
  using context = function_context;

  /// Calls `forward`, and tracks its result if an argument is tracked.
  template <class... Args>
  static detail::tensor_like auto apply(Args&&... args) {
    static_assert(sizeof...(Args) <= 64, "dyn::function: there can be at most 64 arguments");
    static_assert(!(detail::complex_tensor<Args> || ...),
                  "dyn::function: pass a complex tensor as real(z) and imag(z)");
    const auto input_of = []<class X>([[maybe_unused]] const X& x) {
      if constexpr (detail::any_tensor_like<X>)
        return any_tensor(x);
      else
        return any_tensor();
    };
    const std::array<any_tensor, sizeof...(Args)> inputs{input_of(args)...};
    context ctx;
    for (std::size_t k = 0; k < inputs.size() && is_grad_enabled(); ++k)
      ctx.needed_ |= std::uint64_t{detail::access::whole(inputs[k]).past ? 1U : 0U} << k;
    auto value = [&] {
      const no_grad untracked;
      auto result = F::forward(ctx, std::forward<Args>(args)...);
      static_assert(detail::tensor_like<decltype(result)>, "dyn::function: forward must return one tensor");
      return detail::access::wrap<tensor<detail::element_of<decltype(result)>>>(
          detail::settle(std::move(result)).data);
    }();
    using T = detail::element_of<decltype(value)>;
    if constexpr (detail::floating<T>) {
      if (ctx.needed_ != 0) {
        any_tensor tracked = value;
        const std::vector<any_tensor> saved = std::exchange(ctx.saved_, {});
        auto code = detail::make_owned<derivative<T, detail::any_tensor_like<Args>...>>(std::move(ctx));
        if (detail::tape_freezer* freezing = detail::active_freezer())
          freezing->add_derivative(tracked, inputs, saved, *code);
        else
          detail::track_custom(tracked, inputs, saved, std::move(code));
        return tracked.as<T>();
      }
    }
    return value;
  }

 private:
  template <class T, bool... IsTensor>
  class derivative final : public detail::custom_backward {
   public:
    explicit derivative(context ctx) : ctx_(std::move(ctx)) {}

    void run(detail::gradient_exchange& step, std::span<const any_tensor> saved) override {
      context ctx = ctx_;
      ctx.saved_.assign(saved.begin(), saved.end());
      for (std::size_t k = 0; k < sizeof...(IsTensor); ++k)
        ctx.needed_ &= ~(std::uint64_t{step.wants(k) ? 0U : 1U} << k);
      const auto result = F::backward(ctx, step.any_grad().as<T>());
      if constexpr (requires { std::tuple_size<std::remove_cv_t<decltype(result)>>::value; })
        std::apply([&](const auto&... each) { give_all(step, each...); }, result);
      else if constexpr (requires { result.capacity(); })
        detail::give_custom(step, std::vector<std::optional<any_tensor>>(result.begin(), result.end()),
                            is_tensor);
      else
        give_all(step, result);
    }

    any_tensor tangent([[maybe_unused]] std::span<const any_tensor> tangents,
                       [[maybe_unused]] std::span<const any_tensor> saved) override {
      if constexpr (requires(context& ctx) { F::jvp(ctx, tangents); }) {
        context ctx = ctx_;
        ctx.saved_.assign(saved.begin(), saved.end());
        std::vector<any_tensor> of_tensors;
        for (std::size_t k = 0; k < is_tensor.size(); ++k) {
          if (is_tensor[k]) of_tensors.push_back(tangents[k]);
        }
        return F::jvp(ctx, std::span<const any_tensor>(of_tensors));
      } else {
        return {};
      }
    }

   private:
    static constexpr std::array<bool, sizeof...(IsTensor)> is_tensor{IsTensor...};

    template <class... Gradients>
    static void give_all(detail::gradient_exchange& step, const Gradients&... gradients) {
      constexpr std::size_t count = sizeof...(Gradients);
      static_assert(count == sizeof...(IsTensor) || count == (0U + ... + unsigned{IsTensor}),
                    "dyn::function: backward must return one gradient for each tensor argument of forward");
      detail::give_custom(step, std::array<std::optional<any_tensor>, count>{gradients...}, is_tensor);
    }

    context ctx_;
  };
};

}  // namespace dyn
