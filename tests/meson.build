# Criterion cannot start under TSan, so tests that use it are left out of that build.
criterion_dep = sanitizer == 'thread' ? disabler() : declare_dependency(
  dependencies: dependency('criterion'),
  link_whole: static_library('no_certificates', 'support/no_certificates.c'),
)
criterion_args = ['--tap=-', '--jobs=1', '--quiet']

test_env = environment({
  # Otherwise a leak inside a Criterion test still exits with 0.
  'ASAN_OPTIONS': 'abort_on_error=1:allocator_may_return_null=1',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
  'TSAN_OPTIONS': 'halt_on_error=1',
})
subdir('typed')
subdir('cpp')

support_include = include_directories('support')
subdir('pool')
subdir('buf')
subdir('heap')
subdir('arena')
subdir('monitor')
subdir('process')
subdir('faults')
subdir('model')
subdir('uring')
subdir('postgres')
subdir('server')
subdir('fuzz')
