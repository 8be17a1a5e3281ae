// Forms loops from the outputs backwards: an instruction joins the first loop that reads it, if it can.
//
// A new group always runs before all those made so far, so no order of groups can have a cycle.
#pragma once

#include <algorithm>
#include <bit>
#include <dyn/plan/recompute_costs.hpp>
#include <dyn/plan/waiting_budget.hpp>

namespace dyn::detail {

class grouper {
  using role = instruction::role;
  struct use {
    id operand;  // among the members' operands
    id next;
  };
  struct facts {
    id uses = none;
    bool is_output = false;
    id not_before = 0;   // the lowest group for its readers, since a later instruction overwrites it
    id piece_group = 0;  // the lowest group for its pieces, which must run before its readers
    id counted = none;   // the latest operand on it that added to the `argument_words` of a group
  };
  struct placement {
    id group;
    axis_map axes;
  };

 public:
  grouper(const program& p, const fusion_rules& rules, span<const reuse> asked)
      : p_(p), rules_(rules), asked_(asked), facts_(p.code.size(), {}) {}

  [[gnu::cold]] grouping run() && {
    for (const reading& output : p_.outputs) facts_[output.source].is_output = true;
    for (id index = 0; index < p_.code.size(); ++index) {
      const recompute_cost& cost = costs_[index];
      if (!facts_[index].is_output)
        waiting_.estimate(index, cost.reader_count > 1 && cost.cycles > rules_.cheap_cycles);
    }
    for (id index = static_cast<id>(p_.code.size()); index-- > 0;) {
      const instruction& i = p_.code[index];
      const facts& about = facts_[i.what == role::piece ? i.target : index];
      if (i.is_leaf() || (about.uses == none && !about.is_output && !i.can_fail())) continue;
      if (i.what == role::piece)
        place_piece(index);
      else if (i.is_in_loop())
        place_in_loop(index);
      else
        place_alone(index);
    }
    return std::move(g_);
  }

 private:
  id add_group(const group& fresh, id index) {
    waiting_.note_group(index);
    return g_.groups.push_back(fresh);
  }

  /// The lowest group in which `index` can run without reading something that is overwritten by then.
  id first_allowed(id index) const {
    id first = 0;
    for (const reading& read : p_.operands_of(p_.code[index]))
      first = std::max(first, facts_[read.source].not_before);
    return first;
  }

  /// Where `index` would have to be for this reader to take it from the tile. Returns why it cannot, or null.
  [[gnu::cold]] const char* wanted_by(const member_operand& operand, placement& wanted) const {
    const member& reader = g_.members[operand.reader];
    const instruction& i = p_.code[reader.instruction];
    wanted.group = reader.group;
    if (!i.is_in_loop() || (i.is_indexed() && operand.reading == i.first_operand))
      return stored_for_whole_array;
    if (p_.code[p_.operands[operand.reading].source].is_scatter())
      return "a scatter may add to any of its elements";
    if (i.what == role::piece && p_.code[i.target].operand_count != 0 &&
        costs_[p_.operands[p_.code[i.target].first_operand].source].reader_count > 1) {
      return "it is written into a tensor that is still being read";
    }
    if (!p_.match_axes(p_.operands[operand.reading], wanted.axes))
      return "it is read through a slice, flip or reshape";
    for (std::uint8_t& axis : wanted.axes) axis = axis == no_axis ? no_axis : reader.axes[axis];
    return nullptr;
  }

  [[gnu::cold]] void place_in_loop(id index) {
    const instruction& i = p_.code[index];
    const facts& about = facts_[index];
    const recompute_cost& cost = costs_[index];
    placement wishes[most_copies + 1];
    std::size_t count = 0;
    id first_reader = none;          // the first group to run that reads it
    placement leader{};              // where that group needs it
    const char* obstacle = nullptr;  // why it cannot join that group
    bool from_tiles = !about.is_output;
    for (id at = about.uses; at != none; at = uses_[at].next) {
      placement wish;
      const char* problem = wanted_by(g_.operands[uses_[at].operand], wish);
      if (first_reader == none || wish.group > first_reader) {
        first_reader = wish.group;
        obstacle = nullptr;
        leader = wish;
      }
      if (wish.group == first_reader && obstacle == nullptr) {
        obstacle = problem != nullptr || equal(wish, leader) ? problem
                                                             : "it is read with its dimensions in two orders";
      }
      from_tiles = from_tiles && problem == nullptr && wish.group >= first_allowed(index) &&
                   has_room(wish.group, index) && waiting_.allows(index, wish.group);
      if (count <= most_copies &&
          std::none_of(wishes, wishes + count, [&](const placement& w) { return equal(w, wish); })) {
        wishes[count++] = wish;
      }
    }
    const reuse asked = asked_.empty() ? reuse::by_cost : asked_[index];
    if (asked == reuse::store) obstacle = "it has accumulated more reads than rematerialize-acc-threshold";
    // As in the gradient of an energy of all pairs, which adds the sums of the rows to those of the columns.
    if (i.what == role::reduce && cost.pair_cycles == recompute_cost::never && cost.pairs != none &&
        costs_[cost.pairs].is_reduced_two_ways && obstacle == nullptr)
      obstacle = "it shares its loop with a reduction of the same terms along another axis";
    // Storing a value and reading it back moves it through memory twice, and once more for each reader.
    const bool is_cheap = cost.cycles <= rules_.cheap_cycles &&
                          (asked == reuse::by_cost ? cost.full_reads * count <= cost.full_reads + 2 + count
                                                   : asked == reuse::recompute);
    const bool is_all_pairs =
        asked == reuse::by_cost && cost.pair_cycles * (count - 1) <= rules_.most_pair_cycles;
    if (from_tiles && count > 1 && count <= most_copies && (is_cheap || is_all_pairs) &&
        add_copies(index, {wishes, count}))
      return;
    placement place = leader;
    if (first_reader != none && obstacle == nullptr) {
      obstacle = first_reader < first_allowed(index)
                     ? "it reads a tensor that is overwritten before its reader runs"
                 : !has_room(first_reader, index) ? "its reader's kernel has no room for more arguments"
                 : !waiting_.allows(index, first_reader) ? "its operands would stay in memory for too long"
                 : i.what == role::reduce                ? admit_reduction(i, place)
                                                         : admit_map(index, place);
    }
    const bool joins = first_reader != none && obstacle == nullptr;
    const id added = add_member(index, joins ? place : sibling_or_new(index, first_reader + 1));
    const bool all_connected = joins && connect(added, leader);
    if (about.is_output || !all_connected) store(added);
    if (first_reader != none && !all_connected) {
      g_.members[added].why_stored =
          !joins ? obstacle
          : asked == reuse::store_if_shared
              ? "several kernels read it, and it makes more reads than rematerialize-threshold"
              : "several kernels read it, and it costs too much to compute again";
    }
  }

  /// Computes a map or a reduction in each of these places. Returns false if a loop cannot take it.
  [[gnu::cold]] bool add_copies(id index, span<const placement> wishes) {
    placement places[most_copies];
    group before[most_copies];
    for (std::size_t k = 0; k < wishes.size(); ++k) {
      places[k] = wishes[k];
      before[k] = g_.groups[wishes[k].group];
      if (p_.code[index].what != role::reduce || admit_reduction(p_.code[index], places[k], false) == nullptr)
        continue;
      while (k-- > 0) g_.groups[wishes[k].group] = before[k];  // or they would keep axes that no op has
      return false;
    }
    for (std::size_t k = 0; k < wishes.size(); ++k) connect(add_member(index, places[k]), wishes[k]);
    return true;
  }

  /// An array is an address, an offset and a stride for each axis. A scalar is its value.
  std::uint32_t words_for(id source, std::size_t axes) const {
    const role what = p_.code[source].what;
    return what == role::constant || what == role::scalar || what == role::size
               ? 1
               : 2 + static_cast<std::uint32_t>(axes);
  }

  /// Whether a loop could take the instruction, with its operands and its result in memory.
  bool has_room(id loop, id index) const {
    const group& known = g_.groups[loop];
    const std::size_t axes = std::max(known.axes.size(), p_.code[index].domain.size());
    // A reduction may add axes, and a stride to each array for each of them.
    const std::size_t growth =
        p_.code[index].what == role::reduce ? (axes + 2) * 16 / (known.axes.size() + 2) : 16;
    return known.argument_words * growth / 16 + (p_.code[index].operand_count + 1) * (2 + axes) <=
           rules_.most_argument_words;
  }

  static bool equal(const placement& a, const placement& b) {
    return a.group == b.group && std::equal(a.axes.begin(), a.axes.end(), b.axes.begin(), b.axes.end());
  }

  /// Hands a member's result to the readers that want it at `place`. Returns whether those were all of them.
  [[gnu::cold]] bool connect(id producer, const placement& place) {
    bool all = true;
    for (id at = facts_[g_.members[producer].instruction].uses; at != none; at = uses_[at].next) {
      member_operand& operand = g_.operands[uses_[at].operand];
      placement wish;
      if (wanted_by(operand, wish) == nullptr && equal(wish, place)) {
        operand.producer = producer;
        ++g_.members[producer].readers;
        group& loop = g_.groups[place.group];
        if (operand.is_counted)
          loop.argument_words -=
              std::min(loop.argument_words, words_for(g_.members[producer].instruction, loop.axes.size()));
      } else {
        all = false;
      }
    }
    return all;
  }

  static dim_set span_of(const axis_map& axes) {
    dim_set set = 0;
    for (const std::uint8_t axis : axes) set |= axis == no_axis ? 0 : dim_bit(axis);
    return set;
  }

  /// Returns why a map should not join a loop, or null.
  [[gnu::cold]] const char* admit_map(id index, const placement& place) const {
    const group& loop = g_.groups[place.group];
    const dim_set spans = span_of(place.axes);
    const bool repeats = (first_dims(loop.axes.size()) & ~spans & ~loop.whole) != 0 &&
                         loop.inner != no_axis && has(spans & ~loop.whole, loop.inner) &&
                         volume(p_.code[index].domain) > rules_.hoisted_elements;
    // Nothing is repeated if it comes from a reduction that will make every tile cover the axes that it
    // lacks.
    std::int64_t copies = 1;
    for (std::size_t axis = 0; axis < loop.axes.size(); ++axis)
      copies *= has(spans, axis) ? 1 : hint(loop.axes[axis]);
    const bool covered = copies == costs_[index].folded && copies <= rules_.most_covered_rows;
    return repeats && !covered && costs_[index].cycles > rules_.cheap_cycles
               ? "it is broadcast, and would be computed many times"
               : nullptr;
  }

  /// Maps a reduction's reduced dimensions to axes of the group, which every tile must then cover. Returns
  /// why it cannot join the group, or null.
  [[gnu::cold]] const char* admit_reduction(const instruction& i, placement& place,
                                            bool reads_memory = true) {
    group loop = g_.groups[place.group];
    const dim_set kept = span_of(place.axes);
    for (std::size_t d = 0; d < i.domain.size(); ++d) {
      if (!has(i.reduced, d) || same(i.domain[d], 1)) continue;
      // The dimensions of a total stay in their order, which decides how it rounds.
      std::size_t axis = kept == 0 ? static_cast<std::size_t>(std::bit_width(span_of(place.axes))) : 0;
      while (axis < loop.axes.size() &&
             (has(span_of(place.axes), axis) || !same(loop.axes[axis], i.domain[d])))
        ++axis;
      if (axis == max_rank) return "the loop would have too many axes";
      if (axis == loop.axes.size()) loop.axes.push_back(i.domain[d]);
      place.axes[d] = static_cast<std::uint8_t>(axis);
    }
    loop.whole |= first_dims(loop.axes.size()) & ~kept;  // or it would be computed again in each tile
    const std::uint8_t inner =
        reads_memory ? inner_axis(p_.operands[i.first_operand].view, place.axes) : no_axis;
    if (inner != no_axis) loop.inner = inner;
    if (rules_.reduces_whole_rows) {
      const group& before = g_.groups[place.group];
      if (span_of(place.axes) != first_dims(loop.axes.size()) ||
          (before.reduced != 0 && before.reduced != (first_dims(loop.axes.size()) & ~kept)))
        return "its reader's loop has other rows";
      loop.argument_words = loop.argument_words * static_cast<std::uint32_t>(loop.axes.size() + 2) /
                            static_cast<std::uint32_t>(before.axes.size() + 2);
      g_.groups[place.group] = loop;
      return nullptr;
    }
    sym_int tile = 1;
    for (std::size_t axis = 0; axis < loop.axes.size(); ++axis) {
      const sym_int size = min_of(loop.axes[axis], has(loop.whole, axis) ? rules_.most_tile_elements + 1
                                                   : axis == inner       ? rules_.least_columns
                                                                         : 1);
      tile = min_of(tile * size, rules_.most_tile_elements + 1);
    }
    const bool is_lone = loop.whole == first_dims(loop.axes.size());
    if (is_lone && tile > rules_.most_lone_tile_elements)
      return "it reduces the whole loop, which threads could not share with its readers";
    if (!is_lone && tile > rules_.most_tile_elements) return "it reduces more elements than stay in cache";
    g_.groups[place.group] = loop;
    return nullptr;
  }

  static std::uint8_t inner_axis(const layout& view, const axis_map& axes) {
    std::uint8_t inner = no_axis;
    for (const std::uint8_t d : memory_order(view))
      inner = axes[d] != no_axis && !same(view.strides[d], 0) ? axes[d] : inner;
    return inner;
  }

  /// A recent loop of the same sizes and order, at `first` or after it, or else a new one.
  [[gnu::cold]] placement sibling_or_new(id index, id first) {
    const instruction& i = p_.code[index];
    group fresh;
    placement place{static_cast<id>(g_.groups.size()), {}};
    for (const sym_int size : i.domain) {
      place.axes.push_back(same(size, 1) ? no_axis : static_cast<std::uint8_t>(fresh.axes.size()));
      if (!same(size, 1)) fresh.axes.push_back(size);
    }
    fresh.inner = inner_axis(i.what == role::reduce ? p_.operands[i.first_operand].view : i.home, place.axes);
    first = std::max({first, first_allowed(index), place.group - std::min(place.group, sibling_window)});
    const dim_set reduced = reduced_loop_axes(i, place.axes);
    for (id at = first; at < place.group; ++at) {
      const group& loop = g_.groups[at];
      if (loop.is_loop && loop.size < rules_.most_siblings && loop.inner == fresh.inner &&
          same(loop.axes, fresh.axes) && has_room(at, index) && waiting_.allows(index, at) &&
          (!rules_.reduces_whole_rows || reduced == 0 || loop.reduced == 0 || loop.reduced == reduced)) {
        return {at, place.axes};
      }
    }
    add_group(fresh, index);
    return place;
  }

  [[gnu::cold]] void place_piece(id index) {
    facts& whole = facts_[p_.code[index].target];
    for (id at = whole.piece_group == 0 ? whole.uses : none; at != none; at = uses_[at].next) {
      whole.piece_group =
          std::max(whole.piece_group, g_.members[g_.operands[uses_[at].operand].reader].group + 1);
    }
    store(add_member(index, sibling_or_new(index, whole.piece_group)));
  }

  void store(id added) {
    member& m = g_.members[added];
    m.stored = true;
    g_.groups[m.group].argument_words += words_for(m.instruction, g_.groups[m.group].axes.size());
  }

  [[gnu::cold]] void place_alone(id index) {
    const instruction& i = p_.code[index];
    if (i.what == role::assemble && i.operand_count == 0) return;  // its pieces do all the work
    const id alone = add_group({.axes = {}, .is_loop = false}, index);
    g_.members[add_member(index, {alone, {}})].stored = i.what != role::check;
    // Earlier readers of the old elements must run before they are overwritten.
    if (i.what == role::assemble) facts_[p_.operands[i.first_operand].source].not_before = alone + 1;
  }

  /// Whether two operands on one source would share a stream.
  bool reads_alike(const member_operand& a, const member_operand& b) const {
    const member &first = g_.members[a.reader], &second = g_.members[b.reader];
    return equal({first.group, first.axes}, {second.group, second.axes}) &&
           same(p_.operands[a.reading].view, p_.operands[b.reading].view);
  }

  [[gnu::cold]] id add_member(id index, const placement& place) {
    const instruction& i = p_.code[index];
    group& loop = g_.groups[place.group];
    const id added =
        g_.members.push_back({index, place.group, place.axes, span_of(place.axes),
                              static_cast<id>(g_.operands.size()), i.operand_count, loop.first, i.kernel()});
    waiting_.note_member(index, place.group);
    loop.first = added;
    ++loop.size;
    loop.reduced |= reduced_loop_axes(i, place.axes);
    loop.argument_words += i.what == role::reduce ? 2 : 0;  // for its partial totals
    for (id read = i.first_operand; read < i.first_operand + i.operand_count; ++read) {
      facts& source = facts_[p_.operands[read].source];
      const bool is_new = source.counted == none || !reads_alike(g_.operands[source.counted], {read, added});
      const id operand = g_.operands.push_back({read, added, none, is_new});
      source.uses = uses_.push_back({operand, source.uses});
      if (!is_new) continue;
      source.counted = operand;
      loop.argument_words += words_for(p_.operands[read].source, loop.axes.size());
    }
    return added;
  }

  const program& p_;
  const fusion_rules& rules_;
  span<const reuse> asked_;
  grouping g_;
  list<facts> facts_;
  list<recompute_cost> costs_ = recompute_costs(p_, rules_);
  list<use> uses_;
  waiting_budget waiting_{p_, rules_.most_waiting_bytes};
};

DYN_COLD grouping make_groups(const program& p, const fusion_rules& rules, span<const reuse> asked) {
  return grouper(p, rules, asked).run();
}

}  // namespace dyn::detail
