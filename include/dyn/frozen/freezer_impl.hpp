// Records the ops of a graph that is being frozen, and numbers its values.
#pragma once

#include <array>
#include <dyn/core/complex_parts.hpp>
#include <dyn/frozen/freezer.hpp>

namespace dyn::detail {

DYN_LAZY DYN_COLD freezer::freezer(std::string name, bool is_body, std::source_location where)
    : symbols(is_body && current_freezer() != nullptr ? current_freezer()->symbols
                                                      : std::make_shared<symbol_table>()),
      freeze_derivative_(&freezer::freeze_derivative),
      last_where_(where) {
  if (const freezer* outer = is_body ? current_freezer() : nullptr) {
    is_disallowed = outer->is_disallowed;
    is_second_turn = outer->is_second_turn;
    nesting_ = outer->nesting_;
    if (where.line() == 0) last_where_ = outer->last_where_;
  }
  if (is_body) outside = current_freezer() != nullptr ? current_freezer()->outside : this_thread.recording;
  if (is_body && ++nesting_ > max_graph_depth)
    fail<error>({name, ": control flow is nested deeper than the limit of ", max_graph_depth,
                 "; combine some of its predicates"});
  made_.name = std::move(name);
  made_.symbols = symbols;
  made_.is_body = is_body;
  tape_.freezer = this;
  tape_.can_fail = true;  // so that each assignment notes the value that it replaces
  tape_.takes_snapshots = true;
}

/// None of its tensors will ever be computed, so a variable that was assigned one gets its old value back.
DYN_COLD freezer::~freezer() {
  const auto abandon = [](const tape::promise& made) {
    tensor_data& result = *made.result;
    for (sym_int& size : result.view.sizes) size = hint(size);
    result.lost = true;
    if (made.replaces != nullptr) made.restore();
  };
  for (const tape::promise& made : tape_.nodes) abandon(made);
  for (const tape::promise& made : tape_.aliases) abandon(made);
}

DYN_COLD sym_int freezer::dynamic_size(std::size_t dim, std::int64_t example) {
  return symbols->source(source_count_ + dim, example);
}

inline constexpr attribute_spec placeholder_attributes[] = {{"size", attribute_kind::size}};

/// The op of a placeholder, for each element type.
constexpr auto placeholder_ops() {
  std::array<op_info, dtype_count> infos{};
  for (std::size_t k = 0; k < infos.size(); ++k) {
    infos[k] = {.name = "input",
                .kind = op_kind::frozen,
                .result = static_cast<dtype>(k),
                .attributes = placeholder_attributes,
                .infer = &given_sizes};
  }
  return infos;
}

DYN_COLD ref<tensor_data> freezer::add_placeholder(const value_type& type, const note& about,
                                                   span<const operand> operands) {
  static constexpr auto placeholders = placeholder_ops();
  if (is_complex(type.type)) refuse_complex("a graph or a transform", type.type);
  ref<tensor_data> result = record(placeholders[static_cast<std::size_t>(type.type)], operands,
                                   {type.sizes.begin(), type.sizes.size()}, {});
  notes_.back() = about;
  return result;
}

DYN_COLD any_tensor freezer::add_input(dtype type, const extents& sizes, bool tracked) {
  auto input = access::wrap<any_tensor>(add_placeholder({type, sizes}, {note::role::input}));
  if (tracked && is_floating(type)) start_history(access::whole(input), type, grad_node::role::leaf);
  ++made_.input_count;
  source_count_ += sizes.size();
  return input;
}

DYN_COLD any_tensor freezer::add_random_key() {
  made_.draws = true;
  return access::wrap<any_tensor>(add_placeholder({dtype::int64, {}}, {.frozen = &frozen_op::random_key}));
}

DYN_LAZY DYN_COLD tensors freezer::add_flow(std::shared_ptr<const flow> control,
                                            std::span<const any_tensor> operands,
                                            span<const value_type> results, std::source_location where) {
  if (where.line() != 0) last_where_ = where;
  list<operand> in;
  for (const any_tensor& each : operands) in.push_back(held_operand(each));
  for (const graph& body : control->bodies)
    made_.depth = std::max(made_.depth, data_of(body).frozen->depth + 1);
  made_.flows.push_back(control);
  tensors made;
  for (const value_type& type : results) {
    const note about = made.empty()
                           ? note{.frozen = &frozen_op::flows[static_cast<std::size_t>(control->kind)],
                                  .control = control.get(),
                                  .attribute = control->count}
                           : note{.frozen = &frozen_op::result, .attribute = made.size()};
    made.push_back(access::wrap<any_tensor>(add_placeholder(type, about, in)));
    in.assign(1, {&access::data(made[0]), {}});
  }
  return made;
}

/// The tensor itself if it is on the tape, and otherwise the node that stands for it.
DYN_COLD tensor_data* freezer::value_on_tape(tensor_data& tensor, history* past) {
  if (tensor.pending == &tape_) return &tensor;
  // What `dyn::grad` or `set_requires_grad` has added to its history in here is no part of the capture.
  while (past != nullptr && node_of(past)->is_frozen && node_of(past)->number > last_outer_history_)
    past = node_of(past)->values[0].source;
  const std::uint64_t hash = address_hash(&tensor);
  id known = capture_index_.find(hash, [&](id k) {
    return &access::data(captures[k]) == &tensor && access::whole(captures[k]).past.get() == past;
  });
  if (known == none) {
    if (!made_.is_body) require_elements(made_.name, tensor);
    const id node = add_placeholder({tensor.type, tensor.view.sizes}, {note::role::capture})->node;
    captures.push_back(
        access::wrap<any_tensor>({ref<tensor_data>::share(&tensor), ref<history>::share(past)}));
    known = capture_nodes_.push_back(node);
    capture_index_.insert(hash, known);
  }
  return tape_.nodes[capture_nodes_[known]].result;
}

DYN_COLD ref<tensor_data> freezer::record(const op_info& op, span<const operand> operands,
                                          attribute_values attributes, std::source_location where) {
  if (where.line() != 0) last_where_ = where;
  if (is_disallowed && is_disallowed(op.name)) throw_break({op.name, " is disallowed in graphs"}, where);
  list<operand> in(operands);
  for (operand& each : in) {
    if (each.tensor != nullptr) each.tensor = value_on_tape(*each.tensor, actual(each.past));
  }
  notes_.make_room(1);
  ref<tensor_data> result = tape_.record(op, in, attributes, last_where_);
  notes_.push_within_room({.repeats = repeated_draw(operands)});
  return result;
}

DYN_COLD void freezer::throw_break(text reason, std::source_location where) const {
  if (where.line() == 0) where = last_where_;
  const std::string place = where.line() != 0 ? join({" at ", where.file_name(), ":", where.line()}) : "";
  fail<graph_break_error>({made_.name, ": graph break", place, ": ", join(reason), "; ", advice});
}

DYN_COLD draw_scalars freezer::note_draw(bool from_default_generator, history* past) {
  if (made_.is_body && !from_default_generator)
    fail<error>({made_.name,
                 ": a body of control flow can draw only from the default generator; draw before it, and "
                 "pass the numbers in"});
  made_.draws = notes_.back().draws = true;
  const draw_scalars again{earlier_seed, notes_.size() - 1};
  if (grad_node* node = node_of(past)) {  // its derivative draws the same numbers again
    node->values[0].bits = again.seed;
    node->values[1].bits = again.offset;
  }
  return again;
}

DYN_COLD id freezer::repeated_draw(span<const operand> operands) const {
  if (operands.size() < 2 || operands[0].tensor != nullptr || operands[1].tensor != nullptr) return none;
  const std::uint64_t node = operands[1].bits;
  const bool repeats = operands[0].bits == earlier_seed && node < notes_.size() && notes_[node].draws;
  return repeats ? static_cast<id>(node) : none;
}

DYN_COLD graph freezer::finish(tensors outputs, bool may_keep) {
  list<id> returned;
  for (const any_tensor& output : outputs)
    returned.push_back(value_on_tape(access::data(output), access::whole(output).past.get())->node);
  outputs.clear();
  const auto is_kept = [](const tape::promise& made) { return holders(*made.result) > 1; };
  if (!may_keep && (std::any_of(tape_.nodes.begin(), tape_.nodes.end(), is_kept) ||
                    std::any_of(tape_.aliases.begin(), tape_.aliases.end(), is_kept))) {
    fail<error>({made_.name,
                 ": the code changed captured state, which a frozen graph cannot do; pass that tensor in and "
                 "return its new value, or put the module in evaluation mode"});
  }
  return to_graph(returned);
}

DYN_COLD graph freezer::to_graph(span<const id> outputs) const {
  graph result(std::make_shared<graph_data>());
  graph_data& data = data_of(result);
  frozen_data& frozen = *(data.frozen = std::make_shared<frozen_data>(made_));
  data.values.reserve(tape_.nodes.size() + tape_.scalars.size());
  data.operands.make_room(tape_.key.size());
  data.attributes.make_room(tape_.key.size() + tape_.sources.size() + tape_.nodes.size());
  list<id> value_of(tape_.nodes.size(), none);
  for (const note::role what : {note::role::input, note::role::capture}) {
    for (id n = 0; n < notes_.size(); ++n) {
      if (notes_[n].what != what) continue;
      const tensor_data& value = *tape_.nodes[n].result;
      value_of[n] = data.tensors.push_back({{value.view.sizes, value.view.sizes, 0}});
      data.add(what == note::role::input || made_.is_body ? "input" : "constant", value.type,
               value.view.sizes);
    }
  }
  if (made_.is_body) frozen.input_count += captures.size();
  for (std::size_t k = 0; !made_.is_body && k < captures.size(); ++k) {
    const tensor_data& held = access::data(captures[k]);
    frozen.constants.push_back(
        access::wrap<any_tensor>(held.is_lent() ? copy_of(held) : own_elements(captures[k])));
  }
  data.scalars = tape_.scalars;
  tape_.for_each_node(
      [&](id /*n*/, const op_info& op, span<const std::uint64_t> words, attribute_values, std::uint32_t) {
        for (std::size_t k = 0; k < words.size(); ++k) {
          if (tape_.operand_of(words[k]).tensor == nullptr) data.add("scalar", op.scalar_types[k], {});
        }
      });
  auto next_scalar = static_cast<id>(data.tensors.size());
  list<id> operands;
  tape_.for_each_node([&](id n, const op_info& recorded, span<const std::uint64_t> words,
                          attribute_values attributes, std::uint32_t modes) {
    const note& about = notes_[n];
    if (about.what != note::role::op) return;
    value_of[n] = static_cast<id>(data.values.size());
    operands.clear();
    for (const std::uint64_t word : words) {
      const tensor_data* in = tape_.operand_of(word).tensor;
      operands.push_back(in != nullptr ? value_of[in->node] : next_scalar++);
    }
    if (about.repeats != none)
      std::copy_n(data.values[value_of[about.repeats]].inputs.begin(), 2, operands.begin());
    const op_info& op = about.frozen != nullptr ? *about.frozen : recorded;
    if (about.frozen != nullptr) attributes = {&about.attribute, op.attributes.size()};
    const tape::node& node = tape_.nodes[n];
    data.add(op.name, node.result->type, node.result->view.sizes,
             {&op, node.offer, modes & ~mode::inference, about.control, about.draws}, operands, attributes,
             node.where);
    if (about.control != nullptr)
      data.values.back().subgraphs = {about.control->bodies.data(), about.control->bodies.size()};
  });
  for (const id output : outputs) data.outputs.push_back(value_of[output]);
  frozen.last_readers = last_readers_of(result);
  if (!made_.is_body) symbols->freeze();
  return result;
}

}  // namespace dyn::detail
