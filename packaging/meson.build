# What `meson install` installs: the headers, and the files by which pkg-config and CMake find them.
install_subdir('../include/dyn', install_dir: get_option('includedir'))

import('pkgconfig').generate(
  name: 'dyn',
  description: 'Compiles functions on tensors to fused SIMD kernels, in header-only C++20',
  requires: 'eigen3 >= 3.4',
  extra_cflags: ['-pthread'] + openmp_flags,
  libraries: ['-pthread'] + openmp_flags,
  install_dir: get_option('datadir') / 'pkgconfig',
)

cmake_dir = get_option('datadir') / 'cmake' / 'dyn'
to_prefix = '.'
foreach _ : cmake_dir.split('/')
  to_prefix = to_prefix / '..'
endforeach
facts = {'version': meson.project_version(), 'to_includedir': to_prefix / get_option('includedir')}
foreach name : ['dynConfig.cmake', 'dynConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, configuration: facts, install_dir: cmake_dir)
endforeach
install_data('dynTarget.cmake', install_dir: cmake_dir)
