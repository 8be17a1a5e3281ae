# Builds the program that tests dyn inside other programs. It has its own heap, statics and shared libraries.
cases = custom_target(
  input: ['files.cpp', 'libraries.cpp', 'lifetime.cpp', 'out_of_memory.cpp', 'threads.cpp'],
  output: 'cases.cpp',
  command: [python, files('../harness/joining.py'), '@OUTPUT@', '@INPUT@'],
)
dl = meson.get_compiler('cpp').find_library('dl', required: false)
host_needs = [with_files, doctest_main, dl]
host = static_library('host', cases, 'heap.cpp', dependencies: host_needs, kwargs: quick_library)
host_program = {'link_whole': host, 'dependencies': host_needs}
wrapped = '-Wl,--wrap=malloc,--wrap=calloc,--wrap=free,--wrap=fsync'

# One object is linked four times. Under -fvisibility=hidden each library then runs its own copy of the code.
in_full = []
foreach visibility : ['hidden', 'default']
  code = static_library(
    visibility,
    'plugin.cpp',
    dependencies: dyn_dep,
    gnu_symbol_visibility: visibility == 'hidden' ? 'inlineshidden' : 'default',
    override_options: ['optimization=0', 'debug=false'],
    build_by_default: false,
  )
  made = []
  foreach role : ['linked', 'opened', 'closed', 'isolated']
    made += shared_library(
      f'@visibility@_@role@',
      link_whole: code,
      dependencies: dyn_dep,
      link_args: role == 'isolated' ? ['-Wl,--version-script=' + meson.current_source_dir() / 'isolated.map'] : [],
      build_by_default: false,
    )
  endforeach

  program = executable(
    f'embedding_@visibility@',
    'linked.cpp',
    link_with: made[0],
    link_args: wrapped,
    build_by_default: false,
    kwargs: host_program,
  )
  in_full += made + [program]
  if visibility == 'hidden'
    test(
      'embedding',
      program,
      depends: made,
      env: {'DYN_TEST_LIBRARIES': meson.current_build_dir() / 'libhidden'},
      suite: 'cases',
      kwargs: long_enough,
    )
  endif
endforeach

opening = executable(
  'embedding_unlinked',
  link_args: wrapped,
  export_dynamic: true,
  build_by_default: false,
  kwargs: host_program,
)

probes = []
foreach role, flags : {'first': [], 'second': [], 'old_abi': ['-D_GLIBCXX_USE_CXX11_ABI=0']}
  probes += shared_library(
    f'probe_@role@',
    'probe.cpp',
    cpp_args: flags,
    dependencies: dyn_dep,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: ['optimization=0', 'debug=false'],
    build_by_default: false,
  )
endforeach
bare = executable('bare_host', 'bare_host.cpp', dependencies: [doctest_main, dl], build_by_default: false)

alias_target('embedding_in_full', in_full, opening, bare, probes)
