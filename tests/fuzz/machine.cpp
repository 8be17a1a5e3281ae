// Holds a program's variables, and runs its contexts, control flow and backward passes.
#include "tensor_machine.hpp"

namespace fuzz {
namespace {

namespace detail = dyn::detail;

/// Calls `f` on a floating tensor at its own type.
template <class F>
void as_floating(const any_tensor& x, F f) {
  detail::visit(x.dtype(), [&]<class T>(T /*type*/) {
    if constexpr (detail::floating<T>) f(x.as<T>());
  });
}

any_tensor buffer_of(type t, const line& elements) {
  auto data = detail::allocate_tensor(dtype_of(t), detail::dense(detail::extents(1, elements.size())));
  detail::visit(dtype_of(t), [&]<class T>(T /*type*/) {
    for (auto* next = reinterpret_cast<T*>(data->first_element()); const real x : elements)
      *next++ = T(static_cast<detail::widened<T>>(x));
  });
  const detail::device_id by_default = detail::mode::device_of(detail::this_thread.modes);
  return detail::access::wrap<any_tensor>(detail::on_device(*data, by_default));
}

/// A view of a buffer with arbitrary strides, which no single op can make.
any_tensor view_of(const any_tensor& buffer, const view& where) {
  const detail::layout layout{extents_of(dyn::shape(where.sizes)), extents_of(dyn::shape(where.strides)),
                              where.offset};
  return detail::access::wrap<any_tensor>(
      detail::make_tensor(buffer.dtype(), layout, detail::access::data(buffer).buffer));
}

}  // namespace

array array_of(const any_tensor& x) {
  const auto on_host = detail::read_elements("array_of", detail::access::data(x), {});
  const detail::array_ref elements = on_host->elements();
  const view where{{elements.sizes.begin(), elements.sizes.end()},
                   {elements.strides.begin(), elements.strides.end()}};
  array result{where.sizes};
  result.data.reserve(count(where.sizes));
  detail::visit(x.dtype(), [&]<class T>(T /*type*/) {
    for (const integer place : where.places())
      result.data.push_back(
          static_cast<detail::widened<T>>(reinterpret_cast<const T*>(elements.data)[place]));
  });
  return result;
}

any_tensor tensor_of(type t, const array& value) {
  return view_of(buffer_of(t, value.data), row_major(value.sizes));
}

void in_context(action which, const ints& args, const std::function<void()>& body) {
  static const auto inner = dyn::compile([](const std::function<void()>& f) { f(); });
  switch (which) {
    case action::no_grad: return dyn::with<dyn::no_grad>(body)();
    case action::enable_grad: return dyn::with<dyn::enable_grad>(body)();
    case action::inference_mode: return dyn::with<dyn::inference_mode>(body)();
    case action::autocast: {
      const dyn::autocast narrow({.dtype = args.at(0) != 0 ? dyn::dtype::half : dyn::dtype::bfloat16,
                                  .enabled = args.at(1) != 0,
                                  .cache_enabled = args.at(2) != 0});
      return body();
    }
    case action::checkpoint: return dyn::checkpoint(body)();
    case action::disable: return dyn::disable(body)();
    case action::skip: return dyn::skip(body)();
    case action::no_new_plans: return dyn::run(body)();
    case action::nested: return dyn::is_compiling() ? inner(body) : body();
    case action::one_thread: {
      const dyn::num_threads one(1);
      return body();
    }
    default: return body();
  }
}

std::unique_ptr<machine> machine::make(observer* watching) {
  return std::make_unique<tensor_machine>(watching);
}

tensor_machine::slot& tensor_machine::at(int id) {
  if (id >= std::ssize(variables_)) variables_.resize(id + 16);
  return variables_[id];
}

void tensor_machine::set(int id, any_tensor value) {
  slot& variable = at(id);
  if (!std::exchange(variable.is_set, true))
    variable.value = std::move(value);
  else
    detail::assign(detail::access::whole(variable.value), std::move(detail::access::whole(value)));
}

void tensor_machine::release(int id) { at(id) = {{}, false, at(id).releases + 1}; }

void tensor_machine::copy(int to, int from) {
  release(to);
  set(to, get(from));
  if (watching_ != nullptr) watching_->copied(to, from);
}

ints tensor_machine::sizes(int id) const {
  const dyn::shape all = variables_.at(id).value.shape();
  return {all.begin(), all.end()};
}

bool tensor_machine::is_tracked(int id) const {
  return static_cast<bool>(detail::access::whole(variables_.at(id).value).past);
}

std::pair<std::uint64_t, std::uint64_t> tensor_machine::randomness() const {
  return {dyn::default_generator().seed(), dyn::default_generator().offset()};
}

void tensor_machine::add_noise(int id, const array& noise) {
  const auto t = type_of(get(id));
  const array sum = map(read(id), noise, [&](real x, real y) { return stored(t, x + y); });
  detail::access::handle(at(id).value) =
      detail::access::handle(static_cast<const any_tensor&>(tensor_of(t, sum)));
}

void tensor_machine::load(const program& p, const input& in) {
  if (in.buffer >= buffers_.size()) buffers_.resize(in.buffer + 1);
  // The writer may have lengthened the buffer since its first use.
  if (buffers_[in.buffer].numel() != std::ssize(p.buffers[in.buffer]) || p.buffers[in.buffer].empty())
    buffers_[in.buffer] = buffer_of(in.as.holds, p.buffers[in.buffer]);
  any_tensor value = view_of(buffers_[in.buffer], in.where);
  if (in.tracked) {
    as_floating(value, [&](auto x) { value = x.set_requires_grad(true); });
    leaves_.push_back(in.as.id);
  }
  set(in.as.id, std::move(value));
}

void tensor_machine::load(const program& p) {
  for (const input& in : p.inputs) load(p, in);
  buffers_.clear();
  const input &first = p.inputs[0], &second = p.inputs[1];
  if (second.buffer == 0 && !first.tracked && !second.tracked &&
      first.where.places() == second.where.places() && first.as.sizes == second.as.sizes)
    at(1).value = get(0);  // one tensor, passed twice
}

void tensor_machine::run(const steps& all) {
  for (const step& s : all) run(s);
}

void tensor_machine::run(const step& s) {
  if (watching_ != nullptr)
    watching_->around(s, [&] { perform(s); });
  else
    perform(s);
  for (const int id : s.drops) release(id);
}

void tensor_machine::apply(const step& s) {
  tensors in;
  for (const operand& each : s.in) in.push_back(each.id >= 0 ? get(each.id) : any_tensor());
  const bool updates = s.op->does == action::update;
  if (s.moves) release(s.in[0].id);
  if (updates) at(s.to.id).value = {};
  std::optional<any_tensor> result;
  if (const typed_op typed = typed_op_of(*s.op)) result = typed(s, in);
  if (!result) result = apply_from_catalogue(s, in);
  if (result->dtype() != dtype_of(s.to.holds)) throw std::runtime_error("the result has the wrong type");
  if (updates)
    at(s.to.id).value = std::move(*result);
  else
    set(s.to.id, std::move(*result));
}

void tensor_machine::perform(const step& s) {
  const any_tensor first = s.op->does > action::op && s.op->does != action::update && !s.in.empty()
                               ? get(s.in[0].id)
                               : any_tensor();
  switch (s.op->does) {
    case action::op:
    case action::update: return apply(s);
    case action::copy: return s.in.empty() ? void() : set(s.to.id, first);
    case action::detach: return as_floating(first, [&](const auto& x) { set(s.to.id, dyn::detach(x)); });
    case action::track:
      leaves_.push_back(s.to.id);
      return as_floating(first, [&](auto x) { set(s.to.id, x.set_requires_grad(true)); });
    case action::backward:
      return as_floating(first, [&]<class T>(const dyn::tensor<T>& x) {
        if (!x.requires_grad()) return;
        x.backward(tensor_of(s.in[0].holds, weights(sizes(s.in[0].id))).as<T>(), s.args.at(0) != 0);
      });
    case action::grad_of: return set(s.to.id, gradient_tensor(s.in[0].id));
    case action::zero_grad:
      for (const int leaf : leaves_) as_floating(get(leaf), [](const auto& x) { x.zero_grad(); });
      return;
    case action::grad: return differentiate(s);
    case action::cond:
    case action::for_loop:
    case action::while_loop: return watching_ != nullptr ? plain_flow(s) : library_flow(s);
    case action::graph_break: return dyn::graph_break();
    case action::read: return static_cast<void>(array_of(first));
    case action::overwrite: return overwrite_arguments();
    case action::raise: throw raised();
    case action::attempt: try { run(s.body);
      } catch (const raised&) {            // NOLINT(bugprone-empty-catch): the program goes on
      } catch (const dyn::shape_error&) {  // NOLINT(bugprone-empty-catch)
      } catch (const dyn::error& error) {
        if (std::string_view(error.what()).find("singular") == std::string_view::npos) throw;
      }
      return;
    default: return in_context(s.op->does, s.args, [&] { run(s.body); });
  }
}

any_tensor tensor_machine::gradient_tensor(int leaf) const {
  any_tensor found;
  as_floating(get(leaf), [&](const auto& x) { found = x.grad(); });
  return found;
}

void tensor_machine::forget(const steps& body) {
  for (const step& s : body) {
    if (s.to.id >= 0) release(s.to.id);
    forget(s.body);
  }
}

/// The arguments of a step with bodies are its parameter, and the variable that each body returns.
floats tensor_machine::call_body(const step& s, bool is_other, const floats& argument) {
  const auto parameter = static_cast<int>(s.args[0]);
  ++bodies_run_;
  set(parameter, argument);
  run(is_other ? s.other : s.body);
  floats result = get(static_cast<int>(s.args[is_other ? 2 : 1])).as<float>();
  release(parameter);
  forget(is_other ? s.other : s.body);
  return result;
}

void tensor_machine::differentiate(const step& s) {
  const auto loss = [&](const floats& x) {
    const floats result = call_body(s, false, x);
    return dyn::sum(result * tensor_of(type::float32, weights(s.to.sizes)).as<float>());
  };
  set(s.to.id, dyn::grad(loss)(get(s.in[0].id).as<float>()));
}

/// Runs control flow with dyn's functions. The step's operands are the carried tensor, and the predicate or
/// the count.
void tensor_machine::library_flow(const step& s) {
  using counter = dyn::tensor<std::int64_t>;
  const floats x = get(s.in[0].id).as<float>();
  const auto body = [&](const floats& t) { return call_body(s, false, t); };
  if (s.op->does == action::cond) {
    const auto other = [&](const floats& t) { return call_body(s, true, t); };
    return set(s.to.id, dyn::cond(get(s.in[1].id).as<bool>(), body, other, x));
  }
  if (s.in[1].id < 0) return set(s.to.id, dyn::for_loop(static_cast<int>(s.in[1].number), body, x));
  const counter turns = get(s.in[1].id).as<std::int64_t>();
  if (s.op->does == action::for_loop) return set(s.to.id, dyn::for_loop(turns, body, x));
  const auto goes_on = [](const counter& left, const floats& /*t*/) { return left > 0; };
  const auto turn = [&](const counter& left, const floats& t) { return std::tuple{left - 1, body(t)}; };
  set(s.to.id, std::get<1>(dyn::while_loop(goes_on, turn, turns, x)));
}

/// The reference for control flow: `if` and `for`.
void tensor_machine::plain_flow(const step& s) {
  const dyn::generator own(detail::split_seed(dyn::default_generator()));
  const detail::scoped_value<dyn::generator> numbers(dyn::default_generator(), own);
  if (s.in[1].id >= 0) watching_->branched_on(s.in[1].id);
  const real head = s.in[1].id >= 0 ? read(s.in[1].id).data.at(0) : s.in[1].number;
  const bool is_cond = s.op->does == action::cond, is_other = is_cond && head == 0;
  const auto parameter = static_cast<int>(s.args[0]);
  copy(s.to.id, s.in[0].id);
  for (integer turn = 0; turn < (is_cond ? 1 : static_cast<integer>(head)); ++turn) {
    ++bodies_run_;
    copy(parameter, s.to.id);
    run(is_other ? s.other : s.body);
    copy(s.to.id, static_cast<int>(s.args[is_other ? 2 : 1]));
    release(parameter);
    forget(is_other ? s.other : s.body);
  }
  if (dyn::is_grad_enabled()) return;
  const step untracked{&row_named("detach"), s.to, {s.to}};
  run(untracked);
}

outcome tensor_machine::complete(const program& p, action around, std::uint64_t seed,
                                 const std::function<void()>& call) {
  outcome result;
  dyn::manual_seed(seed);
  try {
    in_context(around, {0, 1, 1}, call);
  } catch (const raised& error) {
    result.error = error.what();
  } catch (const dyn::error& error) {
    result.error = error.what();
  }
  result.bodies_run = bodies_run_;
  for (const step& s : p.after) {
    const bool is_whole = has(s.in[0].id) && !detail::access::data(get(s.in[0].id)).is_lost();
    if (is_whole && (p.fails || result.error.empty())) run(s);
  }
  const auto add = [&](std::string name, const slot& variable, bool tracked) {
    const bool is_there = variable.is_set && !detail::access::data(variable.value).is_lost();
    result.values.push_back({std::move(name), type_of(variable.value),
                             is_there ? std::optional(array_of(variable.value)) : std::nullopt, tracked,
                             variable.is_set ? variable.releases : -1});
  };
  for (int id = 0; id < p.variable_count; ++id)
    add('v' + std::to_string(id), at(id), has(id) && is_tracked(id));
  for (const int leaf : leaves_) {
    as_floating(get(leaf), [&](const auto& x) {
      add("the gradient of v" + std::to_string(leaf), {x.grad(), true}, x.has_grad());
    });
  }
  return result;
}

outcome tensor_machine::run_plainly(const program& p, action around, std::uint64_t seed) {
  load(p);
  return complete(p, around, seed, [&] { run(p.inside); });
}

}  // namespace fuzz
