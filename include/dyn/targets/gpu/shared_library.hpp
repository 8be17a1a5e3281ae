// Opens a vendor's library when it is first needed, so that a program links nothing and runs without it.
#pragma once

#include <dyn/core/errors.hpp>
#include <dyn/core/locks.hpp>
#include <dyn/system/libraries.hpp>
#include <dyn/system/process.hpp>

namespace dyn::detail::gpu {

/// A shared library, which stays loaded until the program ends.
class shared_library {
 public:
  explicit shared_library(std::string file)
      : file_(std::move(file)), handle_(system::load_library(file_.c_str())) {
    if (handle_ == nullptr) problem_ = system::loading_problem();
  }

  /// One of its functions. If that or the library is missing, it gives null, and `problem` says so.
  template <class Function>
  Function* find(const char* name) {
    void* const address = handle_ != nullptr ? system::find_function(handle_, name) : nullptr;
    if (address == nullptr && problem_.empty()) problem_ = join({file_, " is too old: it lacks ", name});
    return reinterpret_cast<Function*>(address);
  }

  /// Empty if the library and every function so far were found.
  const std::string& problem() const { return problem_; }

 private:
  std::string file_;
  void* handle_;
  std::string problem_;
};

/// Declares a member that points to the function of that name in the member `library`. A macro of the
/// vendor's may stand for a versioned name, which is the one that is looked up.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name that is being declared
#define DYN_IMPORT(name) decltype(&::name) name = library.find<decltype(::name)>(DYN_QUOTE(name))

/// No driver survives `fork`, so a child that used its parent's would hang or crash.
class process_guard {
 public:
  bool is_same_process() const { return system::process_id() == opened_in_; }

  void check(std::string_view api) const {
    if (is_same_process()) return;
    fail<device_error>({api,
                        " was started before this process was forked, and cannot be used in it; fork before "
                        "the first use of a device"});
  }

 private:
  int opened_in_ = system::process_id();
};

}  // namespace dyn::detail::gpu
