# Image classification, with the edge finder's image reader.
executable('classify', 'main.cpp', 'preprocess.cpp', link_with: image_file, dependencies: [models_dep, text_and_hub_dep])
