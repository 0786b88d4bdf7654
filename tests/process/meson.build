# These show how the stock library behaves in a user's process, so only the plain build has them.
if sanitizer != 'none'
  subdir_done()
endif

valgrind = find_program('valgrind')
faketime = find_program('faketime')
expect_report = find_program('expect-report')
env = find_program('env')
program_options = {'include_directories': support_include, 'dependencies': weir_dep}
test_options = {'suite': 'process', 'timeout': 120}

foreach name, cases : {
  'fork': [
    'while_threads_work', 'with_objects_in_other_caches', 'while_a_thread_waits',
    'while_room_is_kept', 'while_a_buffer_is_awaited', 'while_pools_come_and_go', 'from_a_hook',
    'while_an_object_is_half_built',
  ],
  'thread_end': [
    'destructors', 'no_keys_left', 'exit_handlers', 'cancel_in_a_wait',
    'cancel_racing_with_a_release', 'cancel_waits_for_construct_and_destruct',
  ],
  'sandbox': [
    'refused_from_the_start', 'refused_before_the_first_pool', 'refused_midway',
    'refused_while_an_owner_sleeps', 'refused_after_an_owner_exited', 'no_membarrier_flag',
    'fast_paths_make_no_system_call',
  ],
}
  program = executable(name, name + '.c', kwargs: program_options)
  foreach case : cases
    test(name + ' ' + case, program, args: case, kwargs: test_options)
  endforeach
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
test('fibers', fibers, kwargs: test_options)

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
foreach linkage, dependency : {'shared': weir_dep, 'static': weir_static_dep}
  plugin = shared_module('plugin_' + linkage, 'plugin.c',
    include_directories: support_include, dependencies: dependency)
  foreach case : ['unloading', 'many_plugins']
    test(case + ' ' + linkage, host, args: case, env: {'PLUGIN': plugin.full_path()},
      depends: plugin, kwargs: test_options)
  endforeach
endforeach

# A user's build under each tool: the command that runs it, the cases that must pass, and those that
# must be reported, with the words of the report.
memory_bugs = [
  'use_after_release', 'use_after_cache_release', 'use_after_discard', 'overrun',
  'overrun_of_a_page',
]
memory_correct = ['correct_use', 'addresses_used_again', 'pool_alive_at_exit']
foreach tool, user : {
  'asan': {
    'source': 'memory_user.c', 'flags': ['-fsanitize=address'], 'correct': memory_correct,
    'bugs': memory_bugs + 'leak', 'report': 'use-after-poison|1234 byte.s. leaked',
  },
  'lsan': {
    'source': 'memory_user.c', 'flags': ['-fsanitize=leak'], 'correct': memory_correct,
    'bugs': ['leak'], 'report': '1234 byte.s. leaked',
  },
  'valgrind': {
    'source': 'memory_user.c', 'flags': [], 'correct': memory_correct,
    'bugs': memory_bugs + 'leak', 'report': 'Invalid write of size 1|1,234 bytes .* lost',
    'runner': [
      valgrind.full_path(), '--quiet', '--error-exitcode=1', '--leak-check=full',
      '--read-inline-info=no',
    ],
  },
  'tsan': {
    'source': 'race_user.c', 'flags': ['-fsanitize=thread'],
    'correct': ['correct_use', 'object_passes_through_the_pool', 'wiped_by_a_trim'],
    'bugs': ['race'], 'report': 'data race',
  },
}
  program = executable(tool + '_user', user['source'],
    c_args: user['flags'], link_args: user['flags'], override_options: ['optimization=0'],
    kwargs: program_options)
  command = user.get('runner', []) + program
  options = test_options + {'suite': ['process', tool]}
  foreach case : user['correct']
    test(tool + ' passes ' + case, env, args: [command, case], kwargs: options)
  endforeach
  foreach case : user['bugs']
    test(tool + ' reports ' + case, expect_report, args: [user['report'], command, case],
      kwargs: options)
  endforeach
endforeach
