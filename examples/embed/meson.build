# Search by meaning.
executable('embed', 'main.cpp', dependencies: [models_dep, text_and_hub_dep])
