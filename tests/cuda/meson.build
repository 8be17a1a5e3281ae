# Builds the test double of NVIDIA's libraries and the cases that run on it, for `run`.
if not has_cuda
  subdir_done()
endif

double = shared_library(
  'double',
  ['double/cublas.cpp', 'double/cudnn.cpp', 'double/driver.cpp', 'double/kernels.cpp', 'double/nvrtc.cpp'],
  dependencies: [vendors, dependency('threads')],
  override_options: ['optimization=0'],
  build_by_default: false,
)

cuda_cases = custom_target(
  input: ['dlpack.cpp', 'driver.cpp', 'graphs.cpp', 'kernels.cpp', 'libraries.cpp', 'machines.cpp'],
  output: 'cases.cpp',
  command: [python, files('../harness/joining.py'), '@OUTPUT@', '@INPUT@'],
)
executable(
  'cases',
  cuda_cases,
  link_with: double,
  dependencies: [with_core, doctest_main, vendors],
  build_by_default: false,
  kwargs: quick_to_compile,
)
