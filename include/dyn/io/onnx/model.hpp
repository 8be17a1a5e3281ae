// Declares `onnx_model` and `load_onnx`.
#pragma once

#include <dyn/compile/compile.hpp>
#include <dyn/io/config.hpp>
#include <dyn/io/onnx/limits.hpp>
#include <dyn/nn/state_dict.hpp>
#include <filesystem>
#include <string>
#include <vector>

namespace dyn {

namespace detail::onnx {
struct program;
}

/// An input or an output of an ONNX model, as its file declares it.
struct onnx_port {
  /// A size is -1 if it can vary, and may then have a name, such as "batch".
  struct dimension {
    std::int64_t size = -1;
    std::string name;
  };

  std::string name;
  /// The element type and the shape, each empty if the file does not give it.
  std::optional<dyn::dtype> dtype;
  std::optional<std::vector<dimension>> shape;
};

/// A compiled function that runs an ONNX file's graph, and a module that holds its weights. Its copies share
/// those and its plans, and many threads can call it at once.
class onnx_model {
 public:
  /// Runs the model. The inputs and the outputs are in the file's order.
  std::vector<any_tensor> operator()(const std::vector<any_tensor>& arguments) const;
  /// Runs the model, with its inputs and outputs by name.
  tensor_map run(const tensor_map& arguments) const;

  /// The inputs and outputs that the file declares. The weights are not among the inputs.
  const std::vector<onnx_port>& inputs() const;
  const std::vector<onnx_port>& outputs() const;
  /// The names of the inputs and of the outputs.
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;

  /// These are as for any compiled function.
  statistics stats() const { return state_->record.stats(); }
  std::vector<guard_failure> guard_failures() const { return state_->record.latest_failures(); }
  void reset() const { state_->reset(); }

  using dyn_parameter_type = parameter<float>;
  void dyn_visit(const std::string& key, detail::module_visitor& visitor) const;

 private:
  friend onnx_model load_onnx(const std::filesystem::path& path, options settings,
                              std::source_location where);
  friend struct detail::function_access;
  onnx_model() = default;

  std::shared_ptr<const detail::onnx::program> program_;
  std::shared_ptr<detail::function_state> state_;
  /// One cell for each of the program's weights. `clone` replaces these and `training_` in its copy.
  mutable std::vector<std::shared_ptr<detail::cell>> weights_;
  mutable std::shared_ptr<bool> training_ = std::make_shared<bool>(false);
};

/// Reads an ONNX model, and any external data in its folder. Throws `format_error` if the file is damaged, or
/// with a list of all that it holds which dyn cannot run.
onnx_model load_onnx(const std::filesystem::path& path, options settings = {},
                     std::source_location where = std::source_location::current());

}  // namespace dyn
