add_languages('cpp', native: false)

# With ASan's checks, these take minutes to optimise. Debug information takes long too.
quick = sanitizer.contains('address') ? ['optimization=0'] : ['debug=false']

foreach name, standard : {'threads': 'c++17', 'await_threads': 'c++20'}
  test(name, executable('cpp-' + name, name + '.cpp', dependencies: [weir_dep, threads_dep],
      override_options: ['cpp_std=' + standard, 'cpp_eh=none', 'cpp_rtti=false'] + quick),
    env: test_env, suite: 'cpp')
endforeach

test('sites', executable('cpp-sites', 'sites.cpp', dependencies: weir_dep,
    override_options: ['cpp_std=c++17', 'cpp_eh=none', 'optimization=0']),
  env: test_env, suite: 'cpp')

foreach name, program : {
  'owners': ['c++17', ['arena.cpp', 'buffer.cpp', 'group.cpp', 'heap.cpp', 'objects.cpp', 'pool.cpp', 'recycler.cpp']],
  'await': ['c++20', ['await.cpp']],
}
  test(name, executable('cpp-' + name, program[1], dependencies: [weir_dep, criterion_dep],
      override_options: ['cpp_std=' + program[0]] + quick),
    args: criterion_args, protocol: 'tap', env: test_env, suite: 'cpp')
endforeach

# Without optimisation, a plugin has every variable that could keep it loaded.
entities = shared_module('cpp-entities', 'entities.cpp', cpp_args: '-DAS_PLUGIN',
  dependencies: weir_dep, override_options: ['cpp_std=c++20', 'optimization=0', 'debug=false'])
test('entities, in a plugin that is reloaded',
  executable('cpp-reload', 'reload.cpp', dependencies: dependency('dl')),
  args: entities, env: test_env, suite: 'cpp')

if sanitizer == 'none'
  foreach name, flags : {
    'entities': ['-std=c++20'], 'threads': ['-std=c++17', '-fno-exceptions', '-fno-rtti'],
  }
    program = custom_target('libcxx-' + name,
      input: [name + '.cpp', weir_static],
      output: 'libcxx-' + name,
      depfile: 'libcxx-' + name + '.d',
      command: [
        find_program('clang++'), '-stdlib=libc++', '-Wall', '-Werror', '-pthread', flags,
        '-I' + meson.project_source_root() / 'include', '-MD', '-MF', '@DEPFILE@', '@INPUT@',
        '-o', '@OUTPUT@', get_option('b_coverage') ? '-lgcov' : [],
      ],
    )
    test(name + ' with libc++', find_program('env'), args: program, suite: 'cpp')
  endforeach
endif
