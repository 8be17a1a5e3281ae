// The safetensors format: the length of a JSON header, that header, and then each tensor's bytes.
#pragma once

#include <bit>
#include <dyn/io/files.hpp>
#include <dyn/io/json.hpp>
#include <dyn/trace/dispatch.hpp>
#include <map>

namespace dyn::detail::io {

static_assert(std::endian::native == std::endian::little, "dyn: <dyn/io.hpp> needs a little-endian machine");

using named_tensors = std::map<std::string, any_tensor>;
using named_texts = std::map<std::string, std::string>;

/// In the order of `dtype`.
inline constexpr std::string_view safetensors_types[] = {"BOOL", "U8",   "I32", "I64",
                                                         "F16",  "BF16", "F32", "F64"};
inline constexpr std::string_view metadata_key = "__metadata__";

inline std::size_t byte_count(dtype type, const extents& sizes) {
  return static_cast<std::size_t>(volume(sizes)) * element_size(type);
}

/// A tensor with its elements in row-major order, copied only if they were not.
inline any_tensor in_row_major(const any_tensor& value) {
  const tensor_data& data = access::data(value);
  layout wanted = dense(data.view.sizes);
  wanted.offset = data.view.offset;
  if (same(data.view, wanted)) return value;
  return access::wrap<any_tensor>(copy_of(data.elements(), row_major(data.view.rank())));
}

inline std::span<const std::byte> bytes_of(const any_tensor& row_major_tensor) {
  const tensor_data& data = access::data(row_major_tensor);
  return {data.first_element(), byte_count(data.type, data.view.sizes)};
}

/// Where one tensor lies, counted from the end of the header.
struct tensor_entry {
  dtype type;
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

  named_tensors read_all() const {
    named_tensors all;
    for (const auto& [name, entry] : entries) all.emplace(name, read(name, entry));
    return all;
  }

  std::map<std::string, tensor_entry> entries;
  named_texts metadata;

 private:
  any_tensor read(std::string_view name, const tensor_entry& entry) const {
    ref<tensor_data> made = allocate_tensor(entry.type, dense(entry.sizes));
    const std::span<std::byte> bytes(made->first_element(), entry.end - entry.begin);
    file_.read(data_start_ + entry.begin, bytes);
    if (entry.type == dtype::boolean &&
        std::ranges::any_of(bytes, [](std::byte b) { return b > std::byte{1}; }))
      fail<format_error>({"the tensor \"", excerpt(name), "\" holds bools other than 0 and 1"});
    return access::wrap<any_tensor>(std::move(made));
  }

  /// Names the files that are often taken for safetensors.
  static void refuse_other_formats(std::string_view start) {
    static constexpr std::string_view convert = "; convert it with Python's safetensors package";
    if (start.starts_with("version https://git-lfs"))
      fail<format_error>({"it is a Git LFS pointer, not the file itself; run `git lfs pull`"});
    if (start.starts_with("PK\x03\x04"))
      fail<format_error>({"it is a zip archive, such as the pickle that torch.save writes", convert});
    if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
      fail<format_error>({"it is a Python pickle", convert});
    if (start.starts_with("\x93NUMPY")) fail<format_error>({"it is a NumPy array", convert});
    if (start.starts_with("GGUF")) fail<format_error>({"it is a GGUF file; get the model as safetensors"});
    if (start.starts_with("<!") || start.starts_with("<html"))
      fail<format_error>({"it is a web page; download the file itself"});
  }

  std::string read_header() {
    std::uint64_t length = 0;
    std::string start(std::min<std::uint64_t>(file_.size(), 32), '\0');
    file_.read(0, std::as_writable_bytes(std::span(start)));
    std::memcpy(&length, start.data(), std::min(start.size(), sizeof length));
    const bool has_brace = start.size() > sizeof length && start[sizeof length] == '{';
    if (!has_brace || length > max_header_bytes) refuse_other_formats(start);
    if (start.size() <= sizeof length)
      fail<format_error>({"it is cut off: it has only ", file_.size(), " bytes"});
    if (!has_brace)
      fail<format_error>({"it is not a safetensors file: no JSON header follows its first 8 bytes"});
    if (length > max_header_bytes)
      fail<format_error>({"its header claims ", length, " bytes, but the limit is ", max_header_bytes});
    data_start_ = sizeof length + length;
    if (data_start_ > file_.size())
      fail<format_error>(
          {"it is cut off: its header ends at byte ", data_start_, ", but it has ", file_.size()});
    std::string text(length, '\0');
    file_.read(sizeof length, std::as_writable_bytes(std::span(text)));
    text.erase(text.find_last_not_of(' ') + 1);
    if (!text.ends_with('}')) fail<format_error>({"its header is not JSON that is padded with spaces"});
    return text;
  }

  static tensor_entry read_entry(const field& about) {
    const std::string& type = about["dtype"].string();
    const auto* const known = std::ranges::find(safetensors_types, type);
    if (known == std::end(safetensors_types)) {
      fail<format_error>({"dyn has no element type ", excerpt(type),
                          "; convert it to BOOL, U8, I32, I64, F16, BF16, F32 or F64"});
    }
    tensor_entry entry{static_cast<dtype>(known - safetensors_types), {}, 0, 0};
    for (const field& size : about["shape"].items(max_rank)) entry.sizes.push_back(size.integer(0));
    check_sizes("its shape", entry.sizes);
    const std::vector<field> offsets = about["data_offsets"].items(2);
    if (offsets.size() != 2) fail<format_error>({"\"data_offsets\" must have a beginning and an end"});
    entry.begin = static_cast<std::uint64_t>(offsets[0].integer(0));
    entry.end = static_cast<std::uint64_t>(offsets[1].integer(0));
    if (entry.end - entry.begin != byte_count(entry.type, entry.sizes)) {
      fail<format_error>({entry.type, entry.sizes, " takes ", byte_count(entry.type, entry.sizes),
                          " bytes, but its offsets are ", entry.begin, " and ", entry.end});
    }
    return entry;
  }

  /// The tensors must fill the rest of the file exactly, so together they take no more memory than it has
  /// bytes.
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
  std::uint64_t data_start_ = 0;
};

/// The tensors' elements must exist.
inline void write_safetensors(const std::filesystem::path& path, const named_tensors& all,
                              const named_texts& metadata) {
  json header = json::object();
  for (const auto& [key, note] : metadata) header[std::string(metadata_key)][key] = note;
  std::vector<const any_tensor*> in_order;
  std::uint64_t next = 0;
  for (std::size_t width = 8; width > 0; width /= 2) {  // the widest first, so that each is aligned
    for (const auto& [name, value] : all) {
      const tensor_data& data = access::data(value);
      if (element_size(data.type) != width) continue;
      if (name == metadata_key)
        fail<error>({"the format keeps the name \"", name, "\" for itself; choose another"});
      json& entry = header[name];
      entry["dtype"] = std::string(safetensors_types[static_cast<std::size_t>(data.type)]);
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
