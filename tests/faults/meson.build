if sanitizer == 'thread'
  subdir_done()
endif

wrap_args = []
foreach call : [
  'malloc', 'calloc', 'aligned_alloc', 'free', 'mmap64', 'munmap', 'mprotect', 'madvise', 'syscall',
  'sysconf', 'pthread_atfork', 'pthread_key_create', 'pthread_setspecific', 'pthread_condattr_init',
  'pthread_cond_init', 'mremap',
]
  wrap_args += '-Wl,--wrap=' + call
endforeach

inject_dep = declare_dependency(
  sources: files('inject.c'),
  include_directories: support_include,
  dependencies: weir_static_dep,
  link_args: wrap_args,
)
fault_test = {'env': test_env, 'suite': 'faults', 'timeout': 120}

foreach name, cases : {
  'pool_faults': ['unbounded', 'bounded', 'constructed', 'aligned', 'own_memory', 'waiter'],
  'errno': ['unbounded', 'bounded_with_huge_pages'],
  'buf_faults': ['without_a_budget', 'with_a_budget'],
  'arena_faults': ['from_a_heap', 'through_an_account'],
  'budget_faults': ['a_heap', 'accounts'],
}
  program = executable(name, name + '.c', dependencies: inject_dep)
  foreach case : cases
    test(name + ' ' + case, program, args: case, kwargs: fault_test)
  endforeach
endforeach

foreach name : ['group_faults', 'monitor_faults']
  test(name, executable(name, name + '.c', dependencies: inject_dep), kwargs: fault_test)
endforeach

if weir_uring_dep.found()
  program = executable('uring_faults', 'uring_faults.c',
    link_with: uring_static, dependencies: [inject_dep, liburing_dep])
  test('uring_faults', program, kwargs: fault_test)
endif

# ASan's shadow memory would not fit under the limits.
if sanitizer == 'none'
  program = executable('rlimit', 'rlimit.c',
    include_directories: support_include, dependencies: weir_dep)
  foreach case : ['address_space', 'writable_pages']
    test('rlimit ' + case, program, args: case, kwargs: fault_test)
  endforeach
endif
