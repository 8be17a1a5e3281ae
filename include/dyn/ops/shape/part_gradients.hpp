// Adds up the gradients of large slices that overlap, as those of a finite difference do.
//
// The edges of the slices cut the tensor into cells. The gradient of each cell is a plain sum of views, so
// the planner computes it where it is needed, and no slice's gradient is stored.
#pragma once

#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/parts.hpp>

namespace dyn::detail {

class part_cells {
  using item = op::index::attributes;

 public:
  /// A block of a tensor.
  struct box {
    extents starts, sizes;
  };

  /// Whether two parts of a large tensor are each most of it, with no step and no size that is a symbol.
  static bool suit(const extents& sizes, span<const gradient_part> parts) {
    constexpr std::int64_t least_elements = 1 << 15;
    const auto is_symbolic = [](sym_int size) { return size.is_symbolic(); };
    const auto is_unsuited = [&](const gradient_part& part) {
      bool is_plain = !any_of(part.attributes, is_symbolic);
      for (std::size_t d = 0; is_plain && d < item::rounds(part.attributes); ++d) {
        const item cut = item::of(part.attributes, d);
        is_plain = cut.mode() != op::index::dropped && cut.step() == 1;
      }
      return !is_plain || 2 * volume(access::data(part.gradient).view.sizes) <= volume(sizes);
    };
    return parts.size() == 2 && volume(sizes) >= least_elements && !any_of(sizes, is_symbolic) &&
           !any_of(parts, is_unsuited);
  }

  [[gnu::cold]] part_cells(const extents& sizes, span<const gradient_part> parts) {
    for (std::size_t k = 0; k < 2; ++k) {
      own[k] = {extents(sizes.size(), 0), access::data(parts[k].gradient).view.sizes};
      for (std::size_t d = 0; d < item::rounds(parts[k].attributes); ++d)
        own[k].starts[d] = item::of(parts[k].attributes, d).start();
    }
    box both = own[0];
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      both.starts[d] = max_of(own[0].starts[d], own[1].starts[d]);
      both.sizes[d] = min_of(end_of(own[0], d), end_of(own[1], d)) - both.starts[d];
    }
    add(both, 3);
    for (unsigned k = 0; k < 2; ++k) add_around(own[k], both, 1U << k);
  }

  struct cell {
    box where;
    unsigned parts;  // a bit for each part that has it
  };
  box own[2];
  /// The cells cover both parts, and do not overlap.
  list<cell> cells;

 private:
  static sym_int end_of(const box& b, std::size_t d) { return b.starts[d] + b.sizes[d]; }
  void add(const box& where, unsigned parts) {
    if (volume(where.sizes) != 0) cells.push_back({where, parts});
  }
  /// Adds what lies in `outer` but not in `inner`.
  void add_around(box outer, const box& inner, unsigned parts) {
    for (std::size_t d = 0; d < outer.sizes.size(); ++d) {
      box before = outer, after = outer;
      before.sizes[d] = inner.starts[d] - outer.starts[d];
      after.starts[d] = end_of(inner, d);
      after.sizes[d] = end_of(outer, d) - after.starts[d];
      add(before, parts);
      add(after, parts);
      outer.starts[d] = inner.starts[d];
      outer.sizes[d] = inner.sizes[d];
    }
  }
};

/// The gradient of one cell.
template <erased Tensor>
Tensor gradient_in(const part_cells& all, const part_cells::cell& cell, span<const gradient_part> parts) {
  const auto term = [&](std::size_t k) {
    extents starts = cell.where.starts;
    for (std::size_t d = 0; d < starts.size(); ++d) starts[d] = starts[d] - all.own[k].starts[d];
    const Tensor& whole = parts[k].gradient;
    return viewed<op::index>(whole, part_along(starts, cell.where.sizes).values());
  };
  return cell.parts == 3 ? add_gradients<Tensor>(term(0), term(1)) : term(cell.parts - 1);
}

}  // namespace dyn::detail
