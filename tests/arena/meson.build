arena_test = {'suite': 'arena', 'timeout': 120}
arena_sources = ['heap', 'account']

test('arena', executable('arena_tests', 'arena.c', 'model.c',
    include_directories: support_include, dependencies: [weir_dep, criterion_dep]),
  args: criterion_args, protocol: 'tap', env: test_env, kwargs: arena_test)

if sanitizer != 'none'
  program = executable('arena_user', 'user.c',
    include_directories: support_include, dependencies: weir_dep)
  foreach source : arena_sources
    test('threads pass arenas on, from ' + source, program, args: [source, 'clean'], env: test_env,
      kwargs: arena_test)
  endforeach
  subdir_done()
endif

# The rest show the stock library itself. Valgrind is slow to start, so it gets fewer.
foreach tool, user : {
  'asan': {
    'report': 'AddressSanitizer: (use-after|heap-use-after|SEGV)',
    'bugs': ['overrun', 'odd_overrun', 'large_overrun', 'use_after_rewind',
      'large_use_after_rewind', 'use_after_clear'],
  },
  'tsan': {'bugs': []},
  'valgrind': {'report': 'Invalid write of size 1', 'bugs': ['overrun', 'use_after_rewind']},
}
  command = tool_runners.get(tool, []) + executable('arena_user_' + tool, 'user.c',
    c_args: tool_flags[tool], link_args: tool_flags[tool], override_options: ['optimization=0'],
    include_directories: support_include, dependencies: weir_dep)
  foreach source : arena_sources
    test('@0@ passes arenas, from @1@'.format(tool, source), find_program('env'),
      args: [command, source, 'clean'], kwargs: arena_test)
    foreach bug : user['bugs']
      test('@0@ reports an arena\'s @1@, from @2@'.format(tool, bug, source),
        find_program('../process/expect-report'), args: [user['report'], command, source, bug],
        kwargs: arena_test)
    endforeach
  endforeach
endforeach
