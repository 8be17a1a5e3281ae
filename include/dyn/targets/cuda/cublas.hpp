// Matrix products through cuBLASLt, where it is installed.
#pragma once

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <dyn/targets/cuda/commands.hpp>

namespace dyn::detail::cuda {

struct cublas_api {
  gpu::shared_library library{join({"libcublasLt.so.", CUBLAS_VER_MAJOR})};
  DYN_IMPORT(cublasLtCreate);
  DYN_IMPORT(cublasLtDestroy);
  DYN_IMPORT(cublasLtGetStatusName);
  DYN_IMPORT(cublasLtMatmulDescCreate);
  DYN_IMPORT(cublasLtMatmulDescSetAttribute);
  DYN_IMPORT(cublasLtMatmulDescDestroy);
  DYN_IMPORT(cublasLtMatrixLayoutCreate);
  DYN_IMPORT(cublasLtMatrixLayoutSetAttribute);
  DYN_IMPORT(cublasLtMatrixLayoutDestroy);
  DYN_IMPORT(cublasLtMatmulPreferenceCreate);
  DYN_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  DYN_IMPORT(cublasLtMatmulPreferenceDestroy);
  DYN_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  DYN_IMPORT(cublasLtMatmul);
};

DYN_SHARED inline constinit immortal<cublas_api> cublas;

/// cuBLASLt has most of its kernels for column-major matrices, so all three are described in that order. A
/// row-major result is found as its transpose, which is the product of the transposes of `b` and `a`.
class cublas_product final : public vendor_call {
 public:
  /// Null if the library is missing or does not start.
  static cublasLtHandle_t create_handle() {
    cublasLtHandle_t made = nullptr;
    return cublas->library.problem().empty() && cublas->cublasLtCreate(&made) == CUBLAS_STATUS_SUCCESS
               ? made
               : nullptr;
  }
  static void destroy_handle(cublasLtHandle_t handle) { cublas->cublasLtDestroy(handle); }

  /// Null unless cuBLASLt has a kernel for these types, strides and alignments.
  static std::shared_ptr<const cublas_product> plan(cublasLtHandle_t handle,
                                                    const gpu::product_problem& problem) {
    const std::optional<matrix> a = as_matrix(problem.a, 0), b = as_matrix(problem.b, 1),
                                result = as_matrix(problem.result, 2);
    const dtype type = problem.a.type;
    const bool widens = element_size(type) == 2 && problem.result.type == dtype::float32;
    if (!a || !b || !result || problem.b.type != type || (problem.result.type != type && !widens))
      return nullptr;
    const auto fresh = std::make_shared<cublas_product>();
    fresh->library = "cuBLASLt";
    fresh->handle_ = handle;
    fresh->matrices_ = result->is_row_major ? std::array{*b, *a, *result} : std::array{*a, *b, *result};
    fresh->batch_ = static_cast<std::int32_t>(problem.result.sizes[0]);
    fresh->compute_type_ = compute_type_of(problem);
    return fresh->choose_algorithm() ? fresh : nullptr;
  }

  void run(span<const std::uint64_t> words, CUstream stream) const override {
    const auto& [left, right, result] = matrices_;
    const auto address = [&](const matrix& x) { return address_of(words, x.position, x.type); };
    const auto [alpha, beta] = overwriting(result.type);
    const layout_object result_layout = describe(result);
    check(cublas->cublasLtMatmul(handle_, describe_operation().get(), alpha, address(left),
                                 describe(left).get(), address(right), describe(right).get(), beta,
                                 address(result), result_layout.get(), address(result), result_layout.get(),
                                 &algorithm_, workspace_of(words), workspace_bytes, stream),
          "run a product");
  }

 private:
  using layout_object = library_object<cublasLtMatrixLayout_t, cublasStatus_t>;
  using operation_object = library_object<cublasLtMatmulDesc_t, cublasStatus_t>;

  /// NVIDIA recommends this much for Hopper.
  static constexpr std::uint64_t most_workspace = std::uint64_t{32} << 20;

  struct matrix {
    std::size_t position;  // among the problem's arrays
    dtype type;
    bool is_row_major;
    std::int64_t rows, columns, pitch, batch_stride;  // of its memory, read in column-major order
    std::uint32_t alignment;
  };

  static void check(cublasStatus_t status, std::string_view doing) {
    if (status != CUBLAS_STATUS_SUCCESS)
      fail<device_error>({"cuBLASLt failed to ", doing, " (", cublas->cublasLtGetStatusName(status), ")"});
  }

  static std::optional<cudaDataType_t> cuda_type(dtype type) {
    switch (type) {
      case dtype::half: return CUDA_R_16F;
      case dtype::bfloat16: return CUDA_R_16BF;
      case dtype::float32: return CUDA_R_32F;
      case dtype::float64: return CUDA_R_64F;
      default: return std::nullopt;
    }
  }

  /// The fast types let tensor cores narrow the operands, which loses nothing once they have been rounded.
  static cublasComputeType_t compute_type_of(const gpu::product_problem& problem) {
    if (problem.a.type == dtype::float64) return CUBLAS_COMPUTE_64F;
    if (problem.a.type != dtype::float32 || !problem.rounded_to) return CUBLAS_COMPUTE_32F;
    return problem.rounded_to == dtype::half ? CUBLAS_COMPUTE_32F_FAST_16F : CUBLAS_COMPUTE_32F_FAST_16BF;
  }

  static std::optional<matrix> as_matrix(const gpu::library_array& array, std::size_t position) {
    const std::optional<gpu::blas_layout> found = gpu::blas_layout_of(array);
    if (!found || !cuda_type(array.type) ||
        std::max({array.sizes[0], array.sizes[1], array.sizes[2], found->pitch}) >
            std::numeric_limits<std::int32_t>::max())
      return std::nullopt;
    return matrix{.position = position,
                  .type = array.type,
                  .is_row_major = found->is_row_major,
                  .rows = array.sizes[found->is_row_major ? 2 : 1],
                  .columns = array.sizes[found->is_row_major ? 1 : 2],
                  .pitch = found->pitch,
                  .batch_stride = array.strides[0],
                  .alignment = static_cast<std::uint32_t>(array.alignment)};
  }

  /// `value` must have the very type that cublasLt.h gives for the attribute.
  template <class Setter, class Object, class Attribute, class T>
  static void set(Setter setter, Object object, Attribute attribute, T value) {
    check(setter(object, attribute, &value, sizeof value), "describe a product");
  }

  layout_object describe(const matrix& x) const {
    cublasLtMatrixLayout_t made = nullptr;
    check(cublas->cublasLtMatrixLayoutCreate(&made, *cuda_type(x.type), x.rows, x.columns, x.pitch),
          "describe a matrix");
    layout_object held(made, cublas->cublasLtMatrixLayoutDestroy);
    if (batch_ == 1) return held;
    const auto setter = cublas->cublasLtMatrixLayoutSetAttribute;
    set(setter, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch_);
    set(setter, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, x.batch_stride);
    return held;
  }

  operation_object describe_operation() const {
    cublasLtMatmulDesc_t made = nullptr;
    check(cublas->cublasLtMatmulDescCreate(&made, compute_type_,
                                           compute_type_ == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F),
          "describe a product");
    operation_object held(made, cublas->cublasLtMatmulDescDestroy);
    const auto form = [&](const matrix& x) -> std::int32_t {
      return x.is_row_major == matrices_[2].is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    };
    set(cublas->cublasLtMatmulDescSetAttribute, made, CUBLASLT_MATMUL_DESC_TRANSA, form(matrices_[0]));
    set(cublas->cublasLtMatmulDescSetAttribute, made, CUBLASLT_MATMUL_DESC_TRANSB, form(matrices_[1]));
    return held;
  }

  /// The heuristic times nothing, so every run chooses the same kernel.
  bool choose_algorithm() {
    const auto& [left, right, result] = matrices_;
    cublasLtMatmulPreference_t wanted = nullptr;
    check(cublas->cublasLtMatmulPreferenceCreate(&wanted), "describe a product");
    const library_object<cublasLtMatmulPreference_t, cublasStatus_t> held(
        wanted, cublas->cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(cublas->cublasLtMatmulPreferenceSetAttribute, wanted, attribute, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, left.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, right.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result.alignment);
    // A long sum may be split only if its parts keep their precision, and a second kernel adds them.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    if (left.type == dtype::float32 && compute_type_ == CUBLAS_COMPUTE_32F) {
      // The compute type rules these out too, unless an environment variable overrides it.
      constexpr std::uint64_t narrow_inputs = CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32 |
                                              CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16F |
                                              CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF;
      prefer(CUBLASLT_MATMUL_PREF_IMPL_MASK, ~narrow_inputs);
    }

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const layout_object result_layout = describe(result);
    const cublasStatus_t status = cublas->cublasLtMatmulAlgoGetHeuristic(
        handle_, describe_operation().get(), describe(left).get(), describe(right).get(), result_layout.get(),
        result_layout.get(), wanted, 1, &best, &found);
    if (status != CUBLAS_STATUS_SUCCESS || found == 0 || best.state != CUBLAS_STATUS_SUCCESS) return false;
    algorithm_ = best.algo;
    workspace_bytes = best.workspaceSize;
    return true;
  }

  cublasLtHandle_t handle_ = nullptr;
  std::array<matrix, 3> matrices_{};  // the left factor, the right one and the result
  std::int32_t batch_ = 1;
  cublasComputeType_t compute_type_ = CUBLAS_COMPUTE_32F;
  cublasLtMatmulAlgo_t algorithm_{};
};

using product_library = vendor_library<cublas_product>;

}  // namespace dyn::detail::cuda
