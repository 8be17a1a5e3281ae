// Reads the tensors of an ONNX file, from the file itself or from external data in its folder.
#pragma once

#include <charconv>
#include <dyn/io/elements.hpp>
#include <dyn/io/files.hpp>
#include <dyn/io/mapping.hpp>
#include <dyn/io/onnx/element_types.hpp>
#include <dyn/io/onnx/limits.hpp>
#include <dyn/io/onnx/protobuf.hpp>
#include <dyn/io/refusals.hpp>
#include <map>

namespace dyn::detail::onnx {

/// A model's file. Its structure is read through a mapping, and its tensors straight into their own memory,
/// so that they are never held twice.
class model_file {
 public:
  explicit model_file(const std::filesystem::path& path)
      : path_(path), file_(path), mapping_(checked(file_)) {
    if (!mapping_.exists()) fail<format_error>({io::system_message()});
  }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(mapping_.data()), static_cast<std::size_t>(file_.size())};
  }

  /// The elements of a `TensorProto`, whose type must be one that a tensor can hold.
  any_tensor read_tensor(std::string_view message) {
    const tensor_fields given(message);
    const element_type& type = type_numbered(given.type);
    if (given.dims.size() > max_rank) refuse_rank("its shape", given.dims.size());
    const extents sizes = extents_of(shape(given.dims));
    check_sizes("its shape", sizes);
    const auto count = static_cast<std::uint64_t>(volume(sizes));
    const std::uint64_t bits = type.narrow_bits != 0 ? type.narrow_bits : type.stored->width * 8;
    const std::uint64_t size = (count * bits + 7) / 8;

    const auto from = [&](auto& source, std::uint64_t offset, std::uint64_t available) {
      if (available != size)
        fail<format_error>({type.name, sizes, " takes ", size, " bytes, but it has ", available});
      if (bits >= 8) return io::read_tensor(source, offset, *type.stored, dense(sizes));
      return unpacked(io::read_text(source, offset, size), type, sizes);
    };
    if (given.is_external) {
      const external_part part = locate_external(given.external, size);
      const io::input_file source(part.path);
      const std::string key = join({part.offset, " ", type.name, sizes});
      external_file& known = external_files_[part.path];
      if (const auto same = known.tensors.find(key); same != known.tensors.end()) return same->second;
      if (part.offset > source.size() || size > source.size() - part.offset)
        fail<format_error>({"its data ends past the end of \"", io::utf8_of(part.path.filename()), "\""});
      known.bytes_read += size;
      if (known.bytes_read > source.size()) fail<format_error>({"its data overlaps that of another tensor"});
      return known.tensors[key] = from(source, part.offset, part.length);
    }
    if (given.raw) {
      const auto offset = static_cast<std::uint64_t>(given.raw->data() - bytes().data());
      return from(file_, offset, given.raw->size());
    }
    const memory_source listed{given.listed_bytes(*type.stored)};
    return from(listed, 0, listed.size());
  }

 private:
  struct tensor_fields {
    std::vector<std::int64_t> dims, integers;
    std::vector<float> floats;
    std::vector<double> doubles;
    std::optional<std::string_view> raw;
    std::map<std::string_view, std::string_view> external;
    std::int64_t type = 0;
    bool is_external = false;

    explicit tensor_fields(std::string_view message) {
      for_each_field(message, [&](const proto_field& field) {
        switch (field.number) {
          case 1: return field.append_to(dims);
          case 2: return void(type = field.integer());
          case 3: fail<format_error>({"it is one segment of a tensor, which dyn cannot join"});
          case 4: return field.append_to(floats);
          case 5:
          case 7: return field.append_to(integers);
          case 9: return void(raw = field.bytes());
          case 10: return field.append_to(doubles);
          case 13: return void(external[bytes_in(field.bytes(), 1)] = bytes_in(field.bytes(), 2));
          case 14: return void(is_external = field.integer() == 1);
          default: return;
        }
      });
    }

    /// The listed elements as `raw` would hold them. Those of 16 bits or fewer are listed as their bits.
    std::string listed_bytes(const io::stored_type& stored) const {
      if (stored.width == 4 && stored.type == dtype::float32)
        return {reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float)};
      if (stored.type == dtype::float64)
        return {reinterpret_cast<const char*>(doubles.data()), doubles.size() * sizeof(double)};
      std::string low_bytes;
      for (const std::int64_t& each : integers)
        low_bytes.append(reinterpret_cast<const char*>(&each), stored.width);
      return low_bytes;
    }
  };

  /// Bytes that are read as a file's are.
  struct memory_source {
    std::string held;

    std::uint64_t size() const { return held.size(); }
    void read(std::uint64_t offset, std::span<std::byte> into) const {
      held.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
    }
  };

  struct external_part {
    std::filesystem::path path;
    std::uint64_t offset, length;
  };
  /// Tensors may be tied, but cannot otherwise share bytes, so a file's size bounds the memory that they
  /// take.
  struct external_file {
    std::uint64_t bytes_read = 0;
    std::map<std::string, any_tensor> tensors;
  };

  static const io::input_file& checked(const io::input_file& file) {
    if (file.size() == 0) fail<format_error>({"it is empty"});
    io::refuse_other_formats(io::read_text(file, 0, 64), "export the model with torch.onnx.export");
    if (file.size() > max_onnx_file_bytes)
      fail<format_error>({"it has ", file.size(), " bytes, but the limit is ", max_onnx_file_bytes,
                          "; save its weights as external data"});
    return file;  // NOLINT(bugprone-return-const-ref-from-parameter): it is a member
  }

  /// One element to a byte, from several, of which the first is in the lowest bits.
  static any_tensor unpacked(const std::string& packed, const element_type& type, const extents& sizes) {
    ref<tensor_data> made = allocate_tensor(type.stored->type, dense(sizes));
    const auto bits = static_cast<std::size_t>(type.narrow_bits);
    const unsigned sign = type.stored->type == dtype::int8 ? 1U << (bits - 1) : 0;
    std::byte* const elements = made->first_element();
    for (std::size_t k = 0, count = static_cast<std::size_t>(volume(sizes)); k < count; ++k) {
      const unsigned code =
          static_cast<unsigned char>(packed[k * bits / 8]) >> k * bits % 8 & ((1U << bits) - 1);
      elements[k] = static_cast<std::byte>((code ^ sign) - sign);
    }
    return access::wrap<any_tensor>(std::move(made));
  }

  external_part locate_external(std::map<std::string_view, std::string_view> entries,
                                std::uint64_t size) const {
    const auto number = [&](std::string_view key, std::uint64_t otherwise) {
      if (!entries.contains(key)) return otherwise;
      const std::string_view digits = entries[key];
      const auto [last, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), otherwise);
      if (problem != std::errc() || last != digits.data() + digits.size())
        fail<format_error>({"its ", key, " is \"", io::excerpt(digits), "\", which is not a number"});
      return otherwise;
    };
    return {path_within_folder(entries["location"]), number("offset", 0), number("length", size)};
  }

  /// A link may lead only to the model's folder, or to the one that the model's own link leads to, as both do
  /// in Hugging Face's cache.
  std::filesystem::path path_within_folder(std::string_view location) const {
    namespace fs = std::filesystem;
    const auto refuse = [&](std::string_view why) {
      fail<format_error>({"its external data \"", io::excerpt(location), "\" ", why});
    };
    // MinGW's `fs::canonical` does not follow links.
    const auto real_path = [&](const fs::path& path) -> fs::path {
      std::error_code problem;
      const fs::path real = fs::canonical(path, problem);
      if (problem) refuse(join({"cannot be found beside the model: ", problem.message()}));
      return system::real_name(real.c_str());
    };
    const fs::path named = io::path_from_utf8(location).lexically_normal();
    if (location.find('\0') != std::string_view::npos || !io::stays_in_folder(io::utf8_of(named)))
      refuse("is not within the model's folder");
    const fs::path folder = real_path(path_.has_parent_path() ? path_.parent_path() : ".");
    fs::path real = real_path(path_.parent_path() / named);
    const bool is_inside =
        std::mismatch(folder.begin(), folder.end(), real.begin(), real.end()).first == folder.end();
    if (!is_inside && real.parent_path() != real_path(path_).parent_path())
      refuse("is a link that leads out of the model's folder");
    return real;
  }

  std::filesystem::path path_;
  io::input_file file_;
  io::file_mapping mapping_;
  std::map<std::filesystem::path, external_file> external_files_;
};

}  // namespace dyn::detail::onnx
