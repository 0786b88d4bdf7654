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

# The plain build tries the stock library in a user's program, under each of these tools. Each has
# the flags that build such a program, and the command that runs it.
tool_flags = {
  'asan': ['-fsanitize=address'], 'lsan': ['-fsanitize=leak'], 'tsan': ['-fsanitize=thread'],
  'valgrind': [],
}
if sanitizer == 'none'
  tool_runners = {
    'valgrind': [
      find_program('valgrind').full_path(), '--quiet', '--error-exitcode=1', '--leak-check=full',
      '--read-inline-info=no',
    ],
  }
  # Only clang has MSan. An older one needs fixed addresses, so its tests run under setarch -R.
  build_with_msan = [
    find_program('clang'), '-fsanitize=memory', '-g', '-D_GNU_SOURCE', '-pthread',
    '-I' + meson.project_source_root() / 'include', '-I' + meson.current_source_dir() / 'support',
    '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
    get_option('b_coverage') ? '-lgcov' : [],
  ]
endif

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
