// Copies of the user's memory, for ops that run after the body may have changed or freed it.
//
// A function takes them in a few calls, and compares each with its original afterwards. If the body has
// changed none, later calls read the memory in place.
#pragma once

#include <dyn/targets/cpu/loop.hpp>
#include <dyn/trace/budget.hpp>

namespace dyn::detail {

/// The elements of an array at one time, with the same strides unless those leave huge gaps.
struct snapshot {
  array_ref original, copy;
  ref<storage> home;  // of the copy

  /// Whether the original has changed since the copy. It is safe to ask even if the original was freed.
  bool is_stale() const;
};

class snapshot_store {
 public:
  /// While it lives, a graph that ends does not drop the snapshots: an op is about to record them.
  class in_use {
   public:
    explicit in_use(snapshot_store& store) : store_(store) { ++store_.users_; }
    in_use(const in_use&) = delete;
    in_use& operator=(const in_use&) = delete;
    ~in_use() { --store_.users_; }

   private:
    snapshot_store& store_;
  };

  /// Copies an argument until the call ends. `container` is the object that owns it, or empty.
  const snapshot& of_argument(const array_ref& array, span<const std::byte> container);
  /// The elements that a borrowed tensor has now. Reads share one copy for as long as those are unchanged.
  tensor_data& of(tensor_data& borrowed);
  /// Whether the copies that `of` has made for this graph take so much memory that it should run now.
  bool holds_too_much() const {
    return bytes_ >= budget::snapshot_bytes || outdated_bytes_ >= budget::wasted_bytes;
  }

  /// For a body that is known to write, nothing is compared at the end, and the copies count in `stats()`.
  void begin_call(bool is_known_to_write) {
    is_known_to_write_ = is_known_to_write;
    has_watched_ = has_seen_write_ = false;
    next_buffer_ = graphs_ = compared_bytes_ = 0;
  }
  /// Whether it holds any snapshot now.
  bool is_active() const { return !arguments_.empty() || !reads_.empty(); }
  /// Looks for a write that the body may undo before it ends.
  void compare_arguments_if_due();
  /// A graph is about to run, in the middle of the body.
  void end_graph();
  /// The body has ended, and `into` has yet to write anything. Returns whether all is known to be unchanged.
  bool compare_with_originals();
  void end_call() { arguments_.resize(0); }
  /// Whether this call has taken a snapshot, and whether the body has changed the original of one.
  bool has_watched() const { return has_watched_; }
  bool has_seen_write() const { return has_seen_write_; }

  /// Its buffers stay for the next call, which then allocates none, unless one of these drops them.
  void give_back_all() { buffers_.resize(0); }
  void give_back_unneeded();

 private:
  struct read {
    ref<tensor_data> source, copy;
    snapshot container;
    bool copies_whole_buffer = false;
  };

  ref<storage> find_room(std::size_t bytes, bool is_sparse);
  snapshot take(const array_ref& array);
  snapshot take_of_container(span<const std::byte> container);
  ref<tensor_data> copy_for(const tensor_data& borrowed, id number);
  void compare_arguments();
  void drop_reads();

  object_list<snapshot> arguments_;
  object_list<read> reads_;
  hash_index by_source_, by_buffer_;  // of `reads_`
  object_list<ref<storage>> buffers_;
  std::size_t next_buffer_ = 0;  // those before it are in use
  loop_runner copier_;
  std::size_t bytes_ = 0,
              outdated_bytes_ = 0;  // of those copies, and of the ones that newer ones have replaced
  std::size_t graphs_ = 0;          // so far in this call
  std::size_t compared_bytes_ = 0;  // so far in this call
  int users_ = 0;
  bool is_known_to_write_ = false, has_watched_ = false, has_seen_write_ = false;
};

/// Whether two arrays of one type and shape hold the same bits. `perhaps_freed` may be memory that the user
/// has given back, which counts as changed if it cannot be read.
bool same_elements(const array_ref& known, const array_ref& perhaps_freed);
/// `same_elements` for computed tensors, on any device.
bool same_elements(const tensor_data& known, const tensor_data& perhaps_freed);

/// The array without the repeats that a stride of 0 gives.
inline array_ref distinct_elements(array_ref array) {
  for (std::size_t d = 0; d < array.sizes.size(); ++d)
    array.sizes[d] = array.strides[d] == 0 && array.sizes[d] > 1 ? 1 : array.sizes[d];
  return array;
}

/// The size of an array's distinct elements, and of the memory from its first to its last.
std::size_t distinct_bytes(const array_ref& array);
inline std::size_t spanned_bytes(const array_ref& array) {
  const auto [first, last] = byte_range(array);
  return static_cast<std::size_t>(last - first);
}

}  // namespace dyn::detail
