# The benchmark's programs. A new table of workloads is one more source file here.
tables = files(
  'overhead.cpp',
  'fusion.cpp',
  'fields.cpp',
  'layers.cpp',
  'matmul.cpp',
  'convolution.cpp',
  'attention.cpp',
  'training.cpp',
)
peers = files('eigen_plain.cpp', 'eigen_fused.cpp')
machine = static_library('machine', 'machine.cpp', dependencies: dyn_dep)
serving = static_library('serving', tables, peers, 'heap_meter.cpp', 'worker.cpp', dependencies: dyn_io_dep, pic: false)
executable('worker', link_whole: serving, link_with: machine, dependencies: dyn_io_dep)
# tests/gpu/run builds device_worker. The plain worker has no devices, so the CPU's figures do not include their dispatch.
executable(
  'device_worker',
  'seeded_models.cpp',
  link_whole: serving,
  link_with: machine,
  dependencies: [dyn_io_dep, devices_dep],
  build_by_default: false,
)
sweep = files('sweep/main.cpp', 'sweep/kernels.cpp', 'sweep/planning.cpp')
executable('sweeper', sweep, link_with: machine, dependencies: dyn_core_dep)
executable('loading', 'loading.cpp', dependencies: dyn_io_dep)
# The loops that dyn is timed against are built as their author would build them.
loops_by_hand = static_library(
  'loops_by_hand',
  'by_hand/loops.cpp',
  'by_hand/small_loops.cpp',
  'by_hand/sparse_loops.cpp',
  cpp_args: '-ffast-math',
  dependencies: dyn_dep,
  override_options: ['optimization=3'],
)
executable(
  'by_hand_race',
  'by_hand/main.cpp',
  'by_hand/programs.cpp',
  'by_hand/small_programs.cpp',
  'by_hand/sparse_programs.cpp',
  link_with: loops_by_hand,
  dependencies: dyn_core_dep,
)
cpp = meson.get_compiler('cpp')
ceres = [cpp.find_library('ceres', required: false, disabler: true), cpp.find_library('glog', required: false, disabler: true)]
executable(
  'jacobians_race',
  'jacobians/main.cpp',
  link_with: static_library(
    'jacobian_peers',
    'jacobians/peers.cpp',
    dependencies: [dyn_dep, ceres],
    override_options: ['optimization=3'],
    build_by_default: false,
  ),
  dependencies: [dyn_core_dep, ceres],
  build_by_default: false,
)
executable('spectrogram_race', 'spectrogram.cpp', dependencies: dyn_core_dep)
if has_protozero
  subdir('onnx')
endif
executable('modes', 'modes.cpp', dependencies: dyn_core_dep)

executable('accuracy', 'accuracy.cpp', dependencies: dyn_dep)
executable('quickstart_eigen', 'quickstart_eigen.cpp', dependencies: dyn_dep)

# These benchmarks download models with the examples' code, so they are built only with the examples.
if is_variable('text_and_hub_dep')
  subdir('models')
  subdir('chat')
endif
