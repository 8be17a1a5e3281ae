# Builds and registers every test that harness/discover.py finds, so a new test file needs no entry here.
foreach header : ['doctest/doctest.h', 'nlohmann/json.hpp', 'dlpack/dlpack.h', 'CL/cl.h']
  if not meson.get_compiler('cpp').has_header(header, required: get_option('tests'))
    subdir_done()
  endif
endforeach

# Only <dyn/npz.hpp> needs libzip, so without it only that test is left out.
libzip = dependency('libzip', include_type: 'system', required: false)

python = find_program('python3')
doc_blocks = files('harness/doc_blocks.py')
doctest_main = declare_dependency(
  link_with: static_library('doctest_main', 'main.cpp', override_options: ['optimization=0']),
  include_directories: '.',
  compile_args: '-DDYN_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
)

# Over Eigen's packets, -Og compiles faster than -O0 and runs much faster. The core keeps the build's level.
quick_level = get_option('optimization') == '0' ? '0' : 'g'
quick_to_compile = {'override_options': ['optimization=' + quick_level]}
quick_library = quick_to_compile + {'pic': false}
long_enough = {'timeout': 900}
subdir('harness')

# The catalogue of ops is every kernel there is, so it too is compiled for a short build and not for speed.
quick_io = static_library('quick_io', dyn_io_source, dependencies: [with_core, separate_io], kwargs: quick_library)
with_files = declare_dependency(link_with: quick_io, dependencies: [with_core, separate_io])
# So are the models of the examples.
quick_models = static_library(
  'quick_models',
  models_sources,
  dependencies: [with_core, separate_io],
  kwargs: quick_library,
)
with_models = declare_dependency(link_with: quick_models, dependencies: with_files)

# And the devices.
quick_devices = static_library('quick_devices', devices_source, dependencies: [with_core, vendors], kwargs: quick_library)
with_devices = declare_dependency(link_whole: quick_devices, dependencies: vendors)
