// Divides the scratch memory of an op among its arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <dyn/core/storage.hpp>

namespace dyn::detail {

/// Lays out arrays in scratch memory, each on its own cache lines. Without memory, it only counts.
class scratch_arrays {
 public:
  explicit scratch_arrays(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(std::int64_t count) {
    T* const array = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + bytes_) : nullptr;
    bytes_ += (static_cast<std::size_t>(count) * sizeof(T) + buffer_alignment - 1) & ~(buffer_alignment - 1);
    return array;
  }
  std::size_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  std::size_t bytes_ = 0;
};

}  // namespace dyn::detail
