# A user's project with dyn in subprojects/dyn, where .ci/run links it.
project('consumer', 'cpp', default_options: ['cpp_std=c++20', 'buildtype=plain'])

dyn = subproject('dyn')
foreach name : ['dyn_dep', 'dyn_core_dep']
  test(name, executable(name, 'main.cpp', 'twice.cpp', dependencies: dyn.get_variable(name)))
endforeach
