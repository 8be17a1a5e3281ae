// Runs an ONNX model on given or random inputs, and shows its time and its slowest kernels.
#include <algorithm>
#include <dyn/io.hpp>
#include <dyn/onnx.hpp>
#include <iomanip>
#include <sstream>

#include "../command_line.hpp"
#include "../hub/hub.hpp"
#include "../timing.hpp"

namespace {

constexpr const char* usage =
    R"(usage: examples/run onnx MODEL [[INPUT=]FILE.npy...] [--sizes NAME=N,...] [--out FILE]
MODEL is a path, or a file on Hugging Face such as Xenova/all-MiniLM-L6-v2/onnx/model.onnx.
A file without an input's name goes to the next input that has none.
Other inputs get random numbers from 0 to 1, or ones if they hold integers.
  --sizes NAME=N,...  the sizes that the model lets vary (default: 1 for a first axis, else 64)
  --out FILE          save the outputs in this safetensors file)";

constexpr std::int64_t usual_size = 64;
constexpr std::size_t kernels_shown = 10, widest_name = 70;

using size_map = std::map<std::string, std::int64_t>;

/// Replaces control characters, so that a name from the file cannot send the terminal a command.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char each) { return each < ' ' || each == 127; }, '?');
  return text;
}

void print_ports(const char* heading, const std::vector<dyn::onnx_port>& ports) {
  std::cout << heading << '\n';
  for (const dyn::onnx_port& port : ports) {
    std::cout << "  " << printable(port.name);
    if (port.dtype) std::cout << ": " << *port.dtype;
    if (port.shape) {
      std::string sizes;
      for (const auto& [size, name] : *port.shape)
        sizes += (sizes.empty() ? "" : ", ") + (size >= 0 ? std::to_string(size) : name.empty() ? "?" : name);
      std::cout << '[' << printable(sizes) << ']';
    }
    std::cout << '\n';
  }
}

size_map read_sizes(const std::string& list, const dyn::onnx_model& model) {
  size_map sizes;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const std::size_t equals = entry.rfind('=');
    const std::string name = entry.substr(0, equals);
    const char* const end = entry.data() + entry.size();
    const auto [last, problem] = std::from_chars(entry.data() + (equals + 1), end, sizes[name]);
    if (equals == std::string::npos || problem != std::errc() || last != end || sizes[name] < 0)
      throw usage_error("--sizes needs NAME=N, not '" + entry + "'");
    const auto has_size = [&](const dyn::onnx_port& port) {
      return port.shape && std::ranges::count(*port.shape, name, &dyn::onnx_port::dimension::name) != 0;
    };
    if (std::ranges::none_of(model.inputs(), has_size))
      throw usage_error("no input has a size '" + name + "'");
  }
  return sizes;
}

dyn::tensor_map read_inputs(std::span<const std::string> operands, const dyn::onnx_model& model) {
  const std::vector<std::string> names = model.input_names();
  dyn::tensor_map inputs;
  std::vector<std::string> unnamed;
  for (const std::string& operand : operands) {
    const std::size_t equals = operand.find('=');
    if (equals == std::string::npos || std::filesystem::exists(operand))
      unnamed.push_back(operand);
    else if (!inputs.emplace(operand.substr(0, equals), dyn::load_npy(operand.substr(equals + 1))).second)
      throw usage_error("the input '" + operand.substr(0, equals) + "' is given twice");
  }
  for (const std::string& file : unnamed) {
    const auto next =
        std::ranges::find_if(names, [&](const std::string& name) { return !inputs.contains(name); });
    if (next == names.end()) throw usage_error("the model has no input left for " + file);
    inputs[*next] = dyn::load_npy(file);
  }
  return inputs;
}

/// An input that the user did not give. Integers are 1, which is valid as a token, a length and a mask alike.
dyn::any_tensor made_up(const dyn::onnx_port& port, size_map& sizes) {
  if (!port.dtype || !port.shape)
    throw usage_error("the model gives no type or shape for '" + printable(port.name) +
                      "', so give it a file");
  std::vector<std::int64_t> shape;
  for (const auto& [size, name] : *port.shape) {
    const std::int64_t usual = shape.empty() ? 1 : usual_size;
    shape.push_back(size >= 0 ? size : name.empty() ? usual : sizes.emplace(name, usual).first->second);
  }
  const dyn::any_tensor ones = dyn::any_tensor(dyn::ones(dyn::shape(shape))).to(*port.dtype);
  return ones.is_floating_point() ? dyn::any_tensor(dyn::rand(dyn::shape(shape))).to(*port.dtype) : ones;
}

void fill_inputs(dyn::tensor_map& inputs, const dyn::onnx_model& model, size_map sizes) {
  for (const dyn::onnx_port& port : model.inputs()) {
    if (!inputs.contains(port.name) || !port.shape) continue;
    const dyn::shape given = inputs.at(port.name).shape();
    for (std::size_t d = 0; d < std::min(given.size(), port.shape->size()); ++d)
      sizes.emplace((*port.shape)[d].name, given[d]);
  }
  for (const dyn::onnx_port& port : model.inputs()) {
    if (!inputs.contains(port.name)) inputs[port.name] = made_up(port, sizes);
  }
}

void print_kernels(const std::vector<dyn::profile_row>& rows) {
  std::cout << "Slowest kernels\n        ms  calls\n";
  for (const dyn::profile_row& row : std::span(rows).first(std::min(rows.size(), kernels_shown))) {
    std::cout << std::setw(10) << row.seconds * 1e3 << std::setw(7) << row.calls << "  "
              << row.name.substr(0, widest_name) << (row.name.size() > widest_name ? "...\n" : "\n");
  }
}

void run(const command_line& given) {
  if (given.operands.empty()) throw usage_error("name a model");
  const std::filesystem::path file = hub::onnx_file(given.operands[0]);
  std::optional<dyn::onnx_model> loaded;
  const double loading = milliseconds<1>([&] { loaded = dyn::load_onnx(file); });
  const dyn::onnx_model& model = loaded.value();
  print_ports("Inputs", model.inputs());
  print_ports("Outputs", model.outputs());

  dyn::manual_seed(0);
  dyn::tensor_map inputs = read_inputs(std::span(given.operands).subspan(1), model), outputs;
  fill_inputs(inputs, model, read_sizes(given.text("sizes", ""), model));
  const dyn::no_grad inference;
  const auto call = [&] { outputs = model.run(inputs); };
  const double first = milliseconds<1>(call);
  if (given.has("out")) dyn::save_safetensors(given.text("out", ""), outputs);
  for (const auto& [heading, all] : {std::pair("Ran on", &inputs), std::pair("Gave", &outputs)}) {
    std::cout << heading << '\n';
    for (const auto& [name, each] : *all)
      std::cout << "  " << printable(name) << ": " << each.dtype() << each.shape() << '\n';
  }

  const double usual = first < 100 ? milliseconds(call) : milliseconds<5>(call);
  std::cout << std::fixed << std::setprecision(3) << "Loading took " << loading << " ms, the first call "
            << first << " ms, and a later call " << usual << " ms\n";
  const dyn::profiler profile;
  call();
  print_kernels(profile.rows());
}

}  // namespace

int main(int count, char** words) {
  return run_program({words, static_cast<std::size_t>(count)}, usage, {"sizes=", "out="}, run);
}
