// Saves and restores all the parts of a training run in one file. It needs nlohmann/json, and includes
// <dyn/safetensors.hpp>.
#pragma once

#include <dyn/io/checkpoint_file.hpp>
#include <dyn/safetensors.hpp>

namespace dyn {

/// Writes the state of all the parts to one safetensors file. A part is a module, an optimizer, a schedule, a
/// generator, a parameter or buffer, a number, or `checkpoint_settings`. If it throws, the file that was
/// there is still whole.
template <class... Parts>
void save_checkpoint(const std::filesystem::path& path, const Parts&... parts) {
  static_assert(sizeof...(Parts) > 0, "dyn::save_checkpoint: list the parts to save after the path");
  detail::io::checkpoint_writer writer;
  (writer.add(parts), ...);
  save_safetensors(path, writer.tensors, writer.texts);
}

/// Restores the parts from a file that `save_checkpoint` wrote, and compares any `checkpoint_settings` with
/// those saved. Parts of one kind must come in the order in which they were saved. If anything does not fit,
/// the error says what, and no part has changed.
template <class... Parts>
void load_checkpoint(const std::filesystem::path& path, Parts&&... parts) {
  static_assert(sizeof...(Parts) > 0, "dyn::load_checkpoint: list the parts to restore after the path");
  detail::io::checkpoint_reader reader(path);
  // Another run's settings explain any other difference, so they come first.
  (reader.compare_settings(parts), ...);
  (reader.prepare(std::forward<Parts>(parts)), ...);
  reader.commit();
}

}  // namespace dyn
