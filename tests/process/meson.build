# These show how the stock library behaves in a user's process, so only the plain build has them.
if sanitizer != 'none'
  subdir_done()
endif

faketime = find_program('faketime')
expect_report = find_program('expect-report')
env = find_program('env')
program_options = {'include_directories': support_include, 'dependencies': weir_dep}
test_options = {'suite': 'process', 'timeout': 120}
# These compile the library for themselves, so they add nothing to its coverage.
own_copy_test_options = test_options + {'suite': ['process', 'own_copy']}

foreach name, cases : {
  'fork': [
    'while_threads_work', 'with_objects_in_other_caches', 'while_a_thread_waits',
    'while_room_is_kept', 'while_a_buffer_is_awaited', 'while_pools_come_and_go', 'from_a_hook',
    'while_an_object_is_half_built', 'in_a_threads_first_acquire',
  ],
  'thread_end': [
    'destructors', 'no_keys_left', 'exit_handlers', 'cancel_in_a_wait',
    'cancel_racing_with_a_release', 'cancel_waits_for_construct_and_destruct',
  ],
  'sandbox': [
    'refused_from_the_start', 'refused_before_the_first_pool', 'refused_midway',
    'refused_midway_with_protection_too', 'refused_midway_with_every_other_way',
    'one_processor_yields',
    'refused_while_threads_compete', 'refused_after_an_owner_exited', 'no_membarrier_flag',
    'fast_paths_make_no_system_call',
  ],
  'footprint': [
    'an_empty_pool_takes_a_few_kib', 'small_pools_by_the_hundred_thousand',
    'address_space_follows_use', 'a_pool_can_use_most_of_a_limited_address_space',
    'a_trim_lowers_the_commit_charge', 'a_trim_gives_back_locked_memory',
    'the_child_of_a_fork_locks_no_trimmed_page',
    'a_trim_does_not_touch_objects_that_were_never_used',
  ],
}
  program = executable(name, name + '.c', kwargs: program_options)
  foreach case : cases
    test(name + ' ' + case, program, args: case, kwargs: test_options)
  endforeach
endforeach

wrap_locks = []
foreach call : ['lock', 'trylock', 'unlock']
  wrap_locks += '-Wl,--wrap=pthread_mutex_' + call
endforeach
own_copy_options = {
  'include_directories': [support_include, pool_model_include, weir_include],
  'dependencies': threads_dep,
  # Counts of blocks are those of optimised code, in any build. Line numbers compile quickly.
  'override_options': ['b_coverage=false', 'optimization=2', 'debug=false'],
}

fork_model = executable('fork_model', 'fork_model.c', pool_model_sources, weir_sources,
  c_args: [
    '-g1', '-DWEIR_CHECK_INVARIANTS', '-DWEIR_STEP=2', '-DWEIR_CALM_OPERATIONS=4',
    '-DWEIR_TABLE_FIRST_BITS=1', '-DWEIR_FEWEST_PLACES=1', '-DWEIR_PLACES_PER_CPU=0',
    '-DWEIR_SMALL_EXTENT_BYTES=2048',
    '-DWEIR_CHUNK_BYTES=4096', '-DWEIR_COMMIT_STEP=1',
  ],
  link_args: wrap_locks,
  # It runs for much less time than the library takes to optimise.
  kwargs: own_copy_options + {
    'override_options': ['b_coverage=false', 'optimization=0', 'debug=false'],
  },
)
test('fork at every point', fork_model, kwargs: own_copy_test_options)

metered_library = static_library('weir_metered', weir_sources,
  c_args: ['-g1', '-fsanitize-coverage=trace-pc'], kwargs: own_copy_options)
foreach name, cases : {
  'cost': [
    'small_calls_in_a_large_pool', 'long_calls_go_in_steps', 'caches_that_are_gone_cost_nothing',
    'a_hit_is_inline', 'a_long_queue_of_waiters', 'a_long_call_ends_beside_a_busy_neighbour',
    'release_all_sorts_only_what_was_used',
  ],
  'budget_calls': [
    'a_heaps_first_blocks_are_measured_without_a_lock',
    'a_refused_read_hears_of_a_holder_that_left_at_any_point',
  ],
  'cliffs': ['threads_beyond_the_places', 'late_pools', 'after_a_trim', 'with_no_heavy_fence'],
  'large_blocks': [
    'freed_pages_are_used_again', 'blocks_that_creep_move_seldom',
    'a_block_grows_to_the_whole_budget', 'a_shrink_gives_up_address_space', 'mappings_stay_few',
    'memory_goes_back_at_the_limit_on_mappings', 'what_is_kept_is_bounded',
    'maintenance_gives_back_what_was_not_needed', 'a_waiter_gets_the_freed_pages_or_maps_its_own',
    'a_call_costs_little_more_among_many_blocks', 'random_calls_keep_every_page_and_the_budget',
    'sizes_are_found_with_no_search', 'blocks_that_move_take_few_addresses',
  ],
  'addresses': ['of_39_bits', 'of_39_bits_upwards', 'of_47_bits_upwards'],
  'no_addresses': ['addresses_run_out_at_any_point_of_a_first_large_buffer'],
  'preempt': [
    'a_drain_does_not_wait_for_a_thread_in_a_hit', 'a_real_time_drain_lets_the_owner_run',
    'a_trim_may_come_in_the_middle_of_a_claim_or_a_walk',
    'a_fork_does_not_make_a_destroy_find_a_leak', 'a_trim_unmaps_no_block_that_is_being_measured',
    'a_trim_unmaps_no_block_that_an_heir_is_measuring',
    'a_child_does_not_keep_chunks_for_a_reader_that_it_lacks',
  ],
  'machine': [
    'a_container_on_a_large_host', 'one_thread_on_many_processors',
    'batches_do_not_follow_the_processors', 'batches_follow_the_open_caches',
    'many_threads_share_a_small_capacity', 'huge_pages_of_1_mib', 'huge_pages_of_32_mib',
    'membarrier_fails_once', 'membarrier_fails_for_a_while',
  ],
}
  wrap_machine = '-Wl,--wrap=sysconf,--wrap=sched_getaffinity,--wrap=open64,--wrap=syscall'
  program = executable(name, name + '.c', 'meter.c',
    link_with: metered_library,
    link_args: [wrap_locks, {
      'machine': wrap_machine,
      'addresses': '-Wl,--wrap=mmap64',
      'no_addresses': '-Wl,--wrap=mmap64',
      'large_blocks': '-Wl,--wrap=mmap64,--wrap=mremap,--wrap=munmap,--wrap=madvise',
    }.get(name, [])],
    kwargs: own_copy_options,
  )
  foreach case : cases
    test(name + ' ' + case, program, args: case, kwargs: own_copy_test_options)
  endforeach
endforeach

allocator_fork = executable('allocator_fork', 'allocator_fork.c',
  include_directories: support_include,
  dependencies: weir_static_dep,
  link_args: '-Wl,--wrap=aligned_alloc,--wrap=free,--wrap=pthread_create',
)
foreach case : [
  'a_pool_on_malloc', 'a_pool_on_the_users_allocator', 'a_heap', 'buffers_and_accounts',
  'the_maintenance_thread',
]
  test('a fork in an allocator, ' + case, allocator_fork, args: case, kwargs: test_options)
endforeach

clock = executable('clock', 'clock.c', kwargs: program_options)
test('clock signals_arrive', clock, args: 'signals_arrive', kwargs: test_options)
test('clock the_date_jumps', faketime,
  args: ['-m', '--exclude-monotonic', '-f', '+0', clock, 'the_date_jumps'],
  env: {'FAKETIME_NO_CACHE': '1'},
  kwargs: test_options,
)

test('no libatomic', find_program('no-libatomic'), args: weir_static, kwargs: test_options)

# Without the option, x86 reaches thread-local storage afresh each time, and so hides the fault.
fibers = executable('fibers', 'fibers.c', weir_sources,
  c_args: cc.get_supported_arguments('-mno-tls-direct-seg-refs'),
  include_directories: [support_include, weir_include],
  dependencies: threads_dep,
  override_options: ['b_lto=true', 'optimization=3', 'debug=false'],
)
test('fibers', fibers, kwargs: own_copy_test_options)

page_size = executable('page_size', 'page_size.c', pool_model_sources,
  include_directories: [support_include, pool_model_include],
  dependencies: weir_static_dep,
  link_args: '-Wl,--wrap=sysconf,--wrap=mmap64,--wrap=munmap,--wrap=mprotect,--wrap=madvise',
)
foreach case : ['pages_of_16_kib', 'pages_of_64_kib']
  test(case, page_size, args: case, kwargs: test_options)
endforeach

host = executable('host', 'host.c',
  include_directories: support_include, dependencies: [threads_dep, dependency('dl')])
late_load = executable('late_load', 'late_load.c',
  include_directories: [support_include, weir_include],
  dependencies: [threads_dep, dependency('dl')])
test('a fork in the loader\'s malloc', late_load, args: 'a_first_call_meets_a_threads_first_fork',
  env: {'LIBRARY': weir_shared.full_path(), 'GLIBC_TUNABLES': 'glibc.rtld.optional_static_tls=0'},
  depends: weir_shared, kwargs: test_options)
filler = shared_module('tls_filler', 'tls_filler.c')
foreach linkage, dependency : {'shared': weir_dep, 'static': weir_static_dep}
  plugin = shared_module('plugin_' + linkage, 'plugin.c',
    include_directories: support_include, dependencies: dependency)
  foreach case : ['unloading', 'many_plugins', 'no_static_tls_to_spare']
    test(case + ' ' + linkage, host, args: case, depends: [plugin, filler],
      env: {'PLUGIN': plugin.full_path(), 'FILLER': filler.full_path()}, kwargs: test_options)
  endforeach
endforeach

foreach linkage, dependency : {'shared': weir_dep, 'static': weir_static_dep}
  plugin = shared_module('hit_plugin_' + linkage, 'hit_plugin.c',
    include_directories: support_include, dependencies: dependency,
    link_args: ['-Wl,--exclude-libs=ALL', '-Wl,@' + meson.current_source_dir() / 'hit_plugin.wrap'],
    override_options: 'optimization=2')
  foreach case : ['hits_are_inline', 'hits_take_one_call_with_no_static_tls']
    test(case + ' ' + linkage, host, args: case, depends: [plugin, filler],
      env: {'PLUGIN': plugin.full_path(), 'FILLER': filler.full_path()}, kwargs: test_options)
  endforeach
endforeach

foreach compiler, language : {'gcc': 'c', 'clang': 'c', 'g++': 'c++', 'clang++': 'c++'}
  test('unusual builds under ' + compiler, find_program('builds.sh'),
    args: [weir_shared, compiler, language], protocol: 'tap', kwargs: test_options)
endforeach

plugin = shared_module('copy_plugin', 'copy_plugin.c',
  dependencies: weir_static_dep, link_args: '-Wl,--exclude-libs=ALL')
copies = executable('copies', 'copies.c',
  include_directories: support_include, dependencies: [weir_dep, dependency('dl')])
foreach case : [
  'from_the_program_to_a_plugin', 'from_a_plugin_to_the_program',
  'an_account_outlives_the_plugin_that_opened_it', 'a_construct_forks_in_a_plugins_call',
  'a_cancel_in_a_plugin_runs_the_callback_that_it_answers',
  'a_plugin_runs_the_programs_callbacks_early_only_to_wait',
]
  test('copies ' + case, copies, args: case, env: {'PLUGIN': plugin.full_path()}, depends: plugin,
    kwargs: test_options)
endforeach

guest = executable('guest', 'guest.c',
  include_directories: support_include, dependencies: [weir_dep, dependency('dl')])
foreach case : [
  'a_guest_tells_a_callback_of_room', 'a_guest_starts_a_construction_for_a_waiter',
  'a_group_gives_a_turn_to_another_copys_member', 'a_guest_runs_no_callback_inside_another',
  'a_guest_has_finished_with_a_heap_before_its_callback_runs',
]
  test('copies ' + case, guest, args: case, env: {'PLUGIN': plugin.full_path()}, depends: plugin,
    kwargs: test_options)
endforeach

# A user's build under each tool: the cases that must pass, and those that must be reported, with
# the words of the report.
memory_bugs = [
  'use_after_release', 'use_after_cache_release', 'use_after_discard', 'use_after_trim',
  'overrun', 'overrun_of_a_page', 'use_of_a_compact_mark', 'overrun_when_compact',
]
memory_correct = ['correct_use', 'compact_use', 'addresses_used_again', 'pool_alive_at_exit']
foreach tool, user : {
  'asan': {
    'source': 'memory_user.c', 'correct': memory_correct,
    'bugs': memory_bugs + 'leak', 'report': 'use-after-poison|1234 byte.s. leaked',
  },
  'lsan': {
    'source': 'memory_user.c', 'correct': memory_correct,
    'bugs': ['leak'], 'report': '1234 byte.s. leaked',
  },
  'valgrind': {
    'source': 'memory_user.c', 'correct': memory_correct,
    'bugs': memory_bugs + 'leak', 'report': 'Invalid write of size 1|1,234 bytes .* lost',
  },
  'tsan': {
    'source': 'race_user.c',
    'correct': [
      'correct_use', 'object_passes_through_the_pool', 'wiped_by_a_trim', 'fork_with_many_pools',
    ],
    'bugs': ['race'], 'report': 'data race',
  },
}
  program = executable(tool + '_user', user['source'],
    c_args: tool_flags[tool], link_args: tool_flags[tool], override_options: ['optimization=0'],
    kwargs: program_options)
  command = tool_runners.get(tool, []) + program
  options = test_options + {'suite': ['process', tool]}
  foreach case : user['correct']
    test(tool + ' passes ' + case, env, args: [command, case], kwargs: options)
  endforeach
  foreach case : user['bugs']
    test(tool + ' reports ' + case, expect_report, args: [user['report'], command, case],
      kwargs: options)
  endforeach
endforeach

msan_user = custom_target('msan_user',
  input: ['msan_user.c', weir_static],
  output: 'msan_user',
  depfile: 'msan_user.d',
  command: build_with_msan,
)
command = ['setarch', '-R', msan_user]
test('msan passes correct_use', env, args: [command, 'correct_use'], kwargs: test_options)
test('msan passes correct_use_of_budgets', env, args: [command, 'correct_use_of_budgets'],
  kwargs: test_options)
test('msan reports uninitialised_copy', expect_report,
  args: ['use-of-uninitialized-value', command, 'uninitialised_copy'], kwargs: test_options)
