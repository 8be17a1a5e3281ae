// Products and convolutions reach cuBLASLt and cuDNN with the right layouts, types and precision.
#include "support.hpp"

namespace {

using namespace expect;

/// Runs `fn` on the CPU and on the double, where it must call the library's function once.
template <class T>
verdict agrees(const std::string& function, const dyn::tensor<T>& a, const dyn::tensor<T>& b,
               const std::function<dyn::any_tensor(dyn::tensor<T>, dyn::tensor<T>)>& fn) {
  const dyn::any_tensor wanted = fn(a, b);
  const int before = calls(function);
  const dyn::any_tensor found = fn(dyn::to(a, "cuda"), dyn::to(b, "cuda"));
  if (calls(function) != before + 1) return {function + " was not called once"};
  return holds(found, wanted.shape(), values_of(wanted));
}

TEST_CASE_FIXTURE(on_double, "libraries: matmul and linear use cuBLASLt at full precision") {
  const floats a = small_numbers({96, 200}), b = small_numbers({200, 112}, 1);
  CHECK(agrees<float>("cublasLtMatmul", a, b, [](floats x, floats y) { return matmul(x, y); }));
  CHECK_FALSE(fake::seen.may_have_narrowed);
  CHECK(agrees<float>("cublasLtMatmul", a, small_numbers({113, 201}),
                      [](floats x, floats w) { return linear(x, narrow(narrow(w, 0, 1, 112), 1, 1, 200)); }));
  CHECK(agrees<float>("cublasLtMatmul", a, small_numbers({2, 200, 56}),
                      [](floats x, floats y) { return matmul(x, y); }));
}

TEST_CASE_FIXTURE(on_double, "libraries: autocast lets tensor cores narrow the operands") {
  const floats a = dyn::to(small_numbers({128, 128}), "cuda");
  const dyn::autocast rounding{{.dtype = dyn::dtype::bfloat16}};
  const floats product = matmul(a, a);
  CHECK(calls("cublasLtMatmul") == 1);
  CHECK(std::exchange(fake::seen.may_have_narrowed, false));
#ifdef CUDNN_MAJOR
  const floats x = dyn::to(small_numbers({2, 2, 3, 3}), "cuda"), y = conv2d(x, x);
  CHECK(calls("cudnnConvolutionForward") == 1);
  CHECK(fake::seen.may_have_narrowed);
#endif
}

/// An array with gaps in memory of its own, which starts as small numbers.
template <class T>
struct laid_out {
  /// `order` lists the dimensions from the fastest. With a `gap` of 1, the offset and every stride but the
  /// fastest are padded by one element.
  laid_out(gpu::driver& device, std::array<std::int64_t, 4> sizes, std::array<int, 4> order, std::int64_t gap)
      : offset(gap), memory(device, room * sizeof(T)) {
    array.type = dyn::dtype_of<T>;
    array.alignment = gap != 0 ? sizeof(T) : 256;
    std::int64_t stride = 1;
    for (const int d : order) {
      array.sizes[d] = sizes[d];
      array.strides[d] = std::exchange(stride, stride * sizes[d] + gap);
    }
    for (std::size_t k = 0; k < room; ++k)
      values[k] = static_cast<T>(static_cast<float>((k * k + k / 3) % 5) - 2);
    device.upload(memory.handle, 0, values.data(), memory.bytes);
  }

  void download() { memory.device.download(values.data(), memory.handle, 0, memory.bytes); }

  float at(std::int64_t i, std::int64_t j, std::int64_t k, std::int64_t l = 0) const {
    const std::int64_t* const s = array.strides;
    return static_cast<float>(values[offset + i * s[0] + j * s[1] + k * s[2] + l * s[3]]);
  }

  static constexpr std::size_t room = 2048;
  std::uint64_t offset;
  device_block memory;
  gpu::library_array array;
  std::vector<T> values = std::vector<T>(room);
};

template <class A, class B, class C>
void run_call(gpu::driver& device, const std::shared_ptr<const gpu::library_call>& call, const A& a,
              const B& b, const C& c) {
  REQUIRE(call != nullptr);
  const device_block workspace(device, call->workspace_bytes);
  commands()
      .add({nullptr, call}, {a.memory.handle, a.offset, b.memory.handle, b.offset, c.memory.handle, c.offset,
                             workspace.handle})
      .submit(device);
}

template <class T, class Result>
void check_every_product_layout(gpu::driver& device) {
  // The bits of `choice` give the order of each matrix, the gaps, a broadcast batch, and sizes of 1.
  for (int choice = 0; choice < 256; ++choice) {
    const auto has = [&](int bit) { return (choice >> bit & 1) != 0; };
    const auto order = [&](int bit) { return has(bit) ? std::array{2, 1, 0, 3} : std::array{1, 2, 0, 3}; };
    const std::int64_t gap = has(3) ? 1 : 0, m = has(5) ? 1 : 3, n = has(6) ? 1 : 4, depth = has(7) ? 1 : 5;
    laid_out<T> a(device, {2, m, depth, 1}, order(0), gap), b(device, {2, depth, n, 1}, order(1), 0);
    laid_out<Result> c(device, {2, m, n, 1}, order(2), gap);
    if (has(4)) b.array.strides[0] = 0;
    run_call(device, device.plan_product({a.array, b.array, c.array, std::nullopt}), a, b, c);
    c.download();
    int wrong = 0;
    for (std::int64_t at = 0; at < 2 * m * n; ++at) {
      const std::int64_t p = at / n / m, i = at / n % m, j = at % n;
      float total = 0;
      for (std::int64_t k = 0; k < depth; ++k) total += a.at(p, i, k) * b.at(p, k, j);
      wrong += c.at(p, i, j) != total ? 1 : 0;
    }
    CHECK_MESSAGE(wrong == 0, "choice ", choice);
  }
}

TEST_CASE_FIXTURE(leaving_nothing, "libraries: cuBLASLt is given every layout and type rightly") {
  const auto device = cuda::open_driver(fake::sm_90);
  check_every_product_layout<float, float>(*device);
  check_every_product_layout<double, double>(*device);
  check_every_product_layout<dyn::half, float>(*device);
  check_every_product_layout<dyn::bfloat16, dyn::bfloat16>(*device);
}

TEST_CASE_FIXTURE(leaving_nothing, "libraries: a product that cuBLASLt cannot take is declined") {
  const auto device = cuda::open_driver(fake::sm_90);
  const auto is_declined = [&](const std::function<void(gpu::product_problem&)>& change) {
    gpu::product_problem problem = small_product();
    change(problem);
    return device->plan_product(problem) == nullptr;
  };
  CHECK_FALSE(is_declined([](auto& /*problem*/) {}));
  CHECK(is_declined([](auto& p) { p.a.type = p.b.type = p.result.type = dyn::dtype::int32; }));
  CHECK(is_declined([](auto& p) { p.b.type = dyn::dtype::half; }));
  CHECK(is_declined([](auto& p) { p.a.strides[2] = -1; }));
  CHECK(is_declined([](auto& p) { p.a.strides[1] = std::int64_t{1} << 31; }));
  fake::wanted.failure = {"cublasLtMatmulAlgoGetHeuristic", CUBLAS_STATUS_NOT_SUPPORTED};
  CHECK(is_declined([](auto& /*problem*/) {}));
}

#ifdef CUDNN_MAJOR
TEST_CASE_FIXTURE(on_double, "libraries: convolutions use cuDNN at full precision") {
  const floats x = small_numbers({2, 4, 7, 6}), w = small_numbers({6, 2, 3, 2}, 1),
               y = small_numbers({2, 6, 4, 3}, 2);
  const auto convolve = [](floats in, floats weight) {
    return conv2d(in, weight, std::nullopt, {2, 1}, {1, 0}, {1, 3}, 2);
  };
  CHECK(agrees<float>("cudnnConvolutionForward", x, w, convolve));
  CHECK_FALSE(fake::seen.may_have_narrowed);
  CHECK(agrees<float>("cudnnConvolutionBackwardData", y, w, [](floats in, floats weight) {
    return conv_transpose2d(in, weight, std::nullopt, {2, 1}, {1, 0}, {1, 0}, 2, {1, 3});
  }));
  CHECK(agrees<float>("cudnnConvolutionBackwardFilter", x, y, [&](floats in, floats slope) {
    floats weight = dyn::to(w, in.device());
    convolve(in, weight.set_requires_grad()).backward(slope);
    return weight.grad();
  }));
}

template <class T>
void check_every_convolution_layout(gpu::driver& device) {
  using unknown = gpu::convolution_problem::unknown;
  for (const unknown computes : {unknown::output, unknown::input, unknown::weight}) {
    // The bits of `choice` say which arrays are channels-last, and whether they have gaps.
    for (int choice = 0; choice < 16; ++choice) {
      const auto order = [&](int bit) {
        return (choice >> bit & 1) != 0 ? std::array{1, 3, 2, 0} : std::array{3, 2, 1, 0};
      };
      const std::int64_t gap = choice / 8;
      laid_out<T> x(device, {2, 3, 4, 5}, order(0), gap), w(device, {2, 3, 2, 3}, order(1), gap),
          y(device, {2, 2, 3, 3}, order(2), gap);
      const int copies = calls("cudnnTransformTensor");
      run_call(device,
               device.plan_convolution({.computes = computes,
                                        .input = x.array,
                                        .weight = w.array,
                                        .output = y.array,
                                        .rounded_to = {}}),
               x, w, y);
      CHECK(calls("cudnnTransformTensor") - copies ==
            (gap != 0 ? 3 : 3 - std::popcount(static_cast<unsigned>(choice))));
      x.download(), w.download(), y.download();

      // Each term joins one element of each array, and adds the product of two of them to the third.
      std::map<std::array<std::int64_t, 4>, float> totals;
      for (std::int64_t term = 0; term < 2 * 2 * 3 * 3 * 3 * 2 * 3; ++term) {
        std::int64_t rest = term;
        const auto next = [&](std::int64_t size) { return std::exchange(rest, rest / size) % size; };
        const std::int64_t n = next(2), out = next(2), row = next(3), column = next(3), in = next(3),
                           i = next(2), j = next(3);
        const float of_x = x.at(n, in, row + i, column + j), of_w = w.at(out, in, i, j),
                    of_y = y.at(n, out, row, column);
        if (computes == unknown::output) totals[{n, out, row, column}] += of_x * of_w;
        if (computes == unknown::input) totals[{n, in, row + i, column + j}] += of_w * of_y;
        if (computes == unknown::weight) totals[{out, in, i, j}] += of_x * of_y;
      }
      const laid_out<T>& result = computes == unknown::output ? y : computes == unknown::input ? x : w;
      int wrong = 0;
      for (const auto& [at, total] : totals) wrong += result.at(at[0], at[1], at[2], at[3]) != total ? 1 : 0;
      CHECK_MESSAGE(wrong == 0, "choice ", choice);
    }
  }
}

TEST_CASE_FIXTURE(leaving_nothing, "libraries: cuDNN is given every layout rightly, or none") {
  const auto device = cuda::open_driver(fake::sm_90);
  check_every_convolution_layout<float>(*device);
  check_every_convolution_layout<double>(*device);

  const auto is_declined = [&](const std::function<void(gpu::convolution_problem&)>& change) {
    const gpu::library_array pair{dyn::dtype::float32, {1, 1, 1, 2}, {0, 0, 0, 1}, 4}, one{.alignment = 4};
    gpu::convolution_problem problem{.input = pair, .weight = pair, .output = one, .rounded_to = {}};
    change(problem);
    return device->plan_convolution(problem) == nullptr;
  };
  CHECK_FALSE(is_declined([](auto& /*problem*/) {}));
  CHECK(is_declined([](auto& p) { p.input.strides[3] = 0; }));
  CHECK(is_declined([](auto& p) { p.input.strides[3] = std::int64_t{1} << 31; }));
  CHECK(is_declined([](auto& p) { p.input.type = p.weight.type = dyn::dtype::half; }));
  fake::wanted.failure = {"cudnnGetConvolutionForwardWorkspaceSize", CUDNN_STATUS_NOT_SUPPORTED};
  CHECK(is_declined([](auto& /*problem*/) {}));
}
#endif

}  // namespace
