// Times kernels over sizes, shapes and types, and planning over graph sizes.
#include <iostream>
#include <stdexcept>

#include "sweep.hpp"

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: sweeper ROUNDS MOST_ELEMENTS [NAME...]");
  const bench::sweep_settings settings{{argv + 3, argv + argc}, std::stoll(argv[2]), std::stoi(argv[1])};
  std::string known;
  for (const auto& names : {bench::kernel_kinds(), bench::graph_forms()}) {
    for (const std::string_view name : names) known.append(name) += ' ';
  }
  for (const std::string& name : settings.names) {
    if ((' ' + known).find(' ' + name + ' ') == std::string::npos)
      throw std::runtime_error(("unknown name '" + name + "'; the sweep has ").append(known));
  }
  bench::sweep_kernels(settings);
  bench::sweep_planning(settings);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
