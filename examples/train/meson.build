# The Fashion-MNIST trainer. It can run under mpirun if MPI is found.
zlib = dependency('zlib', required: get_option('examples'), disabler: true)
mpi = dependency('mpi', language: 'cpp', include_type: 'system', required: false)
executable(
  'train',
  'main.cpp',
  'idx_file.cpp',
  'settings.cpp',
  cpp_args: mpi.found() ? ['-DWITH_MPI'] : [],
  dependencies: [dyn_core_dep, devices_dep, zlib, mpi, has_json ? [] : disabler()],
)
