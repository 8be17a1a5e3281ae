// Finds devices by name, and lists them.
#pragma once

#include <charconv>
#include <dyn/core/device.hpp>

namespace dyn {

DYN_LAZY DYN_COLD detail::device_id detail::open_device(std::string_view name) {
  if (name == "cpu") return 0;
  const std::string_view word = name.substr(0, name.find(':'));
  std::size_t index = 0;
  bool is_well_formed = true;
  if (word.size() != name.size()) {
    const char* const last = name.data() + name.size();
    const auto [end, problem] = std::from_chars(name.data() + word.size() + 1, last, index);
    is_well_formed = problem == std::errc() && end == last;
  }
  for (const device_kind& kind : device_kinds) {
    if (kind.name != word || !is_well_formed) continue;
    if (kind.open == nullptr)
      fail<device_error>({"the device \"", name, "\" needs a program that includes <dyn/", word, ".hpp>"});
    return kind.open(index);
  }
  fail<device_error>({"there is no device \"", name,
                      R"("; write "cpu", "cuda" or "opencl", with a number for a further one: "cuda:1")"});
}

namespace detail {

/// Calls `take` on each device that opens, until it returns false.
template <class Take>
void for_each_device(bool only_gpus, Take take) {
  for (const device_kind& kind : device_kinds) {
    for (std::size_t index = 0; kind.count != nullptr && index < kind.count(); ++index) {
      try {
        if ((!only_gpus || kind.is_gpu(index)) && !take(device(known_device{kind.open(index)}))) return;
      } catch (const device_error&) {  // NOLINT(bugprone-empty-catch): asking for it by name gives the reason
      }
    }
  }
}

}  // namespace detail

DYN_LAZY DYN_COLD std::vector<device> devices() {
  std::vector<device> all(1);
  detail::for_each_device(false, [&](device found) {
    all.push_back(found);
    return true;
  });
  return all;
}

DYN_LAZY DYN_COLD device best_device() {
  device best;
  detail::for_each_device(true, [&](device found) {
    best = found;
    return false;
  });
  return best;
}

}  // namespace dyn
