# The tests for systems other than Linux, besides weir-stress. They need no framework.
add_languages('cpp', native: false)
test('c++', executable('cpp', 'user.cpp', dependencies: [weir_dep, dependency('threads')]),
  suite: 'ports')

if system == 'windows'
  foreach name : ['threads', 'fibers', 'pages', 'sockets']
    test(name, executable(name, 'windows' / name + '.c', dependencies: weir_dep), suite: 'ports')
  endforeach
  test('fence', executable('fence', 'windows/fence.c', include_directories: weir_include),
    suite: 'ports')
  test('unload', executable('unload', 'windows/unload.c'), suite: 'ports',
    args: shared_library('plugin', 'windows/plugin.c', dependencies: weir_dep))
  executable('speed', 'windows/speed.c', dependencies: weir_dep, override_options: 'optimization=2')
endif
