# One source file that gives a whole program its devices, for the examples, the benchmark and the tests.
devices_source = files('devices.cpp')
toolkit = run_command('cuda_toolkit', check: false)
has_cuda = toolkit.returncode() == 0
vendors = declare_dependency(
  compile_args: has_cuda ? ['-isystem' + toolkit.stdout().strip() / 'include'] : [],
  dependencies: meson.get_compiler('cpp').find_library('dl', required: false),
)
devices = static_library('devices', devices_source, dependencies: [dyn_core_dep, vendors], build_by_default: false)
devices_dep = declare_dependency(link_whole: devices, dependencies: vendors)
