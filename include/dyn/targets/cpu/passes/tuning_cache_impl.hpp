// Reads and writes the tuning cache: a line that names the format, then one for each processor and kernel.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dyn/core/locks.hpp>
#include <dyn/core/logs.hpp>
#include <dyn/math/packet.hpp>
#include <dyn/system/files.hpp>
#include <dyn/system/processor.hpp>
#include <dyn/targets/cpu/passes/tuning_cache.hpp>
#include <mutex>

namespace dyn::detail {

inline constexpr char tuning_cache_header[] = "dyn tuning cache 1\n";
/// Keeps out other threads, since a lock on a file keeps out only other processes.
DYN_SHARED inline constinit fork_safe_mutex writing_tuning_cache;

DYN_COLD std::uint64_t mix_text(std::uint64_t hash, std::string_view text) {
  for (const char c : text) hash = mix(hash, static_cast<unsigned char>(c));
  return mix(hash, text.size());
}

/// Stands for the model of processor, its caches, and the width of the packets that this program uses on it.
DYN_COLD std::uint64_t processor_key() {
  std::uint64_t key = mix(1, simd::packet_bytes);
  system::describe_processor([&](std::string_view text) { key = mix_text(key, text); });
  return key;
}

/// It is never freed, so that static destructors can still compile.
template <class Later>
struct tuning_cache<Later>::shared {
  const std::uint64_t processor = processor_key();
  fork_safe_mutex mutex;  // for the two lists
  list<entry> entries;
  list<std::uint64_t> warnings;  // each is given once
};

template <class Later>
auto tuning_cache<Later>::of_process() -> shared& {
  static constinit immortal<shared> all;
  return *all;
}

template <class Later>
tuning_cache<Later>::tuning_cache(std::string path, std::source_location where)
    : path_(std::move(path)), where_(where) {
  // Replacing a link would leave the file that it names behind.
  if (!path_.empty()) path_ = system::to_utf8(system::real_name(system::to_native(path_).c_str()));
}

template <class Later>
void tuning_cache<Later>::warn(std::string_view problem) const {
  {
    shared& all = of_process();
    const std::lock_guard lock(all.mutex);
    const std::uint64_t key = mix_text(mix_text(0, path_), problem);
    if (std::find(all.warnings.begin(), all.warnings.end(), key) != all.warnings.end()) return;
    all.warnings.push_back(key);
  }
  write_log("warning", where_, {"the tuning cache \"", path_, "\" ", problem});
}

template <class Later>
void tuning_cache<Later>::put(list<entry>& entries, const entry& fresh) {
  const entry* last = std::remove_if(entries.begin(), entries.end(), [&](const entry& each) {
    return each.kernel == fresh.kernel && each.processor == fresh.processor;
  });
  entries.extend_to(last);
  if (entries.size() >= most_entries)
    entries.extend_to(std::copy(entries.begin() + 1, entries.end(), entries.begin()));
  entries.push_back(fresh);
}

/// Returns whether the file may be replaced, which one that holds something else may not.
template <class Later>
bool tuning_cache<Later>::read(list<entry>& entries) const {
  const auto refuse = [&](std::string_view problem) {
    warn(problem);
    return false;
  };
  const system::native_string name = system::to_native(path_);
  const system::file_status about = system::status_of(name.c_str());
  if (about.what == system::file_status::kind::missing) return true;
  if (about.what != system::file_status::kind::regular)
    return refuse("is not a file that can be read, and is ignored");
  const system::line_reader file(name.c_str());
  if (!file.is_open()) return refuse("cannot be read, and is ignored");
  if (about.bytes == 0) return true;
  char line[80];
  const auto next_line = [&] {
    if (!file.next(line, sizeof line)) return false;
    if (char* const windows_end = std::strstr(line, "\r\n")) std::memcpy(windows_end, "\n", 2);
    return true;
  };
  if (!next_line() || std::strcmp(line, tuning_cache_header) != 0)
    return refuse("is corrupt, or some other file, and is ignored; remove it, or name another");
  while (next_line()) {
    char* at = line;
    entry next{};
    next.processor = std::strtoull(at, &at, 16);
    next.kernel = std::strtoull(at, &at, 16);
    const char* const last_field = at;
    next.choice = std::strtoll(at, &at, 10);
    if (at == last_field || *at != '\n' || entries.size() == most_entries) {
      entries.clear();
      warn("is corrupt, and is ignored; it will be written anew");
      break;
    }
    entries.push_back(next);
  }
  return true;
}

/// A reader sees the old file or the new one, whole. Only the holder of the lock writes the draft.
template <class Later>
bool tuning_cache<Later>::write(const list<entry>& entries) const {
  std::string text = tuning_cache_header;
  for (const entry& each : entries) {
    char line[64];
    std::snprintf(line, sizeof line, "%016" PRIx64 " %016" PRIx64 " %" PRId64 "\n", each.processor,
                  each.kernel, each.choice);
    text += line;
  }
  const system::native_string name = system::to_native(path_), draft = system::to_native(path_ + ".draft");
  system::remove_file(draft.c_str());
  system::file file(draft.c_str(), system::file::purpose::create);
  if (!file.is_open()) return false;
  const bool is_written = file.write(text.data(), text.size()) && file.flush();
  file.close();
  if (is_written && system::replace_file(draft.c_str(), name.c_str())) return true;
  system::remove_file(draft.c_str());
  return false;
}

template <class Later>
auto tuning_cache<Later>::find(std::uint64_t kernel, span<const std::int64_t> candidates) -> answer {
  shared& all = of_process();
  if (!std::exchange(has_read_, true) && !path_.empty()) read(known_);
  for (const entry& each : known_) {
    if (each.kernel != kernel || each.processor != all.processor) continue;
    if (std::find(candidates.begin(), candidates.end(), each.choice) != candidates.end())
      return {origin::file, each.choice};
    warn("has a corrupt choice, which is ignored");
  }
  const std::lock_guard lock(all.mutex);
  for (const entry& each : all.entries) {
    if (each.kernel != kernel) continue;
    put(added_, each);
    return {origin::process, each.choice};
  }
  return {};
}

template <class Later>
void tuning_cache<Later>::add(std::uint64_t kernel, std::int64_t choice) {
  shared& all = of_process();
  put(added_, {all.processor, kernel, choice});
  const std::lock_guard lock(all.mutex);
  put(all.entries, added_.back());
}

template <class Later>
void tuning_cache<Later>::save() {
  list<entry> entries;
  if (path_.empty() || added_.empty() || !read(entries)) return;
  const std::lock_guard one_thread(writing_tuning_cache);
  const system::file lock(system::to_native(path_ + ".lock").c_str(), system::file::purpose::lock);
  if (!lock.is_open() || !lock.lock())
    return warn("cannot be locked, so it is not written; its folder must exist and be writable");
  entries.clear();
  if (!read(entries)) return;
  for (const entry& each : added_) put(entries, each);
  if (!write(entries)) warn("cannot be written");
}

#ifdef DYN_SEPARATE_CORE
template class tuning_cache<>;  // for the device headers
#endif

}  // namespace dyn::detail
