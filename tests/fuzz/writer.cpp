// Turns a recipe's sketches into the steps of one call.
#include "writer.hpp"

#include <algorithm>

namespace fuzz {

writer::writer(const recipe& r, const call& c)
    : d{r.salt}, varied{c.salt}, plan(r), sizes_(c.sizes), pad_(machine::make()) {
  usual_ = r.plain_inputs || d.one_in(2) ? type::float32 : static_cast<type>(d.below(type_count));
  if (r.gradients && !is_floating(usual_)) usual_ = type::float64;
  may_be_untracked = r.around == action::no_grad || r.around == action::inference_mode;
  add_arguments();
}

void writer::add_arguments() {
  const integer rank = d.one_in(20) ? 0 : d.between(1, 3);
  for (int k = 0; k < argument_count; ++k) {
    ints shape = trailing(sizes_, k < 2 ? rank : argument_count - k);
    if (k == 1 && rank > 0 && d.one_in(3)) shape[d.below(rank)] = 1;
    if (k == 1 && d.one_in(4)) std::ranges::reverse(shape);
    const type mixed = d.one_in(4) ? static_cast<type>(d.below(type_count)) : usual_;
    const type t = plan.takes_arrays() || plan.plain_inputs ? type::float32 : mixed;
    const dice usual{d.next()}, rare{varied.next()};
    view where = some_layout(varied.one_in(4) ? rare : usual, varied, shape, k < 2, k < 2);
    const bool aliases = varied.one_in(4) && k == 1 && t == made.inputs[0].as.holds && !plan.plain_inputs;
    if (aliases && shape == made.inputs[0].as.sizes && varied.one_in(2)) where = made.inputs[0].where;
    if (k == 3 || plan.plain_inputs) where = row_major(shape);
    if (!aliases) made.buffers.emplace_back();
    slots_.push_back(add_input(t, where, aliases ? 0 : made.buffers.size() - 1, !plan.takes_arrays()));
  }
  slots_.resize(slot_count, slots_[0]);
}

variable writer::add_input(type t, const view& where, std::size_t buffer, bool may_track) {
  make_room(made.buffers[buffer], t, where, varied);
  const bool tracked = !d.one_in(3) && may_track && plan.gradients && is_floating(t);
  const input& added = made.inputs.emplace_back(input{fresh(t, where.sizes), where, buffer, tracked});
  pad_->load(made, added);
  if (tracked) leaves.push_back(added.as);
  if (tracked || made.inputs.size() > argument_count) pin(added.as);
  return added.as;
}

program writer::finish() && {
  write_all(plan.sketches);
  d = {~plan.salt};
  std::vector<variable> kept{slots_[latest_]};
  for (int k = 0; k < 2 && plan.takes_arrays(); ++k) {
    kept.push_back(cast(k == 0 ? kept[0] : slots_[d.below(slot_count)], type::float32));
    made.results[k] = kept.back().id;
    made.result_sizes[k] = kept.back().sizes;
  }
  step last{&row_named("drop")};
  for (const variable& slot : slots_) {
    if (d.one_in(4)) kept.push_back(slot);
  }
  for (const variable& slot : slots_) {
    if (is_own(slot.id) && std::ranges::count(kept, slot.id, &variable::id) == 0)
      last.drops.push_back(slot.id);
  }
  act(std::move(last));
  if (plan.gradients && (!graph_is_freed || is_freed_too_late) && is_floating(kept[0].holds) &&
      kept[0].id < first_unreached) {
    made.after.push_back({&row_named("backward"), {}, {kept[0]}, {d.below(2)}});
    made.has_gradients = true;
  }
  return std::move(made);
}

void writer::write_all(const std::vector<sketch>& sketches) {
  for (const sketch& s : sketches) write_one(s);
}

void writer::write_one(const sketch& s) {
  const dice outer = std::exchange(d, {s.salt});
  const sketch* const around = std::exchange(current, &s);
  const int first = made.variable_count;
  const std::size_t first_step = into_->size();
  try {
    s.op->write(*this);
  } catch (const unsuitable&) {  // NOLINT(bugprone-empty-catch): the helpers' steps are a program too
  }
  d = {~s.salt};
  if (into_->size() > first_step) settle(first, first_step);
  current = around;
  d = outer;
}

bool writer::is_own(int id) const { return id >= first_own_ && std::ranges::count(pinned_, id) == 0; }

/// Gives the last result a slot, as a new variable or by assignment, and drops what has none.
void writer::settle(int first, std::size_t first_step) {
  step& last = into_->back();
  const auto in_slots = [&](int id) { return std::ranges::count(slots_, id, &variable::id); };
  std::vector<int> unused;
  for (std::size_t k = first_step; k < into_->size(); ++k) {
    if ((*into_)[k].to.id >= first) unused.push_back((*into_)[k].to.id);
  }
  const auto slot = static_cast<std::size_t>(d.one_in(3) ? latest_ : d.below(slot_count));
  const bool assigns = d.one_in(2), moves = d.one_in(2) && !made.fails && last.op->does == action::op;
  const auto is_only_first = [&](int id) {
    return !last.in.empty() && last.in[0].id == id && std::ranges::count(last.in, id, &operand::id) == 1;
  };
  if (last.to.id >= 0 && in_slots(last.to.id) != 0) {  // an update
    latest_ = std::ranges::find(slots_, last.to.id, &variable::id) - slots_.begin();
  } else if (last.to.id >= 0 && is_own(last.to.id)) {
    const variable old = slots_[slot];
    const bool can_assign = last.op->does <= action::detach;
    if (assigns && can_assign && old.holds == last.to.holds && is_own(old.id) && in_slots(old.id) == 1) {
      pad_->copy(old.id, last.to.id);
      std::erase(unused, std::exchange(last.to.id, old.id));
      last.moves = moves && is_only_first(old.id);
    } else if (!made.fails) {
      unused.push_back(old.id);
    } else {
      pin(old);
    }
    slots_[latest_ = slot] = last.to;
  }
  for (const int id : unused) {
    if (!is_own(id) || in_slots(id) != 0) continue;
    last.moves = last.moves || (moves && is_only_first(id));
    last.drops.push_back(id);
  }
}

steps writer::collect(const std::function<void()>& fill) {
  steps body;
  steps* const outer = std::exchange(into_, &body);
  fill();
  into_ = outer;
  return body;
}

std::pair<steps, int> writer::function(const variable& parameter, const variable& argument) {
  pad_->copy(parameter.id, argument.id);
  const std::vector<variable> outer = slots_;
  const std::size_t outer_latest = latest_;
  const int outer_first = std::exchange(first_own_, made.variable_count);
  slots_[latest_] = parameter;
  variable result;
  steps body = collect([&] {
    write_all(current->body);
    const variable last = slots_[latest_];
    result = cast(last, parameter.holds);
    if (last.sizes == parameter.sizes) return;
    result = helper("add", {parameter, helper("sum", {result}, {(1 << result.rank()) - 1, 0})});
  });
  slots_ = outer;
  latest_ = outer_latest;
  first_own_ = outer_first;
  return {std::move(body), result.id};
}

void writer::breaks() {
  require(!is_frozen());
  made.breaks = true;
}

step writer::begin(type t, std::vector<operand> in, ints args) const {
  return {current->op, {-1, t}, std::move(in), std::move(args)};
}

variable writer::add(step s, bool runs) {
  if (s.to.id < 0) s.to.id = made.variable_count++;
  const std::string_view op = s.op->op();
  made.is_rigid = made.is_rigid || op.ends_with("_grad") || op.ends_with("_scatter") || op == "linear_scan";
  try {
    if (runs) pad_->run(s);
  } catch (const std::exception& error) {
    into_->push_back(std::move(s));
    program shown = made;
    if (into_ != &made.inside) shown.inside.insert(shown.inside.end(), into_->begin(), into_->end());
    throw std::runtime_error("the last step was refused: " + std::string(error.what()) + '\n' +
                             text_of(shown));
  }
  if (!runs) pad_->copy(s.to.id, s.in.at(0).id);
  s.to.sizes = pad_->sizes(s.to.id);
  return into_->emplace_back(std::move(s)).to;
}

variable writer::emit(type t, std::vector<operand> in, ints args) {
  return add(begin(t, std::move(in), std::move(args)));
}

variable writer::helper(std::string_view name, std::vector<operand> in, ints args, std::optional<type> t) {
  const type result = t ? *t : in.at(0).holds;
  return add({&row_named(name), {-1, result}, std::move(in), std::move(args)});
}

integer writer::size_or_none(integer most) {
  const integer chosen = sizes_[d.below(3)];
  return chosen <= most ? chosen : most - chosen % std::min<integer>(most, 7);
}

integer writer::size(integer most) { return std::max<integer>(size_or_none(most), 1); }

ints writer::batch(integer rank, integer most) {
  ints sizes(d.below(rank + 1));
  for (integer& each : sizes) each = size_or_none(most);
  return sizes;
}

integer writer::axes(integer rank) {
  const integer some = d.below(1 << rank), fewer = d.below(1 << rank);
  return rank == 0 ? 0 : (some & fewer) | 1 << d.below(rank);
}

type writer::some_type(unsigned types) {
  const auto allows = [&](type t) { return (types >> static_cast<unsigned>(t) & 1) != 0; };
  for (const type usual : {slots_[latest_].holds, usual_}) {
    if (!d.one_in(8) && allows(usual)) return usual;
  }
  for (;;) {
    if (const auto t = static_cast<type>(d.below(type_count)); allows(t)) return t;
  }
}

operand writer::scalar(type t) {
  const real whole = static_cast<real>(t == type::uint8 ? varied.below(7) : varied.between(-3, 3));
  return {t, stored(t, is_floating(t) && varied.one_in(2) ? 3 * varied.fraction() : whole)};
}

variable writer::pick() {
  const variable& x = slots_[d.one_in(3) ? d.below(slot_count) : latest_];
  require(x.rank() < 8);  // the step may add an axis
  return x;
}

variable writer::pick(unsigned types, integer rank) {
  variable x = pick();
  const type t = some_type(types);
  if ((types >> static_cast<unsigned>(x.holds) & 1) == 0 || d.one_in(12)) x = cast(x, t);
  while (x.rank() < rank) x = helper("unsqueeze", {x}, {d.below(x.rank() + 1)});
  return x;
}

variable writer::target(unsigned types) {
  require(!(is_frozen() && may_be_untracked));  // a frozen graph's inputs are not leaves, so none stays one
  const variable x = pick(types);
  return is_own(x.id) ? x : helper("copy", {x});
}

variable writer::cast(const variable& x, type t) { return x.holds == t ? x : helper("cast", {x}, {}, t); }

variable writer::constant(type t, const array& value) {
  made.buffers.push_back(map(value, [&](real x) { return stored(t, x); }).data);
  return add_input(t, row_major(value.sizes), made.buffers.size() - 1, false);
}

/// Slices and expands `x`, which must have elements, and enough in each dimension that is not 1.
variable writer::cut(variable x, const ints& sizes) {
  ints items;
  for (integer k = 0; k < x.rank(); ++k) {
    const integer own = k - x.rank() + std::ssize(sizes);
    const integer length = own < 0 ? 1 : std::min(x.sizes[k], sizes[own]);
    items.insert(items.end(), {varied.below(x.sizes[k] - length + 1), length, own < 0 ? 0 : 1});
  }
  if (x.rank() > std::ssize(sizes) || broadcast(sizes, x.sizes) != sizes) x = helper("index", {x}, items);
  return x.sizes == sizes ? x : helper("expand", {x}, sizes);
}

variable writer::exactly(type t, const ints& sizes) {
  require(count(sizes) <= most_elements);
  const variable x = d.one_in(2) ? slots_[d.below(slot_count)] : pick();
  const bool is_new = d.one_in(5);
  const dice layout{d.next()};
  dice rest{d.next()};  // the choices below depend on the sizes, and must not shift the later ones
  std::swap(d, rest);
  bool is_enough = count(x.sizes) > 0;
  for (integer back = 1; back <= std::min(x.rank(), std::ssize(sizes)); ++back)
    is_enough = is_enough && (x.size(-back) == 1 || x.size(-back) >= sizes.end()[-back]);
  variable result;
  if (!is_new && (x.sizes == sizes || (is_enough && 4 * count(x.sizes) >= count(sizes)))) {
    result = cast(x.sizes == sizes ? x : cut(x, sizes), t);
  } else if (!is_new && count(x.sizes) >= std::max<integer>(count(sizes), 1)) {
    result = cast(helper("reshape", {cut(helper("reshape", {x}, {-1}), {count(sizes)})}, sizes), t);
  } else {
    made.buffers.emplace_back();
    const view where = plan.plain_inputs ? row_major(sizes) : some_layout(layout, varied, sizes, true, true);
    result = add_input(t, where, made.buffers.size() - 1, true);
  }
  d = rest;
  return result;
}

variable writer::partner(type t, ints sizes) {
  const variable x = slots_[d.below(slot_count)];
  if (d.one_in(4)) sizes = trailing(sizes, d.below(std::ssize(sizes) + 1));
  for (integer& each : sizes) each = d.one_in(6) ? 1 : each;
  const bool suits = x.rank() <= std::ssize(sizes) && broadcast(x.sizes, sizes) == sizes;
  return d.one_in(2) && suits && broadcast(sizes, x.sizes) == sizes ? cast(x, t) : exactly(t, sizes);
}

variable writer::positions(const ints& sizes, integer bound, unsigned types) {
  require(bound > 0 && count(sizes) <= most_elements);
  const type t = some_type(types);
  if (d.one_in(2)) return constant(t, tabulate(sizes, [&](ints&) { return varied.below(bound); }));
  return helper("remainder", {exactly(t, sizes), {t, static_cast<real>(bound)}});
}

variable writer::bounded(type t, const ints& sizes) {
  const operand zero{t, 0};
  return helper("sin", {helper("nan_to_num", {exactly(t, sizes), zero, zero, zero})});
}

program write(const recipe& r, const call& c) { return writer(r, c).finish(); }

}  // namespace fuzz
