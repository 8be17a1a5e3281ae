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
  bool is_undoable = false;  // it is an `undoable_history`

  /// Applies the op, and gives `result` its history. It is called on the history of one of the operands.
  virtual void track(const op_info& op, span<const operand> operands, span<const sym_int> attributes,
                     std::source_location where, tensor_handle& result) = 0;
  virtual bool is_leaf() const = 0;
  static void destroy(history* unused) { DYN_VIRTUAL(unused, history::release)(); }

 protected:
  virtual void release() = 0;
  ~history() = default;
};

/// What a variable holds in place of its history, after an assignment that a failed graph would undo. The
/// tape cannot reach the variable itself, but it can change what this stands for.
struct undoable_history final : history {
  undoable_history() { is_undoable = true; }

  ref<history> current;  // null if the variable is untracked; never an `undoable_history`
  ref<history> before;   // the variable's old history, until the graph has run

 private:
  void track(const op_info& op, span<const operand> operands, span<const sym_int> attributes,
             std::source_location where, tensor_handle& result) override {
    DYN_VIRTUAL(current.get(), history::track)(op, operands, attributes, where, result);
  }
  bool is_leaf() const override { return current && DYN_VIRTUAL(current.get(), history::is_leaf)(); }
  void release() override { delete this; }
};

/// The op or leaf that `past` is or stands for, or null.
inline history* actual(history* past) {
  return past != nullptr && past->is_undoable ? static_cast<undoable_history*>(past)->current.get() : past;
}

/// A reference to a history that looks through an `undoable_history`.
class history_ref : public ref<history> {
 public:
  history_ref() = default;
  history_ref(ref<history> past) : ref(std::move(past)) {}  // NOLINT(google-explicit-constructor)

  history* get() const { return actual(held()); }
  history* operator->() const { return get(); }
  explicit operator bool() const { return get() != nullptr; }
  /// What it refers to, without looking through it.
  history* held() const { return ref::get(); }
};

/// The history is not part of `tensor_data`, so that an op can save its own result without a cycle.
struct tensor_handle {
  ref<tensor_data> data;
  history_ref past;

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
    if (data || past.held() != nullptr) clear();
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

/// Changes an `any_tensor`'s handle. This is undone if an earlier op fails when its graph runs. Unlike
/// `assign`, it is not undone if the graph runs out of memory.
void assign_erased(tensor_handle& handle, tensor_handle&& value);

}  // namespace dyn::detail
