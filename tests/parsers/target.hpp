// What the fuzz targets share: a scratch folder, the verdict on one input, and a limit on processor time.
#pragma once

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <dyn/core/any_tensor.hpp>
#include <filesystem>
#include <string>
#include <string_view>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace parsers {

/// Aborts if the promise is broken, which makes libFuzzer keep the input.
inline void require(bool holds, std::string_view promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", std::string(promise).c_str());
  std::abort();
}

/// The folder that tests/parsers/run makes and removes.
inline const std::filesystem::path& scratch() {
  static const char* const folder = std::getenv("DYN_FUZZ_SCRATCH");
  require(folder != nullptr, "DYN_FUZZ_SCRATCH names a folder");
  static const std::filesystem::path path(folder);
  return path;
}

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::FILE* const file = std::fopen(path.c_str(), "wb");
  require(file != nullptr, "the scratch folder is writable");
  const bool is_whole = bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file) == 1;
  require(std::fclose(file) == 0 && is_whole, "the scratch folder has room");
}

inline std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// The text after one of libFuzzer's own mutations.
inline std::string mutated(std::string text, std::size_t most) {
  const std::size_t size = std::min(text.size(), most);
  text.resize(most);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, most));
  return text;
}

/// A row-major tensor of `value(0)`, `value(1)` and so on.
template <class Value>
dyn::any_tensor filled(dyn::dtype type, const dyn::shape& sizes, Value value) {
  using namespace dyn::detail;
  ref<tensor_data> made = allocate_tensor(type, dense(extents_of(sizes)));
  visit(type, [&]<class T>(T /*element*/) {
    T* const first = reinterpret_cast<T*>(made->first_element());
    for (std::int64_t k = 0, count = volume(made->view.sizes); k < count; ++k)
      first[k] = static_cast<T>(value(k));
  });
  return access::wrap<dyn::any_tensor>(std::move(made));
}

/// The type, the shape and every element in row-major order, read without any of dyn's loops.
inline std::string contents(const dyn::any_tensor& value) {
  const dyn::detail::array_ref array = dyn::detail::access::data(value).elements();
  const auto width = static_cast<std::int64_t>(dyn::element_size(array.type));
  std::string all = dyn::detail::join({array.type, dyn::detail::access::data(value).view.sizes});
  for (std::int64_t k = 0, count = value.numel(); k < count; ++k) {
    std::int64_t at = 0, rest = k;
    for (std::size_t d = array.sizes.size(); d-- > 0; rest /= array.sizes[d])
      at += rest % array.sizes[d] * array.strides[d];
    all.append(reinterpret_cast<const char*>(array.data + at * width), static_cast<std::size_t>(width));
  }
  return all;
}

inline double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// Runs `attempt`, which says whether the input was accepted. libFuzzer's own limits go by the clock, which
/// means little on a busy machine, so these count processor time.
template <class Attempt>
int judge(double longest_seconds, Attempt attempt) {
  static const char* seconds = std::getenv("DYN_FUZZ_SECONDS");
  static std::uint64_t tried = 0, accepted = 0;
  const double start = processor_seconds();
  ++tried;
  accepted += attempt() ? 1 : 0;
  const double now = processor_seconds();
  require(now - start < longest_seconds, "an input is dealt with quickly");
  if (seconds != nullptr && now >= std::strtod(seconds, nullptr)) {
    seconds = nullptr;
    std::fputs(dyn::detail::join({"accepted ", accepted, " of ", tried, " inputs\n"}).c_str(), stderr);
    std::raise(SIGUSR1);  // asks libFuzzer to finish
  }
  return 0;
}

}  // namespace parsers
