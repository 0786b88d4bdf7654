pool_model_sources = files('pool_model.c', 'config_model.c')
pool_model_include = include_directories('.')

test('layers', find_program('layers.py'), args: weir_static, suite: 'pool')

no_inline_tests = static_library('no_inline_tests', 'cache.c',
  c_args: '-DWEIR_NO_INLINE',
  include_directories: [support_include, weir_include],
  dependencies: criterion_dep.partial_dependency(compile_args: true),
)
pool_tests = executable('pool_tests',
  files(
    'async.c', 'bulk.c', 'cache.c', 'capacity.c', 'config.c', 'fixture.c', 'growth.c', 'hooks.c',
    'layout.c', 'live.c', 'misuse.c', 'neighbours.c', 'own_memory.c', 'property.c', 'reentry.c', 'stats.c',
    'threads.c', 'trim.c', 'wait.c',
    'compact.c', 'deferred.c', 'hit.c', 'overlap.c', 'replay.c', 'which.c',
  ),
  pool_model_sources,
  include_directories: support_include,
  link_whole: no_inline_tests,
  dependencies: [weir_dep, criterion_dep],
)
upkeep_tests = executable('upkeep_tests', 'ageing.c', 'construction.c', 'fixture.c', 'retiring.c',
  'failing.c', 'groups.c', 'hanging.c', 'order.c',
  'maintaining.c', 'metering.c',
  include_directories: support_include,
  dependencies: [weir_static_dep, criterion_dep],
  link_args: '-Wl,--wrap=clock_gettime',
)
engine_tests = executable('engine_tests', 'engine.c', 'fixture.c',
  include_directories: support_include,
  dependencies: [weir_static_dep, criterion_dep],
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=mmap64',
)
stack_tests = executable('stack_tests', 'stack.c',
  include_directories: [support_include, weir_include],
  c_args: ['-iquote', meson.project_source_root() / 'src'],
  dependencies: criterion_dep,
)
foreach name, program : {
  'pool': pool_tests, 'upkeep': upkeep_tests, 'engine': engine_tests, 'stack': stack_tests,
}
  test(name, program, args: criterion_args, protocol: 'tap', env: test_env, suite: 'pool',
    timeout: 300, priority: 1)
endforeach
