// Machines that lack a part of CUDA. `run` starts each of these cases with the libraries that its name says.
#include "support.hpp"

namespace {

using namespace expect;

void check_only_the_cpu_is_left(words wanted) {
  CHECK(throws<dyn::device_error>([] { dyn::device("cuda"); }, wanted));
  CHECK(dyn::devices() == std::vector{dyn::device()});
  CHECK(dyn::best_device() == dyn::device());
}

TEST_CASE("on no_driver: the error names the driver") {
  check_only_the_cpu_is_left({"driver is not installed", "libcuda.so.1"});
}

TEST_CASE_FIXTURE(leaving_nothing, "on no_nvrtc: the error names NVRTC and the way to find it") {
  check_only_the_cpu_is_left({"NVRTC is not installed", "libnvrtc.so.", "LD_LIBRARY_PATH"});
}

TEST_CASE_FIXTURE(on_double, "on no_libraries: products and convolutions are generated") {
  const floats a = dyn::to(small_numbers({128, 128}), "cuda"),
               x = dyn::to(small_numbers({2, 2, 3, 3}), "cuda");
  CHECK(floats(matmul(a, a)).shape() == dyn::shape{128, 128});
  CHECK(floats(conv2d(x, x)).shape() == dyn::shape{2, 2, 1, 1});
  CHECK(calls("cuLaunchKernel") >= 2);
  CHECK(calls("cublasLtCreate") + calls("cudnnCreate") == 0);
}

TEST_CASE("on toolkit_alone: NVIDIA's own libraries have every function that dyn looks up") {
  CHECK_MESSAGE(cuda::loader->library.problem().empty(), cuda::loader->library.problem());
  CHECK_MESSAGE(cuda::nvrtc->library.problem().empty(), cuda::nvrtc->library.problem());
  CHECK_MESSAGE(cuda::cublas->library.problem().empty(), cuda::cublas->library.problem());
#ifdef CUDNN_MAJOR
  CHECK_MESSAGE(cuda::cudnn->library.problem().empty(), cuda::cudnn->library.problem());
#endif
}

// Descriptors need no GPU. Choosing an algorithm does, so here that step declines.
TEST_CASE("on toolkit_alone: NVIDIA's own libraries accept dyn's descriptors") {
  static bool was_asked = false;
  cuda::cublas->cublasLtMatmulAlgoGetHeuristic = [](auto...) {
    was_asked = true;
    return CUBLAS_STATUS_NOT_SUPPORTED;
  };
  for (const std::optional<dyn::dtype> rounded_to : {std::optional<dyn::dtype>(), {dyn::dtype::half}}) {
    const gpu::library_array matrices{dyn::dtype::float32, {3, 8, 8, 1}, {64, 8, 1, 0}, 16};
    CHECK(cuda::cublas_product::plan(nullptr, {matrices, matrices, matrices, rounded_to}) == nullptr);
    CHECK(std::exchange(was_asked, false));
#ifdef CUDNN_MAJOR
    cuda::cudnn->cudnnGetConvolutionForwardAlgorithm_v7 = [](auto...) {
      was_asked = true;
      return CUDNN_STATUS_NOT_SUPPORTED;
    };
    const gpu::library_array images{dyn::dtype::float32, {4, 4, 3, 3}, {36, 9, 3, 1}, 16};
    CHECK(cuda::cudnn_convolution::plan(nullptr, {.input = images,
                                                  .weight = images,
                                                  .output = images,
                                                  .padding = {1, 1},
                                                  .rounded_to = rounded_to}) == nullptr);
    CHECK(std::exchange(was_asked, false));
#endif
  }
}

TEST_CASE("on toolkit_alone: the toolkit's stub is not taken for a driver") {
  check_only_the_cpu_is_left({"driver is not installed", "stub"});
}

}  // namespace
