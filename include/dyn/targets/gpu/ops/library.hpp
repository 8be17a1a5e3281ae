// Hands a product or a convolution to the vendor's library.
#pragma once

#include <dyn/targets/gpu/op_job.hpp>

namespace dyn::detail::gpu {

/// Whether the library is tried first. `asks_generated` is what the op's pass says, if it was given.
inline bool prefers_library(const op_job& job, bool asks_generated) {
  return job.choice == variant::library || (job.choice == variant::usual && !asks_generated);
}

inline library_array library_array_of(const device_array& array) {
  library_array seen{array.type};
  for (std::size_t d = 0; d < array.rank(); ++d) {
    seen.sizes[d] = array.sizes[d];
    seen.strides[d] = array.strides[d];
  }
  const auto bytes = static_cast<std::uint64_t>(array.offset) * element_size(array.type);
  seen.alignment = std::int64_t{1} << std::countr_zero(bytes | 256);
  return seen;
}

/// Queues the library's call on three arrays, or returns null if it has none. `plan` asks the driver. The
/// call is kept for arrays that lie alike, so nothing else that `plan` reads may change from one run of the
/// step to the next.
template <class Plan>
const library_call* call_library(op_job& job, const device_array (&arrays)[3], Plan plan) {
  list<std::int64_t> key(1, 0);
  for (const device_array& array : arrays) {
    if (!array.is_in_memory() || array.count() == 0) return nullptr;
    const library_array seen = library_array_of(array);
    key.append(seen.sizes);
    key.append(seen.strides);
    key.push_back(seen.alignment);
  }
  const std::shared_ptr<const library_call> call = job.cache.get<library_call>(key, [&] {
    return plan(library_array_of(arrays[0]), library_array_of(arrays[1]), library_array_of(arrays[2]));
  });
  if (!call) return nullptr;
  list<std::uint64_t> words;
  for (const device_array& array : arrays) {
    words.push_back(array.word);
    words.push_back(static_cast<std::uint64_t>(array.offset));
  }
  const auto bytes = static_cast<std::int64_t>(call->workspace_bytes);
  words.push_back(bytes != 0 ? job.work.scratch(dtype::uint8, bytes).word : 0);
  job.work.add({nullptr, call}, words);
  return call.get();
}

}  // namespace dyn::detail::gpu
