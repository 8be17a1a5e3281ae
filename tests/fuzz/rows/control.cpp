// The steps that are not ops: breaks, errors, contexts, gradients and control flow.
#include <algorithm>

#include "../writer.hpp"

namespace fuzz {
namespace {

/// Sets a member of the writer while it lives.
template <class T>
class scoped {
 public:
  scoped(T& place, T value) : place_(place), old_(std::exchange(place, value)) {}
  scoped(const scoped&) = delete;
  scoped& operator=(const scoped&) = delete;
  ~scoped() { place_ = old_; }

 private:
  T& place_;
  T old_;
};

bool is_outside_functions(const writer& w) { return w.frozen_depth == 0 && w.grad_depth == 0; }

void write_context(writer& w) {
  const action does = w.current->op->does;
  if (does == action::disable || does == action::skip) w.breaks();
  writer::require(does < action::nested || !w.is_frozen());
  writer::require(does != action::enable_grad || !w.plan.is_frozen() || w.plan.around == action::copy);
  step s{w.current->op};
  if (does == action::autocast) s.args = {w.d.below(2), w.d.one_in(5) ? 0 : 1, w.d.below(2)};
  const scoped untracked(w.may_be_untracked,
                         w.may_be_untracked || does == action::no_grad || does == action::inference_mode);
  s.body = w.collect([&] { w.write_all(w.current->body); });
  w.act(std::move(s));
}

/// A step whose result no later one can pick.
step doomed(writer& w, std::string_view name, type t, std::vector<operand> in, ints args = {}) {
  return {&row_named(name), w.fresh(t, {}), std::move(in), std::move(args)};
}

step immediate_error(writer& w) {
  if (w.d.one_in(2)) return {&row_named("raise")};
  if (w.d.one_in(2) && !w.is_frozen()) {
    const variable zeros =
        w.helper("mul", {w.constant(type::float32, filled({2, 2}, 1)), {type::float32, 0}});
    return doomed(w, "inv", type::float32, {zeros});
  }
  const type t = w.some_type(numbers);
  return doomed(w, "add", t, {w.constant(t, filled({2}, 0)), w.constant(t, filled({3}, 0))});
}

void write_attempt(writer& w) {
  step s{w.current->op};
  s.body = w.collect([&] {
    w.write_all(w.current->body);
    w.act(immediate_error(w));
  });
  w.act(std::move(s));
}

/// An error that shows only once the graph has computed the op's operand.
step late_error(writer& w) {
  const type t = w.some_type(index_types);
  const variable zeros = w.helper("mul", {w.exactly(t, {w.size(300)}), {t, 0}});
  if (w.d.one_in(2)) return doomed(w, "floor_divide", t, {{t, 1}, zeros});
  return doomed(w, "index_select", t, {zeros, w.helper("sub", {zeros, {t, 1}})}, {zeros.size(0), 0});
}

/// The plain function ends here. A compiled one may record the later steps, and must undo them.
void write_failure(writer& w) {
  writer::require(is_outside_functions(w) && !w.made.fails && !w.plan.is_frozen());
  step s = w.d.one_in(4) && w.attempt_depth == 0 ? immediate_error(w) : late_error(w);
  if (s.to.id >= 0 && w.d.one_in(2)) s.drops.push_back(s.to.id);
  w.act(std::move(s));
  w.act({&row_named("drop")});
  w.made.fails = true;
  w.first_unreached = w.made.variable_count;
}

void require_gradients(writer& w) {
  writer::require(w.plan.gradients && is_outside_functions(w) && !w.is_frozen());
}

void write_track(writer& w) {
  require_gradients(w);
  writer::require(!w.made.fails);
  const variable x = w.pick(floating), leaf = w.emit(x.holds, {x});
  w.leaves.push_back(leaf);
  w.pin(leaf);
  w.helper("copy", {leaf});
}

void write_backward(writer& w) {
  require_gradients(w);
  writer::require(!w.graph_is_freed);
  w.graph_is_freed = w.d.one_in(3);
  w.is_freed_too_late = w.made.fails;
  w.act({w.current->op, {}, {w.pick(floating)}, {w.graph_is_freed ? 0 : 1}});
  w.made.has_gradients = true;
}

/// A step on one tensor of float, with the current sketch's body as its function.
step with_function(writer& w, const variable& x) {
  step s = w.begin(type::float32, {x});
  const variable parameter = w.fresh(x.holds, x.sizes);
  int result = 0;
  std::tie(s.body, result) = w.function(parameter, x);
  s.args = {parameter.id, result};
  return s;
}

void write_flow(writer& w) {
  const action does = w.current->op->does;
  const variable x = w.pick(set_of<type::float32>);
  writer::require(count(x.sizes) < 100'000);
  operand head(type::int64, static_cast<real>(w.d.one_in(20) && w.frozen_depth == 0 ? w.d.between(8, 35)
                                                                                    : w.varied.below(4)));
  if (does == action::cond) head = w.exactly(type::boolean, {});
  if (does == action::while_loop || (does == action::for_loop && w.d.one_in(2)))
    head = w.positions({}, 4, set_of<type::int64>);
  const scoped inside(w.frozen_depth, w.frozen_depth + 1);
  step s = with_function(w, x);
  s.in.push_back(head);
  if (does == action::cond) {
    const variable parameter{static_cast<int>(s.args[0]), x.holds, x.sizes};
    s.other = w.collect([&] {
      s.args.push_back(w.d.one_in(3) ? parameter.id
                                     : w.helper("mul", {parameter, w.partner(x.holds, x.sizes)}).id);
    });
  }
  w.made.has_flow = true;
  w.add(std::move(s), false);
}

row context(std::string_view name, action does) {
  return {name, &write_context, nullptr, accuracy::exact, does};
}
row bare(std::string_view name, action does, void (*write)(writer&) = nullptr) {
  return {name, write, nullptr, accuracy::exact, does};
}

}  // namespace

rows control_rows() {
  // clang-format off
  return {
    bare("drop", action::copy),
    bare("raise", action::raise),
    bare("fail", action::raise, &write_failure),
    bare("attempt", action::attempt, [](writer& w) {
      const scoped catching(w.attempt_depth, w.attempt_depth + 1);
      write_attempt(w);
    }),
    bare("copy", action::copy, [](writer& w) {
      const variable x = w.pick();
      w.emit(x.holds, {x});
    }),
    bare("graph_break", action::graph_break, [](writer& w) {
      w.breaks();
      w.act({w.current->op});
    }),
    bare("read", action::read, [](writer& w) {
      w.breaks();
      w.act({w.current->op, {}, {w.pick()}});
    }),
    bare("overwrite", action::overwrite, [](writer& w) {
      writer::require(w.frozen_depth == 0);  // or it might first run in a later call
      w.act({w.current->op});
    }),
    context("no_grad", action::no_grad),
    context("enable_grad", action::enable_grad),
    context("inference_mode", action::inference_mode),
    context("autocast", action::autocast),
    context("checkpoint", action::checkpoint),
    context("disable", action::disable),
    context("skip", action::skip),
    context("compiled", action::nested),
    context("run", action::no_new_plans),
    context("num_threads", action::one_thread),

    bare("detach", action::detach, [](writer& w) {
      const variable x = w.pick(floating);
      w.emit(x.holds, {x});
    }),
    bare("track", action::track, &write_track),
    bare("backward", action::backward, &write_backward),
    bare("grad_of", action::grad_of, [](writer& w) {
      require_gradients(w);
      writer::require(!w.leaves.empty());
      const variable leaf = w.leaves[w.d.below(std::ssize(w.leaves))];
      w.emit(leaf.holds, {leaf});
    }),
    bare("zero_grad", action::zero_grad, [](writer& w) {
      require_gradients(w);
      w.act({w.current->op});
    }),
    bare("grad", action::grad, [](writer& w) {
      writer::require(!w.graph_is_freed);
      const variable x = w.pick(set_of<type::float32>);
      const scoped inside(w.grad_depth, w.grad_depth + 1);
      w.made.has_gradients = true;
      w.add(with_function(w, x), false);
    }),
    bare("cond", action::cond, &write_flow),
    bare("for_loop", action::for_loop, &write_flow),
    bare("while_loop", action::while_loop, &write_flow),
  };
  // clang-format on
}

}  // namespace fuzz
