if sanitizer == 'thread'
  subdir_done()
endif

wrap_args = []
foreach call : [
  'malloc', 'calloc', 'aligned_alloc', 'free', 'mmap64', 'munmap', 'mprotect', 'madvise', 'syscall',
  'sysconf', 'pthread_atfork', 'pthread_key_create', 'pthread_setspecific', 'pthread_condattr_init',
  'pthread_cond_init',
]
  wrap_args += '-Wl,--wrap=' + call
endforeach

foreach name, cases : {
  'pool_faults': ['unbounded', 'bounded', 'constructed', 'aligned', 'own_memory'],
  'buf_faults': ['without_a_budget', 'with_a_budget'],
}
  program = executable(name, name + '.c', 'inject.c',
    include_directories: support_include, dependencies: weir_static_dep, link_args: wrap_args)
  foreach case : cases
    test(name + ' ' + case, program, args: case, env: test_env, suite: 'faults', timeout: 120)
  endforeach
endforeach

# ASan's shadow memory would not fit under the limits.
if sanitizer == 'none'
  program = executable('rlimit', 'rlimit.c',
    include_directories: support_include, dependencies: weir_dep)
  foreach case : ['address_space', 'writable_pages']
    test('rlimit ' + case, program, args: case, suite: 'faults', timeout: 120)
  endforeach
endif
