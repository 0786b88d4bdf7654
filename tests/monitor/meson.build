# Each case has a process of its own, since these calls see every pool in it.
foreach name, cases : {
  'list': [
    'pools_are_shown_oldest_first', 'a_pool_is_shown_only_while_it_is_whole',
    'a_visitor_may_create_and_destroy_others', 'visits_may_nest',
    'a_destroy_waits_for_every_visitor', 'a_child_goes_on_with_its_own_visit_and_forgets_others',
  ],
}
  program = executable('monitor_' + name, name + '.c',
    include_directories: support_include,
    dependencies: weir_static_dep,
  )
  foreach case : cases
    test(name + ' ' + case, program, args: case, env: test_env, suite: 'monitor')
  endforeach
endforeach
