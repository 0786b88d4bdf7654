chain_model_sources = files('chain_model.c')
account_model_sources = files('account_model.c')
chain_model_include = include_directories('.')

buf_program = {'include_directories': support_include, 'dependencies': weir_dep}
buf_test = {'suite': 'buf', 'timeout': 120}

buf_tests = executable('buf_tests',
  files('buffer.c', 'bufpool.c', 'fairness.c', 'footprint.c', 'waiting.c'),
  files('chain.c', 'chain_bytes.c', 'chain_messages.c', 'io.c', 'reuse.c'), chain_model_sources,
  files('accounts.c', 'visits.c'), account_model_sources,
  files('chain_limits.c', 'reuse_model.c', 'shortfall.c'),
  include_directories: support_include,
  dependencies: [weir_dep, criterion_dep],
)
test('buf', buf_tests, args: criterion_args, protocol: 'tap', env: test_env, priority: 1,
  kwargs: buf_test)
subdir('lines')
test('buf simulation', executable('buf_simulation', 'simulation.c', 'simulation_peer.c',
    include_directories: support_include,
    dependencies: weir_static_dep,
    link_args: '-Wl,--wrap=clock_gettime',
  ),
  args: ['0', sanitizer == 'none' ? '24' : '4'], env: test_env, kwargs: buf_test)
test('buf threads', executable('buf_threads', 'threads.c', kwargs: buf_program),
  env: test_env, kwargs: buf_test)

if 'address' in sanitizer.split(',')
  test('a closed account is not told', executable('closed_account', 'closed_account.c',
      include_directories: support_include,
      dependencies: weir_static_dep,
      link_args: '-Wl,--wrap=weir__space_tell',
    ),
    suite: 'buf')
endif

# The rest show the stock library itself, so only the plain build has them.
if sanitizer != 'none'
  subdir_done()
endif

buf_work = executable('buf_work', 'work.c',
  include_directories: support_include,
  dependencies: weir_static_dep,
  link_args: [
    '-Wl,--wrap=pthread_mutex_unlock,--wrap=weir__pool_set_aside',
    '-Wl,--wrap=weir__pool_set_aside_free,--wrap=weir__pool_discard_aside',
    '-Wl,--wrap=madvise,--wrap=mprotect,--wrap=mmap64',
    '-Wl,--wrap=weir__os_alloc,--wrap=weir__os_free',
  ],
)
foreach case : [
  'a_pool_that_has_calmed_down_takes_no_lock',
  'a_load_that_moves_between_classes_makes_no_system_call',
  'accounts_allocate_and_free_without_the_lock',
  'a_cancelled_wait_leaves_no_lock_behind',
  'long_work_goes_in_steps',
  'pages_are_given_back_without_the_lock',
  'a_release_touches_few_of_the_budgets_waiters',
  'a_walk_over_the_accounts_passes_by_those_that_have_gone',
  'a_release_touches_few_of_an_accounts_waiters',
  'a_large_acquire_ends_beside_a_busy_neighbour',
  'a_fork_at_any_unlock_leaves_a_whole_budget',
]
  test('buf ' + case, buf_work, args: case, kwargs: buf_test)
endforeach

chain_costs = executable('chain_costs', 'chain_costs.c',
  include_directories: support_include,
  dependencies: weir_static_dep,
  link_args: [
    '-Wl,--wrap=readv,--wrap=writev,--wrap=recvmsg,--wrap=getsockopt',
    '-Wl,--wrap=malloc,--wrap=lseek64,--wrap=memchr,--wrap=memmove',
  ],
)
foreach case : [
  'a_stream_takes_one_call_each_way', 'the_list_shrinks_with_the_chain',
  'a_line_that_trickles_in_is_scanned_once', 'prepending_moves_each_piece_a_few_times',
  'a_search_neither_walks_nor_writes', 'a_device_is_not_read_with_too_little_room',
  'two_readers_that_are_short_of_room_lose_no_datagram',
]
  test('chain ' + case, chain_costs, args: case, kwargs: buf_test)
endforeach

buf_memory_bugs = ['use_after_release', 'use_after_a_drain', 'overrun']
foreach tool, user : {
  'asan': {'bugs': buf_memory_bugs, 'report': 'use-after-poison'},
  'tsan': {'bugs': ['race'], 'report': 'data race'},
  'valgrind': {'bugs': buf_memory_bugs, 'report': 'Invalid write of size 1'},
}
  command = tool_runners.get(tool, []) + executable('buf_user_' + tool, 'user.c',
    c_args: tool_flags[tool], link_args: tool_flags[tool], override_options: ['optimization=0'],
    kwargs: buf_program)
  test(tool + ' passes buffers', find_program('env'), args: [command, 'clean'], kwargs: buf_test)
  foreach bug : user['bugs']
    test(tool + ' reports a buffer ' + bug, find_program('../process/expect-report'),
      args: [user['report'], command, bug], kwargs: buf_test)
  endforeach
endforeach
