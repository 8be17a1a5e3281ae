// The buffers that tensors share, and the record that a tensor handle points to.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <dyn/core/layout.hpp>
#include <dyn/core/pool.hpp>
#include <dyn/core/ref.hpp>
#include <new>
#include <utility>

namespace dyn::detail {

/// Buffers start on a cache line, which is also the widest packet.
inline constexpr std::size_t buffer_alignment = 64;

/// A function keeps a buffer of this size or more only while its calls need it.
inline constexpr std::size_t large_buffer_bytes = std::size_t{4} << 20;

struct packed_copy;

/// Keeps memory that the library did not allocate, until the buffer over it is destroyed.
struct memory_owner {
  virtual ~memory_owner() = default;
  /// These bytes may not be read for a long time. They must keep their values.
  virtual void release_pages(const std::byte* /*first*/, const std::byte* /*last*/) const {}
  /// For a lost buffer: throws an error that says why `op` cannot have the elements, if it knows why.
  virtual void refuse_use(std::string_view /*op*/) const {}
};

/// A buffer that tensors share.
struct storage {
  enum class ownership : std::uint8_t {
    owned,     // the library's own elements, which their only holder may overwrite
    mapped,    // part of a file, which is never written
    borrowed,  // the user's memory, for as long as the user says
    lent,      // an argument's memory, until the compiled call ends
    lost,      // was lent, and could not be copied when the call ended
  };

  std::atomic<std::int64_t> refs{1};
  std::byte* data = nullptr;
  std::size_t capacity = 0;  // in bytes. For the user's memory it is 0 unless the elements have no gaps
  ownership kind = ownership::owned;
  std::uint8_t drops = 0;             // how often a write has dropped packed copies
  std::atomic<bool> exported{false};  // another library has had its address, and may write there
  device_id device = 0;           // on any other than the CPU, `data` is null and `owner` holds the memory
  std::uint16_t block_bytes = 0;  // the size to give back to `block_pool`
  bool was_needed = true;         // since the last `give_back_if_unneeded`
  /// The object that owns borrowed memory, if that is known. Its bytes change when it moves or frees that.
  span<const std::byte> container;
  ref<storage> keeper;            // holds the elements of a recycled result, or of a loan that has ended
  memory_owner* owner = nullptr;  // deleted with the buffer
  /// Since the last write: the views that products have read, and their copies. See packed.hpp.
  std::atomic<std::uint32_t> uses[4] = {};
  std::atomic<packed_copy*> packed{nullptr};

  /// The only holder must call this before it changes elements that an op may have read.
  void before_write() {
    exported.store(false, std::memory_order_relaxed);  // the other library would be a holder too
    if (uses[0].load(std::memory_order_relaxed) != 0) forget_uses();
  }
  void forget_uses();
  /// For a buffer that is kept between calls: whether it can hold `bytes` now.
  bool can_be_reused(std::size_t bytes) {
    if (holders(*this) != 1 || capacity < bytes) return false;
    was_needed = was_needed || bytes >= capacity / 2;
    return true;
  }

  static ref<storage> allocate(std::size_t bytes);
  /// For elements that lie far apart. Memory that is never touched is never taken from the system.
  static ref<storage> allocate_sparse(std::size_t bytes);
  static ref<storage> wrap(const void* data, ownership kind);
  static void destroy(storage* buffer);
};

/// Drops the buffers that have not been needed since the last call of this, if together they are large.
inline void give_back_if_unneeded(span<ref<storage>> buffers) {
  std::size_t unneeded = 0;
  for (const ref<storage>& kept : buffers) unneeded += kept && !kept->was_needed ? kept->capacity : 0;
  for (ref<storage>& kept : buffers) {
    if (kept && !std::exchange(kept->was_needed, false) && unneeded >= large_buffer_bytes) kept = {};
  }
}

/// Lets the system take back the whole pages within scratch memory. Their contents are lost.
void discard_pages(std::byte* first, std::byte* last);

class tape;

[[noreturn]] void refuse_device_memory();

/// What a tensor handle points to. It never changes once its elements exist.
struct tensor_data {
  std::atomic<std::int64_t> refs{1};
  /// The tape that will compute the elements, or null.
  std::atomic<tape*> pending{nullptr};
  id node = none;  // its place on that tape
  dtype type = dtype::float32;
  bool lost = false;     // the graph that was to compute it failed
  device_id device = 0;  // where the elements are, or will be
  /// Identifies the C++ type that fixes the sizes, where one does.
  const void* fixed_sizes = nullptr;
  layout view;
  ref<storage> buffer;
  /// A copy on the device of a compiled function that has captured it. See trace/placement.hpp.
  ref<tensor_data> mirror;

  static void destroy(tensor_data* data) { delete data; }
  static void* operator new(std::size_t bytes) { return small_blocks.take(bytes); }
  static void operator delete(void* block) { small_blocks.give(block, sizeof(tensor_data)); }

  /// These two throw if the elements are on a device.
  array_ref elements() const {
    if (device != 0) refuse_device_memory();
    return locate(buffer ? buffer->data : nullptr, type, view);
  }
  std::byte* first_element() const {
    if (device != 0) refuse_device_memory();
    return host_address();
  }
  /// The first element, or null if there is none on the host.
  std::byte* host_address() const {
    return buffer && buffer->data != nullptr
               ? buffer->data + symbol::word(view.offset) * static_cast<std::int64_t>(element_size(type))
               : nullptr;
  }
  bool is_lost() const { return lost || (buffer && buffer->kind == storage::ownership::lost); }
  bool is_lent() const { return buffer && buffer->kind == storage::ownership::lent; }
  /// False only for some mapped files.
  bool is_aligned() const {
    return reinterpret_cast<std::uintptr_t>(host_address()) % element_size(type) == 0;
  }
  bool is_exported() const { return buffer && buffer->exported.load(std::memory_order_relaxed); }
  /// Whether anything but the library can change the elements.
  bool is_foreign() const {
    return buffer && (buffer->kind >= storage::ownership::borrowed || is_exported());
  }
  /// Whether the user can change the elements at any time. That is false for an argument of a compiled call:
  /// the body sees the elements as they were when the call began.
  bool is_borrowed() const {
    return is_exported() || (buffer && buffer->kind == storage::ownership::borrowed && !buffer->keeper);
  }
  /// Whether the holder of the one reference may overwrite the elements.
  bool is_exclusive() const {
    return holders(*this) == 1 && buffer && holders(*buffer) == 1 &&
           buffer->kind == storage::ownership::owned;
  }
  /// `is_exclusive`, for a caller that will then overwrite the elements. It drops their packed copies.
  bool claim_for_writing() const {
    if (!is_exclusive()) return false;
    buffer->before_write();
    return true;
  }
};

ref<tensor_data> make_tensor(dtype type, const layout& view, ref<storage> buffer);
/// A tensor whose elements are not set yet. `view` must be dense.
ref<tensor_data> allocate_tensor(dtype type, const layout& view);
/// What a default-constructed tensor of this type holds: the shape [0].
tensor_data& empty_tensor(dtype type);

/// Scratch memory that grows on demand and is kept for the next call.
class workspace {
 public:
  /// Earlier contents are lost.
  std::byte* reserve(std::size_t bytes) {
    if (bytes == 0) return nullptr;
    if (!buffer_ || !buffer_->can_be_reused(bytes)) {
      // The slack spares a growing size a new buffer each call.
      const std::size_t slack = buffer_ || bytes < large_buffer_bytes / 16 ? bytes / 8 : 0;
      buffer_ = {};
      buffer_ = storage::allocate(bytes + slack);
    }
    return buffer_->data;
  }
  std::size_t capacity() const { return buffer_ ? buffer_->capacity : 0; }
  void give_back_if_unneeded() { detail::give_back_if_unneeded({&buffer_, 1}); }

 private:
  ref<storage> buffer_;
};

}  // namespace dyn::detail
