# Text generation.
executable('gpt2', 'main.cpp', dependencies: [models_dep, devices_dep, text_and_hub_dep])
