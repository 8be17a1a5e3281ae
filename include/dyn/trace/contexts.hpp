// Scopes that change how ops behave on this thread. They stay in force across graph breaks, and end on
// exceptions.
#pragma once

#include <dyn/core/device.hpp>
#include <dyn/core/storage.hpp>
#include <dyn/core/thread_state.hpp>
#include <dyn/trace/dispatch.hpp>
#include <optional>
#include <string_view>

namespace dyn {

namespace detail {

/// Sets the modes in `mask` to `bits` while it lives.
class mode_scope : scoped_value<std::uint32_t> {
 public:
  mode_scope(std::uint32_t mask, std::uint32_t bits)
      : scoped_value(this_thread.modes, (this_thread.modes & ~mask) | bits) {}
};

/// Operands that autocast has already rounded. Holding the original keeps it from being overwritten, so an
/// entry can never be stale.
class cast_cache {
 public:
  template <class Make>
  ref<tensor_data> find_or(tensor_data& original, std::uint32_t autocast_mode, Make make) {
    for (const entry& known : entries_) {
      if (known.original.get() == &original && known.autocast_mode == autocast_mode) return known.rounded;
    }
    for (std::size_t k = entries_.size(); k-- > 0;) {
      if (holders(*entries_[k].original) != 1) continue;
      std::swap(entries_[k], entries_.back());
      entries_.pop_back();
    }
    return entries_.push_back({ref<tensor_data>::share(&original), make(), autocast_mode}).rounded;
  }

 private:
  struct entry {
    ref<tensor_data> original, rounded;
    std::uint32_t autocast_mode;
  };
  object_list<entry> entries_;
};

}  // namespace detail

/// Whether ops on this thread are tracked for gradients.
inline bool is_grad_enabled() { return (detail::this_thread.modes & detail::mode::no_grad) == 0; }
/// Whether this thread is inside an `inference_mode` that is on.
inline bool is_inference_mode_enabled() { return (detail::this_thread.modes & detail::mode::inference) != 0; }
/// Whether this thread is inside an `autocast` that is on for that device.
inline bool is_autocast_enabled(device where = {}) { return detail::autocast_on(id_of(where)) != 0; }

/// True inside a compiled body, except where its ops run eagerly.
inline bool is_compiling() { return detail::this_thread.recording != nullptr; }

/// While it lives, ops on this thread are tracked for gradients, or are not.
class set_grad_enabled {
 public:
  static constexpr std::string_view name = "set_grad_enabled";
  [[nodiscard]] explicit set_grad_enabled(bool enabled)
      : scope_(detail::mode::no_grad, enabled ? 0 : detail::mode::no_grad) {}

 private:
  detail::mode_scope scope_;
};

/// Turns gradients off while it lives.
struct no_grad : set_grad_enabled {
  static constexpr std::string_view name = "no_grad";
  [[nodiscard]] no_grad() : set_grad_enabled(false) {}
};

/// Turns gradients on while it lives, even inside `no_grad`.
struct enable_grad : set_grad_enabled {
  static constexpr std::string_view name = "enable_grad";
  [[nodiscard]] enable_grad() : set_grad_enabled(true) {}
};

/// Turns gradients off, as `no_grad` does. `inference_mode{false}` turns them on.
class inference_mode {
 public:
  static constexpr std::string_view name = "inference_mode";
  [[nodiscard]] inference_mode() : inference_mode(true) {}
  [[nodiscard]] explicit inference_mode(bool enabled) : scope_(both, enabled ? both : 0) {}

 private:
  static constexpr std::uint32_t both = detail::mode::inference | detail::mode::no_grad;
  detail::mode_scope scope_;
};

/// The options of `autocast`. `dtype` is `bfloat16` or `half`.
struct autocast_options {
  dyn::dtype dtype = dyn::dtype::bfloat16;
  bool enabled = true;
  /// Keeps the rounded copy of a named, computed operand, such as a weight, until the outermost scope ends.
  bool cache_enabled = true;
  /// The one device whose ops it applies to. Without one, it applies to all.
  std::optional<dyn::device> device = std::nullopt;
};

/// Matrix products round their operands to the narrow type and accumulate in `float`. The result's type stays
/// as it is, and `double` and integers are left alone.
class autocast {
 public:
  static constexpr std::string_view name = "autocast";
  [[nodiscard]] autocast() : autocast(autocast_options{}) {}
  [[nodiscard]] explicit autocast(const autocast_options& settings)
      : devices_(detail::this_thread.device_autocast, table_of(settings)),
        scope_(is_general(settings) ? detail::mode::autocast : detail::mode::autocast_by_device,
               is_general(settings) ? mode_of(settings) : detail::mode::autocast_by_device),
        cache_(detail::this_thread.casts, !settings.cache_enabled                ? nullptr
                                          : detail::this_thread.casts != nullptr ? detail::this_thread.casts
                                                                                 : &own_cache_) {}

 private:
  static std::uint32_t mode_of(const autocast_options& settings) {
    if (settings.dtype != dtype::half && settings.dtype != dtype::bfloat16) {
      detail::fail<error>({"autocast: the type ", settings.dtype,
                           " is not a narrow one; use dyn::dtype::bfloat16 or dyn::dtype::half"});
    }
    return !settings.enabled               ? 0
           : settings.dtype == dtype::half ? detail::mode::autocast_half
                                           : detail::mode::autocast_bfloat16;
  }

  /// In a program that has only the CPU, a setting for the CPU is one for all.
  static bool is_general(const autocast_options& settings) {
    return !settings.device || detail::device_dispatch == nullptr;
  }

  /// `thread_state::device_autocast`, with these settings in it.
  static std::uint32_t table_of(const autocast_options& settings) {
    const std::uint32_t chosen = mode_of(settings);
    if (is_general(settings)) return 0;
    const int shift = 2 * id_of(*settings.device);
    const std::uint32_t entry = chosen == detail::mode::autocast_half ? 1 : chosen != 0 ? 2 : 3;
    const bool has_table = (detail::this_thread.modes & detail::mode::autocast_by_device) != 0;
    return (has_table ? detail::this_thread.device_autocast & ~(3U << shift) : 0) | entry << shift;
  }

  detail::scoped_value<std::uint32_t> devices_;
  detail::mode_scope scope_;
  detail::cast_cache own_cache_;
  detail::scoped_value<detail::cast_cache*> cache_;
};

/// Ops on a type with `overrides` go straight to the base op.
class disable_overrides {
 public:
  static constexpr std::string_view name = "disable_overrides";
  [[nodiscard]] disable_overrides() : scope_(detail::this_thread.overrides_disabled, true) {}

 private:
  detail::scoped_value<bool> scope_;
};

/// Does nothing: a stand-in where generic code needs some context.
struct null_context {
  static constexpr std::string_view name = "null_context";
  [[nodiscard]] null_context() {}  // NOLINT(modernize-use-equals-default): this way it is no unused variable
};

}  // namespace dyn
