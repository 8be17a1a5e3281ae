// Parameters and buffers: tensors that are meant to be shared, so that every copy sees a change.
#pragma once

#include <dyn/core/locks.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/transforms/reverse/gradients.hpp>
#include <memory>

namespace dyn {

namespace detail {

/// What the copies of a parameter or a buffer share.
struct cell {
  virtual ~cell() = default;
  virtual tensor_handle& handle() = 0;
  /// A cell of its own with the same elements.
  virtual std::shared_ptr<cell> clone() const = 0;

  dtype type = dtype::float32;
  bool is_parameter = false;
};

template <class T>
struct typed_cell final : cell {
  typed_cell(const tensor<T>& initial, bool parameter, bool tracked)
      : value(access::wrap<tensor<T>>(own_elements(initial))) {
    type = dtype_of<T>;
    is_parameter = parameter;
    if (tracked) start_history(access::whole(value), type, grad_node::role::leaf);
  }
  tensor_handle& handle() override { return access::whole(value); }
  std::shared_ptr<cell> clone() const override {
    return std::make_shared<typed_cell>(value, is_parameter, value.requires_grad());
  }

  tensor<T> value;
};

/// Moves a cell's elements and its gradient. If that throws, the cell is as it was.
inline void move_cell(cell& state, device_id device) {
  tensor_handle& handle = state.handle();
  ref<tensor_data> elements = on_device(await_elements("dyn::to", *handle.data, {}), device);
  if (handle.past) {
    grad_node& leaf = leaf_of("dyn::to", handle);
    object_list<ref<tensor_data>> moved;
    leaf.for_each_share(
        [&](const any_tensor& share) { moved.push_back(on_device(access::data(share), device)); });
    std::size_t next = 0;
    leaf.for_each_share([&](const any_tensor& share) {
      access::handle(const_cast<any_tensor&>(share)) = std::move(moved[next++]);
    });
  }
  const no_grad untracked;
  assign_update(handle, std::move(elements));
}

/// The library's way into a parameter or a buffer.
struct cell_access {
  template <class Cell>
  static std::shared_ptr<cell>& pointer(const Cell& owner) {
    return owner.cell_;
  }
  /// The tensor itself, for an update in place. The cell must be defined.
  template <class Cell>
  static tensor<element_of<Cell>>& variable(const Cell& owner) {
    return static_cast<typed_cell<element_of<Cell>>&>(*owner.cell_).value;
  }
};

// The base has a namespace to itself, so that argument-dependent lookup finds no internal function.
namespace cells {

/// Any op takes it as the tensor that it holds. Writing to it is never tracked for gradients.
template <class T>
class shared_tensor {
 public:
  using value_type = T;
  using cell_type = typed_cell<T>;

  shared_tensor(const shared_tensor&) = default;
  shared_tensor(shared_tensor&&) noexcept = default;
  ~shared_tensor() = default;
  /// Binds it to another cell. A failed graph could not undo that, so any error of a pending op is thrown
  /// first.
  shared_tensor& operator=(const shared_tensor& other) { return *this = shared_tensor(other); }
  // NOLINTNEXTLINE(performance-noexcept-move-constructor)
  shared_tensor& operator=(shared_tensor&& other) {
    settle_late_errors();
    cell_ = std::move(other.cell_);
    return *this;
  }

  /// False until it is given a value, as a layer's absent bias is. Modules leave such a member out.
  bool defined() const { return cell_ != nullptr; }
  /// What it holds now. A copy of that is a plain tensor, which later writes do not change.
  const tensor<T>& value() const {
    static constinit immortal<tensor<T>> nothing;
    return defined() ? cell_access::variable(*this) : *nothing;
  }

  /// These read the value, as the tensor's members of the same names do.
  dyn::shape shape() const { return value().shape(); }
  std::int64_t size(std::int64_t dim) const { return value().size(dim); }
  std::int64_t rank() const { return value().rank(); }
  std::int64_t numel() const { return value().numel(); }
  static constexpr dyn::dtype dtype() { return dtype_of<T>; }
  static constexpr bool is_floating_point() { return floating<T>; }
  dyn::device device() const { return value().device(); }
  bool requires_grad() const { return value().requires_grad(); }

  T item(location where = location::current()) const { return value().item(where); }
  std::vector<T> to_vector(location where = location::current()) const { return value().to_vector(where); }
  tensor<T> operator[](const index_item& item) const { return value()[item]; }
  tensor<T> index(std::initializer_list<index_item> items, location where = location::current()) const {
    return value().index(items, where);
  }

  /// `set` and the compound assignments write the cell, in place if no other tensor shares its elements.
  template <operand_like X>
  void set(std::initializer_list<index_item> items, X&& x, location where = location::current()) const {
    const no_grad untracked;
    variable("set").set(items, std::forward<X>(x), where);
  }
  template <operand_like X>
  void operator+=(X&& x) const {
    const no_grad untracked;
    variable("+=") += std::forward<X>(x);
  }
  template <operand_like X>
  void operator-=(X&& x) const {
    const no_grad untracked;
    variable("-=") -= std::forward<X>(x);
  }
  template <operand_like X>
  void operator*=(X&& x) const {
    const no_grad untracked;
    variable("*=") *= std::forward<X>(x);
  }
  template <operand_like X>
  void operator/=(X&& x) const {
    const no_grad untracked;
    variable("/=") /= std::forward<X>(x);
  }

 protected:
  shared_tensor() = default;
  shared_tensor(const tensor<T>& initial, bool is_parameter)
      : cell_(std::make_shared<typed_cell<T>>(initial, is_parameter, is_parameter)) {}

  tensor<T>& variable(std::string_view caller) const {
    if (!defined()) fail<error>({caller, ": the parameter or buffer has no value yet; assign it one first"});
    return cell_access::variable(*this);
  }
  void write(tensor<T> fresh, bool is_parameter) const {
    if (!defined()) return void(cell_ = std::make_shared<typed_cell<T>>(fresh, is_parameter, is_parameter));
    ref<tensor_data> elements = own_elements(std::exchange(fresh, {}));
    assign_update(cell_->handle(), std::move(elements));
  }

 private:
  friend struct detail::cell_access;
  mutable std::shared_ptr<cell> cell_;
};

}  // namespace cells
}  // namespace detail

/// A shared cell that is trained. `=` rebinds it to another cell, which ties weights, and `assign` writes it.
template <class T>
class parameter : public detail::cells::shared_tensor<T> {
  static_assert(detail::floating<T>, "dyn::parameter must be floating; use dyn::buffer for other state");

 public:
  parameter() = default;
  /// A new cell.
  template <detail::tensor_of<T> X>
    requires(!std::same_as<std::remove_cvref_t<X>, parameter>)
  parameter(X&& initial)  // NOLINT(google-explicit-constructor)
      : parameter::shared_tensor(tensor<T>(std::forward<X>(initial)), true) {}
  parameter(std::initializer_list<detail::nested_list<T>> rows) : parameter(tensor<T>(rows)) {}

  /// Writes the cell. The shape cannot change, since optimizers keep state of that shape.
  void assign(tensor<T> fresh) const {
    if (this->defined() && fresh.shape() != this->shape()) {
      detail::fail<shape_error>({"assign: the parameter has the shape ", extents_of(this->shape()), ", not ",
                                 extents_of(fresh.shape()), "; use = to bind it to a new cell"});
    }
    this->write(std::move(fresh), true);
  }

  /// With `false` it is frozen: it gets no gradient, so optimizers leave it alone.
  void set_requires_grad(bool required = true) const {
    if (required != this->requires_grad()) this->variable("set_requires_grad").set_requires_grad(required);
  }
  /// Its gradient, which is zeros until a backward pass reaches it.
  tensor<T> grad() const { return has_grad() ? this->value().grad() : dyn::zeros_like(this->value()); }
  /// Whether a backward pass has reached it since `zero_grad`.
  bool has_grad() const { return this->value().has_grad(); }
  /// Replaces its gradient.
  void set_grad(const tensor<T>& gradient) const { this->value().set_grad(gradient); }
  /// Drops its gradient, if it has one.
  void zero_grad() const {
    if (has_grad()) this->value().zero_grad();
  }
};

template <detail::tensor_like X>
parameter(X&&) -> parameter<detail::element_of<X>>;

/// A shared cell that is saved with its module but not trained, such as a running mean or a cache.
template <class T>
class buffer : public detail::cells::shared_tensor<T> {
 public:
  buffer() = default;
  /// A new cell.
  template <detail::tensor_of<T> X>
    requires(!std::same_as<std::remove_cvref_t<X>, buffer>)
  buffer(X&& initial)  // NOLINT(google-explicit-constructor)
      : buffer::shared_tensor(tensor<T>(std::forward<X>(initial)), false) {}
  buffer(std::initializer_list<detail::nested_list<T>> rows) : buffer(tensor<T>(rows)) {}

  /// Writes the cell, with a tensor of any shape.
  void assign(tensor<T> fresh) const { this->write(std::move(fresh), false); }
};

template <detail::tensor_like X>
buffer(X&&) -> buffer<detail::element_of<X>>;

}  // namespace dyn
