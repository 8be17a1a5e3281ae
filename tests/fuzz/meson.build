# Builds the fuzzer: the slice that runs every day, and the program that `run` starts. fuzzer.hpp describes it.
reference_sources = files('checker.cpp', 'fuzzer.cpp', 'naive.cpp', 'program.cpp', 'writer.cpp')
foreach name : ['control', 'images', 'indexing', 'linalg', 'losses', 'pointwise', 'products', 'random', 'reductions',
                'shapes', 'statements', 'views']
  reference_sources += files(f'rows/@name@.cpp')
endforeach

# Each half is one unit, since most of a file's build goes on what it shares with the others.
one_unit = ['unity=on', 'unity_size=100']
reference = static_library('reference', reference_sources, override_options: one_unit + ['optimization=1'])
machine = static_library(
  'machine',
  'catalogue_ops.cpp',
  'loops.cpp',
  'machine.cpp',
  'small_graphs.cpp',
  'typed_ops.cpp',
  'ways.cpp',
  dependencies: with_files,
  pic: false,
  override_options: one_unit + quick_to_compile['override_options'],
)
fuzzer = declare_dependency(link_whole: [reference, machine], link_with: quick_io, dependencies: [separate_io, with_devices])

slice = executable('slice', 'slice.cpp', dependencies: [fuzzer, doctest_main], kwargs: quick_to_compile)
test('fuzz', slice, suite: 'cases', kwargs: long_enough)
executable('fuzz', 'main.cpp', dependencies: fuzzer, build_by_default: false, kwargs: quick_to_compile)
