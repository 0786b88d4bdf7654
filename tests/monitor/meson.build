monitor_program = {'include_directories': support_include, 'dependencies': weir_static_dep}
fake_clock = '-Wl,--wrap=clock_gettime'

wrap_threads = '-Wl,--wrap=pthread_create,--wrap=pthread_join,--wrap=pthread_cond_timedwait'
programs = {'list': [], 'writing': [], 'maintain': fake_clock}
monitor_env = test_env
plugin = []
# The sanitizers cannot follow a thread that is started after a fork; weir-stress runs under them.
if sanitizer == 'none'
  programs += {'thread': [fake_clock, wrap_threads, '-ldl'], 'hangs': '-ldl'}
  plugin = shared_module('forgetful_plugin', 'forgetful_plugin.c', kwargs: monitor_program)
  monitor_env = {'PLUGIN': plugin.full_path()}
endif

# Each case has a process of its own, since these calls see every pool in it.
foreach name, link_args : programs
  program = executable('monitor_' + name, name + '.c', link_args: link_args,
    kwargs: monitor_program)
  foreach case : import('fs').read(name + '.c').split('CASE(')
    case = case.split(')')[0]
    if case == case.underscorify()
      test(name + ' ' + case, program, args: case, env: monitor_env, depends: plugin,
        suite: 'monitor')
    endif
  endforeach
endforeach

exhibit = executable('exhibit', 'exhibit.c', link_args: fake_clock, kwargs: monitor_program)
check_metrics = find_program('check_metrics.py')
test('metrics', check_metrics, args: exhibit, env: test_env, suite: 'monitor')

if sanitizer == 'none'
  # ./dev unpacks it there.
  promtool = find_program('promtool', required: false)
  test('metrics pass promtool', check_metrics, suite: 'monitor', args: [exhibit,
    promtool.found() ? promtool.full_path() : meson.project_source_root() / 'build/promtool'])

  if get_option('debug')
    test('gdb', find_program('check-gdb'), suite: 'monitor', timeout: 120, args: [
      executable('debuggee', 'debuggee.c', kwargs: monitor_program),
      '-x', files('../../tools/gdb/weir-gdb.py'),
    ])
  endif
endif
