// CUDA tensors cross DLPack without a copy, and each side's queued work ends before the other has the memory.
#include <dyn/dlpack.hpp>
#include <numeric>

#include "support.hpp"

namespace {

using namespace expect;

/// Another library, with a stream and an array of its own on the device "cuda:1".
struct other_library : on_double {
  other_library() {
    std::iota(values.begin(), values.end(), 0.0F);
    const cuda::context::scope current(context);
    cuMemAlloc(&memory, sizeof values);
    cuMemcpyHtoDAsync(memory, values.data(), sizeof values, context.stream());
  }
  ~other_library() {
    context.clean_up_when_idle([&] { cuMemFree(memory); });
  }

  DLManagedTensor* offer(std::int64_t size, std::int64_t its_stride = 1, std::uint64_t byte_offset = 0) {
    shape = size;
    stride = its_stride;
    managed = {{std::bit_cast<void*>(memory),
                {kDLCUDA, fake::sm_90},
                1,
                {kDLFloat, 32, 1},
                &shape,
                &stride,
                byte_offset},
               this,
               [](DLManagedTensor* self) {
                 ++static_cast<other_library*>(self->manager_ctx)->deletions;
                 CHECK(fake::queued_work() == 0);
               }};
    return &managed;
  }

  /// Queues a write of 100 to the first element.
  void write_to(const DLManagedTensor* view) const {
    static constexpr float hundred = 100;
    const cuda::context::scope current(context);
    cuMemcpyHtoDAsync(std::bit_cast<CUdeviceptr>(view->dl_tensor.data), &hundred, sizeof hundred,
                      context.stream());
  }

  cuda::context context{fake::sm_90};
  std::array<float, 1 << 15> values{};
  CUdeviceptr memory = 0;
  std::int64_t shape = 0, stride = 0;
  DLManagedTensor managed{};
  int deletions = 0;
};

CUdeviceptr address_of(const dyn::any_tensor& t) {
  const gpu::device_array array = gpu::array_of(dyn::detail::access::data(t));
  return array.word + array.offset * sizeof(float);
}

TEST_CASE_FIXTURE(other_library,
                  "dlpack: an import waits for its producer, and is given back after dyn's reads") {
  floats t = dyn::from_dlpack(offer(3, 1, 8)).as<float>();
  CHECK(t.device() == dyn::device("cuda:1"));
  CHECK(address_of(t) == memory + 8);
  CHECK(holds(t, {2, 3, 4}));
  t += 1;
  CHECK(deletions == 1);
  CHECK(address_of(t) != memory + 8);
  CHECK(fake::seen.launches.size() == 1);
}

TEST_CASE_FIXTURE(other_library,
                  "dlpack: an import is an aligned base and an offset, for a stride of either sign") {
  const auto starts_at = [&](DLManagedTensor* given) {
    const gpu::device_array array = gpu::array_of(dyn::detail::access::data(dyn::from_dlpack(given)));
    return std::vector<std::int64_t>{static_cast<std::int64_t>(array.word - memory), array.offset,
                                     array.capacity};
  };
  CHECK(starts_at(offer(4, 1, 260)) == std::vector<std::int64_t>{256, 1, 5});
  CHECK(starts_at(offer(4, -1, 260)) == std::vector<std::int64_t>{0, 65, 66});

  const auto is_read_as_vectors = [&](std::uint64_t byte_offset) {
    fake::seen.sources.clear();
    const floats t = dyn::from_dlpack(offer(1 << 14, 1, byte_offset)).as<float>(), result = maximum(t, t);
    return was_compiled("_vector in");
  };
  CHECK_FALSE(is_read_as_vectors(4));
  CHECK(is_read_as_vectors(16));
}

TEST_CASE_FIXTURE(other_library,
                  "dlpack: an empty import is on its device, and one in a compiled body is copied") {
  CHECK(dyn::from_dlpack(offer(2)).numel() == 2);
  CHECK(dyn::from_dlpack(offer(0)).device() == dyn::device("cuda:1"));
  const auto f = dyn::compile([&]() -> floats { return dyn::from_dlpack(offer(3)).as<float>(); });
  const floats kept = f();
  CHECK(deletions == 3);
  CHECK(address_of(kept) != memory);
  CHECK(f.stats().bytes_copied == 12);
}

TEST_CASE_FIXTURE(other_library, "dlpack: a refused CUDA tensor is left for its producer to delete") {
  const auto refused = [&](DLManagedTensor* given, words wanted) {
    return throws<dyn::device_error>([&] { dyn::from_dlpack(given); }, wanted);
  };
  CHECK(refused(offer(2, 1, 2), {"not aligned", "4 bytes"}));
  fake::wanted.failure = {"cuCtxSynchronize", CUDA_ERROR_ILLEGAL_ADDRESS};
  CHECK(refused(offer(2), {"CUDA_ERROR_ILLEGAL_ADDRESS"}));
  managed.dl_tensor.device.device_id = 9;
  CHECK(refused(&managed, {"no device \"cuda:9\""}));
  managed.dl_tensor.device.device_id = -1;
  CHECK(refused(&managed, {"no CUDA device -1"}));
  managed.dl_tensor.device = {kDLOpenCL, 0};
  CHECK(refused(&managed, {"device of type 4", "move it to the CPU"}));

  const dyn::detail::scoped_value without_the_header(dyn::detail::device_kinds[0], {"cuda"});
  CHECK(refused(offer(2), {"include <dyn/cuda.hpp>"}));
  CHECK(deletions == 0);
}

TEST_CASE_FIXTURE(other_library,
                  "dlpack: an export waits for dyn's work, and its deleter for the receiver's") {
  floats t = narrow(dyn::to(floats{1, 2, 3}, "cuda:1"), 0, 1, 2);
  const CUdeviceptr address = address_of(t);
  const std::size_t others_work = 1;
  DLManagedTensor* const view = dyn::to_dlpack(t);
  CHECK(fake::queued_work() == others_work);
  CHECK((view->dl_tensor.device.device_type == kDLCUDA && view->dl_tensor.device.device_id == 1));
  CHECK(std::bit_cast<CUdeviceptr>(view->dl_tensor.data) == address);
  CHECK(view->dl_tensor.shape[0] == 2);
  write_to(view);
  view->deleter(view);
  CHECK(fake::queued_work() == 0);
  CHECK(holds(t, {100, 3}));

  DLManagedTensor* const again = dyn::to_dlpack(t);
  t += 1;
  CHECK(address_of(t) != address);
  CHECK(holds(dyn::from_dlpack(again), {100, 3}));
}

TEST_CASE_FIXTURE(other_library, "dlpack: a write reaches the exported variable, and no earlier holder") {
  floats x = dyn::to(floats{1, 2}, "cuda:1");
  const floats earlier = x;
  DLManagedTensor* const view = dyn::to_dlpack(x);
  CHECK(fake::seen.launches.size() == 1);  // the copy
  CHECK(std::bit_cast<CUdeviceptr>(view->dl_tensor.data) == address_of(x));
  const dyn::parameter<float> later = x;
  CHECK(address_of(later) != address_of(x));
  write_to(view);
  view->deleter(view);
  CHECK(values_of(x)[0] == 100);
  CHECK(holds(earlier, {1, 2}));
}

TEST_CASE_FIXTURE(on_double, "dlpack: a device that is not CUDA's cannot export") {
  const floats x = dyn::to(floats{1, 2}, "cuda");
  const dyn::detail::scoped_value as_opencl(gpu::context_of("", "cuda").hardware->facts.cuda_index, -1);
  CHECK(
      throws<dyn::device_error>([&] { static_cast<void>(dyn::to_dlpack(x)); }, {"cannot share", "dyn::to"}));
}

}  // namespace
