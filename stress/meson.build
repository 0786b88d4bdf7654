stress_sources = files('accounts.c', 'buffers.c', 'control.c', 'flow.c', 'groups.c', 'heap.c', 'hold.c', 'pinned.c',
  'litmus.c', 'main.c', 'marks.c', 'monitor.c', 'options.c', 'process.c', 'rig.c', 'run.c', 'scenarios.c',
  'maintaining.c', 'reuse.c', 'rivals.c', 'soak.c', 'upkeep.c', 'waiting.c')
if system == 'windows'
  stress_sources += files('os/windows.c')
else
  stress_sources += files('os/posix.c', 'os/posix_steps.c',
    system == 'darwin' ? 'os/semaphore_darwin.c' : 'os/semaphore_posix.c')
endif
has_seccomp = system == 'linux' and cc.has_header('linux/seccomp.h')
stress_sources += files(has_seccomp ? 'os/seccomp.c' : 'os/no_seccomp.c')

# The library does not export its heavy fence, so the litmus test has a copy.
weir_stress = executable('weir-stress', stress_sources, fence_sources,
  c_args: '-DSANITIZED=@0@'.format((sanitizer != 'none').to_int()),
  dependencies: [weir_dep, threads_dep],
  install: true,
)

# One test for each row of the table in scenarios.c. They run alone, since a race needs the cores,
# and last, so that the other tests have to make way only once.
if get_option('tests')
  unfenced_stress = executable('weir-stress-unfenced', '../tests/ports/unfenced.c',
    objects: weir_stress.extract_objects(stress_sources), dependencies: [weir_dep, threads_dep])
  foreach line : import('fs').read('scenarios.c').split('\n')
    if line.startswith('    {"')
      name = line.split('"')[1]
      test(name, weir_stress, args: [name, '--seconds', '0.4'], suite: 'stress',
        env: {'UBSAN_OPTIONS': 'halt_on_error=1', 'TSAN_OPTIONS': 'halt_on_error=1'},
        is_parallel: false, priority: -1, timeout: 180)
    endif
  endforeach

  if sanitizer == 'none' and system == 'linux'
    test('litmus fails without the fence', find_program('../tests/ports/unfenced.sh'),
      args: unfenced_stress, suite: 'stress', is_parallel: false, priority: -1)
  endif
endif
