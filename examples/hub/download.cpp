// Downloads with libcurl, which follows the proxy variables by itself.
#include "download.hpp"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

namespace hub {
namespace {

constexpr long connect_seconds = 15, silent_seconds = 60;

/// Redraws one line on a terminal. A log gets a line for each quarter of a large file.
class progress {
 public:
  explicit progress(std::string title) : title_(std::move(title)) {}
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;
  ~progress() {
    if (on_terminal_ && shown_ >= 0) std::cerr << '\n';
  }

  /// `total` is negative if the server did not say.
  void show(std::int64_t done, std::int64_t total) {
    constexpr std::int64_t megabyte = 1'000'000;
    const bool is_large = total >= 4 * megabyte;
    const std::int64_t step = on_terminal_ ? done / megabyte + (done == total ? 1 : 0)
                              : is_large   ? 4 * done / total
                                           : 0;
    if (std::exchange(shown_, step) == step) return;
    std::string line = "Downloading " + title_;
    if (is_large) {
      line += ": " + std::to_string(100 * done / total) + "% of " + std::to_string(total / megabyte) + " MB";
    } else if (done >= 4 * megabyte) {
      line += ": " + std::to_string(done / megabyte) + " MB";
    }
    // A line that wrapped could not be redrawn, so wrapping is off while it is written.
    std::cerr << (on_terminal_ ? "\r\x1b[?7l" + line + "\x1b[K\x1b[?7h" : line + '\n');
  }

 private:
  std::string title_;
  std::int64_t shown_ = -1;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
};

/// A file that has a temporary name until it is complete, so that a run that is killed leaves nothing that
/// looks whole.
class partial_file {
 public:
  explicit partial_file(const std::filesystem::path& destination)
      : destination_(destination),
        path_(destination.string() + ".part"),
        file_(std::fopen(path_.c_str(), "wb")) {
    if (file_ == nullptr) fail(errno);
  }
  partial_file(const partial_file&) = delete;
  partial_file& operator=(const partial_file&) = delete;
  ~partial_file() {
    std::fclose(file_);
    std::remove(path_.c_str());
  }

  bool append(const char* bytes, std::size_t count) {
    if (std::fwrite(bytes, 1, count, file_) != count) error_ = errno;
    return error_ == 0;
  }

  void check() const {
    if (error_ != 0) fail(error_);
  }

  void finish() {
    if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) fail(errno);
    std::filesystem::rename(path_, destination_);
  }

 private:
  [[noreturn]] void fail(int error) const {
    throw std::system_error(error, std::generic_category(), "cannot write " + destination_.string());
  }

  std::filesystem::path destination_, path_;
  std::FILE* file_;
  int error_ = 0;
};

struct transfer {
  CURL* curl;
  partial_file file;
  progress meter;
  std::int64_t received = 0;
};

std::size_t receive(char* bytes, std::size_t /*one*/, std::size_t count, void* target) {
  transfer& job = *static_cast<transfer*>(target);
  curl_off_t total = -1;
  curl_easy_getinfo(job.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
  job.meter.show(job.received += static_cast<std::int64_t>(count), total);
  return job.file.append(bytes, count) ? count : 0;
}

/// The curl program and Python's clients read these variables, but libcurl does not.
void trust_configured_authorities(CURL* curl) {
  for (const char* const name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    const std::string file = environment_variable(name);
    if (!file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  }
  const std::string folder = environment_variable("SSL_CERT_DIR");
  if (!folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

long download(const std::string& url, const std::filesystem::path& destination, const std::string& title) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* const curl = owner.get();
  if (curl == nullptr) throw std::runtime_error("libcurl could not start");
  transfer job{curl, partial_file(destination), progress(title)};
  std::array<char, CURL_ERROR_SIZE> reason{};
  const long patience = std::strtol(environment_variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);

  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "dyn-examples");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, connect_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience > 0 ? patience : silent_seconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &job);
  trust_configured_authorities(curl);

  const CURLcode outcome = curl_easy_perform(curl);
  job.file.check();
  if (outcome != CURLE_OK && outcome != CURLE_HTTP_RETURNED_ERROR) {
    throw network_error(reason[0] != 0 ? reason.data() : curl_easy_strerror(outcome));
  }
  long status = 0;
  const char* type = nullptr;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
  if (status != http_ok) return status;
  if (type != nullptr && std::string_view(type).starts_with("text/html")) {
    throw network_error("a web page came in its place, as from a network that wants you to sign in");
  }
  job.file.finish();
  return status;
}

}  // namespace hub
