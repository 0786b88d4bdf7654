lines_program = {
  'include_directories': support_include,
  'dependencies': weir_static_dep,
  'link_args': '-Wl,--wrap=clock_gettime',
}

foreach subject, cases : {
  'turns': [
    'a_release_wakes_as_many_as_it_serves',
    'equals_get_equal_shares',
    'a_running_neighbour_does_not_rob_an_account_for_ever',
    'tenants_take_turns',
    'a_turn_that_a_guarantee_makes_needless_passes_on',
    'a_new_wait_does_not_inherit_an_old_place',
    'offers_that_were_met_by_hits_do_not_dilute_later_ones',
    'one_may_wait_on_a_parent_and_come_through_its_own_account',
    'a_guarantee_does_not_use_up_its_tenants_turns',
    'a_tenant_counts_the_waiters_within_it',
    'a_reader_of_datagrams_gets_its_turns',
  ],
  'challenge': [
    'nor_does_it_rob_those_that_have_no_account',
    'one_with_no_rival_is_seldom_challenged',
    'a_lone_waiter_is_not_robbed_for_ever',
    'nor_is_a_callback_that_acquires_at_once',
    'one_turn_does_not_pass_every_challenge',
  ],
  'silence': [
    'a_turn_that_is_not_used_passes_on',
    'one_that_never_comes_stops_nobody',
    'all_are_told_when_no_release_can_come',
    'a_loop_that_empties_the_budget_wakes_few',
  ],
  'keeping': [
    'a_large_request_is_served_among_small_ones',
    'a_hopeless_waiter_costs_others_little',
    'a_holder_that_needs_more_gets_it',
    'no_room_is_kept_for_a_waiter_that_its_own_limit_holds_back',
    'a_line_that_keeps_room_does_not_poll_for_ever',
    'two_starved_callbacks_both_get_their_room',
    'no_room_stays_held_for_one_that_has_come',
    'room_is_held_for_all_the_blocks_of_an_add',
    'other_large_blocks_do_not_take_a_starved_callbacks_room',
    'a_hopeless_callback_stops_others_for_a_bounded_time',
    'a_guarantee_is_served_whatever_is_kept',
    'a_starved_waiter_that_has_not_resumed_stops_no_other_account',
    'an_add_that_takes_smaller_blocks_gets_its_turns',
    'a_waiter_that_the_budget_has_starved_passes_its_tenants_keeping',
  ],
  'amounts': [
    'an_account_hears_once_its_resume_bytes_are_free',
    'any_amount_can_be_waited_for',
    'what_can_never_fit_gets_one_error',
    'a_lower_budget_refuses_those_that_cannot_fit',
    'a_reader_of_a_device_waits_for_all_that_it_may_read',
  ],
}
  program = executable('lines_' + subject, subject + '.c', kwargs: lines_program)
  foreach case : cases
    test(subject + ' ' + case, program, args: case, env: test_env, kwargs: buf_test)
  endforeach
endforeach

# It has one thread, so TSan could show nothing. Seeds 4 to 7 have each of the four places once.
if sanitizer != 'thread'
  test('no mix of waiters comes to a stop',
    executable('lines_mixes', 'mixes.c', kwargs: lines_program),
    args: sanitizer == 'none' ? ['0', '40'] : ['4', '4'], env: test_env, kwargs: buf_test)
endif
