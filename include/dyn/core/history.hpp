// What a tensor handle holds: its elements, and how they were computed if gradients are wanted.
#pragma once

#include <dyn/core/storage.hpp>
#include <source_location>

namespace dyn::detail {

struct op_info;
struct operand;
struct tensor_handle;

/// The op or leaf behind a tracked tensor. All of autograd is reached through this base, so a program that
/// makes no leaf compiles none of it.
class history {
 public:
  std::atomic<std::int64_t> refs{1};

  /// Applies the op, and gives `result` its history. This is the history of one of the operands.
  virtual void track(const op_info& op, span<const operand> operands, span<const sym_int> attributes,
                     std::source_location where, tensor_handle& result) = 0;
  virtual bool is_leaf() const = 0;
  /// Called on the history of `value`, which is about to replace `old` in an assignment that a failure of the
  /// graph would undo. `alias` is that assignment's place on the tape.
  virtual void prepare_undo(const tensor_handle& old, tensor_handle& value, std::size_t alias) = 0;
  static void destroy(history* unused) { DYN_VIRTUAL(unused, history::release)(); }

 protected:
  virtual void release() = 0;
  ~history() = default;
};

/// The history is not part of `tensor_data`, so that an op can save its own result without a cycle.
struct tensor_handle {
  ref<tensor_data> data;
  ref<history> past;

  tensor_handle() = default;
  tensor_handle(ref<tensor_data> elements, ref<history> tracked = {})  // NOLINT(google-explicit-constructor)
      : data(std::move(elements)), past(std::move(tracked)) {}
  tensor_handle(const tensor_handle&) = default;
  // A handle is often moved just after its halves were stored. Reading both at once would wait for those
  // stores.
  tensor_handle(tensor_handle&& other) noexcept
      : data(std::move(other.data)), past(ref<history>::adopt(in_register(other.past.release()))) {}
  tensor_handle& operator=(const tensor_handle&) = default;
  tensor_handle& operator=(tensor_handle&&) noexcept = default;
  // User code holds many handles, so each costs a test and one call. `data` may have been moved out alone.
  ~tensor_handle() {
    if (data || past) clear();
    static_cast<void>(data.release());
    static_cast<void>(past.release());
  }
  [[gnu::noinline]] void clear() {
    past = {};
    data = {};
  }

 private:
  static history* in_register(history* pointer) {
    asm("" : "+r"(pointer));
    return pointer;
  }
};

}  // namespace dyn::detail
