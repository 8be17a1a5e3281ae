# The edge finder.
executable('edges', 'main.cpp', 'image_file.cpp', 'orientation.cpp', dependencies: dyn_dep)
