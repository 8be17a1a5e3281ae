// Loads the graph that export_model.cpp saved, and answers requests of many sizes from a pool of threads.
#include <chrono>
#include <condition_variable>
#include <deque>
#include <dyn/io.hpp>
#include <iostream>
#include <thread>

namespace {

class thread_pool {
 public:
  explicit thread_pool(int count) {
    while (count-- > 0) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  void operator()(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    has_task_.notify_one();
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_task_.wait(lock, stop, [&] { return !tasks_.empty(); })) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

using milliseconds = std::chrono::duration<double, std::milli>;

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw dyn::error("usage: serve_model FILE");
  std::vector<dyn::tensor<float>> requests;
  requests.reserve(2000);
  for (int number = 0; number < 2000; ++number)
    requests.emplace_back(dyn::rand({1 + number % 50, 2}) * 3 - 1.5);

  const auto start = std::chrono::steady_clock::now();
  // The pool is what runs in parallel, so each request keeps to one thread.
  const dyn::executor model(dyn::load_graph(argv[1]), {.bailout_depth = 8, .threads = 1});
  thread_pool pool(4);
  std::vector<std::future<std::vector<dyn::any_tensor>>> answers;
  answers.reserve(requests.size());
  for (const dyn::tensor<float>& points : requests) answers.push_back(model.run_async({points}, pool));
  for (const auto& answer : answers) answer.wait();
  const milliseconds elapsed = std::chrono::steady_clock::now() - start;

  std::int64_t right = 0, total = 0;
  for (std::size_t k = 0; k < requests.size(); ++k) {
    const dyn::tensor<float> chances = answers[k].get()[0].as<float>();
    right += sum((chances > 0.5) == (sum(requests[k] * requests[k], 1) < 1)).item();
    total += chances.numel();
  }
  const dyn::executor_state state = model.debug_state();
  std::cout << "loaded the model and answered " << requests.size() << " requests in " << elapsed.count()
            << " ms, with " << state.plans.size() << " special plans"
            << (state.fallback ? " and a general one\n" : "\n") << "accuracy "
            << static_cast<double>(right) / static_cast<double>(total) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
