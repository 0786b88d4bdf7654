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
  if sanitizer != 'thread' # this test has one thread
    test('server with short reads and writes',
      executable('test-short-io', 'short_io.c', dependencies: server_core),
      env: test_env, suite: 'server', timeout: 120)
  endif

  server_tests = executable('test-server', 'client.c', 'load.c', 'main.c', 'process.c',
    'protocol.c', dependencies: openssl_dep,
    c_args: '-DSANITIZED=@0@'.format((sanitizer != 'none').to_int()))
  # These are slow under a sanitizer. epoll keeps both schemes, since a host may refuse io_uring.
  left_out = {'none': '', 'thread': 'io_uring https'}.get(sanitizer, 'io_uring http')
  foreach backend : server_backends
    foreach scheme : ['http', 'https']
      if backend + ' ' + scheme == left_out
        continue
      endif
      test('server with @0@ over @1@'.format(scheme, backend), server_tests,
        args: [weir_server, backend, scheme],
        env: test_env, protocol: 'tap', suite: 'server', timeout: 600)
    endforeach
  endforeach
endif
