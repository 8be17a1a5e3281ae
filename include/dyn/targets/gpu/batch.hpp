// Commands that are made ready before any is submitted, so that a failure to compile or allocate changes
// nothing.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/targets/gpu/array.hpp>
#include <dyn/targets/gpu/kernel_cache.hpp>
#include <vector>

namespace dyn::detail::gpu {

/// One opened device: its driver, its memory and its kernels.
struct device_context {
  device_context(std::unique_ptr<driver> opened, device_id id)
      : hardware(std::move(opened)), number(id), memory(*hardware, id), kernels(*hardware) {}

  void upload(const device_array& to, const void* from, std::size_t bytes) const {
    if (bytes != 0) hardware->upload(to.word, byte_offset(to), from, bytes);
    this_thread.bytes_transferred += bytes;
  }

  void download(void* to, const device_array& from, std::size_t bytes) const {
    if (bytes != 0) hardware->download(to, from.word, byte_offset(from), bytes);
    this_thread.bytes_transferred += bytes;
  }

  const std::unique_ptr<driver> hardware;
  const device_id number;
  caching_allocator memory;
  kernel_cache kernels;

 private:
  static std::size_t byte_offset(const device_array& array) {
    return static_cast<std::size_t>(array.offset) * element_size(array.type);
  }
};

/// What one step has made for earlier calls, by a key that holds all that it depends on.
class step_cache {
 public:
  /// A step whose sizes keep changing starts afresh when it has this many.
  static constexpr std::size_t most_entries = 48;

  template <class T, class Make>
  std::shared_ptr<const T> get(span<const std::int64_t> key, Make make) {
    for (const entry& known : entries_) {
      if (std::equal(key.begin(), key.end(), known.key.begin(), known.key.end()))
        return std::static_pointer_cast<const T>(known.value);
    }
    std::shared_ptr<const T> fresh = make();
    if (entries_.size() == most_entries) entries_.clear();
    entries_.push_back({list<std::int64_t>(key), fresh});
    return fresh;
  }

 private:
  struct entry {
    list<std::int64_t> key;
    std::shared_ptr<const void> value;
  };
  std::vector<entry> entries_;
};

class batch {
 public:
  /// A dry run only finds out what would be launched: it compiles and allocates nothing.
  explicit batch(device_context& on, bool is_dry_run = false) : device(on), is_dry(is_dry_run) {}

  /// A dense array that the current step may use as it likes.
  device_array scratch(dtype type, const axis_values& sizes) {
    const strided view = row_major_over(sizes);
    if (is_dry) return {view, device_array::source::memory, type};
    const std::size_t bytes = static_cast<std::size_t>(view.count()) * element_size(type);
    std::size_t best = scratch_.size();
    for (std::size_t k = scratch_in_use_; k < scratch_.size(); ++k) {
      const std::size_t room = scratch_[k]->capacity;
      if (room >= bytes && (best == scratch_.size() || room < scratch_[best]->capacity)) best = k;
    }
    if (best == scratch_.size()) scratch_.push_back(device.memory.allocate(bytes));
    std::swap(scratch_[best], scratch_[scratch_in_use_]);
    return array_in(*scratch_[scratch_in_use_++], type, view);
  }
  device_array scratch(dtype type, std::int64_t count) { return scratch(type, axis_values(1, count)); }

  /// The next step may reuse the scratch arrays.
  void end_step() { scratch_in_use_ = 0; }

  /// Keeps something alive until the batch is done with.
  void hold(std::shared_ptr<const void> used) { held_.push_back(std::move(used)); }

  void add(command next, span<const std::uint64_t> arguments) {
    next.first_word = static_cast<id>(words_.size());
    next.word_count = static_cast<id>(arguments.size());
    words_.append(arguments);
    commands_.push_back(std::move(next));
  }

  std::size_t size() const { return commands_.size(); }

  void submit(std::size_t first, std::size_t last, std::unique_ptr<replay_state>* replay = nullptr) const {
    if (first != last) device.hardware->submit({{commands_.data() + first, last - first}, words_}, replay);
  }
  void submit() const { submit(0, size()); }

  device_context& device;
  const bool is_dry;

 private:
  std::vector<command> commands_;
  list<std::uint64_t> words_;
  std::vector<ref<storage>> scratch_;  // those in use come first
  std::size_t scratch_in_use_ = 0;
  std::vector<std::shared_ptr<const void>> held_;
};

}  // namespace dyn::detail::gpu
