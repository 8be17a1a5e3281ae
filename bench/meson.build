# The benchmark's programs. A new table of workloads is one more source file here.
tables = ['overhead.cpp', 'fusion.cpp', 'layers.cpp', 'matmul.cpp', 'convolution.cpp', 'attention.cpp', 'training.cpp']
executable('worker', tables, 'heap_meter.cpp', 'worker.cpp', dependencies: dyn_io_dep)
executable('loading', 'loading.cpp', dependencies: dyn_io_dep)

executable('accuracy', 'accuracy.cpp', dependencies: dyn_dep)
executable('quickstart_eigen', 'quickstart_eigen.cpp', dependencies: dyn_dep)
