// Declares the functions of <dyn/npy.hpp>.
#pragma once

#include <dyn/core/any_tensor.hpp>
#include <dyn/io/config.hpp>
#include <filesystem>

namespace dyn {

/// The array that `numpy.save` wrote. `uint32` and `uint64` become `int64`. Throws `format_error` if
/// it cannot be read.
any_tensor load_npy(const std::filesystem::path& path);
/// Writes a tensor for `numpy.load`. NumPy has no `bfloat16`, so that type throws. If it throws, the file
/// that was there is still whole.
void save_npy(const std::filesystem::path& path, const any_tensor& array);

}  // namespace dyn
