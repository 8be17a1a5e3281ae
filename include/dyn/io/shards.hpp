// A checkpoint in a folder: one safetensors file, or several and an index that says which holds each tensor.
#pragma once

#include <dyn/io/safetensors.hpp>
#include <set>

namespace dyn::detail::io {

/// The names that transformers looks for, in this order.
inline constexpr std::string_view single_file_name = "model.safetensors",
                                  index_file_name = "model.safetensors.index.json";

/// Whether anything has this name, even a broken link.
inline bool is_taken(const std::filesystem::path& path) { return system::is_taken(path.c_str()); }

inline bool is_index(const std::filesystem::path& path) { return path.extension() == ".json"; }

/// The file or index that a folder stands for. Any other path stands for itself.
inline std::filesystem::path checkpoint_at(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return path;
  for (const std::string_view name : {single_file_name, index_file_name}) {
    if (is_taken(path / name)) return path / name;
  }
  const bool has_pickle =
      is_taken(path / "pytorch_model.bin") || is_taken(path / "pytorch_model.bin.index.json");
  fail<format_error>({"the folder has no ", single_file_name, " or ", index_file_name,
                      has_pickle ? ", only a pickle; convert that with Python's safetensors package"
                                 : "; name a file in it"});
}

/// For each tensor, the name of its shard.
inline named_texts read_index(const std::filesystem::path& path) {
  const input_file file(path);
  refuse_other_formats(read_text(file, 0, 32), "convert it with Python's safetensors package");
  if (file.size() > max_header_bytes)
    fail<format_error>({"the index has ", file.size(), " bytes, but the limit is ", max_header_bytes});
  const json index = parse_json("the index", read_text(file, 0, file.size()));
  const std::optional<field> weight_map = field(index, "the index").find("weight_map");
  if (!weight_map) fail<format_error>({"it is not an index of shards: it has no \"weight_map\""});
  named_texts shard_of;
  for (const field& entry : weight_map->members()) {
    if (!stays_in_folder(entry.string())) entry.refuse({"the name of a file in the index's folder"});
    // With one spelling for each file, no index can have a shard read again and again.
    shard_of.emplace(entry.key(), utf8_of(path_from_utf8(entry.string()).lexically_normal()));
  }
  return shard_of;
}

inline std::set<std::string> shards_in(const named_texts& shard_of) {
  std::set<std::string> shards;
  for (const auto& [name, shard] : shard_of) shards.insert(shard);
  return shards;
}

/// Reads every shard of an index. As in transformers, a tensor that the index leaves out is loaded with its
/// shard.
inline named_tensors read_shards(const std::filesystem::path& index, file_access access) {
  const named_texts shard_of = read_index(index);
  named_tensors all;
  for (const std::string& shard : shards_in(shard_of)) {
    within({"the shard \"", excerpt(shard), "\""}, [&] {
      safetensors_reader file(index.parent_path() / path_from_utf8(shard));
      for (const auto& [name, entry] : file.entries) {
        if (const auto listed = shard_of.find(name); listed != shard_of.end() && listed->second != shard)
          continue;
        if (!all.emplace(name, file.read(name, access)).second)
          fail<format_error>(
              {"the tensor \"", excerpt(name), "\" is in another shard too, and not in the index"});
      }
    });
  }
  for (const auto& [name, shard] : shard_of) {
    if (!all.contains(name))
      fail<format_error>(
          {"the tensor \"", excerpt(name), "\" is not in its shard, \"", excerpt(shard), "\""});
  }
  return finish_loading(std::move(all));
}

inline named_texts read_first_shard_metadata(const std::filesystem::path& index) {
  const std::set<std::string> shards = shards_in(read_index(index));
  if (shards.empty()) return {};
  return within({"the shard \"", excerpt(*shards.begin()), "\""}, [&] {
    return safetensors_reader(index.parent_path() / path_from_utf8(*shards.begin())).metadata;
  });
}

/// Fills each shard in turn. A tensor past the limit has one to itself.
inline std::vector<named_tensors> split_into_shards(const named_tensors& all, std::uint64_t most_bytes) {
  std::vector<named_tensors> shards(1);
  std::uint64_t filled = 0;
  for (const auto& [name, value] : all) {
    const std::uint64_t bytes = byte_count(value.dtype(), access::data(value).view.sizes);
    if (!shards.back().empty() && filled + bytes > most_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back().emplace(name, value);
    filled += bytes;
  }
  return shards;
}

/// A shard's name: the usual one, unless a file has it. The old checkpoint must stay whole until the new one
/// is.
inline std::string free_shard_name(const std::filesystem::path& folder, std::size_t number,
                                   std::size_t count) {
  const auto padded = [](std::size_t n) {
    const std::string digits = join({n});
    return std::string(5 - std::min<std::size_t>(digits.size(), 5), '0') + digits;
  };
  const std::string stem = join({"model-", padded(number), "-of-", padded(count)});
  std::string name = stem + ".safetensors";
  for (std::size_t again = 1; is_taken(folder / name); ++again)
    name = join({stem, ".", again, ".safetensors"});
  return name;
}

/// The shards that a save replaces. A file that a save would not have named so is not ours to remove.
inline std::set<std::string> replaced_shards(const std::filesystem::path& index) {
  try {
    std::set<std::string> shards = shards_in(read_index(index));
    std::erase_if(shards, [&](const std::string& name) {
      return !name.starts_with("model-") || !name.ends_with(".safetensors") ||
             path_from_utf8(name).has_parent_path() || !is_taken(index.parent_path() / path_from_utf8(name));
    });
    return shards;
  } catch (const format_error&) {
    return {};
  }
}

/// Writes new shards, and then the index. If that fails, the shards are removed again.
inline void write_shards(const std::filesystem::path& folder, const std::vector<named_tensors>& shards,
                         const named_texts& metadata) {
  std::vector<std::filesystem::path> written;
  try {
    json index;
    std::uint64_t total = 0;
    for (const named_tensors& shard : shards) {
      const std::string file = free_shard_name(folder, written.size() + 1, shards.size());
      write_safetensors(written.emplace_back(folder / file), shard, metadata);
      for (const auto& [name, value] : shard) {
        index["weight_map"][name] = file;
        total += byte_count(value.dtype(), access::data(value).view.sizes);
      }
    }
    index["metadata"]["total_size"] = total;
    const std::string text = json_text(index, {.indent = 2}) + '\n';
    if (text.size() > max_header_bytes)
      fail<error>({"the index would take ", text.size(), " bytes, but the limit is ", max_header_bytes});
    replacement_file file(folder / index_file_name);
    file.write(std::as_bytes(std::span(text)));
    file.commit();
  } catch (...) {
    for (const std::filesystem::path& path : written) system::remove_file(path.c_str());
    throw;
  }
}

/// Replaces a folder's checkpoint. One rename or one removal takes it from the old one to the new one.
inline void write_checkpoint(const std::filesystem::path& folder, const named_tensors& all,
                             std::uint64_t most_bytes, named_texts metadata) {
  std::error_code problem;
  std::filesystem::create_directories(folder, problem);
  if (problem) fail<error>({problem.message()});
  metadata.emplace("format", "pt");  // transformers before 5 refuses a file without it
  const std::vector<named_tensors> shards = split_into_shards(all, most_bytes);
  // Each path is made first: running out of memory later would leave old files behind for good.
  std::vector<std::filesystem::path> old;
  for (const std::string& name : replaced_shards(folder / index_file_name))
    old.push_back(folder / path_from_utf8(name));
  const std::string_view other_form = shards.size() == 1 ? index_file_name : single_file_name;
  const std::filesystem::path other_file = folder / other_form;
  if (shards.size() == 1)
    write_safetensors(folder / single_file_name, all, metadata);
  else
    write_shards(folder, shards, metadata);
  std::filesystem::remove(other_file, problem);
  if (problem) fail<error>({"the old ", other_form, " cannot be removed: ", problem.message()});
  for (const std::filesystem::path& path : old) system::remove_file(path.c_str());
}

}  // namespace dyn::detail::io
