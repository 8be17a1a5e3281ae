// The `mode` and `passes` of `compile`'s options.
#pragma once

#include <concepts>
#include <cstdint>
#include <dyn/core/config.hpp>
#include <dyn/core/errors.hpp>
#include <dyn/core/span.hpp>
#include <dyn/core/types.hpp>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace dyn {

struct options;

/// A ready-made choice of passes.
enum class mode : std::uint8_t {
  standard,         ///< none
  reduce_overhead,  ///< static-memory
  max_autotune,     ///< matmul-tune and kernel-autotune
};

namespace detail {
struct plan_settings;
using settings_resolver = plan_settings (*)(const options&);
DYN_LAZY plan_settings resolve_mode(const options& settings);
/// What the passes ask of a built-in back end. It is a template, so that only a program that names a pass
/// compiles Eigen's product.
template <class Later>
plan_settings resolve_passes(const options& settings);
}  // namespace detail

/// A `mode`, which also knows whether it was given. By default it is `mode::standard`.
class mode_choice {
 public:
  constexpr mode_choice() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  template <class Later = void>
  constexpr mode_choice(mode value) : value_(value), resolve_(&detail::resolve_mode) {}
  constexpr operator mode() const { return value_; }
  // NOLINTEND(google-explicit-constructor)

  /// Whether none was given.
  bool is_default() const { return resolve_ == nullptr; }
  friend detail::settings_resolver resolver_of(const mode_choice& choice) { return choice.resolve_; }

 private:
  mode value_ = mode::standard;
  detail::settings_resolver resolve_ = nullptr;  // a program that gives no mode does not compile any
};

/// The value of a pass: a bool, an integer or a string.
class pass_value {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::integral I>
  pass_value(I value) : kind_(kind_of<I>), number_(static_cast<std::int64_t>(value)) {
    if constexpr (std::unsigned_integral<I> && sizeof(I) == sizeof number_) {
      if (number_ < 0) detail::fail<error>({"the value of a pass must fit in an int64, unlike ", value});
    }
  }
  pass_value(std::string value) : kind_(kind::string), text_(std::move(value)) {}
  pass_value(std::string_view value) : pass_value(std::string(value)) {}
  pass_value(const char* value) : pass_value(std::string(value != nullptr ? value : "")) {}
  // NOLINTEND(google-explicit-constructor)

  /// Whether it holds a `bool`, a `std::int64_t` or a `std::string`.
  template <class T>
    requires std::same_as<T, bool> || std::same_as<T, std::int64_t> || std::same_as<T, std::string>
  bool holds() const {
    return kind_ == kind_of<T>;
  }
  /// Throws unless it holds a `T`.
  template <class T>
  T as() const {
    if (!holds<T>())
      detail::fail<error>(
          {"pass_value::as: ", to_string(), " is not ", type_name(kind_of<T>), "; test its type with holds"});
    if constexpr (std::same_as<T, std::string>)
      return text_;
    else
      return static_cast<T>(number_);
  }
  /// As it would be written in C++.
  std::string to_string() const {
    if (kind_ == kind::boolean) return number_ != 0 ? "true" : "false";
    return kind_ == kind::integer ? detail::join({number_}) : detail::join({"\"", text_, "\""});
  }
  friend bool operator==(const pass_value&, const pass_value&) = default;

 private:
  enum class kind : std::uint8_t { boolean, integer, string };
  template <class T>
  static constexpr kind kind_of = std::same_as<T, bool> ? kind::boolean
                                  : std::integral<T>    ? kind::integer
                                                        : kind::string;
  static const char* type_name(kind k) {
    return k == kind::boolean ? "a bool" : k == kind::integer ? "an integer" : "a string";
  }

  kind kind_;
  std::int64_t number_ = 0;
  std::string text_;
};

/// Named values for a back end, in the order given: `{{"static-memory", true}, {"kernel-mm", false}}`.
class pass_list {
 public:
  struct entry {
    std::string name;
    pass_value value;
  };

  pass_list() = default;
  template <class Later = void>
  pass_list(std::initializer_list<entry> entries) {
    assign<Later>({entries.begin(), entries.size()});
  }

  /// Gives a pass its value, in place of any that it has. Copies of the list stay as they are.
  template <class Later = void>
  pass_list& set(std::string name, pass_value value) {
    std::vector<detail::later<entry, Later>> all;
    for (const entry& each : *this) {
      if (each.name != name) all.push_back(each);
    }
    all.push_back({std::move(name), std::move(value)});
    assign<Later>(all);
    return *this;
  }

  const entry* begin() const { return entries_.data(); }
  const entry* end() const { return entries_.data() + entries_.size(); }
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  /// Null if it has no such pass.
  const pass_value* find(std::string_view name) const {
    for (const entry& each : *this) {
      if (each.name == name) return &each.value;
    }
    return nullptr;
  }
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  /// Throws if it has no such pass.
  const pass_value& at(std::string_view name) const {
    const pass_value* const found = find(name);
    if (found == nullptr)
      detail::fail<error>(
          {"pass_list::at: there is no pass \"", name, "\" in the list; test for it with find or contains"});
    return *found;
  }

  friend detail::settings_resolver resolver_of(const pass_list& passes) { return passes.resolve_; }

  // The entries are shared, so a list that was moved from must keep its share.
  pass_list(const pass_list&) = default;
  pass_list& operator=(const pass_list&) = default;
  ~pass_list() = default;

 private:
  template <class Later>
  void assign(detail::span<const entry> entries) {
    using entry_vector = std::vector<detail::later<entry, Later>>;
    const std::shared_ptr<const entry_vector> kept(new entry_vector(entries.begin(), entries.end()));
    entries_ = *kept;
    owner_ = kept;
    resolve_ = &detail::resolve_passes<Later>;
  }

  std::shared_ptr<const void> owner_;
  detail::span<const entry> entries_;
  detail::settings_resolver resolve_ = nullptr;
};

}  // namespace dyn
