// Reads NumPy's archives of arrays. It needs libzip (link with -lzip), and includes <dyn/npy.hpp>.
#pragma once

#if !__has_include(<zip.h>)
#error "<dyn/npz.hpp> needs libzip; on Debian, install libzip-dev"
#endif

#include <dyn/dyn.hpp>
#include <dyn/io/npz_archive.hpp>
#include <dyn/npy.hpp>

namespace dyn {

/// The arrays that `numpy.savez` or `numpy.savez_compressed` wrote, by name, with the types of `load_npy`.
/// Throws `format_error` if the file cannot be read. An array that dyn cannot hold throws it when it is used.
inline std::map<std::string, any_tensor> load_npz(const std::filesystem::path& path) {
  return detail::io::on_file<format_error>("load_npz", path, [&] { return detail::io::read_npz(path); });
}

}  // namespace dyn
