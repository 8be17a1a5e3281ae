# Text generation.
executable('gpt2', 'main.cpp', dependencies: [models_dep, text_and_hub_dep])
