// Draws a recipe and its inputs from a seed, and prints a program.
#include <algorithm>
#include <cstdio>
#include <map>

#include "writer.hpp"

namespace fuzz {
namespace {

/// Mostly a few elements; sometimes several packets; seldom enough for several tiles and threads.
ints some_sizes(dice& d, ints sizes) {
  const integer most = d.one_in(40) ? 37 : d.one_in(6) ? 10 : 4;
  for (integer& size : sizes) {
    if (size > most || size < 2 || d.one_in(2))
      size = d.one_in(10) ? integer{!d.one_in(3)} : d.between(2, most);
  }
  if (d.one_in(1500)) {
    const ints big[] = {{2, 3, 5001},  {1, 300, 270},   {3, 70, 131},
                        {17, 2, 1100}, {1, 1, 140'001}, {4, 1, 2049}};
    const ints& chosen = big[d.below(std::size(big))];
    for (std::size_t k = 0; const integer at : d.permutation(3)) sizes[k++] = chosen[at];
  }
  return sizes;
}

const row* some_row(dice& d, const rows& among) {
  for (;;) {
    if (const row& chosen = among[d.below(std::ssize(among))]; chosen.write != nullptr) return &chosen;
  }
}

std::vector<sketch> some_sketches(dice& d, const std::vector<const row*>& menu, integer number, int depth) {
  std::vector<sketch> all;
  for (; number > 0; --number) {
    const row* const chosen = menu[d.below(std::ssize(menu))];
    const bool has_body = chosen->does >= action::attempt ||
                          (chosen->does >= action::grad && chosen->does <= action::while_loop);
    if (has_body && depth == 2) continue;
    all.push_back({chosen, d.next()});
    if (has_body) all.back().body = some_sketches(d, menu, d.between(1, 3), depth + 1);
  }
  return all;
}

real some_element(type t, integer flavour, dice& d) {
  if (t == type::boolean) return static_cast<real>(d.below(2));
  if (flavour == 0 && d.one_in(4)) {
    const real top = is_floating(t) ? largest(t) : t == type::int64 ? 0x1p63L - 1 : 0x1p31L - 1;
    const real specials[] = {0,     -0.0L,    top,       -top - 1,     100,
                             -1000, infinity, -infinity, not_a_number, least(t) / 4};
    return stored(t, specials[d.below(is_floating(t) ? 10 : 6)]);
  }
  if (flavour > 3 && is_floating(t)) return stored(t, d.fraction() * (flavour > 9 ? 1 : 4));
  return stored(t, static_cast<real>(d.between(t == type::uint8 ? -1 : -4, 4)));
}

std::string variable_name(int id) { return 'v' + std::to_string(id); }

std::string type_and_sizes(const variable& v) { return std::string(name_of(v.holds)) + text_of(v.sizes); }

void print(std::string& text, const steps& all, const std::string& indent, std::vector<int>& used) {
  for (const step& s : all) {
    if (s.op->name == "drop") continue;
    text += indent + (s.to.id >= 0 ? variable_name(s.to.id) + " = " : "") + std::string(s.op->name) + '(';
    for (const operand& in : s.in) {
      const bool is_first = &in == s.in.data();
      text += is_first ? (s.moves ? "moved " : "") : ", ";
      text += in.id >= 0 ? variable_name(in.id) : text_of(in.number);
      used.push_back(in.id);
    }
    if (!s.args.empty()) text += (s.in.empty() ? "" : "; ") + text_of(s.args);
    text += s.to.id >= 0 ? ")  // " + type_and_sizes(s.to) + '\n' : ")\n";
    print(text, s.body, indent + "  ", used);
    if (!s.other.empty()) text += indent + "else\n";
    print(text, s.other, indent + "  ", used);
  }
}

}  // namespace

real given::size() const {
  real product = 1;
  for (const array& each : x) product *= std::max<real>(each.largest(), 1);
  return product;
}

const std::vector<rows>& all_rows() {
  static const std::vector<rows> all{pointwise_rows(), statement_rows(), view_rows(),   reduction_rows(),
                                     control_rows(),   shape_rows(),     index_rows(),  product_rows(),
                                     loss_rows(),      image_rows(),     random_rows(), linalg_rows()};
  return all;
}

const row& row_named(std::string_view name) {
  static const auto by_name = [] {
    std::map<std::string_view, const row*> found;
    for (const rows& some : all_rows()) {
      for (const row& each : some) found[each.name] = &each;
    }
    return found;
  }();
  return *by_name.at(name);
}

recipe recipe_of(std::uint64_t seed) {
  dice d{dice{seed}.next()};
  // A program draws from only a few rows, so that their combinations come up more often than with a uniform
  // choice. The first five lists of `all_rows()` hold what the planner moves and fuses, and are drawn more
  // often.
  std::vector<const row*> menu{some_row(d, all_rows()[1])};
  for (integer n = d.between(2, 7); n > 0; --n)
    menu.push_back(some_row(d, all_rows()[d.below(d.one_in(2) ? 5 : std::ssize(all_rows()))]));
  if (d.one_in(4)) menu.insert(menu.end(), {&row_named("index"), &row_named("sum"), &row_named("permute")});
  if (d.one_in(8)) menu.insert(menu.end(), {&row_named("index"), &row_named("set")});

  recipe r;
  r.salt = d.next();
  r.sketches = some_sketches(d, menu, d.between(1, d.one_in(8) ? 20 : 7), 0);
  r.how = static_cast<way>(d.one_in(6) ? d.between(4, d.one_in(3) ? 6 : 5) : d.below(4));
  r.options = d.next();
  r.gradients = d.one_in(3);
  if (r.gradients && d.one_in(2)) r.sketches.insert(r.sketches.begin(), {&row_named("track"), d.next()});
  if (r.gradients && d.one_in(3)) r.sketches.push_back({&row_named("backward"), d.next()});
  if (d.one_in(12)) {
    constexpr action contexts[] = {action::no_grad, action::inference_mode, action::autocast};
    r.around = contexts[d.below(r.is_frozen() ? 2 : 3)];  // autocast is frozen at export
  }
  ints sizes(3, 0);
  for (integer n = r.how >= way::uncompiled ? 1 : d.between(1, d.one_in(6) ? 5 : 2); n > 0; --n) {
    if (r.calls.empty() || !d.one_in(4)) sizes = some_sizes(d, sizes);
    r.calls.push_back({sizes, d.next()});
  }
  return r;
}

view some_layout(dice d, dice& call, const ints& sizes, bool reverses, bool repeats) {
  view result = row_major(sizes);
  result.offset = call.below(3);
  const integer how = d.below(4);
  if (how < 2) return result;
  integer stride = 1;
  for (const integer dim : d.permutation(std::ssize(sizes))) {
    const integer twist = how == 3 ? d.below(6) : -1;
    if (twist == 0) stride *= 2;
    if (twist == 1) stride += 1 + call.below(2);
    result.strides[dim] = twist == 2 && repeats ? 0 : twist == 3 && reverses ? -stride : stride;
    if (result.strides[dim] < 0) result.offset += std::max<integer>(sizes[dim] - 1, 0) * stride;
    if (result.strides[dim] != 0) stride *= std::max<integer>(sizes[dim], 1);
  }
  return result;
}

void make_room(line& buffer, type t, const view& where, dice& d) {
  integer last = where.offset;
  for (std::size_t k = 0; k < where.sizes.size(); ++k)
    last += std::max<integer>(where.sizes[k] - 1, 0) * std::max<integer>(where.strides[k], 0);
  dice elements{d.next()};
  const integer flavour = elements.below(16);
  while (std::ssize(buffer) <= last) buffer.push_back(some_element(t, flavour, elements));
}

program grown(program p, integer growth, dice d) {
  for (int k = 0; k < argument_count; ++k) {
    input& in = p.inputs[k];
    for (integer& size : in.as.sizes) size += size > 1 ? growth : 0;
    in.where = some_layout({d.next()}, d, in.as.sizes, true, true);
    make_room(p.buffers[in.buffer], in.as.holds, in.where, d);
  }
  return p;
}

array weights(const ints& sizes) {
  return tabulate(sizes, [i = 0](ints&) mutable { return (i++ * 3 % 7) * 0.25L - 0.625L; });
}

std::string_view name_of(type t) {
  constexpr std::string_view names[] = {"bool", "uint8",    "int32", "int64",
                                        "half", "bfloat16", "float", "double"};
  return names[static_cast<int>(t)];
}

std::string text_of(real number) {
  char digits[40];
  std::snprintf(digits, sizeof digits, "%.9Lg", number);
  return digits;
}

std::string text_of(const ints& values) {
  std::string text;
  for (const integer value : values) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return '[' + text + ']';
}

std::string text_of(const program& p) {
  std::string head, text;
  std::vector<int> used;
  print(text, p.inside, "", used);
  print(text, p.after, "after the call: ", used);
  for (const input& in : p.inputs) {
    if (std::ranges::count(used, in.as.id) == 0) continue;
    head += variable_name(in.as.id) + ": " + (in.tracked ? "tracked " : "") + type_and_sizes(in.as);
    if (in.where.strides != row_major(in.as.sizes).strides)
      head += " with strides " + text_of(in.where.strides);
    if (in.as.id == 1 && in.buffer == 0) head += " over v0";
    const ints places = in.where.places();
    for (std::size_t i = 0; i < std::min<std::size_t>(places.size(), 9); ++i)
      head += (i == 0 ? " = " : ", ") + (i < 8 ? text_of(p.buffers[in.buffer][places[i]]) : "...");
    head += '\n';
  }
  return head + text;
}

}  // namespace fuzz
