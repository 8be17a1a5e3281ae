// How the ops that are pointwise, rearrange or take indices are applied to a batch.
//
// A rule gives the batch of results in row-major order. Its caller reshapes that, so a rule may add or merge
// axes.
#pragma once

#include <dyn/ops/index/gather.hpp>
#include <dyn/ops/index/sort.hpp>
#include <dyn/ops/random/draw.hpp>
#include <dyn/transforms/batch/batched_op.hpp>
#include <dyn/transforms/forward/tangent_step.hpp>

namespace dyn::detail {

template <erased Tensor>
struct shape_rules {
  using call = batched_op<Tensor>;

  static Tensor shifted(call& c) { return c.apply_shifted(); }
  static Tensor all_shifted(call& c) {
    c.spread_all();
    return c.apply_shifted();
  }

  static Tensor pointwise(call& c) {
    if (c.op.takes_position) return random(c);
    for (auto& each : c.in) each.align(c.sizes.size());
    return c.apply();
  }

  /// The rule of a random op. Its numbers depend on each element's position, so a larger result has new ones
  /// for each element of the batch.
  static Tensor random(call& c) {
    if (!c.op.attributes.empty()) return c.apply_after({c.batch});
    auto& input = c.in.back();
    if (c.in[0].is_own_seed) {
      input.spread(c.batch);
      return c.apply();
    }
    // The numbers were drawn outside, so all elements share them. The derivative of `dropout` comes here.
    if (c.op.derivative == nullptr) refuse_shared_numbers(c);
    const Tensor batch = input.tensor;
    input = {apply_op<Tensor>(*ops_for<Tensor>(batch.dtype()).ones, {}, as_attributes(c.sizes), {})};
    const auto wide = [](const Tensor& x) { return as_computed<Tensor>(nullptr, x); };
    return convert_floating<Tensor>(multiply_gradients(wide(batch), wide(c.apply())), c.op.result);
  }

  /// Sorting random keys gives each element a permutation of its own.
  static Tensor randperm(call& c) {
    using key = later<double, Tensor>;
    const Tensor keys = c.apply(draw_info<op::rand, key>, as_attributes(with_batch(c.batch, c.sizes)));
    const Tensor order = dyn::argsort(keys.template as<key>(), -1);
    return c.op.demote != nullptr ? apply_to(*c.op.demote, order) : order;
  }

  static Tensor multinomial(call& c) {
    if (!c.in[0].is_own_seed) refuse_shared_numbers(c);
    Tensor& weights = c.in[2].spread(c.batch);
    extents rows = sizes_of(weights);
    const sym_int classes = std::exchange(rows.back(), 1);
    weights = reshaped(weights, extents_of(shape{product(rows), classes}));
    return c.apply();
  }

  static Tensor reshape(call& c) { return c.apply_after({c.batch}); }
  static Tensor expand(call& c) {
    c.in[0].align(c.sizes.size());
    return c.apply_after({c.batch});
  }
  static Tensor permute(call& c) {
    extents order(1, 0);
    for (const sym_int axis : c.attributes) order.push_back(axis + 1);
    return c.apply(as_attributes(order));
  }
  static Tensor index(call& c) { return c.apply_after({std::int64_t{op::index::whole}, 0, 1, 1}); }
  static Tensor set(call& c) {
    const extents whole = c.sizes, *const shapes[] = {&whole};
    c.in[0].spread(c.batch);
    c.in[1].align(viewed_sizes(c.op, shapes, c.attributes).size());
    return index(c);
  }
  static Tensor cat(call& c) {
    // The shape [0] goes with any rank.
    std::erase_if(c.in, [&](const auto& part) { return part.own_rank() != c.sizes.size(); });
    c.spread_all();
    const sym_int dim[] = {concat_attributes::of(c.attributes).dim() + 1};
    return c.apply(dim);
  }

  static Tensor scatter(call& c) {
    c.in[0].spread(c.batch);
    c.in[1].spread(c.batch);
    if (auto& source = c.in[2]; source.own_rank() != 0) {
      source.spread(c.batch);
    } else if (source.is_batched) {
      source.align(c.in[1].own_rank());
      source.tensor = viewed<op::expand>(source.tensor, as_attributes(sizes_of(c.in[1].tensor)));
    }
    return c.apply_shifted();
  }

  static Tensor index_select(call& c) {
    if (!c.in[1].is_batched) return c.apply_shifted();
    const auto given = indexing_attributes::of(c.attributes);
    const sym_int count = product(c.in[1].own_sizes());
    if (!c.in[0].is_batched && c.in[0].own_rank() != 0) {
      c.in[1].tensor = reshaped(c.in[1].tensor, extents(1, c.batch * count));
      return with_batch_taken_out(c.apply(), given.dim(), c.batch, count);
    }
    return with_batch_taken_out(apply_end_to_end(c), given.dim(), c.batch, count);
  }

  static Tensor index_add(call& c) {
    c.in[0].spread(c.batch);
    c.in[2].spread(c.batch);
    if (!c.in[1].is_batched) return c.apply_shifted();
    const auto given = indexing_attributes::of(c.attributes);
    merge_batch_into(c.in[2], given.dim(), c.batch);
    return with_batch_taken_out(apply_end_to_end(c), given.dim(), c.batch, given.size());
  }

  static Tensor embedding(call& c) {
    const auto given = op::embedding::attributes::of(c.attributes);
    if (!c.in[0].is_batched && !given.scale_grad_by_freq()) return c.apply();
    Tensor& tables = c.in[0].spread(c.batch);
    if (given.padded()) {  // each table has a row that gets no gradient
      const sym_int row = given.padding_idx() + (given.padding_idx() < 0 ? given.size() : 0);
      const part_along part(1, row, 1);
      const Tensor fixed = [&] {
        const scoped_value untracked(this_thread.modes, this_thread.modes | mode::no_grad);
        return viewed<op::index>(tables, part.values());
      }();
      tables = with_part(tables, part.values(), fixed);
    }
    merge_batch_into(c.in[0], 0, c.batch);
    c.in[1].tensor = positions_end_to_end(c.in[1].spread(c.batch), given.size());
    const sym_int values[] = {c.batch * given.size(), false, 0, given.scale_grad_by_freq()};
    return c.apply(values);
  }

 private:
  [[noreturn]] static void refuse_shared_numbers(const call& c) {
    fail<error>({"vmap: ", c.op.name,
                 " cannot share its random numbers among the elements of a batch; draw them outside the "
                 "control flow"});
  }

  /// Lays the elements of the batch end to end along their axis `dim`.
  static void merge_batch_into(batched_value<Tensor>& x, std::size_t dim, sym_int batch) {
    x.spread(batch);
    x.align(1);
    extents sizes = x.own_sizes();
    sizes[dim] = batch * sizes[dim];
    x = {reshaped(with_axis_moved(x.tensor, 0, dim), sizes)};
  }
  /// Undoes `merge_batch_into`, where each element has `size` along `dim`.
  static Tensor with_batch_taken_out(const Tensor& merged, std::size_t dim, sym_int batch, sym_int size) {
    extents sizes = sizes_of(merged);
    sizes[dim] = size;
    return with_axis_moved(reshaped(merged, with_dim(sizes, dim, batch)), dim, 0);
  }

  /// Where a batch of indices points once their tables, each of `size` rows, lie end to end. It gathers from
  /// 0, 1, 2 and so on, so an index that is out of range for its own table is still an error.
  static Tensor positions_end_to_end(const Tensor& indices, sym_int size) {
    const sym_int batch = sizes_of(indices)[0];
    const extents own = without_dims({sizes_of(indices), sizes_of(indices), 0}, dim_bit(0)).sizes;
    const auto look_up = [&]<class I>(I /*type*/) -> Tensor {
      if (hint(batch * size) > std::numeric_limits<I>::max())
        fail<shape_error>(
            {"vmap: ", batch, " tables of ", size, " rows are too many for int32 indices; use int64"});
      const tensor<I> table = dyn::reshape(count_from<tensor<I>>(0, batch * size), {batch, size});
      const tensor<I> rows = reshaped(indices, extents_of(shape{batch, product(own)})).template as<I>();
      return dyn::gather(table, 1, rows);
    };
    const Tensor positions = indices.dtype() == dtype::int32 ? look_up(later<std::int32_t, Tensor>{})
                                                             : look_up(later<std::int64_t, Tensor>{});
    return reshaped(positions, extents(1, batch * product(own)));
  }

  static Tensor apply_end_to_end(call& c) {
    const auto given = indexing_attributes::of(c.attributes);
    merge_batch_into(c.in[0], given.dim(), c.batch);
    c.in[1].tensor = positions_end_to_end(c.in[1].tensor, given.size());
    const sym_int values[] = {c.batch * given.size(), given.dim()};
    return c.apply(values);
  }
};

}  // namespace dyn::detail
