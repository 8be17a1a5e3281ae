# Builds and registers every test that harness/discover.py finds, so a new test file needs no entry here.
if not meson.get_compiler('cpp').has_header('doctest/doctest.h', required: get_option('tests'))
  subdir_done()
endif

python = find_program('python3')
doc_blocks = files('harness/doc_blocks.py')
doctest_main = declare_dependency(
  link_with: static_library('doctest_main', 'main.cpp', override_options: ['optimization=0']),
  include_directories: '.',
  compile_args: '-DDYN_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
)

# Over Eigen's packets, -O1 compiles about as fast as -O0 and runs much faster. The core keeps the build's level.
quick_to_compile = {'override_options': ['optimization=1']}
long_enough = {'timeout': 900}

op_table_areas = []
runner_sources = {}
must_not_compile = []
programs_in_page = {}
foreach line : run_command(python, '-B', 'harness/discover.py', check: true).stdout().strip().split('\n')
  kind = line.split('\t')[0]
  path = line.split('\t')[1]
  name = path.replace('../', '')
  id = name.underscorify()

  if kind == 'source'
    runner_sources += {id: files(path)}
  elif kind == 'generator'
    command = [python, '@INPUT@', '@OUTPUT@']
    runner_sources += {id: custom_target(input: path, output: id + '.cpp', command: command)}
  elif kind == 'op_table'
    op_table_areas += import('fs').stem(path)
  elif kind == 'doc_fragments'
    command = [python, doc_blocks, '@INPUT@', '@OUTPUT@']
    runner_sources += {id: custom_target(input: path, output: id + '.cpp', command: command)}
  elif kind == 'doc_program'
    number = programs_in_page.get(id, 0) + 1
    programs_in_page += {id: number}
    command = [python, doc_blocks, '@INPUT@', '@OUTPUT@', f'@number@']
    source = custom_target(input: path, output: f'@id@_@number@.cpp', command: command)
    program = executable(f'@id@_@number@', source, dependencies: dyn_core_dep, kwargs: quick_to_compile)
    test(f'@name@ program @number@', program, suite: 'docs', kwargs: long_enough)
  elif kind == 'standalone'
    program = executable(id, path, dependencies: [dyn_dep, doctest_main], kwargs: quick_to_compile)
    test(name, program, suite: 'cases', kwargs: long_enough)
  elif kind == 'must_not_compile'
    must_not_compile += path
  endif
endforeach

subdir('op_table')

sources = []
foreach id, source : runner_sources
  sources += source
endforeach
runner = executable(
  'runner',
  sources,
  cpp_pch: 'harness/precompiled.hpp',
  dependencies: [dyn_core_dep, doctest_main],
  kwargs: quick_to_compile,
)
test('runner', runner, suite: 'cases', kwargs: long_enough)
test(
  'thread team of one',
  runner,
  args: '--test-case=*thread team*',
  env: {'OMP_THREAD_LIMIT': '1'},
  suite: 'rerun',
  kwargs: long_enough,
)

# `tests/run FILE` links one of the runner's objects by itself, so the others need not be compiled.
foreach id, source : runner_sources
  executable(
    'only_' + id,
    objects: runner.extract_objects(source),
    dependencies: [dyn_core_dep, doctest_main],
    build_by_default: false,
  )
endforeach

foreach path : must_not_compile
  arguments = [files('harness/must_not_compile.py'), meson.global_build_root(), files(path)]
  test(path, python, args: arguments, depends: runner, suite: 'must_not_compile', kwargs: long_enough)
endforeach

# mpi/run builds and starts this one, so the other tests need no MPI.
mpi = dependency('mpi', language: 'cpp', include_type: 'system', required: false)
if mpi.found()
  executable(
    'data_parallel',
    'mpi/data_parallel.cpp',
    dependencies: [dyn_core_dep, doctest_main.partial_dependency(compile_args: true, includes: true), mpi],
    build_by_default: false,
    kwargs: quick_to_compile,
  )
endif
