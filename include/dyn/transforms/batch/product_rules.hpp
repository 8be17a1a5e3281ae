// The `vmap` rules of ops that have batch dimensions already: products, convolutions, pooling, attention and
// linear algebra.
#pragma once

#include <dyn/ops/product/integer_matmul.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/targets/cpu/attention/scores.hpp>
#include <dyn/targets/cpu/image/view.hpp>
#include <dyn/transforms/batch/batched_op.hpp>

namespace dyn::detail {

template <erased Tensor>
struct product_rules {
  using call = batched_op<Tensor>;

  static Tensor matmul(call& c) {
    auto &a = c.in[0], &b = c.in[1];
    const bool are_rounded_alike = c.op.promote[0] == c.op.promote[1];
    if (!a.is_batched && a.own_rank() <= 2 && b.own_rank() == 1 && are_rounded_alike) {
      // One matrix times many vectors is one product of matrices.
      a.tensor = with_axis_moved(a.tensor, a.own_rank() - 1, 0);
      std::swap(a, b);
    } else if (b.is_batched || b.own_rank() > 2) {
      if (a.own_rank() == 1) a.tensor = with_unit_axes(a.tensor, dim_bit(sizes_of(a.tensor).size() - 1));
      if (b.own_rank() == 1) b.tensor = with_unit_axes(b.tensor, dim_bit(sizes_of(b.tensor).size()));
      const std::size_t rank = std::max(a.own_rank(), b.own_rank());
      a.align(rank);
      b.align(rank);
    }
    if (!c.op.ordered_like_last) return c.apply();
    // The third operand gives only a layout.
    c.in[2] = {access::wrap<Tensor>(access::handle(c.in[2].tensor))};
    const Tensor result = c.apply();
    return a.is_batched || b.is_batched ? result : batched_value<Tensor>{result}.spread(c.batch);
  }

  /// Vectors become matrices, so that the batch can go in front of every operand.
  static Tensor integer_matmul(call& c) {
    const auto given = op::integer_matmul::attributes::of(c.attributes);
    const auto add_last_axis = [](batched_value<Tensor>& x, std::size_t back) {
      if (x.own_rank() == 1) x.tensor = with_unit_axes(x.tensor, dim_bit(sizes_of(x.tensor).size() - back));
    };
    add_last_axis(c.in[0], 1);
    add_last_axis(c.in[1], 0);
    if (given.a_zero_point()) add_last_axis(c.in[2], 0);  // one zero point for each row
    const std::size_t rank = std::max(c.in[0].own_rank(), c.in[1].own_rank());
    // A zero point cannot have a batch that its matrix lacks.
    if (given.a_zero_point() && c.in[2].is_batched) c.in[0].spread(c.batch);
    if (given.b_zero_point() && c.in.back().is_batched) c.in[1].spread(c.batch);
    for (auto& each : c.in) each.align(rank);
    return c.apply();
  }

  /// The first operand, which holds the activations or the indices, takes any leading axes.
  static Tensor on_quantized_weight(call& c) { return c.has_batch_from(1) ? one_by_one(c) : c.apply(); }

  /// Applies the op to each element and stacks the results, for operands that cannot hold a batch, such as
  /// quantized weights.
  static Tensor one_by_one(call& c) {
    const std::vector<batched_value<Tensor>> whole = c.in;
    std::vector<Tensor> results;
    for (std::int64_t element = 0; element < c.batch; ++element) {
      for (std::size_t k = 0; k < whole.size(); ++k) {
        if (whole[k].is_batched)
          c.in[k] = {
              viewed<op::index>(whole[k].tensor, part_along(0, element, 1, op::index::dropped).values())};
      }
      results.push_back(c.apply());
    }
    return join_tensors<op::stack, Tensor>(results, 0, {});
  }

  /// With a weight for each element, the elements become further groups of one convolution.
  static Tensor convolution(call& c) {
    if (!c.has_batch_from(1)) return on_images(c, 1);
    c.spread_all();
    const sym_int images = images_in(c.in[0]);
    merge_into_channels(c.in[0], c.batch);
    for (auto& parameter : std::span(c.in).subspan(1)) {
      extents sizes = parameter.own_sizes();
      sizes[0] = c.batch * sizes[0];
      parameter.tensor = reshaped(parameter.tensor, sizes);
    }
    const sym_int* const own = c.sizes.end() - 3;
    const extents apart = extents_of(shape{images, c.batch, own[0], own[1], own[2]});
    return with_axis_moved(reshaped(apply_in_more_groups(c), apart), 1, 0);
  }

  static Tensor weight_gradient(call& c) {
    c.spread_all();
    for (auto& images : c.in) merge_into_channels(images, c.batch);
    return apply_in_more_groups(c);
  }

  static Tensor pooling(call& c) { return on_images(c, c.in.size()); }

  static Tensor attention(call& c) {
    namespace at = detail::attention;
    // The gradient op has the result's gradient after the common operands, and its own result has one axis
    // fewer.
    const bool is_gradient = c.op.name.ends_with("_grad");
    c.in[at::query].spread(c.batch);
    if (is_gradient) c.in[at::common_operands].spread(c.batch);
    for (auto& each : c.in) each.align(c.sizes.size() + (is_gradient ? 1 : 0));
    return c.apply();
  }

  /// All axes before the last two are a batch already. The right side of a system may hold vectors.
  static Tensor linear_algebra(call& c) {
    if (c.in.size() == 1) return c.apply();
    const std::size_t own = solve_attributes::of(c.attributes).vector() ? 1 : 2;
    const std::size_t leading = std::max(c.in[0].own_rank() - 2, c.in[1].own_rank() - own);
    c.in[0].align(leading + 2);
    c.in[1].align(leading + own);
    return c.apply();
  }

 private:
  static sym_int images_in(const batched_value<Tensor>& x) {
    return x.own_rank() == 4 ? x.own_sizes()[0] : 1;
  }

  /// Merges the batch into the image dimension of the first `count` operands, and applies the op.
  static Tensor on_images(call& c, std::size_t count) {
    for (auto& x : std::span(c.in).first(count)) {
      const sym_int images = c.batch * images_in(x);
      const sym_int* const own = sizes_of(x.spread(c.batch)).end() - 3;
      x.tensor = reshaped(x.tensor, extents_of(shape{images, own[0], own[1], own[2]}));
    }
    return c.apply();
  }

  static void merge_into_channels(batched_value<Tensor>& x, sym_int batch) {
    const extents merged = [&] {
      const sym_int* const own = sizes_of(x.tensor).end() - 3;
      return extents_of(shape{images_in(x), batch * own[0], own[1], own[2]});
    }();
    x.tensor = reshaped(x.own_rank() == 4 ? with_axis_moved(x.tensor, 0, 1) : x.tensor, merged);
  }

  static Tensor apply_in_more_groups(const call& c) {
    list<sym_int> values(c.attributes);
    // The number of groups cannot be symbolic, so comparing the batch with its present size adds a guard.
    static_cast<void>(c.batch == hint(c.batch));
    sym_int& groups = values[convolution::attributes::count() - 1];
    groups = groups * hint(c.batch);
    return c.apply(values);
  }
};

}  // namespace dyn::detail
