// Defines `load_onnx` and the members of `onnx_model`.
#pragma once

#include <dyn/compile/checkpoint.hpp>
#include <dyn/io/built_in_ops.hpp>
#include <dyn/io/declarations.hpp>
#include <dyn/io/fourier_defs.hpp>
#include <dyn/io/onnx/analysis.hpp>
#include <dyn/io/onnx/constant_folding.hpp>
#include <dyn/io/onnx/interpreter.hpp>
#include <dyn/io/onnx/patterns.hpp>
#include <dyn/io/onnx/reader.hpp>

namespace dyn {
namespace detail::onnx {

DYN_IO const io::op_finder& all_ops() {
  struct finder : io::op_finder {
    finder() : op_finder(io::built_in_ops<void>(), fourier::all_defs) {}
  };
  static constinit immortal<finder> ops;
  return *ops;
}

inline std::shared_ptr<program> load_program(const std::filesystem::path& path) {
  auto model = std::make_shared<program>();
  refusals refused;
  {
    model_file file(path);
    model_reader(file, *model, refused).read();
  }
  find_captures(model->main);
  node_binder(*model, refused).bind(model->main);
  if (!refused.empty()) {
    std::string all;
    for (const auto& [what, count] : refused)
      append(all, {all.empty() ? "" : "; ", what, count > 1 ? join({" (", count, " times)"}) : ""});
    fail<format_error>({"dyn cannot run: ", all});
  }
  if (std::ranges::count(model->main.outputs, none) != 0)
    fail<format_error>({"nothing gives one of its outputs"});
  choose_weights(*model);
  fold_constants(*model);
  pattern_finder(*model).rewrite(model->main);
  static_cast<void>(graph_analysis(*model));
  return model;
}

inline std::shared_ptr<cell> cell_of(const weight& each) {
  return visit(each.initial.dtype(), [&]<class T>(T /*type*/) -> std::shared_ptr<cell> {
    return std::make_shared<typed_cell<T>>(each.initial.as<T>(), each.is_trained, each.is_trained);
  });
}

inline std::vector<std::string> names_of(const std::vector<onnx_port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const onnx_port& each : ports) names.push_back(each.name);
  return names;
}

inline std::string listed(const std::vector<onnx_port>& ports) {
  std::string all;
  for (const onnx_port& each : ports)
    append(all, {all.empty() ? "\"" : ", \"", io::excerpt(each.name), "\""});
  return all.empty() ? "none" : all;
}

/// Checks an input against its declaration. One whose elements are never read may have any shape.
inline void check_argument(const onnx_port& port, const any_tensor& given, bool has_elements_read) {
  if (is_complex(given.dtype())) refuse_complex("onnx_model", given.dtype());
  if (port.dtype && given.dtype() != *port.dtype) {
    fail<error>({"onnx_model: the input \"", io::excerpt(port.name), "\" holds ", given.dtype(),
                 ", but the model takes ", *port.dtype, "; convert it with .to(type)"});
  }
  if (!port.shape || !has_elements_read) return;
  const extents& sizes = access::data(given).view.sizes;
  bool fits = sizes.size() == port.shape->size();
  for (std::size_t d = 0; fits && d < sizes.size(); ++d)
    fits = (*port.shape)[d].size < 0 || sizes[d] == (*port.shape)[d].size;
  if (fits) return;
  std::string wanted;
  for (const onnx_port::dimension& each : *port.shape)
    append(wanted, {wanted.empty() ? "" : ", ", each.size >= 0      ? join({each.size})
                                                : each.name.empty() ? "?"
                                                                    : io::excerpt(each.name)});
  fail<shape_error>({"onnx_model: the input \"", io::excerpt(port.name), "\" has the shape ", sizes,
                     ", but the model takes [", wanted, "]"});
}

}  // namespace detail::onnx

DYN_IO onnx_model load_onnx(const std::filesystem::path& path, options settings, std::source_location where) {
  using namespace detail;
  const not_recording at_once;
  const scoped_value plainly(this_thread.modes, 0);
  const std::shared_ptr<onnx::program> loaded =
      io::on_file<format_error>("load_onnx", path, [&] { return onnx::load_program(path); });
  onnx_model model;
  for (onnx::weight& each : loaded->weights) {
    model.weights_.push_back(onnx::cell_of(each));
    each.initial = {};
  }
  model.program_ = loaded;
  model.state_ = make_function_state(std::move(settings), {}, where);
  return model;
}

DYN_IO std::vector<any_tensor> onnx_model::operator()(const std::vector<any_tensor>& arguments) const {
  using namespace detail;
  if (arguments.size() != inputs().size())
    fail<error>({"onnx_model: it got ", arguments.size(), " inputs, but takes ", inputs().size(), ": ",
                 onnx::listed(inputs())});
  device_id device = weights_.empty() ? 0 : weights_[0]->handle().data->device;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    onnx::check_argument(inputs()[k], arguments[k], program_->has_elements_read[program_->main.inputs[k]]);
    if (device == 0) device = access::data(arguments[k]).device;
  }
  call_scope call(*state_);
  return run_call(call, [&] {
    // The file's constants are on the host, so every op must be told where to run.
    std::optional<moving_to> placed;
    if (device != 0 && (this_thread.modes & detail::mode::moves_operands) == 0)
      placed.emplace(device, detail::mode::keeps_copies);
    // Most calls are never differentiated, so outside training mode they save nothing for a backward pass.
    std::optional<checkpoint_scope> saves_nothing;
    if (!*training_) saves_nothing.emplace();
    std::vector<any_tensor> outputs;
    for (const onnx::value& each :
         onnx::interpreter(*program_, weights_).run(program_->main, {arguments.begin(), arguments.end()}))
      outputs.push_back(onnx::tensor_of(each));
    return outputs;
  });
}

DYN_IO tensor_map onnx_model::run(const tensor_map& arguments) const {
  using namespace detail;
  std::vector<any_tensor> in_order;
  for (const auto& [name, given] : arguments) {
    if (std::ranges::find(inputs(), name, &onnx_port::name) == inputs().end())
      fail<error>(
          {"onnx_model: it has no input \"", io::excerpt(name), "\"; it takes ", onnx::listed(inputs())});
  }
  for (const onnx_port& port : inputs()) {
    const auto found = arguments.find(port.name);
    if (found == arguments.end())
      fail<error>({"onnx_model: the input \"", io::excerpt(port.name), "\" is missing; it takes ",
                   onnx::listed(inputs())});
    in_order.push_back(found->second);
  }
  tensor_map named;
  for (std::size_t k = 0; const any_tensor& each : (*this)(in_order))
    named.emplace(outputs()[k++].name, each);
  return named;
}

DYN_IO const std::vector<onnx_port>& onnx_model::inputs() const { return program_->main.input_ports; }
DYN_IO const std::vector<onnx_port>& onnx_model::outputs() const { return program_->main.output_ports; }
DYN_IO std::vector<std::string> onnx_model::input_names() const { return detail::onnx::names_of(inputs()); }
DYN_IO std::vector<std::string> onnx_model::output_names() const { return detail::onnx::names_of(outputs()); }

DYN_IO void onnx_model::dyn_visit(const std::string& key, detail::module_visitor& visitor) const {
  for (std::size_t k = 0; k < weights_.size(); ++k)
    visitor.on_cell(detail::joined_key(key, program_->weights[k].name), weights_[k]);
  visitor.on_flag(training_);
}

}  // namespace dyn
