// Decides whether some commands that a caller submits again and again go as a CUDA graph.
#pragma once

#include <algorithm>
#include <dyn/targets/cuda/graph.hpp>

namespace dyn::detail::cuda {

/// A copy of a command list, which keeps its kernels loaded.
class command_record {
 public:
  void assign(const gpu::command_list& work) {
    commands_.assign(work.commands.begin(), work.commands.end());
    words_.clear();
    for (gpu::command& each : commands_) {
      const span<const std::uint64_t> own = work.words_of(each);
      each.first_word = static_cast<id>(words_.size());
      words_.append(own);
    }
  }

  /// Whether `work` has the same kernels and library calls, in the same order.
  bool has_same_steps(const gpu::command_list& work) const {
    return std::equal(commands_.begin(), commands_.end(), work.commands.begin(), work.commands.end(),
                      [](const gpu::command& a, const gpu::command& b) {
                        return a.code == b.code && a.call == b.call && a.word_count == b.word_count;
                      });
  }

  /// Whether the command at `index` has other arguments in `work`, which must have the same steps.
  bool differs_at(std::size_t index, const gpu::command_list& work) const {
    const span<const std::uint64_t> words = work.words_of(work.commands[index]);
    return commands_[index].groups != work.commands[index].groups ||
           !std::equal(words.begin(), words.end(), words_.begin() + commands_[index].first_word);
  }

  std::size_t count_differences(const gpu::command_list& work) const {
    std::size_t count = 0;
    for (std::size_t index = 0; index < commands_.size(); ++index) count += differs_at(index, work) ? 1 : 0;
    return count;
  }

 private:
  std::vector<gpu::command> commands_;
  list<std::uint64_t> words_;
};

/// A graph is built when the same steps come again, so each library has run once before it is captured. After
/// that, the commands whose addresses or scalars change are updated in the graph.
class replayer final : public gpu::replay_state {
 public:
  explicit replayer(const context& owner) : context_(owner) {}

  /// Launches the commands as a graph, or else queues nothing and returns false. The context must be current.
  bool launch(const gpu::command_list& work) {
    if (work.commands.size() < 2) return false;
    repeats_ = previous_.has_same_steps(work) ? repeats_ + 1 : 0;
    const bool has_settled = repeats_ != 0 && is_worth_updating(previous_.count_differences(work), work);
    previous_.assign(work);
    try {
      if (graph_ && in_graph_.has_same_steps(work)) {
        if (!has_settled && !is_worth_updating(in_graph_.count_differences(work), work)) return false;
        update(work);
      } else {
        if (!has_settled || repeats_ < repeats_to_build_) return false;
        build(work);
      }
    } catch (const device_error&) {
      // Plain launches do the same work, and report the error if it was not the graph's.
      return false;
    }
    graph_->launch();
    return true;
  }

 private:
  /// An update is a call of the driver, as a launch is, so a graph saves nothing if nearly every node needs
  /// one.
  static bool is_worth_updating(std::size_t changes, const gpu::command_list& work) {
    return 4 * changes <= 3 * work.commands.size();
  }

  /// Each attempt doubles the wait for the next, so steps that keep changing, or that CUDA refuses, waste
  /// little.
  void build(const gpu::command_list& work) {
    repeats_to_build_ *= 2;
    repeats_ = 0;
    graph_.reset();
    in_graph_.assign(work);
    graph_ = std::make_unique<command_graph>(context_, work);
  }

  void update(const gpu::command_list& work) {
    std::unique_ptr<command_graph> updated = std::move(graph_);  // a failure drops the half-updated graph
    for (std::size_t index = 0; index < work.commands.size(); ++index) {
      const gpu::command& next = work.commands[index];
      if (in_graph_.differs_at(index, work)) updated->update(index, next, work.words_of(next));
    }
    in_graph_.assign(work);
    graph_ = std::move(updated);
  }

  const context& context_;
  command_record previous_, in_graph_;
  std::unique_ptr<command_graph> graph_;  // it is destroyed before the kernels that `in_graph_` holds
  std::uint64_t repeats_ = 0, repeats_to_build_ = 1;
};

}  // namespace dyn::detail::cuda
