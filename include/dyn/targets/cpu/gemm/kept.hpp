// The packed copy of a right operand that has proved constant, which all the paths of a product share.
#pragma once

#include <dyn/targets/cpu/gemm/problem.hpp>

namespace dyn::detail::gemm {

/// All of b as `packed_panels`, or null. Without `may_pack`, only a copy that has replaced a mapped weight.
template <class T>
[[gnu::noinline]] const T* kept_panels(const external_call& job, const problem& p, int threads,
                                       bool may_pack) {
  constexpr std::int64_t least_elements = 1024, width = tile_columns<T>, columns_together = 32 * width;
  if (!p.shares_b() || p.k * p.n < least_elements) return nullptr;
  const std::size_t operand = p.transposed ? 0 : 1;
  const std::uint64_t format = pack_format('m', p.b_is_transposed ? 1 : 0);
  if (!may_pack) return reinterpret_cast<const T*>(job.packed_in_its_place(operand, format));
  const auto fill = [&](std::byte* memory) {
    const matrix<const T> b = p.at<const T>(p.b, 0);
    const memory_owner* const owner = job.homes[operand]->owner;
    parallel_for(threads, ceil_div(p.n, width), [&](int /*member*/, std::int64_t first, std::int64_t last) {
      const std::int64_t end = std::min(last * width, p.n);
      for (std::int64_t j = first * width; j < end; j += columns_together) {
        const std::int64_t columns = std::min(columns_together, end - j);
        pack_panels(reinterpret_cast<T*>(memory) + j * p.k, b.from(0, j), p.k, columns);
        // Whole columns of a mapped weight can go at once, so that a large one is never in memory twice.
        if (owner != nullptr && b.row_stride == 1 && b.column_stride >= p.k) {
          owner->release_pages(reinterpret_cast<const std::byte*>(b.from(0, j).data),
                               reinterpret_cast<const std::byte*>(b.from(p.k, j + columns - 1).data));
        }
      }
    });
  };
  const auto bytes = static_cast<std::size_t>(packed_panels<T>::elements(p.k, p.n)) * sizeof(T);
  return reinterpret_cast<const T*>(job.packed(operand, format, bytes, fill));
}

}  // namespace dyn::detail::gemm
