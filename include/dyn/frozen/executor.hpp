// Runs a graph, with a plan for each kind of inputs that it meets.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/frozen/executor_core.hpp>
#include <dyn/transforms/reverse/gradients.hpp>
#include <future>

namespace dyn {

/// Its copies share their plans, and many threads can use it at once. Inputs that do not fit the graph are a
/// `guard_error`. If gradients are on and an input requires them, `backward()` goes through the outputs.
class executor {
 public:
  /// Throws on a bad option, and on an opaque node from a compiled call's graph.
  template <class Later = void>
  explicit executor(const dyn::graph& g, const executor_options& settings = {})
      : graph_(g), is_optimized_(settings.optimize), core_(detail::make_executor_core(g, settings)) {}

  /// The outputs for these inputs.
  std::vector<any_tensor> run(std::vector<any_tensor> inputs) const { return core_->run(std::move(inputs)); }

  /// Runs on a new thread, with the caller's grad mode and thread limit. The future gives the outputs or
  /// throws.
  template <class Later = void>
  std::future<detail::later<std::vector<any_tensor>, Later>> run_async(std::vector<any_tensor> inputs) const {
    return std::async(std::launch::async, detail::later<std::function<detail::tensors()>, Later>(
                                              detail::executor_task(core_, std::move(inputs))));
  }
  /// Runs asynchronously, and `launcher(task)` decides where the `std::function<void()>` runs, as a thread
  /// pool does.
  template <std::invocable<std::function<void()>> Launcher>
  std::future<detail::later<std::vector<any_tensor>, Launcher>> run_async(std::vector<any_tensor> inputs,
                                                                          Launcher&& launcher) const {
    const auto task = std::make_shared<std::packaged_task<detail::later<detail::tensors, Launcher>()>>(
        detail::executor_task(core_, std::move(inputs)));
    auto outputs = task->get_future();
    std::invoke(std::forward<Launcher>(launcher), std::function<void()>([task] { (*task)(); }));
    return outputs;
  }

  /// The plan for such inputs. A new one is made by running the graph once; with `bailout_depth` specialised
  /// plans there already, it is the general one.
  execution_plan plan_for(std::vector<any_tensor> inputs,
                          std::optional<std::size_t> bailout_depth = std::nullopt) const {
    return core_->plan_for(std::move(inputs), bailout_depth);
  }
  /// Its plans so far.
  executor_state debug_state() const { return core_->debug_state(); }

  /// Whether `executor_options::optimize` is on.
  bool is_optimized() const { return is_optimized_; }
  /// These describe its graph, as it was given.
  std::string name() const { return graph_.name(); }
  std::size_t num_inputs() const { return graph_.inputs().size(); }
  std::size_t num_outputs() const { return graph_.outputs().size(); }
  dyn::graph graph() const { return graph_; }

 private:
  template <class Result>
  friend class exported;

  dyn::graph graph_;
  bool is_optimized_;
  std::shared_ptr<detail::executor_core> core_;
};

}  // namespace dyn
