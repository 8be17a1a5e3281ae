// Runs the C++ contenders: `serve CONTENDER` answers worker.py's commands, `time [NAME...]` times dyn alone.
#include <algorithm>
#include <dyn/ops/to.hpp>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <tuple>

#include "contender.hpp"
#include "device.hpp"
#include "heap_meter.hpp"
#include "machine.hpp"

namespace bench {
namespace {

/// The seconds of some work, and of what it leaves a device to do.
double seconds_to_finish(const std::function<void()>& work) {
  const dyn::device device = chosen_device();
  dyn::synchronize(device);
  return seconds_of([&] {
    work();
    dyn::synchronize(device);
  });
}

double seconds_per_call(contender& subject, int calls) {
  return seconds_to_finish([&] { subject.call(calls); }) / calls;
}

/// This is not dyn's own npy writer, so that no fault of dyn's can reach both sides of a comparison.
template <class T>
void write_npy(const std::filesystem::path& path, const std::vector<std::int64_t>& shape,
               const std::vector<T>& values) {
  std::string header = "{'descr': '<f" + std::to_string(sizeof(T)) + "', 'fortran_order': False, 'shape': (";
  for (const std::int64_t size : shape) header += std::to_string(size) + ",";
  header += ")}\n";
  std::ofstream file(path, std::ios::binary);
  file << "\x93NUMPY\x01" << '\0' << static_cast<char>(header.size()) << '\0' << header;
  file.write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * sizeof(T));
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
}

void write_all(const std::filesystem::path& folder, const std::vector<array>& arrays) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const auto path = folder / (std::to_string(1000 + i).substr(1) + ".npy");
    std::visit([&](const auto& values) { write_npy(path, arrays[i].shape, values); }, arrays[i].values);
  }
}

/// The workloads that `names` selects, by their own name or by that of their table. No names select all.
std::vector<std::pair<const table*, const workload*>> select(const std::vector<std::string>& names) {
  std::vector<std::pair<const table*, const workload*>> chosen;
  std::vector<std::string> unknown = names;
  std::string known;
  for (const table& group : tables()) {
    known += "\n  " + group.name + ":";
    for (const workload& work : group.workloads) {
      known += " " + work.name;
      const auto names_it = [&](const std::string& name) { return name == group.name || name == work.name; };
      if (names.empty() || std::ranges::any_of(names, names_it)) chosen.emplace_back(&group, &work);
      std::erase_if(unknown, names_it);
    }
  }
  if (!unknown.empty()) throw std::runtime_error("unknown workload '" + unknown[0] + "'; there are" + known);
  return chosen;
}

double first_call(contender& subject, const std::filesystem::path& folder) {
  const std::vector<array> before = subject.inputs();
  const double seconds = seconds_to_finish([&] { subject.call_and_keep(); });
  const std::vector<array> after = subject.inputs();
  std::vector<array> results = subject.kept();
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (after[i] != before[i]) results.push_back(after[i]);
  }
  write_all(folder, results);
  return seconds;
}

/// Counting starts before the first call, so that the plan, its workspace and packed weights are included.
std::int64_t warm_peak_bytes(const workload& work) {
  const auto subject = work.compiled(work.make_inputs());
  heap_meter meter;
  subject->call(2);
  meter.restart_peak();
  subject->call(1);
  return meter.peak_bytes();
}

/// The factory is empty if the contender does not have the workload.
contender_factory factory_of(const std::string& name, const table& group, const workload& work) {
  if (name == "dyn" || name == "dyn-1-thread") return work.compiled;
  if (name == "dyn-eager") return work.eager;
  if (name == "dyn-loaded") return work.loaded;
  if (!peers().contains(name)) throw std::runtime_error("unknown contender '" + name + "'");
  peer_functions& functions = peers()[name];
  return functions[functions.contains(work.name) ? work.name : group.name];
}

void serve(const std::string& contender_name) {
  const workload* work = nullptr;
  std::unique_ptr<parallel_copy> copy;
  std::unique_ptr<contender> subject;
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    std::istringstream stream(line);
    std::vector<std::string> words;
    for (std::string word; std::getline(stream, word, '\t');) words.push_back(word);

    const std::string& command = words.at(0);
    if (command == "about") {
      std::cout << "compiler " << __VERSION__ << ", " << vector_bits << "-bit vectors";
    } else if (command == "load") {
      const table* group = nullptr;
      std::tie(group, work) = select({words.at(1)}).front();
      subject = nullptr;
      if (const contender_factory factory = factory_of(contender_name, *group, *work)) {
        const std::vector<array> inputs = work->make_inputs();
        if (contender_name == "dyn") write_all(words.at(2), inputs);
        subject = factory(inputs);
      }
      std::cout << (subject ? "ok" : "none");
    } else if (command == "copy") {
      subject = nullptr;
      copy = std::make_unique<parallel_copy>(std::stoll(words.at(1)));
    } else if (command == "peak") {
      std::cout << peak_flops();
    } else if (command == "time" && copy) {
      std::cout << copy->seconds_per_call(std::stoi(words.at(1)));
    } else if (command == "first" && subject) {
      std::cout << first_call(*subject, words.at(1));
    } else if (command == "time" && subject) {
      std::cout << seconds_per_call(*subject, std::stoi(words.at(1)));
    } else if (command == "memory" && subject) {
      std::cout << warm_peak_bytes(*work);
    } else {
      throw std::runtime_error("unknown command, or no workload is loaded: " + line);
    }
  }
}

/// Prints the median of about a second of warm calls, long enough for a profile to show little else.
void time_alone(const workload& work) {
  const auto subject = work.compiled(work.make_inputs());
  subject->call(2);
  const int calls = std::max(1, static_cast<int>(0.04 / seconds_per_call(*subject, 3)));
  std::vector<double> rounds(25);
  for (double& round : rounds) round = seconds_per_call(*subject, calls);
  std::ranges::sort(rounds);
  std::cout << std::left << std::setw(32) << work.name << std::right << std::setw(12) << std::fixed
            << std::setprecision(3) << rounds[rounds.size() / 2] * 1e6 << " us\n"
            << std::flush;
}

void run(const std::string& verb, const std::vector<std::string>& names) {
  const dyn::default_device there(chosen_device());
  if (verb == "serve" && names.size() == 1) {
    serve(names[0]);
  } else if (verb == "list") {
    for (const auto& [group, work] : select(names)) std::cout << group->name << ' ' << work->name << '\n';
  } else if (verb == "devices") {
    for (const dyn::device each : dyn::devices())
      std::cout << (each != dyn::device() ? each.name() + ' ' : "");
  } else if (verb == "time") {
    for (const auto& [group, work] : select(names)) time_alone(*work);
  } else {
    throw std::runtime_error("usage: worker serve CONTENDER | list [NAME...] | devices | time [NAME...]");
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    bench::run(argc > 1 ? argv[1] : "", {argv + std::min(argc, 2), argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
