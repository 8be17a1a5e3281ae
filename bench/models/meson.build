# dyn's side of the published models.
executable('worker', 'worker.cpp', dependencies: [models_dep, text_and_hub_dep])
