# Builds the double of NVIDIA's libraries and the cases that run on it, for `run`.
toolkit = run_command('toolkit', check: false)
if toolkit.returncode() != 0
  subdir_done()
endif
cuda_headers = declare_dependency(compile_args: '-isystem' + toolkit.stdout().strip() / 'include')

double = shared_library(
  'double',
  ['double/cublas.cpp', 'double/cudnn.cpp', 'double/driver.cpp', 'double/kernels.cpp', 'double/nvrtc.cpp'],
  dependencies: [cuda_headers, dl, dependency('threads')],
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
  dependencies: [with_core, doctest_main, cuda_headers, dl],
  build_by_default: false,
  kwargs: quick_to_compile,
)
