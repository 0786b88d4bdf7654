# Under TSan, where Criterion cannot run, tests/server covers this library.
if weir_uring_dep.found()
  test('uring', executable('test-uring', 'uring.c', dependencies: [weir_uring_dep, criterion_dep]),
    args: criterion_args, env: test_env, protocol: 'tap', suite: 'uring', timeout: 120)
endif
