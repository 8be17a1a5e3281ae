# Two programs that share nothing but a file.
executable('export_model', 'export_model.cpp', dependencies: dyn_io_dep)
executable('serve_model', 'serve_model.cpp', dependencies: dyn_io_dep)
