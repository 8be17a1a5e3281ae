// `DYN_MODULE`, and the walk over the members that it lists.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>
#include <dyn/nn/cell.hpp>
#include <string>

namespace dyn {

namespace nn {
class training_flag;
}

namespace detail {

/// Is called on each piece of state in a module, with keys such as "h.0.attn.weight".
class module_visitor {
 public:
  virtual void on_cell(const std::string& key, std::shared_ptr<cell>& state) = 0;
  virtual void on_flag(std::shared_ptr<bool>& /*training*/) {}
  /// Called before the state of a module that is held by `std::ref`.
  virtual void on_reference() {}

 protected:
  ~module_visitor() = default;
};

template <class... Members>
struct member_list {
  std::string_view names;  // as written, with commas
  boost::hana::basic_tuple<const Members*...> pointers;
};

template <class... Members>
member_list<Members...> list_members(std::string_view names, const Members&... members) {
  return {names, boost::hana::make_basic_tuple(std::addressof(members)...)};
}

/// Takes the first name from the list. `this->x` and `base::x` are called "x".
inline std::string_view next_name(std::string_view& names) {
  const std::string_view written = names.substr(0, names.find(','));
  names.remove_prefix(std::min(names.size(), written.size() + 1));
  const std::string_view name = written.substr(0, written.find_last_not_of(' ') + 1);
  return name.substr(name.find_last_of(" >:") + 1);
}

// While a class is being defined, and before it declares its own `dyn_module_self`, that name finds its
// base's. A class template remembers that first answer. This is no concept, since a concept's answer must
// never change.
template <class Module, class = void>
struct base_module {
  using found = void;
};
template <class Module>
struct base_module<Module, std::void_t<typename Module::dyn_module_self>> {
  using found = typename Module::dyn_module_self;
};

// Each module that found no base converts to a `root_module`, so one with several bases converts ambiguously.
struct root_module {};
struct derived_module {};
template <class Module, class Base>
struct module_tag : std::conditional_t<std::is_void_v<Base>, root_module, derived_module> {};

template <class X>
concept has_members = requires(const X& x) { x.dyn_module_members(); };
/// A wrapper around a callable, such as `compile` and `with` return.
template <class X>
concept wraps_callable = !has_members<X> && requires(const X& x) { x.original(); };
template <class X>
concept refers = !std::same_as<std::unwrap_reference_t<X>, X>;
template <class X>
concept maybe_member = std::same_as<X, std::optional<typename X::value_type>>;
template <class X>
concept member_range =
    !has_members<X> && !tensor_like<X> && requires(const X& x) { std::begin(x) != std::end(x); };
/// A module whose members are known only at run time.
template <class X>
concept visits_itself = requires { typename X::dyn_parameter_type; };

template <class X>
using wrapped = std::remove_cvref_t<decltype(std::declval<const X&>().original())>;

template <class X>
constexpr bool is_module() {
  if constexpr (wraps_callable<X>)
    return is_module<wrapped<X>>();
  else if constexpr (refers<X>)
    return is_module<std::remove_cv_t<typename X::type>>();
  else
    return has_members<X> || visits_itself<X>;
}

inline std::string joined_key(const std::string& prefix, text_piece name) {
  return join({prefix, prefix.empty() ? "" : ".", name});
}

template <class X>
void visit_state(const X& x, const std::string& key, module_visitor& visitor);

template <class Module>
void visit_members(const Module& module, const std::string& prefix, module_visitor& visitor) {
  static_assert(std::is_convertible_v<const Module&, const root_module&>,
                "dyn: a module can inherit from one module only; make the others members");
  if constexpr (!std::is_void_v<typename Module::dyn_module_base>)
    visit_members<typename Module::dyn_module_base>(module, prefix, visitor);
  auto members = module.dyn_module_members();
  boost::hana::unpack(members.pointers, [&](const auto*... each) {
    (visit_state(*each, joined_key(prefix, next_name(members.names)), visitor), ...);
  });
}

template <class X>
void visit_state(const X& x, const std::string& key, module_visitor& visitor) {
  if constexpr (cell_like<X>) {
    if (x.defined()) visitor.on_cell(key, cell_access::pointer(x));
  } else if constexpr (has_members<X>) {
    visit_members<typename X::dyn_module_self>(x, key, visitor);
  } else if constexpr (visits_itself<X>) {
    x.dyn_visit(key, visitor);
  } else if constexpr (wraps_callable<X>) {
    visit_state(x.original(), key, visitor);
  } else if constexpr (refers<X>) {
    visitor.on_reference();
    visit_state(x.get(), key, visitor);
  } else if constexpr (maybe_member<X>) {
    if (x) visit_state(*x, key, visitor);
  } else if constexpr (member_range<X>) {
    for (std::size_t i = 0; const auto& each : x) visit_state(each, joined_key(key, i++), visitor);
  } else {
    static_assert(
        has_members<X>,
        "dyn: this is not a module. DYN_MODULE lists only parameters, buffers, modules, and vectors, "
        "arrays or optionals of them; make a tensor a dyn::parameter or a dyn::buffer");
  }
}

/// The element types of the parameters in an `X`, a bit for each. `Outer` ends the recursion of a tree.
template <class X, class... Outer>
constexpr unsigned parameter_types() {
  if constexpr (std::is_void_v<X> ||
                one_of<X, Outer...>) {  // NOLINT(bugprone-branch-clone): it must come first
    return 0;
  } else if constexpr (cell_like<X>) {
    return requires(const X& x) { x.has_grad(); } ? 1U << static_cast<unsigned>(X::dtype()) : 0;
  } else if constexpr (has_members<X>) {
    return []<class... Members>(member_list<Members...>* /*list*/) {
      return (parameter_types<typename X::dyn_module_base, X, Outer...>() | ... |
              parameter_types<Members, X, Outer...>());
    }(static_cast<decltype(std::declval<const X&>().dyn_module_members())*>(nullptr));
  } else if constexpr (visits_itself<X>) {
    return parameter_types<typename X::dyn_parameter_type>();
  } else if constexpr (wraps_callable<X>) {
    return parameter_types<wrapped<X>, Outer...>();
  } else if constexpr (refers<X>) {
    return parameter_types<std::remove_cv_t<typename X::type>, Outer...>();
  } else if constexpr (maybe_member<X>) {
    return parameter_types<typename X::value_type, Outer...>();
  } else if constexpr (member_range<X>) {
    return parameter_types<std::remove_cvref_t<decltype(*std::begin(std::declval<X&>()))>, Outer...>();
  } else {
    return 0;
  }
}

}  // namespace detail

namespace nn {

/// Whether a module is in training mode. List it in `DYN_MODULE`, and `dyn::train` sets it for every copy.
class training_flag {
 public:
  operator bool() const { return *training_; }  // NOLINT(google-explicit-constructor)

  using dyn_parameter_type = void;
  void dyn_visit(const std::string& /*key*/, detail::module_visitor& visitor) const {
    visitor.on_flag(training_);
  }

 private:
  mutable std::shared_ptr<bool> training_ = std::make_shared<bool>(true);
};

}  // namespace nn
}  // namespace dyn

/// Makes a struct a module. It goes in the public part, after the members that it lists. Those of a base
/// module need not be listed again.
#define DYN_MODULE(type, ...)                                                                       \
  using dyn_module_base = typename ::dyn::detail::base_module<type>::found;                         \
  using dyn_module_self [[maybe_unused]] = type; /* NOLINT(bugprone-macro-parentheses) */           \
  [[maybe_unused]] operator ::dyn::detail::module_tag<type, dyn_module_base>() const { return {}; } \
  [[maybe_unused]] auto dyn_module_members() const {                                                \
    return ::dyn::detail::list_members(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__);                    \
  }                                                                                                 \
  static_assert(true)
