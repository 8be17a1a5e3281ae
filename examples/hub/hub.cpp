// Keeps downloaded models in ~/.cache/dyn/models/OWNER/NAME, as plain folders.
#include "hub.hpp"

#include <fcntl.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <string_view>
#include <system_error>

#include "../text/read_json.hpp"
#include "download.hpp"

namespace hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* absent_folder = ".absent";

/// Whether the name can stand as one part of a path and of a URL, unquoted.
bool is_plain_name(std::string_view name) {
  constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
  return !name.empty() && name[0] != '.' && name.find_first_not_of(allowed) == std::string_view::npos;
}

std::string full_name(const std::string& name) {
  if (name == "gpt2") return "openai-community/gpt2";
  if (name == "distilgpt2") return "distilbert/distilgpt2";
  if (std::error_code unknown; fs::exists(name, unknown)) {
    throw std::runtime_error(name +
                             " is a file; a model is the folder that holds config.json and the weights");
  }
  const std::size_t slash = name.find('/');
  if (slash != std::string::npos && is_plain_name(name.substr(0, slash)) &&
      is_plain_name(name.substr(slash + 1))) {
    return name;
  }
  throw std::runtime_error("'" + name +
                           "' is neither a folder nor a model's name, which has the form OWNER/NAME");
}

fs::path cache_folder() {
  if (const std::string chosen = environment_variable("DYN_MODEL_CACHE"); !chosen.empty()) return chosen;
  const std::string cache = environment_variable("XDG_CACHE_HOME"), home = environment_variable("HOME");
  if (cache.empty() && home.empty())
    throw std::runtime_error("set HOME or DYN_MODEL_CACHE, for the model's cache");
  return (cache.empty() ? fs::path(home) / ".cache" : fs::path(cache)) / "dyn" / "models";
}

std::string endpoint() {
  std::string url = environment_variable("HF_ENDPOINT");
  while (url.ends_with('/')) url.pop_back();
  return url.empty() ? "https://huggingface.co" : url;
}

bool is_told_to_stay_offline() {
  const std::string setting = environment_variable("HF_HUB_OFFLINE");
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "true", "yes", "on"},
                             [&](const char* yes) { return strcasecmp(setting.c_str(), yes) == 0; });
}

/// Makes a folder of the cache, and keeps other processes from downloading into it. A process's lock ends
/// with the process. A folder that stays empty, as that of a mistyped name does, is removed again.
class folder_lock {
 public:
  explicit folder_lock(fs::path within_cache) : part_(std::move(within_cache)) {
    // Whoever held the lock has removed its file, so another process may have locked a new one.
    for (lock(); !is_in_place(); lock()) close(descriptor_);
  }
  folder_lock(const folder_lock&) = delete;
  folder_lock& operator=(const folder_lock&) = delete;
  ~folder_lock() {
    unlink(file_.c_str());
    close(descriptor_);
    while (!part_.empty() && rmdir((cache_ / part_).c_str()) == 0) part_ = part_.parent_path();
  }

 private:
  void lock() {
    const fs::path folder = file_.parent_path();
    // The folder may be removed between the two steps.
    for (int attempts_left = 10;; --attempts_left) {
      std::error_code error;
      fs::create_directories(folder, error);
      descriptor_ = error ? -1 : open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
      if (descriptor_ >= 0) break;
      if (!error) error.assign(errno, std::generic_category());
      if (error == std::errc::no_such_file_or_directory && attempts_left > 0) continue;
      throw std::runtime_error("cannot write to " + folder.string() + ": " + error.message() +
                               "; set DYN_MODEL_CACHE to a writable folder");
    }
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    std::cerr << "Waiting for another download into " + folder.string() + '\n';
    flock(descriptor_, LOCK_EX);
  }
  bool is_in_place() const {
    struct stat held = {}, named = {};
    return fstat(descriptor_, &held) != 0 ||
           (stat(file_.c_str(), &named) == 0 && named.st_ino == held.st_ino);
  }

  fs::path part_;
  const fs::path cache_ = cache_folder(), file_ = cache_ / part_ / ".lock";
  int descriptor_ = -1;
};

}  // namespace

model::model(const std::string& folder_or_name) : folder_(folder_or_name) {
  // A folder that merely shares a short name, such as this example's own, is not what was meant.
  const bool is_short_name = folder_or_name == "gpt2" || folder_or_name == "distilgpt2";
  if (std::error_code unknown;
      !fs::is_directory(folder_, unknown) || (is_short_name && !exists(folder_ / "config.json"))) {
    name_ = full_name(folder_or_name);
    folder_ = cache_folder() / name_;
    if (!download_file("config.json")) {
      throw std::runtime_error("'" + name_ + "' is not a folder, and " + endpoint() +
                               " has no public model of that name. Check its spelling; download a private or "
                               "gated model yourself, and give its folder");
    }
  }
  const json_file config = read_json(folder_ / "config.json");
  type_ = config.has("architecture") ? "timm" : config.get<std::string>("model_type");
}

void model::require_type(const std::vector<std::string>& types) const {
  if (std::ranges::count(types, type_) > 0) return;
  std::string wanted;
  for (const std::string& type : types) wanted += (wanted.empty() ? "'" : " or '") + type + "'";
  throw std::runtime_error((name_.empty() ? folder_.string() : name_) + " is a model of the type '" + type_ +
                           "', but this program runs " + wanted);
}

bool model::download_file(const std::string& file) const {
  const fs::path path = folder_ / file;
  if (exists(path)) return true;
  const std::string cannot = "cannot download " + file + " of " + name_ + " from " + endpoint() + ": ";
  const std::string way_out =
      ". It is not in the cache yet. Run this again when you are online, or give a folder that holds the "
      "model";
  if (is_told_to_stay_offline()) throw std::runtime_error(cannot + "HF_HUB_OFFLINE is set" + way_out);
  const folder_lock lock((fs::path(name_) / file).parent_path());
  if (exists(path)) return true;
  long status = 0;
  try {
    status = download(endpoint() + "/" + name_ + "/resolve/main/" + file, path, name_ + "/" + file);
  } catch (const network_error& error) {
    throw std::runtime_error(cannot + error.what() + way_out);
  }
  // The hub does not tell a model that is private from one that does not exist.
  const bool is_unknown_model = type_.empty() && (status == 401 || status == 403);
  if (status == http_ok || status == 404 || is_unknown_model) return status == http_ok;
  throw std::runtime_error(cannot + "it answered with the HTTP status " + std::to_string(status));
}

bool model::fetch_if_present(const std::string& file) const {
  if (name_.empty()) return exists(folder_ / file);
  const fs::path mark = folder_ / absent_folder / file;
  if (exists(mark)) return exists(folder_ / file);
  if (download_file(file)) return true;
  fs::create_directories(mark.parent_path());
  std::ofstream(mark).close();
  return false;
}

void model::lacks(const std::string& what) const {
  // Forget which files were absent, since the model's owner may yet add them.
  fs::remove_all(folder_ / absent_folder);
  throw std::runtime_error(name_ + " on " + endpoint() + " has no " + what);
}

void model::fetch(const std::string& file) const {
  if (!download_file(file)) lacks(file);
}

void model::fetch_tokenizer() const {
  if (name_.empty() || fetch_if_present("tokenizer.json")) return;
  for (const char* const file : {"tokenizer_config.json", "added_tokens.json"}) fetch_if_present(file);
  if (type_ == "gpt2") fetch("merges.txt");
  fetch(type_ == "gpt2" ? "vocab.json" : "vocab.txt");
}

void model::fetch_weights() const {
  constexpr const char* index = "model.safetensors.index.json";
  if (name_.empty() || fetch_if_present("model.safetensors")) return;
  if (!fetch_if_present(index)) lacks("model.safetensors; other formats, such as pickles, are not read");
  const json_file shards = read_json(folder_ / index);
  for (const auto& [tensor, shard] : shards.object("weight_map").items()) {
    if (!shard.is_string() || !is_plain_name(shard.get<std::string>()))
      shards.refuse("weight_map/" + tensor, "should be a file in the same folder");
    fetch(shard.get<std::string>());
  }
}

fs::path onnx_file(const std::string& path_or_name) {
  fs::path path = path_or_name;
  if (std::error_code unknown; fs::exists(path, unknown)) return path;
  const std::vector<std::string> parts(path.begin(), path.end());
  if (parts.size() < 3 || !std::ranges::all_of(parts, is_plain_name)) {
    throw std::runtime_error("there is no file '" + path_or_name +
                             "', and a published one has the form OWNER/NAME/FILE");
  }
  model source;
  source.name_ = parts[0] + "/" + parts[1];
  source.folder_ = cache_folder() / source.name_;
  const std::string file = path.lexically_relative(source.name_).string();
  if (!source.download_file(file)) {
    throw std::runtime_error("there is no file '" + path_or_name + "', and " + endpoint() +
                             " has no public model " + source.name_ + " with a file " + file);
  }
  for (const char* const ending : {"_data", ".data"}) source.fetch_if_present(file + ending);
  return source.folder_ / file;
}

}  // namespace hub
