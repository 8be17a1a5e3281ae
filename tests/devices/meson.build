# Builds the tests of what is particular to devices. They run on the one that DYN_TEST_DEVICE names.
device_cases = custom_target(
  input: ['failures.cpp', 'loops.cpp', 'models.cpp', 'placement.cpp', 'products.cpp'],
  output: 'cases.cpp',
  command: [python, files('../harness/joining.py'), '@OUTPUT@', '@INPUT@'],
)
program = executable(
  'devices',
  device_cases,
  dependencies: [with_files, with_devices, doctest_main],
  kwargs: quick_to_compile,
)
test('devices', program, env: {'DYN_TEST_DEVICE': 'opencl'}, suite: 'devices', kwargs: long_enough)

early_exit = executable(
  'early_exit',
  'early_exit.cpp',
  dependencies: [with_core, with_devices, doctest_main.partial_dependency(includes: true)],
  kwargs: quick_to_compile,
)
# With no cache, PoCL is still compiling the kernels when `main` returns.
uncached = {'DYN_TEST_DEVICE': 'opencl', 'POCL_KERNEL_CACHE': '0'}
test('early exit', early_exit, env: uncached, suite: 'device_programs', kwargs: long_enough)
