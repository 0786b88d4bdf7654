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
buf_turns = executable('buf_turns', 'turns.c',
  include_directories: support_include,
  dependencies: weir_static_dep,
  link_args: '-Wl,--wrap=clock_gettime',
)
foreach case : [
  'a_release_wakes_as_many_as_it_serves', 'equals_get_equal_shares',
  'a_running_neighbour_does_not_rob_an_account_for_ever', 'tenants_take_turns',
  'a_turn_that_is_not_used_passes_on', 'all_are_told_when_no_release_can_come',
  'one_that_never_comes_stops_nobody', 'nor_does_it_rob_those_that_have_no_account',
  'an_account_hears_once_its_resume_bytes_are_free',
  'a_guarantee_does_not_use_up_its_tenants_turns', 'what_can_never_fit_gets_one_error',
  'a_lone_waiter_is_not_robbed_for_ever',
  'one_with_no_rival_is_seldom_challenged', 'nor_is_a_callback_that_acquires_at_once',
  'a_loop_that_empties_the_budget_wakes_few',
  'a_turn_that_a_guarantee_makes_needless_passes_on',
  'no_room_is_kept_for_a_waiter_that_its_own_limit_holds_back',
  'two_starved_callbacks_both_get_their_room',
  'offers_that_were_met_by_hits_do_not_dilute_later_ones',
  'one_may_wait_on_a_parent_and_come_through_its_own_account',
  'a_hopeless_callback_stops_others_for_a_bounded_time',
  'no_room_stays_held_for_one_that_has_come',
  'room_is_held_for_all_the_blocks_of_an_add',
  'other_large_blocks_do_not_take_a_starved_callbacks_room',
  'a_new_wait_does_not_inherit_an_old_place',
  'a_line_that_keeps_room_does_not_poll_for_ever',
  'a_large_request_is_served_among_small_ones', 'a_hopeless_waiter_costs_others_little',
  'a_holder_that_needs_more_gets_it', 'any_amount_can_be_waited_for',
  'a_guarantee_is_served_whatever_is_kept', 'a_tenant_counts_the_waiters_within_it',
  'a_lower_budget_refuses_those_that_cannot_fit', 'no_mix_of_waiters_comes_to_a_stop',
]
  test('turns ' + case, buf_turns, args: case, env: test_env, kwargs: buf_test)
endforeach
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
