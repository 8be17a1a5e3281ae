# The edge finder.
image_file = static_library('image_file', 'image_file.cpp', 'orientation.cpp', dependencies: dyn_dep)
executable('edges', 'main.cpp', link_with: image_file, dependencies: dyn_dep)
