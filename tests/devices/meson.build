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
test('devices', program, kwargs: on_opencl)
