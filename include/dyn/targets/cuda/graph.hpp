// A list of commands as a CUDA graph, which one call of the driver launches.
#pragma once

#include <dyn/targets/cuda/commands.hpp>
#include <vector>

namespace dyn::detail::cuda {

/// A chain with one node for each command, so that a command can be changed alone. The context must be
/// current for each function, and the threads of a device must take turns, since they share its capture
/// stream.
class command_graph {
 public:
  command_graph(const context& owner, const gpu::command_list& work)
      : context_(owner), chain_(nullptr, {&owner}), runnable_(nullptr, {&owner}) {
    CUgraph chain = nullptr;
    check(loader->cuGraphCreate(&chain, 0), "create a graph");
    chain_.reset(chain);
    for (const gpu::command& next : work.commands) append(next, work.words_of(next));
    CUgraphExec runnable = nullptr;
    check(loader->cuGraphInstantiateWithFlags(&runnable, chain, 0), "instantiate a graph");
    runnable_.reset(runnable);
  }

  /// Gives the command at `index` other words or another number of groups. Earlier launches are not affected.
  void update(std::size_t index, const gpu::command& changed, span<const std::uint64_t> words) {
    if (changed.call) {
      check(loader->cuGraphExecChildGraphNodeSetParams(runnable_.get(), nodes_[index],
                                                       capture(changed, words).get()),
            "update a graph");
    } else {
      const launch_parameters launch(changed, words);
      check(loader->cuGraphExecKernelNodeSetParams(runnable_.get(), nodes_[index], &launch.node),
            "update a graph");
    }
  }

  void launch() const { check(loader->cuGraphLaunch(runnable_.get(), context_.stream()), "launch a graph"); }

 private:
  /// The driver keeps a graph until its queued launches have run.
  struct destroy {
    void operator()(CUgraph graph) const {
      owner->clean_up([&] { loader->cuGraphDestroy(graph); });
    }
    void operator()(CUgraphExec graph) const {
      owner->clean_up([&] { loader->cuGraphExecDestroy(graph); });
    }
    const context* owner;
  };
  template <class Handle>
  using held = std::unique_ptr<std::remove_pointer_t<Handle>, destroy>;

  void append(const gpu::command& next, span<const std::uint64_t> words) {
    const CUgraphNode* const previous = nodes_.empty() ? nullptr : &nodes_.back();
    const std::size_t waits_for = nodes_.empty() ? 0 : 1;
    CUgraphNode node = nullptr;
    if (next.call) {
      check(loader->cuGraphAddChildGraphNode(&node, chain_.get(), previous, waits_for,
                                             capture(next, words).get()),
            "add a library's call to a graph");
    } else {
      const launch_parameters launch(next, words);
      check(loader->cuGraphAddKernelNode(&node, chain_.get(), previous, waits_for, &launch.node),
            "add a kernel to a graph");
    }
    nodes_.push_back(node);
  }

  /// Records the kernels that a library launches. None of them runs.
  held<CUgraph> capture(const gpu::command& call, span<const std::uint64_t> words) const {
    CUstream stream = context_.capture_stream();
    // In this mode, other threads may go on allocating memory.
    check(loader->cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "begin a capture");
    held<CUgraph> captured(nullptr, {&context_});
    const auto end_capture = [&] {
      CUgraph graph = nullptr;
      const CUresult status = loader->cuStreamEndCapture(stream, &graph);
      captured.reset(graph);
      return status;
    };
    try {
      enqueue(call, words, stream);
    } catch (...) {
      end_capture();
      throw;
    }
    check(end_capture(), "capture a library's call");
    return captured;
  }

  const context& context_;
  held<CUgraph> chain_;  // an update names the nodes of this one
  held<CUgraphExec> runnable_;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace dyn::detail::cuda
