// The safetensors format: the length of a JSON header, that header, and then each tensor's bytes.
#pragma once

#include <dyn/io/elements.hpp>
#include <dyn/io/json_field.hpp>
#include <dyn/io/mapping.hpp>
#include <dyn/io/named_tensors.hpp>
#include <optional>

namespace dyn::detail::io {

using named_texts = std::map<std::string, std::string>;

/// The format's name for each `dtype`. It has no complex128.
inline constexpr std::string_view safetensors_types[] = {"BOOL", "U8",  "I8",   "I16", "U16", "I32",
                                                         "I64",  "F16", "BF16", "F32", "F64", "C64"};
static_assert(std::size(safetensors_types) == static_cast<std::size_t>(dtype::complex128));
inline constexpr std::string_view metadata_key = "__metadata__";

/// Where one tensor lies, counted from the end of the header.
struct tensor_entry {
  std::string type_name;
  std::optional<stored_type> stored;  // none if dyn does not know that name
  extents sizes;
  std::uint64_t begin, end;
};

/// Checks the whole header when it opens a file, and reads a tensor only when asked.
class safetensors_reader {
 public:
  explicit safetensors_reader(const std::filesystem::path& path) : file_(path) {
    const json header = parse_json("its header", read_header());
    for (const field& member : field(header, "the header").members()) {
      if (member.key() != metadata_key) {
        entries.emplace(member.key(), within({"the tensor \"", excerpt(member.key()), "\""},
                                             [&] { return read_entry(member); }));
      } else if (!member.is_null()) {
        for (const field& note : member.members()) metadata.emplace(note.key(), note.string());
      }
    }
    check_coverage();
  }

  named_tensors read_all(file_access access = file_access::copy) {
    named_tensors all;
    for (const auto& [name, entry] : entries) all.emplace(name, read(name, access));
    return finish_loading(std::move(all));
  }

  any_tensor read(const std::string& name, file_access access) {
    const tensor_entry& entry = entries.at(name);
    const std::uint64_t offset = data_start_ + entry.begin;
    if (access == file_access::map && entry.stored &&
        suits_mapping(*entry.stored, offset, entry.end - entry.begin)) {
      if (!mapping_) mapping_ = std::make_shared<file_mapping>(file_);
      if (mapping_->exists()) return mapped_tensor(mapping_, offset, entry.stored->type, entry.sizes);
    }
    return read_or_stand_in(name, entry.stored ? entry.stored->type : dtype::float32, entry.sizes, [&] {
      if (!entry.stored) {
        fail<unsupported_elements>({"it has an unsupported element type: dyn has no element type ",
                                    excerpt(entry.type_name),
                                    "; convert it to bool, an integer or a float of 8 to 64 bits"});
      }
      return read_tensor(file_, offset, *entry.stored, dense(entry.sizes));
    });
  }

  std::map<std::string, tensor_entry> entries;
  named_texts metadata;

 private:
  std::string read_header() {
    std::uint64_t length = 0;
    const std::string start = read_text(file_, 0, 32);
    std::memcpy(&length, start.data(), std::min(start.size(), sizeof length));
    // The reference library takes any of JSON's white space on both sides of the header.
    const bool has_json = start.find_first_of("{ \t\r\n", sizeof length) == sizeof length;
    if (!has_json || length > max_header_bytes)
      refuse_other_formats(start, "convert it with Python's safetensors package");
    if (start.size() <= sizeof length)
      fail<format_error>({"it is cut off: it has only ", file_.size(), " bytes"});
    if (!has_json)
      fail<format_error>({"it is not a safetensors file: no JSON header follows its first 8 bytes"});
    check_header_length(sizeof length, length, file_.size());
    data_start_ = sizeof length + length;
    return read_text(file_, sizeof length, length);
  }

  static std::optional<stored_type> type_named(const std::string& name) {
    if (const auto* known = std::ranges::find(safetensors_types, name); known != std::end(safetensors_types))
      return stored_as(static_cast<dtype>(known - safetensors_types));
    const auto* const widened = std::ranges::find(widened_types, name, &widened_type::in_safetensors);
    if (widened == std::end(widened_types)) return std::nullopt;
    return widened->stored;
  }

  static tensor_entry read_entry(const field& about) {
    const std::string& type = about["dtype"].string();
    tensor_entry entry{type, type_named(type), {}, 0, 0};
    for (const field& size : about["shape"].items(max_rank)) entry.sizes.push_back(size.integer(0));
    check_sizes("its shape", entry.sizes);
    const std::vector<field> offsets = about["data_offsets"].items(2);
    if (offsets.size() != 2) fail<format_error>({"\"data_offsets\" must have a beginning and an end"});
    entry.begin = static_cast<std::uint64_t>(offsets[0].integer(0));
    entry.end = static_cast<std::uint64_t>(offsets[1].integer(0));
    if (entry.end < entry.begin)
      fail<format_error>({"it ends before it begins: its offsets are ", entry.begin, " and ", entry.end});
    if (!entry.stored) return entry;
    if (const std::uint64_t bytes = entry.stored->bytes(entry.sizes); entry.end - entry.begin != bytes) {
      fail<format_error>({type, entry.sizes, " takes ", bytes, " bytes, but its offsets are ", entry.begin,
                          " and ", entry.end});
    }
    return entry;
  }

  /// The tensors must fill the rest of the file exactly, so its size bounds the memory that they take.
  void check_coverage() const {
    std::multimap<std::pair<std::uint64_t, std::uint64_t>, std::string_view> in_order;
    for (const auto& [name, entry] : entries) in_order.emplace(std::pair(entry.begin, entry.end), name);
    const std::uint64_t available = file_.size() - data_start_;
    std::uint64_t next = 0;
    std::string_view previous;
    for (const auto& [range, name] : in_order) {
      if (range.second > available) {
        fail<format_error>({"it is cut off: the tensor \"", excerpt(name), "\" ends at byte ", range.second,
                            " of the data, past the end at ", available});
      }
      if (range.first < next)
        fail<format_error>({"the tensors \"", excerpt(previous), "\" and \"", excerpt(name), "\" overlap"});
      if (range.first > next)
        fail<format_error>({"there is a gap before the tensor \"", excerpt(name), "\""});
      next = range.second;
      previous = name;
    }
    if (next != available)
      fail<format_error>({"it ends with ", available - next, " bytes that are in no tensor"});
  }

  input_file file_;
  std::shared_ptr<const file_mapping> mapping_;
  std::uint64_t data_start_ = 0;
};

/// Writes a safetensors file. The tensors must have been computed already.
inline void write_safetensors(const std::filesystem::path& path, const named_tensors& all,
                              const named_texts& metadata) {
  json header = json::object();
  for (const auto& [key, note] : metadata) header[metadata_key][key] = note;
  for (const auto& [name, value] : all) {
    if (value.dtype() == dtype::complex128)
      fail<error>(
          {"\"", excerpt(name),
           "\" holds complex128, which the format lacks; save its view_as_real, or use dyn::save_npy"});
  }
  std::vector<const any_tensor*> in_order;
  std::uint64_t next = 0;
  for (std::size_t width = 8; width > 0; width /= 2) {  // the widest first, so that each is aligned
    for (const auto& [name, value] : all) {
      const tensor_data& data = access::data(value);
      if (element_size(data.type) != width) continue;
      if (name == metadata_key)
        fail<error>({"the format keeps the name \"", name, "\" for itself; choose another"});
      json& entry = header[name];
      entry["dtype"] = safetensors_types[static_cast<std::size_t>(data.type)];
      entry["shape"] = json::array();
      for (const sym_int size : data.view.sizes) entry["shape"].push_back(size.value());
      entry["data_offsets"].push_back(next);
      entry["data_offsets"].push_back(next += byte_count(data.type, data.view.sizes));
      in_order.push_back(&value);
    }
  }
  std::string text = json_text(header);
  text.resize(round_up(text.size(), 8), ' ');
  const std::uint64_t length = text.size();
  if (length > max_header_bytes)
    fail<error>({"the header would take ", length, " bytes, but the limit is ", max_header_bytes});

  replacement_file file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(text)));
  for (const any_tensor* value : in_order) file.write(bytes_of(in_row_major(*value)));
  file.commit();
}

}  // namespace dyn::detail::io
