# The programs that `run` starts under Wine. The other tests' build needs Linux, so this is a project of its own.
project(
  'dyn_on_windows',
  'cpp',
  default_options: ['cpp_std=c++20', 'warning_level=3', 'werror=true', 'optimization=g', 'debug=false'],
)
root = meson.current_source_dir() / '../..'
# Wine shows this machine's files as the drive Z.
add_project_arguments('-I' + root / 'include', '-I' + root / 'tests', f'-DDYN_SOURCE_DIR="Z:@root@"', language: 'cpp')
add_project_arguments('-fno-ipa-ra', '-Wa,-mbig-obj', '-Wa,-muse-unaligned-vector-move', '-DDYN_MINGW_FLAGS', language: 'cpp')
add_project_link_arguments('-static', language: 'cpp')

doctest_main = static_library('doctest_main', '../main.cpp', override_options: ['optimization=0'])
executable('alone', 'alone.cpp', link_with: doctest_main)

flags = get_option('instructions').split() + ['-fopenmp', '-DDYN_SEPARATE_CORE']
libraries = {}
foreach name, header : {'core': 'core.hpp', 'io': 'io/core.hpp'}
  libraries += {
    name: static_library(
      name,
      configure_file(output: name + '.cpp', command: ['echo', f'#include <dyn/@header@>'], capture: true),
      cpp_args: [flags, '-include', 'windows.h', name == 'io' ? '-DDYN_SEPARATE_IO' : []],
      override_options: [name == 'io' ? 'optimization=g' : 'optimization=2'],
    ),
  }
endforeach

programs = {
  'windows': ['windows.cpp', '../system/cpu_quota_test.cpp', '../system/layer_test.cpp'],
  'engine': [],
  'graphs': ['../io/saved_graph_test.cpp', '../fuzz/loops.cpp', '../fuzz/small_graphs.cpp', 'fuzz.cpp'],
  'onnx': ['../onnx/model_test.cpp', '../onnx/patterns_test.cpp', '../onnx/reader_test.cpp'],
}
engine = []
foreach name : [
  'compile/body',
  'compile/lent_memory',
  'compile/threads',
  'cpu/gemm',
  'cpu/loop',
  'cpu/math',
  'frozen/scan',
  'frozen/straight_line',
  'io/checkpoint',
  'io/npy',
  'nn/optim',
  'ops/cast',
  'ops/fft',
  'ops/index',
  'ops/linalg',
  'ops/quantized',
  'ops/random',
  'ops/reduce',
  'ops/special_values',
  'transforms/backward',
]
  engine += files(f'../@name@_test.cpp')
endforeach
join = [find_program('python3'), files('../harness/joining.py'), '@OUTPUT@', '@INPUT@']
programs += {'engine': custom_target(input: engine, output: 'engine.cpp', command: join)}

foreach name, sources : programs
  loads = name in ['graphs', 'onnx']
  executable(
    name,
    sources,
    cpp_args: [flags, loads ? '-DDYN_SEPARATE_IO' : []],
    cpp_pch: 'pch/first.hpp',
    link_args: '-fopenmp',
    link_with: [doctest_main, loads ? libraries['io'] : [], libraries['core']],
  )
endforeach
