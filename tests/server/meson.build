# Made at setup, so that clang-tidy finds it in a build that has compiled nothing.
libuv_manual = configure_file(
  input: '../../docs/buffers.md',
  output: 'libuv_manual.h',
  command: ['sed', '-n', '/^## With libuv/,/^```$/{/^#include/,/^```$/{/^```/!p;};}', '@INPUT@'],
  capture: true,
)
test('the manual\'s libuv callbacks',
  executable('test-libuv', 'libuv.c', libuv_manual, dependencies: [weir_dep, dependency('libuv')]),
  env: test_env, suite: 'server', timeout: 120)

if get_option('examples')
  if sanitizer != 'thread' # these tests have one thread
    test('server with short reads and writes',
      executable('test-short-io', 'short_io.c', dependencies: server_core),
      env: test_env, suite: 'server', timeout: 120)
    test('server refuses requests whose end is in doubt',
      executable('test-framing', 'framing.c', dependencies: server_core),
      env: test_env, suite: 'server', timeout: 120)
  endif

  server_tests = executable('test-server', 'client.c', 'load.c', 'main.c', 'process.c',
    'protocol.c', 'streams.c', include_directories: support_include, dependencies: openssl_dep,
    c_args: '-DSANITIZED=@0@'.format((sanitizer != 'none').to_int()))
  # Between them, the two sanitizers see each back end and each scheme. The other pairs are nightly.
  sanitized = sanitizer == 'thread' ? [server_backends[-1], 'http'] : ['epoll', 'https']
  foreach backend : server_backends
    foreach scheme : ['http', 'https']
      nightly = sanitizer != 'none' and [backend, scheme] != sanitized
      test('server with @0@ over @1@'.format(scheme, backend), server_tests,
        args: [weir_server, backend, scheme], suite: nightly ? ['server', 'nightly'] : 'server',
        env: test_env, protocol: 'tap', timeout: 600, priority: 2)
    endforeach
  endforeach
endif
