// What a shared library that uses dyn offers to the program. It is built with each visibility.
#pragma once

#include <dyn/dyn.hpp>

struct plugin {
  using floats = dyn::tensor<float>;
  using function = dyn::compiled<floats(floats)>;

  /// 2 x + 1, as plain ops.
  floats (*affine)(floats x);
  /// Returns `affine`, compiled by the library.
  function (*compile_affine)();
  floats (*call)(const function& f, floats x);
  floats (*draw)();
  /// Registers `affine` as an op under this name, and a back end.
  void (*register_as)(const std::string& name);
  /// A graph of no input, which draws three numbers in a branch.
  dyn::graph (*export_draw)();
  void (*keep_seven)(dyn::function_context& context);
};

/// Weak, since one build of the program links no library and only opens them.
extern "C" [[gnu::visibility("default"), gnu::weak]] const plugin* dyn_test_plugin();
