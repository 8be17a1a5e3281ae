// The ops that one turn of a loop has put on a tape, in a form that does not depend on where they lie there.
#pragma once

#include <dyn/core/generator.hpp>
#include <dyn/frozen/freezer.hpp>
#include <dyn/trace/snapshots.hpp>

namespace dyn::detail {

template <class = void>
class recorded_turn {
  /// An operand's word holds its kind, and its number among that kind.
  enum kind : std::uint8_t { argument, capture, scalar, node };

 public:
  /// Takes the nodes from `first` on. Returns false if one is on a device, or reads an earlier node that is
  /// not an argument.
  bool read(const tape& recorded, id first, std::span<const any_tensor> arguments,
            std::span<const any_tensor> results) {
    bool is_whole = true;
    const auto word_of = [&](const operand& in) -> std::uint64_t {
      if (in.tensor == nullptr) return std::uint64_t{scalars.push_back(in.bits)} << 2 | scalar;
      const bool is_pending = in.tensor->pending == &recorded;
      if (is_pending && in.tensor->node >= first) return std::uint64_t{in.tensor->node - first} << 2 | node;
      for (std::size_t k = 0; k < arguments.size(); ++k) {
        const tensor_data& own = access::data(arguments[k]);
        if (&own == in.tensor || (is_pending && own.node == in.tensor->node)) return k << 2 | argument;
      }
      is_whole = is_whole && in.tensor->pending == nullptr && !in.tensor->is_lost() && in.tensor->device == 0;
      return std::uint64_t{number_of(*in.tensor)} << 2 | capture;
    };
    key.make_room(recorded.key.size() + recorded.sources.size() + results.size() + 64);
    scalars.make_room(recorded.scalars.size());
    recorded.for_each_node([&](id n, const op_info& op, span<const std::uint64_t> words,
                               attribute_values attributes, std::uint32_t modes) {
      if (n < first) return;
      is_whole = is_whole && mode::device_of(modes) == 0;
      if (op.takes_position && words.size() >= 2)
        factories_.push_back({static_cast<id>(key.size() + 2), volume(recorded.nodes[n].result->view.sizes)});
      key.push_back(reinterpret_cast<std::uintptr_t>(&op));
      key.push_back(words.size() | attributes.size() << 32 | std::uint64_t{modes} << 40);
      for (const std::uint64_t word : words) key.push_back(word_of(recorded.operand_of(word)));
      for (const sym_int value : attributes) key.push_back(static_cast<std::uint64_t>(hint(value)));
    });
    op_words_ = key.size();
    result_count_ = results.size();
    for (const any_tensor& result : results) key.push_back(word_of({&access::data(result), {}}));
    return is_whole;
  }

  /// Turns the generator offset (the counter) of each random op into a carried value. `source` is the
  /// generator as the turn began. Each counter becomes an argument, and the counter plus `step` becomes a
  /// result; both come before the others. Returns the counters' values.
  [[gnu::cold]] list<std::uint64_t> carry_counters(generator source, const op_info& add, std::uint64_t step) {
    list<std::uint64_t> counters;
    list<id> counter_of(scalars.size(), none);
    for (const factory& each : factories_) {
      const std::uint64_t seed = key[each.operands], counter = key[each.operands + 1];
      if ((seed & 3) != scalar || (counter & 3) != scalar || scalars[seed >> 2] != source.seed() ||
          scalars[counter >> 2] != source.offset())
        continue;
      counter_of[counter >> 2] = counters.push_back(source.offset());
      source.discard(static_cast<std::uint64_t>(each.elements));
    }
    list<std::uint64_t> kept;
    const auto moved = [&](std::uint64_t word) -> std::uint64_t {
      if ((word & 3) != scalar) return (word & 3) == argument ? word + (counters.size() << 2) : word;
      const id counter = counter_of[word >> 2];
      return counter != none ? std::uint64_t{counter} << 2 | argument
                             : std::uint64_t{kept.push_back(scalars[word >> 2])} << 2 | scalar;
    };
    std::uint64_t nodes = 0;
    for_each_op([&](const op_info&, span<const std::uint64_t> words, attribute_values, std::uint32_t) {
      for (const std::uint64_t& word : words) const_cast<std::uint64_t&>(word) = moved(word);
      ++nodes;
    });
    const list<std::uint64_t> results(key.view(op_words_, result_count_));
    key.extend_to(key.begin() + op_words_);
    for (std::uint64_t k = 0; k < counters.size(); ++k) {
      const std::uint64_t words[] = {reinterpret_cast<std::uintptr_t>(&add), 2, k << 2 | argument,
                                     std::uint64_t{kept.push_back(step)} << 2 | scalar};
      key.append(words);
    }
    op_words_ = key.size();
    for (std::uint64_t k = 0; k < counters.size(); ++k) key.push_back((nodes + k) << 2 | node);
    for (const std::uint64_t word : results) key.push_back(moved(word));
    result_count_ += counters.size();
    scalars = std::move(kept);
    return counters;
  }

  /// Whether another turn has the same ops and scalars, and captures the same tensors. Two captures that
  /// `is_fresh` says were made within their turns need only have equal elements.
  template <class IsFresh>
  bool equals(const recorded_turn& other, IsFresh is_fresh) const {
    const auto same_capture = [&](const any_tensor& x, const any_tensor& y) {
      const tensor_data &a = access::data(x), &b = access::data(y);
      if (&a == &b) return true;
      if (a.type != b.type || !same(a.view, b.view)) return false;
      return a.host_address() == b.host_address() || (is_fresh(a) && is_fresh(b) && same_elements(a, b));
    };
    return std::equal(key.begin(), key.end(), other.key.begin(), other.key.end()) &&
           std::equal(scalars.begin(), scalars.end(), other.scalars.begin(), other.scalars.end()) &&
           std::equal(captures.begin(), captures.end(), other.captures.begin(), other.captures.end(),
                      same_capture);
  }

  /// Applies the ops again, to `count` arguments and then the captures. `is_connected()` says for each
  /// operand in turn, and then for each result, whether it keeps its history.
  template <class IsConnected>
  tensors apply(tensors values, std::size_t count, IsConnected is_connected) const {
    const std::size_t first[] = {0, count, 0, values.size()};
    const std::uint32_t callers_modes = this_thread.modes & (mode::no_grad | mode::inference);
    list<operand> operands;
    for_each_op([&](const op_info& op, span<const std::uint64_t> words, attribute_values attributes,
                    std::uint32_t modes) {
      operands.clear();
      for (const std::uint64_t word : words) {
        operand in = (word & 3) == scalar ? operand{nullptr, {scalars[word >> 2]}}
                                          : held_operand(values[first[word & 3] + (word >> 2)]);
        if (!is_connected()) in.past = nullptr;
        operands.push_back(in);
      }
      const scoped_value as_recorded(this_thread.modes, modes | callers_modes);
      values.push_back(access::wrap<any_tensor>(dispatch(op, operands, attributes, {})));
    });
    tensors results;
    for (const std::uint64_t word : key.view(op_words_, result_count_)) {
      results.push_back(values[first[word & 3] + (word >> 2)]);
      if (!is_connected()) access::whole(results.back()).past = {};
    }
    return results;
  }

  std::size_t result_count() const { return result_count_; }
  id find_capture(const tensor_data& tensor) const {
    return index_.find(address_hash(&tensor), [&](id k) { return &access::data(captures[k]) == &tensor; });
  }

  /// The turn as a graph. Its inputs are tensors with the layouts of `arguments`, and then the captures.
  [[gnu::cold]] graph to_graph(std::span<const any_tensor> arguments) const {
    graph result(std::make_shared<graph_data>());
    graph_data& data = data_of(result);
    data.values.reserve(arguments.size() + captures.size() + key.size());
    data.operands.make_room(key.size());
    data.attributes.make_room(key.size());
    data.scalars = scalars;
    for (const std::span<const any_tensor> inputs : {arguments, std::span<const any_tensor>(captures)}) {
      for (const any_tensor& input : inputs) {
        const layout& view = access::data(input).view;
        data.tensors.push_back({{view.sizes, view.strides, 0}});
        data.add("input", input.dtype(), view.sizes);
      }
    }
    for_each_op([&](const op_info& op, span<const std::uint64_t> words, attribute_values, std::uint32_t) {
      for (std::size_t k = 0; k < words.size(); ++k) {
        if ((words[k] & 3) == scalar) data.add("scalar", op.scalar_types[k], {});
      }
    });
    const std::size_t first[] = {0, arguments.size(), data.tensors.size(), data.input_count()};
    const auto value_of = [&](std::uint64_t word) { return static_cast<id>(first[word & 3] + (word >> 2)); };
    for_each_op([&](const op_info& op, span<const std::uint64_t> words, attribute_values attributes,
                    std::uint32_t modes) {
      list<id> operands;
      list<const extents*> shapes;
      for (const std::uint64_t word : words)
        shapes.push_back(&extents_of(data.values[operands[operands.push_back(value_of(word))]].shape));
      data.add(op.name, op.result, infer_shape(op, shapes, attributes), {&op, nullptr, modes}, operands,
               attributes);
    });
    for (const std::uint64_t word : key.view(op_words_, result_count_))
      data.outputs.push_back(value_of(word));
    return result;
  }

  list<std::uint64_t> key, scalars;
  tensors captures;  // without their histories

 private:
  /// An op that may be a random one.
  struct factory {
    id operands;  // where they are in the key
    std::int64_t elements;
  };

  id number_of(tensor_data& tensor) {
    const id known = find_capture(tensor);
    if (known != none) return known;
    captures.push_back(access::wrap<any_tensor>(ref<tensor_data>::share(&tensor)));
    index_.insert(address_hash(&tensor), static_cast<id>(captures.size() - 1));
    return static_cast<id>(captures.size() - 1);
  }

  template <class Visit>
  void for_each_op(Visit visit) const {
    for (std::size_t at = 0; at < op_words_;) {
      const std::uint64_t header = key[at + 1];
      const span<const std::uint64_t> words = key.view(at + 2, header & 0xffffffff);
      list<sym_int> attributes;
      for (const std::uint64_t value : key.view(at + 2 + words.size(), header >> 32 & 0xff))
        attributes.push_back(static_cast<std::int64_t>(value));
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      visit(*reinterpret_cast<const op_info*>(key[at]), words, attributes,
            static_cast<std::uint32_t>(header >> 40));
      at += 2 + words.size() + attributes.size();
    }
  }

  std::size_t op_words_ = 0, result_count_ = 0;
  list<factory> factories_;
  hash_index index_;  // of `captures`
};

}  // namespace dyn::detail
