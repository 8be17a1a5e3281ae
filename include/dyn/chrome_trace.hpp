// The part of <dyn/io.hpp> that writes a profile as a Chrome trace. It needs nlohmann/json, and includes
// <dyn/dyn.hpp>.
#pragma once

#include <cmath>
#include <dyn/dyn.hpp>
#include <dyn/io/files.hpp>
#include <dyn/io/json_text.hpp>
#include <fstream>

namespace dyn::detail {

struct chrome_trace_writer {
  /// One line for each event. Bytes of a label that are not UTF-8 become U+FFFD.
  static std::string text(const std::vector<profile_event>& events) {
    std::string out = "{\"traceEvents\": [";
    for (const profile_event& event : events) {
      out += &event == events.data() ? "\n" : ",\n";
      out += io::json_text(describe(event), {.mends_text = true});
    }
    return out += "\n]}\n";
  }

  static void save(const std::string& path, const std::vector<profile_event>& events) {
    const std::string trace = text(events);
    std::ofstream file(io::path_from_utf8(path), std::ios::binary);
    file << trace;
    file.close();
    if (!file) fail<error>({"save_chrome_trace: cannot write \"", path, "\": ", io::system_message()});
  }

 private:
  static io::json microseconds(double seconds) { return io::json(std::round(seconds * 1e9) / 1e3); }

  static io::json describe(const profile_event& event) {
    io::json about;
    about["name"] = event.name;
    about["cat"] = event.is_region ? "region" : "kernel";
    about["ph"] = "X";  // an event that has a duration
    about["pid"] = 1;
    about["tid"] = 1;
    about["ts"] = microseconds(event.start);
    about["dur"] = microseconds(event.seconds);
    about["args"]["bytes"] = event.bytes;
    if (event.is_region) about["args"]["later_kernels_us"] = microseconds(event.later_seconds);
    return about;
  }
};

}  // namespace dyn::detail
