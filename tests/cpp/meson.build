add_languages('cpp', native: false)

test('threads', executable('cpp-threads', 'threads.cpp',
    dependencies: [weir_dep, threads_dep], override_options: ['cpp_eh=none']),
  env: test_env, suite: 'cpp')

test('owners', executable('cpp-owners', 'buffer.cpp', 'pool.cpp',
    dependencies: [weir_dep, criterion_dep]),
  args: criterion_args, protocol: 'tap', env: test_env, suite: 'cpp')
