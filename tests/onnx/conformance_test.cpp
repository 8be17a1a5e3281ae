// Models give the results that ONNX's own tests, ONNX Runtime and PyTorch give, or are refused by name.
#include <dyn/io.hpp>
#include <dyn/io/onnx/tensor_reader.hpp>
#include <dyn/onnx.hpp>
#include <regex>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
namespace fs = std::filesystem;

struct sample {
  std::vector<dyn::any_tensor> inputs, outputs;
  dyn::tensor_map gradients;  // of the sum of the first output, by "x" and by parameters
};

struct onnx_case {
  std::string name;
  fs::path model;
  std::function<std::vector<sample>(const dyn::onnx_model&)> samples;
  double relative = 1e-3, absolute = 1e-7;  // ONNX's own
};

/// Empty if they agree.
std::string difference(const dyn::any_tensor& found, const dyn::any_tensor& wanted, const onnx_case& rules) {
  if (found.dtype() != wanted.dtype() || found.shape() != wanted.shape())
    return dyn::detail::join(
        {found.dtype(), extents_of(found.shape()), ", not ", wanted.dtype(), extents_of(wanted.shape())});
  // The references round after each step of a 16-bit formula.
  const double steps = wanted.dtype() == dyn::dtype::bfloat16 ? 0x1p-6
                       : wanted.dtype() == dyn::dtype::half   ? 0x1p-9
                                                              : 0;
  const double relative = wanted.is_floating_point() ? std::max(rules.relative, steps) : 0;
  const numbers ours = values_of(found), theirs = values_of(wanted);
  // A sum that should cancel is off by the rounding of its largest terms.
  double absolute = rules.absolute;
  for (const double each : theirs) {
    if (wanted.is_floating_point() && std::isfinite(each))
      absolute = std::max(absolute, 0x1p-22 * std::abs(each));
  }
  for (std::size_t k = 0; k < ours.size(); ++k) {
    const bool agrees = ours[k] == theirs[k] || (std::isnan(ours[k]) && std::isnan(theirs[k])) ||
                        (std::isfinite(theirs[k]) &&
                         std::abs(ours[k] - theirs[k]) <= absolute + relative * std::abs(theirs[k]));
    if (!agrees) return dyn::detail::join({"element ", k, " is ", ours[k], ", not ", theirs[k]});
  }
  return {};
}

void check_gradients(const dyn::onnx_model& model, sample given, const onnx_case& rules) {
  const auto named = dyn::named_parameters(model);
  for (const auto& [name, each] : named) each.zero_grad();
  floats x;
  if (given.gradients.contains("x")) given.inputs[0] = (x = given.inputs[0].as<float>()).set_requires_grad();
  sum(model(given.inputs)[0].as<float>()).backward();
  for (const auto& [name, wanted] : given.gradients) {
    INFO("the gradient of ", name);
    const auto found =
        std::ranges::find_if(named, [&, key = name](const auto& each) { return each.first == key; });
    REQUIRE((name == "x" || found != named.end()));
    CHECK(difference(name == "x" ? x.grad() : found->second.grad(), wanted, rules) == "");
  }
}

struct tally {
  int passed = 0, refused = 0, random = 0, differ = 0;

  void check(const onnx_case& each) {
    INFO(each.name);
    std::optional<dyn::onnx_model> model;
    try {
      model = dyn::load_onnx(each.model);
    } catch (const dyn::format_error& why) {
      CHECK(mentions(why.what(), {"dyn cannot run: "}));
      if (std::getenv("DYN_ONNX_REFUSALS") != nullptr)
        std::cout << each.name << ": " << std::strstr(why.what(), "dyn") << '\n';
      return void(++refused);
    }
    // Cases of random ops expect NumPy's random numbers, so only the types and the shapes can agree.
    static const std::regex draws("bernoulli|training_dropout(?!_zero_ratio)");
    const bool is_random = std::regex_search(each.name, draws);
    std::string problem;
    try {
      for (const sample& given : each.samples(*model)) {
        for (const bool tracks : {true, false}) {
          const dyn::set_grad_enabled mode(tracks);
          const std::vector<dyn::any_tensor> found = (*model)(given.inputs);
          REQUIRE(found.size() == given.outputs.size());
          for (std::size_t k = 0; k < found.size(); ++k) {
            if (is_random)
              CHECK((found[k].dtype() == given.outputs[k].dtype() &&
                     found[k].shape() == given.outputs[k].shape()));
            else if (const std::string wrong = difference(found[k], given.outputs[k], each); !wrong.empty())
              problem = dyn::detail::join({"output ", k, ": ", wrong});
          }
        }
        if (!given.gradients.empty()) check_gradients(*model, given, each);
      }
    } catch (const dyn::error& failure) {
      problem = failure.what();
    }
    // Two kinds of case expect values that we dispute. The first takes the log of 1 + 9e-5 in `half`, which
    // rounds that to 1. The second counts the taps that lie past the padding, which neither ONNX Runtime nor
    // PyTorch does, nor ONNX's own other tests.
    static const std::regex disputed(
        "small_log_probability_float16.*expanded|dilations_large_count_include_pad_is_1_ceil_mode_is_True");
    if (problem.starts_with("output 0: element") && std::regex_search(each.name, disputed))
      return void(++differ);
    CHECK(problem == "");
    if (problem.empty()) ++(is_random ? random : passed);
  }
};

/// Old data holds bfloat16 as the bits of a uint16.
dyn::any_tensor read_proto(const fs::path& path, const dyn::onnx_port& port) {
  dyn::detail::onnx::model_file file(path);
  dyn::any_tensor stored = file.read_tensor(file.bytes());
  if (port.dtype != dyn::dtype::bfloat16 || stored.dtype() != dyn::dtype::uint16) return stored;
  std::vector<dyn::bfloat16> elements;
  for (const std::uint16_t bits : stored.as<std::uint16_t>().to_vector())
    elements.push_back(std::bit_cast<dyn::bfloat16>(bits));
  return dyn::from(elements, stored.shape());
}

/// The cases of one folder of Debian's libonnx-testdata.
tally check_folder(const char* name) {
  tally counts;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(fs::path("/usr/share/libonnx-testdata/data") / name)) {
    const fs::path& folder = entry.path();
    counts.check(
        {folder.filename(), folder / "model.onnx", [&](const dyn::onnx_model& model) {
           const auto all = [&](const std::string& kind, const std::vector<dyn::onnx_port>& ports) {
             std::vector<dyn::any_tensor> found;
             found.reserve(ports.size());
             for (const dyn::onnx_port& port : ports)
               found.push_back(read_proto(
                   folder / "test_data_set_0" / (kind + std::to_string(found.size()) + ".pb"), port));
             return found;
           };
           return std::vector<sample>{{all("input_", model.inputs()), all("output_", model.outputs()), {}}};
         }});
  }
  return counts;
}

/// The cases of a file that cases/bundle.py wrote.
tally check_bundle(const fs::path& path) {
  const dyn::tensor_map stored = dyn::load_safetensors(path);
  const scratch_folder folder;
  tally counts;
  for (const auto& [key, bytes] : stored) {
    if (!key.ends_with("/model")) continue;
    const std::string name = key.substr(0, key.find('/'));
    const auto samples = [&](const dyn::onnx_model& model) {
      std::vector<sample> all;
      for (std::string run = name + "/0/"; stored.contains(run + "output/0");
           run = name + "/" + std::to_string(all.size()) + "/") {
        sample& each = all.emplace_back();
        for (std::size_t k = 0; k < model.inputs().size(); ++k)
          each.inputs.push_back(stored.at(run + "input/" + std::to_string(k)));
        for (std::size_t k = 0; k < model.outputs().size(); ++k)
          each.outputs.push_back(stored.at(run + "output/" + std::to_string(k)));
        const std::string prefix = run + "gradient/";
        for (auto at = stored.lower_bound(prefix); at != stored.end() && at->first.starts_with(prefix); ++at)
          each.gradients[at->first.substr(prefix.size())] = at->second;
      }
      REQUIRE(!all.empty());
      return all;
    };
    const std::vector<std::uint8_t> file = bytes.as<std::uint8_t>().to_vector();
    const std::vector<double> tolerance = stored.at(name + "/tolerance").as<double>().to_vector();
    counts.check(
        {name, folder.write("model.onnx", {file.begin(), file.end()}), samples, tolerance[0], tolerance[1]});
  }
  return counts;
}

std::ostream& operator<<(std::ostream& out, const tally& counts) {
  return out << counts.passed << " agree, " << counts.random << " are random, " << counts.differ
             << " are disputed, and " << counts.refused << " are refused\n";
}

}  // namespace

TEST_CASE("onnx: each of ONNX's node tests passes or is refused by name") {
  const tally counts = check_folder("node");
  std::cout << "ONNX's node tests: " << counts;
  CHECK(counts.passed >= 860);
}

TEST_CASE("onnx: ONNX's tests of small models pass or are refused by name") {
  for (const char* folder : {"simple", "pytorch-converted", "pytorch-operator"}) {
    INFO(std::string(folder));
    CHECK(check_folder(folder).passed > 10);
  }
}

TEST_CASE("onnx: models give what ONNX Runtime and PyTorch gave") {
  for (const char* name : {"runtime.safetensors", "pytorch.safetensors"}) {
    const tally counts = check_bundle(fs::path(DYN_SOURCE_DIR) / "tests/onnx/recorded" / name);
    CHECK(counts.refused == 0);
    CHECK(counts.passed > 15);
  }
}

// `tests/slow onnx` makes the file.
TEST_CASE("onnx: each node test of the onnx package passes or is refused by name" *
          doctest::skip(std::getenv("DYN_ONNX_CASES") == nullptr)) {
  const tally counts = check_bundle(std::getenv("DYN_ONNX_CASES"));
  std::cout << "The onnx package's node tests: " << counts;
  CHECK(counts.passed > 2 * counts.refused);
}
