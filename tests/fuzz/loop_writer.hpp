// Writes one random loop, as the planner might have.
#pragma once

#include <dyn/io/declarations.hpp>
#include <dyn/io/op_finder.hpp>
#include <dyn/targets/cpu/loop.hpp>
#include <numeric>

#include "program.hpp"

namespace fuzz {

/// An op of the catalogue that is one kernel or one fold, with the types that it takes.
struct loop_op {
  const dyn::detail::op_info* info;
  std::vector<dyn::dtype> operands;
};

inline const std::vector<loop_op>& loop_ops() {
  namespace detail = dyn::detail;
  static const std::vector<loop_op> all = [] {
    std::vector<loop_op> found;
    for (const detail::op_def& def : detail::io::built_in_ops<void>().ops) {
      for (const detail::op_overload& entry : def.overloads) {
        const detail::op_info* const info = entry.info;
        if (info == nullptr || (info->kernel == nullptr && info->fold == nullptr) ||
            info->kind > detail::op_kind::reduction ||
            detail::any_of(info->promote, [](const auto* cast) { return cast != nullptr; }))
          continue;
        // Which NaN an op returns is not specified, and these would show its sign.
        if (info->name == "copysign" || info->name == "signbit") continue;
        loop_op& op = found.emplace_back(loop_op{info, {}});
        using rule = detail::operand_rule;
        for (const rule& operand : entry.form->operands) {
          if (operand.what == rule{}.what) break;
          const bool is_scalar = operand.what == rule::scalar || operand.what == rule::number;
          op.operands.push_back(is_scalar                     ? info->scalar_types[op.operands.size()]
                                : operand.what == rule::truth ? dyn::dtype::boolean
                                                              : entry.type);
        }
      }
    }
    return found;
  }();
  return all;
}

struct random_loop {
  using axis_values = dyn::detail::axis_values;
  struct array {
    std::int64_t offset = 0, span = 1;        // in elements
    int replaces = -1;                        // the array whose memory it takes
    std::optional<std::int64_t> number = {};  // its one element, for a size or a stride
  };

  dyn::detail::loop_body body;
  dyn::detail::loop_sizes sizes;
  std::vector<array> arrays;            // one for each stream
  std::vector<std::string_view> names;  // of the ops
};

class loop_writer {
  using dim_set = dyn::detail::dim_set;
  using id = dyn::detail::id;
  using body = dyn::detail::loop_body;
  static constexpr id none = dyn::detail::none;

 public:
  static constexpr std::size_t most_streams = 160;

  explicit loop_writer(dice& d) : d_(d) {}

  random_loop run() && {
    constexpr integer lengths[] = {1, 2, 3, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 31, 33, 40, 64, 71};
    const integer limit = d_.one_in(60) ? 40'000 : d_.one_in(6) ? 1400 : 700;
    for (integer axis = d_.below(5), volume = 1; axis > 0; --axis) {
      const integer length = limit > 1000 && d_.one_in(2) ? d_.between(100, limit > 1400 ? 3000 : 1100)
                                                          : lengths[d_.below(std::size(lengths))];
      if (volume * length > limit) continue;
      loop_.sizes.fixed |= d_.one_in(4) ? 0 : dyn::detail::dim_bit(rank());
      loop_.sizes.extents.push_back(length);
      volume *= length;
    }
    order_ = d_.permutation(static_cast<integer>(rank()));
    type_ = d_.one_in(2) ? std::array{dyn::dtype::float32, dyn::dtype::float64}[d_.below(2)]
                         : static_cast<dyn::dtype>(d_.below(dyn::detail::dtype_count));
    for (integer count = d_.one_in(50) ? d_.between(50, 400) : d_.between(1, 16); count > 0 && has_room();
         --count)
      d_.one_in(12) ? add_shifted() : d_.one_in(14) ? add_gather() : add_op();
    if (rank() != 0 && has_room() && d_.one_in(6)) add_scatter();
    add_stores();
    return std::move(loop_);
  }

 private:
  std::size_t rank() const { return loop_.sizes.extents.size(); }
  dim_set all_axes() const { return dyn::detail::first_dims(rank()); }
  dim_set some_axes() { return d_.one_in(3) ? static_cast<dim_set>(d_.next()) & all_axes() : all_axes(); }
  /// Each op that nothing reads will need a stream too.
  bool has_room() const {
    const auto unread = std::ranges::count(loop_.body.ops, false, &body::op::used);
    return loop_.arrays.size() + static_cast<std::size_t>(unread) + 20 < most_streams;
  }
  dim_set axes_of(body::operand in) const {
    return in.is_stream ? stream_axes_[in.index]
                        : loop_.body.ops[in.index].axes & ~loop_.body.ops[in.index].reduced;
  }

  id add_stream(dyn::dtype type, dim_set axes, bool is_dense = false) {
    random_loop::array array;
    random_loop::axis_values strides(rank(), 0);
    const bool is_plain = is_dense || !d_.one_in(4);
    for (const integer axis : is_plain ? order_ : d_.permutation(static_cast<integer>(rank()))) {
      if (!dyn::detail::has(axes, axis)) continue;
      const integer stride = array.span * (!is_plain && d_.one_in(2) ? d_.between(2, 3) : 1) +
                             (!is_plain && array.span > 1 ? d_.below(2) : 0);
      const integer reach = stride * (loop_.sizes.extents[axis] - 1);
      const bool is_flipped = !is_plain && d_.one_in(5);
      strides[axis] = is_flipped ? -stride : stride;
      array.offset += is_flipped ? reach : 0;
      array.span += reach;
    }
    return add_array(type, axes, strides, array);
  }

  id add_array(dyn::dtype type, dim_set axes, const random_loop::axis_values& strides,
               random_loop::array array, bool is_position = false) {
    loop_.arrays.push_back(array);
    loop_.sizes.strides.push_back(strides);
    stream_axes_.push_back(axes);
    last_reader_.push_back(none);
    return loop_.body.streams.push_back({type, is_position});
  }

  /// Mostly a recent result, so that chains form, and sometimes an old one, so that registers run out.
  body::operand operand_of(dyn::dtype type, bool is_scalar) {
    const auto ops = static_cast<integer>(loop_.body.ops.size());
    for (int tries = d_.one_in(ops > 30 ? 12 : 4) ? 0 : 6; tries > 0 && ops > 0; --tries) {
      const body::operand in{
          static_cast<id>(ops - 1 - d_.below(d_.one_in(2) ? std::min<integer>(ops, 3) : ops)), false};
      if (loop_.body.type_of(in) != type || (is_scalar && axes_of(in) != 0)) continue;
      loop_.body.ops[in.index].used = true;
      return in;
    }
    auto stream = static_cast<id>(d_.below(2 * std::ssize(loop_.arrays) + 1));
    if (stream >= loop_.arrays.size() || last_reader_[stream] == none ||
        loop_.body.streams[stream].type != type || (is_scalar && stream_axes_[stream] != 0))
      stream = add_stream(type, is_scalar || d_.one_in(6) ? 0 : some_axes());
    last_reader_[stream] = static_cast<id>(ops);
    return {stream, true};
  }

  void finish(body::op op, std::string_view name, const std::vector<body::operand>& operands) {
    op.first_operand = static_cast<id>(loop_.body.operands.size());
    op.operand_count = static_cast<id>(operands.size());
    loop_.body.operands.append(operands);
    loop_.body.ops.push_back(op);
    loop_.names.push_back(name);
  }

  void add_op() {
    const bool folds =
                   d_.one_in(any_of(loop_.sizes.extents, [](integer size) { return size >= 100; }) ? 4 : 8),
               is_cheap = !d_.one_in(4);
    const loop_op* chosen = nullptr;
    do {
      chosen = &loop_ops()[static_cast<std::size_t>(d_.below(std::ssize(loop_ops())))];
    } while ((chosen->info->fold != nullptr) != folds ||
             (!folds && is_cheap && chosen->info->kernel->cost > 4) ||
             (!chosen->operands.empty() && chosen->operands.back() != type_ && !d_.one_in(60)));
    const dyn::detail::op_info& info = *chosen->info;
    body::op op{.kernel = info.kernel, .fold = info.fold, .type = info.computed};
    std::vector<body::operand> operands;
    operands.reserve(chosen->operands.size() + 1);
    if (info.takes_position) operands.push_back(add_positions());
    for (const dyn::dtype type : chosen->operands)
      operands.push_back(operand_of(type, !folds && (info.kernel->scalars >> operands.size() & 1) != 0));
    if (folds && info.fold->product != nullptr && d_.one_in(2))
      operands.push_back(operand_of(op.type, false));
    for (const body::operand in : operands) op.axes |= axes_of(in);
    if (folds)
      op.reduced = op.axes & (d_.one_in(4) ? some_axes()
                                           : dyn::detail::dim_bit(d_.below(static_cast<integer>(rank()))));
    finish(op, info.name, operands);
    if (d_.one_in(3)) type_ = op.type;
    if (d_.one_in(12))
      finish({.axes = (op.axes & ~op.reduced) | (d_.one_in(2) ? some_axes() : 0), .type = op.type}, "copy",
             {last_result()});
  }

  body::operand last_result() {
    loop_.body.ops.back().used = true;
    return {static_cast<id>(loop_.body.ops.size() - 1), false};
  }

  body::operand add_positions() {
    random_loop::axis_values strides(rank(), 0);
    for (std::int64_t axis = std::ssize(strides), stride = 1; axis-- > 0; stride *= loop_.sizes.extents[axis])
      strides[axis] = stride;
    return {add_array(dyn::dtype::int64, all_axes(), strides, {}, true), true};
  }

  body::operand add_number(std::int64_t value) {
    return {add_array(dyn::dtype::int64, 0, random_loop::axis_values(rank(), 0), {.number = value}), true};
  }

  /// Adds a gather, many of whose indices are out of range.
  void add_gather() {
    const integer size = d_.between(0, 12), stride = d_.one_in(2) ? 1 : d_.between(-3, 3);
    const body::operand position = operand_of(d_.one_in(2) ? dyn::dtype::int32 : dyn::dtype::int64, false);
    const id source = add_stream(type_, d_.one_in(2) ? 0 : static_cast<dim_set>(d_.next()) & all_axes());
    const integer reach = std::abs(stride) * std::max<integer>(size - 1, 0);
    loop_.arrays[source].span += reach;
    loop_.arrays[source].offset += stride < 0 ? reach : 0;
    finish({.axes = axes_of(position) | stream_axes_[source],
            .type = type_,
            .edges = dyn::detail::edge_rule::fill,
            .checks_positions = d_.one_in(2),
            .target = loop_.sizes.targets.push_back({size, stride, 0})},
           "gather",
           {{source, true}, {add_stream(type_, 0), true}, position, add_number(size), add_number(stride)});
  }

  /// Adds a scatter, many of whose indices are out of range. It must come last, since no op can read it.
  void add_scatter() {
    using dyn::dtype;
    const dtype type = std::array{dtype::float32, dtype::float64, dtype::int32, dtype::int64}[d_.below(4)];
    const dtype index_type = d_.one_in(2) ? dtype::int32 : dtype::int64;
    const integer dim = d_.one_in(2) ? order_[0] : d_.below(static_cast<integer>(rank())),
                  size = d_.between(1, 12);
    std::vector<body::operand> operands;
    for (integer terms = d_.between(1, 5); terms > 0; --terms)
      operands.insert(operands.end(), {operand_of(index_type, false), operand_of(type, false)});
    const integer length = std::exchange(loop_.sizes.extents[dim], size);
    dim_set axes = some_axes() | dyn::detail::dim_bit(dim);
    for (const body::operand in : operands) axes |= axes_of(in);
    const id store = add_stream(type, axes, true);
    loop_.sizes.extents[dim] = length;
    const integer stride = std::exchange(loop_.sizes.strides[store][dim], 0);
    operands.insert(operands.end(), {add_number(size), add_number(stride)});
    const auto fold_of = []<class T>(T /*type*/) {
      return dyn::detail::fold_of_indexing<dyn::op::index_add, T>;
    };
    finish({.fold = dyn::detail::visit(type, fold_of),
            .axes = axes,
            .reduced = dyn::detail::dim_bit(dim),
            .type = type,
            .store = store,
            .checks_positions = true,
            .target = loop_.sizes.targets.push_back({size, stride, loop_.arrays[store].span})},
           "scatter", operands);
  }

  /// A roll or a pad of an array that has the loop's sizes.
  void add_shifted() {
    const auto edges = static_cast<dyn::detail::edge_rule>(d_.between(1, 4));
    const id source = add_stream(type_, all_axes());
    const random_loop::axis_values zeros(rank(), 0);
    std::vector<body::operand> operands{{source, true}, {add_stream(type_, 0), true}};
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      if (d_.one_in(2) && (operands.size() > 2 || axis + 1 < rank())) continue;
      const integer size = loop_.sizes.extents[axis],
                    reach = d_.one_in(2) ? std::min<integer>(size - 1, 2) : size - 1;
      random_loop::axis_values strides = zeros;
      strides[axis] = d_.one_in(6) ? -1 : 1;
      const integer first = (strides[axis] < 0 ? size - 1 : 0) + d_.between(-reach, reach);
      operands.push_back({add_array(dyn::dtype::int64, 0, strides, {.offset = first}, true), true});
      operands.push_back(add_number(size));
      operands.push_back(add_number(std::exchange(loop_.sizes.strides[source][axis], 0)));
    }
    if (operands.size() > 2)
      finish({.axes = all_axes(), .type = type_, .edges = edges}, "shifted load", operands);
  }

  /// Some results take the place of an array that they, or the ops before them, are the last to read.
  void add_stores() {
    const dim_set whole = loop_.body.whole_axes();
    for (id index = 0; index < loop_.body.ops.size(); ++index) {
      body::op& op = loop_.body.ops[index];
      if (op.used && (!d_.one_in(5) || !has_room())) continue;
      for (id stream = 0; stream < last_reader_.size() && op.kernel != nullptr &&
                          (op.axes | whole) == all_axes() && op.store == none;
           ++stream) {
        if (last_reader_[stream] > index || stream_axes_[stream] != op.axes ||
            loop_.body.streams[stream].type != op.type || d_.one_in(2))
          continue;
        random_loop::array same = loop_.arrays[stream];
        same.replaces = static_cast<int>(stream);
        last_reader_[stream] = none;
        op.store = add_array(op.type, op.axes, random_loop::axis_values(loop_.sizes.strides[stream]), same);
      }
      if (op.store == none) op.store = add_stream(op.type, op.axes & ~op.reduced, op.fold != nullptr);
    }
  }

  dice& d_;
  random_loop loop_;
  ints order_;                             // of the axes in most arrays, from the fastest
  dyn::dtype type_ = dyn::dtype::float32;  // that most ops take
  std::vector<dim_set> stream_axes_;
  std::vector<id> last_reader_;  // of each stream that any op may read
};

}  // namespace fuzz
