// The double's cuBLASLt, which multiplies on the host just as its descriptors say.
#include <cublasLt.h>

#include <cstring>

#include "machine.hpp"

struct cublasLtContext {
  CUcontext context = nullptr;
};

namespace fake {

namespace {

constexpr std::size_t product_workspace = 4096;

struct matrix_layout {
  cudaDataType_t type;
  std::int64_t rows, columns, pitch;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;

  std::size_t element() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  std::size_t bytes() const { return byte_at(batch - 1, rows - 1, columns - 1) + element(); }
  std::size_t byte_at(std::int64_t p, std::int64_t row, std::int64_t column) const {
    return (p * batch_stride + row + column * pitch) * element();
  }
};

struct operation {
  cublasComputeType_t compute;
  cudaDataType_t scale;
  std::int32_t forms[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
};

/// The heuristic stores these in the algorithm that it returns, so that `cublasLtMatmul` can check the
/// promised alignments.
struct preference {
  std::uint64_t most_workspace = 0, implementations = ~std::uint64_t{0};
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK, alignments[4] = {256, 256, 256, 256};
};
static_assert(sizeof(preference) <= sizeof(cublasLtMatmulAlgo_t));

template <class T>
T& behind(void* handle) {
  return use(static_cast<T*>(handle));
}

template <class T, class Handle>
void create(Handle* handle, T value) {
  *handle = reinterpret_cast<Handle>(make(value));
}

template <class T>
void assign(T& attribute, const void* value, std::size_t bytes) {
  require(bytes == sizeof attribute, "an attribute has the wrong size");
  std::memcpy(&attribute, value, bytes);
}

template <class Body>
cublasStatus_t cublas_call(const char* function, Body body) {
  return library_call(function, CUBLAS_STATUS_INVALID_VALUE, body);
}

double load(cudaDataType_t type, const void* at) {
  switch (type) {
    case CUDA_R_16F: return __half2float(*static_cast<const __half*>(at));
    case CUDA_R_16BF: return __bfloat162float(*static_cast<const __nv_bfloat16*>(at));
    case CUDA_R_32F: return *static_cast<const float*>(at);
    default: return *static_cast<const double*>(at);
  }
}

void store(cudaDataType_t type, void* at, double value) {
  switch (type) {
    case CUDA_R_16F: *static_cast<__half*>(at) = __double2half(value); break;
    case CUDA_R_16BF: *static_cast<__nv_bfloat16*>(at) = __double2bfloat16(value); break;
    case CUDA_R_32F: *static_cast<float*>(at) = static_cast<float>(value); break;
    default: *static_cast<double*>(at) = value;
  }
}

struct product {
  product(cublasLtHandle_t handle, void* how, void* left, void* right, void* old, void* result)
      : op(behind<operation>(how)),
        a(behind<matrix_layout>(left)),
        b(behind<matrix_layout>(right)),
        d(behind<matrix_layout>(result)) {
    require(use(handle).context == current_context(), "the handle is another context's");
    require(old == result, "the double takes C and D to be one matrix");
    require((turns(0) ? a.columns : a.rows) == d.rows && (turns(1) ? b.rows : b.columns) == d.columns &&
                (turns(1) ? b.columns : b.rows) == depth() && a.batch == d.batch && b.batch == d.batch,
            "the sizes do not match");
    const bool is_double = a.type == CUDA_R_64F;
    const bool is_fast =
        op.compute == CUBLAS_COMPUTE_32F_FAST_16F || op.compute == CUBLAS_COMPUTE_32F_FAST_16BF;
    require(a.type == b.type && (d.type == a.type || (a.element() == 2 && d.type == CUDA_R_32F)) &&
                op.scale == (is_double ? CUDA_R_64F : CUDA_R_32F) &&
                (is_fast ? a.type == CUDA_R_32F
                         : op.compute == (is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F)),
            "cuBLASLt has no such mix of types");
  }

  bool turns(int operand) const { return op.forms[operand] == CUBLAS_OP_T; }
  std::int64_t depth() const { return turns(0) ? a.rows : a.columns; }

  void run(double alpha, const std::byte* left, const std::byte* right, std::byte* result) const {
    for (std::int64_t p = 0; p < d.batch; ++p) {
      for (std::int64_t at = 0; at < d.rows * d.columns; ++at) {
        const std::int64_t m = at % d.rows, n = at / d.rows;
        double total = 0;
        for (std::int64_t k = 0; k < depth(); ++k) {
          total += load(a.type, left + (turns(0) ? a.byte_at(p, k, m) : a.byte_at(p, m, k))) *
                   load(b.type, right + (turns(1) ? b.byte_at(p, n, k) : b.byte_at(p, k, n)));
        }
        store(d.type, result + d.byte_at(p, m, n), alpha * total);
      }
    }
  }

  operation op;
  matrix_layout a, b, d;
};

}  // namespace

extern "C" {

const char* cublasLtGetStatusName(cublasStatus_t /*status*/) { return "CUBLAS_STATUS_OF_THE_DOUBLE"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return cublas_call(__func__, [&] { *handle = make<cublasLtContext>({current_context()}); });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return cublas_call(__func__, [&] { destroy(handle); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return cublas_call(__func__, [&] { create(made, operation{compute, scale}); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t which, const void* value,
                                              std::size_t bytes) {
  return cublas_call(__func__, [&] {
    require(which == CUBLASLT_MATMUL_DESC_TRANSA || which == CUBLASLT_MATMUL_DESC_TRANSB,
            "the double lacks the attribute");
    assign(behind<operation>(handle).forms[which == CUBLASLT_MATMUL_DESC_TRANSB ? 1 : 0], value, bytes);
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  return cublas_call(__func__, [&] { destroy(handle); });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t columns, std::int64_t pitch) {
  return cublas_call(__func__, [&] {
    const matrix_layout layout{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns),
                               pitch};
    require(rows > 0 && columns > 0 && pitch >= layout.rows, "the columns are empty or overlap");
    create(made, layout);
  });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t which, const void* value,
                                                std::size_t bytes) {
  return cublas_call(__func__, [&] {
    auto& layout = behind<matrix_layout>(handle);
    if (which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout.batch, value, bytes);
    require(which == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "the double lacks the attribute");
    assign(layout.batch_stride, value, bytes);
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return cublas_call(__func__, [&] { destroy(handle); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return cublas_call(__func__, [&] { create(made, preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void* value, std::size_t bytes) {
  return cublas_call(__func__, [&] {
    auto& asked = behind<preference>(handle);
    switch (which) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(asked.most_workspace, value, bytes);
      case CUBLASLT_MATMUL_PREF_IMPL_MASK: return assign(asked.implementations, value, bytes);
      case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(asked.reductions, value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(asked.alignments[0], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(asked.alignments[1], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(asked.alignments[2], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(asked.alignments[3], value, bytes);
      default: throw broken_rule("the double lacks the attribute");
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return cublas_call(__func__, [&] { destroy(handle); });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t how,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preferred, int room,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  return cublas_call(__func__, [&] {
    const product checked(handle, how, a, b, c, d);
    const auto& asked = behind<preference>(preferred);
    require(room >= 1 && asked.most_workspace >= product_workspace, "there is no room for an algorithm");
    require((asked.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
            "partial sums may be added in the result's type");
    results[0] = {{}, product_workspace, CUBLAS_STATUS_SUCCESS, 1, {}};
    std::memcpy(&results[0].algo, &asked, sizeof asked);
    *count = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t how, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  return cublas_call(__func__, [&] {
    const product task(handle, how, a_layout, b_layout, c_layout, d_layout);
    preference promised;
    std::memcpy(static_cast<void*>(&promised), algorithm, sizeof promised);
    for (int k = 0; const void* each : {a, b, c, static_cast<const void*>(d)})
      require(reinterpret_cast<std::uintptr_t>(each) % promised.alignments[k++] == 0,
              "a matrix is misaligned");
    require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0 && workspace_bytes >= product_workspace,
            "the workspace is misaligned or too small");
    require(load(task.op.scale, beta) == 0, "the result's old elements would be added");
    seen.may_have_narrowed = task.a.type == CUDA_R_32F &&
                             (task.op.compute != CUBLAS_COMPUTE_32F ||
                              (promised.implementations & CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32) != 0);
    work next{{handle}, {}};
    next.run = [task, factor = load(task.op.scale, alpha), left = reach(a, task.a.bytes(), next),
                right = reach(b, task.b.bytes(), next), result = reach(d, task.d.bytes(), next),
                scratch = reach(workspace, workspace_bytes, next)] {
      std::memset(scratch, 0xff, product_workspace);
      task.run(factor, left, right, result);
    };
    enqueue(stream, next);
  });
}

}  // extern "C"

}  // namespace fake
