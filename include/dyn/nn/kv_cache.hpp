// The keys and values that an attention layer has seen, so that each new token costs one step.
#pragma once

#include <dyn/ops/list.hpp>

namespace dyn::nn {

/// What a `kv_cache` holds: [..., length, features] each.
template <class T>
struct keys_and_values {
  tensor<T> keys, values;
};

/// A cache of the keys and values of one attention layer. Copies are independent, so pass it to a compiled
/// function by reference. If an op that came before `append` or `attend` fails, even later in a compiled
/// call, the cache is as it was.
template <class T>
class basic_kv_cache {
 public:
  /// `sizes` is [..., heads, capacity, features]. All the memory is taken now, on the default device.
  explicit basic_kv_cache(const shape& sizes) : sizes_(extents_of(sizes)) {
    if (sizes.size() < 2) {
      detail::fail<shape_error>(
          {"kv_cache: the shape is ", sizes_, ", but must be [..., heads, capacity, features]"});
    }
    detail::check_sizes("kv_cache", sizes_);
    all_ = {dyn::zeros<T>(flat(capacity())), dyn::zeros<T>(flat(capacity()))};
  }

  /// The positions that it holds, and the most that it can.
  std::int64_t length() const { return length_.size(0); }
  std::int64_t capacity() const { return sizes_[sizes_.size() - 2].value(); }

  /// Forgets all but the first `count` positions.
  void truncate(std::int64_t count) {
    if (count < 0 || count > length())
      detail::fail<index_error>({"kv_cache: it holds ", length(), " positions, so it cannot keep ", count});
    set_length(count);
  }
  /// Forgets every position.
  void clear() { set_length(0); }

  /// Adds the next positions, and returns all so far. If they do not fit, it throws and changes nothing.
  keys_and_values<T> append(const tensor<T>& keys, const tensor<T>& values) {
    const std::int64_t end = write(keys, values);
    set_length(end);
    return first(end);
  }

  /// Appends the keys and values. Then each query, of which there is one for each new position, attends to
  /// the keys up to its own. The queries may have several heads for each of the keys'.
  tensor<T> attend(const tensor<T>& queries, const tensor<T>& keys, const tensor<T>& values,
                   std::optional<double> scale = std::nullopt) {
    const std::int64_t past = length(), end = write(keys, values), count = end - past;
    if (queries.rank() != keys.rank() || queries.size(-2) != count) {
      detail::fail<shape_error>({"kv_cache: the queries ", detail::sizes_of(queries), " and the keys ",
                                 detail::sizes_of(keys), " must have the same positions"});
    }
    // `is_causal` aligns the first query with the first key, so several queries after cached keys need a
    // mask. A single query sees every key.
    std::optional<tensor<detail::later<bool, T>>> mask;
    if (count > 1 && past > 0) {
      const detail::making_on there(id_of(queries.device()));
      mask = dyn::tril(dyn::ones<detail::later<bool, T>>({count, end}), past);
    }
    const keys_and_values<T> seen = first(end);
    tensor<T> mixed = dyn::scaled_dot_product_attention(queries, seen.keys, seen.values, mask, 0,
                                                        count > 1 && past == 0, scale, keys.rank() > 2);
    set_length(end);
    return mixed;
  }

 private:
  /// Writes after the first `length()` positions, and returns the length that the cache would then have.
  std::int64_t write(const tensor<T>& keys, const tensor<T>& values) {
    const detail::extents& given = detail::sizes_of(keys);
    detail::extents wanted = sizes_;
    if (given.size() == wanted.size()) wanted[wanted.size() - 2] = given[given.size() - 2];
    if (!detail::equal_sizes(given, wanted) || !detail::equal_sizes(detail::sizes_of(values), wanted)) {
      detail::fail<shape_error>({"kv_cache: the keys ", given, " and the values ", detail::sizes_of(values),
                                 " do not fit a cache of ", sizes_,
                                 "; they may differ from it only in their number of positions"});
    }
    const std::int64_t past = length(), end = past + keys.size(-2);
    if (end > capacity()) {
      detail::fail<shape_error>({"kv_cache: it is full: it holds ", past, " of ", capacity(),
                                 " positions, and ", end - past,
                                 " more do not fit; truncate it, or make a larger one"});
    }
    const shape fresh = flat(end - past);
    all_.keys.set({slice(), slice(past, end)}, sizes_.size() == 3 ? keys : dyn::reshape(keys, fresh));
    all_.values.set({slice(), slice(past, end)}, sizes_.size() == 3 ? values : dyn::reshape(values, fresh));
    return end;
  }

  /// The shape in which `count` positions are stored: [all the leading dimensions, count, features].
  shape flat(std::int64_t count) const {
    detail::extents leading = sizes_;
    leading.resize(sizes_.size() - 2);
    return {detail::product(leading), count, sizes_[sizes_.size() - 1]};
  }

  keys_and_values<T> first(std::int64_t count) const {
    detail::extents sizes = sizes_;
    sizes[sizes.size() - 2] = count;
    const auto part = [&](const tensor<T>& all) -> tensor<T> {
      tensor<T> seen = dyn::narrow(all, 1, 0, count);
      return sizes.size() == 3 ? seen : dyn::reshape(seen, sizes);
    };
    return {part(all_.keys), part(all_.values)};
  }

  void set_length(std::int64_t count) {
    length_ = detail::access::wrap<tensor<T>>(
        detail::allocate_tensor(dtype_of<T>, detail::dense(extents_of(shape{count, 0}))));
  }

  detail::extents sizes_;
  keys_and_values<T> all_;  // in the shape that `flat` gives
  /// Its shape is [length, 0]. When a compiled call fails, a tensor gets its old value back, and an integer
  /// would not.
  tensor<T> length_;
};

/// The cache of `float`.
using kv_cache = basic_kv_cache<float>;

}  // namespace dyn::nn
