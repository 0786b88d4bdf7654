# ASan makes a pool leave its inline path, so a second target runs without it.
if cc.get_id() != 'clang' or sanitizer != 'none'
  subdir_done()
endif

foreach name, checks : {'asan': 'address,undefined', 'ubsan': 'undefined'}
  flags = ['-fsanitize=fuzzer,' + checks, '-fno-sanitize-recover=all']
  executable('fuzz_' + name, 'calls.c', chain_model_sources, pool_model_sources, weir_sources,
    account_model_sources, heap_model_sources,
    include_directories: [support_include, pool_model_include, chain_model_include, weir_include,
      heap_model_include],
    dependencies: threads_dep,
    # Tracing every comparison would spend most of the time in the models' own loops.
    c_args: flags + '-fno-sanitize-coverage=trace-cmp',
    link_args: flags,
    override_options: ['optimization=1'],
    build_by_default: false,
  )
endforeach
