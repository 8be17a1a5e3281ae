// Finds the batch of a program: the long axes of its results, if no element ever reads along them.
#pragma once

#include <dyn/plan/program.hpp>

namespace dyn::detail {

/// How many last dimensions of a matrix op's operand are not its batch. For the result, pass `none`.
inline std::size_t own_dims_of(const program& p, const instruction& i, id operand) {
  if (operand == 0) return 2;
  if (operand == none && i.op->traced.routine == small_routine::determinant) return 0;
  if (operand == none && i.op->traced.appends_status) return 1;
  return solve_attributes::of(p.attributes_of(i)).vector() ? 1 : 2;
}

/// Whether it is an integer division, which in unrolled code also checks that no divisor is 0.
inline bool divides_integers(const instruction& i) {
  return i.kernel() != nullptr && i.op->check != nullptr && !i.op->takes_position;
}

/// For each dimension of each instruction, the axis of the batch that it runs along, or `no_axis`.
template <class = void>
class batch_axes {
  using role = instruction::role;

 public:
  /// The first `carried` inputs lie in registers, and each is replaced by the output of the same number.
  batch_axes(const program& p, id carried) : p_(p), carried_(carried) {}

  /// Takes the results' dimensions of at least `least` elements for the batch. Returns false if the results
  /// disagree on them, or an op reads along one.
  [[gnu::cold]] bool find(std::int64_t least) {
    least_ = least;
    choose_sizes();
    axes_.assign(p_.code.size(), {});
    is_live_.assign(p_.code.size(), 0);
    bool fits = true;
    for (id index = 0; index < p_.code.size(); ++index) {
      if (p_.code[index].what == role::input && !is_in_memory(index))
        fits = fits && long_axes(p_.code[index].home.sizes, axes_[index]) && (is_live_[index] = 1) != 0;
    }
    for (const reading& output : p_.outputs) {
      axis_map own;
      fits = fits && long_axes(output.view.sizes, own) && link(output, own);
    }
    for (auto index = static_cast<id>(p_.code.size()); fits && index-- > 0;) fits = link_operands(index);
    return fits;
  }

  /// Whether something needs its result, or it may fail.
  bool is_live(id index) const { return is_live_[index] != 0; }
  const axis_map& of(id index) const { return axes_[index]; }
  bool is_in_memory(id index) const {
    return p_.code[index].what == role::input && p_.code[index].bits >= carried_;
  }

  /// The axes of a result or a carried value. Returns false unless it has all the batch, or none of it.
  bool long_axes(const extents& own, axis_map& axes) const {
    axes = axis_map(own.size(), no_axis);
    std::size_t found = 0;
    for (std::size_t d = 0; d < own.size(); ++d) {
      if (own[d] < least_) continue;
      if (found == sizes.size() || own[d] != sizes[order_[found]]) return false;
      axes[d] = order_[found++];
    }
    return found == 0 || found == sizes.size();
  }

  /// The axes of an operand of a matrix op, whose batch broadcasts to the result's.
  axis_map of_matrices(id index, id operand) const {
    const instruction& i = p_.code[index];
    const std::size_t rank = p_.operands_of(i)[operand].view.rank();
    const std::size_t lead = rank - own_dims_of(p_, i, operand),
                      all = i.home.rank() - own_dims_of(p_, i, none);
    axis_map axes(rank, no_axis);
    for (std::size_t d = 0; d < lead; ++d) axes[d] = axes_[index][all - lead + d];
    return axes;
  }

  /// The sizes of the batch. The lanes of a vector run along the first.
  per_dim<std::int64_t> sizes;

 private:
  void choose_sizes() {
    sizes = {};
    order_ = {};
    for (const reading& output : p_.outputs) {
      const extents& own = output.view.sizes;
      const auto longer_before = [&](std::size_t d) {
        return static_cast<std::size_t>(
            std::count_if(own.begin(), own.begin() + d, [&](sym_int size) { return size >= least_; }));
      };
      if (!sizes.empty() || longer_before(own.size()) == 0) continue;
      order_ = axis_map(longer_before(own.size()), 0);
      const dim_order slowest_first = memory_order(output.view);
      for (std::size_t k = own.size(); k-- > 0;) {
        if (own[slowest_first[k]] < least_) continue;
        order_[longer_before(slowest_first[k])] = static_cast<std::uint8_t>(sizes.size());
        sizes.push_back(own[slowest_first[k]].value());
      }
    }
  }

  /// Gives the dimensions of `to` the axes of those of `from` that have their sizes and strides.
  static bool match(const layout& from, const axis_map& axes, const layout& to, axis_map& found) {
    found = axis_map(to.rank(), no_axis);
    for (std::size_t d = 0; d < axes.size(); ++d) {
      if (axes[d] == no_axis || from.strides[d] == 0 || from.sizes[d] == 1) continue;
      std::size_t at = 0;
      while (at < to.rank() && (to.sizes[at] != from.sizes[d] || to.strides[at] != from.strides[d])) ++at;
      if (at == to.rank() || found[at] != no_axis) return false;
      found[at] = axes[d];
    }
    return true;
  }

  /// Passes a reader's axes on to its source. Returns false if another reader has given it other axes.
  bool link(const reading& read, const axis_map& axes, bool is_shift = false) {
    const instruction& source = p_.code[read.source];
    if (is_in_memory(read.source)) return true;
    if (source.what == role::position) {  // only a loop is told where its lanes lie in the batch
      for (std::size_t d = 0; d < axes.size() && (carried_ == 0 || is_shift); ++d) {
        if (axes[d] != no_axis && read.view.strides[d] != 0) return false;
      }
      return true;
    }
    axis_map wanted;
    if (!match(read.view, axes, source.home, wanted)) return false;
    axis_map& known = axes_[read.source];
    if (std::exchange(is_live_[read.source], 1) == 0) known = wanted;
    return std::equal(known.begin(), known.end(), wanted.begin());
  }

  bool link_operands(id index) {
    const instruction& i = p_.code[index];
    if (i.what == role::piece && is_live(i.target)) {
      is_live_[index] = 1;
      if (!match(p_.code[i.target].home, axes_[i.target], i.home, axes_[index])) return false;
    } else if (!is_live(index) &&
               (i.what == role::external ? i.can_fail() : p_.is_gather(i) || divides_integers(i))) {
      // It runs even if nothing reads it, since it may fail or it does the work of a check.
      is_live_[index] = 1;
      axes_[index] = axis_map(i.home.rank(), no_axis);
    }
    if (!is_live(index)) return true;
    if (i.what == role::external) {
      const std::size_t own = own_dims_of(p_, i, none);
      if (std::any_of(axes_[index].end() - own, axes_[index].end(),
                      [](std::uint8_t axis) { return axis != no_axis; }))
        return false;
    }
    for (id k = 0; k < i.operand_count; ++k) {
      if (!link(p_.operands_of(i)[k], i.what == role::external ? of_matrices(index, k) : axes_[index],
                i.is_indexed()))
        return false;
    }
    return true;
  }

  const program& p_;
  id carried_;
  std::int64_t least_ = 0;
  axis_map order_;  // the axis of each long dimension of a result
  list<axis_map> axes_;
  list<std::uint8_t> is_live_;
};

}  // namespace dyn::detail
