// Layers that run one after another.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/nn/members.hpp>
#include <functional>
#include <vector>

namespace dyn::nn {

/// Runs its layers in order. Each is a module or any other callable on one tensor, such as `[](auto x) {
/// return relu(x); }`. The keys are positions: "0.weight". A layer may take indices, as an embedding does.
template <class T>
class basic_sequential {
 public:
  basic_sequential() = default;
  template <class First, class... More>
    requires(sizeof...(More) != 0 || !std::derived_from<First, basic_sequential>)
  explicit basic_sequential(First first, More... more) {
    append(std::move(first));
    (append(std::move(more)), ...);
  }

  basic_sequential(const basic_sequential& other) {
    for (const std::unique_ptr<stage>& each : other.stages_) stages_.push_back(each->copy());
  }
  basic_sequential(basic_sequential&&) noexcept = default;
  basic_sequential& operator=(basic_sequential other) noexcept {
    stages_ = std::move(other.stages_);
    return *this;
  }
  ~basic_sequential() = default;

  /// Adds a last layer.
  template <class Layer>
  basic_sequential& append(Layer layer) {
    static_assert(
        (detail::parameter_types<Layer>() & ~detail::parameter_types<basic_sequential>()) == 0,
        "dyn::nn::sequential: this layer has parameters of another element type; use basic_sequential<T>");
    stages_.push_back(std::make_unique<stage_of<Layer>>(std::move(layer)));
    return *this;
  }
  /// The number of layers.
  std::size_t size() const { return stages_.size(); }
  /// The layer at a position, which must be a `Layer`.
  template <class Layer>
  const Layer& get(std::size_t position) const {
    if (position >= size())
      detail::fail<index_error>({"sequential: the position ", position, " is out of range for ", size(),
                                 " layers; positions count from 0"});
    if (stages_[position]->type != &detail::type_tag<Layer>)
      detail::fail<error>({"sequential: the layer at position ", position,
                           " is not of the type asked for; name the type that it was added as"});
    return static_cast<const stage_of<Layer>&>(*stages_[position]).layer;
  }

  template <detail::tensor_like X>
  tensor<T> operator()(X&& x) const {
    any_tensor value;
    if constexpr (std::same_as<detail::element_of<X>, std::int32_t>)
      value = dyn::cast<std::int64_t>(std::forward<X>(x));
    else
      value = x;
    for (const std::unique_ptr<stage>& each : stages_) value = each->call(std::move(value));
    return value.as<T>();
  }

  using dyn_parameter_type = parameter<T>;
  void dyn_visit(const std::string& key, detail::module_visitor& visitor) const {
    for (std::size_t i = 0; i < size(); ++i) stages_[i]->visit(detail::joined_key(key, i), visitor);
  }

 private:
  struct stage {
    virtual ~stage() = default;
    virtual any_tensor call(any_tensor x) = 0;
    virtual void visit(const std::string& key, detail::module_visitor& visitor) const = 0;
    virtual std::unique_ptr<stage> copy() const = 0;
    const char* type = nullptr;
  };

  template <class Layer>
  struct stage_of final : stage {
    explicit stage_of(Layer held) : layer(std::move(held)) { this->type = &detail::type_tag<Layer>; }
    any_tensor call(any_tensor x) override {
      using input = std::conditional_t<std::invocable<Layer&, tensor<T>>, T, std::int64_t>;
      static_assert(std::invocable<Layer&, tensor<input>>,
                    "dyn::nn::sequential: each layer must take one tensor");
      return std::invoke(layer, std::exchange(x, {}).template as<input>());
    }
    void visit([[maybe_unused]] const std::string& key,
               [[maybe_unused]] detail::module_visitor& visitor) const override {
      if constexpr (detail::is_module<Layer>()) detail::visit_state(layer, key, visitor);
    }
    std::unique_ptr<stage> copy() const override { return std::make_unique<stage_of>(layer); }

    Layer layer;
  };

  std::vector<std::unique_ptr<stage>> stages_;
};

/// The layer on `float`.
using sequential = basic_sequential<float>;

}  // namespace dyn::nn
