// Matrix products through CLBlast, where it is installed.
#pragma once

#include <dyn/targets/gpu/driver.hpp>
#include <dyn/targets/opencl/api.hpp>

namespace dyn::detail::opencl {

/// CLBlast's C interface. It is declared here so that a program needs only OpenCL's headers.
struct clblast_api {
  static constexpr int row_major = 101, column_major = 102, as_it_is = 111, transposed = 112;

  template <class T>
  using batched_product = int(int layout, int a_form, int b_form, std::size_t m, std::size_t n, std::size_t k,
                              T alpha, cl_mem a, std::size_t a_offset, std::size_t a_pitch,
                              std::size_t a_stride, cl_mem b, std::size_t b_offset, std::size_t b_pitch,
                              std::size_t b_stride, T beta, cl_mem c, std::size_t c_offset,
                              std::size_t c_pitch, std::size_t c_stride, std::size_t batch,
                              cl_command_queue* queue, cl_event* event);

  gpu::shared_library library{"libclblast.so.1"};
  batched_product<float>* of_floats = library.find<batched_product<float>>("CLBlastSgemmStridedBatched");
  batched_product<double>* of_doubles = library.find<batched_product<double>>("CLBlastDgemmStridedBatched");
};

DYN_SHARED inline constinit immortal<clblast_api> clblast;

class clblast_product final : public gpu::library_call {
 public:
  /// Null unless CLBlast is installed and takes these types and strides.
  static std::shared_ptr<const clblast_product> plan(const gpu::product_problem& problem) {
    const dtype type = problem.result.type;
    const std::optional<matrix> a = as_matrix(problem.a), b = as_matrix(problem.b),
                                c = as_matrix(problem.result);
    if ((type != dtype::float32 && type != dtype::float64) || problem.a.type != type ||
        problem.b.type != type || !a || !b || !c || !clblast->library.problem().empty())
      return nullptr;
    const auto fresh = std::make_shared<clblast_product>();
    fresh->library = "CLBlast";
    fresh->problem_ = problem;
    fresh->matrices_ = {*a, *b, *c};
    return fresh;
  }

  void run(cl_command_queue queue, span<const std::uint64_t> words) const {
    const auto call = [&]<class T>(clblast_api::batched_product<T>* product) {
      const auto& [a, b, c] = matrices_;
      const auto memory = [&](std::size_t k) { return std::bit_cast<cl_mem>(words[2 * k]); };
      const auto form = [&](const matrix& x) {
        return x.is_row_major == matrices_[2].is_row_major ? clblast_api::as_it_is : clblast_api::transposed;
      };
      const std::int64_t* const sizes = problem_.result.sizes;
      return product(c.is_row_major ? clblast_api::row_major : clblast_api::column_major, form(a), form(b),
                     sizes[1], sizes[2], problem_.a.sizes[2], T{1}, memory(0), words[1], a.pitch, a.stride,
                     memory(1), words[3], b.pitch, b.stride, T{0}, memory(2), words[5], c.pitch, c.stride,
                     sizes[0], &queue, nullptr);
    };
    check(problem_.result.type == dtype::float32 ? call(clblast->of_floats) : call(clblast->of_doubles),
          "run CLBlast's product");
  }

 private:
  struct matrix {
    bool is_row_major;
    std::size_t pitch, stride;  // between rows or columns, and between matrices
  };

  /// CLBlast's kernels index with `int`.
  static std::optional<matrix> as_matrix(const gpu::library_array& array) {
    const std::optional<gpu::blas_layout> found = gpu::blas_layout_of(array);
    const std::int64_t reach = array.sizes[0] * array.strides[0] +
                               (found ? found->pitch : 0) * std::max(array.sizes[1], array.sizes[2]);
    if (!found || reach >= std::int64_t{1} << 30) return std::nullopt;
    // It refuses a result whose stride is 0, even in a batch of one.
    return matrix{found->is_row_major, static_cast<std::size_t>(found->pitch),
                  static_cast<std::size_t>(array.sizes[0] == 1 ? 1 : array.strides[0])};
  }

  gpu::product_problem problem_;
  std::array<matrix, 3> matrices_{};
};

}  // namespace dyn::detail::opencl
