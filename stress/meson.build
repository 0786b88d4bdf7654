weir_stress = executable('weir-stress',
  'accounts.c', 'buffers.c', 'control.c', 'flow.c', 'heap.c', 'hold.c', 'main.c', 'monitor.c',
  'process.c', 'rig.c', 'run.c', 'scenarios.c', 'soak.c', 'upkeep.c', 'waiting.c',
  c_args: '-DSANITIZED=@0@'.format((sanitizer != 'none').to_int()),
  dependencies: [weir_dep, threads_dep],
  install: true,
)

# One test for each row of the table in scenarios.c. They run alone, since a race needs the cores.
if get_option('tests')
  foreach line : import('fs').read('scenarios.c').split('\n')
    if line.startswith('    {"')
      name = line.split('"')[1]
      test(name, weir_stress, args: [name, '--seconds', '0.4'], suite: 'stress',
        env: {'UBSAN_OPTIONS': 'halt_on_error=1', 'TSAN_OPTIONS': 'halt_on_error=1'},
        is_parallel: false, timeout: 180)
    endif
  endforeach
endif
