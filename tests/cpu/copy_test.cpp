// The strided copy, on every layout that has a loop of its own, against one that moves a byte at a time.
#include <doctest/doctest.h>

#include <array>
#include <dyn/dyn.hpp>
#include <dyn/targets/cpu/copy.hpp>
#include <string>
#include <vector>

namespace {

using pair = std::array<std::int64_t, 2>;

/// Strides count elements. Both arrays end with their last element, so a sanitizer sees any overrun.
bool copies_right(std::int64_t item, pair sizes, pair to, pair from) {
  const auto bytes = [&](pair strides) {
    return static_cast<std::size_t>(((sizes[0] - 1) * strides[0] + (sizes[1] - 1) * strides[1] + 1) * item);
  };
  std::vector<std::byte> source(bytes(from)), target(bytes(to), std::byte{255});
  for (std::size_t i = 0; i < source.size(); ++i) source[i] = static_cast<std::byte>(i % 251);
  std::vector<std::byte> expected = target;
  for (std::int64_t i = 0; i < sizes[0]; ++i) {
    for (std::int64_t j = 0; j < sizes[1]; ++j) {
      for (std::int64_t b = 0; b < item; ++b)
        expected[(i * to[0] + j * to[1]) * item + b] = source[(i * from[0] + j * from[1]) * item + b];
    }
  }
  dyn::detail::copy_elements({target.data(),
                              source.data(),
                              {sizes[0], sizes[1]},
                              {to[0] * item, to[1] * item},
                              {from[0] * item, from[1] * item}},
                             static_cast<std::size_t>(item));
  return target == expected;
}

TEST_CASE("a strided copy of any layout moves each element, and leaves the gaps between them alone") {
  std::string wrong;
  for (const std::int64_t item : {1, 2, 4, 8}) {
    for (const std::int64_t m : {1, 2, 3, 4, 5, 9, 16, 17, 35}) {
      for (const std::int64_t n : {1, 2, 3, 4, 9, 16, 35}) {
        const pair dense{1, m}, turned{n, 1}, gapped{1, m + 3}, seconds{2, 2 * m}, thirds{3, 3 * m + 1};
        for (const pair to : {dense, turned, gapped, seconds}) {
          for (const pair from :
               {dense, turned, gapped, seconds, thirds, pair{0, 1}, pair{1, 0}, pair{n + 1, 1}}) {
            if (copies_right(item, {m, n}, to, from)) continue;
            wrong = dyn::detail::join({m, " by ", n, " of ", item, " bytes, to strides ", to[0], ", ", to[1],
                                       " from ", from[0], ", ", from[1]});
          }
        }
      }
    }
  }
  CHECK_MESSAGE(wrong.empty(), wrong);
}

}  // namespace
