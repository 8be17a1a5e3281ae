// The table of back ends.
#pragma once

#include <dyn/backend/registry.hpp>
#include <mutex>

namespace dyn {
namespace detail {

/// A list in alphabetical order. It is never freed, so that static destructors can still compile.
class backend_table {
 public:
  struct entry {
    std::string name;
    resolved_backend implementation;
    entry* next;
  };

  [[gnu::cold]] static backend_table& instance() {
    static auto* const table = new backend_table;
    return *table;
  }

  [[gnu::cold]] void add(std::string name, resolved_backend implementation) {
    const std::lock_guard lock(mutex_);
    entry** at = &first_;
    while (*at != nullptr && (*at)->name < name) at = &(*at)->next;
    if (*at != nullptr && (*at)->name == name) {
      fail<error>({"register_backend: there is already a back end \"", name, "\"; choose another name"});
    }
    *at = new entry{std::move(name), std::move(implementation), *at};
  }

  /// Entries never change, so the caller copies the user's callable with no lock held.
  [[gnu::cold]] const resolved_backend& find(std::string_view name) {
    const std::lock_guard lock(mutex_);
    std::string known;
    for (const entry* at = first_; at != nullptr; at = at->next) {
      if (at->name == name) return at->implementation;
      append(known, {at == first_ ? "" : ", ", at->name});
    }
    fail<error>({"there is no back end \"", name, "\"; the known ones are ", known});
  }

  [[gnu::cold]] std::vector<std::string> names() {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> all;
    for (const entry* at = first_; at != nullptr; at = at->next) all.push_back(std::string(at->name));
    return all;
  }

 private:
  backend_table();

  std::mutex mutex_;
  entry* first_ = nullptr;
};

DYN_COLD backend public_form(planner built_in) {
  return [built_in](const graph& g, const backend_args& args) {
    return make_executable(built_in, g, args.options);
  };
}

DYN_COLD backend_table::backend_table() {
  add("fused", {&make_fused_plan});
  add("inductor", {&make_fused_plan});
  add("eager", {&make_eager_plan});
  add("accuracy", {nullptr, accuracy_backend(public_form(&make_fused_plan)), &make_custom_plan});
}

DYN_COLD resolved_backend resolve_backend(const backend_choice& choice) {
  const backend* callable = choice.callable();
  if (callable == nullptr) return backend_table::instance().find(choice.name());
  if (!*callable) fail<error>({"compile: the back end is an empty function; pass a callable or a name"});
  return {nullptr, *callable, &make_custom_plan};
}

}  // namespace detail

DYN_COLD void register_backend(std::string name, backend implementation) {
  if (name.empty() || !implementation) {
    detail::fail<error>({"register_backend: the back end \"", name, "\" needs both a name and a callable"});
  }
  detail::backend_table::instance().add(std::move(name),
                                        {nullptr, std::move(implementation), &detail::make_custom_plan});
}

DYN_COLD std::vector<std::string> list_backends() { return detail::backend_table::instance().names(); }

DYN_COLD backend lookup_backend(std::string_view name) {
  const detail::resolved_backend& found = detail::backend_table::instance().find(name);
  return found.built_in == nullptr ? found.custom : detail::public_form(found.built_in);
}

}  // namespace dyn
