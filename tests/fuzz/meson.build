# ASan makes a pool leave its inline path, so a second target runs without it. `./dev fuzz` builds them.
if cc.get_id() != 'clang' or sanitizer != 'none'
  subdir_done()
endif

foreach name, checks : {'asan': 'address,undefined', 'ubsan': 'undefined'}
  flags = ['-fsanitize=fuzzer,' + checks, '-fno-sanitize-recover=all']
  executable('fuzz_' + name, 'calls.c', '../buf/chain_model.c', pool_model_sources, weir_sources,
    include_directories: [support_include, pool_model_include, '../buf', weir_include],
    dependencies: threads_dep,
    # Tracing every comparison would spend most of the time in the models' own loops.
    c_args: flags + '-fno-sanitize-coverage=trace-cmp',
    link_args: flags,
    override_options: ['optimization=1'],
    build_by_default: false,
  )
endforeach
