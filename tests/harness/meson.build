# Precompiles <dyn/dyn.hpp> for every test on the separate core. Meson's cpp_pch would do so for each target.
cpp = meson.get_compiler('cpp')
flags = ['-O' + quick_level, '-D_FILE_OFFSET_BITS=64', '-DDYN_SEPARATE_CORE', '-pthread', openmp_flags]
flags += ['-I' + meson.project_source_root() / 'include', get_option('cpp_args')]
flags += '-isystem' + dependency('eigen3').get_variable(pkgconfig: 'prefix', default_value: '/usr') / 'include/eigen3'
flags += get_option('cpp_std') == 'none' ? [] : '-std=' + get_option('cpp_std')
flags += get_option('b_sanitize') == 'none' ? [] : '-fsanitize=' + get_option('b_sanitize')
flags += get_option('warning_level') == '3' ? ['-Wall', '-Wextra', '-Wpedantic'] : []
flags += get_option('werror') ? '-Werror' : []
flags += get_option('debug') ? '-g' : []
uses_it = ['-include', meson.current_build_dir() / 'precompiled.hpp']
if cpp.get_id() == 'gcc'
  flags += '-fpch-deps'
  uses_it += '-fpch-deps'
endif

precompiled = custom_target(
  input: configure_file(output: 'precompiled.hpp', command: ['echo', '#include <dyn/dyn.hpp>'], capture: true),
  output: 'precompiled.hpp.gch',
  depfile: 'precompiled.d',
  command: [cpp.cmd_array(), flags, '-MD', '-MF', '@DEPFILE@', '-xc++-header', '@INPUT@', '-o', '@OUTPUT@'],
)
with_core = declare_dependency(sources: precompiled, compile_args: uses_it, dependencies: dyn_core_dep)
