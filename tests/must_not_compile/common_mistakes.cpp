// errors: one on each marked line
// What users of Eigen, NumPy and PyTorch are likely to write, and what the compiler must tell them.
#include <cmath>
#include <dyn/dyn.hpp>

void use(dyn::tensor<float>& t, const dyn::tensor<double>& wide, Eigen::ArrayXf& array,
         Eigen::MatrixXf& matrix) {
  const auto f = dyn::compile([](auto x) { return x + 1; });
  float number = 0;
  bool done = false;
#ifdef DYN_TEST_CONTROL
  t = dyn::sum(t) + dyn::zeros<float>({t.size(0), t.numel()}) * dyn::dot(t, t);
  t.set({0, 1}, t.index({1, 0}));
  t.set({0}, t[0] + 1);
  t = dyn::full_like(dyn::cast<float>(wide), 0) * dyn::from(array);
  t = dyn::matmul(dyn::borrow(matrix), sin(t));
  t = t[dyn::slice(0, 2)];
  number = sum(t).item();
  done = (norm(t) < 1).item();
  f.into(array, array);
  matrix = dyn::to_eigen(f(matrix));
  dyn::compile([](auto x, const auto& y) { x += y; })(array, array);
  t = dyn::sort(t, -1, true).values + sum(t, {0, 1}, true) + dropout(t, 0.5, false) + maximum(t, 0.0F);
#else
  t.sum();                         // error: ops are free functions, as in dyn::sum(t)
  (t * t).mean(0, true);           // error: ops are free functions, as in dyn::mean(t)
  t.reshape({2, -1});              // error: write dyn::reshape(t, {sizes})
  t.array();                       // error: leave it out
  t.rows();                        // error: write t.size(0)
  t.size();                        // error: t.numel()
  t.block(0, 0, 2, 2);             // error: write t.index({dyn::slice(
  t(0, 1);                         // error: read t.index({i, j}) and write t.set({i, j}, value)
  t[0] = t[1];                     // error: write t.set({i}, value)
  t[0] = 1;                        // error: write t.set({i}, value)
  t[0] += 1;                       // error: write t.set({i}, t[i] + x)
  t[dyn::slice(2)];                // error: write slice(0, n) or slice(n, dyn::end)
  t.set({t < 0}, 0);               // error: write masked_fill
  where(t > 0 && t < 1, t, 0);     // error: write a & b
  t = 0;                           // error: dyn::full_like(t, value)
  dyn::tensor<float> sized(3, 4);  // error: write dyn::zeros<T>({rows, columns})

  number = sum(t);       // error: read one with t.item()
  float cost = f(t);     // error: read one with t.item()
  done = norm(t) < 1;    // error: read one with t.item()
  std::sin(t);           // error: write sin(t), not std::sin(t)
  std::sqrt(sum(wide));  // error: write sin(t), not std::sin(t)

  Eigen::ArrayXf made = f(array);   // error: write f.into(array, x) or dyn::to_eigen(t)
  matrix = f(matrix);               // error: write f.into(array, x) or dyn::to_eigen(t)
  array = f(array);                 // error: write f.into(array, x) or dyn::to_eigen(t) (GCC)
  dyn::tensor<float> copy = array;  // error: dyn::from(array)
  t = array;                        // error: dyn::from(array)

  dyn::tensor<float> narrow = wide * 2;  // error: convert with dyn::cast<T>(t)
  t = t * wide;                          // error: convert with dyn::cast<T>(t)

  dyn::compile([](const Eigen::ArrayXf& x) { return x.sum(); })(array);  // error: make its parameter auto
  dyn::compile([](auto& x) { x += 1; })(array);                          // error: make its parameter auto
  dyn::compile([](dyn::tensor<double> x) { return x; })(array);  // error: dyn::tensor of its element type
  f(array, array);                                               // error: check their number

  t* array;           // error: Pass the array to the compiled function as an argument
  array.sin() + t;    // error: Pass the array to the compiled function as an argument
  matrix* t;          // error: Pass the array to the compiled function as an argument
  matmul(matrix, t);  // error: Pass the array to the compiled function as an argument
  t += array;         // error: dyn::from(array)

  sort(t, true);                                              // error: give the arguments before it too
  argsort(t, true);                                           // error: give the arguments before it too
  topk(t, 2, false);                                          // error: give the arguments before it too
  argmax(t, true);                                            // error: give the arguments before it too
  min(t, true);                                               // error: give the arguments before it too
  mean(t, true);                                              // error: give the arguments before it too
  var(t, false);                                              // error: give the arguments before it too
  norm(t, true);                                              // error: give the arguments before it too
  softmax(t, true);                                           // error: give the arguments before it too
  dropout(t, done);                                           // error: give the arguments before it too
  max_pool2d(t, 2, 2, true);                                  // error: give the arguments before it too
  scaled_dot_product_attention(t, t, t, std::nullopt, true);  // error: give the arguments before it too
  sum(t, 0, 1);                                               // error: several axes go in braces
  max(t, 0.0F);                                               // error: write maximum(a, b)
  dyn::min(t, t * 2);                                         // error: write minimum(a, b)
#endif
}
