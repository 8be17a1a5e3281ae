// The integer arguments of an op, such as an axis or a flag. A graph holds them as a flat list, and the op
// names them in a struct:
//
//     DYN_ATTRIBUTES(attributes, (attr::axes, dims), (attr::flag, keepdim));
//     ...
//     if (attributes::of(values).keepdim()) ...
//
// Boost.Hana reflects over the struct, which gives the names and the valid values that printing, saving and
// loading need.
#pragma once

#include <array>
#include <bit>
#include <boost/hana/accessors.hpp>
#include <boost/hana/define_struct.hpp>
#include <dyn/core/layout.hpp>
#include <string_view>

namespace dyn::detail {

enum class attribute_kind : std::uint8_t {
  fixed,   // part of the graph: another value is another graph
  axes,    // fixed too, and holds a set of axes as bits
  size,    // specialised until it changes, like the size of an input
  offset,  // always an input of the plan
};

/// The values that an attribute can have. The rank is that of the op's first operand.
struct attribute_rule {
  enum kind : std::uint8_t {
    any,
    range,     // from `least` to `most`
    dim,       // below the rank, or 0
    axis,      // below the rank, and at least `least`
    new_axis,  // at most the rank, which has room to grow
    axes,      // a set of axes
  };

  kind what = any;
  std::int64_t least = 0, most = 0;
};

/// Describes one attribute. An op's flat list of integers has a value for each spec in turn, and some ops
/// repeat that sequence for each dimension.
struct attribute_spec {
  std::string_view name;
  attribute_kind kind;
  attribute_rule rule = {};
  bool is_optional = false;  // a saved graph may leave it out, and it is then 0
};

using attribute_values = span<const sym_int>;

/// The most attributes of one op.
inline constexpr std::size_t max_attributes = 4 * max_rank;

/// One field of an op's attributes. Calling it gives its value.
template <class Value, attribute_kind Kind, attribute_rule::kind Rule = attribute_rule::any,
          std::int64_t Least = 0, std::int64_t Most = 0>
class attribute {
 public:
  static constexpr attribute_spec named(std::string_view name) { return {name, Kind, {Rule, Least, Most}}; }

  constexpr Value operator()() const {
    if constexpr (std::same_as<Value, sym_int>)
      return word_;
    else
      return static_cast<Value>(word_.value());
  }

 private:
  sym_int word_;
};

/// The types of fields.
namespace attr {

template <class Value, std::int64_t Least, std::int64_t Most>
using between = attribute<Value, attribute_kind::fixed, attribute_rule::range, Least, Most>;
using flag = between<bool, 0, 1>;
/// A value of an enum, up to `Last`.
template <auto Last>
using choice = between<decltype(Last), 0, static_cast<std::int64_t>(Last)>;
using integer = attribute<std::int64_t, attribute_kind::fixed>;

/// A number of elements, which can become symbolic.
template <std::int64_t Least, std::int64_t Most>
using size_between = attribute<sym_int, attribute_kind::size, attribute_rule::range, Least, Most>;
using size = size_between<0, max_elements>;
/// A shift or a step, which can be negative and can become symbolic.
using signed_size = attribute<sym_int, attribute_kind::size>;
/// A position, which is always symbolic.
using offset = attribute<sym_int, attribute_kind::offset>;

/// An axis of the first operand, or 0 if its rank is 0.
using dim = attribute<std::size_t, attribute_kind::fixed, attribute_rule::dim>;
/// An axis that the first operand really has.
using axis = attribute<std::size_t, attribute_kind::fixed, attribute_rule::axis>;
/// An axis of the first operand, or -1 for all its elements in row-major order.
using axis_or_flat = attribute<std::int64_t, attribute_kind::fixed, attribute_rule::axis, -1>;
/// An axis of a result that has one more than the first operand.
using new_axis = attribute<std::size_t, attribute_kind::fixed, attribute_rule::new_axis>;
/// A set of the first operand's axes.
using axes = attribute<dim_set, attribute_kind::axes, attribute_rule::axes>;

/// A field that a saved graph may lack. One that is added to a released op must be of this kind.
template <class Field>
struct optional : Field {
  static constexpr attribute_spec named(std::string_view name) {
    attribute_spec spec = Field::named(name);
    spec.is_optional = true;
    return spec;
  }
};

}  // namespace attr

/// Reads a flat list of attributes as the struct `Fields`. Some ops repeat their fields, such as once for
/// each axis, and `round` then says which repetition to read. Fields past the end of the list are 0.
template <class Fields>
struct attribute_reader {  // NOLINT(bugprone-crtp-constructor-accessibility): its members are all static
  static constexpr std::size_t count() { return sizeof(Fields) / sizeof(sym_int); }
  static std::size_t rounds(attribute_values values) { return values.size() / count(); }
  static Fields of(attribute_values values, std::size_t round = 0) { return read(values, round); }
  static Fields of(span<const std::int64_t> values) { return read(values, 0); }

 private:
  template <class Word>
  static Fields read(span<const Word> values, std::size_t round) {
    sym_int words[count()];
    for (std::size_t k = 0, at = round * count(); k < count() && at < values.size(); ++k, ++at)
      words[k] = values[at];
    return std::bit_cast<Fields>(words);
  }
};

/// Defines the struct `name` with these fields, each written as `(type, name)`. It is a template, so that
/// Hana reflects over it only in a program that uses its op.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define DYN_ATTRIBUTES(name, ...)                                                 \
  template <class Unused>                                                         \
  struct name##_fields : ::dyn::detail::attribute_reader<name##_fields<Unused>> { \
    BOOST_HANA_DEFINE_STRUCT(name##_fields, __VA_ARGS__);                         \
  };                                                                              \
  using name = name##_fields<void>
// NOLINTEND(bugprone-macro-parentheses)

struct no_attributes {};

/// `field` is Hana's pair of a name and a function that picks the member.
template <class Fields, class Field>
constexpr attribute_spec spec_of_field(Field field) {
  using type = std::remove_cvref_t<decltype(boost::hana::second(field)(Fields{}))>;
  return type::named(boost::hana::first(field).c_str());
}

/// The name, the kind and the valid values of each field.
template <class Fields>
inline constexpr auto specs_of = boost::hana::unpack(boost::hana::accessors<Fields>(), [](auto... field) {
  return std::array{spec_of_field<Fields>(field)...};
});
template <>
inline constexpr span<const attribute_spec> specs_of<no_attributes>{};

}  // namespace dyn::detail
