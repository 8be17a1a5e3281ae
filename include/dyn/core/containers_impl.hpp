// The growth code that the engine's containers share.
#pragma once

#include <algorithm>
#include <bit>
#include <dyn/core/containers.hpp>

namespace dyn::detail {

DYN_CORE void untyped_list::grow(std::size_t count, std::size_t item_size) {
  const std::size_t capacity = std::max({count, 2 * capacity_, std::size_t{4}});
  void* larger = ::operator new(capacity * item_size);
  if (size_ != 0) std::memcpy(larger, data_, size_ * item_size);
  ::operator delete(std::exchange(data_, larger));
  capacity_ = capacity;
}

DYN_CORE void hash_index::make_room(std::size_t extra) {
  const std::size_t needed = 2 * (count_ + extra);
  if (needed <= slots_.size()) return;
  const list<slot> old = std::exchange(slots_, list<slot>(std::bit_ceil(2 * needed), slot{}));
  count_ = 0;
  for (const slot& entry : old) {
    if (entry.value != none) insert(entry.tag, entry.value);
  }
}

DYN_CORE void hash_index::insert(std::uint64_t hash, id value) {
  make_room(1);
  const auto tag = static_cast<std::uint32_t>(hash);
  std::size_t at = tag;
  while (slots_[at & (slots_.size() - 1)].value != none) ++at;
  slots_[at & (slots_.size() - 1)] = {tag, value};
  ++count_;
}

DYN_CORE void hash_index::clear() {
  if (std::exchange(count_, 0) != 0) slots_.assign(slots_.size(), slot{});
}

}  // namespace dyn::detail
