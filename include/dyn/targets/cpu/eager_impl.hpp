// Runs one op eagerly, sharing only the kernels and the tile loop with the fused back end.
#pragma once

#include <cstring>
#include <dyn/core/thread_state.hpp>
#include <dyn/plan/eager.hpp>
#include <dyn/plan/target.hpp>
#include <dyn/targets/cpu/loop.hpp>
#include <vector>

namespace dyn::detail {

DYN_CORE ref<tensor_data> copy_of(const array_ref& array, const dim_order& order) {
  extents sizes;
  for (const std::int64_t size : array.sizes) sizes.push_back(size);
  ref<tensor_data> copy = allocate_tensor(array.type, dense(sizes, order));
  loop_runner().copy(copy->elements(), array);
  return copy;
}

DYN_CORE ref<tensor_data> copy_of(const tensor_data& tensor) {
  if (tensor.device != 0) return target_of(tensor.device)->copy(tensor);
  return copy_of(tensor.elements(), memory_order(tensor.view));
}

DYN_CORE ref<tensor_data> scalar_tensor(dtype type, std::uint64_t bits) {
  ref<tensor_data> scalar = allocate_tensor(type, {});
  std::memcpy(scalar->buffer->data, &bits, element_size(type));
  return scalar;
}

inline std::byte* scalar_bytes(const operand& scalar) {
  return reinterpret_cast<std::byte*>(const_cast<std::uint64_t*>(&scalar.bits));
}

DYN_CORE void check_operand(const op_info& op, const operand& checked, attribute_values attributes) {
  if (checked.tensor != nullptr && checked.tensor->device != 0)
    return target_of(checked.tensor->device)->check(op, *checked.tensor, attributes);
  op.check(op,
           checked.tensor != nullptr ? checked.tensor->elements()
                                     : array_ref{scalar_bytes(checked), op.scalar_types[op.checked], {}, {}},
           attribute_numbers(attributes).all());
}

class eager_op {
 public:
  eager_op(const op_info& op, span<const operand> operands, attribute_values attributes)
      : op_(op), in_(operands), attributes_(attributes) {
    const extents* few[max_typed_operands];
    list<const extents*> many(in_.size() > max_typed_operands ? in_.size() : 0, nullptr);
    const extents** shapes = many.empty() ? few : many.data();
    for (std::size_t k = 0; k < in_.size(); ++k) shapes[k] = operand_sizes(in_[k]);
    sizes_ = infer_shape(op, {shapes, in_.size()}, attributes);
  }

  ref<tensor_data> run() {
    if (op_.check != nullptr) check_operand(op_, in_[op_.checked], attributes_);
    if (op_.kind == op_kind::view) return view();
    if (op_.kind == op_kind::size)
      return scalar_tensor(dtype::int64, static_cast<std::uint64_t>(attributes_[0].value()));
    operand promoted[max_typed_operands];
    ref<tensor_data> casts[max_typed_operands];
    if (in_.size() <= max_typed_operands && !widens_in_tiles()) {
      for (std::size_t k = 0; k < in_.size(); ++k) {
        promoted[k] = in_[k];
        if (op_.promote[k] == nullptr || is_widened_by_op(k)) continue;
        promoted[k].expiring = false;  // the op may still fail, so its operand must survive the cast
        casts[k] = run_eager(*op_.promote[k], {&promoted[k], 1}, {});
        promoted[k] = {casts[k].get(), {}, true};
      }
      in_ = {promoted, in_.size()};
    }
    if (op_.kind != op_kind::composite) ++this_thread.launches;
    ref<tensor_data> result = op_.kind == op_kind::pointwise   ? pointwise()
                              : op_.kind == op_kind::reduction ? reduce()
                              : op_.kind == op_kind::update    ? update()
                              : op_.kind == op_kind::concat    ? concat()
                              : op_.kind == op_kind::composite ? composite()
                                                               : external();
    in_ = {};
    if (op_.demote == nullptr) return result;
    const operand computed{result.get(), {}, true};
    return run_eager(*op_.demote, {&computed, 1}, {});
  }

 private:
  /// A reduction casts its operand a tile at a time, and so never stores the wider elements.
  bool widens_in_tiles() const {
    const op_info* const cast = op_.promote[0];
    return op_.kind == op_kind::reduction && cast != nullptr && cast->promote[0] == nullptr &&
           cast->demote == nullptr;
  }

  /// An operand's elements, repeated to fill `sizes`.
  array_ref broadcast(std::size_t k, const extents& sizes) const {
    const tensor_data* tensor = in_[k].tensor;
    if (tensor == nullptr) return locate(scalar_bytes(in_[k]), op_.scalar_types[k], expanded({}, sizes));
    return locate(tensor->buffer ? tensor->buffer->data : nullptr, tensor->type,
                  expanded(tensor->view, sizes));
  }

  /// Whether the result may be written over an operand. The caller must then do so.
  bool takes_over(std::size_t k) const {
    return in_[k].expiring && is_dense(in_[k].tensor->view) && in_[k].tensor->claim_for_writing();
  }

  ref<tensor_data> pointwise() {
    const tensor_data* fullest = nullptr;
    ref<tensor_data> result;
    for (std::size_t k = 0; k < in_.size(); ++k) {
      const tensor_data* tensor = in_[k].tensor;
      if (tensor == nullptr) continue;
      if (fullest == nullptr || footprint(tensor->view) > footprint(fullest->view)) fullest = tensor;
      if (!result && tensor->type == op_.computed && same(tensor->view.sizes, sizes_) && takes_over(k)) {
        result = make_tensor(op_.computed, tensor->view, tensor->buffer);
      }
    }
    if (!result) {
      result = allocate_tensor(
          op_.computed,
          fullest == nullptr ? dense(sizes_) : dense(sizes_, memory_order(expanded(fullest->view, sizes_))));
    }
    if (!run_flat(*result)) {
      loop_runner loop;
      loop.begin(result->elements().sizes);
      if (op_.takes_position) loop.body.operands.push_back({loop.add_stream(positions(), true), true});
      for (std::size_t k = 0; k < in_.size(); ++k)
        loop.body.operands.push_back({loop.add_stream(broadcast(k, sizes_)), true});
      finish(loop, {.kernel = op_.kernel}, result->elements());
    }
    return result;
  }

  array_ref positions() const { return locate(nullptr, dtype::int64, dense(sizes_)); }

  /// Runs small work in one kernel call, if each operand is one element or has the result's layout. Returns
  /// whether it did.
  bool run_flat(const tensor_data& result) const {
    constexpr std::int64_t most_cycles = 16384;
    const std::int64_t count = volume(sizes_);
    if (op_.takes_position || count / op_.kernel->lanes * (op_.kernel->cost + 2) > most_cycles) return false;
    run_operand flat[max_typed_operands];
    for (std::size_t k = 0; k < in_.size(); ++k) {
      const tensor_data* tensor = in_[k].tensor;
      if (tensor == nullptr) {
        flat[k] = {scalar_bytes(in_[k]), static_cast<std::uint32_t>(element_size(op_.scalar_types[k])), true};
        continue;
      }
      const bool repeated = count != 0 && volume(tensor->view.sizes) == 1;
      if (!repeated && !(same(tensor->view.sizes, sizes_) && same(tensor->view.strides, result.view.strides)))
        return false;
      flat[k] = {tensor->elements().data, static_cast<std::uint32_t>(element_size(tensor->type)), repeated};
    }
    if (count != 0) {
      run_kernel(*op_.kernel, {flat, in_.size()}, result.elements().data, element_size(result.type),
                 static_cast<std::size_t>(count));
    }
    return true;
  }

  static void finish(loop_runner& loop, loop_body::op op, const array_ref& out) {
    op.operand_count = static_cast<id>(loop.body.operands.size()) - op.first_operand;
    op.axes = first_dims(out.sizes.size());
    op.type = out.type;
    op.store = loop.add_stream(out);
    loop.body.ops.push_back(op);
    loop.run();
  }

  [[gnu::cold]] ref<tensor_data> reduce() {
    const layout& from = in_[0].tensor->view;
    const auto given = reduction_attributes::of(attributes_);
    const dim_set reduced = given.dims();
    ref<tensor_data> result =
        allocate_tensor(op_.computed, dense(kept_sizes(from.sizes, reduced), memory_order(from)));
    array_ref out = result->elements();
    for (std::size_t d = 0; d < from.rank(); ++d) out.strides[d] = has(reduced, d) ? 0 : out.strides[d];
    loop_runner loop;
    loop.begin(in_[0].tensor->elements().sizes);
    loop.body.operands.push_back({loop.add_stream(in_[0].tensor->elements()), true});
    if (widens_in_tiles()) {
      const id widened = loop.body.ops.push_back({.kernel = op_.promote[0]->kernel,
                                                  .operand_count = 1,
                                                  .axes = first_dims(from.rank()),
                                                  .type = op_.computed,
                                                  .used = true});
      loop.body.operands.push_back({widened, false});
    }
    finish(loop, {.fold = op_.fold, .first_operand = widens_in_tiles() ? 1U : 0U, .reduced = reduced}, out);
    if (!given.keepdim()) result->view = without_dims(result->view, reduced);
    return result;
  }

  [[gnu::cold]] ref<tensor_data> view() const {
    const tensor_data& from = *in_[0].tensor;
    ref<tensor_data> result = make_tensor(from.type, from.view, from.buffer);
    if (op_.view(result->view, attributes_)) return result;
    ++this_thread.launches;
    result = copy_of(from.elements(), row_major(from.view.rank()));
    op_.view(result->view, attributes_);
    return result;
  }

  [[gnu::cold]] ref<tensor_data> update() const {
    const tensor_data& base = *in_[0].tensor;
    const bool in_place = in_[1].tensor != &base && takes_over(0);
    ref<tensor_data> result = in_place ? make_tensor(base.type, base.view, base.buffer) : copy_of(base);
    if (!in_place)
      this_thread.bytes_copied += static_cast<std::uint64_t>(volume(sizes_)) * element_size(base.type);
    layout region = result->view;
    op_.view(region, attributes_);
    loop_runner().copy(locate(result->buffer->data, base.type, region), broadcast(1, region.sizes));
    return result;
  }

  /// Whether the op reads this 16-bit operand without a cast. It can do so for only one, and prefers the
  /// second.
  bool is_widened_by_op(std::size_t k) const {
    if (!op_.reads_narrow_floats || k > 1 || op_.promote[k] == nullptr || op_.promote[k]->demote != nullptr)
      return false;
    const dtype type = in_[k].tensor->type;
    return (type == dtype::half || type == dtype::bfloat16) && (k == 1 || op_.promote[1] == nullptr);
  }

  [[gnu::cold]] ref<tensor_data> concat() const {
    ref<tensor_data> result = allocate_tensor(op_.computed, dense(sizes_));
    const std::size_t dim = concat_attributes::of(attributes_).dim();
    loop_runner loop;
    sym_int start = 0;
    for (const operand& part : in_) {
      if (part.tensor->view.rank() != sizes_.size() || volume(part.tensor->view.sizes) == 0) continue;
      const sym_int size = part.tensor->view.sizes[dim];
      loop.copy(locate(result->buffer->data, result->type, part_of(result->view, dim, start, size)),
                part.tensor->elements());
      start = start + size;
    }
    return result;
  }

  [[gnu::cold]] ref<tensor_data> external() const {
    const tensor_data* model = in_.empty() ? nullptr : in_[op_.order_model(in_.size())].tensor;
    const layout home = op_.external_layout(sizes_, model != nullptr ? &model->view : nullptr);
    const auto is_first = [&](const operand& other) { return other.tensor == in_[0].tensor; };
    const bool in_place = op_.updates_first && same(in_[0].tensor->view, home) &&
                          std::none_of(in_.begin() + 1, in_.end(), is_first) && takes_over(0);
    ref<tensor_data> result = in_place ? make_tensor(op_.computed, home, in_[0].tensor->buffer)
                                       : allocate_tensor(op_.computed, home);
    list<array_ref> arrays;
    for (std::size_t k = 0; k < in_.size() - (op_.ordered_like_last ? 1 : 0); ++k)
      arrays.push_back(in_[k].tensor != nullptr ? in_[k].tensor->elements() : broadcast(k, {}));
    const attribute_numbers numbers(attributes_);
    external_call job{result->elements(), arrays, numbers.all(), available_threads()};
    for (std::size_t k = 0; k < std::min(arrays.size(), std::size(job.homes)); ++k)
      job.homes[k] = in_[k].tensor != nullptr ? packing_home(*in_[k].tensor) : nullptr;
    workspace scratch;
    if (op_.scratch != nullptr) job.scratch = scratch.reserve(op_.scratch(job));
    op_.run(job);
    return result;
  }

  [[gnu::cold]] ref<tensor_data> composite() const {
    std::vector<any_tensor> operands(in_.size());
    for (std::size_t k = 0; k < in_.size(); ++k) {
      access::handle(operands[k]) = in_[k].tensor != nullptr
                                        ? ref<tensor_data>::share(in_[k].tensor)
                                        : scalar_tensor(op_.scalar_types[k], in_[k].bits);
    }
    const not_recording at_once;
    const any_tensor result = op_.define(operands, attributes_);
    return ref<tensor_data>::share(&access::data(result));
  }

  const op_info& op_;
  span<const operand> in_;
  attribute_values attributes_;
  extents sizes_;
};

DYN_CORE ref<tensor_data> run_eager(const op_info& op, span<const operand> operands,
                                    attribute_values attributes) {
  if (const device_id device = mode::device_of(this_thread.modes))
    return target_of(device)->run(op, operands, attributes);
  return eager_op(op, operands, attributes).run();
}

}  // namespace dyn::detail
