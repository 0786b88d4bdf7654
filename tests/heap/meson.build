heap_model_sources = files('heap_model.c')
heap_model_include = include_directories('.')
heap_test = {'suite': 'heap', 'timeout': 180}

heap_tests = executable('heap_tests', 'bound.c', 'heap.c', 'near_bound.c', heap_model_sources,
  include_directories: support_include,
  dependencies: [weir_dep, criterion_dep],
)
test('heap', heap_tests, args: criterion_args, protocol: 'tap', env: test_env, priority: 1,
  kwargs: heap_test)
if get_option('examples')
  test('the Lua example', find_program('lua.sh'), args: lua_example, env: test_env,
    kwargs: heap_test)
endif

# The rest show the stock library itself, so only the plain build has them.
if sanitizer != 'none'
  subdir_done()
endif

heap_libraries = executable('heap_libraries', 'libraries.c', job_sources, c_args: '-DON_WEIR',
  include_directories: [support_include, job_include], dependencies: [weir_dep, job_deps])
foreach name : ['sqlite', 'lua', 'zstd', 'libxml2', 'libcurl', 'jansson', 'zlib']
  test(name + ' survives a spent budget', heap_libraries, args: name, kwargs: heap_test)
endforeach

heap_memory_bugs = ['use_after_free', 'overrun', 'large_use_after_free', 'use_after_shrink']
foreach tool, user : {
  'asan': {'bugs': heap_memory_bugs, 'report': 'use-after-poison'},
  'tsan': {'bugs': ['race'], 'report': 'data race'},
  'valgrind': {'bugs': heap_memory_bugs, 'report': 'Invalid write of size 1'},
}
  command = tool_runners.get(tool, []) + executable('heap_user_' + tool, 'user.c',
    c_args: tool_flags[tool], link_args: tool_flags[tool], override_options: ['optimization=0'],
    include_directories: support_include, dependencies: weir_dep)
  test(tool + ' passes a heap and an account', find_program('env'), args: [command, 'clean'],
    kwargs: heap_test)
  foreach bug : user['bugs']
    test(tool + ' reports a heap ' + bug, find_program('../process/expect-report'),
      args: [user['report'], command, bug], kwargs: heap_test)
  endforeach
endforeach
