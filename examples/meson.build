# Each example checks its own result, so each is a test too.
# They use POSIX threads, which on Windows come with MinGW.
pthreads_dep = dependency('threads')
variant = system == 'windows' ? '_windows' : ''
support = declare_dependency(
  link_with: static_library('support', 'support.c', 'aligned' + variant + '.c',
    dependencies: pthreads_dep),
  dependencies: [weir_dep, pthreads_dep],
)

enemies = executable('enemies', 'enemies.c', dependencies: weir_dep)
bullets = executable('bullets', 'bullets.c', dependencies: support)
pipeline = executable('pipeline', 'pipeline.c', dependencies: support)
compress = executable('compress', 'compress.c', dependencies: [support,
  dependency('zlib', required: system == 'linux', disabler: true)])
lua_example = executable('lua', 'lua.c',
  dependencies: [weir_dep, dependency('lua5.4', 'lua-5.4', include_type: 'system',
    required: system == 'linux', disabler: true)])
jobs = executable('jobs',
  'jobs/context' + variant + '.c',
  'jobs/deque.c',
  'jobs/fiber.c',
  'jobs/job.c',
  'jobs/main.c',
  'jobs/sort.c',
  'jobs/store_malloc.c',
  'jobs/store_pool.c',
  'jobs/worker.c',
  dependencies: support,
)

# Under a sanitizer, each example's first case is enough for every change.
example_test = {'timeout': 120, 'env': {'UBSAN_OPTIONS': 'halt_on_error=1'}}
foreach example, cases : {
  'enemies': [''],
  'bullets': [''],
  'pipeline': ['--jobs 1000 --producers 3 --capacity 8', '--jobs 20000'],
  'compress': ['--messages 5 --workers 16 --streams 1 --wait 1', '--messages 10'],
  'jobs': [
    '--arrays 16',
    '--arrays 2 --workers 1 --stacks 1 --jobs 1 --tight 0',
    '--arrays 8 --weir --jobs 1 --tight 0',
  ],
}
  foreach case : cases
    nightly = sanitizer != 'none' and case != cases[0]
    test((example + ' ' + case).strip(), get_variable(example), args: case.split(),
      suite: nightly ? ['examples', 'nightly'] : 'examples', kwargs: example_test)
  endforeach
endforeach

if system == 'linux'
  subdir('postgres')
  subdir('server')
endif
