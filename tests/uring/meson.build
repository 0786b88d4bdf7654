# Under TSan, where Criterion cannot run, tests/server covers this library.
if weir_uring_dep.found()
  test('uring', executable('test-uring', 'uring.c', dependencies: [weir_uring_dep, criterion_dep]),
    args: criterion_args, env: test_env, protocol: 'tap', suite: 'uring', timeout: 120)
endif

# Only clang has MSan. An older one needs addresses that are not randomised.
if weir_uring_dep.found() and sanitizer == 'none'
  uring_msan_user = custom_target('uring_msan_user',
    input: ['msan_user.c', uring_static, weir_static],
    output: 'uring_msan_user',
    depfile: 'uring_msan_user.d',
    command: [
      find_program('clang'), '-fsanitize=memory', '-g', '-D_GNU_SOURCE', '-pthread',
      '-I' + meson.project_source_root() / 'include',
      '-I' + meson.project_source_root() / 'tests/support', '-MD', '-MF', '@DEPFILE@', '@INPUT@',
      '-o', '@OUTPUT@', '-luring', get_option('b_coverage') ? '-lgcov' : [],
    ],
  )
  test('msan passes a buffer ring', find_program('setarch'), args: ['-R', uring_msan_user],
    suite: 'uring')
endif
