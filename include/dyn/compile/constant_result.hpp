// `assume_constant_result`: a callable that compiled code runs once for each set of non-tensor arguments.
#pragma once

#include <dyn/compile/arguments.hpp>
#include <dyn/core/floats.hpp>
#include <dyn/core/locks.hpp>
#include <dyn/core/types.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>

namespace dyn {

namespace detail {

/// The bytes of the elements, in row-major order. Unlike numbers, bytes tell 0 from -0 and find a NaN equal
/// to itself.
inline std::string element_bytes(const tensor_data& tensor) {
  const auto count = static_cast<std::size_t>(volume(tensor.view.sizes));
  if (count == 0) return {};
  const ref<tensor_data> rows = copy_of(on_host(tensor)->elements(), row_major(tensor.view.rank()));
  return {reinterpret_cast<const char*>(rows->first_element()), count * element_size(tensor.type)};
}

/// What an argument adds to the key: nothing for a tensor, its text for a string, else a copy.
template <class X>
auto key_part([[maybe_unused]] const X& x) {
  if constexpr (tensor_value<X>) {
    return std::tuple<>();
  } else if constexpr (complex_source<X>) {
    const auto copy = dyn::from(x);
    return std::tuple(copy.dtype(), copy.shape(),
                      element_bytes(access::data(re(copy))) + element_bytes(access::data(im(copy))));
  } else if constexpr (becomes_proxy<X>) {  // by its elements, since a map would go stale
    const not_recording at_once;
    const any_tensor copy = dyn::from(x);
    return std::tuple(copy.dtype(), copy.shape(), element_bytes(access::data(copy)));
  } else if constexpr (narrow_float<X>) {
    return std::tuple<float>(x);
  } else if constexpr (std::convertible_to<const X&, std::string_view> && !std::same_as<X, std::nullptr_t>) {
    if constexpr (std::is_pointer_v<X>) {
      if (x == nullptr) return std::tuple<std::optional<std::string>>();
    }
    return std::tuple<std::optional<std::string>>(std::string(std::string_view(x)));
  } else if constexpr (std::same_as<X, sym_int>) {
    return std::tuple<std::int64_t>(x.value());
  } else {
    static_assert(std::equality_comparable<X> && std::copy_constructible<X>,
                  "dyn::assume_constant_result: each argument that is not a tensor must be copyable and "
                  "comparable with ==");
    return std::tuple<X>(x);
  }
}

/// NaN counts as equal to itself, or it would add an entry on every call.
template <class T>
bool same_part(const T& a, const T& b) {
  if constexpr (std::floating_point<T>)
    return is_nan(a) || is_nan(b) ? is_nan(a) == is_nan(b) : a == b && std::signbit(a) == std::signbit(b);
  else
    return a == b;
}

template <class T>
std::uint64_t hash_part([[maybe_unused]] const T& part) {
  if constexpr (std::floating_point<T>)
    return is_nan(part) ? 0 : std::hash<T>{}(part);
  else if constexpr (requires { std::hash<T>{}(part); })
    return std::hash<T>{}(part);
  else
    return 0;
}

template <class Fn>
class constant_callable {
  /// One result. `type` stands for the types of its key and its value.
  struct entry {
    const void* type;
    std::shared_ptr<const void> key_and_value;
  };
  struct memory {
    fork_safe_mutex mutex;
    std::uint64_t resets = reset_count;
    std::unordered_multimap<std::uint64_t, entry> entries;
  };
  template <class... Args>
  using result_for =
      std::remove_cvref_t<typename decltype(returned_type<std::invoke_result_t<Fn&, Args...>, true>())::type>;

 public:
  explicit constant_callable(Fn fn) : fn_(std::move(fn)) {}

  template <class... Args>
    requires std::invocable<Fn&, Args...>
  result_for<Args...> operator()(Args&&... args) const {
    using result = result_for<Args...>;
    if (this_thread.recording == nullptr) return std::invoke(fn_, std::forward<Args>(args)...);

    auto key = std::tuple_cat(key_part(args)...);
    using pair = std::pair<decltype(key), std::conditional_t<std::is_void_v<result>, bool, result>>;
    const std::uint64_t hash = std::apply(
        [](const auto&... parts) {
          std::uint64_t all = 0;
          ((all = mix(all, hash_part(parts))), ...);
          return all;
        },
        key);
    std::shared_ptr<const pair> known = find<pair>(hash, key);
    if (!known) {
      // Its ops run at once and stay out of the graph, which is then the same on every call.
      const scoped_value<tape*> paused(this_thread.paused, this_thread.recording);
      const not_recording at_once;
      if constexpr (std::is_void_v<result>) {
        std::invoke(fn_, std::forward<Args>(args)...);
        known = std::make_shared<const pair>(std::move(key), true);
      } else {
        known = std::make_shared<const pair>(std::move(key), std::invoke(fn_, std::forward<Args>(args)...));
      }
      const std::lock_guard lock(memory_->mutex);
      memory_->entries.emplace(hash, entry{&type_tag<pair>, known});
    }
    if constexpr (!std::is_void_v<result>) return known->second;
  }

  /// The wrapped callable.
  const Fn& original() const { return fn_; }

 private:
  template <class Pair>
  std::shared_ptr<const Pair> find(std::uint64_t hash, const typename Pair::first_type& key) const {
    // The user's destructors and comparisons run after the lock is released.
    decltype(memory::entries) dropped;
    std::vector<std::shared_ptr<const Pair>> candidates;
    {
      const std::lock_guard lock(memory_->mutex);
      if (const std::uint64_t resets = reset_count; std::exchange(memory_->resets, resets) != resets)
        dropped.swap(memory_->entries);
      for (auto [at, last] = memory_->entries.equal_range(hash); at != last; ++at) {
        if (at->second.type == &type_tag<Pair>)
          candidates.push_back(std::static_pointer_cast<const Pair>(at->second.key_and_value));
      }
    }
    for (const std::shared_ptr<const Pair>& candidate : candidates) {
      const bool equal = [&]<std::size_t... K>(std::index_sequence<K...>) {
        return (same_part(std::get<K>(candidate->first), std::get<K>(key)) && ...);
      }(std::make_index_sequence<std::tuple_size_v<typename Pair::first_type>>{});
      if (equal) return candidate;
    }
    return nullptr;
  }

  mutable Fn fn_;
  std::shared_ptr<memory> memory_ = std::make_shared<memory>();
};

}  // namespace detail

/// Inside compiled code, `fn` runs once for each set of non-tensor arguments, and never breaks the graph. The
/// wrapper and its copies keep the results until `dyn::reset()`, so make it outside the compiled body.
template <class Fn>
detail::constant_callable<std::decay_t<Fn>> assume_constant_result(Fn&& fn) {
  return detail::constant_callable<std::decay_t<Fn>>(std::forward<Fn>(fn));
}

}  // namespace dyn
