# Under TSan, where Criterion cannot run, tests/server covers this library.
if weir_uring_dep.found()
  test('uring', executable('test-uring', 'uring.c', dependencies: [weir_uring_dep, criterion_dep]),
    args: criterion_args, env: test_env, protocol: 'tap', suite: 'uring', timeout: 120)
endif

if weir_uring_dep.found() and sanitizer == 'none'
  uring_msan_user = custom_target('uring_msan_user',
    input: ['msan_user.c', uring_static, weir_static],
    output: 'uring_msan_user',
    depfile: 'uring_msan_user.d',
    command: [build_with_msan, '-luring'],
  )
  test('msan passes a buffer ring', find_program('setarch'), args: ['-R', uring_msan_user],
    suite: 'uring')
endif
